package aggregate

import (
	"cmp"
	"errors"
	"reflect"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/state"
)

// Func folds rows into an accumulator of type A, and derives a result of type R from it. Both must be serializable.
// The zero A is the empty accumulator.
type Func[In, A, R any] struct {
	Add func(into *A, in In)
	// Retract undoes Add. Only [AddUpdating] needs it.
	Retract func(from *A, in In)
	// Result must not keep a map or slice of the accumulator.
	Result func(A) R

	// Merge, if set, lets a bolt with several tasks have as many more, which fold tuples before they are shuffled so
	// that a hot key does not overload its task. Set it only if the order of a key's tuples does not affect the result.
	// It adds their accumulator, which may have had more calls of Retract than of Add, to a key's.
	Merge func(into *A, from A)
}

// Result is the aggregate of one key.
type Result[K comparable, R any] struct {
	Key   K
	Value R
}

// Add adds a bolt that keeps an aggregate of each key's tuples.
func Add[In any, K comparable, A, R any](
	b *topology.Builder, name string, options Options[In, K], f Func[In, A, R], inputs ...topology.Input[In],
) *topology.Component[change.Row[Result[K, R]]] {
	for _, in := range inputs {
		if in.Updates().IsUpdating() {
			b.Reject(name, "", errors.New("its input is updating, so use aggregate.AddUpdating"))
		}
	}
	options.completeKey(b, name, inputs)
	return add(b, name, options, f, options.readRow, inputs)
}

// AddUpdating is like [Add], for an input with retractions. It deletes the result of a key that has no rows left.
func AddUpdating[In any, K comparable, A, R any](b *topology.Builder, name string, options Options[In, K],
	f Func[In, A, R], inputs ...topology.Input[change.Row[In]],
) *topology.Component[change.Row[Result[K, R]]] {
	checkHasOldRows(b, name, inputs)
	if f.Retract == nil {
		b.Reject(name, "", errors.New("its Retract is nil"))
	}
	if options.TTL != 0 {
		b.Reject(name, "ttl", errExpiresRetractable)
	}
	options.completeKeyOfChanges(b, name, inputs)
	return add(b, name, options, f, options.readChange, inputs)
}

// counted is an accumulator with the number of its rows. It is checkpointed, so its fields must keep their names.
type counted[A any] struct {
	Rows  int64
	Value A
}

// partial is what a combiner emits.
type partial[K, A any] struct {
	Key   K
	Delta counted[A]
}

// step is one row's change to an accumulator, or else a combiner's delta.
type step[In, A any] struct {
	row   change.Row[In]
	delta *counted[A]
}

func add[T, In any, K comparable, A, R any](b *topology.Builder, name string, options Options[In, K],
	f Func[In, A, R], read func(T) (K, change.Row[In], error), inputs []topology.Input[T],
) *topology.Component[change.Row[Result[K, R]]] {
	if f.Add == nil || f.Result == nil {
		b.Reject(name, "", errors.New("its Add or Result is nil"))
	}
	checkGroupings(b, name, options.Key != nil, inputs)
	d := running.Definition[T, K, counted[A], step[In, A], R, change.Row[Result[K, R]]]{
		Options:  options.running(),
		NewTable: func() running.Table[K, counted[A], step[In, A], R] { return table[K, In, A, R]{f} },
		Read: func(in T) (K, step[In, A], error) {
			key, row, err := read(in)
			return key, step[In, A]{row: row}, err
		},
		Equal:  deepEqual[R],
		Answer: func(_ K, rows []R) any { return rows[0] },
		Output: func(kind change.Kind, key K, _ int, value R) change.Row[Result[K, R]] {
			return change.Row[Result[K, R]]{Kind: kind, Value: Result[K, R]{Key: key, Value: value}}
		},
	}
	c := d.Add(b, name, inputs...)
	c.DeclareUpdates(d.Updates("Value.Key"))

	// A key with a hash of its own is not grouped as a field of its type would be.
	_, hasOwnHash := any(*new(K)).(interface{ KeyHash() uint64 })
	if f.Merge == nil || hasOwnHash {
		return c
	}
	running.AddCombiner(b, c, running.Combiner[T, K, step[In, A], counted[A], partial[K, A]]{
		Options: d.Options,
		Read:    d.Read,
		Fold: func(delta *counted[A], s step[In, A]) bool {
			f.apply(delta, s)
			return false
		},
		Output:    func(key K, delta counted[A]) partial[K, A] { return partial[K, A]{key, delta} },
		ReadDelta: func(p partial[K, A]) (K, step[In, A]) { return p.Key, step[In, A]{delta: &p.Delta} },
		KeyFields: []string{keyField[K]()},
	}, inputs...)
	return c
}

// keyField names the field of a [partial] that has the same hash as the key has in state.
func keyField[K any]() string {
	t := reflect.TypeFor[K]()
	if t.Kind() != reflect.Struct || t.NumField() != 1 || !t.Field(0).IsExported() {
		return "Key"
	}
	tagged, _, _ := strings.Cut(t.Field(0).Tag.Get("gale"), ",")
	return "Key." + cmp.Or(tagged, t.Field(0).Name)
}

func (f Func[In, A, R]) apply(into *counted[A], s step[In, A]) {
	switch {
	case s.delta != nil:
		into.Rows += s.delta.Rows
		f.Merge(&into.Value, s.delta.Value)
	case s.row.Kind.Adds():
		into.Rows++
		f.Add(&into.Value, s.row.Value)
	default:
		into.Rows--
		f.Retract(&into.Value, s.row.Value)
	}
}

func deepEqual[T any](a, b T) bool { return reflect.DeepEqual(a, b) }

// table is the running.Table of a Func.
type table[K comparable, In, A, R any] struct{ f Func[In, A, R] }

func (t table[K, In, A, R]) Apply(_ K, value *counted[A], s step[In, A]) bool {
	t.f.apply(value, s)
	return value.Rows >= 0
}

func (t table[K, In, A, R]) Rows(_ K, value *counted[A]) []R { return []R{t.f.Result(value.Value)} }
func (table[K, In, A, R]) IsEmpty(value *counted[A]) bool    { return value.Rows <= 0 }
func (table[K, In, A, R]) Parts() state.Parts                { return nil }
func (table[K, In, A, R]) Clear(K, *counted[A])              {}
