package flow

import (
	"time"

	"github.com/gale-stream/gale/topology/ledger"
)

// This file runs a tuple alone: the bolt holds no other from before its call until it is settled.
// That is how a crash is traced to one tuple, and how a held tuple's changes to state stay possible to undo.

// mayRunAlone reports whether the bolt holds nothing, and otherwise makes the task wait for that.
// The caller has the lock.
func (t *Intake) mayRunAlone() bool {
	if t.Held.unsettled() == 0 || t.waitedInVain {
		return true
	}
	t.awaitHeld()
	return false
}

// awaitHeld waits for only part of a timeout, since some bolts settle nothing until more input comes.
func (t *Intake) awaitHeld() {
	t.waitedInVain = false
	if t.Held.unsettled() > 0 {
		t.heldDeadline = time.Now().Add(t.Policy.Settings.MessageTimeout / 4)
		t.retrying.Store(true)
	}
}

// waitForHeld returns how long the task may yet wait for the bolt to settle what it holds.
func (t *Intake) waitForHeld() time.Duration {
	if t.heldDeadline.IsZero() {
		return 0
	}
	wait, holds := time.Until(t.heldDeadline), t.Held.unsettled() > 0
	if holds && wait > 0 {
		return wait
	}
	t.heldDeadline, t.waitedInVain = time.Time{}, holds
	return 0
}

// holdsOneTree reports whether the bolt holds one tuple, or only tuples of the same tree.
func (a *Anchors) holdsOneTree() bool {
	if a.unsettled() == 1 {
		return true
	}
	var only ledger.Trees
	for slot := range a.slots {
		h := &a.slots[slot]
		if h.serial == 0 || a.retaining && a.inputs[slot].parked {
			continue
		}
		if len(h.links) != 1 || only.Family != 0 && h.links[0].Trees != only {
			return false
		}
		only = h.links[0].Trees
	}
	return true
}
