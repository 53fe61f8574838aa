package statedisk

import (
	"bytes"
	"math/bits"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/zeebo/xxh3"
)

// To find that a key is absent, Pebble must search every level. That is most of what deduplication and windows ask of
// it. So while many lookups are for absent keys, a store keeps one Bloom filter of all its keys in memory.
//
// The filter is built in the background from a scan, and again when it has filled up. It is never stored, so it adds
// nothing to a checkpoint or a restore.

const (
	// A new filter has room for filterGrowth times the keys, at filterBitsPerKey each, unless memory is short. With
	// fewer than minFilterBitsPerKey it would reject too few keys.
	filterGrowth        = 2
	filterBitsPerKey    = 8
	minFilterBitsPerKey = 4
	minFilterWords      = 1 << 13
	// A filter is wanted after this many lookups of absent keys, and dropped after this many lookups in a row that
	// found their key.
	absentBeforeFilter = 1000
	foundBeforeDrop    = 200_000
)

// keyFilter is a Bloom filter that has all bits of a key in one word, so that a test reads memory once.
type keyFilter struct {
	words []atomic.Uint64
	// added counts the keys that have set a new bit.
	added atomic.Int64
	// isComplete is set once the scan has added every key.
	isComplete atomic.Bool
}

func (f *keyFilter) locate(hash uint64) (word *atomic.Uint64, mask uint64) {
	index, _ := bits.Mul64(hash, uint64(len(f.words)))
	return &f.words[index], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (f *keyFilter) add(hash uint64) {
	if word, mask := f.locate(hash); word.Load()&mask != mask {
		word.Or(mask)
		f.added.Add(1)
	}
}

func (f *keyFilter) mayHave(hash uint64) bool {
	word, mask := f.locate(hash)
	return word.Load()&mask == mask
}

// filtering is a store's use of filters.
type filtering struct {
	// filter is complete, and nextFilter is being built. Either may be nil.
	filter, nextFilter *keyFilter
	// built is closed when the scan for nextFilter has ended.
	built chan struct{}
	// absent counts the lookups that found nothing since a filter was last started, and foundInARow the latest others.
	absent, foundInARow int
}

// rulesOut reports whether a database key is certainly absent.
func (f *filtering) rulesOut(key []byte) bool {
	if f.nextFilter != nil && f.nextFilter.isComplete.Load() {
		f.filter, f.nextFilter = f.nextFilter, nil
	}
	return f.filter != nil && !f.filter.mayHave(xxh3.Hash(key))
}

func (f *filtering) countLookup(found bool) {
	if !found {
		f.absent++
		f.foundInARow = 0
		return
	}
	f.foundInARow++
	if f.foundInARow == foundBeforeDrop {
		f.filter, f.absent = nil, 0
	}
}

func (f *filtering) addToFilters(key []byte) {
	for _, filter := range [...]*keyFilter{f.filter, f.nextFilter} {
		if filter != nil {
			filter.add(xxh3.Hash(key))
		}
	}
}

// renewFilter starts to build a filter for the given number of keys, if one is wanted and the last has filled up. All
// writes must have been committed, or the scan would miss them.
func (s *Store) renewFilter(keys int) {
	if s.nextFilter != nil || s.absent < absentBeforeFilter || s.Err() != nil {
		return
	}
	maxWords := int(BudgetBytes() / 4 / 8 / int64(s.folder.openStores()))
	words := min(max(keys*filterGrowth*filterBitsPerKey/64, minFilterWords), maxWords)
	if words*64 <= keys*minFilterBitsPerKey {
		s.filter = nil
		return
	}
	if f := s.filter; f != nil {
		added := int(f.added.Load())
		isFull := added*filterBitsPerKey > len(f.words)*64
		// A filter of the same size is better only if many of the old one's keys have been deleted.
		wouldGain := words > len(f.words)*5/4 || added > keys*5/4
		if !isFull || !wouldGain {
			return
		}
	}

	filter, built, databases := &keyFilter{words: make([]atomic.Uint64, words)}, make(chan struct{}), s.databases
	s.nextFilter, s.built, s.absent = filter, built, 0
	go func() {
		defer close(built)
		for _, d := range databases {
			s.addKeys(d, filter)
		}
		filter.isComplete.Store(s.Err() == nil && s.ctx.Err() == nil)
	}()
}

// addKeys adds a database's keys to a filter. It renews its iterator now and then, since one keeps old files on disk.
func (s *Store) addKeys(d *database, filter *keyFilter) {
	const keysPerIterator = 1 << 16
	for from := []byte{0}; from != nil && s.ctx.Err() == nil; {
		entries, err := d.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: []byte{timerPrefix}})
		if err != nil {
			s.fail(err)
			return
		}
		from = nil
		for n, more := 0, entries.First(); more; n, more = n+1, entries.Next() {
			if n == keysPerIterator {
				from = bytes.Clone(entries.Key())
				break
			}
			filter.add(xxh3.Hash(entries.Key()))
		}
		s.fail(entries.Close())
	}
}
