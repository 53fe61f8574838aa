package topology

import (
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
)

// Spout emits tuples and hears what became of them. Most programs want a
// [Source], which does the replaying for them.
//
// A spout may also have any of these methods. No two calls ever overlap.
//
//	Open(*Task) error            // first; an error is retried with backoff, then stops the topology
//	Activate()                   // before the first Next, and after a pause
//	Deactivate()                 // on a pause, a drain or the end; Ack and Fail go on
//	Ack(id uint64)               // the whole tree was processed
//	Fail(id uint64, f Failure)   // it was not; each tracked emit gets one Ack or one Fail
//	Drain(*SpoutEmitter[T]) error // replaces Next during a drain: emit retries, then return ErrFinished
//	State() state.Parts          // its position, by which it rewinds; filled before Open
//	Snapshot() error             // a checkpoint is taken: set the position
//	Close() error                // last, if Open succeeded
//	Config() []config.Option     // the component's own settings
//
// In a topology with checkpoints, Ack waits for one. A rollback fails all that was emitted
// since the last, and a spout that has state is then replaced by one that is opened on it.
//
// On a cluster, a spout's state is kept without checkpoints too. Snapshot is called every second, and the position is
// saved once all that was emitted before it has been acked. A tuple that fails holds the position back until the
// spout emits it again with the same id.
type Spout[T any] interface {
	// Next emits what is ready, usually one tuple, and must not block. It is
	// called only while the receivers have room and few enough trees are open.
	//
	// With nothing to emit it returns [ErrIdle] or [ErrFinished], or nil to be
	// polled again after a pause of 1 to 100 ms. Any other error is logged and
	// Next is called again after a backoff, unless the error is [Permanent].
	Next(out *SpoutEmitter[T]) error
}

var (
	// ErrIdle says that there is nothing to do until [Task.Wake] is called or a tree is acked or fails.
	ErrIdle = driver.ErrIdle
	// ErrFinished says that the input is at its end. Next is called again only
	// after a Fail, for retries, and the task ends once no tree is open.
	ErrFinished = driver.ErrFinished
)

// AddSpout adds a spout. Each task, and each restart of one, gets a new instance from newSpout.
func AddSpout[T any, S Spout[T]](b *Builder, name string, newSpout func() S) *Component[T] {
	c := addSpout(b, name, func(*Task) Spout[T] { return newSpout() })
	inspect(c.node, newSpout, spoutHooks[T]())
	return c
}

func addSpout[T any](b *Builder, name string, newSpout func(*Task) Spout[T]) *Component[T] {
	c := addComponent[T](b, name)
	c.node.newSpout = func(host driver.Host) driver.Spout {
		return &spoutTask[T]{taskCore: newTaskCore(host, c.node), newSpout: newSpout}
	}
	return c
}

// SpoutEmitter emits a spout's tuples on one stream. It is valid only during Next and Drain.
type SpoutEmitter[T any] struct {
	task   *Task
	output *flow.Output[T]
	target int
}

// Emit emits a tuple that is not tracked: if it fails, it is lost.
func (e *SpoutEmitter[T]) Emit(v T) {
	if e.task.spout.emitsPlainly() {
		e.output.Emit(v, e.target)
	} else {
		e.emitWithCare(v, 0, false)
	}
}

// EmitTracked emits the root of a tree. The id is the spout's own, and comes
// back in Ack or Fail. With zero ackers, Ack follows as soon as Next returns.
func (e *SpoutEmitter[T]) EmitTracked(v T, id uint64) {
	if unacked := e.task.spout.unacked; unacked != nil {
		unacked.emitted(id)
	}
	if e.task.spout.emitsPlainly() {
		e.output.EmitRoot(v, id, e.target)
	} else {
		e.emitWithCare(v, id, true)
	}
}

// To returns an emitter that sends to one task, which must subscribe with [Stream.Direct].
func (e *SpoutEmitter[T]) To(task int) *SpoutEmitter[T] {
	return &SpoutEmitter[T]{e.task, e.output, max(task, 0)}
}

// Watermark promises that this task will emit no event earlier than t, on any stream.
func (e *SpoutEmitter[T]) Watermark(t time.Time) { e.task.spout.advance(t.UnixNano()) }

// Flush asks every bolt downstream to finish what it holds, once the tuples emitted so far have reached it.
func (e *SpoutEmitter[T]) Flush() { e.task.sendFlush() }

// Task returns the task that the emitter belongs to.
func (e *SpoutEmitter[T]) Task() *Task { return e.task }
