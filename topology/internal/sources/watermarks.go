package sources

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/spouttask"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/internal/taskcore"
)

const (
	// eventTimePart names the state part that has the latest event time of each partition.
	eventTimePart = "@event-time"
	// An update of the watermark takes time for each partition. With more than maxUnpacedPartitions, updates are spaced
	// out by delayPerPartition for each.
	maxUnpacedPartitions = 64
	delayPerPartition    = 5 * time.Microsecond
)

var errZeroTime = errors.New("its time is zero")

// EventTime has the fields of topology.EventTime.
type EventTime[T any] struct {
	Of          func(T) time.Time
	Read        func(T) (T, time.Time, error)
	Lag         time.Duration
	Idle        time.Duration
	FollowClock time.Duration
	WaitForEnd  bool
}

// partitioned has the methods of topology.Partitioned.
type partitioned[P any] interface {
	Partition(position P) string
	Partitions() iter.Seq2[string, bool]
}

// AddEventTimePart adds the part that has the partitions' event times to the state of a source.
func AddEventTimePart(n *graph.Node) {
	n.AddPart(eventTimePart, &statebackend.List[[]eventtime.Latest]{})
}

// watermarkGenerator connects a source that has an event time to an [eventtime.Clock], and sends the clock's watermark.
// The spouts may call the methods of a nil one, apart from observe.
type watermarkGenerator[T, P any] struct {
	EventTime[T]
	task   *taskcore.Instance
	shared *spouttask.Shared
	clock  *eventtime.Tracker

	// partitioned is the source, if it has partitions. If not, onlyPartition names the one that it is taken to have.
	partitioned   partitioned[P]
	onlyPartition string
	// ender is the source, if the watermark waits for the end of its input.
	ender hooks.Ender
	// mayDeadLetterLater is set if a record can become a dead letter, without a rollback, after its time has counted.
	mayDeadLetterLater bool

	// isReading is set once the source has been read since it was activated or rolled back.
	isReading bool
	// isCaughtUp is set if the last Read had nothing.
	isCaughtUp   bool
	nextUpdateAt time.Time

	// tableReadAt is when the source had first read a table to its present end, or zero. hasReleasedTable is set once
	// the watermark has made the bolts before that table emit all that they can.
	tableReadAt      time.Time
	hasReleasedTable bool

	part statebackend.List[[]eventtime.Latest]
	// frozen is the clock's state at the last barrier, and committed that in the last durable checkpoint. A source that
	// cannot rewind goes back to committed in a rollback.
	frozen, committed []eventtime.Latest
	// decisive has the records before the last barrier whose times decide whether other records are late.
	decisive []eventtime.RecordRange
}

// open is called once the source is open. The source is nil in a run that only replays dead letters.
func (g *watermarkGenerator[T, P]) open(source any) {
	if g == nil {
		return
	}
	g.partitioned, _ = source.(partitioned[P])
	g.onlyPartition = fmt.Sprintf("task %d of %d", g.task.Index(), g.task.Count())
	if g.WaitForEnd {
		g.ender, _ = source.(hooks.Ender)
	}
	g.mayDeadLetterLater = g.task.BoltsRetry()
	g.committed = slices.Concat(g.part.Restored...)
	g.rollBack()

	g.shared.UpdateWatermark = g.update
	// Zero would mean that the task has no event time.
	g.shared.LatestPlausibleTime = func() int64 { return cmp.Or(g.clock.LatestPlausible(time.Now()), 1) }
}

// rollBack starts a new clock from the committed state.
func (g *watermarkGenerator[T, P]) rollBack() {
	if g == nil {
		return
	}
	options := eventtime.Options{Lag: g.Lag, Idle: g.idleTime(), FollowClock: g.FollowClock}
	g.clock = eventtime.New(options, g.committed, time.Now())
	g.frozen = g.committed
	g.isReading = false
	g.tableReadAt, g.hasReleasedTable = time.Time{}, false
}

func (g *watermarkGenerator[T, P]) idleTime() time.Duration { return cmp.Or(g.Idle, time.Minute) }

// releasesTable is called once the source has read a table to its present end. It reports whether the watermark has
// followed, so that the windows before the table have closed.
func (g *watermarkGenerator[T, P]) releasesTable() bool {
	if g == nil || !g.task.Host.Component().WatermarkFeedsTable {
		return true
	}
	if g.tableReadAt.IsZero() {
		g.tableReadAt = time.Now()
	}
	return g.hasReleasedTable
}

// reviewTable sets hasReleasedTable. A partition that is behind the others, in this task or in another, holds their
// windows back until it has a record or is idle.
func (g *watermarkGenerator[T, P]) reviewTable(result eventtime.Review, now time.Time) {
	if g.tableReadAt.IsZero() || g.hasReleasedTable {
		return
	}
	wait := g.tableReadAt.Add(g.idleTime()).Sub(now)
	g.hasReleasedTable = result.Idle || wait <= 0 || result.IsLevel && g.task.Count() == 1
	g.task.WakeAfter(max(wait, 0))
}

// extractTime returns the record to emit and its event time, which is zero if it has none.
func (g *watermarkGenerator[T, P]) extractTime(record T) (_ T, at time.Time) {
	var err error
	if g.Read != nil {
		record, at, err = g.Read(record)
	} else {
		at = g.Of(record)
	}
	if err == nil && !at.IsZero() {
		return record, at
	}
	g.task.Metric(driver.UntimedMetric, driver.CounterMetric).Value.Add(1)
	g.task.Host.Warn("a record has no readable event time, so it closes no window", "error", cmp.Or(err, errZeroTime))
	return record, time.Time{}
}

// prepareReplay returns the record to emit for a replayed dead letter, whose time does not move the watermark.
func (g *watermarkGenerator[T, P]) prepareReplay(record T) T {
	if g != nil {
		record, _ = g.extractTime(record)
	}
	return record
}

// observe gives a record's time to the clock, just before its emit, and returns the record to emit.
func (g *watermarkGenerator[T, P]) observe(id uint64, record T, position P) T {
	record, at := g.extractTime(record)
	partition := g.onlyPartition
	if g.partitioned != nil {
		partition = g.partitioned.Partition(position)
	}
	if g.shared.Idle { // the bolts must know before the tuple comes, or their watermark might pass it
		g.shared.Idle = false
		g.shared.SendWatermark()
	}

	waitsForEnd := g.waitsForEnd()
	g.clock.TracksRecords = !waitsForEnd && g.mayDeadLetterLater
	watermark, isLate := g.clock.Observe(partition, id, at)
	if isLate && !waitsForEnd {
		g.shared.MarkNextLate(watermark)
	}
	return record
}

func (g *watermarkGenerator[T, P]) waitsForEnd() bool { return g.ender != nil && g.ender.Ends() }

func (g *watermarkGenerator[T, P]) afterRead(isCaughtUp bool) {
	if g != nil {
		g.isReading = true
		g.isCaughtUp = isCaughtUp
	}
}

// pause stops the updates until the next Read, since a source that is not read would look idle.
func (g *watermarkGenerator[T, P]) pause() {
	if g != nil {
		g.isReading = false
	}
}

// partitions yields the source's unfinished partitions, each with whether it is caught up.
func (g *watermarkGenerator[T, P]) partitions(yield func(string, bool) bool) {
	if g.partitioned == nil {
		yield(g.onlyPartition, g.isCaughtUp)
		return
	}
	g.partitioned.Partitions()(yield)
}

// update recomputes the task's watermark. It is called whenever the task has sent its buffered tuples.
func (g *watermarkGenerator[T, P]) update() {
	if !g.isReading || g.task.Ctx.Err() != nil {
		return
	}
	now := time.Now()
	if now.Before(g.nextUpdateAt) {
		g.task.WakeAfter(g.nextUpdateAt.Sub(now))
		return
	}
	result := g.clock.Review(now, g.partitions)
	if result.Partitions > maxUnpacedPartitions {
		g.nextUpdateAt = now.Add(time.Duration(result.Partitions) * delayPerPartition)
	}

	counters := g.task.Host.Counters()
	if g.waitsForEnd() {
		counters.SetWatermarkBlocker(driver.EndOfInput)
		g.task.WakeAfter(time.Second) // a pipe may turn out not to end
		return
	}
	if g.partitioned == nil {
		result.Blocker = ""
	}
	counters.SetWatermarkBlocker(result.Blocker)
	g.shared.AdvanceWatermark(result.Watermark)
	g.shared.SetIdle(result.Idle)
	g.reviewTable(result, now)
	if !result.NextReview.IsZero() {
		g.task.WakeAfter(result.NextReview.Sub(now))
	}
}

// freeze is called at a barrier.
func (g *watermarkGenerator[T, P]) freeze() {
	if g != nil {
		g.frozen = g.clock.Save()
		g.decisive = g.clock.TakeWatermarkSetters()
		g.part.Own = [][]eventtime.Latest{g.frozen}
	}
}

// commit is called when the checkpoint of the last barrier is durable.
func (g *watermarkGenerator[T, P]) commit() {
	if g != nil {
		g.committed = g.frozen
	}
}
