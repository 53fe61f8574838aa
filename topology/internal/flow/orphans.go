package flow

import (
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// orphanMemory is how long after the last of them a task knows the orphans that caused rollbacks.
const orphanMemory = 5 * time.Minute

// Orphans is what a checkpointed topology does about the failure of a tuple that is in no tree, such as
// a window's result. No source can leave it out, so the bolt that it fails in makes the dead letter.
type Orphans struct {
	// GiveUp is nil if such tuples are simply lost. It is given the whole tuple as JSON, and the caller has the lock.
	GiveUp func(f *ledger.Failure, tuple string)

	// known has the orphans whose failures could not be taken back, by the hash of their text.
	known      map[uint64]*knownOrphan
	knownUntil time.Time
}

type knownOrphan struct {
	retry.Attempts
	// givenUp is the last failure, once the tuple is to be left out.
	givenUp *ledger.Failure
}

// failOrphan makes a dead letter at once if nothing is left of the failed call, and otherwise after a rollback.
func (x *Outbox) failOrphan(f *ledger.Failure, text string) {
	o, key := &x.Orphans, xxh3.HashString(text)
	known := o.known[key]
	if f.GivenUp && f.NoEffects || known != nil && known.givenUp != nil {
		o.GiveUp(f, text)
		return
	}
	if known == nil {
		known = &knownOrphan{}
	}
	if o.known == nil {
		o.known = map[uint64]*knownOrphan{}
	}
	o.known[key], o.knownUntil = known, time.Now().Add(orphanMemory)
	if known.Fail(f, x.Policy.Settings.MaxTries) {
		known.givenUp = new(*f)
		known.givenUp.Tries = known.Tries
	}
	x.anyKnownOrphan.Store(true)
	x.host.RollBack(f)
}

// findOrphan returns what is known of an orphan, or nil. The caller has the lock.
func (x *Outbox) findOrphan(text string) *knownOrphan {
	if time.Now().After(x.Orphans.knownUntil) {
		x.Orphans.known = nil
		x.anyKnownOrphan.Store(false)
	}
	return x.Orphans.known[xxh3.HashString(text)]
}
