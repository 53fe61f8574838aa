package statebackend

import (
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
)

// pageSlots is how many entries are allocated at a time. A table grows by pages, so it never copies its entries.
const pageSlots = 256

// Table is keyed state. Its entries are in numbered slots, which a capture can iterate over while they change.
// state.Map documents the exported fields and methods.
type Table[K comparable, V any] struct {
	TTL     time.Duration
	Layout  string
	Regroup bool
	// Timers is zero unless the keys have timers. They have a queue once the instance is open.
	Timers TimerSpec[K, V]
	queue  *timerQueue[K]

	index index
	pages []*[pageSlots]entry[K, V]
	// expires has each slot's expiry time in Unix milliseconds, if there is a TTL.
	expires []*[pageSlots]int64
	// slots counts the slots that have ever been used, and free lists those that are now empty.
	slots uint32
	free  []uint32
	// recent is the slot that was last found, so that Get and then Put cost one lookup.
	recent uint32
	// firing is the slot, plus one, whose timer is firing. Its key then needs no lookup.
	firing uint32
	// swept is the slot that was last checked for expiry.
	swept uint32

	// epoch grows by two at each barrier. An entry with version epoch+1 has changed since, and its slot is in changed.
	epoch   uint32
	changed []uint32
	// deletions has a record for each stored key that was deleted since the barrier, and deleted counts them.
	deletions []byte
	deleted   int
	// changedBeforeBarrier is set if the checkpoint of the last barrier has changes.
	changedBeforeBarrier bool
	// absentSince has the latest version of the stored keys that were deleted or evicted, by the key's hash. It is nil
	// before the first.
	absentSince *[absenceBuckets]uint32

	// disk is nil while all keys are in memory.
	disk *disk[K]
	// maxCached, if set, is the most keys that may be in memory.
	maxCached int
	// pressure has the latest measurement of the heap, and seenPressure the last one that the table has acted on.
	pressure     *atomic.Pointer[statedisk.Pressure]
	seenPressure *statedisk.Pressure
	// listings counts the running loops over the slots.
	listings int
	// These are passed by reference, and would otherwise be allocated each time.
	scratchKey    K
	scratchRecord statedisk.Record

	owner  Owner
	keys   keyType[K]
	values *serialization.Codec[V]
	capture
	// chain belongs to the last checkpoint that is known to be committed.
	chain chain
	err   error

	// mutable is set if values can be changed in place, so that an undo log needs copies of them.
	mutable bool
	// copied is used if mutable is set. It has epoch+1 for each slot whose value is copied in sinceBarrier.
	copied []*[pageSlots]uint32
	// listedInOpen is set if the instance called All during Open, and so may have kept references to the values.
	listedInOpen bool
	history[K, V]

	// sinceCall is the undo log of the call with the number callSerial.
	sinceCall  undoLog[K, V]
	callSerial uint64
	// copyCredit is how many more bytes may be copied in the mode CopySmall.
	copyCredit int
	// Most calls make one Put. Until a call does more, its undo log is only the slot plus one, and the old value.
	onlyPut      uint32
	onlyPutValue V

	_ cpu.CacheLinePad
}

type entry[K comparable, V any] struct {
	key   K
	value V
	// version is the table's epoch+1 when the entry changes, and its epoch when the entry is encoded.
	version uint32
	group   uint16
	// live is false in an empty slot.
	live bool
	// stored is set if a blob or the disk has a record of the key, so that deleting it needs a record too.
	stored bool
}

func (t *Table[K, V]) at(slot uint32) *entry[K, V] { return &t.pages[slot/pageSlots][slot%pageSlots] }

func (t *Table[K, V]) expiry(slot uint32) *int64 { return &t.expires[slot/pageSlots][slot%pageSlots] }

func (t *Table[K, V]) expired(slot uint32) bool {
	return t.TTL > 0 && *t.expiry(slot) <= time.Now().UnixMilli()
}

// Get returns a key's value.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	if t.isQueried() {
		return t.readForQuery(key)
	}
	slot, _, ok := t.find(key)
	if !ok || t.TTL > 0 && t.expired(slot) {
		return value, false
	}
	e := t.at(slot)
	t.recent = slot
	if t.mutable {
		t.beforeMutableAccess(slot, e)
	}
	return e.value, true
}

// Peek returns a key's value, which the caller must not change.
func (t *Table[K, V]) Peek(key K) (value V, ok bool) {
	if t.isQueried() {
		return t.readForQuery(key)
	}
	slot, _, ok := t.find(key)
	if !ok || t.TTL > 0 && t.expired(slot) {
		return value, false
	}
	return t.at(slot).value, true
}

// beforeMutableAccess is called before the bolt gets a mutable value, which it may change in place.
func (t *Table[K, V]) beforeMutableAccess(slot uint32, e *entry[K, V]) {
	if t.isPending(e.version) {
		t.encode(slot, e)
	}
	if e.version != t.epoch+1 {
		t.logForRollback(slot, e)
	}
	if t.owner.Calls.Active {
		t.copyForCall(slot, e)
	}
}

// Put sets a key's value.
func (t *Table[K, V]) Put(key K, value V) {
	if t.pages == nil {
		panic(usedBeforeRestore)
	}
	calls := t.owner.Calls
	calls.Changes++

	slot := t.recent
	e := t.at(slot)
	if !e.live || e.key != key {
		found, hash, ok := t.find(key)
		if !ok {
			t.putNew(key, hash, value)
			return
		}
		slot, e = found, t.at(found)
	}

	if t.mutable {
		t.checkAliasing(slot, e, value)
	}
	switch {
	case !calls.Active:
	case t.callSerial != calls.Serial && t.TTL == 0 && !t.mutable:
		t.callSerial = calls.Serial
		t.onlyPut, t.onlyPutValue = slot+1, e.value
	default:
		t.callLog().add(t.undoEntryOf(slot, e), calls.MaxLogBytes)
	}
	if e.version != t.epoch+1 {
		t.markChanged(slot, e)
	}

	e.value = value
	if t.TTL > 0 {
		*t.expiry(slot) = t.expiryFromNow()
	}
	if t.queue != nil {
		t.schedule(slot)
	}
}

// checkAliasing invalidates the undo logs that have no copy of a value which may already have been changed in place.
func (t *Table[K, V]) checkAliasing(slot uint32, e *entry[K, V], value V) {
	rollbackLacksCopy := t.disk == nil && e.version != t.epoch+1 && !t.hasCopy(slot)
	callLacksCopy := t.owner.Calls.Active && !t.callLog().incomplete && !t.sinceCall.hasCopies
	if (rollbackLacksCopy || callLacksCopy) && t.mayBeAliased(&e.value, &value) {
		t.sinceBarrier.incomplete = t.sinceBarrier.incomplete || rollbackLacksCopy
		t.sinceCall.incomplete = t.sinceCall.incomplete || callLacksCopy
	}
}

// markChanged is called before a live entry changes. It encodes the old value first if the checkpoint needs that.
func (t *Table[K, V]) markChanged(slot uint32, e *entry[K, V]) {
	if e.version == t.epoch+1 {
		return
	}
	if t.isPending(e.version) {
		t.encode(slot, e)
	}
	t.logForRollback(slot, e)
	e.version = t.epoch + 1
	t.noteChange(slot)
}

func (t *Table[K, V]) expiryFromNow() int64 {
	return time.Now().Add(t.TTL + time.Millisecond - 1).UnixMilli()
}

// putNew adds a key. It stops the topology if the key is not in its tuple's key group, since a rescale would then
// separate the key from its tuples.
func (t *Table[K, V]) putNew(key K, hash uint64, value V) {
	group := t.groupOf(key)
	if !t.owner.Spec.Global {
		tupleGroup, hasTuple := t.owner.CurrentKeyGroup()
		if hasTuple && tupleGroup != group || serialization.GroupOwner(group, t.owner.Tasks) != t.owner.Task {
			t.fail(fmt.Errorf("a new key must equal the fields by which its tuple was grouped, and this %T does not",
				key))
			return
		}
	}

	t.sweep(2)
	t.makeRoom()
	key = t.keys.detach(key)
	if calls := t.owner.Calls; calls.Active {
		t.callLog().add(undoEntry[K, V]{key: key}, calls.MaxLogBytes)
	}
	slot := t.create(key, hash, group)
	t.at(slot).value = value
	if t.TTL > 0 {
		*t.expiry(slot) = t.expiryFromNow()
	}
	if t.queue != nil {
		t.schedule(slot)
	}
}

// create inserts a key, and records that as a change since the barrier.
func (t *Table[K, V]) create(key K, hash uint64, group int) (slot uint32) {
	t.sinceBarrier.add(undoEntry[K, V]{key: key}, t.owner.Calls.MaxLogBytes)
	slot = t.insert(key, hash, group)
	if e := t.at(slot); e.version != t.epoch+1 {
		e.version = t.epoch + 1
		t.noteChange(slot)
	}
	if d := t.disk; d != nil {
		d.count(group, 1)
		d.hasAbsent = false
		d.slot(slot).used = false
	}
	return slot
}

// fail stops the topology at the table's first error.
func (t *Table[K, V]) fail(err error) {
	if t.err == nil {
		t.err = fmt.Errorf("state %q: %w", t.owner.Spec.Name, err)
		t.owner.Stop(t.err)
	}
}

// insert gives a key a slot, without recording a change.
func (t *Table[K, V]) insert(key K, hash uint64, group int) (slot uint32) {
	for len(t.free) > 0 && t.free[len(t.free)-1] >= t.slots { // The cache has shrunk.
		t.free = t.free[:len(t.free)-1]
	}
	if last := len(t.free) - 1; last >= 0 {
		slot = t.free[last]
		t.free = t.free[:last]
	} else {
		slot = t.slots
		t.slots++
		if int(slot/pageSlots) == len(t.pages) {
			t.addPage()
		}
	}

	e := t.at(slot)
	e.key = key
	e.version = max(e.version, t.epoch)
	e.group = uint16(group)
	e.live = true
	t.index.add(hash, slot)
	return slot
}

func (t *Table[K, V]) addPage() {
	t.pages = append(t.pages, new([pageSlots]entry[K, V]))
	if t.TTL > 0 {
		t.expires = append(t.expires, new([pageSlots]int64))
	}
	if t.mutable {
		t.copied = append(t.copied, new([pageSlots]uint32))
	}
}

// Delete removes a key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	slot, _, ok := t.find(key)
	if !ok {
		return
	}
	calls := t.owner.Calls
	calls.Changes++
	if calls.Active {
		t.callLog().add(t.undoEntryOf(slot, t.at(slot)), calls.MaxLogBytes)
	}
	t.remove(slot)
}

// remove deletes an entry, and records that as a change since the barrier.
func (t *Table[K, V]) remove(slot uint32) {
	e := t.at(slot)
	if t.isPending(e.version) {
		t.encode(slot, e)
	}
	if e.version != t.epoch+1 {
		t.logForRollback(slot, e)
	}
	if e.stored || t.disk != nil && t.disk.hasUnwritten { // An unwritten key may be in the last checkpoint.
		t.recordAbsence(e.key, t.epoch+1)
	}
	switch d := t.disk; {
	case d != nil:
		d.count(int(e.group), -1)
		t.deleted++
		if e.stored {
			d.store.Delete(int(e.group), t.encodeKey(&e.key), d.slot(slot).storedDue)
		}
	case e.stored:
		r := checkpoint.Record{Group: int(e.group), Key: t.encodeKey(&e.key), Deleted: true}
		t.deletions = r.Append(t.deletions)
		t.deleted++
	}
	t.freeSlot(slot)
}

// freeSlot empties a slot without recording a change. The slot keeps its version, so keys that come and go between two
// barriers do not make t.changed grow.
func (t *Table[K, V]) freeSlot(slot uint32) {
	e := t.at(slot)
	t.index.remove(t.hash(e.key), slot)
	*e = entry[K, V]{version: e.version}
	t.free = append(t.free, slot)
}

// sweep checks the given number of slots, continuing where it last stopped, and removes the entries that have expired.
func (t *Table[K, V]) sweep(slots uint32) {
	if t.TTL <= 0 {
		return
	}
	now := time.Now().UnixMilli()
	for range min(slots, t.slots) {
		t.swept = (t.swept + 1) % t.slots
		if t.at(t.swept).live && *t.expiry(t.swept) <= now {
			t.remove(t.swept)
		}
	}
	if t.disk != nil {
		t.sweepDisk(min(int(slots), sweptOnDiskPerBarrier))
	}
}

// Len counts the keys, including those that have expired and are not yet removed.
func (t *Table[K, V]) Len() int {
	if t.disk != nil {
		return t.disk.keys
	}
	return t.index.keys
}
