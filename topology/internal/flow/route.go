package flow

import (
	"fmt"
	"math/bits"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
)

// Kind is a way of choosing a tuple's receivers.
type Kind uint8

// The groupings.
const (
	Shuffle Kind = iota
	LocalOrShuffle
	None
	Fields
	PartialKey
	All
	Global
	Direct
	Custom
)

func (k Kind) String() string {
	return [...]string{"shuffle", "local-or-shuffle", "none", "fields", "partial-key", "all", "global", "direct", "custom"}[k]
}

// Grouping is a Kind with what it needs.
type Grouping[T any] struct {
	Kind       Kind
	Key        *serialization.Key[T]
	NewChooser func(tasks int) func(T) []int
}

// route is one task's end of one edge.
type route[T any] struct {
	Grouping[T]
	lanes     []lane[T]
	firstTask int

	turn   int
	sent   []uint64
	choose func(T) []int
}

func newRoute[T any](g Grouping[T], edge *driver.Edge, lanes []driver.Lane, sender int) route[T] {
	r := route[T]{Grouping: g, firstTask: edge.To.FirstTask}
	switch g.Kind {
	case LocalOrShuffle, None:
		lanes = preferLocal(lanes)
	case Global:
		lanes = lanes[:1]
	case PartialKey:
		r.sent = make([]uint64, len(lanes))
	}
	for _, to := range lanes {
		r.lanes = append(r.lanes, lane[T]{to: to, encoded: to.Encoded()})
	}
	r.turn = sender % len(lanes) // senders start apart, so that a few tuples from each still spread
	return r
}

func preferLocal(lanes []driver.Lane) []driver.Lane {
	var local []driver.Lane
	for _, l := range lanes {
		if l.Local() {
			local = append(local, l)
		}
	}
	if len(local) == 0 {
		return lanes
	}
	return local
}

// lighterOfTwo gives a key two tasks and picks the one that this sender has used less.
func (r *route[T]) lighterOfTwo(hash uint64) int {
	n := uint64(len(r.lanes))
	pick := hash % n
	offset, _ := bits.Mul64(hash, n-1)
	if other := (pick + 1 + offset) % n; r.sent[other] < r.sent[pick] {
		pick = other
	}
	r.sent[pick]++
	return int(pick)
}

func (r *route[T]) chosen(v T) ([]int, error) {
	if r.choose == nil { // made here so that a panic in it is a supervised one
		r.choose = r.NewChooser(len(r.lanes))
	}
	picks := r.choose(v)
	for _, i := range picks {
		if i < 0 || i >= len(r.lanes) {
			return nil, fmt.Errorf("the custom grouping chose index %d of %d tasks", i, len(r.lanes))
		}
	}
	return picks, nil
}
