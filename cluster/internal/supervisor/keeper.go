package supervisor

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// For a while after new orders, a worker's status is read often: most of all until it has obeyed them.
	eagerLook, obeyedLook, steadyLook = 10 * time.Millisecond, 50 * time.Millisecond, 250 * time.Millisecond
	eagerFor                          = 3 * time.Second

	firstBackoff, mostBackoff = 50 * time.Millisecond, 30 * time.Second
	// healthyAfter is how long a process must live for the backoff to begin again.
	healthyAfter = 10 * time.Second
	// stopGrace is a little more than a worker gives its own tasks.
	stopGrace = 6 * time.Second
	// startWithin is how long a program may take to reach cluster.Main.
	startWithin = time.Minute
	// killsAtStart is how often a worker may be killed from outside before it counts as unable to start.
	killsAtStart = 3
	// crashWithin is how soon a crash must come to be one of a row. A kill may be an operator's, so that must come within healthyAfter.
	crashWithin = time.Minute
)

// keeper keeps one worker running, on a goroutine of its own, until it is dismissed.
type keeper struct {
	*supervisor
	dir string
	log *slog.Logger

	orders   atomic.Pointer[pb.Orders]
	pipeline atomic.Pointer[pb.Pipeline]
	// credentials are those that nimbus gives the worker, and launchedWith those that its process has.
	credentials, launchedWith atomic.Pointer[pb.WorkerCredentials]
	dismissed                 atomic.Bool
	instructed                chan struct{}
	published                 atomic.Pointer[pb.WorkerReport]

	launch    *pb.Launch
	report    *pb.WorkerReport
	written   *pb.Orders
	chartered chartered
	hasRun    bool

	confinement confinement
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
	if len(launch.LinkSecret) > 0 { // it is adopted
		token := cmp.Or(launch.Token, launch.LettersToken)
		k.launchedWith.Store(&pb.WorkerCredentials{LinkSecret: launch.LinkSecret, Token: token})
	}
	k.publish()
	s.keepers[folderOf(launch)] = k
	s.running.Go(k.run)
}

// instruct passes on orders, of which nil is a dismissal.
func (k *keeper) instruct(orders *pb.Orders) {
	if orders == nil {
		k.dismissed.Store(true)
	} else if k.dismissedByNimbus() {
		return
	}
	if !proto.Equal(k.orders.Swap(orders), orders) || orders == nil {
		pause.End(k.instructed)
	}
}

func (k *keeper) publish() {
	if k.orders.Load().GetInactive() {
		k.report.Crashes = 0
	}
	if !proto.Equal(k.report, k.published.Load()) {
		k.published.Store(proto.CloneOf(k.report))
		pause.End(k.news)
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
		if k.dismissedByNimbus() {
			k.orders.Store(nil)
			k.report.Status = nil
			k.publish()
			continue
		}
		if failures++; time.Since(began) > healthyAfter {
			failures = 1
		}
		k.countCrash(err, time.Since(began))
		k.report.Status, k.report.Error = nil, worker.Excerpt(err.Error())
		k.report.Restarts++
		k.report.CannotStart = !k.hasRun && !errors.Is(err, errNoCode) && (!errors.Is(err, errKilled) || failures >= killsAtStart)
		if k.checkSpace(err) { // the fault is the node's, so nimbus moves the worker
			k.report.CannotStart = false
		}
		k.publish()
		delay := driver.Backoff(failures, firstBackoff, mostBackoff)
		k.log.Warn("the worker is down and will be restarted", "error", err, "after", delay)
		k.wait(time.After(delay))
	}
}

// countCrash leaves out a worker that could not be started, or that ended with an error of its own, as when a database is down.
func (k *keeper) countCrash(cause error, lived time.Duration) {
	if lived > crashWithin || lived > healthyAfter && errors.Is(cause, errKilled) {
		k.report.Crashes = 0
	}
	if status := k.report.Status; status != nil && status.Error == "" {
		k.report.Crashes++
	}
}

// wait returns when over fires or the keeper should end, and with no timer, also when orders come.
func (k *keeper) wait(over <-chan time.Time) {
	for !k.dismissed.Load() && (over != nil || k.orders.Load() == nil) {
		select {
		case <-k.instructed:
			k.publish()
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
	_ = os.Remove(k.path(launchesFolder, filepath.Base(k.dir))) // it may never have started
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.keepers, filepath.Base(k.dir))
	pause.End(k.news)
}

// adoptOrStart goes by the folder's lock, which a worker holds for as long as it lives. A pid alone might have been reused.
func (k *keeper) adoptOrStart() (*process, error) {
	lock, err := disk.Lock(k.dir, false)
	if errors.Is(err, disk.ErrLocked) {
		k.log.Info("adopted a running worker")
		p := &process{ended: make(chan *os.ProcessState, 1), logStart: sizeOf(k.logFile())}
		digits, _ := os.ReadFile(filepath.Join(k.dir, pidFile))
		p.pid, _ = strconv.Atoi(string(digits)) // without it, the worker's status will tell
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
	if k.dismissedByNimbus() {
		k.log.Info("the worker stays down, since nimbus has told it to end")
	}
	if k.wait(nil); k.dismissed.Load() || k.ctx.Err() != nil {
		return nil, nil
	}
	return k.start(lock)
}
