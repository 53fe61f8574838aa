package flow

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// This file makes a call of Execute take effect as a whole or not at all, in a topology with checkpoints.

// cautionFor is how long after its last failure a task that once could not undo a call takes precautions.
const cautionFor = 5 * time.Minute

// Traits say what a bolt may keep where the task cannot see it.
type Traits struct {
	HasState bool
	// FieldsAreState says that the bolt has per-task state or a Snapshot method, so a call may
	// change state without a Put.
	FieldsAreState bool
	// Flushes says that the bolt has a Flush method, so it may have buffered the tuples that it has acked.
	Flushes bool
	// ValidatesFirst says that a call which returns an error has changed nothing.
	ValidatesFirst bool
	// Commits says that the instance has output staged, which no other could take over.
	Commits bool
}

// Instance is the task's bolt, as far as retries need it.
type Instance interface {
	// Run runs a batch on the present instance.
	Run(b *driver.Batch, interrupt *atomic.Bool)
	// UndoCall takes back the latest call's changes to keyed state, and reports whether it could.
	UndoCall() bool
	Flush() error
	// RememberFields snapshots the per-task state, for an instance that takes over after the next call.
	RememberFields() error
}

// EnableRetries makes the task retry failed calls itself. It comes before the first tuple.
func (t *Intake) EnableRetries(instance Instance) {
	t.instanceCalls, t.call.intercepts, t.Held.retaining = instance, true, true
	t.call.outputs = make([]stagedOutput, 0, 8) // large enough to share no cache line with another task's
}

// SetTraits comes with each new instance.
func (t *Intake) SetTraits(traits Traits) {
	t.traits = traits
	t.hidesEffects = traits.FieldsAreState ||
		traits.Flushes && t.host.Component().Reaches((*driver.Component).HasEffects)
	t.setCaution(t.cautiousUntil)
}

// NoteFlushed says that the bolt has nothing buffered.
func (t *Intake) NoteFlushed() { t.ackedUnflushed = false }

// becomeCautious makes the next failures possible to undo, at a cost to every call.
func (t *Intake) becomeCautious() { t.setCaution(time.Now().Add(cautionFor)) }

func (t *Intake) setCaution(until time.Time) {
	settings := &t.host.Component().Config
	t.cautiousUntil = until
	t.Calls.Serial++ // the last call was logged under the old mode
	switch {
	case !until.IsZero():
		t.Calls.Copy = kept.CopyAll
	case t.traits.ValidatesFirst:
		t.Calls.Copy, t.holdsOne = kept.CopyNone, false
	default:
		t.Calls.Copy, t.holdsOne = kept.CopySmall, false
	}
	t.Lock()
	defer t.Unlock()
	t.mostUnsentBytes = settings.CreditBytes
	if !until.IsZero() {
		t.mostUnsentBytes = max(settings.CreditBytes, settings.MaxHeldBytes)
	}
}

// Prepare comes before each run of calls, with no tuple in hand. It reports whether the run must be of one call,
// because a cautious task has made sure that the instance could be replaced after it.
func (t *Intake) Prepare() (oneCall bool) {
	t.fieldsRemembered = false
	if t.cautiousUntil.IsZero() {
		return false
	}
	if time.Now().After(t.cautiousUntil) {
		t.setCaution(time.Time{})
		return false
	}
	if t.traits.Commits {
		return false
	}
	if t.traits.Flushes && t.ackedUnflushed && t.instanceCalls.Flush() != nil {
		return true
	}
	if t.traits.FieldsAreState {
		t.fieldsRemembered = t.instanceCalls.RememberFields() == nil
	}
	return t.traits.Flushes || t.fieldsRemembered
}

func (t *Intake) beginCall() {
	c := &t.call
	c.active, c.anySent, c.emitted, c.settledOthers, c.bytes = true, false, false, false, 0
	c.changesBefore, c.unanchoredBefore = t.Calls.Changes, t.Held.unanchored.Load()
	t.Calls.Serial++
	t.Calls.Active = t.Calls.Copy != kept.CopyNone
}

// commitCall sends the emits of a call that returned nil, and reports whether that settled the call.
func (t *Intake) commitCall() bool {
	c := &t.call
	if c.failure != nil || len(t.Held.thisCall) > 0 {
		return false
	}
	if len(c.outputs) > 0 {
		changed := t.Calls.Changes != c.changesBefore || t.Held.unanchored.Load() != c.unanchoredBefore
		t.sendStaged(changed || t.hidesEffects || c.anySent)
		if c.failure != nil {
			return false
		}
	}
	c.active, t.Calls.Active, t.ackedUnflushed = false, false, true
	return true
}

// settleCall deals with a call that failed or took an anchor, and reports whether its tuple is done with.
func (t *Intake) settleCall(err error) (done bool) {
	c := &t.call
	if !c.active {
		return err == nil || t.failUnprotected(err)
	}
	t.Lock()
	defer t.Unlock()
	returned := err != nil
	if err == nil {
		err = c.failure
	}
	if a := &t.Held; err == nil && len(a.thisCall) == 1 {
		err = a.inputs[a.thisCall[0].slot].failure
	}
	if err == nil {
		t.endHoldingCall()
		return true
	}
	changedNothing := returned && t.traits.ValidatesFirst
	undone := t.undoCall(changedNothing)
	t.restartDue = undone && t.traits.FieldsAreState && !changedNothing
	if t.restartDue {
		t.retrying.Store(true)
	}
	return t.failInHand(err, t.FailureOf(err), undone)
}

// endHoldingCall acts on the acks and failures that came while the call was still running.
func (t *Intake) endHoldingCall() {
	a := &t.Held
	t.call.active, t.Calls.Active = false, false
	servedOthers := t.mayHaveServedOthers()
	for _, anchor := range a.thisCall {
		in := &a.inputs[anchor.slot]
		in.servedOthers = servedOthers
		in.inCall, in.changesAfter, in.sent = false, t.Calls.Changes, in.sent || t.call.anySent
		switch {
		case in.acked:
			a.completeAcked(anchor.slot)
		case in.failure != nil:
			a.queueFailure(anchor.slot)
		}
	}
}

// undoCall takes back the state changes of the call in hand, and reports whether nothing is left of the call.
// Its emits go when it is failed. The caller has the lock.
func (t *Intake) undoCall(changedNothing bool) bool {
	c, a := &t.call, &t.Held
	if c.anySent || c.sending || a.unanchored.Load() != c.unanchoredBefore {
		return false
	}
	for _, anchor := range a.thisCall {
		if a.inputs[anchor.slot].sent {
			return false
		}
	}
	if t.mayHaveServedOthers() {
		t.holdsOne = t.holdsOne || a.holdsOthers() || c.settledOthers
		return false
	}
	if changedNothing && t.Calls.Changes == c.changesBefore {
		return true
	}
	if t.traits.FieldsAreState && !changedNothing && (!t.fieldsRemembered || a.count > len(a.thisCall)) {
		return false
	}
	if !t.instanceCalls.UndoCall() {
		return false
	}
	t.Calls.Changes = c.changesBefore
	return true
}

// mayHaveServedOthers reports whether the effects of the call in hand may be those of earlier tuples, which the bolt
// has buffered or holds. To take them back would lose those tuples. The caller has the lock.
func (t *Intake) mayHaveServedOthers() bool {
	c, a := &t.call, &t.Held
	hadOthers := t.traits.Flushes && t.ackedUnflushed || a.holdsOthers() || c.settledOthers
	return hadOthers && (c.emitted || t.Calls.Changes != c.changesBefore)
}

// dropCall discards the emits and anchors of the call in hand. The caller has the lock.
func (t *Intake) dropCall() {
	a := &t.Held
	t.dropStaged()
	for _, anchor := range a.thisCall {
		if a.retaining && a.inputs[anchor.slot].token == anchor.serial || a.live(anchor) {
			a.finish(anchor.slot)
		}
	}
	a.thisCall = a.thisCall[:0]
	t.call.active, t.call.sending, t.call.intercepts, t.call.failure = false, false, a.retaining, nil
	t.Calls.Active = false
}

// FailCall fails the tuple in hand, though its call goes on.
func (t *Intake) FailCall(err error) {
	if !t.call.active {
		t.Lock()
		defer t.Unlock()
		t.failTreesInHand(t.FailureOf(err))
		t.Held.failThisCall(t.FailureOf(err))
	} else if t.call.failure == nil {
		t.call.failure = err
	}
}

// errPanic stands for every panic when tries are paced.
var errPanic = errors.New("panic")
