package flow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file tries failed tuples again in the task where they failed. No later tuple is run meanwhile.

// failedTuple is the tuple in hand or a held one.
type failedTuple struct {
	attempts *retry.Attempts
	trees    []ledger.Trees
	span     *tupleSpan
	// effects says that its record may have had effects elsewhere, and undone that its own calls have been taken back.
	effects, undone bool
	// describe shows it in an incident, and text gives all of it.
	describe, text func() string
}

// judge returns the wait before the tuple's next try, or fails its trees and returns false. The caller has the lock.
func (t *Intake) judge(tuple failedTuple, err error, f *ledger.Failure) (wait time.Duration, again bool) {
	settings := t.Policy.Settings
	wait, verdict := t.Policy.Judge(tuple.attempts, err)
	if verdict == retry.Stop {
		t.host.Crash(
			t.instance,
			&driver.PermanentError{Err: fmt.Errorf("an outage has lasted for %v: %w", settings.MaxOutage, err)},
		)
		return settings.MaxRetryBackoff, true
	}
	if !f.Permanent && t.Held.retaining && (!tuple.undone || !t.cautiousUntil.IsZero()) {
		t.cautionDue = true
	}
	if verdict == retry.TryAgain && tuple.undone {
		t.noteRetry(tuple, f, wait)
		return wait, true
	}
	t.counters.EndOutage()
	f.Tries, f.GivenUp = tuple.attempts.Tries, verdict == retry.GiveUp
	f.NoEffects = tuple.undone && (!tuple.effects || len(tuple.trees) == 0)
	t.report(f, len(tuple.trees) > 0, tuple.span, tuple.describe, tuple.text)
	for _, trees := range tuple.trees {
		t.fail(trees, f)
	}
	return 0, false
}

func (t *Intake) noteRetry(tuple failedTuple, f *ledger.Failure, wait time.Duration) {
	tuple.span.fail(f)
	t.counters.Retried.Add(1)
	switch {
	case f.Outage:
		t.counters.NoteOutage(f.Text)
		t.host.NoteIncident(driver.Incident{Cause: driver.CauseOutage, Error: f.Text, Span: tuple.span.context()})
		t.host.Warn("the topology is held back by an outage, and will try again", "error", f.Text, "after", wait)
	case f.Cause == ledger.CauseError: // the runtime reports crashes
		t.counters.EndOutage()
		t.host.NoteIncident(
			driver.Incident{Cause: f.Cause, Error: f.Text, Span: tuple.span.context(), Tuple: tuple.describe},
		)
		t.host.Warn("a tuple failed and will be tried again", "error", f.Text)
	}
}

// noteSuccess takes the tuple's attempts, which are nil unless it has failed before.
func (x *Outbox) noteSuccess(attempts *retry.Attempts) {
	x.Policy.Succeeded()
	if attempts != nil {
		x.counters.EndOutage()
	}
}

// failInHand judges the tuple in hand, and reports whether it is done with. If not, the batch's cursor is on it again.
// The caller has the lock.
func (t *Intake) failInHand(err error, f *ledger.Failure, undone bool) (done bool) {
	if t.attempts == nil {
		t.attempts = &retry.Attempts{}
	}
	wait, again := t.judge(failedTuple{
		attempts: t.attempts,
		trees:    t.inHand(),
		span:     t.span,
		effects:  t.member&driver.WithEffects != 0,
		undone:   undone,
		describe: t.InHand,
		text:     t.TextInHand,
	}, err, f)
	t.dropCall()
	t.watchNext = true
	if !again {
		return true
	}
	t.putBack()
	if wait > 0 {
		t.resumeAt = time.Now().Add(wait)
		t.retrying.Store(true)
	}
	return false
}

// failUnprotected follows an error in a task that cannot take a call back. Only an outage is waited out there.
func (t *Intake) failUnprotected(err error) (done bool) {
	t.Lock()
	defer t.Unlock()
	f := t.FailureOf(err)
	if f.Outage {
		return t.failInHand(err, f, true)
	}
	t.failTreesInHand(f)
	t.Held.failThisCall(f)
	return true
}

// Retrying reports whether Retry has work. It needs no lock.
func (x *Outbox) Retrying() bool { return x.retrying.Load() }

// Retry implements the method of driver.Bolt.
func (t *Intake) Retry() driver.RetryStep {
	if t.restartDue {
		t.restartDue = false
		return driver.RetryStep{Restart: true}
	}
	step, slot, redeliver := t.nextStep()
	t.heedCaution()
	if redeliver {
		t.redeliver(slot)
	}
	return step
}

// heedCaution follows judge, once the lock is free.
func (t *Intake) heedCaution() {
	if t.cautionDue {
		t.cautionDue = false
		t.becomeCautious()
	}
}

func (t *Intake) nextStep() (step driver.RetryStep, slot uint32, redeliver bool) {
	t.Lock()
	defer t.Unlock()
	a := &t.Held
	for _, slot := range a.failed {
		t.judgeHeld(slot, a.inputs[slot].failure, t.FailureOf(a.inputs[slot].failure), t.undoHeld(slot))
	}
	a.failed = a.failed[:0]
	a.sendAcked()
	if wait := t.waitForHeld(); wait > 0 {
		return driver.RetryStep{Wait: wait, Flush: true}, 0, false
	}
	if len(t.toRedeliver) == 0 {
		wait := max(time.Until(t.resumeAt), 0)
		t.retrying.Store(wait > 0)
		return driver.RetryStep{Wait: wait}, 0, false
	}
	slot = t.toRedeliver[0]
	in := &a.inputs[slot]
	if wait := time.Until(in.due); wait > 0 {
		return driver.RetryStep{Wait: wait}, 0, false
	}
	if (in.attempts.Suspect() || t.holdsOne) && !t.mayRunAlone() {
		return driver.RetryStep{}, 0, false
	}
	t.toRedeliver = t.toRedeliver[1:]
	return driver.RetryStep{Ran: true}, slot, true
}

// canRedeliver reports whether a held tuple has had no effect, other than on the state, that another try would repeat.
func (t *Intake) canRedeliver(slot uint32) bool {
	in := &t.Held.inputs[slot]
	emitted := in.sent || in.unanchoredBefore != t.Held.unanchored.Load()
	return in.from != nil && !emitted && !in.oneOfSeveral && !in.servedOthers && !t.traits.FieldsAreState
}

// undoHeld reports whether nothing is left of a held tuple's call. Changes to state
// can be taken back only if no other call has followed, since that may have read them.
func (t *Intake) undoHeld(slot uint32) bool {
	in := &t.Held.inputs[slot]
	switch {
	case in.servedOthers:
	case !t.canRedeliver(slot):
		return false
	case t.Calls.Changes == in.changesBefore:
		return true
	case t.Calls.Serial == in.call && t.Calls.Changes == in.changesAfter && t.instanceCalls.UndoCall():
		t.Calls.Changes = in.changesBefore
		return true
	}
	t.holdsOne = t.holdsOne || !driver.IsPermanent(in.failure)
	return false
}

// judgeHeld schedules a parked tuple's next try, or fails and releases it. The caller has the lock.
func (t *Intake) judgeHeld(slot uint32, err error, f *ledger.Failure, undone bool) {
	a := &t.Held
	in := &a.inputs[slot]
	if in.attempts == nil {
		in.attempts = &retry.Attempts{}
	}
	wait, again := t.judge(failedTuple{
		attempts: in.attempts,
		trees:    a.appendTrees(nil, slot),
		span:     a.slots[slot].span,
		effects:  in.inputEffects,
		undone:   undone,
		describe: func() string { return a.describe(slot) },
		text:     func() string { return in.text(slot) },
	}, err, f)
	if again {
		t.scheduleRedelivery(slot, time.Now().Add(wait))
	} else {
		a.release(slot)
	}
}

func (t *Intake) scheduleRedelivery(slot uint32, due time.Time) {
	a := &t.Held
	a.dropDeferred(slot)
	a.inputs[slot].due, a.inputs[slot].failure = due, nil
	at, _ := slices.BinarySearchFunc(t.toRedeliver, a.inputs[slot].arrival, func(other uint32, arrival uint64) int {
		return cmp.Compare(a.inputs[other].arrival, arrival)
	})
	t.toRedeliver = slices.Insert(t.toRedeliver, at, slot)
	t.retrying.Store(true)
}

// redelivery is a call that gives a held tuple to the bolt again. It has what it displaced of the batch in the inbox.
type redelivery struct {
	slot     uint32
	batch    *driver.Batch
	attempts *retry.Attempts
	resumeAt time.Time
}

// redeliver runs a held tuple as a batch of its own, with new edges. The slot keeps the tuple until that is done.
func (t *Intake) redeliver(slot uint32) {
	t.Prepare()
	t.Lock()
	a := &t.Held
	in, h := &a.inputs[slot], &a.slots[slot]
	b := in.from.batchOf(slot)
	b.Stamp, b.Bytes = in.stamp, h.bytes
	for _, trees := range a.appendTrees(nil, slot) {
		link := driver.Link{Trees: trees, Edge: t.newID(), To: 1}
		t.toggle(trees, link.Edge)
		b.Links = append(b.Links, link)
	}
	b.Members = append(b.Members, memberOf(b.Links, in.inputEffects))
	if h.span != nil {
		b.Traces = append(b.Traces, driver.Trace{Lineage: h.span.lineage, SentAt: time.Now().UnixNano()})
	}
	t.redelivery = &redelivery{slot, b, t.attempts, t.resumeAt}
	t.attempts, t.resumeAt = in.attempts, time.Time{}
	t.Unlock()

	t.instanceCalls.Run(b, driver.AfterEachCall)
	t.endRedelivery()
}

func (t *Intake) endRedelivery() {
	t.Lock()
	defer t.Unlock()
	r, a := t.redelivery, &t.Held
	if r.batch.Done() {
		a.finish(r.slot)
		a.sendAcked()
	} else {
		for _, l := range r.batch.Links {
			t.toggle(l.Trees, l.Edge)
		}
		t.scheduleRedelivery(r.slot, t.resumeAt)
	}
	r.batch.Recycle()
	t.redelivery, t.attempts, t.resumeAt = nil, r.attempts, r.resumeAt
	t.retrying.Store(true)
}

// memberOf returns the member of a row that is in all the trees of its links.
func memberOf(links []driver.Link, withEffects bool) (member uint8) {
	if len(links) != 1 || links[0].Len() != 1 {
		return driver.Joint
	}
	for only := range links[0].Each {
		member = uint8(only)
	}
	if withEffects {
		member |= driver.WithEffects
	}
	return member
}
