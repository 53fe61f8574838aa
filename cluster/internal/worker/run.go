package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/actors/engine"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/inspect"
	"github.com/gale-stream/gale/cluster/internal/link"
	"github.com/gale-stream/gale/cluster/internal/positions"
	"github.com/gale-stream/gale/cluster/internal/release"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	beatEvery = 250 * time.Millisecond
	// lockDescriptor is the folder's lock, inherited from the supervisor. While it is held, the worker is alive.
	lockDescriptor = 3
	// MaxErrorBytes bounds an error on its way into the metadata log.
	MaxErrorBytes = 4096
)

type process struct {
	dir    string
	launch *pb.Launch
	engine *engine.Worker
	mesh   *link.Mesh
	// following is nil unless the topology is a pipeline's pool.
	following *following
	// heartbeats is nil until the topology has been built.
	heartbeats *heartbeats
	positions  *positions.Store

	settings config.Config
	level    *slog.LevelVar
	// inspectAddress is published once the tasks open. Until then they have nothing to tell.
	inspectAddress string

	status, written *pb.WorkerStatus
}

func (p *process) run(dir string, launch *pb.Launch, define func(*topology.Builder)) error {
	syscall.CloseOnExec(lockDescriptor) // or a bolt's child process would pass for the worker
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGTERM, os.Interrupt)
	p.dir, p.launch, p.status = dir, launch, &pb.WorkerStatus{Protocol: pb.Protocol, Pid: uint32(os.Getpid()), Release: release.This().Version}
	err := p.publish()
	if err == nil {
		err = p.prepare(define)
	}
	if err == nil {
		err = p.serve(signals)
	}
	if err != nil {
		p.status.Error = Excerpt(err.Error())
		_ = p.publish() // the log has it too
	}
	if p.heartbeats != nil {
		p.heartbeats.sendLast()
	}
	return err
}

// Excerpt makes text fit for a status.
func Excerpt(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), MaxErrorBytes)], "\ufffd")
}

func (p *process) prepare(define func(*topology.Builder)) error {
	l := p.launch
	plan, err := build(l, define)
	if err != nil {
		return err
	}
	tls, err := security.NodeTLS(plan.Config.Security)
	if err != nil {
		return err
	}
	var output io.Writer = os.Stderr
	if p.following != nil { // its secrets come and go, so they are not among the settings
		plan.Redact, output = p.following.Redact, redacting{output, p.following.Redact}
	}
	log, level := plan.Config.AdjustableLogger(output)
	p.settings, p.level = plan.Config, level
	p.heartbeats = newHeartbeats(l, tls, log.With("topology", plan.Name))
	if err := p.heartbeats.start(context.Background(), p.status); err != nil {
		return p.noteDismissal(err)
	}
	keeping := keepingOf(plan, l)
	if keeping.Url != "" {
		if err := checkState(plan, keeping.Url, p.orders().GetFormerState(), log); err != nil {
			return err
		}
	}
	if keeping.Letters, err = placeLetters(plan, l, tls, log); err != nil {
		return err
	}
	p.status.Keeping = keeping
	p.positions = openPositions(p.dir, l, tls, log.With("topology", plan.Name))
	plan.Positions = p.positions
	life := driver.Life{Epoch: l.Epoch, Incarnation: l.Incarnation}
	links := link.Config{
		Index: int(l.Index), Workers: int(l.Spec.Workers), Life: life, Secret: l.LinkSecret, Graph: fingerprint(plan),
		TLS: tls, Bind: l.Bind, Advertise: l.Advertise, Log: log.With("topology", plan.Name),
	}
	for _, port := range l.Ports {
		links.Ports = append(links.Ports, int(port))
	}
	if links.Workers > 1 {
		keepHeadroom()
	}
	p.mesh = link.New(links)
	p.engine = engine.Prepare(plan, log, engine.Place{
		Index: links.Index, Life: life, Outlets: p.mesh.Outlets(), Run: l.Deployment, StateURL: l.StateFolder,
		Ends: p.positions,
	})
	if p.status.Address, err = p.mesh.Listen(p.engine); err != nil {
		return err
	}
	p.engine.Recorder().BecomeGlobal()
	inspector := &inspect.Inspector{Engine: p.engine, Topology: plan.Name, Version: int(l.Spec.Version), Worker: links.Index}
	if p.inspectAddress, err = inspector.Serve(l.LinkSecret); err != nil {
		return err
	}
	for id, component := range p.engine.Tasks {
		p.status.Tasks = append(p.status.Tasks, &pb.WorkerStatus_Task{Id: uint32(id), Component: component})
	}
	p.status.Phase = pb.WorkerStatus_PREPARED
	links.Log.Info("the worker has started", "version", l.Spec.Version, "worker", l.Index, "pid", p.status.Pid, "address", p.status.Address)
	if p.following != nil {
		go p.following.follow(p.mesh.Context(), links.Log)
	}
	return nil
}

// serve stays after the tasks have finished, since the other workers may still need its links.
func (p *process) serve(signals <-chan os.Signal) error {
	ended := make(chan error, 1)
	go func() {
		if p.engine.AwaitOpen() == nil {
			p.mesh.Ready()
		}
		err := p.engine.Wait()
		if p.engine.Finished() { // the next deployment opens as soon as this one is reported as finished
			p.positions.Flush(p.mesh.Context())
		}
		ended <- err
	}()
	go p.positions.Run(p.mesh.Context())
	beat := time.NewTicker(beatEvery)
	defer beat.Stop()
	for {
		p.obey()
		if err := p.publish(); err != nil {
			return p.stop(err)
		}
		p.heartbeats.setStatus(p.status)
		select {
		case <-beat.C:
		case err := <-p.heartbeats.dismissed:
			return p.stop(p.noteDismissal(err))
		case <-p.positions.Forgotten():
			return p.stop(errInputResumed)
		case <-p.mesh.Changed():
		case <-p.mesh.Context().Done():
			return p.stop(context.Cause(p.mesh.Context()))
		case s := <-signals:
			if s != syscall.SIGUSR1 {
				return p.stop(nil)
			}
			p.reopenLog()
		case err := <-ended:
			if !p.engine.Finished() {
				p.flushPositionsBriefly()
				return err
			}
			p.status.InputEnded = p.engine.InputEnded()
			if p.status.Phase = pb.WorkerStatus_FINISHED; err != nil {
				p.status.Error = Excerpt(err.Error())
			}
		}
	}
}

func (p *process) stop(why error) error {
	p.engine.Kill()
	_ = p.engine.Wait() // it can only say that the worker was killed
	p.flushPositionsBriefly()
	return why
}

// orders returns nil if there are none yet.
func (p *process) orders() *pb.Orders {
	orders := &pb.Orders{}
	if disk.ReadMessage(filepath.Join(p.dir, OrdersFile), orders) != nil {
		return nil
	}
	return orders
}

func (p *process) obey() {
	orders := p.heartbeats.latest(p.orders())
	if orders == nil {
		return
	}
	for i, a := range orders.Workers {
		p.mesh.Expect(i, a.Epoch, a.Address)
	}
	if orders.Inactive != p.status.Inactive {
		p.status.Inactive = orders.Inactive
		p.engine.SetActive(!orders.Inactive)
	}
	if orders.Stage == pb.Deployment_DRAINING {
		p.engine.Drain()
	}
	if orders.Stage >= pb.Deployment_OPENING {
		p.engine.Open()
		p.status.InspectAddress = p.inspectAddress
	}
	if level, err := LogLevel(cmp.Or(orders.LogLevel, DefaultLevel), p.settings); err == nil {
		p.level.Set(level)
	}
	if p.status.Hears = p.mesh.Heard(); p.mesh.Whole() {
		p.status.Phase = max(p.status.Phase, pb.WorkerStatus_RUNNING)
	}
	if p.following != nil {
		now := p.following.standing.Load()
		p.status.PipelineVersion, p.status.PipelineProblem = now.version, now.problem
	}
	p.status.Restoring = p.status.Phase < pb.WorkerStatus_RUNNING && p.engine.Restoring()
}

// publish fails only if the folder is gone, for then no supervisor could ever stop this worker.
func (p *process) publish() error {
	path := filepath.Join(p.dir, StatusFile)
	if !proto.Equal(p.status, p.written) && disk.WriteMessage(path, p.status) == nil {
		p.written = proto.CloneOf(p.status)
	}
	if err := os.Chtimes(path, time.Time{}, time.Now()); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the worker's folder is gone: %w", err)
	}
	return nil
}

// reopenLog follows a rotation. The worker writes the file itself, so it logs while its supervisor is down.
func (p *process) reopenLog() {
	f, err := os.OpenFile(p.launch.LogFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return // the old file still takes the output
	}
	defer f.Close()
	_, _ = unix.Dup2(int(f.Fd()), syscall.Stdout), unix.Dup2(int(f.Fd()), syscall.Stderr)
}
