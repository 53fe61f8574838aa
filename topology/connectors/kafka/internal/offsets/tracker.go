// Package offsets tracks acks, to compute the offset up to which a partition may be committed.
package offsets

import (
	"cmp"
	"math/bits"
	"slices"
)

// Tracker tracks the records of one partition, which are read in order and acked in any order.
// It keeps at most 24 bytes for each unacked record, however many acked records lie between them.
type Tracker struct {
	next    int64
	blocks  []block // sorted by number; each has at least one unacked record
	unacked int
}

// block has a bit for each of 64 offsets, which is set while its record is not acked.
type block struct {
	number int64
	bits   uint64
	// withheld has the bits of the records that AckBefore leaves unacked.
	withheld uint64
}

// StartAt returns a tracker for a partition that is read from an offset.
func StartAt(offset int64) Tracker { return Tracker{next: offset} }

// Next returns the offset after everything that was read or skipped.
func (t *Tracker) Next() int64 { return t.next }

// Unacked counts the records that were read and not acked.
func (t *Tracker) Unacked() int { return t.unacked }

// Read adds an unacked record, whose offset must be at least Next. Any offsets that it skips hold no records.
func (t *Tracker) Read(offset int64) {
	if n := len(t.blocks); n == 0 || t.blocks[n-1].number != offset>>6 {
		t.blocks = append(t.blocks, block{number: offset >> 6})
	}
	t.blocks[len(t.blocks)-1].bits |= 1 << (offset & 63)
	t.next = offset + 1
	t.unacked++
}

// SkipTo advances Next to an offset below which there is nothing more to read.
func (t *Tracker) SkipTo(offset int64) { t.next = max(t.next, offset) }

// find returns the index of an offset's block.
func (t *Tracker) find(offset int64) (i int, found bool) {
	// Most acks are for the oldest block, so try that before searching.
	if len(t.blocks) > 0 && t.blocks[0].number == offset>>6 {
		return 0, true
	}
	return slices.BinarySearchFunc(t.blocks, offset>>6, func(b block, number int64) int {
		return cmp.Compare(b.number, number)
	})
}

// Ack marks a record as acked. It ignores one that was not read, or is already acked.
func (t *Tracker) Ack(offset int64) {
	i, found := t.find(offset)
	bit := uint64(1) << (offset & 63)
	if !found || t.blocks[i].bits&bit == 0 {
		return
	}
	t.unacked--
	t.blocks[i].bits &^= bit
	if t.blocks[i].bits == 0 {
		t.blocks = slices.Delete(t.blocks, i, i+1)
	}
}

// Withhold keeps [Tracker.AckBefore] from ever acking a record that has been read.
func (t *Tracker) Withhold(offset int64) {
	if i, found := t.find(offset); found {
		t.blocks[i].withheld |= t.blocks[i].bits & (1 << (offset & 63))
	}
}

// AckBefore acks all the records below an offset that are not withheld.
func (t *Tracker) AckBefore(offset int64) {
	for i := range t.blocks {
		b := &t.blocks[i]
		below := uint64(1)<<max(offset-b.number<<6, 0) - 1 // A shift by 64 or more gives zero, and so all bits.
		acked := b.bits & below &^ b.withheld
		b.bits &^= acked
		t.unacked -= bits.OnesCount64(acked)
	}
	t.blocks = slices.DeleteFunc(t.blocks, func(b block) bool { return b.bits == 0 })
}

// Safe returns the offset to commit: that of the lowest unacked record, or else Next.
func (t *Tracker) Safe() int64 {
	if len(t.blocks) == 0 {
		return t.next
	}
	return t.blocks[0].number<<6 + int64(bits.TrailingZeros64(t.blocks[0].bits))
}
