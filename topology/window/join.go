package window

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
)

const mostPerKey = 1_000_000

// Side is one input of a join.
type Side[T any, K comparable] struct {
	// Input has the fields grouping on the values that Key returns, or else both sides have the global one.
	Input topology.Input[T]
	// Key, Time and Check are those of [Options]. Both sides have a Time, or neither has.
	Key   func(T) K
	Time  func(T) time.Time
	Check func(T) error
	// NullKey, if set, tells the tuples that have no key. As in SQL they match nothing, not even each other.
	NullKey func(T) bool
}

// JoinOptions say which tuples of one key are partners. Either Size is set, or one or both of Before and After.
type JoinOptions struct {
	// A right tuple may be up to Before earlier than the left one, and up to After later. The limits are included.
	Before, After time.Duration
	// Size makes partners of the tuples in the same tumbling window.
	Size time.Duration
	// Weeks, Months and Zone are those of [Options].
	Weeks, Months int
	Zone          *time.Location
	// KeepUnmatched makes it a left join: a left tuple that finds no partner is emitted alone, once none can come.
	KeepUnmatched bool
	// MaxPerKey is the most tuples of one key that each side keeps for a stretch of time as long as Size, or Before and After together.
	// One more fails permanently. The default is the most, 1,000,000.
	MaxPerKey int
	// DropLate is that of [Options].
	DropLate bool
	// Layout describes the key. State that was stored with another text, or for another window, is refused.
	Layout string
}

// Pair is one result of a join.
type Pair[L, R any] struct {
	Left  L
	Right R
	// Matched is false, and Right is zero, for a left tuple with no partner.
	Matched bool
	// Time is the result's event time: that of the later tuple, or else the last at which a
	// partner could have come. In a tumbling window it is the window's last instant.
	Time time.Time
}

const lateLeftStream, lateRightStream = "late-left", "late-right"

// LateLeft returns the left tuples that came too late for a join, as [Late] does for a window.
func LateLeft[L, Out any](join *topology.Component[Out]) topology.Stream[L] {
	return topology.AddOutput(join, topology.Output[L]{Name: lateLeftStream})
}

// LateRight is [LateLeft] for the right side.
func LateRight[R, Out any](join *topology.Component[Out]) topology.Stream[R] {
	return topology.AddOutput(join, topology.Output[R]{Name: lateRightStream})
}

// AddJoin adds a bolt that emits each pair of partners as soon as it has both.
func AddJoin[L, R any, K comparable](b *topology.Builder, name string, options JoinOptions, left Side[L, K], right Side[R, K]) *topology.Component[Pair[L, R]] {
	return AddJoinFunc(b, name, options, left, right, func(p Pair[L, R], out *topology.Emitter[Pair[L, R]]) { out.Emit(p) })
}

// AddJoinFunc is [AddJoin] with a function that makes tuples of each pair.
func AddJoinFunc[L, R any, K comparable, Out any](b *topology.Builder, name string, options JoinOptions, left Side[L, K], right Side[R, K],
	emit func(Pair[L, R], *topology.Emitter[Out]),
) *topology.Component[Out] {
	return AddJoinWhere(b, name, options, left, right, nil, emit)
}

// AddJoinWhere is [AddJoinFunc] with a further condition that partners must meet, as in the ON clause of SQL.
func AddJoinWhere[L, R any, K comparable, Out any](b *topology.Builder, name string, options JoinOptions,
	left Side[L, K], right Side[R, K], where func(L, R) bool, emit func(Pair[L, R], *topology.Emitter[Out]),
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	options.complete(reject)
	reject("left", checkGrouping(left.Input.Edge(), left.Key != nil))
	reject("right", checkGrouping(right.Input.Edge(), right.Key != nil))
	switch {
	case (left.Time == nil) != (right.Time == nil):
		reject("time", errors.New("only one side has an event time"))
	case (left.Key == nil) != (right.Key == nil):
		reject("key", errors.New("only one side has a key"))
	case emit == nil:
		reject("", errors.New("the function that emits is nil"))
	}
	newBolt := func() *joinBolt[L, R, K, Out] { return newJoinBolt(options, left, right, where, emit) }
	var c *topology.Component[Out]
	if left.Time != nil {
		c = topology.AddBolt(b, name, newBolt, left.Input).NeedEventTime().DelayWatermark(options.reach())
		topology.AddInput(c, (*joinBolt[L, R, K, Out]).executeRight, right.Input)
	} else {
		c = topology.AddBolt(b, name, func() tickingJoinBolt[L, R, K, Out] { return tickingJoinBolt[L, R, K, Out]{newBolt()} }, left.Input)
		topology.AddInput(c, tickingJoinBolt[L, R, K, Out].executeRight, right.Input)
	}
	LateLeft[L](c)
	LateRight[R](c)
	return c.ValidatesFirst()
}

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
	if o.MaxPerKey = cmp.Or(o.MaxPerKey, mostPerKey); o.MaxPerKey < 0 || o.MaxPerKey > mostPerKey {
		reject("max_per_key", fmt.Errorf("it must be from 1 to %d", mostPerKey))
	}
}

func (o *JoinOptions) calendarLayout() string {
	text := calendarLayout(o.Zone, o.Months, 0)
	if o.Weeks != 0 {
		text += " from Monday"
	}
	return text
}

func (o *JoinOptions) layout(processing bool) string {
	return fmt.Sprintf("%s: join from %v before to %v after, or within windows of %v%s, in %s; %s",
		formatVersion, o.Before, o.After, o.Size, o.calendarLayout(), timeName(processing), o.Layout)
}

// reach is how much earlier than the watermark the tuples of a result may be. A local day may have 25 hours.
func (o *JoinOptions) reach() time.Duration {
	const day = 24 * time.Hour
	reach := max(o.Before, o.After, o.Size, time.Duration(min(7*o.Weeks+31*o.Months, 10*372))*day, 0)
	if o.Zone != nil {
		reach += time.Hour
	}
	return reach
}
