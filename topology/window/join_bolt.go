package window

import (
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

// joinBolt is the bolt for joins with a time bound. It feeds tuples and timers to a [joiner].
type joinBolt[L, R any, K comparable, Out any] struct {
	clock
	emit             func(Pair[L, R], *topology.Emitter[Out])
	buckets          state.Map[bucketKey[K], joinPage[L, R]]
	chained          state.Map[pageKey[K], joinPage[L, R]]
	core             joiner[L, R, K]
	storedLateBefore state.PerTask[lateBefore]

	dropLate  bool
	lateLeft  lateTuples[L]
	lateRight lateTuples[R]
}

// lateBefore has the field of that name of both sides. It is checkpointed, so its fields must keep their names.
type lateBefore struct{ Left, Right int64 }

// These are the numbers of a join's inputs.
const leftInput, rightInput = 0, 1

func newJoinBolt[L, R any, K comparable, Out any](o JoinOptions, left Side[L, K], right Side[R, K],
	where func(L, R) bool, emit func(Pair[L, R], *topology.Emitter[Out]),
) *joinBolt[L, R, K, Out] {
	j := &joinBolt[L, R, K, Out]{
		clock:    newClock(left.ReadTime == nil),
		emit:     emit,
		dropLate: o.DropLate,
	}
	j.buckets.Layout = o.layout(j.isProcessingTime)
	j.storedLateBefore.Layout = j.storedClosed.Layout
	j.core = joiner[L, R, K]{
		before:    int64(o.Before),
		after:     int64(o.After),
		size:      int64(o.Size),
		maxPerKey: o.MaxPerKey,
		store:     pageStore[L, R, K]{buckets: &j.buckets, chained: &j.chained},
		pageBytes: defaultPageBytes,
		left:      newJoinSide(left),
		right:     newJoinSide(right),
		where:     where,
		axis:      newCalendarAxis(o.Zone, o.Size, o.Size, o.Months != 0, 0),
	}
	j.core.left.isOuter, j.core.right.isOuter = o.KeepUnmatched, o.KeepUnmatchedRight
	if o.Weeks != 0 {
		j.core.origin = int64(firstMonday)
	}
	j.buckets.Regroup = true // the first release hashed the text "1" apart from the number 1
	return j
}

func (j *joinBolt[L, R, K, Out]) State() state.Parts {
	bucketDue := func(_ bucketKey[K], page *joinPage[L, R]) int64 { return page.Due }
	expireBucket := func(bucket bucketKey[K], at time.Time, out *topology.Emitter[Out]) error {
		return j.expire(firstPageOf(bucket), at, out)
	}
	pageDue := func(_ pageKey[K], page *joinPage[L, R]) int64 { return page.Due }
	return state.Parts{
		"waiting":     state.OnDue(&j.buckets, j.kind(), bucketDue, expireBucket),
		"pages":       state.OnDue(&j.chained, j.kind(), pageDue, j.expire),
		"closed":      &j.storedClosed,
		"late-before": &j.storedLateBefore,
	}
}

func (j *joinBolt[L, R, K, Out]) Snapshot() error {
	j.storedLateBefore.Set(lateBefore{Left: j.core.left.lateBefore, Right: j.core.right.lateBefore})
	return j.clock.Snapshot()
}

func (j *joinBolt[L, R, K, Out]) Open(task *topology.Task) error {
	out := topology.Output[Out]{}.Of(task)
	j.core.emit = func(pair Pair[L, R]) { j.emit(pair, out) }
	if len(j.storedLateBefore.Restored()) == 0 && j.buckets.Len() > 0 { // Only the first release stored none.
		j.core.upgrade()
	}
	j.restore(task)
	for _, stored := range j.storedLateBefore.Restored() {
		j.core.left.restoreLateBefore(stored.Left)
		j.core.right.restoreLateBefore(stored.Right)
	}
	j.lateLeft = newLateTuples[L](task, lateLeftStream, j.dropLate)
	j.lateRight = newLateTuples[R](task, lateRightStream, j.dropLate)
	return nil
}

func (j *joinBolt[L, R, K, Out]) Execute(in L, out *topology.Emitter[Out]) error {
	if !j.isProcessingTime {
		j.core.right.watermark = out.InputWatermark(rightInput).UnixNano()
	}
	return executeSide(&j.clock, &j.core.left, j.core.addLeft, &j.lateLeft, in, out)
}

func (j *joinBolt[L, R, K, Out]) executeRight(in R, out *topology.Emitter[Out]) error {
	if !j.isProcessingTime {
		j.core.left.watermark = out.InputWatermark(leftInput).UnixNano()
	}
	return executeSide(&j.clock, &j.core.right, j.core.addRight, &j.lateRight, in, out)
}

func executeSide[T any, K comparable, Out any](
	c *clock,
	side *joinSide[T, K],
	add func(key K, in T, at, watermark int64) (onTime bool, err error),
	late *lateTuples[T],
	in T,
	out *topology.Emitter[Out],
) error {
	key, err := checkAndKey(in, side.Check, side.Key)
	if err != nil {
		return err
	}
	at, watermark, err := timeOf(c, side.ReadTime, in, out)
	if err != nil {
		return err
	}
	if c.isProcessingTime { // the clock may go back
		at = max(at, watermark)
	}
	onTime, err := add(key, in, at, watermark)
	if err != nil {
		return topology.Permanent(err)
	}
	if !onTime {
		late.add(in, at, max(at, watermark, side.lateBefore), out)
	}
	return nil
}

// expire handles a page's timer. The end of input deletes nothing, because a later run may bring more matches.
func (j *joinBolt[L, R, K, Out]) expire(id pageKey[K], at time.Time, out *topology.Emitter[Out]) error {
	if inputEnded := j.onTimer(at, out.Watermark()); !inputEnded {
		j.core.expire(id)
	}
	return nil
}

func (j *joinBolt[L, R, K, Out]) Watermark(t time.Time, _ *topology.Emitter[Out]) error {
	if watermark := j.onWatermark(t); watermark == endOfTime && !j.isProcessingTime {
		j.core.flush()
	}
	return nil
}

func (j *joinBolt[L, R, K, Out]) Finish(*topology.Emitter[Out]) error {
	j.core.flush()
	return nil
}
