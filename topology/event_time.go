package topology

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"time"

	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// EventTime says when a source's records happened. From it the engine sends watermarks.
type EventTime[T any] struct {
	// Of returns a record's time, or the zero time if it has none.
	Of func(T) time.Time
	// Lag is how far a record may be behind the latest of its partition and not be late.
	Lag time.Duration
	// Idle is how long a partition may have nothing before it no longer holds the watermark back. The default is a minute.
	Idle time.Duration
}

// Partitioned is a [Source] that reads several inputs, such as files, each in its own order of time.
type Partitioned[P any] interface {
	// Partition names a record's input, in the same way in every task and run.
	Partition(position P) string
	// Partitions yields the task's unfinished inputs, and whether Read has returned all that each has for now.
	Partitions() iter.Seq2[string, bool]
}

const eventTimePart = "@event-time"

// EventTime gives a source its event time.
func (c *Component[T]) EventTime(e EventTime[T]) *Component[T] {
	switch n := c.node; {
	case !n.isSource:
		n.mistake("only a source can have an event time; a spout calls Watermark itself")
	case e.Of == nil, e.Lag < 0, e.Idle < 0:
		n.mistake("its event time needs a function, and durations that are not negative")
	default:
		if n.eventTime == nil {
			n.addPart(eventTimePart, &kept.List[[]eventtime.Latest]{})
		}
		n.eventTime = e
	}
	return c
}

// NeedEventTime makes Build fail unless every source that feeds the bolt has an event time.
func (c *Component[T]) NeedEventTime() *Component[T] {
	c.node.needsEventTime = true
	return c
}

func (n *node) sourcesWithoutTime(seen map[*node]bool) (names []string) {
	if seen[n] {
		return nil
	}
	if seen[n] = true; n.isSource && n.eventTime == nil {
		return []string{n.name}
	}
	for _, in := range n.inputs {
		if in.kind != flow.All {
			names = append(names, in.from.node.sourcesWithoutTime(seen)...)
		}
	}
	return names
}

// Watermark returns the watermark by which to judge whether the tuple in hand is late. It is the task's own,
// unless the tuple comes of a record that was behind its partition's when it was read, and then it is that one.
// So what is late depends on the data alone, and not on timing, the number of tasks or a replay.
func (e *Emitter[T]) Watermark() time.Time {
	return time.Unix(0, max(e.task.watermark, e.task.intake.Behind()))
}

// sourceClock makes the watermarks of a source that has an event time. The methods of a nil one do nothing.
type sourceClock[T, P any] struct {
	EventTime[T]
	clock       *eventtime.Clock
	task        *Task
	partitioned Partitioned[P]
	// only names the partition of a source that has no others.
	only  string
	saved kept.List[[]eventtime.Latest]
	// frozen and committed are what a source that cannot rewind goes back to.
	frozen, committed []eventtime.Latest
	// decisive has the records before the last barrier without which other records might be judged differently.
	decisive []eventtime.Records

	// reading says that the source is active and is not being replayed, and caughtUp that its last Read had nothing.
	reading, caughtUp bool
}

func newSourceClock[T, P any](n *node) *sourceClock[T, P] {
	if e, ok := n.eventTime.(EventTime[T]); ok {
		return &sourceClock[T, P]{EventTime: e}
	}
	return nil
}

func (c *sourceClock[T, P]) open(task *Task, source Source[T, P]) {
	if task.spout.reviewTime = nil; c == nil {
		return
	}
	c.task, c.only, task.spout.reviewTime = task, fmt.Sprintf("task %d of %d", task.Index(), task.Count()), c.review
	c.partitioned, _ = source.(Partitioned[P])
	for _, share := range c.saved.Restored {
		c.committed = append(c.committed, share...)
	}
	c.frozen = c.committed
	c.rollBack()
}

func (c *sourceClock[T, P]) rollBack() {
	if c != nil {
		c.clock, c.reading = eventtime.New(c.Lag, cmp.Or(c.Idle, time.Minute), c.committed), false
		c.clock.TracksRecords = c.task.retriesCalls()
		c.frozen = c.committed
	}
}

// observe comes just before the record's emit.
func (c *sourceClock[T, P]) observe(id uint64, record T, position P) {
	partition, s := c.only, &c.task.spout
	if c.partitioned != nil {
		partition = c.partitioned.Partition(position)
	}
	if s.idle { // ahead of the tuple, or a bolt's watermark might pass it
		s.idle = false
		c.task.sendWatermark()
	}
	if watermark, late := c.clock.Observe(partition, id, c.Of(record)); late {
		s.behind = new(watermark)
		s.sampler.alert()
	}
}

// noteRead follows each Read.
func (c *sourceClock[T, P]) noteRead(caughtUp bool) {
	if c != nil {
		c.reading, c.caughtUp = true, caughtUp
	}
}

func (c *sourceClock[T, P]) pause() {
	if c != nil {
		c.reading = false
	}
}

func (c *sourceClock[T, P]) partitions(yield func(string, bool) bool) {
	if c.partitioned == nil {
		yield(c.only, c.caughtUp)
		return
	}
	c.partitioned.Partitions()(yield)
}

// review is called at each shipment.
func (c *sourceClock[T, P]) review() {
	if !c.reading || c.task.ctx.Err() != nil {
		return
	}
	now, s := time.Now(), &c.task.spout
	watermark, idle, again := c.clock.Review(now, c.partitions)
	if watermark > math.MinInt64 {
		s.advance(watermark)
	}
	if idle != s.idle {
		s.idle, s.watermarkDue = idle, true
	}
	if !again.IsZero() {
		c.task.WakeAfter(again.Sub(now))
	}
}

func (c *sourceClock[T, P]) freeze() {
	if c != nil {
		c.frozen, c.decisive = c.clock.Save(), c.clock.TakeDecisive()
		c.saved.Own = [][]eventtime.Latest{c.frozen}
	}
}

func (c *sourceClock[T, P]) commit() {
	if c != nil {
		c.committed = c.frozen
	}
}
