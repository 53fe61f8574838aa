// Package retry decides when a failed tuple is tried again, when it is tried alone, and when it is given up.
//
// [Attempts] is what one tuple has been through. A bolt task retries under a [Policy]. A source keeps its failed
// records in a [Queue] if it replays them one by one, and in a [Register] if it reads them again after a rollback.
package retry

import (
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// lossesToSuspect is how often a tuple may be lost in a crash before it is tried alone.
const lossesToSuspect = 2

// Attempts is the history of one tuple or record. The zero value has had no failure.
type Attempts struct {
	// Tries counts the failures that were the tuple's own.
	Tries  int
	losses int
	outage driver.OutageBackoff

	// share is how much of the usual waits its tries have between them, and waited is their sum.
	share  float64
	waited time.Duration
}

// Suspect reports whether the tuple has been lost in so many crashes that it must now run alone.
//
// This is how a poison tuple is isolated. A crash does not say which of a task's tuples caused it, so it counts against
// a tuple only if that was a suspect and the task had no other. The rest use no try, whichever source they came from.
func (a *Attempts) Suspect() bool { return a.losses >= lossesToSuspect }

// Lose notes that the tuple was lost in a crash, and reports whether that uses a try.
func (a *Attempts) Lose(alone bool) (usesTry bool) {
	if alone && a.Suspect() {
		return true
	}
	a.losses++
	return false
}

// Fail notes the failure of a record's tree, and reports whether the record is given up.
func (a *Attempts) Fail(f *ledger.Failure, maxTries int) (givenUp bool) {
	switch {
	case f.Blameless:
		return false
	case f.GivenUp:
		a.Tries = max(a.Tries+1, f.Tries)
		return true
	case f.Cause == ledger.CauseTaskLost && f.Tries == 0 && !a.Lose(f.Alone):
		return false
	}
	a.Tries += max(f.Tries, 1)
	return f.Permanent || a.Tries >= maxTries
}
