package statebackend

import "github.com/gale-stream/gale/topology/statedisk"

// This file gives each key of a table a timer. A timer's due time is a function of its key and value, so whatever
// stores, moves or undoes a value does the same to its timer. Only the order of the timers is kept apart, in a queue
// that is rebuilt for each instance.

// Never is the due time of a key that has no timer. Times are Unix nanoseconds.
const Never = statedisk.Never

// TimerSpec defines the timers of a table. Its functions belong to one instance of the bolt.
type TimerSpec[K comparable, V any] struct {
	// ProcessingTime is set if the timers follow the machine's clock, and not the watermark.
	ProcessingTime bool
	Due            func(K, *V) int64
	// Bind returns the function that fires a timer, or an error if out is not the emitter that the bolt expects.
	Bind func(out any) (Fire[K], error)
}

// Fire handles a timer. early is set if it fires only because the input has ended.
type Fire[K comparable] func(key K, due int64, early bool) error

// TimerTable is a part that may have timers.
type TimerTable interface {
	// TimerClock reports whether the part has timers, and if so whether they follow the machine's clock.
	TimerClock() (processingTime, hasTimers bool)
	// StartTimers is called once the instance is open, with the bolt's emitter.
	StartTimers(out any) error
	// NextDue returns when the first timer is due, or Never. A result after now may be earlier than the true one.
	NextDue(now int64) int64
	// FireNext fires the timer that NextDue has just found to be due.
	FireNext(early bool) error
}

// timerQueue orders the timers of a table. A timer that is cancelled or postponed stays in the heap, and is checked
// when it comes first. So a key that postpones its timer with each tuple costs the heap nothing.
type timerQueue[K comparable] struct {
	heap timerHeap
	// queued has, for each slot, the time at which it is in the heap, or Never. Its other entries there are stale.
	queued []*[pageSlots]int64
	fire   Fire[K]
}

func (q *timerQueue[K]) queuedAt(slot uint32) *int64 {
	for int(slot/pageSlots) >= len(q.queued) {
		page := new([pageSlots]int64)
		for i := range page {
			page[i] = Never
		}
		q.queued = append(q.queued, page)
	}
	return &q.queued[slot/pageSlots][slot%pageSlots]
}

// TimerClock implements [TimerTable].
func (t *Table[K, V]) TimerClock() (processingTime, hasTimers bool) {
	return t.Timers.ProcessingTime, t.Timers.Due != nil
}

// StartTimers implements [TimerTable].
func (t *Table[K, V]) StartTimers(out any) error {
	fire, err := t.Timers.Bind(out)
	if err != nil {
		return err
	}
	t.queue = &timerQueue[K]{fire: fire}
	for slot := range t.slots {
		if t.at(slot).live {
			t.schedule(slot)
		}
	}
	if t.disk != nil {
		t.startDiskTimers()
	}
	return nil
}

// schedule is called after a live entry's value has changed, if the table has a queue.
func (t *Table[K, V]) schedule(slot uint32) {
	e, q := t.at(slot), t.queue
	due, queued := t.Timers.Due(e.key, &e.value), q.queuedAt(slot)
	if due >= *queued {
		return
	}
	*queued = due
	q.heap.push(due, slot)
	if q.heap.size > 2*int(t.slots)+pageSlots {
		q.dropStale(t.slots)
	}
}

// dropStale rebuilds the heap. Timers that are often moved to an earlier time would otherwise fill it.
func (q *timerQueue[K]) dropStale(slots uint32) {
	q.heap = timerHeap{}
	for slot := range slots {
		if due := *q.queuedAt(slot); due != Never {
			q.heap.push(due, slot)
		}
	}
}

// NextDue implements [TimerTable].
func (t *Table[K, V]) NextDue(now int64) int64 {
	if t.disk != nil {
		return t.nextDueOnDisk(now)
	}
	return t.nextCachedDue(now)
}

func (t *Table[K, V]) nextCachedDue(now int64) int64 {
	q := t.queue
	for q.heap.size > 0 {
		due, slot := q.heap.first()
		if due > now {
			return due
		}
		if slot >= t.slots { // The cache has shrunk.
			q.heap.pop()
			continue
		}
		e, queued := t.at(slot), q.queuedAt(slot)
		isCurrent, exists := *queued == due, e.live && !t.expired(slot)
		if isCurrent && exists && t.Timers.Due(e.key, &e.value) == due {
			return due
		}

		q.heap.pop()
		if isCurrent {
			*queued = Never
		}
		if isCurrent && exists {
			t.schedule(slot)
		}
	}
	return Never
}

// FireNext implements [TimerTable].
func (t *Table[K, V]) FireNext(early bool) error {
	q := t.queue
	due, slot := q.heap.first()
	q.heap.pop()
	*q.queuedAt(slot) = Never
	t.firing = slot + 1
	err := q.fire(t.at(slot).key, due, early)
	t.firing = 0
	return err
}
