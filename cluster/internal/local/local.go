// Package local runs a whole topology in this process, as gale run and cluster.Main do. It handles signals, and serves
// the UI and the REST API.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gale-stream/gale/actors/engine"
	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/insight"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/support/scratch"
)

// exitInterrupted is what shells report for a program ended by Ctrl-C.
const exitInterrupted = 130

// DeadLetterDir is where dead letters are kept unless dead.letters.dir says otherwise.
func DeadLetterDir(c config.Config) string { return cmp.Or(c.DeadLetterDir, "dead-letters") }

// Build compiles a topology with the settings from gale.yaml and GALE_* variables.
func Build(name string, define func(*topology.Builder)) (*driver.Plan, error) {
	base, err := config.Load()
	if err != nil {
		return nil, err
	}
	base.DeadLetterDir = DeadLetterDir(base)
	b := topology.NewBuilder(name)
	define(b)
	return b.Build(base)
}

// Run is a topology that is running here.
type Run struct {
	*engine.Worker
	plan    *driver.Plan
	started time.Time
	level   *slog.LevelVar
	logs    logTail
	monitor *insight.Monitor

	signals     chan os.Signal
	interrupted chan struct{}
	stopServer  func()

	mu sync.Mutex
	// state and reason are the topology's status in the API.
	state, reason string
	// chosenLevel is the log level that was set through the API, or empty.
	chosenLevel string
}

// Start starts a plan, and the UI if it has an address, and logs to stderr.
// Ctrl-C or SIGTERM drains it, and a second one ends the process. The caller must Close it.
func Start(plan *driver.Plan, stderr io.Writer) (*Run, error) {
	r := &Run{
		plan:        plan,
		started:     time.Now(),
		monitor:     insight.New(),
		state:       "starting",
		signals:     make(chan os.Signal, 2),
		interrupted: make(chan struct{}),
		stopServer:  func() {},
	}
	logTo := stderr
	if plan.Config.UIAddress != "" {
		logTo = io.MultiWriter(&r.logs, stderr)
	}
	log, level := plan.Config.AdjustableLogger(logTo)
	if err := prepareLetters(plan, log); err != nil {
		return nil, err
	}

	if limitMB := plan.Config.WorkerMemoryMB; limitMB > 0 {
		debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), worker.GoMemoryLimit(limitMB)))
	}
	go func() { _ = scratch.RemoveAbandoned(scratch.TemporaryParent()) }() // The next run tries again.

	r.level = level
	r.Worker = engine.PrepareLocal(plan, log)
	r.Recorder().SetGlobal()
	if plan.Config.UIAddress != "" {
		stop, err := r.serve(stderr)
		if err != nil {
			return nil, err
		}
		r.stopServer = stop
		go r.collect()
	}
	signal.Notify(r.signals, os.Interrupt, syscall.SIGTERM)
	r.Open()
	go r.handleSignals(stderr)
	return r, nil
}

func (r *Run) handleSignals(stderr io.Writer) {
	if _, ok := <-r.signals; !ok {
		return
	}
	close(r.interrupted)
	if r.drain() {
		fmt.Fprintf(stderr, "%s: draining; interrupt again to stop at once\n", r.plan.Name)
	}
	if _, ok := <-r.signals; ok {
		fmt.Fprintf(stderr, "%s: stopped without draining\n", r.plan.Name)
		os.Exit(exitInterrupted)
	}
}

// drain starts to drain the run, and reports whether it had not yet ended.
func (r *Run) drain() bool {
	wasRunning := r.transition("draining", "starting", "running", "inactive", "draining")
	r.Drain()
	go r.KillUnlessOpen()
	return wasRunning
}

// transition changes the state to to, if it is currently one of from.
func (r *Run) transition(to string, from ...string) (moved bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	moved = slices.Contains(from, r.state)
	if moved {
		r.state = to
	}
	return moved
}

// collect updates the metrics every second until the run ends.
func (r *Run) collect() {
	if r.AwaitOpen() == nil {
		r.transition("running", "starting")
	}
	tick := time.Tick(time.Second)
	for {
		select {
		case <-tick:
			r.Measure()
			r.monitor.EndRound(time.Now())
		case <-r.Done():
			return
		}
	}
}

// Measure returns the run's current metrics.
func (r *Run) Measure() api.Metrics {
	r.takeSnapshot(false)
	return r.monitor.Metrics(time.Now())
}

func (r *Run) takeSnapshot(finished bool) {
	seen := map[string]uint64{}
	r.monitor.AddSerials(seen, time.Now())
	r.monitor.AddSnapshot(new(r.Snapshot(seen)), 1, finished, time.Now())
}

// Wait returns the result of the run.
func (r *Run) Wait() error {
	err := r.Worker.Wait()
	r.takeSnapshot(true)
	r.monitor.EndRound(time.Now())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = "finished"
	if err != nil {
		r.reason = worker.Excerpt(err.Error())
		if !r.Finished() && !errors.Is(err, engine.ErrKilled) {
			r.state = "failed"
		}
	}
	return err
}

// Interrupted is closed at the first Ctrl-C or SIGTERM.
func (r *Run) Interrupted() <-chan struct{} { return r.interrupted }

// Close stops the UI, and restores the default handling of signals.
func (r *Run) Close() {
	r.stopServer()
	signal.Stop(r.signals)
	close(r.signals)
}
