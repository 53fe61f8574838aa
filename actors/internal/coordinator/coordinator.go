// Package coordinator takes a topology's checkpoints, and rolls the topology back to the last one after a failure.
//
// A topology has one coordinator, which is a single goroutine in its first worker. It broadcasts an order, waits for
// every task's answer, and broadcasts the next:
//
//	start or rollback:  HALT, RESTORE, COMMIT, RUN
//	checkpoint:         BARRIER, then write the manifest, then COMMIT
//	end of the run:     a last checkpoint, then STOP
//
// The period from one rollback to the next is a generation. Orders and answers carry its number, and those of other
// generations are ignored.
package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/driver"
)

// confirmInterval is how often a coordinator that has nothing to commit checks that it still owns the store.
const confirmInterval = 2 * time.Second

// errRollBack ends a generation.
var errRollBack = errors.New("the topology rolls back")

// Worker is what the coordinator needs from the worker that it runs in. No method may wait for the coordinator.
type Worker interface {
	// Broadcast sends an order to every task of the topology.
	Broadcast(*wirepb.Order)
	// Connected reports whether all workers are connected to each other.
	Connected() bool
	// Metric returns the metric with this name, and creates it on first use.
	Metric(name string, kind driver.MetricKind) *driver.Metric
	// Warn logs a warning, at a bounded rate.
	Warn(message string, args ...any)
	// RecordOutage reports a failed call to the store, which will be retried.
	RecordOutage(err error)
}

// Coordinator coordinates the checkpoints of one topology. Its methods are safe to call from any goroutine, and only
// Run blocks.
type Coordinator struct {
	plan   *driver.Plan
	log    *slog.Logger
	worker Worker
	// tasks and spoutTasks count those of the whole topology.
	tasks, spoutTasks int

	events   eventQueue
	progress *progress

	// The fields below belong to the goroutine of Run.

	ctx        context.Context
	writer     *checkpoint.Writer
	generation uint64
	state      generationState
	restarts   restartPolicy
	// confirmedAt is when the coordinator last knew that it owned the store.
	confirmedAt     time.Time
	hasCheckpointed bool
}

// New returns a coordinator, which queues the events that arrive before Run is called.
func New(plan *driver.Plan, log *slog.Logger, worker Worker) *Coordinator {
	c := &Coordinator{
		plan:     plan,
		log:      log,
		worker:   worker,
		events:   eventQueue{wake: make(chan struct{}, 1)},
		progress: newProgress(plan),
	}
	for _, component := range plan.Components {
		c.tasks += component.Tasks
		if component.NewSpout != nil {
			c.spoutTasks += component.Tasks
		}
	}
	return c
}

// Run claims the store, restores the topology from it, and takes checkpoints. It returns nil once it has ordered the
// tasks to stop at the end of the run, and an error if ctx ends or the topology cannot continue.
//
// run and attempt identify the coordinator in the store. run is empty for a local run, which also locks the store.
func (c *Coordinator) Run(ctx context.Context, store *checkpoint.Store, run string, attempt driver.Attempt) error {
	c.ctx = ctx
	c.progress.enter(telemetry.StepStoring)
	store = store.WithRetry(c.onStoreError)
	if run == "" {
		unlock, err := store.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}

	holder := &wirepb.Holder{Run: cmp.Or(run, rand.Text()), Epoch: attempt.Epoch, Incarnation: attempt.Incarnation}
	writer, err := store.Claim(ctx, c.plan, holder)
	if err != nil {
		return err
	}
	c.writer = writer
	last := writer.Last()
	if len(last.Parts) > 0 {
		c.log.Info("the topology continues from its last checkpoint",
			"state", store.String(), "checkpoint", last.Number-1)
	}
	c.worker.Metric("gale_rollbacks", driver.CounterMetric) // An alert on its increase must first see it at 0.

	// Each claim writes a manifest with a new number, so no earlier coordinator has used these generations.
	for c.generation = last.Number << 24; ; c.generation++ {
		if err := c.runGeneration(); !errors.Is(err, errRollBack) {
			return err
		}
		if err := c.prepareRollback(); err != nil {
			return err
		}
	}
}

// onStoreError is called for each failed call to the store, before it is retried.
func (c *Coordinator) onStoreError(err error) {
	c.worker.RecordOutage(err)
	c.progress.setStoreError(c.plan.Redact(err.Error()))
	c.pauseSpouts()
}

func (c *Coordinator) broadcast(o *wirepb.Order) {
	o.Generation = c.generation
	c.worker.Broadcast(o)
}

// broadcastAndWait sends an order, and waits until every task has given an answer of the expected kind.
func (c *Coordinator) broadcastAndWait(o *wirepb.Order, expected wirepb.Answer_Kind) error {
	c.state.expected = expected
	c.state.answers = map[uint32]*wirepb.Answer{}
	c.progress.expectAnswers()
	c.broadcast(o)
	return c.waitUntil(nil, func() bool { return len(c.state.answers) == c.tasks })
}

// pauseSpouts stops the spouts until the next commit, and makes the next checkpoint due at once.
func (c *Coordinator) pauseSpouts() {
	if !c.state.spoutsPaused {
		c.state.spoutsPaused = true
		c.broadcast(&wirepb.Order{Kind: wirepb.Order_PAUSE_SPOUTS})
	}
}

// runGeneration restores the last checkpoint, and takes new ones until the run ends or a failure causes errRollBack.
func (c *Coordinator) runGeneration() error {
	c.state = generationState{exhausted: map[uint32]bool{}, caughtUp: map[uint32]bool{}, loading: awaitedSpouts(c.plan)}
	c.progress.setLoading(nil)
	if err := c.restore(); err != nil {
		return err
	}
	c.progress.setLoading(c.state.loading)
	// A spout that starts at "now" must save that position before it emits, or a rollback would pick a later one.
	if !c.hasCheckpointed && c.hasUnsavedSpout() {
		c.pauseSpouts()
	}
	c.progress.enter(telemetry.StepRunning)
	c.broadcast(&wirepb.Order{Kind: wirepb.Order_RUN})

	lastStart := time.Now()
	inputSettled := false
	for {
		if err := c.waitForNextCheckpoint(lastStart); err != nil {
			return err
		}
		// An ordinary checkpoint precedes the one that calls Finish. A record in flight may still fail, and Finish
		// must neither emit totals without it nor emit them twice.
		ending := c.ending()
		if ending == driver.Finishing && !inputSettled {
			ending = driver.NotEnding
			inputSettled = true
		}

		lastStart = time.Now()
		c.state.checkpointRequested = false
		if err := c.checkpoint(ending); err != nil {
			return err
		}
		if ending != driver.NotEnding {
			return c.stop()
		}
	}
}

// waitForNextCheckpoint returns when the checkpoint interval has passed since lastStart, or one is needed sooner.
func (c *Coordinator) waitForNextCheckpoint(lastStart time.Time) error {
	due := time.NewTimer(c.plan.Config.CheckpointEvery - time.Since(lastStart))
	defer due.Stop()
	return c.waitUntil(due.C, func() bool {
		s := &c.state
		return s.checkpointRequested || s.spoutsPaused || c.allSpoutsExhausted() || len(s.caughtUpSpouts()) > 0
	})
}

// restore halts every task, waits for the backoff, and opens the tasks on the last checkpoint. It then has them
// publish that checkpoint's output, which a failure may have interrupted.
func (c *Coordinator) restore() error {
	c.progress.enter(telemetry.StepRestoring)
	if err := c.broadcastAndWait(&wirepb.Order{Kind: wirepb.Order_HALT}, wirepb.Answer_HALTED); err != nil {
		return err
	}
	if c.restarts.backoff > 0 {
		c.progress.enter(telemetry.StepBackoff)
		never := func() bool { return false }
		if err := c.waitUntil(time.After(c.restarts.backoff), never); err != nil {
			return err
		}
	}

	c.progress.enter(telemetry.StepRestoring)
	start := time.Now()
	order := &wirepb.Order{
		Kind:              wirepb.Order_RESTORE,
		Manifest:          c.writer.Last(),
		ShortQueuesMillis: c.restarts.shortQueues.Milliseconds(),
	}
	if err := c.broadcastAndWait(order, wirepb.Answer_OPENED); err != nil {
		return err
	}
	c.worker.Metric("gale_state_restore_duration", driver.TimerMetric).Times.Add(time.Since(start), 1)

	if err := c.publish(nil); err != nil {
		return err
	}
	return c.waitUntil(nil, c.worker.Connected)
}

// hasUnsavedSpout reports whether a spout that can rewind has no position in the last checkpoint.
func (c *Coordinator) hasUnsavedSpout() bool {
	for _, component := range c.plan.Components {
		isOwnPart := func(p *wirepb.Part) bool { return p.Component == component.Name }
		if component.Rewinds && !slices.ContainsFunc(c.writer.Last().Parts, isOwnPart) {
			return true
		}
	}
	return false
}

func (c *Coordinator) allSpoutsExhausted() bool { return len(c.state.exhausted) == c.spoutTasks }

// stillFinished reports whether the last checkpoint is of a finished run, and no spout has emitted since.
func (c *Coordinator) stillFinished() bool { return c.writer.Last().Finished && !c.state.hadInput }

// ending returns whether the next checkpoint is the last, and if so whether the bolts are to call Finish.
func (c *Coordinator) ending() driver.Ending {
	switch {
	case !c.allSpoutsExhausted():
		return driver.NotEnding
	case c.state.suspended, c.stillFinished():
		return driver.Suspending
	}
	return driver.Finishing
}

// checkpoint takes one checkpoint: the tasks save their state, the manifest is written, and the tasks publish.
func (c *Coordinator) checkpoint(ending driver.Ending) error {
	start := time.Now()
	loaded := c.state.caughtUpSpouts()
	c.progress.enter(telemetry.StepBarrier)
	barrier := &wirepb.Order{Kind: wirepb.Order_BARRIER, Checkpoint: c.writer.Last().Number + 1, Ending: uint32(ending)}
	if err := c.broadcastAndWait(barrier, wirepb.Answer_SAVED); err != nil {
		return err
	}

	c.progress.enter(telemetry.StepStoring)
	finished := ending == driver.Finishing || c.stillFinished()
	written, err := c.writer.Commit(c.ctx, checkpoint.WithOrigins(c.plan, mergeParts(c.state.answers)), finished)
	if written {
		c.confirmedAt = time.Now()
	} else if time.Since(c.confirmedAt) >= confirmInterval {
		c.confirmedAt = time.Now()
		err = c.writer.CheckOwnership(c.ctx)
	}
	if err != nil {
		return err
	}
	// Every rollback is followed by the checkpoints that load the tables, so those do not show that a failure is over.
	if len(loaded) == 0 {
		c.restarts.consecutive = 0
	}
	c.hasCheckpointed = true
	c.worker.Metric("gale_checkpoints", driver.CounterMetric).Value.Add(1)
	c.worker.Metric("gale_checkpoint_duration", driver.TimerMetric).Times.Add(time.Since(start), 1)

	c.markLoaded(loaded)
	if err := c.publish(loaded); err != nil {
		return err
	}
	if c.restarts.consecutive == 0 {
		c.progress.recordCommit()
	} else {
		c.progress.enter(telemetry.StepRunning)
	}
	c.worker.Metric("gale_checkpoint_timestamp", driver.GaugeMetric).Value.Store(float64(time.Now().UnixMilli()) / 1000)

	if written {
		c.progress.enter(telemetry.StepStoring) // The next checkpoint waits for the deletion.
		c.deleteOldCheckpoints()
		c.progress.enter(telemetry.StepRunning)
	}
	return nil
}

// publish has the tasks publish the output of the last checkpoint. The same order resumes paused spouts, and names
// the spouts whose tables that checkpoint has loaded.
func (c *Coordinator) publish(loaded []string) error {
	c.state.spoutsPaused = false
	c.progress.enter(telemetry.StepPublishing)
	return c.broadcastAndWait(&wirepb.Order{Kind: wirepb.Order_COMMIT, Loaded: loaded}, wirepb.Answer_PUBLISHED)
}

func (c *Coordinator) deleteOldCheckpoints() {
	if err := c.writer.Sweep(c.ctx); err != nil && c.ctx.Err() == nil {
		c.worker.Warn("old checkpoints cannot be removed just now", "error", err)
	}
}

// stop orders the tasks to close. It first removes the published output from the state, so that the next run does
// not publish it again.
func (c *Coordinator) stop() error {
	c.progress.enter(telemetry.StepStoring)
	last := c.writer.Last()
	if _, err := c.writer.Commit(c.ctx, checkpoint.WithoutStaged(last.Parts), last.Finished); err != nil {
		return fmt.Errorf("at the end of the run: %w", err)
	}
	c.deleteOldCheckpoints()
	c.broadcast(&wirepb.Order{Kind: wirepb.Order_STOP})
	return nil
}

// mergeParts joins the tasks' shares of each part. As in a manifest, parts are sorted by name and shares by task.
func mergeParts(answers map[uint32]*wirepb.Answer) (merged []*wirepb.Part) {
	var all []*wirepb.Part
	for _, a := range answers {
		all = append(all, a.Parts...)
	}
	byName := func(a, b *wirepb.Part) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Name, b.Name))
	}
	slices.SortFunc(all, byName)

	for _, p := range all {
		if last := len(merged) - 1; last >= 0 && byName(merged[last], p) == 0 {
			merged[last].Shares = append(merged[last].Shares, p.Shares...)
		} else {
			merged = append(merged, proto.CloneOf(p))
		}
	}
	for _, p := range merged {
		slices.SortFunc(p.Shares, func(a, b *wirepb.Share) int { return cmp.Compare(a.Task, b.Task) })
	}
	return merged
}
