package window

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/calendar"
	"github.com/gale-stream/gale/topology/table"
)

const maxTuplesPerKey = 1_000_000

// Side is one input of a join. Without a key, both sides need the global grouping.
type Side[T any, K comparable] = table.Side[T, K]

// JoinOptions define which tuples of one key match. Set Size for a window join, or one or both of Before and After for
// an interval join.
type JoinOptions struct {
	// A right tuple may be up to Before earlier than the left one, and up to After later. Both limits are inclusive.
	Before, After time.Duration
	// Size matches the tuples that are in the same tumbling window.
	Size time.Duration
	// Weeks, Months and Zone work as in [Options].
	Weeks, Months int
	Zone          *time.Location
	// KeepUnmatched makes it a left outer join: an unmatched left tuple is emitted alone once no match can arrive.
	KeepUnmatched bool
	// KeepUnmatchedRight does the same for right tuples. With both, it is a full outer join.
	KeepUnmatchedRight bool
	// MaxPerKey limits how many tuples of one key each side buffers for a period as long as Size, or as Before plus
	// After. A tuple over the limit fails permanently. The default, 1,000,000, is also the maximum.
	MaxPerKey int
	// DropLate works as in [Options].
	DropLate bool
	// Layout describes the key. State that was stored with a different Layout or window is refused.
	Layout string
}

// Pair is one result of a join.
type Pair[L, R any] struct {
	Left  L
	Right R
	// Matched is false for an unmatched tuple. If RightOnly is set it is a right tuple and Left is zero. Otherwise
	// Right is zero.
	Matched, RightOnly bool
	// Time is the result's event time: that of the later tuple or, if there is no match, the last time at which one
	// could have arrived. In a tumbling window it is the window's last instant.
	Time time.Time
}

const lateLeftStream, lateRightStream = "late-left", "late-right"

// LateLeft returns the stream of a join's late left tuples, as [Late] does for a window.
func LateLeft[L, Out any](join *topology.Component[Out]) topology.Stream[L] {
	return topology.AddOutput(join, topology.Output[L]{Name: lateLeftStream})
}

// LateRight is [LateLeft] for the right side.
func LateRight[R, Out any](join *topology.Component[Out]) topology.Stream[R] {
	return topology.AddOutput(join, topology.Output[R]{Name: lateRightStream})
}

// AddJoin adds a bolt that emits each matching pair as soon as both of its tuples have arrived.
func AddJoin[L, R any, K comparable](
	b *topology.Builder, name string, options JoinOptions, left Side[L, K], right Side[R, K],
) *topology.Component[Pair[L, R]] {
	return AddJoinFunc(b, name, options, left, right, func(p Pair[L, R], out *topology.Emitter[Pair[L, R]]) {
		out.Emit(p)
	})
}

// AddJoinFunc is like [AddJoin], but calls emit to turn each pair into tuples.
func AddJoinFunc[L, R any, K comparable, Out any](b *topology.Builder, name string, options JoinOptions,
	left Side[L, K], right Side[R, K], emit func(Pair[L, R], *topology.Emitter[Out]),
) *topology.Component[Out] {
	return AddJoinWhere(b, name, options, left, right, nil, emit)
}

// AddJoinWhere is like [AddJoinFunc], but a pair matches only if where accepts it, as in the ON clause of SQL.
func AddJoinWhere[L, R any, K comparable, Out any](b *topology.Builder, name string, options JoinOptions,
	left Side[L, K], right Side[R, K], where func(L, R) bool, emit func(Pair[L, R], *topology.Emitter[Out]),
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	options.complete(reject)
	left.Key = keyReader(left.Key, reject, left.Input)
	right.Key = keyReader(right.Key, reject, right.Input)
	left.ReadTime = timeReader(left.Time, left.ReadTime, reject)
	right.ReadTime = timeReader(right.Time, right.ReadTime, reject)
	reject("left", checkGrouping(left.Input.Edge(), left.Key != nil))
	reject("right", checkGrouping(right.Input.Edge(), right.Key != nil))
	switch {
	case (left.ReadTime == nil) != (right.ReadTime == nil):
		reject("time", errors.New("only one side has an event time"))
	case (left.Key == nil) != (right.Key == nil):
		reject("key", errors.New("only one side has a key"))
	case emit == nil:
		reject("", errors.New("the function that emits is nil"))
	}

	newBolt := func() *joinBolt[L, R, K, Out] { return newJoinBolt(options, left, right, where, emit) }
	c := topology.AddBolt(b, name, newBolt, left.Input).RefusesQueries().RefusesTables(nil)
	topology.AddInput(c, (*joinBolt[L, R, K, Out]).executeRight, right.Input)
	if left.ReadTime != nil {
		c.DelayWatermark(options.watermarkDelay())
	}
	LateLeft[L](c)
	LateRight[R](c)
	return c.ValidatesFirst()
}

// complete fills in the defaults, converts Weeks and Months to a Size, and passes each mistake to reject.
func (o *JoinOptions) complete(reject func(option string, err error)) {
	o.Size = calendarLength(o.Size, o.Weeks, o.Months, "size", reject)
	if o.Zone != nil && o.Size == 0 {
		reject("zone", errors.New("it needs a size"))
	}
	if (o.Size == 0) == (o.Before == 0 && o.After == 0) {
		reject("size", errors.New("a join needs either a size, or one or both of before and after"))
	}
	reject("before", checkLength(o.Before))
	reject("after", checkLength(o.After))
	reject("size", checkLength(o.Size))
	o.MaxPerKey = cmp.Or(o.MaxPerKey, maxTuplesPerKey)
	reject("max_per_key", checkMaxPerKey(o.MaxPerKey))
}

func checkMaxPerKey(limit int) error {
	if limit < 1 || limit > maxTuplesPerKey {
		return fmt.Errorf("it must be from 1 to %d", maxTuplesPerKey)
	}
	return nil
}

func (o *JoinOptions) calendarLayout() string {
	text := calendarLayout(o.Zone, o.Months, 0)
	if o.Weeks != 0 {
		text += " from Monday"
	}
	return text
}

// layout returns the text that is stored with the join's state. It must not change for the same options.
func (o *JoinOptions) layout(processing bool) string {
	text := fmt.Sprintf("%s: join from %v before to %v after, or within windows of %v%s, in %s; %s",
		formatVersion, o.Before, o.After, o.Size, o.calendarLayout(), timeName(processing), o.Layout)
	if o.KeepUnmatchedRight { // Other joins do not record which right tuples have matched.
		text += "; with unmatched right tuples"
	}
	return text
}

// watermarkDelay returns how far behind the watermark the tuples of a result can be. Call complete first.
func (o *JoinOptions) watermarkDelay() time.Duration {
	delay := max(o.Before, o.After, o.Size, 0)
	if o.Months != 0 {
		// Size counts months of average length, but a real one may have 31 days.
		delay = o.Size / meanMonth * 31 * calendar.Day
	}
	if o.Zone != nil {
		delay += time.Hour // a local day may have 25 hours
	}
	return delay
}
