package flow

import (
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
)

// This file keeps what is emitted for a held tuple back until the tuple is acked, so that a failure can take it back.
// The output of different tuples then leaves in the order of their input, even if one of them had to be tried again.

// deferredEmit is one tuple for one receiver, which waits in its output's table.
type deferredEmit struct {
	output deferredOutput
	index  int32
}

type deferredOutput interface {
	sendDeferred(index int32, slot uint32)
	dropDeferred(index int32)
}

type deferredTuple[T any] struct {
	value T
	to    *lane[T]
	size  int
	// first is set in the copy that counts as the emit.
	first, unanchored bool
}

// deferEmit picks a tuple's receivers now, so that a refusal fails the held tuple before anything is sent.
func (o *Output[T]) deferEmit(slot uint32, v T, target int, unanchored bool) {
	a := &o.box.Held
	in := &a.inputs[slot]
	a.parents = a.appendTrees(a.parents[:0], slot)
	o.pending = v
	size, first := o.sizer.Size(&o.pending), true
	err := o.route(target, func(l *lane[T]) error {
		in.emits = append(in.emits, deferredEmit{o, o.keepDeferred(deferredTuple[T]{v, l, size, first, unanchored})})
		in.emitBytes, a.deferredBytes = in.emitBytes+size+stagedEmitBytes, a.deferredBytes+size+stagedEmitBytes
		first = false
		return nil
	})
	switch {
	case err != nil:
		in.refusal = cmp.Or(in.refusal, o.refusal(err))
	case first: // it has no receiver
		o.take(v)
	}
	o.pending = *new(T)
	in.effects = in.effects || in.sent
	in.effectEmits += o.effects
	a.anyDeferred = true
	a.keepPlace(slot)
	if in.emitBytes > o.box.mostUnsentBytes || a.deferredBytes > a.maxBytes {
		in.effects = true
		a.sendDeferred(slot)
	}
}

func (o *Output[T]) keepDeferred(d deferredTuple[T]) (index int32) {
	if last := len(o.freeDeferred) - 1; last >= 0 {
		index, o.freeDeferred = o.freeDeferred[last], o.freeDeferred[:last]
		o.deferred[index] = d
		return index
	}
	o.deferred = append(o.deferred, d)
	return int32(len(o.deferred) - 1)
}

func (o *Output[T]) dropDeferred(index int32) {
	o.deferred[index] = deferredTuple[T]{}
	o.freeDeferred = append(o.freeDeferred, index)
}

func (o *Output[T]) sendDeferred(index int32, slot uint32) {
	x, d := o.box, o.deferred[index]
	a := &x.Held
	in := &a.inputs[slot]
	defer func(inHand *driver.Lineage) { x.lineage = inHand }(x.lineage)
	a.parents, x.lineage, x.effects = a.parents[:0], nil, 0
	if !d.unanchored {
		a.parents = a.appendTrees(a.parents, slot)
		if span := a.slots[slot].span; span != nil {
			x.lineage = &span.lineage
		}
	}
	if in.effects || in.effectEmits > o.effects || in.unanchoredBefore != a.unanchored.Load() {
		x.effects = driver.WithEffects
	}
	o.pending = d.value
	if d.first {
		o.take(d.value)
	}
	x.size = d.size + linksBytes(a.parents)
	o.settle(d.to.add(o, a.parents), a.parents)
}

// sendDeferred sends what has been emitted for a held tuple.
func (a *Anchors) sendDeferred(slot uint32) {
	in := &a.inputs[slot]
	in.sent = in.sent || len(in.emits) > 0
	for _, e := range in.emits {
		e.output.sendDeferred(e.index, slot)
	}
	a.dropDeferred(slot)
}

func (a *Anchors) dropDeferred(slot uint32) {
	in := &a.inputs[slot]
	for _, e := range in.emits {
		e.output.dropDeferred(e.index)
	}
	a.deferredBytes -= in.emitBytes
	in.emits, in.emitBytes = in.emits[:0], 0
}

// place is a held tuple's place in the order of output. It is void once the slot has another tuple.
type place struct {
	arrival, token uint64
	slot           uint32
}

// KeepPlace is for a held tuple that the bolt itself will try again. It does nothing without checkpoints.
func (a *Anchors) KeepPlace(anchor Anchor) {
	if a.retaining && a.live(anchor) {
		a.keepPlace(anchor.slot)
	}
}

// keepPlace makes the output of later tuples wait for that of this one.
func (a *Anchors) keepPlace(slot uint32) {
	in := &a.inputs[slot]
	if in.hasPlace {
		return
	}
	in.hasPlace = true
	if a.firstPlace > len(a.places)/2 {
		a.places, a.firstPlace = slices.Delete(a.places, 0, a.firstPlace), 0
	}
	at, _ := slices.BinarySearchFunc(a.places[a.firstPlace:], in.arrival, func(p place, arrival uint64) int {
		return cmp.Compare(p.arrival, arrival)
	})
	a.places = slices.Insert(a.places, a.firstPlace+at, place{in.arrival, in.token, slot})
}

// sendAcked sends the output of the acked tuples that no earlier tuple keeps waiting, and finishes them.
func (a *Anchors) sendAcked() {
	for ; a.firstPlace < len(a.places); a.firstPlace++ {
		p := a.places[a.firstPlace]
		in := &a.inputs[p.slot]
		if in.token != p.token {
			continue
		}
		if !in.acked || in.inCall {
			return
		}
		a.sendDeferred(p.slot)
		a.finish(p.slot)
	}
}
