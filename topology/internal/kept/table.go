package kept

import (
	"fmt"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/checkpoint"
)

// pageSlots entries are allocated at a time, so that growing never copies.
const pageSlots = 256

// Table is keyed state. Its entries lie in numbered slots, which a capture can walk while they change.
type Table[K comparable, V any] struct {
	TTL     time.Duration
	Layout  string
	Regroup bool

	index index
	pages []*[pageSlots]entry[K, V]
	// expires is beside pages if there is a TTL, in Unix milliseconds.
	expires []*[pageSlots]int64
	slots   uint32
	free    []uint32
	// recent is the slot last found, so that Get and then Put cost one lookup.
	recent uint32
	swept  uint32

	// epoch grows by two at each barrier. An entry marked epoch+1 has changed since, and is in changed.
	epoch   uint32
	changed []uint32
	// deletions has a record for each stored key that was deleted since the barrier.
	deletions []byte
	deleted   int

	home   Home
	keys   keyKind[K]
	values *serialization.Codec[V]
	capture
	// chain is that of the last checkpoint that is known to be committed.
	chain chain
	err   error

	// mutable says that values can be changed in place, so an undo log needs copies of them.
	// Then copied is beside pages, and has epoch+1 for the entries that sinceBarrier has a copy of.
	mutable bool
	copied  []*[pageSlots]uint32
	// listedInOpen says that the instance may have kept references to the values.
	listedInOpen bool
	versions[K, V]

	// sinceCall is the log of the call that has callSerial.
	sinceCall  undoLog[K, V]
	callSerial uint64
	copyCredit int
	// Most calls make one Put. Until one does more, its log is only that slot plus one, and the old value.
	onlyPut      uint32
	onlyPutValue V

	_ cpu.CacheLinePad
}

type entry[K comparable, V any] struct {
	key   K
	value V
	mark  uint32
	group uint16
	// stored says that a blob has a record of it.
	live, stored bool
}

func (t *Table[K, V]) at(slot uint32) *entry[K, V] { return &t.pages[slot/pageSlots][slot%pageSlots] }

func (t *Table[K, V]) expiry(slot uint32) *int64 { return &t.expires[slot/pageSlots][slot%pageSlots] }

func (t *Table[K, V]) expired(slot uint32) bool {
	return t.TTL > 0 && *t.expiry(slot) <= time.Now().UnixMilli()
}

// Get returns a key's value.
func (t *Table[K, V]) Get(key K) (value V, ok bool) {
	slot, _, ok := t.find(key)
	if !ok || t.TTL > 0 && t.expired(slot) {
		return value, false
	}
	e := t.at(slot)
	t.recent = slot
	if t.mutable {
		t.lend(slot, e)
	}
	return e.value, true
}

// lend comes before a mutable value is given to the bolt, which may change it in place.
func (t *Table[K, V]) lend(slot uint32, e *entry[K, V]) {
	if t.owes(e.mark) {
		t.encode(slot, e)
	}
	if e.mark != t.epoch+1 {
		t.logForRollback(slot, e)
	}
	if t.home.Calls.Active {
		t.copyForCall(slot, e)
	}
}

// Put sets a key's value.
func (t *Table[K, V]) Put(key K, value V) {
	if t.pages == nil {
		panic(unbound)
	}
	calls := t.home.Calls
	calls.Changes++
	slot := t.recent
	e := t.at(slot)
	if !e.live || e.key != key {
		found, hash, ok := t.find(key)
		if !ok {
			t.putNew(key, hash, value)
			return
		}
		slot, e = found, t.at(found)
	}
	if t.mutable {
		t.checkAliasing(slot, e, value)
	}
	switch {
	case !calls.Active:
	case t.callSerial != calls.Serial && t.TTL == 0 && !t.mutable:
		t.callSerial, t.onlyPut, t.onlyPutValue = calls.Serial, slot+1, e.value
	default:
		t.callLog().add(t.undoEntryOf(slot, e), calls.MaxLogBytes)
	}
	if e.mark != t.epoch+1 {
		t.markChanged(slot, e)
	}
	e.value = value
	if t.TTL > 0 {
		*t.expiry(slot) = t.expiryFromNow()
	}
}

// checkAliasing abandons the undo logs that have no copy of a value which may already have been changed in place.
func (t *Table[K, V]) checkAliasing(slot uint32, e *entry[K, V], value V) {
	rollbackLacksCopy := e.mark != t.epoch+1 && !t.hasCopy(slot)
	callLacksCopy := t.home.Calls.Active && !t.callLog().incomplete && !t.sinceCall.hasCopies
	if (rollbackLacksCopy || callLacksCopy) && t.mayBeAliased(&e.value, &value) {
		t.sinceBarrier.incomplete = t.sinceBarrier.incomplete || rollbackLacksCopy
		t.sinceCall.incomplete = t.sinceCall.incomplete || callLacksCopy
	}
}

// markChanged comes before a live entry changes.
func (t *Table[K, V]) markChanged(slot uint32, e *entry[K, V]) {
	if e.mark == t.epoch+1 {
		return
	}
	if t.owes(e.mark) {
		t.encode(slot, e)
	}
	t.logForRollback(slot, e)
	e.mark, t.changed = t.epoch+1, append(t.changed, slot)
}

func (t *Table[K, V]) expiryFromNow() int64 {
	return time.Now().Add(t.TTL + time.Millisecond - 1).UnixMilli()
}

// putNew adds a key, unless a rescale would part it from its tuples.
func (t *Table[K, V]) putNew(key K, hash uint64, value V) {
	group := 0
	if !t.home.Spec.Global {
		group = serialization.KeyGroup(t.keys.hash(key))
		inHand, hasTuple := t.home.GroupInHand()
		if hasTuple && inHand != group || serialization.GroupOwner(group, t.home.Tasks) != t.home.Task {
			t.fail(fmt.Errorf("a new key must equal the fields by which its tuple was grouped, and this %T does not", key))
			return
		}
	}
	t.sweep(2)
	key = t.keys.detach(key)
	if calls := t.home.Calls; calls.Active {
		t.callLog().add(undoEntry[K, V]{key: key}, calls.MaxLogBytes)
	}
	slot := t.create(key, hash, group)
	t.at(slot).value = value
	if t.TTL > 0 {
		*t.expiry(slot) = t.expiryFromNow()
	}
}

// create inserts a key as a change since the barrier.
func (t *Table[K, V]) create(key K, hash uint64, group int) (slot uint32) {
	t.sinceBarrier.add(undoEntry[K, V]{key: key}, t.home.Calls.MaxLogBytes)
	slot = t.insert(key, hash, group)
	if e := t.at(slot); e.mark != t.epoch+1 {
		e.mark, t.changed = t.epoch+1, append(t.changed, slot)
	}
	return slot
}

func (t *Table[K, V]) fail(err error) {
	if t.err == nil {
		t.err = fmt.Errorf("state %q: %w", t.home.Spec.Name, err)
		t.home.Stop(t.err)
	}
}

func (t *Table[K, V]) insert(key K, hash uint64, group int) (slot uint32) {
	if last := len(t.free) - 1; last >= 0 {
		slot, t.free = t.free[last], t.free[:last]
	} else {
		slot = t.slots
		if t.slots++; int(slot/pageSlots) == len(t.pages) {
			t.addPage()
		}
	}
	e := t.at(slot)
	e.key, e.mark, e.group, e.live = key, max(e.mark, t.epoch), uint16(group), true
	t.index.add(hash, slot)
	return slot
}

func (t *Table[K, V]) addPage() {
	if t.pages = append(t.pages, new([pageSlots]entry[K, V])); t.TTL > 0 {
		t.expires = append(t.expires, new([pageSlots]int64))
	}
	if t.mutable {
		t.copied = append(t.copied, new([pageSlots]uint32))
	}
}

// Delete removes a key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	slot, _, ok := t.find(key)
	if !ok {
		return
	}
	calls := t.home.Calls
	calls.Changes++
	if calls.Active {
		t.callLog().add(t.undoEntryOf(slot, t.at(slot)), calls.MaxLogBytes)
	}
	t.remove(slot)
}

func (t *Table[K, V]) remove(slot uint32) {
	e := t.at(slot)
	if t.owes(e.mark) {
		t.encode(slot, e)
	}
	if e.mark != t.epoch+1 {
		t.logForRollback(slot, e)
	}
	if e.stored {
		r := checkpoint.Record{Group: int(e.group), Key: t.encodeKey(e), Deleted: true}
		t.deletions = r.Append(t.deletions)
		t.deleted++
	}
	t.vacate(slot)
}

// vacate keeps the slot's mark, so that keys which come and go between two barriers do not lengthen changed.
func (t *Table[K, V]) vacate(slot uint32) {
	e := t.at(slot)
	t.index.remove(t.hash(e.key), slot)
	*e = entry[K, V]{mark: e.mark}
	t.free = append(t.free, slot)
}

// sweep looks at the next slots in turn, and removes what has expired.
func (t *Table[K, V]) sweep(slots uint32) {
	if t.TTL <= 0 {
		return
	}
	now := time.Now().UnixMilli()
	for range min(slots, t.slots) {
		if t.swept = (t.swept + 1) % t.slots; t.at(t.swept).live && *t.expiry(t.swept) <= now {
			t.remove(t.swept)
		}
	}
}

// Len counts the keys, with those that have expired and are not yet removed.
func (t *Table[K, V]) Len() int { return t.index.keys }

// All yields every key and value.
func (t *Table[K, V]) All(yield func(K, V) bool) {
	for slot, end := uint32(0), t.slots; slot < end; slot++ {
		e := t.at(slot)
		if !e.live || t.expired(slot) {
			continue
		}
		t.recent = slot
		switch {
		case !t.mutable:
		case t.home.Calls.Opening && !t.owes(e.mark): // copying all that Open merely reads would double the state
			t.listedInOpen = true
		default:
			t.lend(slot, e)
		}
		if !yield(e.key, e.value) {
			return
		}
	}
}
