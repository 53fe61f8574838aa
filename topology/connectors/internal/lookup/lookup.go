// Package lookup is what lookup bolts share: the cache, what a miss does, and where the result goes.
package lookup

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// Policy is the part of a lookup bolt's options that all have.
type Policy struct {
	// As is the field for the result. If it is empty, the result must be a tuple, whose fields are added.
	As string
	// OnMiss is pass, drop or fail.
	OnMiss string
	// CacheSize is zero for no cache. Misses are cached too.
	CacheSize int
	CacheTTL  time.Duration
}

// ErrNullKey from a store's Key makes the tuple a miss, since null matches nothing.
var ErrNullKey = errors.New("the key is null")

// Store finds values. It must stay the same for the life of a [Lookup].
type Store interface {
	// Key returns a text that is equal for two tuples if they look up the same thing. An error fails the tuple for good.
	Key(tuple.Tuple) (string, error)
	// Fetch is given one tuple for each key, and the keys. It returns a value for each, which is nil for a miss.
	// Its error is that of a sink's Write: an outage, or topology.RecordErrors beside the values.
	Fetch(ctx context.Context, keys []string, tuples []tuple.Tuple) ([]any, error)
}

// Lookup has the Process of a topology.BatchBolt. It belongs to one task.
type Lookup struct {
	policy       Policy
	store        Store
	cache        *simplelru.LRU[string, entry]
	cachedBytes  int
	hits, misses topology.Counter
	// Missing has the fields that are added to a tuple which passes on a miss, if there is no As.
	Missing []string
}

type entry struct {
	value any
	until time.Time
	bytes int
}

// cacheBytes bounds a task's cache, whatever the number of its entries.
const cacheBytes = 64 << 20

// New returns the lookup of a task that is opening.
func New(task *topology.Task, policy Policy, store Store) *Lookup {
	l := &Lookup{policy: policy, store: store}
	if policy.CacheSize > 0 {
		l.cache, _ = simplelru.NewLRU(policy.CacheSize, func(_ string, e entry) { l.cachedBytes -= e.bytes }) // it fails only for no size
		l.hits, l.misses = task.Counter("cache_hits"), task.Counter("cache_misses")
	}
	return l
}

// Process looks up a batch with one fetch, and emits in order.
func (l *Lookup) Process(ctx context.Context, records []tuple.Tuple, emit func(int, tuple.Tuple)) error {
	failed, values, now := topology.RecordErrors{}, make([]any, len(records)), time.Now()
	var keys []string
	var askers []tuple.Tuple
	waiting := map[string][]int{}
	for i, t := range records {
		key, err := l.store.Key(t)
		if errors.Is(err, ErrNullKey) {
			continue
		}
		if err != nil {
			failed[i] = topology.Permanent(err)
		} else if e, ok := l.cached(key, now); ok {
			values[i] = e.value
		} else if waiting[key] = append(waiting[key], i); len(waiting[key]) == 1 {
			keys, askers = append(keys, key), append(askers, t)
		}
	}
	if len(keys) > 0 {
		fetched, err := l.store.Fetch(ctx, keys, askers)
		byKey, partial := errors.AsType[topology.RecordErrors](err)
		if err != nil && !partial {
			return err
		}
		for k, key := range keys {
			if byKey[k] == nil {
				l.remember(key, fetched[k], now)
			}
			for _, i := range waiting[key] {
				if values[i] = fetched[k]; byKey[k] != nil {
					failed[i] = byKey[k]
				}
			}
		}
	}
	for i, t := range records {
		switch {
		case failed[i] != nil, values[i] == nil && l.policy.OnMiss == "drop":
		case values[i] == nil && l.policy.OnMiss == "fail":
			failed[i] = topology.Permanent(errors.New("the lookup found nothing, and on_miss is fail"))
		default:
			emit(i, l.join(t, values[i]))
		}
	}
	if len(failed) > 0 {
		return failed
	}
	return nil
}

func (l *Lookup) cached(key string, now time.Time) (e entry, ok bool) {
	if l.cache == nil {
		return e, false
	}
	if e, ok = l.cache.Get(key); ok && now.Before(e.until) {
		l.hits.Add(1)
		return e, true
	}
	l.misses.Add(1)
	return e, false
}

func (l *Lookup) remember(key string, value any, now time.Time) {
	if l.cache == nil {
		return
	}
	fields, ok := value.(tuple.Tuple)
	if !ok {
		fields = tuple.Tuple{{Value: value}}
	}
	e := entry{value, now.Add(l.policy.CacheTTL), len(key) + fields.Footprint()}
	l.cache.Remove(key)
	l.cache.Add(key, e)
	for l.cachedBytes += e.bytes; l.cachedBytes > cacheBytes; {
		l.cache.RemoveOldest()
	}
}

func (l *Lookup) join(t tuple.Tuple, value any) tuple.Tuple {
	fields, isTuple := value.(tuple.Tuple)
	if l.policy.As != "" {
		if isTuple {
			value = fields.Map()
		}
		return t.With(l.policy.As, value)
	}
	joined := slices.Grow(slices.Clone(t), max(len(fields), len(l.Missing)))
	for _, f := range fields {
		if i := joined.Index(f.Name); i >= 0 {
			joined[i] = f
		} else {
			joined = append(joined, f)
		}
	}
	for _, name := range l.Missing {
		if joined.Index(name) < 0 {
			joined = append(joined, tuple.Field{Name: name})
		}
	}
	return joined
}
