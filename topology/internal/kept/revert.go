package kept

import (
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// This file takes a table back to a checkpoint in memory, in time proportional to what has changed since.

// versions is what a table needs to go back to either of its last two checkpoints. A rollback
// may name either, since the later one may have been committed without this task hearing of it.
type versions[K comparable, V any] struct {
	// loaded is set until the first checkpoint after Restore is committed, and origin is what Restore was given.
	loaded bool
	origin *wirepb.Part
	// saved receives the chain of the last barrier once that is written.
	saved *atomic.Pointer[chain]
	// beforeBarrier has the changes from the table's chain to the last barrier, and sinceBarrier those after it.
	beforeBarrier, sinceBarrier undoLog[K, V]
}

// beginVersion comes at a barrier. The coordinator sends one only once the checkpoint before it is committed.
func (t *Table[K, V]) beginVersion() {
	if saved := t.savedChain(); saved != nil {
		t.chain, t.loaded, t.origin = *saved, false, nil
	}
	t.saved = new(atomic.Pointer[chain])
	t.beforeBarrier, t.sinceBarrier = t.sinceBarrier, t.beforeBarrier
	t.sinceBarrier.reset()
}

func (t *Table[K, V]) savedChain() *chain {
	if t.saved == nil {
		return nil
	}
	return t.saved.Load()
}

// logForRollback comes before an entry's first change after a barrier, or before its mutable value is lent.
func (t *Table[K, V]) logForRollback(slot uint32, e *entry[K, V]) {
	switch {
	case !t.mutable:
		t.sinceBarrier.add(t.undoEntryOf(slot, e), t.home.Calls.MaxLogBytes)
	case !t.hasCopy(slot):
		*t.copiedIn(slot) = t.epoch + 1
		t.logCopy(&t.sinceBarrier, slot, e)
	}
}

// hasCopy reports whether the log has had a copy of a mutable value since the barrier.
func (t *Table[K, V]) hasCopy(slot uint32) bool { return t.mutable && *t.copiedIn(slot) == t.epoch+1 }

func (t *Table[K, V]) copiedIn(slot uint32) *uint32 { return &t.copied[slot/pageSlots][slot%pageSlots] }

// revertTo reports whether the table could be made equal to a stored part. If not, the table is spoilt.
func (t *Table[K, V]) revertTo(stored *wirepb.Part) bool {
	logs := []*undoLog[K, V]{&t.sinceBarrier}
	switch saved := t.savedChain(); {
	case t.err != nil:
		return false
	case saved != nil && t.isShareOf(stored, saved.share):
		t.chain, t.loaded, t.origin = *saved, false, nil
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
	t.saved, t.capture = nil, capture{}
	t.changed, t.deletions, t.deleted = t.changed[:0], nil, 0
	t.epoch += 2 // no entry counts as changed any more
	return true
}

// revert undoes a log without counting that as a change, since the result is what the checkpoint has.
func (t *Table[K, V]) revert(log *undoLog[K, V]) bool {
	markStored := func(slot uint32) { t.at(slot).stored = true }
	return t.undo(log, undoSteps[K]{add: t.insert, remove: t.vacate, beforeSet: markStored})
}

// isShareOf reports whether a share that this task wrote is all that it would load from a stored part.
func (t *Table[K, V]) isShareOf(stored *wirepb.Part, share *wirepb.Share) bool {
	if stored == nil {
		return share == nil
	}
	spec := t.home.Spec
	sameForm := int(stored.Tasks) == t.home.Tasks && stored.KeyShape == spec.KeyShape &&
		stored.ValueShape == spec.ValueShape
	return sameForm && proto.Equal(ShareOf(stored, t.home.Task), share)
}

// ShareOf returns one task's share of a stored part, or nil.
func ShareOf(stored *wirepb.Part, task int) *wirepb.Share {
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
	*old = Table[K, V]{TTL: old.TTL, Layout: old.Layout}
	*t = moved
	t.listedInOpen = false
	return nil
}
