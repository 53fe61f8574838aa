package flow

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Anchor names a held tuple. Serials are never reused, so a stale anchor is always recognised.
type Anchor struct {
	slot   uint32
	serial uint64
}

// Anchors is the table of a task's held tuples.
type Anchors struct {
	box   *Outbox
	slots []held
	free  []uint32
	// Serials from first up to abandoned belonged to earlier instances.
	first, abandoned, next uint64

	// unannounced lists the slots that the ackers may need to hear about.
	unannounced []uint32
	// thisCall lists the anchors of the tuple in hand. Only the task's goroutine touches it.
	thisCall []Anchor
	// parents are the trees of the latest anchored emit.
	parents []ledger.Trees
	// latest is the edge of the latest hold, and the trees that have it. Others of the family may share it, and then share its reports.
	latest ledger.Toggle

	// oldestAcked is the least serial acked since extendedAt, or zero.
	oldestAcked uint64
	extendedAt  time.Time
	extendEvery time.Duration

	count, bytes, untracked, durable, idle, traced int
	maxCount, maxBytes                             int
	full                                           atomic.Bool
	// allDurable makes each tuple wait for durability as it is held.
	allDurable bool

	// retaining says that held tuples may be tried again. The fields after it are used only then.
	retaining bool
	// inputs is beside slots, parked counts those that the bolt has let go of, and failed lists those to be judged.
	inputs []heldInput
	parked int
	failed []uint32
	// places is the order of output, from firstPlace on.
	places                    []place
	firstPlace, deferredBytes int
	watermarks                []waitingWatermark
	heldSinceWatermark        int
	// unanchored counts the emits that belong to no call and no held tuple.
	unanchored            atomic.Uint64
	anyDeferred, anyAcked bool
}

type held struct {
	serial uint64
	// links are its open edges.
	links []ledger.Toggle
	bytes int
	span  *tupleSpan
	// announced is the state that the ackers know the links to be in.
	announced             ledger.State
	durable, idle, listed bool
}

func (a *Anchors) init(box *Outbox, maxCount, maxBytes int) {
	a.box, a.maxCount, a.maxBytes = box, maxCount, maxBytes
	a.first = rand.Uint64()>>1 + 1 // far from every other task's serials
	a.abandoned, a.next = a.first, a.first
}

// Limit lowers the number of tuples that may be held.
func (a *Anchors) Limit(tuples int) { a.maxCount = min(a.maxCount, tuples) }

// Full reports whether no more may be held. It needs no lock.
func (a *Anchors) Full() bool { return a.full.Load() }

// Holding describes what is held.
func (a *Anchors) Holding() driver.Holding {
	return driver.Holding{Async: a.box.Shared(), All: a.count, Untracked: a.untracked, Durable: a.durable}
}

func (a *Anchors) hold(trees []ledger.Trees, bytes int, inHand bool, span *tupleSpan) Anchor {
	if len(a.free) == 0 {
		a.free = append(a.free, uint32(len(a.slots)))
		a.slots = append(a.slots, held{})
	}
	anchor := Anchor{slot: a.free[len(a.free)-1], serial: a.next}
	a.free = a.free[:len(a.free)-1]
	a.next++

	h := &a.slots[anchor.slot]
	*h = held{serial: anchor.serial, links: h.links[:0], bytes: bytes, listed: h.listed, span: span, durable: a.allDurable}
	if span != nil {
		span.open++
		a.traced++
	}
	for _, t := range trees {
		if t.Family != a.latest.Family || t.Members&a.latest.Members != 0 {
			a.latest = ledger.Toggle{Trees: ledger.Trees{Family: t.Family}, Edge: a.box.newID()}
		}
		a.latest.Members |= t.Members
		a.box.toggle(t, a.latest.Edge)
		h.links = append(h.links, ledger.Toggle{Trees: t, Edge: a.latest.Edge})
	}
	a.account(h, +1)
	a.list(anchor.slot)
	if inHand {
		a.thisCall = append(a.thisCall, anchor)
	}
	return anchor
}

func (a *Anchors) account(h *held, sign int) {
	a.count += sign
	a.bytes += sign * h.bytes
	if len(h.links) == 0 {
		a.untracked += sign
	}
	if h.durable {
		a.durable += sign
	}
	if h.idle {
		a.idle += sign
	}
	if full := a.count >= a.maxCount || a.bytes >= a.maxBytes; full != a.full.Load() {
		a.full.Store(full)
	}
}

// endCall follows each tuple, and reports whether that one filled the table.
func (a *Anchors) endCall() (full bool) {
	if len(a.thisCall) == 0 {
		return false
	}
	a.thisCall = a.thisCall[:0]
	return a.full.Load()
}

func (a *Anchors) live(anchor Anchor) bool {
	return int(anchor.slot) < len(a.slots) && anchor.serial != 0 && a.slots[anchor.slot].serial == anchor.serial
}

// find returns nil for an anchor that is not held, and reports it unless a restart explains it.
func (a *Anchors) find(anchor Anchor, action string) *held {
	if a.live(anchor) {
		return &a.slots[anchor.slot]
	}
	problem := "did not come from this task's Hold"
	if anchor.serial >= a.first && anchor.serial < a.next {
		if anchor.serial < a.abandoned {
			return nil
		}
		problem = "was already acked or failed (an error from Execute fails the tuple's anchors too)"
	}
	a.box.host.Defect(fmt.Errorf("%s an anchor that %s", action, problem))
	return nil
}

func (a *Anchors) release(slot uint32) {
	h := &a.slots[slot]
	a.account(h, -1)
	if a.retaining {
		a.forget(slot)
	}
	if h.serial = 0; h.span != nil {
		h.span.release()
		h.span = nil
		a.traced--
	}
	a.free = append(a.free, slot)
}

// Ack says that held tuples are done.
func (a *Anchors) Ack(anchors []Anchor) {
	for _, anchor := range anchors {
		if a.find(anchor, "acked") == nil {
			continue
		}
		a.oldestAcked = min(a.oldestAcked-1, anchor.serial-1) + 1 // zero wraps round to the greatest
		if a.retaining {
			a.ackRetained(anchor.slot)
		} else {
			a.finish(anchor.slot)
		}
	}
}

// finish closes a held tuple's edges.
func (a *Anchors) finish(slot uint32) {
	h := &a.slots[slot]
	for _, l := range h.links {
		if h.announced == ledger.Active {
			a.box.ack(l.Trees, l.Edge)
		} else {
			a.move(l, h.announced, ledger.Acked)
		}
	}
	a.release(slot)
}

// Fail says that held tuples have failed.
func (a *Anchors) Fail(err error, anchors []Anchor) {
	f := a.box.FailureOf(err)
	for _, anchor := range anchors {
		switch h := a.find(anchor, "failed"); {
		case h == nil:
		case a.retaining:
			a.failRetained(anchor.slot, err)
		default:
			a.box.report(f, len(h.links) > 0, h.span, h.span.tuple, nil)
			a.fail(anchor.slot, f)
		}
	}
}

func (a *Anchors) fail(slot uint32, f *ledger.Failure) {
	for _, l := range a.slots[slot].links {
		a.box.fail(l.Trees, f)
	}
	a.release(slot)
}

func (a *Anchors) failThisCall(f *ledger.Failure) {
	for _, anchor := range a.thisCall {
		if a.live(anchor) {
			a.fail(anchor.slot, f)
		}
	}
}

func (a *Anchors) failAll(f *ledger.Failure) {
	if a.untracked > 0 && !a.retaining {
		a.box.host.Warn("held tuples are lost, because they are not tracked", "tuples", a.untracked)
	}
	a.watermarks = nil
	blameless := *f
	blameless.Blameless = true
	for slot := range uint32(len(a.slots)) {
		h, why := &a.slots[slot], f
		if h.serial == 0 {
			continue
		}
		if a.retaining && a.inputs[slot].parked { // the bolt no longer had it
			why = &blameless
		}
		if a.retaining && len(h.links) == 0 && !why.Blameless {
			a.box.failOrphan(why, a.inputs[slot].text(slot))
		}
		h.span.fail(why)
		a.box.counters.Failed(why.Cause).Add(1)
		a.fail(slot, why)
	}
	a.failed, a.places, a.firstPlace, a.heldSinceWatermark = nil, nil, 0, 0
	a.abandoned = a.next
	a.publish()
}

func (a *Anchors) publish() {
	working := 0
	if a.box.Shared() {
		working = max(a.count-a.durable-a.idle, 0)
	}
	a.box.counters.Held.Store(int64(a.count))
	a.box.counters.Working.Store(int64(working))
}

// Extend restarts the timeouts of held tuples' trees.
func (a *Anchors) Extend(anchors []Anchor) {
	for _, anchor := range anchors {
		if h := a.find(anchor, "extended"); h != nil {
			for _, l := range h.links {
				a.box.extend(l.Trees)
			}
		}
	}
}

// EmitAnchored emits v as a child of held tuples. The caller has the lock.
func EmitAnchored[T any](o *Output[T], v T, anchors []Anchor, target int) {
	a := &o.box.Held
	switch {
	case !a.retaining:
	case len(anchors) == 0:
		a.unanchored.Add(1)
	case len(anchors) == 1 && a.live(anchors[0]):
		o.deferEmit(anchors[0].slot, v, target, false)
		return
	default: // it cannot be taken back for one of its anchors alone
		for _, anchor := range anchors {
			if a.live(anchor) {
				a.inputs[anchor.slot].effects = true
				a.sendDeferred(anchor.slot)
				a.inputs[anchor.slot].sent = true
			}
		}
	}
	emitAnchoredNow(o, v, anchors, target)
}

func emitAnchoredNow[T any](o *Output[T], v T, anchors []Anchor, target int) {
	a := &o.box.Held
	a.parents = a.parents[:0]
	for _, anchor := range anchors {
		if a.find(anchor, "emitted on") != nil {
			a.parents = a.appendTrees(a.parents, anchor.slot)
		}
	}
	defer func(inHand *driver.Lineage) { o.box.lineage = inHand }(o.box.lineage)
	o.box.lineage, o.box.effects = a.lineageOf(anchors), driver.WithEffects
	o.emitUnder(v, a.parents, target)
}
