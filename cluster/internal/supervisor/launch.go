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
	fetchWithin = 10 * time.Minute
	pidFile     = "pid"
)

// errNoCode marks a failure to start that is the cluster's and not the topology's.
var errNoCode = errors.New("the code cannot be fetched")

// start passes the folder's lock to a new process, in a session of its own so that it outlives the supervisor.
func (k *keeper) start(lock *os.File) (*process, error) {
	spec := k.launch.Spec
	binary, err := k.fetchSpec(spec)
	if err = cmp.Or(err, k.writeCharter()); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoCode, err)
	}
	env, err := k.environment()
	if err != nil {
		return nil, err
	}
	work := filepath.Join(k.dir, "work")
	if err := cmp.Or(k.writeLaunch(), os.MkdirAll(work, 0o700), os.MkdirAll(filepath.Dir(k.logFile()), 0o700)); err != nil {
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
	// A process that was forked while the binary was being written keeps it busy for a moment.
	for tries := 0; cmd == nil || errors.Is(err, syscall.ETXTBSY) && tries < 20; tries++ {
		time.Sleep(time.Duration(tries) * time.Millisecond)
		cmd = &exec.Cmd{
			Path: binary, Args: append([]string{k.launch.Topology}, spec.Args...), Env: env, Dir: work,
			Stdout: log, Stderr: log, ExtraFiles: []*os.File{lock}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
		}
		k.means.Apply(cmd, policy)
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	p.pid = cmd.Process.Pid
	_ = disk.Write(filepath.Join(k.dir, pidFile), []byte(strconv.Itoa(p.pid))) // only a successor needs it, and the status has it too
	k.log.Info("started a worker", "pid", p.pid, "version", spec.Version)
	go func() {
		_ = cmd.Wait() // the state says it all
		p.ended <- cmd.ProcessState
	}()
	return p, nil
}

// fetchSpec gets the files that a spec names, and returns the program to start.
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
	ctx, cancel := context.WithTimeout(s.ctx, fetchWithin)
	defer cancel()
	content, err := s.client.Do(ctx, http.MethodGet, "/code/"+digest, nil)
	if err != nil {
		return err
	}
	defer content.Close()
	return s.code.Put(digest, content)
}

func (k *keeper) writeLaunch() error {
	credentials, l := cmp.Or(k.credentials.Load(), k.launchedWith.Load()), k.launch
	if credentials == nil {
		return fmt.Errorf("%w before nimbus has sent the worker's credentials", errNoCode)
	}
	k.launchedWith.Store(credentials)
	// The clock keeps incarnations rising even if this folder is lost.
	l.Incarnation = max(l.Incarnation+1, uint64(time.Now().UnixMilli()))
	l.Protocol, l.LinkSecret, l.LogFile = pb.Protocol, credentials.LinkSecret, k.logFile()
	k.confinement.copies = nil // the last process may have changed them
	settings, err := k.copyFiles()
	if err != nil {
		return err
	}
	l.Bind, l.Advertise, l.NodeConfig = k.Bind, k.Advertise, settings
	l.NodeConfig["dead.letters.dir"] = k.deadLetterDir()
	l.Token, l.LettersToken, l.NimbusFile = credentials.Token, "", k.path(nimbusFile)
	if k.Config.DeadLetterDir == "" {
		l.LettersToken = credentials.Token
	}
	l.Node, l.StateFolder = k.node.Name, k.path("state", l.Topology)
	if l.Spec.Bundle != "" {
		l.BundleFile = k.code.Path(l.Spec.Bundle)
	}

	// The old port first, so that workers that restart together find each other while nimbus is down.
	if l.Ports = slices.Clone(k.Ports); len(l.Ports) == 0 {
		l.Ports = []uint32{0}
	}
	if workers := k.orders.Load().GetWorkers(); int(l.Index) < len(workers) {
		_, digits, _ := net.SplitHostPort(workers[l.Index].Address)
		if port, err := strconv.ParseUint(digits, 10, 16); err == nil && (len(k.Ports) == 0 || slices.Contains(k.Ports, uint32(port))) {
			l.Ports = slices.Insert(l.Ports, 0, uint32(port))
		}
	}
	for _, stale := range []string{worker.StatusFile, pidFile} {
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
