package statebackend

// This file finds the timers of keys that are on disk. The store has an index of them, and a key is read into the cache
// when its timer is the next to fire.

// checkedTimers is how many records are compared with the instance's function of due times when it starts.
const checkedTimers = 1024

// startDiskTimers rebuilds the index of timers if it is incomplete, or if the program now computes other due times.
func (t *Table[K, V]) startDiskTimers() {
	d := t.disk
	d.store.RewindTimers()
	d.timersRebuilt = false
	if d.timersUnindexed || !t.storedTimersMatch() {
		t.rebuildTimers()
	}
}

// checkStoredDue asks for a rebuild of the index if a record that has just been read has an outdated due time. A new
// program may have moved only timers that were not checked at its start.
func (t *Table[K, V]) checkStoredDue(e *entry[K, V], storedDue int64) {
	if d := t.disk; !d.timersRebuilt && t.Timers.Due(e.key, &e.value) != storedDue {
		d.timersUnindexed = true
	}
}

// rebuildTimers marks each key whose stored due time is outdated as changed, so that it is written again.
func (t *Table[K, V]) rebuildTimers() {
	d := t.disk
	t.eachKeyOnDisk(func(key K) bool {
		if slot, _, ok := t.find(key); ok {
			if e := t.at(slot); e.stored && t.Timers.Due(e.key, &e.value) != d.slot(slot).storedDue {
				t.markChanged(slot, e)
			}
		}
		return true
	})
	d.timersUnindexed, d.timersRebuilt = false, true
}

func (t *Table[K, V]) storedTimersMatch() bool {
	var position []byte
	var value V
	for checked := 0; checked < checkedTimers; {
		records, next, err := t.disk.store.Scan(position)
		t.mustRead(err)
		for i := range records {
			t.mustDecode(t.values.Decode(records[i].Value, &value, nil))
			if t.Timers.Due(t.decodeKey(&records[i]), &value) != records[i].Due {
				return false
			}
		}
		if next == nil {
			break
		}
		checked, position = checked+scanSlots, next
	}
	return true
}

// nextDueOnDisk is NextDue for a table with a store.
func (t *Table[K, V]) nextDueOnDisk(now int64) int64 {
	store := t.disk.store
	for {
		if t.disk.timersUnindexed {
			t.rebuildTimers()
		}
		cached := t.nextCachedDue(now)
		r, err := store.NextTimer(min(now, cached-1))
		if err != nil {
			return Never // The store has asked for a rollback, and no checkpoint can be taken before it.
		}
		if r.Due > now || r.Due >= cached {
			return min(r.Due, cached)
		}
		store.SkipTimer()
		if _, _, ok := t.find(t.decodeKey(&r)); !ok {
			store.Delete(r.Group, r.Key, r.Due)
		}
	}
}
