package keyed

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/tuple"
	"github.com/gale-stream/gale/topology/window"
)

// addUnboundedJoin adds a join with no time bound, and returns it with the updates of its results.
func addUnboundedJoin(
	b *topology.Builder, name string, options JoinOptions, p *pairer, left, right flux.Input,
) (*topology.Component[tuple.Tuple], topology.Updates) {
	updates := p.updates(left.Updates(), right.Updates())
	emit := func(r change.Row[tuplePair], out *emitter) {
		if updates.IsUpdating() {
			out.Emit(withField(p.combine(r.Value), change.Field, r.Kind.String()))
		} else {
			out.Emit(p.combine(r.Value))
		}
	}
	joinOptions := window.UnboundedJoinOptions{
		KeepUnmatched:      p.isOuter,
		KeepUnmatchedRight: p.isFull,
		TTL:                options.TTL,
		MaxPerKey:          options.MaxPerKey,
		Layout: fmt.Sprintf("%s, with rows by %q and %q",
			p.layout(options.Left), left.Updates().Key, right.Updates().Key),
	}
	return window.AddUnboundedJoinWhere(b, name, joinOptions, joinTable(left, p.leftKey), joinTable(right, p.rightKey),
		sameTexts(p.leftKey, p.rightKey), emit), updates
}

func joinTable(in flux.Input, by keyFields) table.Table[tuple.Tuple, tuple.Tuple, joinKey] {
	rows := table.Rows[joinKey](in)
	rows.Key, rows.NullKey = by.joinKey, by.hasNull
	updates := in.Updates()
	if !updates.IsUpdating() {
		rows.Read = func(t tuple.Tuple) (change.Row[tuple.Tuple], error) {
			return change.Row[tuple.Tuple]{Value: t.Expanded()}, by.check(t)
		}
		return rows
	}

	rowKey := keyFields(updates.Key)
	rows.Read = func(t tuple.Tuple) (change.Row[tuple.Tuple], error) {
		row, err := change.FromTuple(t)
		if err == nil {
			err = cmp.Or(by.check(row.Value), rowKey.check(row.Value))
		}
		return row, err
	}
	rows.ID = func(row tuple.Tuple) string {
		if updates.Keyed {
			return string(rowKey.checkedKey(row))
		}
		return row.String()
	}
	return rows
}

// updates describes the results of a join with no time bound. They have a key if the left rows have one, and each can
// match only one right row. That key includes the join's, which decides the task that emits a result.
func (p *pairer) updates(left, right topology.Updates) topology.Updates {
	if !p.isOuter && !left.IsUpdating() && !right.IsUpdating() {
		return topology.Updates{}
	}
	updates := topology.Updates{Mode: topology.Retracting}
	isRightUnique := right.Keyed && !slices.ContainsFunc(right.Key, func(field string) bool { return !p.isKey(field) })
	if !left.Keyed || !isRightUnique {
		return updates
	}
	key := union(left.Key, p.leftKey)
	if p.leftTake == nil || len(union(p.leftTake, key)) == len(p.leftTake) {
		updates.Key = key
	}
	return updates
}

// union returns the names of first, and then those of second that it lacks.
func union(first, second []string) []string {
	names := slices.Clone(first)
	for _, name := range second {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
