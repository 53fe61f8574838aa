package statebackend

import (
	"hash/maphash"
	"unsafe"
)

// index is a hash table from key to slot, with linear probing. A Go map would hold every key a second time, which
// doubles a table's memory. The index has shards that grow one by one, so no single growth takes long.
type index struct {
	seed   maphash.Seed
	shards *[indexShards]shard
	keys   int
}

const indexShards = 256

type shard struct {
	// A cell has the high half of a key's hash, and then its slot plus one. An empty cell is zero.
	cells []uint64
	used  int
}

// newIndex returns an index with room for about the given number of keys.
func newIndex(keys int) index {
	x := index{seed: maphash.MakeSeed(), shards: new([indexShards]shard)}
	size := 2
	for 3*size < 4*keys/indexShards {
		size *= 2
	}
	for i := range x.shards {
		x.shards[i].cells = make([]uint64, size)
	}
	return x
}

func (t *Table[K, V]) hash(key K) uint64 {
	if t.keys.isString {
		return maphash.String(t.index.seed, *(*string)(unsafe.Pointer(&key)))
	}
	return maphash.Comparable(t.index.seed, key)
}

// find returns a key's slot, if the table has the key. Otherwise it returns its hash. Reading a key from disk may evict
// any other.
func (t *Table[K, V]) find(key K) (slot uint32, hash uint64, ok bool) {
	slot, hash, ok = t.findCached(key)
	switch d := t.disk; {
	case d == nil:
	case ok:
		d.hits++
		d.slot(slot).used = true
	default:
		slot, ok = t.fetch(key, hash)
	}
	return slot, hash, ok
}

// findCached is find for the keys that are in memory.
func (t *Table[K, V]) findCached(key K) (slot uint32, hash uint64, ok bool) {
	if t.index.shards == nil {
		panic(usedBeforeRestore)
	}
	if t.firing != 0 {
		if e := t.at(t.firing - 1); e.live && e.key == key {
			return t.firing - 1, 0, true
		}
	}
	hash = t.hash(key)
	cells := t.index.shards[hash%indexShards].cells
	mask := uint64(len(cells) - 1)
	for i := hash >> 32; cells[i&mask] != 0; i++ {
		if cell := cells[i&mask]; cell>>32 == hash>>32 && t.at(uint32(cell)-1).key == key {
			return uint32(cell) - 1, hash, true
		}
	}
	return 0, hash, false
}

func cellOf(hash uint64, slot uint32) uint64 { return hash>>32<<32 | uint64(slot+1) }

func (x *index) add(hash uint64, slot uint32) {
	s := &x.shards[hash%indexShards]
	x.keys++
	s.used++
	if 4*s.used > 3*len(s.cells) {
		s.resize(2 * len(s.cells))
	}
	s.insert(cellOf(hash, slot))
}

// shrink halves one shard for as long as it is mostly empty.
func (x *index) shrink(shard int) {
	s := &x.shards[shard]
	size := len(s.cells)
	for size > 2 && 4*s.used < size {
		size /= 2
	}
	if size < len(s.cells) {
		s.resize(size)
	}
}

func (s *shard) resize(size int) {
	old := s.cells
	s.cells = make([]uint64, size)
	for _, cell := range old {
		if cell != 0 {
			s.insert(cell)
		}
	}
}

func (s *shard) insert(cell uint64) {
	mask := uint64(len(s.cells) - 1)
	i := cell >> 32
	for s.cells[i&mask] != 0 {
		i++
	}
	s.cells[i&mask] = cell
}

// remove deletes a key's cell. It moves later cells back into the gap, so the index needs no tombstones.
func (x *index) remove(hash uint64, slot uint32) {
	s := &x.shards[hash%indexShards]
	mask := uint64(len(s.cells) - 1)
	gap := hash >> 32
	for s.cells[gap&mask] != cellOf(hash, slot) {
		gap++
	}
	for i := gap + 1; s.cells[i&mask] != 0; i++ {
		// A cell may move if the gap is not before the position where its probing starts.
		if cell := s.cells[i&mask]; (i-cell>>32)&mask >= i-gap {
			s.cells[gap&mask] = cell
			gap = i
		}
	}
	s.cells[gap&mask] = 0
	s.used--
	x.keys--
}
