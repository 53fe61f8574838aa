package window

import (
	"slices"

	"github.com/gale-stream/gale/topology/state"
)

// Tuples are added to a pane's last chunk. Once that has grown by maxOpenChunkBytes it is sealed, and merged into the
// chunk before it if both fit maxChunkBytes. So a list may grow without limit, while a set whose values repeat stays
// small.
const maxOpenChunkBytes, maxChunkBytes = 256 << 10, 12 << 20

type chunkKey[K comparable] = state.SubKey[K, int64]

// chunk accumulates some of the tuples of one pane. It is checkpointed, so its fields must keep their names.
type chunk[A any] struct {
	Value A
	Check sizeCheck
	// FirstBytes is the size of Value when it was first measured. A sketch may be large from the start, and not grow.
	FirstBytes int
	// Bytes is zero until the chunk is sealed. It then bounds the size of Value.
	Bytes int
}

// chunkStore keeps the value of a large key's pane as a list of chunks, each of which is a state value of its own.
type chunkStore[In any, K comparable, A any] struct {
	aggregate Aggregate[In, A]
	// A pane has only one chunk if there is a store, which keeps it small, or if the aggregate cannot merge.
	store                  Store[In, A]
	chunks                 stateMap[chunkKey[K], chunk[A]]
	maxOpenBytes, maxBytes int
	meter                  meter[A]
	// current is scratch space. A local variable passed to the aggregate would escape to the heap.
	current chunk[A]
}

func newChunkStore[In any, K comparable, A any](
	aggregate Aggregate[In, A], store Store[In, A], chunks stateMap[chunkKey[K], chunk[A]],
) chunkStore[In, K, A] {
	return chunkStore[In, K, A]{
		aggregate: aggregate, store: store, chunks: chunks, maxOpenBytes: maxOpenChunkBytes, maxBytes: maxChunkBytes,
	}
}

func (s *chunkStore[In, K, A]) create(key K, index *paneIndex, value A) (number int64) {
	index.LastChunk++
	s.chunks.Put(chunkKey[K]{Key: key, Sub: index.LastChunk}, chunk[A]{Value: value})
	return index.LastChunk
}

// add accumulates a tuple in a pane, and returns the numbers that its chunks now have.
func (s *chunkStore[In, K, A]) add(key K, index *paneIndex, numbers []int64, in In) []int64 {
	if len(numbers) == 0 || s.peek(key, numbers[len(numbers)-1]).Bytes > 0 {
		var empty A
		numbers = append(slices.Clip(numbers), s.create(key, index, empty))
	}
	id, c := chunkKey[K]{Key: key, Sub: numbers[len(numbers)-1]}, &s.current
	*c, _ = s.chunks.Get(id)
	s.aggregate.Add(&c.Value, in)
	if s.store == nil && s.aggregate.Merge != nil {
		s.sealIfGrown(c)
	}
	isSealed := c.Bytes > 0
	s.chunks.Put(id, *c)
	*c = chunk[A]{}
	if n := len(numbers); isSealed && n > 1 && s.mergeIfFits(key, numbers[n-2], numbers[n-1]) {
		return numbers[:n-1]
	}
	return numbers
}

func (s *chunkStore[In, K, A]) sealIfGrown(c *chunk[A]) {
	const measuredBytesPerTuple = 256
	switch {
	case c.FirstBytes == 0:
		c.FirstBytes = max(s.meter.bytes(c.Value), 1)
	case c.Check.isDue(c.FirstBytes / measuredBytesPerTuple):
		if bytes := s.meter.bytes(c.Value); bytes > c.FirstBytes+s.maxOpenBytes {
			c.Bytes = bytes
		}
	}
}

func (s *chunkStore[In, K, A]) peek(key K, number int64) chunk[A] {
	c, _ := s.chunks.Peek(chunkKey[K]{Key: key, Sub: number})
	return c
}

// compact merges a pane's last chunks for as long as they fit one, and returns the numbers of those that remain.
func (s *chunkStore[In, K, A]) compact(key K, numbers []int64) []int64 {
	for n := len(numbers); n > 1 && s.mergeIfFits(key, numbers[n-2], numbers[n-1]); n-- {
		numbers = numbers[:n-1]
	}
	return numbers
}

func (s *chunkStore[In, K, A]) mergeIfFits(key K, into, from int64) (merged bool) {
	more, bytes := s.peek(key, from), 0
	if s.store == nil {
		bytes = s.sizePlus(s.peek(key, into), s.sizePlus(more, 0))
	}
	if bytes > s.maxBytes {
		return false
	}
	id := chunkKey[K]{Key: key, Sub: into}
	c, _ := s.chunks.Get(id)
	s.aggregate.Merge(&c.Value, more.Value)
	if bytes > s.maxOpenBytes {
		c.Bytes = bytes
	}
	s.chunks.Put(id, c)
	s.chunks.Delete(chunkKey[K]{Key: key, Sub: from})
	return true
}

// sizePlus returns a bound on a chunk's size plus other bytes. It measures the chunk if its own bound is too high.
func (s *chunkStore[In, K, A]) sizePlus(c chunk[A], other int) int {
	if c.Bytes == 0 || c.Bytes+other > s.maxBytes {
		return s.meter.bytes(c.Value) + other
	}
	return c.Bytes + other
}

// read returns the value to emit for a window with these chunks.
func (s *chunkStore[In, K, A]) read(key K, numbers []int64) (value A) {
	if s.aggregate.Merge == nil { // The window tumbles, so nothing else has its one chunk.
		only, _ := s.chunks.Get(chunkKey[K]{Key: key, Sub: numbers[0]})
		return loaded(s.store, only.Value)
	}
	for _, number := range numbers {
		s.aggregate.Merge(&value, s.peek(key, number).Value)
	}
	return loaded(s.store, value)
}

func (s *chunkStore[In, K, A]) delete(key K, numbers []int64) {
	for _, number := range numbers {
		if s.store != nil {
			s.store.Release(s.peek(key, number).Value)
		}
		s.chunks.Delete(chunkKey[K]{Key: key, Sub: number})
	}
}
