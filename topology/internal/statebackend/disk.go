package statebackend

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/statedisk"
)

// This file connects a table to its store on disk. The table's entries are then a write-back cache: a key is read when
// it is used, and written when it is evicted or a checkpoint needs it.

// disk is what a table has once its keys no longer all fit in memory.
type disk[K comparable] struct {
	store  *statedisk.Store
	groups statedisk.Groups
	// keysIn counts the keys of each of the groups, cached or not, and keys is their sum.
	keysIn []uint64
	keys   int

	// limit is the most slots that the cache may have, and hand is where eviction continues.
	limit, hand uint32
	slots       []*[pageSlots]cachedSlot
	// absent is the last key that the store did not have, so that Get and then Put cost one read.
	absent       K
	hasAbsent    bool
	hits, misses uint64

	// hasUnwritten is set while an entry may be missing from the store without counting as changed.
	hasUnwritten bool
	// changedOverflowed is set if the table's list of changed slots is incomplete.
	changedOverflowed bool
	// timersUnindexed is set if a record may lack its due time, or have another than the program computes.
	timersUnindexed bool
	// timersRebuilt is set once the instance has checked the due time of every record.
	timersRebuilt bool
	// sweepFrom is where the search for expired records continues, and sweepCredit how many it may check.
	sweepFrom   []byte
	sweepCredit int

	// frozen is the checkpoint that is being captured, or nil.
	frozen *frozenDisk
}

// cachedSlot is what the cache knows about one of the table's slots.
type cachedSlot struct {
	// storedDue is the due time in the key's record. It is valid if the entry is stored.
	storedDue int64
	// used is set when the key is used, and cleared when eviction passes it over.
	used bool
}

type frozenDisk struct {
	keysIn          []uint64
	keys            int
	timersUnindexed bool
	// snapshot is nil until all pending entries are written.
	snapshot *statedisk.Snapshot
}

func (d *disk[K]) slot(slot uint32) *cachedSlot {
	for int(slot/pageSlots) >= len(d.slots) {
		d.slots = append(d.slots, new([pageSlots]cachedSlot))
	}
	return &d.slots[slot/pageSlots][slot%pageSlots]
}

// count records that a key group has gained or lost a key.
func (d *disk[K]) count(group, change int) {
	d.keysIn[group-d.groups.First] += uint64(change)
	d.keys += change
}

// diskSpec describes the table's store.
func (t *Table[K, V]) diskSpec() statedisk.Spec {
	o := t.owner
	spec := statedisk.SpecOf(o.Spec, o.Task, o.Tasks)
	spec.Blobs, spec.OnDiskFull, spec.OnFailure = o.Blobs, o.PauseSpouts, o.DiskFailed
	return spec
}

// openDisk gives the table a store with what the shares have of its key groups, and makes its entries the cache.
func (t *Table[K, V]) openDisk(ctx context.Context, shares []*wirepb.Share) error {
	spec := t.diskSpec()
	store, keysIn, err := t.owner.Folder.Open(ctx, spec, shares)
	if err != nil {
		return err
	}
	d := &disk[K]{store: store, groups: spec.Groups, keysIn: keysIn, hasUnwritten: t.index.keys > 0}
	d.limit = t.initialLimit()
	for _, keys := range keysIn {
		d.keys += int(keys)
	}
	for slot := range t.slots {
		if e := t.at(slot); e.live {
			e.stored = false
			d.count(int(e.group), 1)
		}
	}

	t.disk = d
	t.chain = chain{}
	t.deletions = nil
	// A rollback reopens the store's files, which is quick, and so needs no undo logs.
	t.history = history[K, V]{sinceBarrier: undoLog[K, V]{incomplete: true}}
	return nil
}

// mustRead ends the current call if the store has failed, since the bolt must not take that for a missing key. The
// store has already asked for a rollback.
func (t *Table[K, V]) mustRead(err error) {
	if err != nil {
		panic(fmt.Errorf("state %q: %w", t.owner.Spec.Name, err))
	}
}

func (t *Table[K, V]) diskHasFailed() bool { return t.disk != nil && t.disk.store.Err() != nil }

func (t *Table[K, V]) groupOf(key K) int {
	if t.owner.Spec.Global {
		return 0
	}
	return serialization.KeyGroup(t.keys.hash(key))
}

// fetch reads a key that is not cached, and returns its slot if the store has it.
func (t *Table[K, V]) fetch(key K, hash uint64) (slot uint32, ok bool) {
	d := t.disk
	if d.keys == t.index.keys || d.hasAbsent && d.absent == key {
		return 0, false
	}
	d.misses++
	t.scratchKey = key
	r, found, err := d.store.Get(t.groupOf(key), t.encodeKey(&t.scratchKey))
	t.mustRead(err)
	if !found {
		d.absent, d.hasAbsent = key, true
		return 0, false
	}
	t.makeRoom()
	return t.admit(t.keys.detach(key), hash, &r), true
}

// admit puts a record of the store into the cache.
func (t *Table[K, V]) admit(key K, hash uint64, r *statedisk.Record) (slot uint32) {
	slot = t.insert(key, hash, r.Group)
	e := t.at(slot)
	e.stored = true
	*t.disk.slot(slot) = cachedSlot{storedDue: r.Due}
	if t.TTL > 0 {
		*t.expiry(slot) = r.Expires
	}
	t.mustDecode(t.values.Decode(r.Value, &e.value, nil))
	if t.queue != nil {
		t.schedule(slot)
		t.checkStoredDue(e, r.Due)
	}
	return slot
}

// mustDecode stops the topology if a record that has passed its checksum cannot be decoded.
func (t *Table[K, V]) mustDecode(err error) {
	if err != nil {
		t.fail(fmt.Errorf("a stored key or value cannot be read: %w", err))
		panic(t.err)
	}
}

func (t *Table[K, V]) decodeKey(r *statedisk.Record) K {
	t.mustDecode(t.keys.codec.Decode(r.Key, &t.scratchKey, nil))
	return t.scratchKey
}

// write stores an entry with the given method of the store.
func (t *Table[K, V]) write(slot uint32, e *entry[K, V], set func(*statedisk.Store, *statedisk.Record, int64)) {
	d := t.disk
	r := &t.scratchRecord
	*r = statedisk.Record{Group: int(e.group), Key: t.encodeKey(&e.key), Value: t.encodeValue(e), Due: Never}
	if t.TTL > 0 {
		r.Expires = *t.expiry(slot)
	}
	if t.queue != nil {
		r.Due = t.Timers.Due(e.key, &e.value)
	} else { // The table has no timers, or the instance that knows their times is not open yet.
		d.timersUnindexed = true
		if d.frozen != nil {
			d.frozen.timersUnindexed = true
		}
	}

	storedDue := int64(Never)
	if e.stored {
		storedDue = d.slot(slot).storedDue
	}
	set(d.store, r, storedDue)
	e.stored = true
	d.slot(slot).storedDue = r.Due
}

// freezeDisk begins a checkpoint of the store. The entries that it lacks become pending.
func (t *Table[K, V]) freezeDisk() {
	d := t.disk
	d.store.Freeze(d.keys)
	d.frozen = &frozenDisk{keysIn: slices.Clone(d.keysIn), keys: d.keys, timersUnindexed: d.timersUnindexed}
	t.markPending(d.hasUnwritten, d.hasUnwritten || d.changedOverflowed)
	d.hasUnwritten, d.changedOverflowed = false, false
}

// takeSnapshot is called when no entry is pending any more.
func (t *Table[K, V]) takeSnapshot() {
	if frozen := t.disk.frozen; frozen.snapshot == nil {
		t.pendingSpan = 0
		frozen.snapshot = t.disk.store.Snapshot()
	}
}

// saveDisk ends a capture of the store.
func (t *Table[K, V]) saveDisk() Save {
	t.takeSnapshot()
	frozen, task, hasExpiry := t.disk.frozen, t.owner.Task, t.TTL > 0
	t.disk.frozen = nil
	return func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error) {
		share, err := frozen.snapshot.Save(ctx, checkpoint, frozen.keysIn)
		if share == nil {
			return nil, err
		}
		share.Task = uint32(task)
		share.Keys, share.Records = uint64(frozen.keys), uint64(frozen.keys)
		share.HasExpiry, share.TimersIndexed = hasExpiry, !frozen.timersUnindexed
		return share, nil
	}
}

// eachKeyOnDisk calls visit with every key, cached or not, until it returns false. visit may change the table.
func (t *Table[K, V]) eachKeyOnDisk(visit func(K) bool) {
	d := t.disk
	for slot := range t.slots { // The store must know every key.
		if e := t.at(slot); e.live && !e.stored {
			t.writeBack(slot, e)
			t.limitHeldWrites()
		}
	}

	var keys []K
	for position, more := []byte(nil), true; more; more = position != nil {
		t.makeRoomFor(scanSlots)
		records, next, err := d.store.Scan(position)
		t.mustRead(err)
		keys, position = keys[:0], next
		// Caching the records saves a read for each. Nothing is evicted meanwhile, so none can be out of date.
		for i := range records {
			key := t.decodeKey(&records[i])
			if _, hash, isCached := t.findCached(key); !isCached {
				t.admit(key, hash, &records[i])
			}
			keys = append(keys, key)
		}
		for _, key := range keys {
			if !visit(key) {
				return
			}
		}
	}
}

// scanSlots is about how many records one scan of the store returns.
const scanSlots = 256

// sweepDisk checks about the given number of records, continuing where it last stopped, and deletes those that have
// expired.
func (t *Table[K, V]) sweepDisk(count int) {
	d := t.disk
	d.sweepCredit += count
	if d.keys == t.index.keys {
		d.sweepCredit = 0
	}
	for d.sweepCredit >= scanSlots {
		d.sweepCredit -= scanSlots
		records, next, err := d.store.Scan(d.sweepFrom)
		if err != nil {
			return // The store has asked for a rollback.
		}
		now := time.Now().UnixMilli()
		for i := range records {
			r := &records[i]
			if r.Expires > now {
				continue
			}
			if _, _, isCached := t.findCached(t.decodeKey(r)); !isCached {
				d.store.Delete(r.Group, r.Key, r.Due)
				d.count(r.Group, -1)
			}
		}
		if d.sweepFrom = next; next == nil {
			d.sweepCredit = 0
		}
	}
}
