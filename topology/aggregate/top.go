package aggregate

import (
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/internal/running"
)

// Ranked is one of a key's best rows. The best has the rank 1.
type Ranked[K comparable, T any] struct {
	Key  K
	Rank int
	Row  T
}

// AddTop adds a bolt that keeps the n best tuples of each key, where n is at most 1,000. compare puts the better of two
// first, as for slices.SortFunc. Of two that it finds equal, the one that arrives later is better.
func AddTop[T any, K comparable](b *topology.Builder, name string, options Options[T, K], n int,
	compare func(a, b T) int, inputs ...topology.Input[T],
) *topology.Component[change.Row[Ranked[K, T]]] {
	for _, in := range inputs {
		if in.Updates().IsUpdating() {
			b.Reject(name, "", errors.New("its input is updating, so use aggregate.AddUpdatingTop"))
		}
	}
	checkTop(b, name, n, compare)
	options.Layout += fmt.Sprintf("; the best %d", n) // A larger n would lack the rows that were forgotten.
	newTable := func() running.Table[K, []T, change.Row[T], T] { return running.Best[K, T]{N: n, Compare: compare} }
	options.completeKey(b, name, inputs)
	return addTop(b, name, options, newTable, options.readRow, inputs)
}

// AddUpdatingTop is like [AddTop], for an input with retractions. It keeps all rows, since any may move up. compare
// also finds the row to retract, so it must break every tie between rows that differ, for example by their id.
func AddUpdatingTop[T any, K comparable](b *topology.Builder, name string, options Options[T, K], n int,
	compare func(a, b T) int, inputs ...topology.Input[change.Row[T]],
) *topology.Component[change.Row[Ranked[K, T]]] {
	checkHasOldRows(b, name, inputs)
	checkTop(b, name, n, compare)
	newTable := func() running.Table[K, multiset.Root[T], change.Row[T], T] {
		return &running.Ranking[K, T]{N: n, Compare: compare}
	}
	options.completeKeyOfChanges(b, name, inputs)
	return addTop(b, name, options, newTable, options.readChange, inputs)
}

func checkTop[T any](b *topology.Builder, name string, n int, compare func(a, b T) int) {
	if n < 1 || n > running.MaxTop {
		b.Reject(name, "n", fmt.Errorf("it is %d, and must be from 1 to %d", n, running.MaxTop))
	}
	if compare == nil {
		b.Reject(name, "", errors.New("its function that compares is nil"))
	}
}

func addTop[In, T any, K comparable, V any](b *topology.Builder, name string, options Options[T, K],
	newTable func() running.Table[K, V, change.Row[T], T], read func(In) (K, change.Row[T], error),
	inputs []topology.Input[In],
) *topology.Component[change.Row[Ranked[K, T]]] {
	checkGroupings(b, name, options.Key != nil, inputs)
	d := running.Definition[In, K, V, change.Row[T], T, change.Row[Ranked[K, T]]]{
		Options: options.running(), NewTable: newTable, Read: read, Equal: deepEqual[T],
		Answer: func(_ K, rows []T) any { return rows },
		Output: func(kind change.Kind, key K, index int, row T) change.Row[Ranked[K, T]] {
			return change.Row[Ranked[K, T]]{Kind: kind, Value: Ranked[K, T]{Key: key, Rank: index + 1, Row: row}}
		},
	}
	c := d.Add(b, name, inputs...)
	c.DeclareUpdates(d.Updates("Value.Key", "Value.Rank"))
	return c
}

// AddLast adds a bolt that keeps the last row of each key. An insert or an update replaces the key's row, and any
// other change deletes it. So the bolt turns upserts into a stream with retractions.
func AddLast[T any, K comparable](
	b *topology.Builder, name string, options Options[T, K], inputs ...topology.Input[change.Row[T]],
) *topology.Component[change.Row[T]] {
	options.completeKeyOfChanges(b, name, inputs)
	checkGroupings(b, name, options.Key != nil, inputs)
	d := running.Definition[change.Row[T], K, []T, change.Row[T], T, change.Row[T]]{
		Options:  options.running(),
		NewTable: func() running.Table[K, []T, change.Row[T], T] { return running.Best[K, T]{N: 1} },
		Read:     options.readChange,
		Equal:    deepEqual[T],
		Answer:   func(_ K, rows []T) any { return rows[0] },
		Output: func(kind change.Kind, _ K, _ int, row T) change.Row[T] {
			return change.Row[T]{Kind: kind, Value: row}
		},
	}
	c := d.Add(b, name, inputs...)
	updates := d.Updates()
	if len(inputs) > 0 {
		updates.Key = inputs[0].Edge().Keys
	}
	if len(updates.Key) == 0 && options.Key != nil { // The grouping is global, and does not name the key.
		updates.Keyed, updates.Paired = false, false
	}
	c.DeclareUpdates(updates)
	return c
}
