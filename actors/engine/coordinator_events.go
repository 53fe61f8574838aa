package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// blameWithin is how long a rollback waits for a spout to hear which of its records a crash fell on.
const blameWithin = time.Second

// event is news for the coordinator. The zero one only wakes it.
type event struct {
	answer          *wirepb.Answer
	replaced, hurry bool
}

// events is the coordinator's queue. A task gives only a few answers to each order, which bounds it.
type events struct {
	mu     sync.Mutex
	queued []event
	wake   chan struct{}
}

func (e *events) post(news event) {
	e.mu.Lock()
	e.queued = append(e.queued, news)
	e.mu.Unlock()
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

func (e *events) takeAll() (all []event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all, e.queued = e.queued, nil
	return all
}

// heard is what the coordinator knows of the present generation.
type heard struct {
	awaited wirepb.Answer_Kind
	answers map[uint32]*wirepb.Answer

	exhausted                           map[uint32]bool
	hadInput, suspended, hurry, holding bool

	// failure is nil if a worker was lost, and blameDue is set while a spout is expected to say more of it.
	failure  *wirepb.Answer
	failed   bool
	blameDue <-chan time.Time
}

// await returns once done holds or the deadline has come, or errRollBack after a failure.
func (c *coordinator) await(deadline <-chan time.Time, done func() bool) error {
	for {
		for _, news := range c.takeAll() {
			c.hurry, c.failed = c.hurry || news.hurry, c.failed || news.replaced
			if a := news.answer; a != nil && a.Generation == c.generation {
				c.hear(a)
			}
		}
		if c.failed {
			return errRollBack
		}
		if done() {
			return nil
		}
		select {
		case <-c.wake:
		case <-deadline:
			return nil
		case <-c.blameDue:
			return errRollBack
		case <-c.ctx.Done():
			return c.ctx.Err()
		}
	}
}

func (c *coordinator) hear(a *wirepb.Answer) {
	switch c.hadInput = c.hadInput || a.HadInput; a.Kind {
	case c.awaited:
		c.answers[a.Task] = a
		c.progress.heard(a.Task)
	case wirepb.Answer_EXHAUSTED:
		c.exhausted[a.Task], c.suspended = true, c.suspended || a.Suspended
	case wirepb.Answer_HURRY:
		c.hurry = true
	case wirepb.Answer_OUTAGE:
		c.progress.heldBy(c.componentOf(a.Task).Name)
		c.holdBack()
	case wirepb.Answer_FAILED:
		if a.Congested && (c.awaited != wirepb.Answer_SAVED || c.answers[a.Task] != nil) { // no barrier waits for it
			return
		}
		if c.failure == nil || !c.failed && !a.SpoutFollows {
			c.failure = a
		}
		if c.failed = c.failed || !a.SpoutFollows; c.blameDue == nil {
			c.blameDue = time.After(blameWithin)
		}
	}
}

func (c *coordinator) componentOf(task uint32) *driver.Component {
	components := c.worker.plan.Components
	i := slices.IndexFunc(components, func(o *driver.Component) bool { return int(task) < o.FirstTask+o.Tasks })
	return components[max(i, 0)]
}
