package window

import (
	"fmt"
	"iter"
	"time"

	"github.com/gale-stream/gale/topology/state"
)

// A bucket has the tuples of one key for one period. At first they are all in its page 0. Once that is full, each side
// gets a chain of further pages, and page 0 only describes the chains. So a new tuple changes one small state value,
// and reads only the other side's pages.
const (
	defaultPageBytes = 64 << 10
	// maxTupleBytes is the largest tuple that fits a page of its own.
	maxTupleBytes = 15 << 20
	// tupleOverhead estimates the bytes that are stored with each tuple.
	tupleOverhead = 16
)

// joinPage is one page of one bucket. It is checkpointed, so its fields must keep their names.
type joinPage[L, R any] struct {
	// Due is when the page's timer fires.
	Due int64
	// Left and Right are sorted by time.
	Left  []bufferedTuple[L]
	Right []bufferedTuple[R]
	// Bytes estimates the size of all tuples ever added to the page. The first release did not store it.
	Bytes int
	// Chains is set only in a page 0 that was full. It is indexed by the number of the input.
	Chains *[2]pageChain
}

func (p *joinPage[L, R]) tuples(input int) int {
	if input == leftInput {
		return len(p.Left)
	}
	return len(p.Right)
}

// pageChain describes one side's pages. It is checkpointed, so its fields must keep their names.
type pageChain struct {
	// The pages have the numbers from First to Last. Some of them may have expired.
	First, Last int64
	Tuples      int
}

// bucketKey identifies a bucket by the join key and the end of its period.
type bucketKey[K comparable] = state.SubKey[K, int64]

// pageKey identifies a page among those of all buckets.
type pageKey[K comparable] = state.SubKey[K, pageID]

// pageID is part of a checkpointed key, so its fields must not change. Input is zero for page 0.
type pageID struct {
	End, Number int64
	Input       int
}

func firstPageOf[K comparable](bucket bucketKey[K]) pageKey[K] {
	return pageKey[K]{Key: bucket.Key, Sub: pageID{End: bucket.Sub}}
}

func bucketOfPage[K comparable](id pageKey[K]) bucketKey[K] {
	return bucketKey[K]{Key: id.Key, Sub: id.Sub.End}
}

// pageStore holds the pages of a join.
type pageStore[L, R any, K comparable] struct {
	// buckets has each page 0, and chained has all other pages.
	buckets stateMap[bucketKey[K], joinPage[L, R]]
	chained stateMap[pageKey[K], joinPage[L, R]]
}

func (s *pageStore[L, R, K]) Get(id pageKey[K]) (joinPage[L, R], bool) {
	if id.Sub.Number == 0 {
		return s.buckets.Get(bucketOfPage(id))
	}
	return s.chained.Get(id)
}

func (s *pageStore[L, R, K]) Peek(id pageKey[K]) (joinPage[L, R], bool) {
	if id.Sub.Number == 0 {
		return s.buckets.Peek(bucketOfPage(id))
	}
	return s.chained.Peek(id)
}

func (s *pageStore[L, R, K]) Put(id pageKey[K], page joinPage[L, R]) {
	if id.Sub.Number == 0 {
		s.buckets.Put(bucketOfPage(id), page)
	} else {
		s.chained.Put(id, page)
	}
}

func (s *pageStore[L, R, K]) Delete(id pageKey[K]) {
	if id.Sub.Number == 0 {
		s.buckets.Delete(bucketOfPage(id))
	} else {
		s.chained.Delete(id)
	}
}

// all yields every page, which must not be changed.
func (s *pageStore[L, R, K]) all(yield func(pageKey[K], joinPage[L, R]) bool) {
	for bucket, page := range s.buckets.PeekAll() {
		if !yield(firstPageOf(bucket), page) {
			return
		}
	}
	s.chained.PeekAll()(yield)
}

// pagesBetween yields the pages that may have an input's tuples from the time first to last. They must not be changed.
func (j *joiner[L, R, K]) pagesBetween(key K, input int, first, last int64) iter.Seq2[pageKey[K], joinPage[L, R]] {
	return func(yield func(pageKey[K], joinPage[L, R]) bool) {
		for bucket := j.bucketOf(key, first); bucket.Sub-j.bucketWidth() <= last; bucket.Sub += j.bucketWidth() {
			if !j.store.visit(bucket, input, yield) {
				return
			}
		}
	}
}

func (s *pageStore[L, R, K]) visit(bucket bucketKey[K], input int, yield func(pageKey[K], joinPage[L, R]) bool) bool {
	head, exists := s.buckets.Peek(bucket)
	id := firstPageOf(bucket)
	if head.Chains == nil {
		return !exists || yield(id, head)
	}
	chain := head.Chains[input]
	id.Sub.Input = input
	for id.Sub.Number = chain.First; id.Sub.Number <= chain.Last; id.Sub.Number++ {
		if page, exists := s.chained.Peek(id); exists && !yield(id, page) {
			return false
		}
	}
	return true
}

var sideNames = [...]string{leftInput: leftSide, rightInput: rightSide}

// pageFor returns the page in which the caller must buffer one more tuple. It fails if the tuple is too large, or if
// the bucket already has the maximum number of tuples of that side.
func (j *joiner[L, R, K]) pageFor(key K, at int64, input, bytes int) (pageKey[K], error) {
	bucket := j.bucketOf(key, at)
	head, _ := j.store.buckets.Peek(bucket)
	buffered := head.tuples(input)
	if head.Chains != nil {
		buffered = head.Chains[input].Tuples
	}
	switch {
	case buffered >= j.maxPerKey:
		return pageKey[K]{}, fmt.Errorf("the join already keeps %d %s tuples of the key %.100s for one stretch of %v, "+
			"which is its max_per_key; shorten the window",
			j.maxPerKey, sideNames[input], fmt.Sprint(key), time.Duration(j.bucketWidth()))
	case bytes > maxTupleBytes:
		return pageKey[K]{}, fmt.Errorf("a %s tuple of the key %.100s takes %d bytes, and a join keeps none above %d",
			sideNames[input], fmt.Sprint(key), bytes, maxTupleBytes)
	}
	return j.reserve(bucket, &head, input, bytes), nil
}

// reserve is pageFor without the limits. It does not change head, which is the bucket's page 0.
func (j *joiner[L, R, K]) reserve(bucket bucketKey[K], head *joinPage[L, R], input, bytes int) pageKey[K] {
	id := firstPageOf(bucket)
	if head.Chains == nil && j.hasRoom(head, bytes) {
		return id
	}
	var chains [2]pageChain
	if head.Chains == nil {
		chains = j.startChains(bucket)
	} else {
		chains = *head.Chains
	}

	chain := &chains[input]
	id.Sub.Input, id.Sub.Number = input, chain.Last
	if last, _ := j.store.chained.Peek(id); !j.hasRoom(&last, bytes) {
		chain.Last++
		id.Sub.Number++
	}
	chain.Tuples++
	j.putChains(bucket, chains)
	return id
}

func (j *joiner[L, R, K]) hasRoom(page *joinPage[L, R], bytes int) bool {
	return page.Bytes == 0 || page.Bytes+bytes <= j.pageBytes
}

// startChains moves the tuples of a full page 0 to the first page of each side.
func (j *joiner[L, R, K]) startChains(bucket bucketKey[K]) (chains [2]pageChain) {
	full, _ := j.store.buckets.Get(bucket)
	sides := [...]joinPage[L, R]{
		leftInput:  {Left: full.Left, Bytes: j.left.bytesOfAll(full.Left)},
		rightInput: {Right: full.Right, Bytes: j.right.bytesOfAll(full.Right)},
	}
	for input, page := range sides {
		chains[input] = pageChain{First: 1, Last: 1, Tuples: page.tuples(input)}
		if page.tuples(input) > 0 {
			j.put(pageKey[K]{Key: bucket.Key, Sub: pageID{End: bucket.Sub, Number: 1, Input: input}}, page, false)
		}
	}
	return chains
}

func (j *joiner[L, R, K]) putChains(bucket bucketKey[K], chains [2]pageChain) {
	if chains[leftInput].Tuples+chains[rightInput].Tuples == 0 {
		j.store.buckets.Delete(bucket)
	} else {
		j.store.buckets.Put(bucket, joinPage[L, R]{Due: state.NotDue, Chains: &chains})
	}
}

// countExpired updates page 0 after some tuples of a chained page were deleted.
func (j *joiner[L, R, K]) countExpired(id pageKey[K], tuples int) {
	bucket := bucketOfPage(id)
	head, _ := j.store.buckets.Peek(bucket)
	chains := *head.Chains
	chain := &chains[id.Sub.Input]
	chain.Tuples -= tuples
	for ; chain.First < chain.Last; chain.First++ {
		id.Sub.Number = chain.First
		if _, exists := j.store.chained.Peek(id); exists {
			break
		}
	}
	j.putChains(bucket, chains)
}
