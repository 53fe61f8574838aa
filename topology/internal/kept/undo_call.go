package kept

// This file takes back what one failed call of a bolt did to a table.

// Calls is what the parts of one task know about the calls to its bolt. Only the task's goroutine uses it.
type Calls struct {
	// Serial numbers the calls of Execute, and Active is set during one that may have to be undone.
	Serial uint64
	Active bool
	// Opening is set during Open.
	Opening bool
	// Changes counts the calls of Put and Delete.
	Changes uint64
	Copy    CopyMode
	// MaxLogBytes bounds each undo log.
	MaxLogBytes int
}

// CopyMode says when Get copies a value that the caller could change in place.
type CopyMode uint8

// The copy modes. A call that got a value without a copy cannot be undone.
// With CopyNone, calls are not logged at all.
const (
	CopySmall CopyMode = iota
	CopyNone
	CopyAll
)

const (
	// With CopySmall, each Get earns smallValueBytes of copying, and up to mostCopyCredit may be saved.
	smallValueBytes = 512
	mostCopyCredit  = 1 << 20
)

// callLog returns the log of the present call.
func (t *Table[K, V]) callLog() *undoLog[K, V] {
	calls := t.home.Calls
	switch {
	case t.callSerial != calls.Serial:
		t.sinceCall.reset()
	case t.onlyPut != 0:
		first := t.undoEntryOf(t.onlyPut-1, t.at(t.onlyPut-1))
		first.value = t.onlyPutValue
		t.sinceCall.reset()
		t.sinceCall.add(first, calls.MaxLogBytes)
	}
	t.callSerial, t.onlyPut = calls.Serial, 0
	return &t.sinceCall
}

func (t *Table[K, V]) copyForCall(slot uint32, e *entry[K, V]) {
	log, mode := t.callLog(), t.home.Calls.Copy
	t.copyCredit = min(t.copyCredit+smallValueBytes, mostCopyCredit)
	switch {
	case mode == CopyAll:
		t.logCopy(log, slot, e)
	case mode == CopySmall && t.copyCredit > 0:
		t.copyCredit -= t.logCopy(log, slot, e)
	default:
		log.incomplete = true
	}
}

// UndoCall implements [Undoable].
func (t *Table[K, V]) UndoCall() bool {
	log := t.callLog()
	if log.incomplete || t.home.Calls.Copy == CopyNone {
		return false
	}
	markChanged := func(slot uint32) { t.markChanged(slot, t.at(slot)) }
	if !t.undo(log, undoSteps[K]{add: t.create, remove: t.remove, beforeSet: markChanged}) {
		return false
	}
	log.reset()
	return true
}
