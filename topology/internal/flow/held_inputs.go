package flow

import (
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file keeps what a task needs in order to give a held tuple to its bolt again. It is used only with checkpoints.

// heldInput stands beside a held tuple's slot.
type heldInput struct {
	// token is zero in a free slot. Arrival orders the tuples, and stays the same when one is tried again.
	token, arrival uint64
	// from has the tuple's value. It is nil for a Hold outside Execute.
	from  input
	stamp driver.Stamp

	// attempts is nil until the tuple fails. Then failure is set until the task has judged it, and due after that.
	attempts *retry.Attempts
	failure  error
	due      time.Time

	emits                  []deferredEmit
	emitBytes, effectEmits int
	// refusal is the error of an emit that could not be routed, which turns an ack into a failure.
	refusal error

	// These are the task's counts of state changes around the tuple's call, and of unanchored emits before it.
	call, changesBefore, changesAfter, unanchoredBefore uint64

	// inputEffects says that the record may have had effects by another way than this tuple,
	// and effects the same of the tuple's output. Sent says that some of that output has left.
	inputEffects, effects, sent bool
	// oneOfSeveral says that the tuple has other anchors, without which it cannot be tried again.
	oneOfSeveral bool
	// servedOthers says that the effects of its call may be those of earlier tuples.
	servedOthers bool
	// inCall is set until the tuple's own call is settled. Parked says that the bolt has let go of the tuple,
	// which is acked and waits for its place in the output, or has failed and waits for another try.
	inCall, parked, acked, hasPlace bool
}

// retain follows Hold. The caller has the lock.
func (t *Intake) retain(anchor Anchor) {
	a := &t.Held
	for len(a.inputs) < len(a.slots) {
		a.inputs = append(a.inputs, heldInput{})
	}
	in := &a.inputs[anchor.slot]
	*in = heldInput{token: anchor.serial, arrival: anchor.serial, emits: in.emits[:0], effects: true}
	if r := t.redelivery; r != nil {
		in.arrival = a.inputs[r.slot].arrival
	}
	a.countBeforeWatermark(in.arrival, +1)
	if t.Batch == nil {
		return
	}
	in.from, in.stamp, in.attempts, in.inCall = t.input, t.Batch.Stamp, t.attempts, true
	in.call, in.changesBefore, in.unanchoredBefore = t.Calls.Serial, t.call.changesBefore, t.call.unanchoredBefore
	in.inputEffects, in.sent = t.member&driver.WithEffects != 0, t.call.anySent
	in.effects = in.inputEffects || in.sent || t.traits.HasState
	t.input.retain(t.Batch, anchor.slot)
	if in.attempts != nil {
		a.keepPlace(anchor.slot)
	}
	if len(a.thisCall) > 1 {
		first := &a.inputs[a.thisCall[0].slot]
		first.effects, first.oneOfSeveral, in.effects, in.oneOfSeveral = true, true, true, true
	}
	for _, o := range t.call.outputs {
		o.deferStaged(anchor.slot)
	}
	t.call.outputs = t.call.outputs[:0]
}

// forget comes as a slot is released.
func (a *Anchors) forget(slot uint32) {
	in := &a.inputs[slot]
	a.dropDeferred(slot)
	a.countBeforeWatermark(in.arrival, -1)
	if in.parked {
		a.parked--
	}
	if in.from != nil {
		in.from.forget(slot)
	}
	in.token, in.from, in.attempts, in.failure, in.refusal = 0, nil, nil, nil, nil
}

// park takes a tuple from the bolt, whose anchor is stale from now on, and keeps its trees open.
func (a *Anchors) park(slot uint32) {
	if !a.box.inBackground && !a.inputs[slot].inCall {
		a.box.call.settledOthers = true
	}
	a.inputs[slot].parked = true
	a.parked++
	a.slots[slot].serial = a.next
	a.next++
}

// keepFromTimingOut is for a parked tuple that waits.
func (a *Anchors) keepFromTimingOut(slot uint32) {
	a.AwaitDurable([]Anchor{{slot, a.slots[slot].serial}})
}

// unsettled counts the tuples that the bolt itself holds.
func (a *Anchors) unsettled() int { return a.count - a.parked }

// holdsOthers reports whether the bolt holds a tuple besides the one in hand.
func (a *Anchors) holdsOthers() bool {
	own := 0
	for _, anchor := range a.thisCall {
		if a.live(anchor) {
			own++
		}
	}
	return a.unsettled() > own
}

func (a *Anchors) ackRetained(slot uint32) {
	in := &a.inputs[slot]
	if in.refusal != nil {
		a.failRetained(slot, in.refusal)
		return
	}
	a.box.noteSuccess(in.attempts)
	in.acked, a.anyAcked = true, true
	a.park(slot)
	if in.inCall {
		return
	}
	if !a.box.inBackground && a.box.call.active && len(in.emits) > 0 { // the output may have come of the tuple in hand
		a.box.call.anySent = true
	}
	a.completeAcked(slot)
}

// completeAcked finishes an acked tuple, unless its output must wait.
func (a *Anchors) completeAcked(slot uint32) {
	in := &a.inputs[slot]
	if len(in.emits) == 0 {
		a.finish(slot)
	}
	a.sendAcked()
	if in.token != 0 {
		a.keepFromTimingOut(slot)
	}
}

// failRetained leaves the failure for the task's goroutine, which alone can undo changes to state.
func (a *Anchors) failRetained(slot uint32, err error) {
	in := &a.inputs[slot]
	in.failure = err
	a.park(slot)
	a.keepPlace(slot)
	if !in.inCall {
		a.queueFailure(slot)
	}
}

func (a *Anchors) queueFailure(slot uint32) {
	a.keepFromTimingOut(slot)
	a.failed = append(a.failed, slot)
	a.box.retrying.Store(true)
}

// appendTrees adds a held tuple's trees to a list of parents.
func (a *Anchors) appendTrees(parents []ledger.Trees, slot uint32) []ledger.Trees {
	for _, l := range a.slots[slot].links {
		if last := len(parents) - 1; last >= 0 && parents[last].Family == l.Family {
			parents[last].Members |= l.Members
		} else {
			parents = append(parents, l.Trees)
		}
	}
	return parents
}

// text returns a held tuple as JSON, or "" if it has no value.
func (in *heldInput) text(slot uint32) string {
	if in.from == nil {
		return ""
	}
	return in.from.retainedText(slot)
}

func (a *Anchors) describe(slot uint32) string {
	if from := a.inputs[slot].from; from != nil {
		return from.describeRetained(a.box, slot)
	}
	return ""
}

func (in *Input[T, Out]) retain(b *driver.Batch, slot uint32) {
	for len(in.retained) <= int(slot) {
		in.retained = append(in.retained, *new(T))
	}
	in.retained[slot] = in.inHand(b)
}

func (in *Input[T, Out]) forget(slot uint32) { in.retained[slot] = *new(T) }

func (in *Input[T, Out]) retainedText(slot uint32) string { return in.Stream.text(in.retained[slot]) }

func (in *Input[T, Out]) describeRetained(x *Outbox, slot uint32) string {
	return in.Stream.describe(x, in.retained[slot])
}

// batchOf returns a batch of one held tuple, with no lineage yet.
func (in *Input[T, Out]) batchOf(slot uint32) *driver.Batch {
	rows := in.Stream.newRows()
	rows.values, rows.Len = append(rows.values, in.retained[slot]), 1
	return &rows.Batch
}
