package statebackend

import (
	"math"
	"time"
	"unsafe"

	"github.com/gale-stream/gale/topology/statedisk"
)

// This file decides how many keys a table keeps in memory, and evicts the others.
//
// After each garbage collection, every table compares the live heap with the process's budget, and scales its limit by
// that ratio. So the tables share the memory in proportion to their use of it, whatever their values' true size.

const (
	// minCacheBytes is the estimated size below which a table neither moves to disk nor shrinks.
	minCacheBytes = 1 << 20
	// evictionBatch is the most entries that are evicted to make room for one.
	evictionBatch = 32
	// A cache grows only while the heap is below growBelow of the budget, by at most maxGrowth at a time.
	growBelow = 0.9
	maxGrowth = 1.5
)

// makeRoom is called before a key is added. It may move any entry to disk, so the caller must hold no slot.
func (t *Table[K, V]) makeRoom() {
	if t.owner.Folder == nil {
		return
	}
	t.adjustLimit()
	if t.disk != nil {
		t.makeRoomFor(1)
	}
}

// adjustLimit reacts to a new measurement of the heap. It opens the store if the table has outgrown memory.
func (t *Table[K, V]) adjustLimit() {
	pressure := t.pressure.Load()
	isNew := pressure != t.seenPressure
	if t.disk != nil {
		if isNew {
			t.seenPressure = pressure
			t.scaleLimit(pressure.Ratio)
		}
		return
	}

	hasTooManyKeys := t.maxCached > 0 && t.index.keys >= t.maxCached
	// A capture or a loop over the slots needs all entries to stay, and ends soon.
	if !isNew && !hasTooManyKeys || t.pendingSpan != 0 || t.listings > 0 || t.err != nil {
		return
	}
	t.seenPressure = pressure
	if hasTooManyKeys || pressure.Ratio > 1 && t.memoryBytes() > 2*minCacheBytes {
		if err := t.openDisk(t.owner.Run, nil); err != nil {
			t.fail(err)
		}
	}
}

// initialLimit is the size of a cache whose store has just been opened, and will take some of the budget.
func (t *Table[K, V]) initialLimit() uint32 {
	if t.maxCached > 0 {
		return uint32(min(t.maxCached, math.MaxInt32))
	}
	return max(t.slots/2, t.minSlots())
}

func (t *Table[K, V]) minSlots() uint32 { return uint32(max(minCacheBytes/t.entryBytes(), 8)) }

func (t *Table[K, V]) scaleLimit(ratio float64) {
	d := t.disk
	switch {
	case ratio > 1:
		d.limit = min(d.limit, max(uint32(float64(t.slots)*0.95/ratio), t.minSlots()))
	case ratio < growBelow && t.slots >= d.limit && t.maxCached == 0:
		d.limit = uint32(min(float64(d.limit)*min(growBelow/ratio, maxGrowth)+1, math.MaxInt32))
	}
}

// entryBytes estimates the memory of one entry from a few of them.
func (t *Table[K, V]) entryBytes() int64 {
	const samples, enoughBytes, overhead = 8, 64 << 10, 32
	var sampled, bytes int64
	for slot := t.slots / 2 / samples; slot < t.slots && bytes < enoughBytes; slot += t.slots/samples + 1 {
		if e := t.at(slot); e.live {
			sampled++
			bytes += int64(len(t.encodeKey(&e.key)) + len(t.encodeValue(e)))
		}
	}
	return int64(unsafe.Sizeof(entry[K, V]{})) + overhead + bytes/max(sampled, 1)
}

// memoryBytes estimates the memory of the table's entries.
func (t *Table[K, V]) memoryBytes() int64 { return int64(t.index.keys) * t.entryBytes() }

// makeRoomFor evicts entries until the cache has the given number of unused slots, or is empty.
func (t *Table[K, V]) makeRoomFor(count uint32) {
	d := t.disk
	t.limitHeldWrites()
	for i := uint32(0); i < max(count, evictionBatch) && t.slots > d.limit; i++ {
		t.dropLastSlot()
	}
	// A cache that is still shrinking has room for as many as it has just dropped.
	for t.index.keys > 0 && uint32(t.index.keys)+count > max(d.limit, t.slots) {
		d.hand = (d.hand + 1) % t.slots
		switch e, cached := t.at(d.hand), d.slot(d.hand); {
		case !e.live:
		case cached.used:
			cached.used = false
		default:
			t.evict(d.hand, e)
		}
	}
}

// shrinkUntil evicts entries beyond the limit until a deadline, for a table that gets no new keys.
func (t *Table[K, V]) shrinkUntil(deadline time.Time) (done bool) {
	for t.slots > t.disk.limit {
		if time.Now().After(deadline) {
			return false
		}
		t.makeRoomFor(0)
	}
	return true
}

// limitHeldWrites finishes the capture at once if too many later writes wait for it.
func (t *Table[K, V]) limitHeldWrites() {
	d := t.disk
	if !d.store.IsBehind() {
		return
	}
	if d.frozen != nil {
		t.encodePending(time.Time{})
		t.takeSnapshot()
	}
	d.store.AwaitSnapshot()
}

// dropLastSlot shrinks the table by one slot, and frees its page if that is then unused.
func (t *Table[K, V]) dropLastSlot() {
	last := t.slots - 1
	if e := t.at(last); e.live {
		t.evict(last, e)
	}
	t.at(last).version = 0
	if t.queue != nil { // The heap discards this slot's entries, even those that a deleted key has left.
		*t.queue.queuedAt(last) = Never
	}
	t.slots = last
	t.recent, t.firing = 0, 0
	if pages := int(last / pageSlots); last%pageSlots == 0 && pages > 0 {
		t.pages = dropFrom(t.pages, pages)
		t.expires = dropFrom(t.expires, pages)
		t.copied = dropFrom(t.copied, pages)
		t.disk.slots = dropFrom(t.disk.slots, pages)
		if t.queue != nil {
			t.queue.queued = dropFrom(t.queue.queued, pages)
		}
		t.index.shrink(pages % indexShards)
	}
}

func dropFrom[P any](pages []*P, count int) []*P {
	count = min(count, len(pages))
	clear(pages[count:])
	return pages[:count]
}

// evict removes an entry from the cache, after writing it if the store lacks its value.
func (t *Table[K, V]) evict(slot uint32, e *entry[K, V]) {
	d := t.disk
	if t.onlyPut == slot+1 && t.callSerial == t.owner.Calls.Serial {
		t.callLog() // The log then names the entry by its key.
	}
	t.writeBack(slot, e)
	if t.queue != nil {
		if queued := t.queue.queuedAt(slot); *queued != Never && d.slot(slot).storedDue != Never {
			r := statedisk.Record{Group: int(e.group), Key: t.encodeKey(&e.key), Due: d.slot(slot).storedDue}
			d.store.RequeueTimer(&r)
		}
		*t.queue.queuedAt(slot) = Never
	}
	if e.version+1 >= t.epoch {
		t.recordAbsence(e.key, e.version)
	}
	e.version = 0
	t.freeSlot(slot)
}

// writeBack makes the store have an entry's value.
func (t *Table[K, V]) writeBack(slot uint32, e *entry[K, V]) {
	if t.isPending(e.version) {
		t.encode(slot, e)
	}
	if !e.stored || e.version == t.epoch+1 {
		t.write(slot, e, (*statedisk.Store).Set)
	}
}

// noteChange lists a slot for the next capture. Evicted slots are listed again and again, so the list has a bound.
func (t *Table[K, V]) noteChange(slot uint32) {
	if t.disk != nil && len(t.changed) > int(t.slots) {
		t.disk.changedOverflowed = true
		return
	}
	t.changed = append(t.changed, slot)
}
