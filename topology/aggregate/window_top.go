package aggregate

import (
	"cmp"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/window"
)

// Place is one of the best results of a window. The best has the rank 1.
type Place[K comparable, A any] struct {
	Start time.Time `json:"window_start"`
	End   time.Time `json:"window_end"`
	Rank  int       `json:"rank"`
	Key   K         `json:"key"`
	Value A         `json:"value"`
}

// AddWindowTop adds a bolt that keeps the n keys with the greatest values in each of the event-time windows of
// window.AddUpdating. Of equal values, that of the lesser key is better. The watermark frees each window's state.
//
// For another order, use [AddUpdatingTop].
func AddWindowTop[K, A cmp.Ordered](
	b *topology.Builder, name string, n int, results topology.Stream[change.Row[window.Result[K, A]]],
) *topology.Component[change.Row[Place[K, A]]] {
	type result = window.Result[K, A]
	compare := func(a, b result) int {
		return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Key, b.Key), a.Start.Compare(b.Start))
	}
	checkTop(b, name, n, compare)
	options := Options[result, windowEnd]{
		Key:   func(r result) windowEnd { return windowEnd(r.End.UnixNano()) },
		Until: func(end windowEnd) time.Time { return time.Unix(0, int64(end)-1) },
	}
	d := running.Definition[
		change.Row[result], windowEnd, multiset.Root[result], change.Row[result], result, change.Row[Place[K, A]],
	]{
		Options: options.running(),
		NewTable: func() running.Table[windowEnd, multiset.Root[result], change.Row[result], result] {
			return &running.Ranking[windowEnd, result]{N: n, Compare: compare}
		},
		Read:   options.readChange,
		Equal:  func(a, b result) bool { return compare(a, b) == 0 },
		Answer: func(_ windowEnd, rows []result) any { return rows },
		Output: func(kind change.Kind, _ windowEnd, index int, r result) change.Row[Place[K, A]] {
			place := Place[K, A]{Start: r.Start, End: r.End, Rank: index + 1, Key: r.Key, Value: r.Value}
			return change.Row[Place[K, A]]{Kind: kind, Value: place}
		},
	}
	c := d.Add(b, name, results.Fields("Value.End"))
	c.DeclareUpdates(d.Updates("Value.End", "Value.Rank"))
	return c
}

// windowEnd is a time in Unix nanoseconds, since a key in state cannot be a time.Time.
type windowEnd int64

var timeKey, _ = serialization.NewKey[time.Time]() // A time can always be a key.

// KeyHash returns the hash that a grouping gives the time.
func (e windowEnd) KeyHash() uint64 {
	hash, _ := timeKey.Hash(new(time.Unix(0, int64(e))))
	return hash
}
