package window

import (
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
)

// joinBolt drives [joiner] by watermarks.
type joinBolt[L, R any, K comparable, Out any] struct {
	clock
	left    Side[L, K]
	right   Side[R, K]
	emit    func(Pair[L, R], *topology.Emitter[Out])
	waiting state.Map[stretch[K], joinedKey[L, R]]
	core    joiner[L, R, K]

	dropLate  bool
	lateLeft  lateTuples[L]
	lateRight lateTuples[R]
}

func newJoinBolt[L, R any, K comparable, Out any](o JoinOptions, left Side[L, K], right Side[R, K],
	where func(L, R) bool, emit func(Pair[L, R], *topology.Emitter[Out]),
) *joinBolt[L, R, K, Out] {
	j := &joinBolt[L, R, K, Out]{clock: newClock(left.Time == nil), left: left, right: right, emit: emit, dropLate: o.DropLate}
	j.waiting.Layout = o.layout(j.processing)
	j.core = joiner[L, R, K]{before: int64(o.Before), after: int64(o.After), size: int64(o.Size), outer: o.KeepUnmatched, most: o.MaxPerKey, keys: &j.waiting}
	j.core.left = joinSide[L, K]{Side: left, sizer: serialization.NewSizer[L]()}
	j.core.right = joinSide[R, K]{Side: right, sizer: serialization.NewSizer[R]()}
	j.core.where = where
	j.core.axis = newLocalAxis(o.Zone, o.Size, o.Size, o.Months != 0, 0)
	if o.Weeks != 0 {
		j.core.origin = int64(firstMonday)
	}
	j.waiting.Regroup = true // the first release hashed the text "1" apart from the number 1
	return j
}

func (j *joinBolt[L, R, K, Out]) State() state.Parts {
	return state.Parts{"waiting": &j.waiting, "closed": &j.stored}
}

func (j *joinBolt[L, R, K, Out]) Open(task *topology.Task) error {
	out := topology.Output[Out]{}.Of(task)
	j.core.emit = func(left L, right R, matched bool, at int64) {
		j.emit(Pair[L, R]{left, right, matched, instant(at)}, out)
	}
	j.core.restore()
	j.open(task)
	j.lateLeft = newLateTuples[L](task, lateLeftStream, j.dropLate)
	j.lateRight = newLateTuples[R](task, lateRightStream, j.dropLate)
	return nil
}

func (j *joinBolt[L, R, K, Out]) Execute(in L, out *topology.Emitter[Out]) error {
	return executeSide(&j.clock, &j.left, j.core.addLeft, &j.lateLeft, in, out)
}

func (j *joinBolt[L, R, K, Out]) executeRight(in R, out *topology.Emitter[Out]) error {
	return executeSide(&j.clock, &j.right, j.core.addRight, &j.lateRight, in, out)
}

func executeSide[T any, K comparable, Out any](c *clock, side *Side[T, K], add func(K, T, int64, int64) (bool, error), late *lateTuples[T], in T, out *topology.Emitter[Out]) error {
	key, err := admit(in, side.Check, side.Key)
	if err != nil {
		return err
	}
	at, watermark, err := timeOf(c, side.Time, in, out)
	if err != nil {
		return err
	}
	if c.processing { // the clock may go back
		at = max(at, watermark)
	}
	switch inTime, err := add(key, in, at, watermark); {
	case err != nil:
		return topology.Permanent(err)
	case !inTime:
		late.add(in, at, max(at, watermark), out)
	}
	return nil
}

func (j *joinBolt[L, R, K, Out]) Watermark(t time.Time, _ *topology.Emitter[Out]) error {
	switch watermark := nanos(t); {
	case j.processing:
	case watermark == endOfTime:
		j.core.flush()
	default:
		j.advance(watermark)
	}
	return nil
}

func (j *joinBolt[L, R, K, Out]) Finish(*topology.Emitter[Out]) error {
	j.core.flush()
	return nil
}

func (j *joinBolt[L, R, K, Out]) advance(watermark int64) {
	j.close(watermark)
	j.core.advance(watermark)
}

// tickingJoinBolt is a joinBolt that goes by the machine's clock.
type tickingJoinBolt[L, R any, K comparable, Out any] struct{ *joinBolt[L, R, K, Out] }

func (j tickingJoinBolt[L, R, K, Out]) Config() []config.Option {
	return ticksFor(time.Duration(max(j.core.size, j.core.before, j.core.after)))
}

func (j tickingJoinBolt[L, R, K, Out]) Tick(*topology.Emitter[Out]) error {
	j.advance(time.Now().UnixNano())
	return nil
}
