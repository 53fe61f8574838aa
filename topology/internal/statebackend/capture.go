package statebackend

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
)

// This file encodes a table for a checkpoint. A barrier only determines which entries are pending, which means that the
// checkpoint needs them. They are encoded a few at a time between tuples, or at once when the bolt touches one, so the
// pause does not grow with the state.

const (
	// captureBudget is about how long one call of Capture works.
	captureBudget = time.Millisecond
	// Capture reads the clock after every slotsPerClockRead slots, and after every bytesPerClockRead bytes.
	slotsPerClockRead = 64
	bytesPerClockRead = 64 << 10
	// sweptPerBarrier is how many slots each barrier checks for expiry. A table that gets no new keys relies on that.
	sweptPerBarrier       = 16384
	sweptOnDiskPerBarrier = 4096
	// blobBytes is the size at which a new blob is started.
	blobBytes = 4 << 20
)

// capture is the progress of encoding a table for one checkpoint.
type capture struct {
	// An entry is pending if its version is at least pendingFrom and less than pendingFrom+pendingSpan.
	pendingFrom, pendingSpan uint32
	// toVisit lists the slots to visit, unless visitsAll is set.
	toVisit   []uint32
	visitsAll bool
	// The indexes of toVisit from next up to end remain. With visitsAll they are slots instead.
	next, end uint32

	delta
	// openBlob is the blob that is being encoded.
	openBlob []byte
	// key and value are scratch buffers.
	key, value []byte
	// encodedBytes counts the bytes of all values that have been encoded.
	encodedBytes int
}

// isPending reports whether the checkpoint still needs an entry with this version.
func (c *capture) isPending(version uint32) bool { return version-c.pendingFrom < c.pendingSpan }

// Freeze implements [Part].
func (t *Table[K, V]) Freeze() {
	t.sweep(sweptPerBarrier)
	t.changedBeforeBarrier = len(t.changed)+t.deleted > 0
	t.epoch += 2 // The entries that changed since the last barrier now have version epoch-1.
	t.toVisit, t.changed = t.changed, t.toVisit[:0]

	if t.disk != nil {
		t.freezeDisk()
	} else {
		t.rotateUndoLogs()
		whole := t.chain.needsRewrite(len(t.toVisit)+t.deleted, t.index.keys)
		t.delta = delta{keys: t.index.keys, whole: whole}
		t.markPending(whole, whole)
		if !whole {
			t.openBlob, t.records = t.deletions, t.deleted
		}
	}
	t.deletions, t.deleted = nil, 0
}

// markPending makes the entries that changed before the barrier pending, or all entries.
func (t *Table[K, V]) markPending(allEntries, visitsAll bool) {
	t.pendingFrom, t.pendingSpan = t.epoch-1, 1
	if allEntries {
		t.pendingFrom, t.pendingSpan = 0, t.epoch
	}
	t.visitsAll = visitsAll
	t.next, t.end = 0, uint32(len(t.toVisit))
	if visitsAll {
		t.end = t.slots
	}
}

// Capture implements [Part].
func (t *Table[K, V]) Capture() (Save, error) {
	deadline := time.Now().Add(captureBudget)
	if !t.uploads.awaitRoom(captureBudget) || !t.encodePending(deadline) || t.err != nil {
		return nil, t.err // If the capture is not done, the caller calls again.
	}
	if t.disk != nil {
		t.takeSnapshot()
		t.adjustLimit()
		if !t.shrinkUntil(deadline) {
			return nil, t.err
		}
		return t.saveDisk(), t.err
	}

	d := t.delta
	d.last = t.openBlob
	t.pendingSpan = 0
	t.delta = delta{}
	t.openBlob = nil
	save := t.chain.extend(t.owner, d, t.saved)
	if t.owner.Folder != nil {
		t.adjustLimit() // Values may have grown, with no new key.
	}
	return save, t.err
}

// encodePending encodes pending entries until none is left, or until the deadline if there is one.
func (t *Table[K, V]) encodePending(deadline time.Time) (done bool) {
	sizeAtClockRead := t.encodedBytes
	for ; t.next < t.end && t.err == nil; t.next++ {
		if t.next%slotsPerClockRead == slotsPerClockRead-1 || t.encodedBytes-sizeAtClockRead > bytesPerClockRead {
			sizeAtClockRead = t.encodedBytes
			if !deadline.IsZero() && time.Now().After(deadline) {
				return false
			}
		}
		slot := t.next
		if !t.visitsAll {
			slot = t.toVisit[slot]
		}
		if slot >= t.slots { // The cache has shrunk.
			continue
		}
		if e := t.at(slot); e.live && t.isPending(e.version) {
			t.encode(slot, e)
		}
	}
	return true
}

// encode adds a pending entry to the checkpoint, after which it is no longer pending.
func (t *Table[K, V]) encode(slot uint32, e *entry[K, V]) {
	e.version = t.epoch
	if t.disk != nil {
		t.write(slot, e, (*statedisk.Store).SetFrozen)
		return
	}

	e.stored = true
	r := checkpoint.Record{Group: int(e.group), Key: t.encodeKey(&e.key), Value: t.encodeValue(e)}
	if t.TTL > 0 {
		r.Expires = *t.expiry(slot)
	}
	t.records++
	if cap(t.openBlob) < blobBytes {
		t.openBlob = withRoom(t.openBlob)
	}
	t.openBlob = r.Append(t.openBlob)
	if len(t.openBlob) >= blobBytes {
		t.uploads.add(t.owner, t.openBlob)
		t.openBlob = make([]byte, 0, blobBytes+blobBytes/64)
	}
}

// encodeKey returns a key's encoding, which is valid until the next call.
func (t *Table[K, V]) encodeKey(key *K) []byte {
	var err error
	if t.key, err = t.keys.codec.Append(t.key[:0], key); err != nil {
		t.fail(fmt.Errorf("a key cannot be stored: %w", err))
	}
	return t.key
}

// encodeValue returns a value's encoding, which is valid until the next call.
func (t *Table[K, V]) encodeValue(e *entry[K, V]) []byte {
	var err error
	if t.value, err = t.values.Append(t.value[:0], &e.value); err != nil {
		t.fail(fmt.Errorf("a value cannot be stored: %w", err))
	}
	t.encodedBytes += len(t.value)
	return t.value
}
