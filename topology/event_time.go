package topology

import (
	"iter"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// EventTime says when a source's records happened. From it the engine sends watermarks.
type EventTime[T any] struct {
	// Of returns a record's time, or the zero time if it has none.
	Of func(T) time.Time
	// Read may be set in place of Of. It also returns the record to emit, to which it may have added its time, or
	// says why there is none. The record is emitted either way. Read may be given a record that it has returned.
	Read func(T) (T, time.Time, error)
	// Lag is how far a record may be behind the latest of its partition and not be late.
	Lag time.Duration
	// Idle is how long a partition may have nothing before it no longer holds the watermark back. The default is a minute.
	Idle time.Duration
	// FollowClock, if set, is how long a partition that is caught up may have nothing before its event time goes on at
	// the pace of the machine's clock. Its last window then closes with no further record.
	FollowClock time.Duration
	// WaitForEnd holds the watermark back for as long as the source's method Ends() bool says that its input will end.
	// No record is then late, whatever their order, and all windows stay open until the end.
	WaitForEnd bool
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
	case (e.Of == nil) == (e.Read == nil), e.Lag < 0, e.Idle < 0, e.FollowClock < 0:
		n.mistake("its event time needs a function, either Of or Read, and durations that are not negative")
	default:
		if n.eventTime == nil {
			n.addPart(eventTimePart, &kept.List[[]eventtime.Latest]{})
		}
		n.eventTime = e
	}
	return c
}

// NeedEventTime makes Build fail unless the bolt's tuples come from sources that have an event time. A bolt on
// the way may have rules or a lookup table as a side input with none, by the all grouping or by [AddInput].
func (c *Component[T]) NeedEventTime() *Component[T] {
	c.node.needsEventTime = true
	return c
}

// DelayWatermark keeps the watermark that a bolt passes on behind its own. It is for a bolt that emits tuples up to
// that long after their event time, as a join does, which would otherwise be late for the windows after it.
func (c *Component[T]) DelayWatermark(delay time.Duration) *Component[T] {
	if c.node.newBolt == nil || delay < 0 {
		c.node.mistake("only a bolt can delay its watermark, and not by a negative time")
	}
	c.node.watermarkDelay = delay
	return c
}

// sourcesWithoutTime lists those whose records may reach the node as events.
func (n *node) sourcesWithoutTime(needs *node, seen map[*node]bool) (names []string) {
	if seen[n] {
		return nil
	}
	seen[n] = true
	if n.isSource && n.eventTime == nil {
		return []string{n.name}
	}
	for _, in := range n.inputs {
		isSideInput := in.kind == flow.All || in.added && n != needs
		if !isSideInput || !in.isTimeless() {
			names = append(names, in.from.node.sourcesWithoutTime(needs, seen)...)
		}
	}
	return names
}

// isTimeless reports whether an input is expected to have no watermarks, while another input of its bolt has them.
func (s *subscription) isTimeless() bool {
	return !s.mayHaveTime() && slices.ContainsFunc(s.to.inputs, (*subscription).mayHaveTime)
}

// mayHaveTime takes a plain spout, which may call Watermark, to have no time if it is broadcast.
func (s *subscription) mayHaveTime() bool {
	seen := map[*node]bool{}
	var reaches func(n *node) bool
	reaches = func(n *node) bool {
		if seen[n] {
			return false
		}
		seen[n] = true
		if n.newSpout != nil {
			return n.eventTime != nil || !n.isSource && s.kind != flow.All
		}
		return slices.ContainsFunc(n.inputs, func(in *subscription) bool { return reaches(in.from.node) })
	}
	return reaches(s.from.node)
}

// Watermark returns the watermark by which to judge whether the tuple in hand is late. It is the task's own,
// unless the tuple comes of a record that was behind its partition's when it was read, and then it is that one.
// So what is late depends on the data alone, and not on timing, the number of tasks or a replay.
func (e *Emitter[T]) Watermark() time.Time {
	return time.Unix(0, max(e.task.watermark, e.task.intake.Behind()))
}

// LatestBelieved is for the end of time. It returns the latest event time that the sources believe:
// any tuple beyond it had a time that later records contradicted. Before the end it returns [EndOfTime].
func (e *Emitter[T]) LatestBelieved() time.Time {
	if e.task.believed == 0 {
		return EndOfTime()
	}
	return time.Unix(0, e.task.believed)
}
