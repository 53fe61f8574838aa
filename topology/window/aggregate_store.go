package window

import (
	"maps"

	"github.com/gale-stream/gale/topology/state"
)

// Store keeps those parts of one task's accumulators that are too large for one state value. An accumulator refers to
// them, and Merge copies the references, so a stored part must never change.
type Store[In, A any] interface {
	// State lists the store's keyed state.
	State() state.Parts
	// Add replaces the aggregate's Add.
	Add(into *A, in In)
	// Load returns what to emit for an accumulator, which it must not change.
	Load(A) A
	// Retain is called for a merged accumulator that is kept beside those from which it was merged.
	Retain(A)
	// Release is called for an accumulator that is deleted, unless another takes its place by Merge. It deletes the
	// parts to which no other accumulator refers.
	Release(A)
}

// openStore returns a new store, or nil if the aggregate has none. It makes the aggregate add to that store.
func (a *Aggregate[In, A]) openStore() Store[In, A] {
	if a.NewStore == nil {
		return nil
	}
	store := a.NewStore()
	a.Add = store.Add
	return store
}

func withStoreParts[In, A any](parts state.Parts, store Store[In, A]) state.Parts {
	if store != nil {
		maps.Copy(parts, store.State())
	}
	return parts
}

func loaded[In, A any](store Store[In, A], value A) A {
	if store == nil {
		return value
	}
	return store.Load(value)
}

func release[In, A any](store Store[In, A], value A) {
	if store != nil {
		store.Release(value)
	}
}
