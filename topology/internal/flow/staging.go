package flow

import "github.com/gale-stream/gale/topology/driver"

// This file keeps the emits of a call back until the call has succeeded. It is used only with checkpoints.

const (
	// unmeasuredEmits is how many emits of a call are staged without a look at their size.
	unmeasuredEmits = 8
	// stagedEmitBytes is what a staged emit costs beside its tuple.
	stagedEmitBytes = 32
)

// call is the call of Execute that is in progress. Only the task's goroutine uses it.
type call struct {
	// intercepts makes Emit stage its tuple. It is set throughout if failed calls are retried, except while sending.
	intercepts bool
	// active is set from the start of a call until it is settled, and sending while its staged emits go out.
	active, sending bool

	outputs []stagedOutput
	// emits counts those staged, and effectEmits those of them on streams that lead to effects.
	emits, effectEmits, bytes int
	// anySent says that an emit has left, so the call cannot be taken back.
	anySent bool
	// failure is set by Fail, or by an emit that was refused.
	failure error

	// These are the task's counts of state changes and of unanchored emits when the call began.
	changesBefore, unanchoredBefore uint64
}

// stagedOutput is an [Output] that has staged emits.
type stagedOutput interface {
	sendStaged(withEffects bool)
	deferStaged(slot uint32)
	dropStaged()
}

type stagedEmit[T any] struct {
	value      T
	target     int32
	unanchored bool
}

// intercept is Emit in a task that retries failed calls.
func (o *Output[T]) intercept(v T, target int, unanchored bool) {
	x := o.box
	c := &x.call
	switch {
	case !c.active:
		x.Held.unanchored.Add(1)
		o.emitNow(v, target, true)
	case len(x.Held.thisCall) > 0:
		x.Lock()
		defer x.Unlock()
		o.deferEmit(x.Held.thisCall[0].slot, v, target, unanchored)
	case c.anySent:
		x.member |= driver.WithEffects
		o.emitNow(v, target, unanchored)
	default:
		if len(o.staged) == 0 {
			c.outputs = append(c.outputs, o)
		}
		o.staged = append(o.staged, stagedEmit[T]{v, int32(target), unanchored})
		c.emits++
		c.effectEmits += o.effects
		if c.emits > unmeasuredEmits {
			o.measureStaged()
		}
	}
}

// measureStaged lets a call that emits too much go on without staging.
func (o *Output[T]) measureStaged() {
	x := o.box
	x.call.bytes += stagedEmitBytes + o.sizer.Size(&o.staged[len(o.staged)-1].value)
	if x.call.bytes > x.mostUnsentBytes {
		x.sendStaged(true)
	}
}

// sendStaged sends what the call has emitted so far. It stops at an emit that is refused.
func (x *Outbox) sendStaged(withEffects bool) {
	c := &x.call
	c.intercepts, c.sending = false, true
	for _, o := range c.outputs {
		o.sendStaged(withEffects)
	}
	c.intercepts, c.sending, c.outputs = true, false, c.outputs[:0]
}

func (o *Output[T]) sendStaged(withEffects bool) {
	x := o.box
	c, member := &x.call, x.member
	if withEffects || c.effectEmits > o.effects { // another tuple of the call may have effects
		x.member |= driver.WithEffects
	}
	for i := 0; i < len(o.staged) && c.failure == nil; i++ {
		if e := &o.staged[i]; e.unanchored {
			o.emitNow(e.value, int(e.target), true)
		} else {
			o.Emit(e.value, int(e.target))
		}
		c.anySent = c.anySent || c.failure == nil || o.fansOut
	}
	x.member = member
	if len(o.staged) > unmeasuredEmits || x.Shared() || x.size >= largeTuple { // a few small ones are not worth clearing
		clear(o.staged)
	}
	o.staged = o.staged[:0]
}

// deferStaged hands the emits so far to the anchor that the call has just taken. The caller has the lock.
func (o *Output[T]) deferStaged(slot uint32) {
	for _, e := range o.staged {
		o.deferEmit(slot, e.value, int(e.target), e.unanchored)
	}
	o.dropStaged()
}

func (o *Output[T]) dropStaged() {
	clear(o.staged)
	o.staged = o.staged[:0]
}

func (x *Outbox) dropStaged() {
	for _, o := range x.call.outputs {
		o.dropStaged()
	}
	x.call.outputs = x.call.outputs[:0]
}

// EmitAnchoredInCall is [EmitAnchored] on the task's own goroutine, which does not have the lock.
func EmitAnchoredInCall[T any](o *Output[T], v T, anchors []Anchor, target int) {
	x := o.box
	if x.call.active && len(anchors) == 0 {
		o.intercept(v, target, true)
		return
	}
	if x.call.active && len(anchors) > 1 { // it goes out now, behind what was emitted before it
		x.sendStaged(true)
		x.call.anySent = true
	}
	x.Lock()
	defer x.Unlock()
	EmitAnchored(o, v, anchors, target)
}
