package flow

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file deals with a task's tuples when its instance has crashed.

// errLost stands for every crash when tries are paced.
var errLost = errors.New("lost")

// Recover implements the method of driver.Bolt.
func (t *Intake) Recover(why ledger.Failure, requested bool) bool {
	inCall := t.call.active
	if !t.Held.retaining || !inCall && !requested {
		return false
	}
	recovered := t.takeBackAll(&why, inCall)
	t.heedCaution()
	if recovered && inCall {
		t.leaveBatch()
		if t.redelivery != nil {
			t.endRedelivery()
		}
	}
	return recovered
}

// takeBackAll schedules another try of every tuple that the instance had, unless one of them cannot be taken back.
func (t *Intake) takeBackAll(why *ledger.Failure, inCall bool) bool {
	t.Lock()
	defer t.Unlock()
	a := &t.Held
	if !t.canReplaceInstance(inCall) || inCall && !t.undoCall(false) {
		t.cautionDue = inCall
		return false
	}
	var lost []uint32
	for slot := range a.inputs {
		in := &a.inputs[slot]
		switch {
		case in.token == 0 || in.inCall:
		case in.acked && in.sent && len(in.emits) > 0: // the crash came in the middle of its output
			return false
		case in.parked:
		case !t.canRedeliver(uint32(slot)) || in.changesBefore != t.Calls.Changes:
			return false
		default:
			lost = append(lost, uint32(slot))
		}
	}
	if inCall && t.failInHand(errPanic, why, true) {
		t.attempts = nil
	}
	for _, slot := range lost {
		t.lose(slot, *why, !inCall, len(lost) == 1)
	}
	a.abandoned, t.heldDeadline, t.ackedUnflushed = a.next, time.Time{}, false
	return true
}

// canReplaceInstance reports whether the instance has no work of tuples that it has already acked.
func (t *Intake) canReplaceInstance(inCall bool) bool {
	a := &t.Held
	switch {
	case t.traits.Commits, t.interrupted:
		return false
	case t.traits.FieldsAreState && !inCall:
		return false
	case t.ackedUnflushed && (t.traits.Flushes || !inCall):
		return false
	case !t.Shared() || len(t.lanes) == 0:
		return true
	}
	// A bolt with goroutines of its own may ack first and emit afterwards. One that anchors its emits cannot.
	return a.unanchored.Load() == 0 && (a.anyDeferred || !a.anyAcked)
}

// lose schedules another try of a held tuple, which uses none unless the crash can be traced to it.
func (t *Intake) lose(slot uint32, why ledger.Failure, mayBeCulprit, alone bool) {
	a := &t.Held
	in := &a.inputs[slot]
	a.park(slot)
	a.keepPlace(slot)
	a.keepFromTimingOut(slot)
	if in.attempts == nil {
		in.attempts = &retry.Attempts{}
	}
	if mayBeCulprit && in.attempts.Lose(alone) {
		why.Cause = ledger.CauseTaskLost
		t.judgeHeld(slot, errLost, &why, true)
		return
	}
	t.scheduleRedelivery(slot, time.Time{})
}

// leaveBatch follows a call that did not return.
func (t *Intake) leaveBatch() {
	if t.span != nil {
		t.endSpan()
	}
	t.leaveRun()
	t.Batch = nil
}

// Abandon fails the tuple in hand with the given failure, and the held ones as lost.
func (t *Intake) Abandon(inHand ledger.Failure) (hadTuple bool) {
	lost := inHand
	lost.Cause, lost.Permanent = ledger.CauseTaskLost, false
	if t.Batch != nil {
		lost.Blameless, hadTuple = true, true
		if t.attempts != nil {
			inHand.Tries = t.attempts.Tries + 1
		}
		t.Lock()
		t.failTreesInHand(&inHand)
		t.dropCall()
		t.Unlock()
		t.leaveBatch()
	}
	t.Lock()
	defer t.Unlock()
	lost.Alone = t.Held.holdsOneTree()
	t.Held.failAll(&lost)
	t.attempts, t.redelivery, t.toRedeliver, t.resumeAt, t.heldDeadline = nil, nil, nil, time.Time{}, time.Time{}
	t.restartDue, t.interrupted, t.ackedUnflushed = false, false, false
	t.retrying.Store(false)
	t.counters.EndOutage()
	return hadTuple
}
