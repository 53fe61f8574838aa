package window

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/internal/eventtime"
)

// joinSide is what a [joiner] knows about one of its inputs.
type joinSide[T any, K comparable] struct {
	Side[T, K]
	// isOuter is set if this side's unmatched tuples are emitted too.
	isOuter bool
	sizer   serialization.Sizer[T]
	// measured holds the tuple being sized. A local variable would escape to the heap.
	measured T
	// watermark is that of this side's input alone. A tuple of the other side is not buffered if it could match only
	// tuples from before it. So when one input is read ahead of the other, the slower one needs no state.
	watermark int64
	// lateBefore makes this side's earlier tuples late, since their partners may not have been buffered.
	lateBefore int64
}

func newJoinSide[T any, K comparable](side Side[T, K]) joinSide[T, K] {
	return joinSide[T, K]{
		Side: side, sizer: serialization.NewSizer[T](), watermark: beginningOfTime, lateBefore: beginningOfTime,
	}
}

// restoreLateBefore takes one task's stored value. Like [clock.restore], it ignores a time in the future.
func (s *joinSide[T, K]) restoreLateBefore(stored int64) {
	if !eventtime.InFuture(stored, time.Now()) {
		s.lateBefore = max(s.lateBefore, stored)
	}
}

// hasPassed reports whether the side has no more tuples up to a time. If so, any that comes nevertheless is late.
func (s *joinSide[T, K]) hasPassed(at int64) bool {
	if at >= s.watermark {
		return false
	}
	s.lateBefore = max(s.lateBefore, at+1)
	return true
}

func (s *joinSide[T, K]) keyOf(in T) (key K) {
	if s.Key == nil {
		return key
	}
	return s.Key(in)
}

func (s *joinSide[T, K]) isNull(in T) bool { return s.NullKey != nil && s.NullKey(in) }

func (s *joinSide[T, K]) packed(in T) T {
	if s.Pack == nil {
		return in
	}
	return s.Pack(in)
}

// unpacked returns a buffered tuple, and keeps it unpacked for further matches. That changes only its form, so its page
// need not be stored again.
func (s *joinSide[T, K]) unpacked(buffered *bufferedTuple[T]) T {
	if s.Unpack != nil {
		buffered.Tuple = s.Unpack(buffered.Tuple)
	}
	return buffered.Tuple
}

func (s *joinSide[T, K]) bytesOf(in T) int {
	s.measured = in
	return s.sizer.Size(&s.measured) + tupleOverhead
}

func (s *joinSide[T, K]) bytesOfAll(tuples []bufferedTuple[T]) (bytes int) {
	for i := range tuples {
		bytes += s.bytesOf(tuples[i].Tuple)
	}
	return bytes
}

func (s *joinSide[T, K]) hasUnmatched(tuples []bufferedTuple[T]) bool {
	return slices.ContainsFunc(tuples, func(t bufferedTuple[T]) bool { return s.isUnmatched(&t) })
}

// isUnmatched reports whether a tuple is yet to be emitted alone, once no match can arrive.
func (s *joinSide[T, K]) isUnmatched(buffered *bufferedTuple[T]) bool {
	return s.isOuter && !buffered.Matched && !buffered.GivenUp
}
