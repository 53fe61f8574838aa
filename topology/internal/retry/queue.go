package retry

import (
	"container/heap"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

const (
	// MaxWaiting is how many records may wait for a retry before no new one is read.
	MaxWaiting = 10_000
	// Source tasks try their suspects this far apart, or closer if all of them would take longer than turnsWithin.
	turnsApart, turnsWithin = time.Second, 8 * time.Second
)

// Queue keeps a source's records from their first emit until they are removed, and schedules their retries.
// A suspect may have killed a whole worker, so it is the only record of its source task in flight.
type Queue[R any] struct {
	Settings *config.Config
	// Task is the place of this task among the Tasks of all of the topology's spouts.
	Task, Tasks int

	entries []entry[R]
	free    []uint64

	due          dueHeap
	suspects     []uint64
	inFlight     int
	waitingBytes int
	// isolating says that the one record in flight is a suspect.
	isolating bool
}

type entry[R any] struct {
	record R
	// failed is nil until the record fails.
	failed *failedRecord
}

type failedRecord struct {
	Attempts
	bytes int
}

// turn is how much longer a suspect waits after its worker was lost. That fails the suspects of all
// sources, and if they kept in step an innocent would share the poison's fate. The order reverses
// with each try, so each gets to go first.
func (q *Queue[R]) turn(tries int) time.Duration {
	place := q.Task
	if tries%2 == 0 {
		place = q.Tasks - 1 - q.Task
	}
	return time.Duration(place) * min(turnsApart, turnsWithin/time.Duration(q.Tasks))
}

// Add keeps a record that is about to be emitted, and returns its id.
func (q *Queue[R]) Add(record R) uint64 {
	q.inFlight++
	if last := len(q.free) - 1; last >= 0 {
		id := q.free[last]
		q.free = q.free[:last]
		q.entries[id].record = record
		return id
	}
	q.entries = append(q.entries, entry[R]{record: record})
	return uint64(len(q.entries) - 1)
}

// Attempts returns the history of a record, which the caller may read or replace.
func (q *Queue[R]) Attempts(id uint64) *Attempts {
	e := &q.entries[id]
	if e.failed == nil {
		e.failed = &failedRecord{}
	}
	return &e.failed.Attempts
}

// Record returns a record, which stays in place until the next Add or Remove.
func (q *Queue[R]) Record(id uint64) *R { return &q.entries[id].record }

// Remove forgets a record that is in flight.
func (q *Queue[R]) Remove(id uint64) {
	q.entries[id] = entry[R]{}
	q.free = append(q.free, id)
	q.land()
}

func (q *Queue[R]) land() {
	q.inFlight--
	q.isolating = false
}

// Fail schedules the retry of a record in flight, if the verdict is to try again.
// Otherwise the record stays in flight, and the caller must Restart or Remove it.
func (q *Queue[R]) Fail(id uint64, f ledger.Failure, bytes int, now time.Time) Verdict {
	a := q.Attempts(id)
	if f.Outage {
		wait, ok := a.outage.Next(q.Settings, 0)
		if !ok {
			return Stop
		}
		q.schedule(id, bytes, now.Add(wait))
		return TryAgain
	}
	a.EndOutage()
	workerLost := f.Cause == ledger.CauseTaskLost && f.Component == ""
	f.Alone = f.Alone || workerLost && q.isolating
	if a.Fail(&f, q.Settings.MaxTries) {
		return GiveUp
	}
	wait := driver.RetryWait(a.Tries+a.losses, q.Settings)
	if workerLost && q.isolating {
		wait += q.turn(a.Tries)
	}
	q.schedule(id, bytes, now.Add(wait))
	return TryAgain
}

// Restart gives a record that was given up a fresh set of tries, the first of them now.
func (q *Queue[R]) Restart(id uint64, bytes int, now time.Time) {
	*q.Attempts(id) = Attempts{}
	q.schedule(id, bytes, now)
}

func (q *Queue[R]) schedule(id uint64, bytes int, at time.Time) {
	q.land()
	q.entries[id].failed.bytes = bytes
	q.waitingBytes += bytes
	q.due.serial++
	heap.Push(&q.due, dueItem{id, at, q.due.serial})
}

// Due returns a record to emit again, if one may go now.
func (q *Queue[R]) Due(now time.Time) (id uint64, ok bool) {
	for !q.isolating && len(q.due.items) > 0 && !q.due.items[0].at.After(now) {
		id = heap.Pop(&q.due).(dueItem).id
		if !q.Attempts(id).Suspect() {
			return q.launch(id), true
		}
		q.suspects = append(q.suspects, id)
	}
	if len(q.suspects) == 0 || q.inFlight > 0 {
		return 0, false
	}
	id, q.suspects, q.isolating = q.suspects[0], q.suspects[1:], true
	return q.launch(id), true
}

func (q *Queue[R]) launch(id uint64) uint64 {
	q.inFlight++
	q.waitingBytes -= q.entries[id].failed.bytes
	return id
}

// NextDue returns when Due may next have a record, unless that depends on one in flight.
func (q *Queue[R]) NextDue() (at time.Time, ok bool) {
	if q.isolating || len(q.due.items) == 0 {
		return time.Time{}, false
	}
	return q.due.items[0].at, true
}

// Waiting reports whether any record waits for a retry.
func (q *Queue[R]) Waiting() bool { return len(q.due.items) > 0 || len(q.suspects) > 0 }

// Isolating reports whether suspects are being tried one at a time.
func (q *Queue[R]) Isolating() bool { return q.isolating || len(q.suspects) > 0 }

// HasRoom reports whether a new record may be read.
func (q *Queue[R]) HasRoom() bool {
	return !q.Isolating() && len(q.due.items) < MaxWaiting && q.waitingBytes < q.Settings.MaxSpoutWaitingBytes
}

type dueItem struct {
	id     uint64
	at     time.Time
	serial uint64
}

// dueHeap orders retries by time, and those of one time as they failed.
type dueHeap struct {
	items  []dueItem
	serial uint64
}

func (h *dueHeap) Len() int      { return len(h.items) }
func (h *dueHeap) Swap(i, j int) { h.items[i], h.items[j] = h.items[j], h.items[i] }
func (h *dueHeap) Push(x any)    { h.items = append(h.items, x.(dueItem)) }

func (h *dueHeap) Less(i, j int) bool {
	a, b := h.items[i], h.items[j]
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.serial < b.serial
}

func (h *dueHeap) Pop() any {
	last := h.items[len(h.items)-1]
	h.items = h.items[:len(h.items)-1]
	return last
}
