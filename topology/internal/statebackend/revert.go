package statebackend

import (
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// This file reverts a table to a checkpoint in memory, in time proportional to what has changed since.

// history is what a table needs in order to revert to either of its last two checkpoints. A rollback may name either,
// since the later one may have been committed without this task being notified.
type history[K comparable, V any] struct {
	// loaded is set until the first checkpoint after Restore is committed, and origin is what Restore was given.
	loaded bool
	origin *wirepb.Part
	// saved receives the chain of the last barrier once that is written.
	saved *atomic.Pointer[chain]
	// beforeBarrier has the changes from the table's chain to the last barrier, and sinceBarrier those after it.
	beforeBarrier, sinceBarrier undoLog[K, V]
	// unloggedBarriers is how many more barriers begin an interval without an undo log.
	unloggedBarriers int
}

// A table whose undo log has overflowed probably changes too fast for the next one as well. It keeps none for this many
// checkpoints, so as not to fill logs that it then discards. A rollback meanwhile loads it from the store.
const pauseAfterOverflow = 8

// rotateUndoLogs rotates the undo logs at a barrier. The coordinator sends a barrier only once the checkpoint before it
// is committed.
func (t *Table[K, V]) rotateUndoLogs() {
	if saved := t.savedChain(); saved != nil {
		t.commitChain(saved)
	}
	t.saved = new(atomic.Pointer[chain])
	t.beforeBarrier, t.sinceBarrier = t.sinceBarrier, t.beforeBarrier
	t.sinceBarrier.reset()
	if t.beforeBarrier.overflowed {
		t.unloggedBarriers = pauseAfterOverflow
	}
	if t.unloggedBarriers > 0 {
		t.unloggedBarriers--
		t.sinceBarrier = undoLog[K, V]{incomplete: true}
	}
}

// commitChain records that the checkpoint with this chain is committed.
func (t *Table[K, V]) commitChain(saved *chain) {
	t.chain = *saved
	t.loaded = false
	t.origin = nil
}

func (t *Table[K, V]) savedChain() *chain {
	if t.saved == nil {
		return nil
	}
	return t.saved.Load()
}

// logForRollback is called before an entry's first change after a barrier, and before the bolt gets a mutable value.
func (t *Table[K, V]) logForRollback(slot uint32, e *entry[K, V]) {
	switch {
	case t.disk != nil:
	case !t.mutable:
		t.sinceBarrier.add(t.undoEntryOf(slot, e), t.owner.Calls.MaxLogBytes)
	case !t.hasCopy(slot):
		*t.copiedIn(slot) = t.epoch + 1
		t.logCopy(&t.sinceBarrier, slot, e)
		// Loading the table would take little longer than decoding so many copies.
		if log := &t.sinceBarrier; len(log.encoded) > smallLogBytes && len(log.entries) > t.index.keys/4 {
			log.overflow()
		}
	}
}

// smallLogBytes is the size up to which an undo log is always worth its cost.
const smallLogBytes = 1 << 20

// hasCopy reports whether sinceBarrier has a copy of a mutable value.
func (t *Table[K, V]) hasCopy(slot uint32) bool { return t.mutable && *t.copiedIn(slot) == t.epoch+1 }

func (t *Table[K, V]) copiedIn(slot uint32) *uint32 { return &t.copied[slot/pageSlots][slot%pageSlots] }

// revertTo makes the table equal to a stored part, and reports whether it could. If not, the table must be reloaded.
func (t *Table[K, V]) revertTo(stored *wirepb.Part) bool {
	logs := []*undoLog[K, V]{&t.sinceBarrier}
	switch saved := t.savedChain(); {
	case t.err != nil, t.disk != nil:
		return false
	case saved != nil && t.isShareOf(stored, saved.share):
		t.commitChain(saved)
	case t.loaded && proto.Equal(stored, t.origin), !t.loaded && t.isShareOf(stored, t.chain.share):
		logs = append(logs, &t.beforeBarrier)
	default:
		return false
	}
	for _, log := range logs {
		if log.incomplete || !t.revert(log) {
			return false
		}
	}

	t.beforeBarrier.reset()
	t.sinceBarrier.reset()
	t.saved = nil
	t.capture = capture{}
	t.changed = t.changed[:0]
	t.deletions, t.deleted = nil, 0
	t.epoch += 2 // Now no entry counts as changed.
	return true
}

// revert applies an undo log without marking entries as changed, since the result is what the checkpoint has.
func (t *Table[K, V]) revert(log *undoLog[K, V]) bool {
	markStored := func(slot uint32) { t.at(slot).stored = true }
	return t.undo(log, undoSteps[K]{add: t.insert, remove: t.freeSlot, beforeSet: markStored})
}

// isShareOf reports whether share, which this task wrote, is exactly what the task would load from a stored part.
func (t *Table[K, V]) isShareOf(stored *wirepb.Part, share *wirepb.Share) bool {
	if stored == nil {
		return share == nil
	}
	spec := t.owner.Spec
	sameForm := int(stored.Tasks) == t.owner.Tasks && stored.KeyShape == spec.KeyShape &&
		stored.ValueShape == spec.ValueShape
	return sameForm && proto.Equal(shareOf(stored, t.owner.Task), share)
}

// shareOf returns one task's share of a stored part, or nil.
func shareOf(stored *wirepb.Part, task int) *wirepb.Share {
	for _, share := range stored.GetShares() {
		if int(share.Task) == task {
			return share
		}
	}
	return nil
}

// TakeOver implements [Undoable].
func (t *Table[K, V]) TakeOver(previous Part) error {
	old := previous.(*Table[K, V])
	moved := *old
	moved.Timers, moved.queue = t.Timers, nil
	*old = Table[K, V]{TTL: old.TTL, Layout: old.Layout}
	*t = moved
	t.listedInOpen = false
	return nil
}
