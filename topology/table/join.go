package table

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/state"
)

// maxSpellings bounds the rows that have one key.
const maxSpellings = 100

// join is what the two kinds of bolt share. Each instance has a copy.
type join[T, C, R any, K comparable, Out any] struct {
	options          Options
	stream           Side[T, K]
	table            Table[C, R, K]
	where            func(T, R) bool
	emit             func(Match[T, R], *topology.Emitter[Out]) error
	skipsRetractions bool

	// spellings lists the spellings of each key's rows, apart from the empty one, which most rows have.
	spellings store[K, []string]
	misses    topology.Counter
}

// store is a state.Broadcast or a keyedStore. Its values are never changed in place.
type store[K comparable, V any] interface {
	state.Part
	Get(K) (V, bool)
	Put(K, V)
	Delete(K)
}

type keyedStore[K comparable, V any] struct{ state.Map[K, V] }

func (s *keyedStore[K, V]) Get(key K) (V, bool) { return s.Peek(key) }

func newStore[K comparable, V any](o Options) store[K, V] {
	if o.Broadcast {
		return &state.Broadcast[K, V]{TTL: o.TTL, Layout: o.Layout}
	}
	return &keyedStore[K, V]{state.Map[K, V]{TTL: o.TTL, Layout: o.Layout}}
}

// rowKey names a row by its key and its spelling.
type rowKey[K comparable] = state.SubKey[K, string]

// rowKeyOf checks a tuple, and returns the key of its row unless that is null.
func (s *Side[T, K]) rowKeyOf(in T) (key rowKey[K], hasKey bool, err error) {
	if s.Check != nil {
		if err := s.Check(in); err != nil {
			return key, false, topology.Permanent(err)
		}
	}
	if s.NullKey != nil && s.NullKey(in) {
		return key, false, nil
	}
	key.Key = s.Key(in)
	if s.Spelling != nil {
		key.Sub = s.Spelling(in)
	}
	return key, true, nil
}

// readChange returns what a tuple of the table does to which row, and whether it does anything.
func (j *join[T, C, R, K, Out]) readChange(in C) (key rowKey[K], row change.Row[R], applies bool, err error) {
	key, hasKey, err := j.table.rowKeyOf(in)
	if !hasKey {
		return key, row, false, err
	}
	row, err = j.table.Read(in)
	if err != nil {
		return key, row, false, topology.Permanent(err)
	}
	// A tuple that came between a retraction and its update would find no row.
	return key, row, row.Kind != change.Retract || !j.skipsRetractions, nil
}

// addSpelling lists a row that is about to be stored, and drops those of its key that no longer exist. It changes
// nothing if it fails.
func (j *join[T, C, R, K, Out]) addSpelling(key rowKey[K], exists func(rowKey[K]) bool) error {
	if key.Sub == "" {
		return nil
	}
	others := j.otherSpellings(key, exists)
	if len(others) >= maxSpellings {
		return topology.Permanent(fmt.Errorf("the table already has %d other spellings of this key", maxSpellings))
	}
	j.spellings.Put(key.Key, append(others, key.Sub))
	return nil
}

// removeSpelling is called when a row no longer exists.
func (j *join[T, C, R, K, Out]) removeSpelling(key rowKey[K], exists func(rowKey[K]) bool) {
	if key.Sub == "" {
		return
	}
	if others := j.otherSpellings(key, exists); len(others) > 0 {
		j.spellings.Put(key.Key, others)
	} else {
		j.spellings.Delete(key.Key)
	}
}

func (j *join[T, C, R, K, Out]) otherSpellings(key rowKey[K], exists func(rowKey[K]) bool) []string {
	listed, _ := j.spellings.Get(key.Key)
	return slices.DeleteFunc(slices.Clone(listed), func(spelling string) bool {
		return spelling == key.Sub || !exists(rowKey[K]{Key: key.Key, Sub: spelling})
	})
}

// find returns a tuple with the row that matches it, among those that get returns.
func (j *join[T, C, R, K, Out]) find(in T, key rowKey[K], get func(rowKey[K]) (R, bool)) (Match[T, R], error) {
	matchOf := func(spelling string) Match[T, R] {
		row, ok := get(rowKey[K]{Key: key.Key, Sub: spelling})
		if !ok || j.where != nil && !j.where(in, row) {
			return Match[T, R]{Tuple: in}
		}
		return Match[T, R]{Tuple: in, Row: row, Found: true}
	}
	match := matchOf(key.Sub)
	if match.Found {
		return match, nil
	}
	if key.Sub != "" {
		match = matchOf("")
	}
	spellings, _ := j.spellings.Get(key.Key)
	for _, spelling := range spellings {
		other := matchOf(spelling)
		if other.Found && match.Found {
			return match, errors.New("its key matches several rows of the table, which spell that key differently")
		}
		if other.Found {
			match = other
		}
	}
	return match, nil
}

// finish emits a match. Its error is permanent.
func (j *join[T, C, R, K, Out]) finish(match Match[T, R], out *topology.Emitter[Out]) error {
	if !match.Found {
		j.misses.Add(1)
	}
	return topology.Permanent(j.emit(match, out))
}

func (j *join[T, C, R, K, Out]) open(task *topology.Task) { j.misses = task.Counter("table_misses") }
