package ledger

// table maps roots to trees by open addressing. Roots are random and never
// zero, so their low bits serve as the hash, which a Go map could not exploit.
type table struct {
	slots []tree
	count int
}

const (
	leastSlots = 1024
	// stride is the step of a probe. It clears a family of roots, and being odd it reaches every slot.
	stride = RootFamily + 1
	// perStride turns a distance in slots into one in steps: stride*perStride is 1 modulo 2^64.
	perStride = 0xfc0fc0fc0fc0fc1
)

// probe returns the slot that has root, or the empty one where it belongs.
func (t *table) probe(root uint64) *tree {
	for i := root; ; i += stride {
		if slot := &t.slots[i&uint64(len(t.slots)-1)]; slot.root == root || slot.root == 0 {
			return slot
		}
	}
}

func (t *table) find(root uint64) *tree {
	if t.count > 0 {
		if found := t.probe(root); found.root != 0 {
			return found
		}
	}
	return nil
}

// reserve makes room for more trees. A table kept this empty is seldom probed twice.
func (t *table) reserve(more int) {
	for (t.count+more)*4 >= len(t.slots) {
		t.resize(max(leastSlots, 2*len(t.slots)))
	}
}

// obtain finds a tree, or adds it in reserved room. The pointer is good until the table next changes.
func (t *table) obtain(root uint64) *tree {
	found := t.probe(root)
	if found.root == 0 {
		found.root = root
		t.count++
	}
	return found
}

// remove closes the gap by moving later entries back, so that there are no tombstones.
func (t *table) remove(entry *tree) {
	slots, mask := t.slots, uint64(len(t.slots)-1)
	gap := entry.root & mask
	for &slots[gap] != entry {
		gap = (gap + stride) & mask
	}
	for i := (gap + stride) & mask; slots[i].root != 0; i = (i + stride) & mask {
		if home := slots[i].root; (i-home)*perStride&mask >= (i-gap)*perStride&mask {
			slots[gap] = slots[i]
			gap = i
		}
	}
	slots[gap] = tree{}
	t.count--
}

// shrink gives back the memory that a burst took.
func (t *table) shrink() {
	size := len(t.slots)
	for size > leastSlots && t.count*32 < size {
		size /= 2
	}
	if size < len(t.slots) {
		t.resize(size)
	}
}

func (t *table) resize(size int) {
	old := t.slots
	t.slots = make([]tree, size)
	for _, entry := range old {
		if entry.root != 0 {
			*t.probe(entry.root) = entry
		}
	}
}
