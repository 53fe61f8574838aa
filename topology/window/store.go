package window

import (
	"iter"
	"math"
)

// Inside this package, a time is a number of nanoseconds since 1970.
const (
	beginningOfTime = math.MinInt64
	endOfTime       = math.MaxInt64
)

// stateMap is the part of a state.Map that the window and join logic uses. Tests supply their own.
type stateMap[K comparable, V any] interface {
	Get(K) (V, bool)
	Peek(K) (V, bool)
	Put(K, V)
	Delete(K)
	All() iter.Seq2[K, V]
	PeekAll() iter.Seq2[K, V]
}

// dropFirst removes the first n elements. It shifts a short list down, so that its capacity is reused, and reslices a
// long one to avoid the copy.
func dropFirst[T any](list []T, n int) []T {
	if len(list) > 64 {
		clear(list[:n])
		return list[n:]
	}
	kept := copy(list, list[n:])
	clear(list[kept:])
	return list[:kept]
}
