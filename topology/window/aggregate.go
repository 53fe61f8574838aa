package window

import (
	"reflect"

	"github.com/gale-stream/gale/topology/decimal"
)

// Aggregate folds tuples into an accumulator of type A, which must be serializable. The zero A is the empty
// accumulator.
//
// Results are deterministic only if the order of the calls does not affect them.
type Aggregate[In, A any] struct {
	// Add adds one tuple to an accumulator. With [Add] it is called once per tuple, in however many windows that is.
	Add func(into *A, in In)
	// Merge adds one accumulator to another. It must not change from, nor keep a map or slice of it, because later
	// windows use from again. With [Add], tumbling windows need it only to store a large accumulator in parts.
	Merge func(into *A, from A)
	// NewStore, if set, is called once for each task. It is for an accumulator that stores its own large parts.
	NewStore func() Store[In, A]
}

// Count counts tuples.
func Count[In any]() Aggregate[In, int64] {
	return Aggregate[In, int64]{
		Add:   func(n *int64, _ In) { *n++ },
		Merge: func(n *int64, more int64) { *n += more },
	}
}

// Sum adds up one number from each tuple. It adds floats as the decimals that they print as, so 1.1 and 2.2 make 3.3.
// The sum is kept as an N. Use [SumDecimal] if it may not fit.
func Sum[In any, N ~int | ~int64 | ~uint64 | ~float64](of func(In) N) Aggregate[In, N] {
	add := func(sum *N, more N) { *sum += more }
	if reflect.TypeFor[N]().Kind() == reflect.Float64 {
		add = func(sum *N, more N) { *sum = N(addFloats(float64(*sum), float64(more))) }
	}
	return Aggregate[In, N]{Add: func(sum *N, in In) { add(sum, of(in)) }, Merge: add}
}

func addFloats(a, b float64) float64 {
	x, finiteA := decimal.Of(a)
	y, finiteB := decimal.Of(b)
	if !finiteA || !finiteB {
		return a + b
	}
	return x.Add(y).Float64()
}

// SumDecimal adds up one number from each tuple exactly, however large the sum grows.
func SumDecimal[In any](of func(In) decimal.Decimal) Aggregate[In, decimal.Decimal] {
	add := func(sum *decimal.Decimal, more decimal.Decimal) { *sum = sum.Add(more) }
	return Aggregate[In, decimal.Decimal]{Add: func(sum *decimal.Decimal, in In) { add(sum, of(in)) }, Merge: add}
}
