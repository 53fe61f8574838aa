// Package fold reduces the changes of a key to the few that can still matter, and those to a row.
//
// The reduction is associative, commutative and idempotent, so the order of events, their repeats
// and the cuts between batches cannot change a result. The package does no I/O and has no clock.
package fold

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Flags say what a version is. The numbers are stored.
type Flags uint8

// The flags.
const (
	Deleted Flags = 1 << iota
	// Partial says that some of the cells are unavailable.
	Partial
	// Snapshot marks a row that was read and not changed.
	Snapshot
	// Flat marks a row that came without an envelope.
	Flat
	// Tombstone deletes a row that arrived before it. It has no position.
	Tombstone
	// Overlapping marks a delete, or the insert of a row whose key has changed, of a database that may report the insert
	// before the delete of the key's former row. The last overlapNumbers of its position are its place in its transaction.
	Overlapping
)

// Version is what one event says of one key.
type Version struct {
	Rank  Rank
	Flags Flags
	// Cells are the columns that are not null. A deleted row has those of its key.
	Cells []byte
}

// Rank orders events when it is compared as bytes: by position, and then by arrival.
type Rank []byte

// AppendRank appends the rank of an event.
func AppendRank(r Rank, position []uint64, arrival ...uint64) Rank {
	return appendNumbers(append(appendNumbers(r, position), 0), arrival)
}

func appendNumbers(r Rank, numbers []uint64) Rank {
	for _, n := range numbers {
		size := (bits.Len64(n) + 7) / 8
		r = append(r, byte(size+1))
		for i := size - 1; i >= 0; i-- {
			r = append(r, byte(n>>(8*i)))
		}
	}
	return r
}

// Position returns the part of a rank that the source database gave.
func (r Rank) Position() []byte {
	end := 0
	for r[end] != 0 {
		end += int(r[end])
	}
	return r[:end]
}

// Numbers returns those of its position.
func (r Rank) Numbers() (numbers []uint64) {
	for rest := r.Position(); len(rest) > 0; rest = rest[rest[0]:] {
		var n uint64
		for _, b := range rest[1:rest[0]] {
			n = n<<8 | uint64(b)
		}
		numbers = append(numbers, n)
	}
	return numbers
}

// Arrival returns the rest.
func (r Rank) Arrival() []byte { return r[len(r.Position())+1:] }

// Later returns the higher of two ranks, either of which may be nil.
func Later(a, b Rank) Rank {
	if bytes.Compare(a, b) < 0 {
		return b
	}
	return a
}

// Group is a key with its versions.
type Group struct {
	Key      []byte
	Versions []Version
}

// AppendGroup appends a group as it is stored.
func AppendGroup(buf, key []byte, versions ...Version) []byte {
	buf = binary.AppendUvarint(appendSized(buf, key), uint64(len(versions)))
	for _, v := range versions {
		buf = appendSized(appendSized(append(buf, byte(v.Flags)), v.Rank), v.Cells)
	}
	return buf
}

// NextGroup reads what [AppendGroup] wrote, and appends its versions to those given.
func NextGroup(buf []byte, versions []Version) (g Group, rest []byte) {
	g.Key, buf, _ = cutSized(buf)
	count, n := binary.Uvarint(buf)
	for buf = buf[n:]; count > 0; count-- {
		v := Version{Flags: Flags(buf[0])}
		v.Rank, buf, _ = cutSized(buf[1:])
		v.Cells, buf, _ = cutSized(buf)
		versions = append(versions, v)
	}
	g.Versions = versions
	return g, buf
}

func appendSized(buf, data []byte) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(data))), data...)
}

// cutSized undoes appendSized. Only [CheckBlock] meets bytes that may be anything, and needs to heed ok.
func cutSized(buf []byte) (data, rest []byte, ok bool) {
	size, n := binary.Uvarint(buf)
	if n <= 0 || size > uint64(len(buf)-n) {
		return nil, nil, false
	}
	end := n + int(size)
	return buf[n:end:end], buf[end:], true
}
