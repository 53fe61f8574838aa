// Package engine runs a plan's tasks as supervised actors.
//
// The tree has three levels: the worker, a supervisor for each component and
// one for the ackers, and the tasks. The package serves actors, topologytest
// and cluster; programs use those.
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

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/driver"
)

// ErrKilled is the result of a run that Kill ended.
var ErrKilled = errors.New("the topology was killed")

const (
	// killGrace is how long Wait gives the users' calls to return once the worker is stopping.
	killGrace = 5 * time.Second
	// defectsKept is how many defects the result spells out.
	defectsKept = 5
)

// Worker runs the tasks of one process.
type Worker struct {
	plan   *driver.Plan
	log    *slog.Logger
	system *actor.ActorSystem
	place  Place
	born   time.Time

	recorder *telemetry.Recorder
	// stopExport is set once the worker opens.
	stopExport atomic.Pointer[func()]

	// ctx is the parent of every instance's context, and ends when the worker begins to stop.
	ctx    context.Context
	cancel context.CancelFunc

	tasks  []*task
	spouts map[uint32]*spout
	bolts  map[uint32]*bolt
	// ackers has an entry for every shard, and peers for every worker. Those of others, and our own, are nil.
	ackers []*acker
	peers  []*peer
	// homes maps every task's id to the index of its worker.
	homes   map[uint32]int
	root    *rootActor
	opening sync.Once
	// view names the set of worker processes while all are linked, and is zero otherwise.
	view atomic.Uint64

	wanted      atomic.Int32
	unopened    atomic.Int32
	ready, done chan struct{}
	rounds      rounds
	// drainedEarly says that Drain came before the run had ended.
	drainedEarly atomic.Bool

	mu          sync.Mutex
	fatal       error
	defects     []error
	defectCount int
}

// mode is what the spouts should be doing.
type mode int32

const (
	emitting mode = iota
	paused
	draining
)

// now is the clock of timeouts.
func (w *Worker) now() time.Duration { return time.Since(w.born) }

func (w *Worker) taskOpened() {
	if w.unopened.Add(-1) == 0 {
		close(w.ready)
		w.signalSpouts()
	}
}

func (w *Worker) signalSpouts() {
	for _, s := range w.spouts {
		s.mailbox.Signal(signalMode)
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
		w.wanted.CompareAndSwap(int32(paused), int32(emitting))
	} else {
		w.wanted.CompareAndSwap(int32(emitting), int32(paused))
	}
	w.signalSpouts()
}

// Drain stops the spouts' input. The run ends when what is in flight has settled.
func (w *Worker) Drain() {
	if w.ctx.Err() == nil {
		w.drainedEarly.Store(true)
	}
	w.wanted.Store(int32(draining))
	w.signalSpouts()
}

// Kill ends the run as soon as the users' current calls return. Open trees fail.
func (w *Worker) Kill() {
	w.stop(ErrKilled)
	w.Open() // so that a worker that never opened is done too
}

// Crash ends the instances of a component's open tasks, as a panic would.
func (w *Worker) Crash(component string, err error) {
	for _, t := range w.tasks {
		if t.component.Name == component {
			t.mailbox.Post(crashRequest{err: err})
		}
	}
}

// AbandonOpen kills the worker unless its tasks open within a short grace. Until they do, there is nothing to drain.
func (w *Worker) AbandonOpen() {
	select {
	case <-w.ready:
	case <-w.ctx.Done():
	case <-time.After(killGrace):
		w.Kill()
	}
}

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

// Wait returns the result of the run: what stopped it early, and its defects. It flushes what is exported.
func (w *Worker) Wait() error {
	<-w.ctx.Done()
	grace := time.NewTimer(killGrace)
	defer grace.Stop()
	var stuck error
	select {
	case <-w.done:
	case <-grace.C:
		stuck = fmt.Errorf("gave up after %v on calls that have not returned, in %s", killGrace, strings.Join(w.busyTasks(), ", "))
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
			errs[i] = redacted{err, w.plan.Redact(err.Error())}
		}
	}
	return errors.Join(errs...)
}

type redacted struct {
	error
	text string
}

func (r redacted) Error() string { return r.text }
func (r redacted) Unwrap() error { return r.error }

// Finished reports whether the run came to its natural end, with or without defects.
func (w *Worker) Finished() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ctx.Err() != nil && w.fatal == nil
}

func (w *Worker) busyTasks() (names []string) {
	for _, t := range w.tasks {
		if t.turns.Load()%2 == 1 {
			names = append(names, t.String())
		}
	}
	return names
}

func (w *Worker) addDefect(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.ContainsFunc(w.defects, func(known error) bool { return known.Error() == err.Error() }) {
		return
	}
	if w.defectCount++; len(w.defects) < defectsKept {
		w.defects = append(w.defects, err)
	}
}
