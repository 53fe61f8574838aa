package ledger

// table maps roots to trees by open addressing. Roots are random and never
// zero, so their low bits serve as the hash, which a Go map could not exploit.
type table struct {
	slots []tree
	count int
}

const leastSlots = 1024

// probe returns the slot that has root, or the empty one where it belongs.
func (t *table) probe(root uint64) uint64 {
	mask := uint64(len(t.slots) - 1)
	i := root & mask
	for t.slots[i].root != root && t.slots[i].root != 0 {
		i = (i + 1) & mask
	}
	return i
}

func (t *table) find(root uint64) *tree {
	if t.count > 0 {
		if found := &t.slots[t.probe(root)]; found.root != 0 {
			return found
		}
	}
	return nil
}

// obtain finds or adds a tree. The pointer is good until the table next changes.
func (t *table) obtain(root uint64) *tree {
	if t.count*4 >= len(t.slots) {
		t.resize(max(leastSlots, 2*len(t.slots)))
	}
	found := &t.slots[t.probe(root)]
	if found.root == 0 {
		found.root = root
		t.count++
	}
	return found
}

// remove closes the gap by moving later entries back, so that there are no tombstones.
func (t *table) remove(root uint64) {
	mask := uint64(len(t.slots) - 1)
	gap := t.probe(root)
	for i := (gap + 1) & mask; t.slots[i].root != 0; i = (i + 1) & mask {
		if home := t.slots[i].root & mask; (i-home)&mask >= (i-gap)&mask {
			t.slots[gap] = t.slots[i]
			gap = i
		}
	}
	t.slots[gap] = tree{}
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
			t.slots[t.probe(entry.root)] = entry
		}
	}
}
