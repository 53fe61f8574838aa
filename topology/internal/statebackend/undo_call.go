package statebackend

// This file undoes what one failed call of a bolt did to a table.

// Calls is what the parts of one task know about the calls to its bolt. Only the task's goroutine uses it.
type Calls struct {
	// Serial numbers the calls of Execute.
	Serial uint64
	// Active is set during a call that may have to be undone.
	Active bool
	// Opening is set during Open.
	Opening bool
	// Reads is set during a query.
	Reads *Reads
	// Changes counts the calls of Put and Delete.
	Changes uint64
	Copy    CopyMode
	// MaxLogBytes bounds each undo log.
	MaxLogBytes int
}

// CopyMode says when Get copies a value that the caller could change in place.
type CopyMode uint8

// The copy modes. A call that got a mutable value without a copy cannot be undone.
const (
	// CopySmall copies values as long as their mean size stays within smallValueBytes.
	CopySmall CopyMode = iota
	// CopyNone does not log calls at all.
	CopyNone
	// CopyAll copies every value.
	CopyAll
)

// With CopySmall, each Get adds smallValueBytes to a budget for copying, which holds up to maxCopyCredit.
const (
	smallValueBytes = 512
	maxCopyCredit   = 1 << 20
)

// callLog returns the undo log of the current call. It first moves a Put that is recorded in onlyPut into the log.
func (t *Table[K, V]) callLog() *undoLog[K, V] {
	calls := t.owner.Calls
	switch {
	case t.callSerial != calls.Serial:
		t.sinceCall.reset()
	case t.onlyPut != 0:
		first := t.undoEntryOf(t.onlyPut-1, t.at(t.onlyPut-1))
		first.value = t.onlyPutValue
		t.sinceCall.reset()
		t.sinceCall.add(first, calls.MaxLogBytes)
	}
	t.callSerial = calls.Serial
	t.onlyPut = 0
	return &t.sinceCall
}

// copyForCall copies a mutable value into the call's undo log if the mode allows, and otherwise invalidates that log.
func (t *Table[K, V]) copyForCall(slot uint32, e *entry[K, V]) {
	log, mode := t.callLog(), t.owner.Calls.Copy
	t.copyCredit = min(t.copyCredit+smallValueBytes, maxCopyCredit)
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
	if log.incomplete || t.owner.Calls.Copy == CopyNone || t.diskHasFailed() {
		return false
	}
	markChanged := func(slot uint32) { t.markChanged(slot, t.at(slot)) }
	if !t.undo(log, undoSteps[K]{add: t.create, remove: t.remove, beforeSet: markChanged}) {
		return false
	}
	log.reset()
	return true
}
