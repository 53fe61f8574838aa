package kept

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/checkpoint"
)

// A barrier only fixes which entries the checkpoint is owed. They are encoded a few at a time
// between tuples, or at once when the bolt touches one, so the pause does not grow with the state.

const (
	captureFor = time.Millisecond
	// slotsPerLook are walked between looks at the clock.
	slotsPerLook = 64
	// sweptPerBarrier bounds the work of expiry in a table that gets no new keys.
	sweptPerBarrier = 16384
	// blobBytes is the size at which a blob is cut.
	blobBytes = 8 << 20
)

type capture struct {
	// Entries are owed whose marks lie from owedFrom up to owedFrom+owedSpan.
	owedFrom, owedSpan uint32
	// The slots from next up to end are still to be walked, through walk unless the whole table is.
	walk      []uint32
	next, end uint32

	delta
	filling    []byte
	key, value []byte
}

func (c *capture) owes(mark uint32) bool { return mark-c.owedFrom < c.owedSpan }

// Freeze implements [Part].
func (t *Table[K, V]) Freeze() {
	t.sweep(sweptPerBarrier)
	t.beginVersion()
	t.epoch += 2
	t.walk, t.changed = t.changed, t.walk[:0]
	t.delta = delta{keys: t.index.keys, whole: t.chain.needsRewrite(len(t.walk)+t.deleted, t.index.keys)}
	if t.next = 0; t.whole {
		t.owedFrom, t.owedSpan, t.end = 0, t.epoch, t.slots
	} else {
		t.owedFrom, t.owedSpan, t.end = t.epoch-1, 1, uint32(len(t.walk))
		t.filling, t.records = t.deletions, t.deleted
	}
	t.deletions, t.deleted = nil, 0
}

// Capture implements [Part].
func (t *Table[K, V]) Capture() (Save, error) {
	began, bytes := time.Now(), len(t.filling)
	for ; t.next < t.end && t.err == nil; t.next++ {
		if grown := len(t.filling) - bytes; t.next%slotsPerLook == slotsPerLook-1 || grown < 0 || grown > 64<<10 {
			if bytes = len(t.filling); time.Since(began) >= captureFor {
				return nil, nil
			}
		}
		slot := t.next
		if !t.whole {
			slot = t.walk[slot]
		}
		if e := t.at(slot); e.live && t.owes(e.mark) {
			t.encode(slot, e)
		}
	}
	if t.err != nil {
		return nil, t.err
	}
	d := t.delta
	if len(t.filling) > 0 {
		d.blobs = append(d.blobs, t.filling)
	}
	t.owedSpan, t.delta, t.filling = 0, delta{}, nil
	return t.chain.extend(t.home, d, t.saved), nil
}

func (t *Table[K, V]) encode(slot uint32, e *entry[K, V]) {
	e.mark, e.stored = t.epoch, true
	var err error
	if t.value, err = t.values.Append(t.value[:0], &e.value); err != nil {
		t.fail(fmt.Errorf("a value cannot be stored: %w", err))
	}
	r := checkpoint.Record{Group: int(e.group), Key: t.encodeKey(e), Value: t.value}
	if t.TTL > 0 {
		r.Expires = *t.expiry(slot)
	}
	t.records++
	if t.filling = r.Append(t.filling); len(t.filling) >= blobBytes {
		t.blobs, t.filling = append(t.blobs, t.filling), make([]byte, 0, blobBytes+blobBytes/64)
	}
}

func (t *Table[K, V]) encodeKey(e *entry[K, V]) []byte {
	var err error
	if t.key, err = t.keys.codec.Append(t.key[:0], &e.key); err != nil {
		t.fail(fmt.Errorf("a key cannot be stored: %w", err))
	}
	return t.key
}
