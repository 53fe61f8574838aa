package window

import (
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/table"
)

// unboundedBolt is the bolt for joins with no time bound.
type unboundedBolt[LIn, L, RIn, R any, K comparable, Out any] struct {
	left  halfJoin[LIn, L, R, K]
	right halfJoin[RIn, R, L, K]
	emit  func(change.Row[Pair[L, R]], *topology.Emitter[Out])
}

func newUnboundedBolt[LIn, L, RIn, R any, K comparable, Out any](
	o UnboundedJoinOptions, left table.Table[LIn, L, K], right table.Table[RIn, R, K],
	where func(L, R) bool, emit func(change.Row[Pair[L, R]], *topology.Emitter[Out]),
) *unboundedBolt[LIn, L, RIn, R, K, Out] {
	layout := fmt.Sprintf("%s: join with no time bound, outer %t and %t, updating %t and %t; %s",
		formatVersion, o.KeepUnmatched, o.KeepUnmatchedRight, left.ID != nil, right.ID != nil, o.Layout)
	lefts := newRowStore[L, K](leftSide, o, layout, o.KeepUnmatched, left.ID)
	rights := newRowStore[R, K](rightSide, o, layout, o.KeepUnmatchedRight, right.ID)
	return &unboundedBolt[LIn, L, RIn, R, K, Out]{
		left: halfJoin[LIn, L, R, K]{
			Table: left, own: lefts, other: rights,
			accepts: func(l L, r R) bool { return where == nil || where(l, r) },
		},
		right: halfJoin[RIn, R, L, K]{
			Table: right, own: rights, other: lefts,
			accepts: func(r R, l L) bool { return where == nil || where(l, r) },
		},
		emit: emit,
	}
}

func (j *unboundedBolt[LIn, L, RIn, R, K, Out]) State() state.Parts {
	parts := state.Parts{}
	j.left.own.addParts(parts)
	j.right.own.addParts(parts)
	return parts
}

func (j *unboundedBolt[LIn, L, RIn, R, K, Out]) Open(task *topology.Task) error {
	out := topology.Output[Out]{}.Of(task)
	emit := func(kind change.Kind, p Pair[L, R]) { j.emit(change.Row[Pair[L, R]]{Kind: kind, Value: p}, out) }
	j.left.emitPair = func(kind change.Kind, l L, r R) { emit(kind, Pair[L, R]{Left: l, Right: r, Matched: true}) }
	j.right.emitPair = func(kind change.Kind, r R, l L) { j.left.emitPair(kind, l, r) }
	j.left.own.emitAlone = func(kind change.Kind, l L) { emit(kind, Pair[L, R]{Left: l}) }
	j.right.own.emitAlone = func(kind change.Kind, r R) { emit(kind, Pair[L, R]{Right: r, RightOnly: true}) }
	j.left.ignored = task.Counter("ignored_retractions")
	j.right.ignored = j.left.ignored
	return nil
}

func (j *unboundedBolt[LIn, L, RIn, R, K, Out]) Execute(in LIn, _ *topology.Emitter[Out]) error {
	return topology.Permanent(j.left.apply(in))
}

func (j *unboundedBolt[LIn, L, RIn, R, K, Out]) executeRight(in RIn, _ *topology.Emitter[Out]) error {
	return topology.Permanent(j.right.apply(in))
}

// halfJoin applies the changes of one side, whose rows have the type T, against the other side's rows of type O.
type halfJoin[In, T, O any, K comparable] struct {
	table.Table[In, T, K]
	own      *rowStore[T, K]
	other    *rowStore[O, K]
	accepts  func(T, O) bool
	emitPair func(change.Kind, T, O)
	// ignored counts the retractions of rows that have expired or were rejected.
	ignored topology.Counter
}

// apply changes nothing if it returns an error.
func (h *halfJoin[In, T, O, K]) apply(in In) error {
	if h.Check != nil {
		if err := h.Check(in); err != nil {
			return err
		}
	}
	row, err := h.Read(in)
	switch {
	case err != nil:
		return err
	case !row.Kind.Adds() && h.ID == nil:
		return errors.New("the tuple takes a row back, and its table has no ID by which to find that")
	case h.NullKey != nil && h.NullKey(in):
		if h.own.isOuter {
			h.own.emitAlone(row.Kind, row.Value)
		}
		return nil
	case row.Kind.Adds():
		return h.add(h.Key(in), row)
	}
	h.remove(h.Key(in), row)
	return nil
}

func (h *halfJoin[In, T, O, K]) add(key K, row change.Row[T]) error {
	slot, stored, err := h.own.slotFor(key, row.Value)
	if err != nil {
		return err
	}
	stored.Copies++
	stored.Matches = h.emitPairs(slot.Key, row.Kind, stored.Row)
	if h.own.isOuter && stored.Matches == 0 {
		stored.Alone++
		h.own.emitAlone(row.Kind, stored.Row)
	}
	h.own.rows.Put(slot, stored)
	return nil
}

func (h *halfJoin[In, T, O, K]) remove(key K, row change.Row[T]) {
	slot, exists := h.own.find(key, h.own.idOf(row.Value))
	if !exists {
		h.ignored.Add(1)
		return
	}
	stored, _ := h.own.rows.Get(slot)
	h.emitPairs(slot.Key, row.Kind, stored.Row)
	if stored.Alone > 0 {
		stored.Alone--
		h.own.emitAlone(row.Kind, stored.Row)
	}
	stored.Copies--
	if stored.Copies > 0 {
		h.own.rows.Put(slot, stored)
	} else {
		h.own.delete(slot)
	}
}

// emitPairs emits a change for each pair that a row is in, and returns their number.
func (h *halfJoin[In, T, O, K]) emitPairs(key K, kind change.Kind, row T) (pairs int) {
	count, _ := h.other.counts.Get(key)
	for i := range count {
		slot := rowSlot[K]{Key: key, Sub: i}
		partner, _ := h.other.rows.Peek(slot)
		if !h.accepts(row, partner.Row) {
			continue
		}
		// A result is taken back before the one that replaces it is added, since they may have the same key.
		if kind.Adds() {
			h.other.countMatch(slot, +1)
		}
		for range partner.Copies {
			h.emitPair(kind, row, partner.Row)
		}
		if !kind.Adds() {
			h.other.countMatch(slot, -1)
		}
		pairs += partner.Copies
	}
	return pairs
}
