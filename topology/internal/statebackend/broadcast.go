package statebackend

import (
	"context"
	"errors"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// Broadcast is a table of which every task has a copy. It is stored as a global table is: the first task writes it,
// and every task reads that share.
type Broadcast[K comparable, V any] struct {
	Table[K, V]
	// isReplica is set in every task but the first.
	isReplica bool
}

// Describe implements [Part].
func (b *Broadcast[K, V]) Describe() (*wirepb.Part, error) {
	spec, err := b.Table.Describe()
	if err == nil {
		spec.Global = true
	}
	return spec, err
}

// Restore implements [Part]. A replica always reads the store, since it does not know what the first task has written.
func (b *Broadcast[K, V]) Restore(ctx context.Context, owner Owner, stored *wirepb.Part) error {
	b.isReplica = owner.Task != 0
	previous, ok := owner.Previous.(*Broadcast[K, V])
	owner.Task, owner.Previous = 0, nil
	owner.Folder = nil // Broadcast state stays in memory.
	if ok && !b.isReplica {
		owner.Previous = &previous.Table
	}
	return b.Table.Restore(ctx, owner, stored)
}

// TakeOver implements [Undoable].
func (b *Broadcast[K, V]) TakeOver(previous Part) error {
	old := previous.(*Broadcast[K, V])
	b.isReplica = old.isReplica
	return b.Table.TakeOver(&old.Table)
}

// Freeze implements [Part]. A replica only forgets its changes.
func (b *Broadcast[K, V]) Freeze() {
	if !b.isReplica {
		b.Table.Freeze()
		return
	}
	b.sweep(sweptPerBarrier)
	b.changedBeforeBarrier = len(b.changed)+b.deleted > 0
	b.sinceBarrier = undoLog[K, V]{incomplete: true}
	b.epoch += 2
	b.changed = b.changed[:0]
	b.deletions, b.deleted = nil, 0
}

// Capture implements [Part].
func (b *Broadcast[K, V]) Capture() (Save, error) {
	if !b.isReplica {
		return b.Table.Capture()
	}
	return saveValues(b.owner, nil, 0), b.err
}

// MayChange reports whether the current call may change the table, and stops the topology if not. Any other call may
// not be made in all tasks, whose copies would then differ.
func (b *Broadcast[K, V]) MayChange() bool {
	if b.pages == nil {
		panic(usedBeforeRestore)
	}
	if b.owner.CurrentIsBroadcast() {
		return true
	}
	b.fail(errors.New("it is broadcast state, so it may change only for a tuple that came by the all grouping"))
	return false
}
