package flow

import (
	"slices"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
)

// This file keeps the emits of a call back until the call has succeeded. It is used only with checkpoints.

const (
	// unmeasuredEmits is how many emits of a call on one stream are staged without a look at their size.
	unmeasuredEmits = 32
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
	// bytes is the size of the emits that have been measured.
	bytes int
	// anySent says that an emit has left, so the call cannot be taken back.
	anySent bool
	// emitted says that the call has used a plain emit, and settledOthers that it has acked or failed an earlier tuple.
	emitted, settledOthers bool
	// failure is set by Fail, or by an emit that was refused.
	failure error

	// These are the task's counts of state changes and of unanchored emits when the call began.
	changesBefore, unanchoredBefore uint64
}

// stagedOutput is an [Output] that has staged emits.
type stagedOutput interface {
	// effectEmits counts its staged emits if they may have effects.
	effectEmits() int
	sendStaged(withEffects bool, effectEmits int)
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
	c.emitted = true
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
			o.staged = slices.Grow(o.staged, unmeasuredEmits)
		}
		o.staged = append(o.staged, stagedEmit[T]{v, int32(target), unanchored})
		o.stagedRoom = unmeasuredEmits
		if len(o.staged) > unmeasuredEmits {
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
	effectEmits := 0
	for i := 0; len(c.outputs) > 1 && i < len(c.outputs); i++ {
		effectEmits += c.outputs[i].effectEmits()
	}
	for _, o := range c.outputs {
		o.sendStaged(withEffects, effectEmits)
	}
	c.intercepts, c.sending, c.outputs = true, false, c.outputs[:0]
}

func (o *Output[T]) effectEmits() int { return len(o.staged) * o.effects }

func (o *Output[T]) sendStaged(withEffects bool, effectEmits int) {
	x := o.box
	c, member := &x.call, x.member
	tupleHasSiblings := max(effectEmits, len(o.staged)*o.effects) > o.effects
	if withEffects || tupleHasSiblings {
		x.member |= driver.WithEffects
	}
	sent := o.sendByFields(0)
	for sent < len(o.staged) && c.failure == nil {
		if e := &o.staged[sent]; e.unanchored {
			o.emitNow(e.value, int(e.target), true)
		} else {
			o.Emit(e.value, int(e.target))
		}
		sent++
		if c.failure == nil {
			sent = o.sendByFields(sent)
		}
	}
	// Only the last can have been refused, and then some of its receivers may have it.
	c.anySent = c.anySent || sent > 1 || sent == 1 && (c.failure == nil || o.fansOut)
	x.member = member
	// A few small ones are not worth clearing.
	if len(o.staged) > unmeasuredEmits || x.Shared() || x.size >= largeTuple {
		clear(o.staged)
	}
	o.staged, o.stagedRoom = o.staged[:0], 0
}

// sendByFields is the commonest case of Emit for many staged tuples at once, with no call or copy for each.
// It begins at one of them, and returns the index of the first that needs more.
func (o *Output[T]) sendByFields(from int) (next int) {
	x, r := o.box, o.plain
	if r == nil || r.Kind != Fields || x.Shared() || x.lineage != nil {
		return from
	}
	for next = from; next < len(o.staged); next++ {
		e := &o.staged[next]
		hash, err := r.Key.Hash(&e.value)
		if err != nil || e.unanchored || e.target != Grouped {
			break
		}
		l := &r.lanes[serialization.GroupOwner(serialization.KeyGroup(hash), len(r.lanes))]
		row, size := l.rows, o.sizer.Quick(&e.value)
		if uint(row) >= uint(len(l.values)) || l.link.Family != x.family || size >= l.bytesLeft {
			break
		}
		l.values[row], l.members[row] = e.value, x.member
		l.count(x, size)
	}
	return next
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
	o.staged, o.stagedRoom = o.staged[:0], 0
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
