package engine

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// commitProgress records how far the coordinator has come with the next commit. It is safe from any goroutine.
type commitProgress struct {
	interval, stallAfter time.Duration

	mu                     sync.Mutex
	shown                  telemetry.Checkpointing
	stepSince, committedAt time.Time
	// tryingSince is when the coordinator began to work for the next commit.
	tryingSince time.Time
	// failing says that rollbacks keep the topology from committing, so that running again is not yet progress.
	failing bool
	// answered is nil unless the coordinator waits for the tasks.
	answered map[uint32]bool
}

func newCommitProgress(w *Worker) *commitProgress {
	now := time.Now()
	return &commitProgress{
		interval: w.plan.Config.CheckpointEvery, stallAfter: w.stallAfter(),
		shown: telemetry.Checkpointing{Step: telemetry.StepRunning}, stepSince: now, committedAt: now,
	}
}

// overdue returns how long the next commit has been in the making. The caller has the lock.
func (p *commitProgress) overdue() time.Duration {
	if p.shown.Step != telemetry.StepRunning {
		return time.Since(p.tryingSince)
	}
	if !p.failing {
		return 0
	}
	// Between two rollbacks the topology is as late as it was, until it has run for long enough to have recovered.
	late := max(time.Since(p.committedAt)-p.interval, 0)
	if time.Since(p.stepSince) < p.stallAfter {
		return max(late, p.stepSince.Sub(p.tryingSince))
	}
	return late
}

func (p *commitProgress) enter(step telemetry.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.shown.Step == telemetry.StepRunning {
		p.tryingSince = time.Now().Add(-p.overdue())
	}
	p.shown.Step, p.shown.StoreError, p.shown.HeldBy = step, "", ""
	p.stepSince, p.answered = time.Now(), nil
}

func (p *commitProgress) asked() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.answered = map[uint32]bool{}
}

func (p *commitProgress) heard(task uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.answered != nil {
		p.answered[task] = true
	}
}

func (p *commitProgress) storeFailed(err string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shown.StoreError = err
}

func (p *commitProgress) heldBy(component string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shown.HeldBy = component
}

func (p *commitProgress) rolledBack(component, failure string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shown.Rollbacks++
	p.shown.FailedIn, p.shown.Failure = component, failure
	p.failing = p.shown.Rollbacks > 1 || p.overdue() >= p.stallAfter
}

func (p *commitProgress) committed() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shown, p.failing, p.answered = telemetry.Checkpointing{Step: telemetry.StepRunning}, false, nil
	p.stepSince, p.committedAt = time.Now(), time.Now()
}

// noteCommit follows each checkpoint whose output has been published.
func (c *coordinator) noteCommit() {
	c.progress.committed()
	seconds := float64(time.Now().UnixMilli()) / 1000
	c.worker.tasks[0].metric("gale_checkpoint_timestamp", driver.GaugeMetric).Value.Store(seconds)
}

// noteRollback follows each generation that failed. A lost worker is no failure of the topology's own.
func (c *coordinator) noteRollback(f *wirepb.Answer) {
	c.progress.enter(telemetry.StepRestoring)
	if f == nil {
		return
	}
	// A spout reports the failures of its trees, and the text begins with the component at fault.
	culprit, text := c.componentOf(f.Task).Name, c.worker.Redact(string(f.Error))
	for _, component := range c.worker.plan.Components {
		if strings.HasPrefix(text, "in "+component.Name+", ") {
			culprit = component.Name
		}
	}
	c.progress.rolledBack(culprit, text)
}

// checkpointing is safe from any goroutine.
func (c *coordinator) checkpointing() *telemetry.Checkpointing {
	p := c.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	shown := p.shown
	shown.Overdue, shown.InStep = p.overdue(), time.Since(p.stepSince)
	if p.answered == nil {
		return &shown
	}
	for _, component := range c.worker.plan.Components {
		for task := component.FirstTask; task < component.FirstTask+component.Tasks; task++ {
			if !p.answered[uint32(task)] {
				shown.Awaited = append(shown.Awaited, component.Name)
			}
		}
	}
	shown.Awaited = slices.Compact(shown.Awaited)
	return &shown
}

// warnOfStalls logs why checkpoints do not complete, once in each message timeout.
// It has a goroutine of its own, because the coordinator's may be waiting for the store.
func (c *coordinator) warnOfStalls(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	var warnedAt time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if c.checkpointing().Overdue < time.Second { // readings of the tasks begin early, to time their waits
			continue
		}
		stall := c.worker.evidence().Diagnose()
		if stall != nil && time.Since(warnedAt) >= max(c.worker.plan.Config.MessageTimeout, telemetry.MinStall) {
			warnedAt = time.Now()
			c.worker.log.Warn("the topology is stalled", "cause", stall.Cause, "reason", stall.Reason)
		}
	}
}
