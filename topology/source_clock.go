package topology

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// A review takes time for each partition. With more than fewPartitions, reviews are paced to reviewTime for each.
const fewPartitions, reviewTime = 64, 5 * time.Microsecond

// sourceClock makes the watermarks of a source that has an event time. The methods of a nil one do nothing.
type sourceClock[T, P any] struct {
	EventTime[T]
	clock       *eventtime.Clock
	task        *Task
	partitioned Partitioned[P]
	// ending is set if the watermark waits for the end of the input.
	ending    ender
	reviewDue time.Time
	// setsAside says that a record may be given up after its time has counted.
	setsAside bool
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
	task.spout.believedTime = func() int64 { return cmp.Or(c.clock.Believed(time.Now()), 1) }
	c.setsAside = task.retriesCalls()
	c.partitioned, _ = source.(Partitioned[P])
	if c.WaitForEnd {
		c.ending, _ = source.(ender)
	}
	for _, share := range c.saved.Restored {
		c.committed = append(c.committed, share...)
	}
	c.frozen = c.committed
	c.rollBack()
}

func (c *sourceClock[T, P]) rollBack() {
	if c != nil {
		options := eventtime.Options{Lag: c.Lag, Idle: cmp.Or(c.Idle, time.Minute), FollowClock: c.FollowClock}
		c.clock, c.reading = eventtime.New(options, c.committed, time.Now()), false
		c.frozen = c.committed
	}
}

// read returns the record to emit, and its time or else zero.
func (c *sourceClock[T, P]) read(record T) (_ T, at time.Time) {
	var err error
	if c.Read != nil {
		record, at, err = c.Read(record)
	} else {
		at = c.Of(record)
	}
	if err == nil && !at.IsZero() {
		return record, at
	}
	c.task.Counter(driver.UntimedMetric).Add(1)
	c.task.Warn("a record has no readable event time, so it closes no window", "error", cmp.Or(err, errZeroTime))
	return record, time.Time{}
}

var errZeroTime = errors.New("its time is zero")

// prepare is for a dead letter that is replayed, whose time moves no watermark.
func (c *sourceClock[T, P]) prepare(record T) T {
	if c != nil {
		record, _ = c.read(record)
	}
	return record
}

// observe comes just before the record's emit, and returns the record to emit.
func (c *sourceClock[T, P]) observe(id uint64, record T, position P) T {
	record, at := c.read(record)
	partition, s := c.only, &c.task.spout
	if c.partitioned != nil {
		partition = c.partitioned.Partition(position)
	}
	if s.idle { // ahead of the tuple, or a bolt's watermark might pass it
		s.idle = false
		c.task.sendWatermark()
	}
	waits := c.waitsForEnd()
	c.clock.TracksRecords = !waits && c.setsAside
	watermark, late := c.clock.Observe(partition, id, at)
	if late && !waits {
		s.behind = new(watermark)
		s.sampler.alert()
	}
	return record
}

func (c *sourceClock[T, P]) waitsForEnd() bool { return c.ending != nil && c.ending.Ends() }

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
	if now.Before(c.reviewDue) {
		c.task.WakeAfter(c.reviewDue.Sub(now))
		return
	}
	r := c.clock.Review(now, c.partitions)
	if r.Partitions > fewPartitions {
		c.reviewDue = now.Add(time.Duration(r.Partitions) * reviewTime)
	}
	if c.waitsForEnd() {
		c.task.host.Counters().NoteLaggard(driver.EndOfInput)
		c.task.WakeAfter(time.Second) // a pipe may turn out not to end
		return
	}
	if c.partitioned == nil {
		r.Laggard = ""
	}
	c.task.host.Counters().NoteLaggard(r.Laggard)
	if r.Watermark > math.MinInt64 {
		s.advance(r.Watermark)
	}
	if r.Idle != s.idle {
		s.idle, s.watermarkDue = r.Idle, true
	}
	if !r.Again.IsZero() {
		c.task.WakeAfter(r.Again.Sub(now))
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
