package topology

import (
	"github.com/gale-stream/gale/topology/internal/flow"
)

// AsyncEmitter is an [Emitter] that any goroutine may use at any time. Its emits
// wait for room just the same. Once the instance has ended, it does nothing.
type AsyncEmitter[T any] struct{ e Emitter[T] }

// EmitAnchored emits v anchored to held tuples, or unanchored if there are none.
func (a AsyncEmitter[T]) EmitAnchored(v T, anchors ...Anchor) {
	a.use(func(*flow.Intake) { flow.EmitAnchored(a.e.output, v, anchors, a.e.target) })
}

// EmitListed is EmitAnchored that also returns the ids of the tasks that get v.
func (a AsyncEmitter[T]) EmitListed(v T, anchors ...Anchor) (receivers []int) {
	a.use(func(*flow.Intake) {
		receivers = a.e.output.Receivers(func() { flow.EmitAnchored(a.e.output, v, anchors, a.e.target) })
	})
	return receivers
}

// Ack says that held tuples are done.
func (a AsyncEmitter[T]) Ack(anchors ...Anchor) {
	a.use(func(in *flow.Intake) { in.Held.Ack(anchors) })
}

// Fail fails held tuples.
func (a AsyncEmitter[T]) Fail(err error, anchors ...Anchor) {
	a.use(func(in *flow.Intake) { in.Held.Fail(orUnexplained(err), anchors) })
}

// Extend restarts the timeouts of held tuples' trees.
func (a AsyncEmitter[T]) Extend(anchors ...Anchor) {
	a.use(func(in *flow.Intake) { in.Held.Extend(anchors) })
}

// AwaitDurable says that held tuples wait only for a commit, as [Emitter.AwaitDurable] does.
func (a AsyncEmitter[T]) AwaitDurable(anchors ...Anchor) {
	a.use(func(in *flow.Intake) { in.Held.AwaitDurable(anchors) })
}

// AwaitInput says that nothing works on held tuples, and that only more input or a
// tick will settle them. Their spouts then send more. The trees still time out.
func (a AsyncEmitter[T]) AwaitInput(anchors ...Anchor) {
	a.use(func(in *flow.Intake) { in.Held.AwaitInput(anchors) })
}

// To returns an emitter that sends to one task, which must subscribe with [Stream.Direct].
func (a AsyncEmitter[T]) To(task int) AsyncEmitter[T] { return AsyncEmitter[T]{*a.e.To(task)} }

func (a AsyncEmitter[T]) use(f func(*flow.Intake)) {
	in := &a.e.task.intake
	in.FromBackground(a.e.task.ctx, func() { f(in) })
}
