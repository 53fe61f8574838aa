package window

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/table"
)

// UnboundedJoinOptions define a join in which rows with the same key match however far apart in time they are.
type UnboundedJoinOptions struct {
	// KeepUnmatched and KeepUnmatchedRight make it an outer join. A row of that side is emitted alone while it has no
	// match, and that result is deleted when a match arrives.
	KeepUnmatched, KeepUnmatchedRight bool
	// TTL, if set, is how long a row is kept after it was added or updated, by the machine's clock. It then matches
	// nothing more, and its results can no longer be taken back.
	TTL time.Duration
	// MaxPerKey limits how many rows of one key each side keeps. A row over the limit fails permanently. The default,
	// 1,000,000, is also the maximum.
	MaxPerKey int
	// Layout describes the key and the IDs. State that was stored with a different Layout or kind of join is refused.
	Layout string
}

// AddUnboundedJoin adds a bolt whose changes keep up the SQL join of two tables. A pair has no Time. An inner join of
// two ordinary streams emits only inserts.
func AddUnboundedJoin[LIn, L, RIn, R any, K comparable](
	b *topology.Builder, name string, options UnboundedJoinOptions,
	left table.Table[LIn, L, K], right table.Table[RIn, R, K],
) *topology.Component[change.Row[Pair[L, R]]] {
	type row = change.Row[Pair[L, R]]
	return AddUnboundedJoinWhere(b, name, options, left, right, nil,
		func(r row, out *topology.Emitter[row]) { out.Emit(r) })
}

// AddUnboundedJoinWhere is like [AddUnboundedJoin], but a pair matches only if where accepts it, and it calls emit to
// turn each change into tuples. where may be nil, and must depend on its arguments alone.
func AddUnboundedJoinWhere[LIn, L, RIn, R any, K comparable, Out any](
	b *topology.Builder, name string, options UnboundedJoinOptions,
	left table.Table[LIn, L, K], right table.Table[RIn, R, K],
	where func(L, R) bool, emit func(change.Row[Pair[L, R]], *topology.Emitter[Out]),
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	left.Key = keyReader(left.Key, reject, left.Input)
	right.Key = keyReader(right.Key, reject, right.Input)
	reject("left", checkTable(left))
	reject("right", checkTable(right))
	reject("ttl", checkLength(options.TTL))
	options.MaxPerKey = cmp.Or(options.MaxPerKey, maxTuplesPerKey)
	reject("max_per_key", checkMaxPerKey(options.MaxPerKey))
	if emit == nil {
		reject("", errors.New("the function that emits is nil"))
	}

	type bolt = unboundedBolt[LIn, L, RIn, R, K, Out]
	newBolt := func() *bolt { return newUnboundedBolt(options, left, right, where, emit) }
	c := topology.AddBolt(b, name, newBolt, left.Input).RefusesQueries()
	topology.AddInput(c, (*bolt).executeRight, right.Input)
	if options.KeepUnmatched || options.KeepUnmatchedRight || left.ID != nil || right.ID != nil {
		c.DeclareUpdates(topology.Updates{Mode: topology.Retracting})
	}
	return c.ValidatesFirst().TakesUpdates()
}

func checkTable[In, T any, K comparable](t table.Table[In, T, K]) error {
	edge := t.Input.Edge()
	switch mode := t.Input.Updates().Mode; {
	case t.Read == nil || t.Key == nil:
		return errors.New("it needs its Read, and the fields grouping or a Key")
	case t.Time != nil || t.ReadTime != nil:
		return errors.New("a join with no time bound takes no time")
	case mode == topology.Upserts:
		return fmt.Errorf("the stream from %q has upserts, and a join needs their old rows; "+
			"put a dedupe with keep: last after it, which adds them", edge.From)
	case mode == topology.Retracting && t.ID == nil:
		return fmt.Errorf("the stream from %q updates its rows, so they need an ID", edge.From)
	}
	return checkGrouping(edge, true)
}
