package worker

import (
	"cmp"
	"context"
	"encoding/json"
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
	statusInterval = 250 * time.Millisecond
	// lockDescriptor is the folder's lock, inherited from the supervisor. While it is held, the worker is alive.
	lockDescriptor = 3
	// MaxErrorBytes bounds an error on its way into the metadata log.
	MaxErrorBytes = 4096
)

// process is the state of a running worker.
type process struct {
	dir    string
	launch *pb.Launch
	engine *engine.Worker
	mesh   *link.Mesh
	// watcher is nil unless the topology is a pipeline's pool.
	watcher *configWatcher
	// heartbeats is nil until the topology has been built.
	heartbeats *heartbeats
	positions  *positions.Store
	// prefetcher is nil unless the worker waits to take over the state of other workers.
	prefetcher *prefetcher

	settings config.Config
	level    *slog.LevelVar
	// inspectAddress is published once the tasks open, since there is nothing to inspect before that.
	inspectAddress string
	inspector      *inspect.Inspector

	// status is the current status, and written is the last one that was written to StatusFile.
	status, written *pb.WorkerStatus
}

func (p *process) run(dir string, launch *pb.Launch, define func(*topology.Builder)) error {
	syscall.CloseOnExec(lockDescriptor) // Otherwise a bolt's child process would keep the lock after the worker died.
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGUSR1, syscall.SIGTERM, os.Interrupt)
	p.dir, p.launch = dir, launch
	p.status = &pb.WorkerStatus{
		Protocol:    pb.Protocol,
		Pid:         uint32(os.Getpid()),
		Release:     release.This().Version,
		LinkVersion: link.Version,
	}

	err := p.publish()
	if err == nil {
		err = p.prepare(define)
	}
	if err == nil {
		err = p.serve(signals)
	}
	if err != nil {
		p.status.Error = Excerpt(err.Error())
		_ = p.publish() // The error is also printed to the log.
	}
	if p.heartbeats != nil {
		p.heartbeats.sendLast(p.finalSnapshot)
	}
	return err
}

// Excerpt cuts text to MaxErrorBytes and makes it valid UTF-8, so that it can be sent in a status.
func Excerpt(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), MaxErrorBytes)], "\ufffd")
}

// prepare builds the plan, checks its state, and starts to listen. No task opens until the orders say so.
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
	if p.watcher != nil { // A pipeline's secrets can change while it runs, so the settings do not have them.
		plan.Redact = p.watcher.Redact
		output = redactingWriter{Writer: output, redact: p.watcher.Redact}
	}
	log, level := plan.Config.AdjustableLogger(output)
	p.settings, p.level = plan.Config, level
	p.heartbeats = newHeartbeats(l, tls, log.With("topology", plan.Name))
	if err := p.heartbeats.start(context.Background(), p.status); err != nil {
		return p.recordDismissal(err)
	}

	storage := describeStorage(plan, l)
	if storage.Url != "" {
		if err := checkState(plan, storage.Url, p.orders().GetFormerState(), log); err != nil {
			return err
		}
	}
	storage.Letters, err = configureDeadLetters(plan, l, tls, log)
	if err != nil {
		return err
	}
	p.status.Durability = storage
	p.positions = openPositions(p.dir, l, tls, log.With("topology", plan.Name))
	plan.Positions = p.positions
	plan.RunID = cmp.Or(p.orders().GetRunId(), plan.RunID) // a supervisor of an earlier release gives none

	attempt := driver.Attempt{Epoch: l.Epoch, Incarnation: l.Incarnation}
	links := link.Config{
		Index:     int(l.Index),
		Workers:   int(l.Spec.Workers),
		Attempt:   attempt,
		Secret:    l.LinkSecret,
		Graph:     fingerprint(plan),
		TLS:       tls,
		Bind:      l.Bind,
		Advertise: l.Advertise,
		Log:       log.With("topology", plan.Name),
	}
	for _, port := range l.Ports {
		links.Ports = append(links.Ports, int(port))
	}
	if links.Workers > 1 {
		KeepHeadroom(headroomBytes)
	}
	p.mesh = link.New(links)
	p.engine = engine.Prepare(plan, log, engine.Assignment{
		Index:    links.Index,
		Attempt:  attempt,
		Senders:  p.mesh.Senders(),
		Run:      l.Deployment,
		StateURL: l.StateFolder,
		EndStore: p.positions,

		LocalStateDir: l.LocalStateFolder,
	})
	p.status.Address, err = p.mesh.Listen(p.engine)
	if err != nil {
		return err
	}

	p.engine.Recorder().SetGlobal()
	p.inspector = &inspect.Inspector{
		Engine:   p.engine,
		Topology: plan.Name,
		Version:  int(l.Spec.Version),
		Worker:   links.Index,
	}
	p.inspectAddress, err = p.inspector.Serve(l.LinkSecret)
	if err != nil {
		return err
	}

	p.status.Tasks = describeTasks(plan, p.engine)
	if orders := p.orders(); storage.Url != "" && orders.GetFormerState() != "" &&
		orders.Stage < pb.Deployment_OPENING {
		p.prefetcher = startPrefetcher(p.engine, storage.Url, plan.Config, links.Log)
	}
	p.status.Phase = pb.WorkerStatus_PREPARED
	links.Log.Info("the worker has started", "version", l.Spec.Version, "worker", l.Index, "pid", p.status.Pid,
		"address", p.status.Address)
	if p.watcher != nil {
		go p.watcher.run(p.mesh.Context(), links.Log)
	}
	return nil
}

func describeTasks(plan *driver.Plan, w *engine.Worker) (tasks []*pb.WorkerStatus_Task) {
	components := map[string]*driver.Component{}
	for _, c := range plan.Components {
		components[c.Name] = c
	}
	for id, name := range w.Tasks {
		executor := (id - components[name].FirstTask) % components[name].Executors
		tasks = append(tasks, &pb.WorkerStatus_Task{Id: uint32(id), Component: name, Executor: uint32(executor)})
	}
	return tasks
}

// serve applies orders and publishes the status until the worker must end. It continues after the tasks have finished,
// since the other workers may still need this one's links.
func (p *process) serve(signals <-chan os.Signal) error {
	ended := make(chan error, 1)
	go func() {
		if p.engine.AwaitOpen() == nil {
			p.mesh.SetReady()
		}
		err := p.engine.Wait()
		if p.engine.Finished() { // the next deployment opens as soon as this one is reported as finished
			p.positions.Flush(p.mesh.Context())
		}
		ended <- err
	}()
	go p.positions.Run(p.mesh.Context())

	beat := time.NewTicker(statusInterval)
	defer beat.Stop()
	for {
		p.applyOrders()
		p.describeState()
		if err := p.publish(); err != nil {
			return p.stop(err)
		}
		p.heartbeats.setStatus(p.status)
		var caughtUp <-chan struct{}
		if p.status.Prefetching {
			caughtUp = p.prefetcher.caughtUp
		}
		select {
		case <-beat.C:
		case <-caughtUp:
		case err := <-p.heartbeats.dismissed:
			return p.stop(p.recordDismissal(err))
		case <-p.positions.RestartRequested():
			return p.stop(errInputResumed)
		case <-p.mesh.Changed():
		case <-p.mesh.Context().Done():
			return p.stop(context.Cause(p.mesh.Context()))
		case s := <-signals:
			if s != syscall.SIGUSR1 {
				err := p.stop(nil)
				p.writeFinalSnapshot()
				return err
			}
			p.reopenLog()
		case err := <-ended:
			if !p.engine.Finished() {
				p.flushPositionsBriefly()
				return err
			}
			p.status.InputEnded = p.engine.InputEnded()
			p.status.Phase = pb.WorkerStatus_FINISHED
			if err != nil {
				p.status.Error = Excerpt(err.Error())
			}
		}
	}
}

func (p *process) stop(cause error) error {
	p.engine.Kill()
	_ = p.engine.Wait() // The error would only say that the worker was killed.
	p.flushPositionsBriefly()
	return cause
}

// writeFinalSnapshot saves the counts of a worker that was stopped early, as after a drain that was cut short, so that
// it is not taken for lost. The supervisor has already fetched the snapshot of a worker that has finished.
func (p *process) writeFinalSnapshot() {
	if p.status.Phase == pb.WorkerStatus_FINISHED {
		return
	}
	if snapshot := p.finalSnapshot(); snapshot != nil {
		// Without the file, the summary says that counts are missing.
		_ = disk.Write(filepath.Join(p.dir, LastCountsFile), snapshot)
	}
}

// finalSnapshot returns the worker's last counts as JSON, or nil if its tasks never opened.
func (p *process) finalSnapshot() []byte {
	if p.status.GetInspectAddress() == "" {
		return nil
	}
	answer := p.inspector.Answer(context.Background(), inspect.Question{Last: true})
	answer.Snapshot.Stopped = p.status.Phase != pb.WorkerStatus_FINISHED
	snapshot, err := json.Marshal(answer)
	if err != nil {
		return nil
	}
	return snapshot
}

// orders returns nil if there are none yet.
func (p *process) orders() *pb.Orders {
	orders := &pb.Orders{}
	if disk.ReadMessage(filepath.Join(p.dir, OrdersFile), orders) != nil {
		return nil
	}
	return orders
}

// applyOrders applies the latest orders, and updates the status.
func (p *process) applyOrders() {
	orders := p.heartbeats.latest(p.orders())
	if orders == nil {
		return
	}
	for i, a := range orders.Workers {
		p.mesh.SetPeer(i, a.Epoch, a.Address)
	}
	if orders.Inactive != p.status.Inactive {
		p.status.Inactive = orders.Inactive
		p.engine.SetActive(!orders.Inactive)
	}
	if orders.Stage == pb.Deployment_DRAINING {
		p.engine.Drain()
	}
	if orders.Stage >= pb.Deployment_OPENING {
		if p.prefetcher != nil {
			p.prefetcher.stop()
		}
		p.engine.Open()
		p.status.InspectAddress = p.inspectAddress
	}
	if level, err := LogLevel(cmp.Or(orders.LogLevel, DefaultLevel), p.settings); err == nil {
		p.level.Set(level)
	}

	p.status.ReachableWorkers = p.mesh.LivePeers()
	if p.mesh.Connected() {
		p.status.Phase = max(p.status.Phase, pb.WorkerStatus_RUNNING)
	}
	if p.watcher != nil {
		now := p.watcher.status.Load()
		p.status.PipelineVersion, p.status.PipelineProblem = now.version, now.problem
	}
}

// describeState updates what the status says about keyed state.
func (p *process) describeState() {
	p.status.Restoring = p.status.Phase < pb.WorkerStatus_RUNNING && p.engine.Restoring()
	if p.prefetcher != nil {
		p.status.Prefetching, p.status.PrefetchedBytes = p.prefetcher.isBehind(), p.prefetcher.fetched.Load()
	}
	for _, t := range p.status.Tasks {
		t.HasStateOnDisk = p.engine.HasStateOnDisk(int(t.Id))
	}
}

// publish writes the status if it has changed, and touches the file to show that the worker is alive. It fails only
// if the folder is gone, since no supervisor could then stop this worker.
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
		return // Output continues to go to the old file.
	}
	defer f.Close()
	_ = unix.Dup2(int(f.Fd()), syscall.Stdout)
	_ = unix.Dup2(int(f.Fd()), syscall.Stderr)
}
