package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/worker"
)

const (
	fetchTimeout = 10 * time.Minute
	pidFile      = "pid"
)

// errNoCode marks a failure to start that is caused by the cluster and not by the topology.
var errNoCode = errors.New("the code cannot be fetched")

// start starts a worker process and passes it the folder's lock. The process has its own session, so that it outlives
// the supervisor.
func (k *monitor) start(lock *os.File) (*process, error) {
	spec := k.launch.Spec
	binary, err := k.fetchSpec(spec)
	if err = cmp.Or(err, k.deliverConfig()); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCode, err)
	}
	env, err := k.environment()
	if err != nil {
		return nil, err
	}
	work := filepath.Join(k.dir, "work")
	if err := k.writeLaunch(); err != nil {
		return nil, err
	}
	if err := cmp.Or(os.MkdirAll(work, 0o700), os.MkdirAll(filepath.Dir(k.logFile()), 0o700)); err != nil {
		return nil, err
	}
	policy, err := k.policy(binary)
	if err != nil {
		return nil, err
	}
	log, err := disk.OpenRegular(k.logFile(), os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	p := &process{ended: make(chan *os.ProcessState, 1), logStart: sizeOf(k.logFile())}
	var cmd *exec.Cmd
	// A process that was forked while the binary was being written holds it open for a moment, which causes ETXTBSY.
	for tries := 0; cmd == nil || errors.Is(err, syscall.ETXTBSY) && tries < 20; tries++ {
		time.Sleep(time.Duration(tries) * time.Millisecond)
		cmd = &exec.Cmd{
			Path:        binary,
			Args:        append([]string{k.launch.Topology}, spec.Args...),
			Env:         env,
			Dir:         work,
			Stdout:      log,
			Stderr:      log,
			ExtraFiles:  []*os.File{lock},
			SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}
		k.protections.Apply(cmd, policy)
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}

	p.pid = cmd.Process.Pid
	// Only a later supervisor needs the pid file, and it can also get the pid from the worker's status.
	_ = disk.Write(filepath.Join(k.dir, pidFile), []byte(strconv.Itoa(p.pid)))
	k.log.Info("started a worker", "pid", p.pid, "version", spec.Version)
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		p.ended <- cmd.ProcessState
	}()
	return p, nil
}

// fetchSpec downloads the files that a spec names, and returns the path of the program to start.
func (s *supervisor) fetchSpec(spec *pb.Spec) (binary string, err error) {
	if spec.Bundle != "" {
		if err := s.fetch(spec.Bundle); err != nil {
			return "", err
		}
	}
	if spec.Code == "" {
		return os.Executable()
	}
	return s.code.Path(spec.Code), s.fetch(spec.Code)
}

func (s *supervisor) fetch(digest string) error {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if s.code.Verify(digest) {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.ctx, fetchTimeout)
	defer cancel()
	content, err := s.client.Do(ctx, http.MethodGet, "/code/"+digest, nil)
	if err != nil {
		return err
	}
	defer content.Close()
	return s.code.Put(digest, content)
}

// writeLaunch writes the files that a new process reads at its start, and removes those that the last one left.
func (k *monitor) writeLaunch() error {
	l := k.launch
	credentials := cmp.Or(k.credentials.Load(), k.launchedWith.Load())
	if credentials == nil {
		return fmt.Errorf("%w before nimbus has sent the worker's credentials", errNoCode)
	}
	k.launchedWith.Store(credentials)

	// The clock keeps incarnations rising even if this folder is lost.
	l.Incarnation = max(l.Incarnation+1, uint64(time.Now().UnixMilli()))
	l.Protocol = pb.Protocol
	l.LinkSecret = credentials.LinkSecret
	l.LogFile = k.logFile()
	k.confinement.copies = nil // The last process may have changed the copies, so write them again.
	settings, err := k.copyFiles()
	if err != nil {
		return err
	}
	l.Bind, l.Advertise = k.Bind, k.Advertise
	l.NodeConfig = settings
	l.NodeConfig["dead.letters.dir"] = k.deadLetterDir()
	l.NimbusFile = k.path(nimbusFile)
	l.Token = credentials.Token
	l.LettersToken = ""
	if k.Config.DeadLetterDir == "" {
		l.LettersToken = credentials.Token
	}
	l.Node = k.node.Name
	l.StateFolder = k.path("state", l.Topology)
	l.LocalStateFolder = k.path(localStateFolder, l.Topology)
	if l.Spec.Bundle != "" {
		l.BundleFile = k.code.Path(l.Spec.Bundle)
	}
	l.Ports = k.portsToTry()

	for _, stale := range []string{worker.StatusFile, worker.LastCountsFile, pidFile} {
		if err := os.Remove(filepath.Join(k.dir, stale)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	k.writeOrders()
	if err := disk.WriteMessage(k.path(launchesFolder, folderOf(l)), l); err != nil {
		return err
	}
	return disk.WriteMessage(filepath.Join(k.dir, worker.LaunchFile), l)
}

// portsToTry returns the ports that the worker may listen on, where zero means any. Its previous port comes first, so
// that workers that restart together find each other while nimbus is down.
func (k *monitor) portsToTry() []uint32 {
	ports := slices.Clone(k.Ports)
	if len(ports) == 0 {
		ports = []uint32{0}
	}
	workers := k.orders.Load().GetWorkers()
	if int(k.launch.Index) >= len(workers) {
		return ports
	}
	_, digits, _ := net.SplitHostPort(workers[k.launch.Index].Address)
	previous, err := strconv.ParseUint(digits, 10, 16)
	if err == nil && (len(k.Ports) == 0 || slices.Contains(k.Ports, uint32(previous))) {
		ports = slices.Insert(ports, 0, uint32(previous))
	}
	return ports
}
