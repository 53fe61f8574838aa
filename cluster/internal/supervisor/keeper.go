package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// A worker's status is read often while it is expected to change, and otherwise seldom.
	eagerLook, steadyLook = 10 * time.Millisecond, 250 * time.Millisecond
	eagerFor              = 3 * time.Second

	firstBackoff, mostBackoff = 50 * time.Millisecond, 30 * time.Second
	// healthyAfter is how long a process must live for the backoff to begin again.
	healthyAfter = 10 * time.Second
	// stopGrace is a little more than a worker gives its own tasks.
	stopGrace = 6 * time.Second
	// startWithin is how long a program may take to reach cluster.Main.
	startWithin = time.Minute
	// killsAtStart is how often a worker may be killed from outside before it counts as unable to start.
	killsAtStart = 3
)

// keeper keeps one worker running, on a goroutine of its own, until it is dismissed.
type keeper struct {
	*supervisor
	dir string
	log *slog.Logger

	orders     atomic.Pointer[pb.Orders]
	dismissed  atomic.Bool
	instructed chan struct{}
	published  atomic.Pointer[pb.WorkerReport]

	launch  *pb.Launch
	report  *pb.WorkerReport
	written *pb.Orders
	hasRun  bool
}

// process is a running worker, started by this supervisor or an earlier one.
type process struct {
	pid int
	// ended yields how it ended, or nil if that is unknown.
	ended chan *os.ProcessState
	// logStart is the size that the log had when it began.
	logStart int64
}

func (s *supervisor) keep(launch *pb.Launch) {
	k := &keeper{
		supervisor: s, dir: s.path("workers", folderOf(launch)), launch: launch, instructed: make(chan struct{}, 1),
		log:    s.Log.With("topology", launch.Topology, "worker", launch.Index),
		report: &pb.WorkerReport{Topology: launch.Topology, Deployment: launch.Deployment, Index: launch.Index, Epoch: launch.Epoch},
	}
	k.publish()
	s.keepers[folderOf(launch)] = k
	s.running.Go(k.run)
}

// instruct passes on orders, of which nil is a dismissal.
func (k *keeper) instruct(orders *pb.Orders) {
	if orders == nil {
		k.dismissed.Store(true)
	}
	if !proto.Equal(k.orders.Swap(orders), orders) || orders == nil {
		nudge(k.instructed)
	}
}

func (k *keeper) publish() {
	if !proto.Equal(k.report, k.published.Load()) {
		k.published.Store(proto.CloneOf(k.report))
		nudge(k.news)
	}
}

func (k *keeper) run() {
	for failures := 0; ; {
		began := time.Now()
		p, err := k.adoptOrStart()
		if p != nil {
			err = k.watch(p)
		}
		if k.dismissed.Load() {
			k.retire()
			return
		}
		if k.ctx.Err() != nil {
			return
		}
		if failures++; time.Since(began) > healthyAfter {
			failures = 1
		}
		k.report.Status, k.report.Error = nil, worker.Excerpt(err.Error())
		k.report.Restarts++
		k.report.CannotStart = !k.hasRun && !errors.Is(err, errNoCode) && (!errors.Is(err, errKilled) || failures >= killsAtStart)
		k.publish()
		delay := driver.Backoff(failures, firstBackoff, mostBackoff)
		k.log.Warn("the worker is down and will be restarted", "error", err, "after", delay)
		k.wait(time.After(delay))
	}
}

// wait returns when over fires or the keeper should end, and with no timer, also when orders come.
func (k *keeper) wait(over <-chan time.Time) {
	for !k.dismissed.Load() && (over != nil || k.orders.Load() == nil) {
		select {
		case <-k.instructed:
		case <-over:
			return
		case <-k.ctx.Done():
			return
		}
	}
}

func (k *keeper) retire() {
	if err := os.RemoveAll(k.dir); err != nil {
		k.log.Warn("the worker's folder cannot be removed", "error", err)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.keepers, filepath.Base(k.dir))
	nudge(k.news)
}

// adoptOrStart goes by the folder's lock, which a worker holds for as long as it lives. A pid alone might have been reused.
func (k *keeper) adoptOrStart() (*process, error) {
	lock, err := disk.Lock(k.dir, false)
	if errors.Is(err, disk.ErrLocked) {
		k.log.Info("adopted a running worker")
		p := &process{ended: make(chan *os.ProcessState, 1), logStart: sizeOf(k.logFile())}
		go func() {
			if lock, err := disk.Lock(k.dir, true); err == nil {
				_ = lock.Close()
			}
			p.ended <- nil
		}()
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if k.wait(nil); k.dismissed.Load() || k.ctx.Err() != nil {
		return nil, nil
	}
	return k.start(lock)
}

var errKilled = errors.New("it was killed")

// watch returns why the process ended. If the supervisor stops first, it may leave the process running.
func (k *keeper) watch(p *process) error {
	var (
		verdict          error
		stopBy           time.Time
		beat             time.Time
		silent           time.Duration
		eagerUntil, done = time.Now().Add(eagerFor), k.ctx.Done()
	)
	for {
		look := steadyLook
		if time.Now().Before(eagerUntil) {
			look = eagerLook
		}
		select {
		case state := <-p.ended:
			return cmp.Or(verdict, k.causeOfDeath(p, state))
		case <-k.instructed:
			eagerUntil = time.Now().Add(eagerFor)
		case <-time.After(look):
			silent += look // not by the clock, or a supervisor that was itself paused would blame its workers
		case <-done:
			if done = nil; !k.StopWorkers {
				return nil
			}
		}
		if at := k.readStatus(p); !at.Equal(beat) {
			beat, silent = at, 0
		}
		if ordered, rotated := k.writeOrders(), k.rotateLog(); (ordered || rotated) && k.report.Status != nil {
			p.signal(syscall.SIGUSR1)
		}
		switch verdict = cmp.Or(verdict, k.judge(p, silent)); {
		case verdict != nil, !stopBy.IsZero() && time.Now().After(stopBy):
			p.signal(syscall.SIGKILL)
		case stopBy.IsZero() && p.pid != 0 && (k.dismissed.Load() || done == nil):
			stopBy = time.Now().Add(stopGrace)
			p.signal(syscall.SIGTERM)
		}
	}
}

func (p *process) signal(s syscall.Signal) {
	if p.pid == 0 {
		return
	}
	if s == syscall.SIGKILL {
		_ = syscall.Kill(-p.pid, s) // its children too
	}
	_ = syscall.Kill(p.pid, s) // it may have just ended
}

// readStatus returns the time of the worker's last heartbeat.
func (k *keeper) readStatus(p *process) time.Time {
	path, status := filepath.Join(k.dir, worker.StatusFile), &pb.WorkerStatus{}
	info, err := os.Stat(path)
	if err != nil || disk.ReadMessage(path, status) != nil {
		return time.Time{}
	}
	p.pid, k.report.Status = cmp.Or(p.pid, int(status.Pid)), status
	if status.Phase >= pb.WorkerStatus_RUNNING {
		k.hasRun, k.report.CannotStart = true, false
	}
	k.publish()
	return info.ModTime()
}

func (k *keeper) writeOrders() (changed bool) {
	orders := k.orders.Load()
	if orders == nil || proto.Equal(orders, k.written) || disk.WriteMessage(filepath.Join(k.dir, worker.OrdersFile), orders) != nil {
		return false
	}
	k.written = orders
	return true
}

// judge returns why a process must be killed, if it must.
func (k *keeper) judge(p *process, silent time.Duration) error {
	status, limit := k.report.Status, int64(k.launch.Spec.MemoryMb)
	switch {
	case status.GetPhase() == pb.WorkerStatus_STARTING && silent > startWithin:
		return fmt.Errorf("it did not get through cluster.Main's definition within %v", startWithin)
	case status.GetPhase() > pb.WorkerStatus_STARTING && silent > k.Config.HungWorkerAfter:
		return fmt.Errorf("%w, because it gave no sign of life for %v", errKilled, k.Config.HungWorkerAfter)
	case status != nil && status.Protocol < pb.OldestProtocol:
		return fmt.Errorf("it was built with a Gale that speaks protocol %d, and this supervisor needs %d; rebuild it", status.Protocol, pb.OldestProtocol)
	case limit > 0 && residentMB(p.pid) > limit:
		return fmt.Errorf("it outgrew its memory limit of %d MB", limit)
	}
	return nil
}

func (k *keeper) causeOfDeath(p *process, state *os.ProcessState) error {
	k.readStatus(p)
	if state != nil {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // whatever it left in its process group
	}
	switch own := k.report.Status.GetError(); {
	case own != "":
		return errors.New(own)
	case state == nil:
		return fmt.Errorf("%w, or ended by itself", errKilled)
	case !state.Exited():
		return fmt.Errorf("%w (%v)", errKilled, state)
	case k.report.Status == nil && state.Success():
		return errors.New("the program ended without calling cluster.Main")
	}
	return fmt.Errorf("%v: %s", state, lastWords(k.logFile(), p.logStart))
}
