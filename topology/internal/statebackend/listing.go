package statebackend

// PeekAll yields every key and value. The caller must not change the values.
func (t *Table[K, V]) PeekAll(yield func(K, V) bool) {
	if t.isQueried() {
		t.recordListing()
	}
	t.eachSlot(func(_ uint32, e *entry[K, V]) bool { return yield(e.key, e.value) })
}

// All yields every key and value.
func (t *Table[K, V]) All(yield func(K, V) bool) {
	if t.isQueried() {
		t.PeekAll(yield)
		return
	}
	t.eachSlot(func(slot uint32, e *entry[K, V]) bool {
		t.recent = slot
		switch {
		case !t.mutable:
		case t.owner.Calls.Opening && !t.isPending(e.version):
			// Copying all that Open merely reads would double the state.
			t.listedInOpen = true
		default:
			t.beforeMutableAccess(slot, e)
		}
		return yield(e.key, e.value)
	})
}

// eachSlot calls visit for each key that has not expired, until it returns false. visit may change the table.
func (t *Table[K, V]) eachSlot(visit func(uint32, *entry[K, V]) bool) {
	if t.disk != nil {
		t.eachKeyOnDisk(func(key K) bool {
			slot, hash, ok := t.findCached(key)
			if !ok {
				slot, ok = t.fetch(key, hash)
			}
			return !ok || t.expired(slot) || visit(slot, t.at(slot))
		})
		return
	}

	t.listings++
	defer func() { t.listings-- }()
	for slot, end := uint32(0), t.slots; slot < end; slot++ {
		if e := t.at(slot); e.live && !t.expired(slot) && !visit(slot, e) {
			return
		}
	}
}
