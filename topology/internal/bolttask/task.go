// Package bolttask runs a bolt for the runtime: it implements [driver.Bolt] on top of a user's bolt, or of one of the
// bolts that package sinks wraps around a sink. The loop that calls Execute for each tuple is in package flow.
//
// The type parameter E is the emitter that the bolt's methods take, since this package cannot name the public one.
package bolttask

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/taskcore"
	"github.com/gale-stream/gale/topology/internal/taskstate"
	"github.com/gale-stream/gale/topology/ledger"
)

// Bolt is one instance of a bolt, which is not open yet.
type Bolt[E any] struct {
	// Impl is the bolt. Its hooks, apart from Open, are found by type assertion.
	Impl any
	// Out is the emitter for the default stream.
	Out E
	// Open opens Impl.
	Open func() error
}

// publisher is the bolt around a committer. A task has one if its node uses the committer.
type publisher interface {
	// PublishSealed publishes the output of a durable checkpoint in the background, and then calls done.
	PublishSealed(done func())
}

// task implements [driver.Bolt] and [flow.Instance]. It outlives the bolt's instances.
type task[E any] struct {
	*taskcore.Core
	state   *taskstate.State
	node    *graph.Node
	newBolt func(*taskcore.Instance, *taskstate.State) Bolt[E]

	// bolt is the Impl of the open instance, or nil.
	bolt any
	out  E
	// runners are in the order of the node's inputs.
	runners []graph.Runner
	// awaitsCommit is set from a barrier until its checkpoint is committed or rolled back.
	awaitsCommit bool

	eventTimers, processingTimers timerTables
	// latestEventTime is the watermark or, once the input has ended, the time of its latest record.
	latestEventTime int64
}

// New returns the task that host runs. It calls newBolt for each instance.
func New[E any](
	host driver.Host, node *graph.Node, newBolt func(*taskcore.Instance, *taskstate.State) Bolt[E],
) driver.Bolt {
	core := taskcore.New(host, node)
	t := &task[E]{Core: core, state: taskstate.New(core), node: node, newBolt: newBolt}
	t.latestEventTime = math.MinInt64
	t.Intake.WatermarkDelay = node.WatermarkDelay
	if t.BoltsRetry() {
		t.Intake.EnableRetries(t)
	}
	return t
}

func (t *task[E]) Open(ctx context.Context) error {
	instance := t.NewInstance(ctx)
	t.state.BeginInstance(ctx)
	bolt := t.newBolt(instance, t.state)
	if err := t.state.Load(bolt.Impl); err != nil {
		return err
	}

	t.Intake.Calls.Opening = true
	defer func() { t.Intake.Calls.Opening = false }()
	if err := bolt.Open(); err != nil {
		return err
	}
	if err := t.startTimers(bolt.Out); err != nil {
		return errors.Join(err, hooks.Close(bolt.Impl))
	}

	t.state.SetTakeOver(false)
	t.Intake.SetTraits(t.traitsOf(bolt.Impl))
	t.bolt, t.out = bolt.Impl, bolt.Out
	t.runners = nil
	for _, input := range t.node.Inputs {
		t.runners = append(t.runners, input.NewRunner(t.bolt, t.out))
	}
	return nil
}

func (t *task[E]) Close() error {
	bolt := t.bolt
	t.bolt, t.runners = nil, nil
	return hooks.Close(bolt)
}

func (t *task[E]) Execute(batch *driver.Batch, interrupt *atomic.Bool) {
	if t.Intake.PrepareCalls() {
		interrupt = driver.AfterEachCall
	}
	t.Run(batch, interrupt)
	if batch.Done() {
		t.Intake.Lock()
		t.Intake.CountBatch(batch)
		t.Intake.Unlock()
	}
}

// Run gives a batch to the runner of the input that it came by.
func (t *task[E]) Run(batch *driver.Batch, interrupt *atomic.Bool) {
	input := t.Host.Plan().Edges[batch.Stamp.Edge].Input
	t.runners[input].Run(&t.Intake, batch, interrupt)
}

func (t *task[E]) Abandon(current ledger.Failure) bool { return t.Intake.Abandon(current) }

func (t *task[E]) CurrentTuple() string { return t.Intake.DescribeCurrent() }

func (t *task[E]) Ticks() bool {
	_, ok := t.bolt.(hooks.Ticker[E])
	return ok
}

func (t *task[E]) Tick() error { return t.bolt.(hooks.Ticker[E]).Tick(t.out) }

func (t *task[E]) Flush() error {
	if hook, ok := t.bolt.(hooks.Flusher[E]); ok {
		if err := hook.Flush(t.out); err != nil {
			return err
		}
		t.Intake.MarkFlushed()
	}
	return nil
}

func (t *task[E]) Watermark() error {
	if hook, ok := t.bolt.(hooks.Watermarker[E]); ok {
		return hook.Watermark(time.Unix(0, t.Core.Watermark), t.out)
	}
	return nil
}

func (t *task[E]) Finish() error {
	if hook, ok := t.bolt.(hooks.Finisher[E]); ok {
		return hook.Finish(t.out)
	}
	return nil
}

func (t *task[E]) Full() bool { return t.Intake.Held.Full() }

func (t *task[E]) Holding() driver.HeldTuples {
	t.Intake.Lock()
	defer t.Intake.Unlock()
	return t.Intake.Held.Holding()
}

func (t *task[E]) Holds(anchor any) bool {
	t.Intake.Lock()
	defer t.Intake.Unlock()
	return t.Intake.Held.Holds(anchor.(flow.Anchor))
}

func (t *task[E]) StateChanges() uint64 { return t.Intake.Calls.Changes }

func (t *task[E]) SendBuffered() {
	t.Intake.Lock()
	defer t.Intake.Unlock()
	t.Intake.SendBuffered()
}

func (t *task[E]) SendSignal(signal driver.Signal) {
	if signal.Kind == driver.SignalWatermark && signal.Value < driver.EndOfEventTime {
		signal.Value = t.Intake.OutputWatermark(signal.Value)
	}
	t.Intake.Lock()
	defer t.Intake.Unlock()
	t.Intake.SendSignal(signal)
}

func (t *task[E]) Restore(from *wirepb.Manifest, blobs driver.Blobs) {
	t.latestEventTime = math.MinInt64
	t.awaitsCommit = false
	t.state.Restore(from, blobs)
}

func (t *task[E]) Freeze(checkpoint uint64) error {
	t.Intake.MarkFlushed()
	t.awaitsCommit = true
	return t.state.Freeze(t.bolt, checkpoint)
}

func (t *task[E]) Capture() (driver.Save, error) { return t.state.Capture() }

func (t *task[E]) TakeDeadLetters() func(context.Context) error { return t.state.TakeDeadLetters() }

func (t *task[E]) StateUsage() driver.StateUsage { return t.state.StateUsage() }

func (t *task[E]) CommitCounts() {
	t.awaitsCommit = false
	t.state.CommitCounts()
}

func (t *task[E]) Commit(published func()) {
	if committer, ok := t.bolt.(publisher); ok && t.node.UsesCommitter(*t.Config()) {
		committer.PublishSealed(published)
	} else {
		published()
	}
}
