package topology

import (
	"context"
	"errors"

	"github.com/gale-stream/gale/topology/internal/flow"
)

// Anchor stands for a held tuple, and is comparable. It must be settled exactly
// once, by Ack or Fail; a second time is ignored, logged with the bolt's name,
// and makes the run end with an error. After a restart, old anchors do nothing.
type Anchor = flow.Anchor

// Emitter emits a bolt's tuples on one stream and settles its inputs. It may be
// used only during the engine's calls to the bolt, on their goroutine; other
// goroutines use [Emitter.Async].
//
// An emit waits while the receiver has no room. One that cannot be made, such as
// a tuple too large to serialize, fails the tuples that it is anchored to.
//
// In a topology with checkpoints, what a call emits is sent when it returns nil,
// and what is emitted for one held tuple is sent when that is acked.
type Emitter[T any] struct {
	task   *Task
	output *flow.Output[T]
	target int
}

// Emit emits v anchored to the tuple in hand. Outside Execute there is none, and v is unanchored.
func (e *Emitter[T]) Emit(v T) { e.output.Emit(v, e.target) }

// EmitAnchored emits v anchored to held tuples: if v fails, all of their trees do.
func (e *Emitter[T]) EmitAnchored(v T, anchors ...Anchor) {
	flow.EmitAnchoredInCall(e.output, v, anchors, e.target)
}

// EmitUnanchored emits v outside any tree: if it fails, it is lost.
func (e *Emitter[T]) EmitUnanchored(v T) { e.EmitAnchored(v) }

// Hold keeps the tuple in hand open after Execute returns nil, until the anchor
// is acked or failed. Each call returns another anchor, and the tuple is done
// when all are. A task that holds config.MaxHeldTuples is given no more input.
func (e *Emitter[T]) Hold() Anchor {
	in := e.lock()
	defer in.Unlock()
	return in.Hold()
}

// Ack says that held tuples are done.
func (e *Emitter[T]) Ack(anchors ...Anchor) {
	in := e.lock()
	defer in.Unlock()
	in.Held.Ack(anchors)
}

// Fail fails held tuples, or with no anchors, the tuple in hand, as an error from Execute does.
func (e *Emitter[T]) Fail(err error, anchors ...Anchor) {
	if in := &e.task.intake; len(anchors) == 0 && in.Batch != nil {
		in.FailCall(orUnexplained(err))
		return
	}
	in := e.lock()
	defer in.Unlock()
	in.Held.Fail(orUnexplained(err), anchors)
}

// Extend restarts the timeouts of held tuples' trees, or with no anchors, those of the tuple in hand.
func (e *Emitter[T]) Extend(anchors ...Anchor) {
	in := e.lock()
	defer in.Unlock()
	if len(anchors) == 0 {
		in.ExtendInHand()
	}
	in.Held.Extend(anchors)
	in.ShipDuringCall() // the caller is about to be slow
}

// AwaitDurable says that held tuples wait only for a commit. Their trees then do
// not time out. The bolt should commit and ack them when its Flush is called.
func (e *Emitter[T]) AwaitDurable(anchors ...Anchor) {
	in := e.lock()
	defer in.Unlock()
	in.Held.AwaitDurable(anchors)
}

// To returns an emitter that sends to one task, which must subscribe with [Stream.Direct].
func (e *Emitter[T]) To(task int) *Emitter[T] { return &Emitter[T]{e.task, e.output, max(task, 0)} }

// Origin says where a tuple came from.
type Origin struct {
	Component, Stream string
	Task              int
}

// Origin returns where the tuple in hand came from. Outside Execute it is zero.
func (e *Emitter[T]) Origin() Origin {
	b := e.task.intake.Batch
	if b == nil {
		return Origin{}
	}
	edge := e.task.host.Plan().Edges[b.Stamp.Edge]
	return Origin{edge.From.Name, edge.Stream, int(b.Stamp.Sender)}
}

// Context returns the context of the tuple in hand, or outside Execute that of the task. It ends
// with the instance. Spans started under it join the tuple's trace, and are recorded only if that is sampled.
func (e *Emitter[T]) Context() context.Context { return e.task.intake.Context() }

// Task returns the task that the emitter belongs to.
func (e *Emitter[T]) Task() *Task { return e.task }

// Async returns the form of this emitter that is safe from any goroutine. Call it
// before starting the goroutine, not inside it.
func (e *Emitter[T]) Async() AsyncEmitter[T] {
	e.task.intake.Share()
	return AsyncEmitter[T]{*e}
}

func (e *Emitter[T]) owner() *Task { return e.task }

func (e *Emitter[T]) lock() *flow.Intake {
	e.task.intake.Lock()
	return &e.task.intake
}

func orUnexplained(err error) error {
	if err == nil {
		return errors.New("failed with no reason given")
	}
	return err
}
