package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// confirmEvery is how often a coordinator that has nothing to commit looks whether it still has the store.
const confirmEvery = 2 * time.Second

// errRollBack ends a generation.
var errRollBack = errors.New("the topology rolls back")

// coordinator takes a topology's checkpoints, and rolls it back to the last of them after a failure.
// It is one goroutine that gives an order, awaits every task's answer, and gives the next.
type coordinator struct {
	worker *Worker
	ctx    context.Context
	writer *checkpoint.Writer
	events
	progress *commitProgress

	generation      uint64
	confirmedAt     time.Time
	hasCheckpointed bool
	heard
	setbacks
}

func newCoordinator(w *Worker) *coordinator {
	return &coordinator{
		worker: w, ctx: w.ctx, events: events{wake: make(chan struct{}, 1)}, progress: newCommitProgress(w),
	}
}

func (c *coordinator) run() error {
	w := c.worker
	watching, stopWatching := context.WithCancel(c.ctx)
	defer stopWatching()
	w.rounds.background.Go(func() { c.warnOfStalls(watching) })
	c.progress.enter(telemetry.StepStoring)
	store := w.rounds.store.Patient(func(err error) {
		w.tasks[0].noteOutage(err)
		c.progress.storeFailed(w.Redact(err.Error()))
		c.holdBack()
	})
	if !w.rounds.durable && w.plan.Config.Guarantee == config.ExactlyOnce {
		w.log.Warn("there is no topology.state.url, so exactly-once holds only within this run; give gale run --state DIR to go on after a crash")
	}
	if w.place.Run == "" {
		unlock, err := store.Lock(c.ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	var err error
	holder := &wirepb.Holder{Run: cmp.Or(w.place.Run, rand.Text()), Epoch: w.place.Life.Epoch, Incarnation: w.place.Life.Incarnation}
	if c.writer, err = store.Claim(c.ctx, w.plan, holder); err != nil {
		return err
	}
	if last := c.writer.Last(); len(last.Parts) > 0 {
		w.log.Info("the topology goes on from its last checkpoint", "state", store.String(), "checkpoint", last.Number-1)
	}
	w.tasks[0].metric("gale_rollbacks", driver.CounterMetric) // an alert on its increase must see it at 0 first
	// Each claim has a number of its own, so no earlier coordinator has used these.
	for c.generation = c.writer.Last().Number << 24; ; c.generation++ {
		if err := c.runGeneration(); !errors.Is(err, errRollBack) {
			return err
		}
		c.noteRollback(c.failure)
		if err := c.noteSetback(); err != nil {
			return err
		}
	}
}

func (c *coordinator) order(o *wirepb.Order) {
	o.Generation = c.generation
	c.worker.broadcast(o)
}

func (c *coordinator) ask(o *wirepb.Order, answer wirepb.Answer_Kind) error {
	c.awaited, c.answers = answer, map[uint32]*wirepb.Answer{}
	c.progress.asked()
	c.order(o)
	return c.await(nil, func() bool { return len(c.answers) == len(c.worker.homes) })
}

func (c *coordinator) holdBack() {
	if !c.holding {
		c.holding = true
		c.order(&wirepb.Order{Kind: wirepb.Order_HOLD})
	}
}

func (c *coordinator) runGeneration() error {
	c.heard = heard{exhausted: map[uint32]bool{}}
	if err := c.restore(); err != nil {
		return err
	}
	// A spout that starts at "now" must not find another now after a rollback.
	if !c.hasCheckpointed && c.hasUnsavedSpout() {
		c.holdBack()
	}
	c.progress.enter(telemetry.StepRunning)
	c.order(&wirepb.Order{Kind: wirepb.Order_RUN})
	for began, inputSettled := time.Now(), false; ; {
		due := time.NewTimer(c.worker.plan.Config.CheckpointEvery - time.Since(began))
		err := c.await(due.C, func() bool { return c.hurry || c.holding || c.allExhausted() })
		if due.Stop(); err != nil {
			return err
		}
		ending := c.ending()
		// A record in flight may yet fail, and Finish must not give totals without it, or twice.
		if ending == driver.Finishing && !inputSettled {
			ending, inputSettled = driver.GoingOn, true
		}
		began, c.hurry = time.Now(), false
		if err := c.checkpoint(ending); err != nil {
			return err
		}
		if ending != driver.GoingOn {
			return c.stop()
		}
	}
}

func (c *coordinator) restore() error {
	c.progress.enter(telemetry.StepRestoring)
	if err := c.ask(&wirepb.Order{Kind: wirepb.Order_HALT}, wirepb.Answer_HALTED); err != nil {
		return err
	}
	if c.backoff > 0 {
		c.progress.enter(telemetry.StepBackoff)
		if err := c.await(time.After(c.backoff), func() bool { return false }); err != nil {
			return err
		}
	}
	c.progress.enter(telemetry.StepRestoring)
	began := time.Now()
	order := &wirepb.Order{
		Kind: wirepb.Order_RESTORE, Manifest: c.writer.Last(), ShortQueuesMillis: c.shortQueues.Milliseconds(),
	}
	if err := c.ask(order, wirepb.Answer_OPENED); err != nil {
		return err
	}
	c.worker.tasks[0].metric("gale_state_restore_duration", driver.TimerMetric).Times.Add(time.Since(began), 1)
	if err := c.publish(); err != nil {
		return err
	}
	return c.await(nil, func() bool { return c.worker.view.Load() != 0 })
}

func (c *coordinator) hasUnsavedSpout() bool {
	return slices.ContainsFunc(c.worker.plan.Components, func(spout *driver.Component) bool {
		return spout.Rewinds && !slices.ContainsFunc(c.writer.Last().Parts, func(p *wirepb.Part) bool { return p.Component == spout.Name })
	})
}

func (c *coordinator) allExhausted() bool {
	spouts := 0
	for _, component := range c.worker.plan.Components {
		if component.NewSpout != nil {
			spouts += component.Tasks
		}
	}
	return len(c.exhausted) == spouts
}

func (c *coordinator) stillFinished() bool { return c.writer.Last().Finished && !c.hadInput }

func (c *coordinator) ending() driver.Ending {
	switch {
	case !c.allExhausted():
		return driver.GoingOn
	case c.suspended, c.stillFinished():
		return driver.Suspending
	}
	return driver.Finishing
}

func (c *coordinator) checkpoint(ending driver.Ending) error {
	began, first := time.Now(), c.worker.tasks[0]
	c.progress.enter(telemetry.StepBarrier)
	barrier := &wirepb.Order{Kind: wirepb.Order_BARRIER, Checkpoint: c.writer.Last().Number + 1, Ending: uint32(ending)}
	if err := c.ask(barrier, wirepb.Answer_SAVED); err != nil {
		return err
	}
	c.progress.enter(telemetry.StepStoring)
	written, err := c.writer.Commit(c.ctx, mergeParts(c.answers), ending == driver.Finishing || c.stillFinished())
	if written {
		c.confirmedAt = time.Now()
	} else if time.Since(c.confirmedAt) >= confirmEvery {
		c.confirmedAt, err = time.Now(), c.writer.Confirm(c.ctx)
	}
	if err != nil {
		return err
	}
	c.inARow, c.hasCheckpointed = 0, true
	first.metric("gale_checkpoints", driver.CounterMetric).Value.Add(1)
	first.metric("gale_checkpoint_duration", driver.TimerMetric).Times.Add(time.Since(began), 1)
	if err := c.publish(); err != nil {
		return err
	}
	c.noteCommit()
	if written {
		c.progress.enter(telemetry.StepStoring) // the next checkpoint waits for the sweep
		c.sweep()
		c.progress.enter(telemetry.StepRunning)
	}
	return nil
}

func (c *coordinator) publish() error {
	c.holding = false
	c.progress.enter(telemetry.StepPublishing)
	return c.ask(&wirepb.Order{Kind: wirepb.Order_COMMIT}, wirepb.Answer_PUBLISHED)
}

func (c *coordinator) sweep() {
	if err := c.writer.Sweep(c.ctx); err != nil && c.ctx.Err() == nil {
		c.worker.tasks[0].Warn("old checkpoints cannot be removed just now", "error", err)
	}
}

// stop first drops the published output from the state, so that the next run leaves it alone.
func (c *coordinator) stop() error {
	c.progress.enter(telemetry.StepStoring)
	last := c.writer.Last()
	if _, err := c.writer.Commit(c.ctx, checkpoint.WithoutStaged(last.Parts), last.Finished); err != nil {
		return fmt.Errorf("at the end of the run: %w", err)
	}
	c.sweep()
	c.order(&wirepb.Order{Kind: wirepb.Order_STOP})
	return nil
}

// mergeParts joins the tasks' shares, in the order that a manifest has them.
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
