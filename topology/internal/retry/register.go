package retry

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gale-stream/gale/topology/ledger"
)

// forgetAfter is how many checkpoints a record that is not read again stays in a register.
const forgetAfter = 100

// trustFor is for how many checkpoints records that failed together are not tried again, once that has not helped.
const trustFor = 60

// Register remembers the records that failed before a rollback, so that their source knows them when it reads them
// again. It outlives the source's instances. Records are numbered in the order of their reading.
//
// After a rollback, reading stops where it had got to until a checkpoint is committed. That stretch has no failures
// but the known ones, so the topology advances however many bad records follow.
type Register struct {
	// Committed is the number of the first record that no checkpoint covers.
	Committed uint64

	entries map[string]*Entry
	commits int
	// frontier ends the stretch, and step is how much of it is read for one checkpoint. Zero is all.
	frontier, step uint64
	// firstUnresolved is one more than the number of the first record that may fail again, or zero.
	firstUnresolved uint64
	// trustUntil is the count of commits until which failures are taken to be independent.
	trustUntil int
}

// Entry is what is known of one record.
type Entry struct {
	Attempts
	Failure ledger.Failure
	// GivenUp says that the record is a dead letter, and LetterGivenUp that the dead-letter stream has failed that too.
	GivenUp, LetterGivenUp bool

	letterAttempts Attempts
	timedOut       bool
	// justFailed says that a bolt gave it up before this rollback, and doubted that it is being tried once more.
	justFailed, doubted bool
	// number is the record's if it has been read since the last rollback, and noted is the count of
	// commits at its last failure.
	number    uint64
	readAgain bool
	noted     int
}

// LetterIsSuspect reports whether the record's letter is suspected of crashing a task.
func (e *Entry) LetterIsSuspect() bool { return e.letterAttempts.Suspect() }

// Empty reports whether no record is known.
func (r *Register) Empty() bool { return len(r.entries) == 0 }

// Find returns the entry of a record that has just been read, or nil.
func (r *Register) Find(number uint64, key string) *Entry {
	e := r.entries[key]
	if e != nil {
		e.number, e.readAgain = number, true
	}
	return e
}

// MayRead reports whether a record may be read before the next checkpoint.
func (r *Register) MayRead(number uint64) bool {
	return r.frontier == 0 || number < r.frontier && (r.step == 0 || number < r.Committed+r.step)
}

// Fail notes the failure of a record.
func (r *Register) Fail(number uint64, key string, f *ledger.Failure, maxTries int) {
	e := r.entryOf(key)
	// All that was queued behind a slow call times out with it, and only from then on does the task tell them apart.
	if f.Cause == ledger.CauseTimeout && !e.timedOut {
		e.timedOut = true
	} else if !e.GivenUp {
		e.Failure, e.GivenUp = *f, e.Fail(f, maxTries)
		e.number, e.justFailed = number, f.GivenUp
	}
	r.noteUnresolved(number, !e.GivenUp)
}

// GiveUp notes a record whose failure can have come of no other.
func (r *Register) GiveUp(key string, f *ledger.Failure) {
	e := r.entryOf(key)
	e.Failure, e.GivenUp, e.Tries = *f, true, f.Tries
}

// doubt has all but the first of the records that were just given up tried again, since they may have failed only on
// state that the first had changed. If all fail again, failures are trusted for a while, to save rollbacks.
func (r *Register) doubt() {
	var failed []*Entry
	confirmed, recovered := false, false
	for _, e := range r.entries {
		if e.justFailed {
			failed = append(failed, e)
		}
		if e.doubted && e.readAgain {
			confirmed, recovered = confirmed || e.justFailed, recovered || !e.justFailed
		}
		e.justFailed, e.doubted = false, e.doubted && !e.readAgain
	}
	if confirmed && !recovered {
		r.trustUntil = r.commits + trustFor
	}
	if r.commits < r.trustUntil || len(failed) < 2 {
		return
	}
	slices.SortFunc(failed, func(a, b *Entry) int { return cmp.Compare(a.number, b.number) })
	for _, e := range failed[1:] {
		e.GivenUp, e.Attempts, e.doubted = false, Attempts{}, true
	}
}

// FailLetter notes the failure of a record's dead letter.
func (r *Register) FailLetter(number uint64, key string, f *ledger.Failure, maxTries int) {
	e := r.entryOf(key)
	e.LetterGivenUp = e.letterAttempts.Fail(f, maxTries)
	r.noteUnresolved(number, !e.LetterGivenUp)
}

func (r *Register) entryOf(key string) *Entry {
	if r.entries == nil {
		r.entries = map[string]*Entry{}
	}
	if r.entries[key] == nil {
		r.entries[key] = &Entry{}
	}
	r.entries[key].noted = r.commits
	return r.entries[key]
}

func (r *Register) noteUnresolved(number uint64, unresolved bool) {
	if unresolved && (r.firstUnresolved == 0 || number < r.firstUnresolved) {
		r.firstUnresolved = number + 1
	}
}

// RollBack follows the calls of Fail, and is given the number of the next record.
func (r *Register) RollBack(next uint64) {
	r.doubt()
	if next > r.Committed {
		r.frontier = max(r.frontier, next)
	}
	if r.firstUnresolved > 0 { // what comes before it is committed first, so that its next failure costs little
		r.step = max(r.firstUnresolved-1-r.Committed, 1)
	}
	r.firstUnresolved = 0
	for _, e := range r.entries {
		e.readAgain = false
	}
}

// Commit notes that a checkpoint covers the records before cut.
func (r *Register) Commit(cut uint64) {
	if cut >= r.frontier {
		r.frontier, r.step = 0, 0
	} else if cut > r.Committed {
		r.step = min(2*r.step, r.frontier)
	}
	if cut > r.Committed {
		r.commits++
	}
	r.Committed = cut
	maps.DeleteFunc(r.entries, func(_ string, e *Entry) bool {
		return e.readAgain && e.number < cut || r.commits-e.noted > forgetAfter
	})
}
