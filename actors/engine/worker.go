// Package engine runs a plan's tasks as supervised actors.
//
// It is not for users, and may change in any release. It is exported only because package cluster needs it.
// Programs use actors, topologytest or cluster instead.
//
// A [Worker] runs the tasks of one process. Its supervision tree has three levels: the root, a supervisor for each
// component and one for the ackers, and the tasks. Tasks send batches to each other over lanes, which are local or
// lead to a peer, another worker. The checkpoint coordinator is in actors/internal/coordinator.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors/internal/recorder"
	"github.com/gale-stream/gale/topology/driver"
)

// ErrKilled is the result of a run that Kill ended.
var ErrKilled = errors.New("the topology was killed")

const (
	// killGrace is how long Wait gives calls in the user's code to return once the worker is stopping.
	killGrace = 5 * time.Second
	// maxListedDefects is how many defects the result of a run lists. The others are only counted.
	maxListedDefects = 5
)

// Worker runs the tasks of one process.
type Worker struct {
	plan       *driver.Plan
	log        *slog.Logger
	system     *actor.ActorSystem
	assignment Assignment
	startedAt  time.Time

	recorder *recorder.Recorder
	// stopExport is set once the worker opens.
	stopExport atomic.Pointer[func()]

	// ctx is the parent of every instance's context, and ends when the worker begins to stop.
	ctx    context.Context
	cancel context.CancelFunc

	tasks  []*task
	spouts map[uint32]*spout
	bolts  map[uint32]*bolt
	// ackers has an entry for every shard. Those of other workers' shards are nil.
	ackers []*acker
	// peers has an entry for every worker. This worker's own is nil.
	peers []*peer
	// workerOf maps the id of every task in the topology to the index of its worker.
	workerOf map[uint32]int
	root     *rootActor
	openOnce sync.Once
	// view identifies the set of worker processes while all are connected, and is zero otherwise.
	view atomic.Uint64

	wantedMode atomic.Int32
	// unopened counts the tasks that have never opened. ready is closed when it reaches zero.
	unopened    atomic.Int32
	ready, done chan struct{}
	checkpoints checkpointing
	// drainedEarly is set if Drain was called before the run had ended.
	drainedEarly atomic.Bool

	mu sync.Mutex
	// fatal is the error that stopped the worker.
	fatal error
	// defects are faults that no replay can fix. They do not stop the run, but it ends with an error.
	defects     []error
	defectCount int

	// yieldsUntil is the time until which tasks yield to queries, or zero.
	yieldsUntil atomic.Int64
}

// mode is what the spouts should be doing.
type mode int32

const (
	emitting mode = iota
	paused
	draining
)

// now returns the worker's uptime, which is the monotonic clock for timeouts.
func (w *Worker) now() time.Duration { return time.Since(w.startedAt) }

func (w *Worker) taskOpened() {
	if w.unopened.Add(-1) == 0 {
		close(w.ready)
		w.notifySpouts()
	}
}

func (w *Worker) notifySpouts() {
	for _, s := range w.spouts {
		s.mailbox.Wake(wakeMode)
	}
}

// AwaitOpen waits until every task has opened, or returns the error that stopped the worker first.
func (w *Worker) AwaitOpen() error {
	select {
	case <-w.ready:
	case <-w.ctx.Done():
	}
	if w.unopened.Load() > 0 {
		return w.Wait()
	}
	return nil
}

// SetActive pauses or resumes the spouts. It does nothing once they drain.
func (w *Worker) SetActive(active bool) {
	if active {
		w.wantedMode.CompareAndSwap(int32(paused), int32(emitting))
	} else {
		w.wantedMode.CompareAndSwap(int32(emitting), int32(paused))
	}
	w.notifySpouts()
}

// Drain stops the spouts' input. The run ends when what is in flight has settled.
func (w *Worker) Drain() {
	if w.ctx.Err() == nil {
		w.drainedEarly.Store(true)
	}
	w.wantedMode.Store(int32(draining))
	w.notifySpouts()
}

// Kill ends the run as soon as the current calls in the user's code return. Open trees fail.
func (w *Worker) Kill() {
	w.stop(ErrKilled)
	w.Open() // This closes Done in a worker that was never opened.
}

// Crash ends the instances of a component's open tasks, as a panic would.
func (w *Worker) Crash(component string, err error) {
	for _, t := range w.tasks {
		if t.component.Name == component {
			t.mailbox.Post(crashRequest{err: err})
		}
	}
}

// KillUnlessOpen kills the worker unless its tasks open within a short grace period. It is for a shutdown during the
// start, when there is nothing to drain yet.
func (w *Worker) KillUnlessOpen() {
	select {
	case <-w.ready:
	case <-w.ctx.Done():
	case <-time.After(killGrace):
		w.Kill()
	}
}

// stop begins to stop the worker. Only the first reason is kept, and nil means that the run has finished.
func (w *Worker) stop(reason error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ctx.Err() == nil {
		w.fatal = reason
		w.cancel()
	}
}

// Done is closed when every task has been closed.
func (w *Worker) Done() <-chan struct{} { return w.done }

// Wait waits for the run to end, and flushes the exported telemetry. The result joins the error that stopped the run
// early, if any, and the run's defects.
func (w *Worker) Wait() error {
	<-w.ctx.Done()
	grace := time.NewTimer(killGrace)
	defer grace.Stop()
	var stuck error
	select {
	case <-w.done:
	case <-grace.C:
		stuck = fmt.Errorf("gave up after %v on calls that have not returned, in %s",
			killGrace, strings.Join(w.busyTasks(), ", "))
	}

	if stop := w.stopExport.Load(); stop != nil {
		(*stop)()
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	errs := append([]error{w.fatal, stuck}, w.defects...)
	if more := w.defectCount - len(w.defects); more > 0 {
		errs = append(errs, fmt.Errorf("and %d more", more))
	}
	for i, err := range errs {
		if err != nil && w.plan.Redact(err.Error()) != err.Error() {
			errs[i] = redactedError{err, w.plan.Redact(err.Error())}
		}
	}
	return errors.Join(errs...)
}

// redactedError is an error whose text has had the topology's secrets removed.
type redactedError struct {
	error
	text string
}

func (r redactedError) Error() string { return r.text }
func (r redactedError) Unwrap() error { return r.error }

// Finished reports whether the run has ended without being stopped by an error or by Kill. It may have had defects.
func (w *Worker) Finished() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ctx.Err() != nil && w.fatal == nil
}

// busyTasks names the tasks that are handling a message.
func (w *Worker) busyTasks() (names []string) {
	for _, t := range w.tasks {
		if t.turns.Load()%2 == 1 {
			names = append(names, t.String())
		}
	}
	return names
}

// addDefect records a defect, unless one with the same text is listed already.
func (w *Worker) addDefect(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.defects, func(known error) bool { return known.Error() == err.Error() }) {
		return
	}
	w.defectCount++
	if len(w.defects) < maxListedDefects {
		w.defects = append(w.defects, err)
	}
}
