// Package local runs a topology as the whole job of this process.
package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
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

	mu                         sync.Mutex
	state, reason, chosenLevel string
}

// Start starts a plan, and the UI if it has an address, and logs to stderr.
// Ctrl-C or SIGTERM drains it, and a second one ends the process. The caller must Close it.
func Start(plan *driver.Plan, stderr io.Writer) (*Run, error) {
	r := &Run{
		plan: plan, started: time.Now(), monitor: insight.New(), state: "starting",
		signals: make(chan os.Signal, 2), interrupted: make(chan struct{}), stopServer: func() {},
	}
	logTo := stderr
	if plan.Config.UIAddress != "" {
		logTo = io.MultiWriter(&r.logs, stderr)
	}
	log, level := plan.Config.AdjustableLogger(logTo)
	if err := prepareLetters(plan, log); err != nil {
		return nil, err
	}
	r.Worker, r.level = engine.PrepareAlone(plan, log), level
	r.Recorder().BecomeGlobal()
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
	go r.obeySignals(stderr)
	return r, nil
}

func (r *Run) obeySignals(stderr io.Writer) {
	if _, ok := <-r.signals; !ok {
		return
	}
	if close(r.interrupted); r.drain() {
		fmt.Fprintf(stderr, "%s: draining; interrupt again to stop at once\n", r.plan.Name)
	}
	if _, ok := <-r.signals; ok {
		fmt.Fprintf(stderr, "%s: stopped without draining\n", r.plan.Name)
		os.Exit(exitInterrupted)
	}
}

// drain reports whether the run was still going.
func (r *Run) drain() bool {
	going := r.moveState("draining", "starting", "running", "inactive", "draining")
	r.Drain()
	go r.AbandonOpen()
	return going
}

func (r *Run) moveState(to string, from ...string) (moved bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if moved = slices.Contains(from, r.state); moved {
		r.state = to
	}
	return moved
}

func (r *Run) collect() {
	if r.AwaitOpen() == nil {
		r.moveState("running", "starting")
	}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-tick:
			r.Measure()
			r.monitor.EndRound(time.Now())
		case <-r.Done():
			return
		}
	}
}

// Measure returns how the run is doing now.
func (r *Run) Measure() api.Metrics {
	r.take(false)
	return r.monitor.Metrics(time.Now())
}

func (r *Run) take(finished bool) {
	seen := map[string]uint64{}
	r.monitor.Seen(seen, time.Now())
	r.monitor.Take(new(r.Snapshot(seen)), 1, finished, time.Now())
}

// Wait returns the result of the run.
func (r *Run) Wait() error {
	err := r.Worker.Wait()
	r.take(true)
	r.monitor.EndRound(time.Now())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.state = "finished"; err != nil {
		if r.reason = worker.Excerpt(err.Error()); !r.Finished() && !errors.Is(err, engine.ErrKilled) {
			r.state = "failed"
		}
	}
	return err
}

// Interrupted is closed at the first Ctrl-C or SIGTERM.
func (r *Run) Interrupted() <-chan struct{} { return r.interrupted }

// Close stops the UI, and gives the signals back.
func (r *Run) Close() {
	r.stopServer()
	signal.Stop(r.signals)
	close(r.signals)
}
