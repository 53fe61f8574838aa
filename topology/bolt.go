package topology

import (
	"math"
	"reflect"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// Bolt processes tuples of type In and emits tuples of type Out.
//
// A bolt may also have any of these methods. No two calls ever overlap.
//
//	Open(*Task) error           // first; an error is retried with backoff, then stops the topology
//	Tick(*Emitter[Out]) error   // every config.TickEvery, ahead of queued tuples
//	Flush(*Emitter[Out]) error  // something upstream waits: commit held tuples now if you can
//	Watermark(time.Time, *Emitter[Out]) error // no earlier event will come on any input
//	Finish(*Emitter[Out]) error // all inputs have ended; the last chance to emit
//	State() state.Parts         // the parts that are checkpointed; they are filled before Open
//	Snapshot() error            // a checkpoint is taken: the last chance to change them for it
//	Close() error               // last, if Open succeeded; also after a crash
//	Config() []config.Option    // the component's own settings
//
// An error from Tick or Watermark is logged, and a Flush that fails is called again
// with backoff for up to config.MaxOutage. An error from Finish, or from the
// final Close, makes the run end with that error.
//
// In a topology with checkpoints, each calls Flush and waits until the bolt holds
// no tuple, and a rollback replaces the instance.
type Bolt[In, Out any] interface {
	// Execute processes one tuple. Returning nil acks it, unless it is held, and
	// returning an error fails its trees. A panic fails it and the held tuples,
	// and replaces the instance.
	//
	// In a topology with checkpoints, the task takes back a failed call's emits and
	// changes to state, and calls Execute with the tuple again, up to config.MaxTries.
	Execute(in In, out *Emitter[Out]) error
}

// EndOfTime is the last watermark. It comes when every spout upstream has finished or
// is draining, and tells a bolt such as a join that what it still holds will find no partner.
// If only inputs with no event time are left, the watermark is one nanosecond earlier.
func EndOfTime() time.Time { return time.Unix(0, math.MaxInt64) }

// None is the output type of a bolt that emits nothing.
type None struct{}

// AddBolt adds a bolt. Each task, and each restart of one, gets a new instance from newBolt.
func AddBolt[In, Out any, B Bolt[In, Out]](b *Builder, name string, newBolt func() B, inputs ...Input[In]) *Component[Out] {
	c := addBolt(b, name, func() Bolt[In, Out] { return newBolt() }, inputs)
	inspect(c.node, newBolt, boltHooks[Out]())
	return c
}

// AddFunc adds a bolt that is one function. All of its tasks call that same
// function at once, so state belongs in a [Bolt].
func AddFunc[In, Out any](b *Builder, name string, execute func(In, *Emitter[Out]) error, inputs ...Input[In]) *Component[Out] {
	c := addBolt(b, name, func() Bolt[In, Out] { return funcBolt[In, Out](execute) }, inputs)
	if execute == nil {
		c.node.mistake("its function is nil")
	}
	return c
}

// Filters says that the bolt emits at most one tuple for each input, and drops the other inputs on purpose.
// A run's summary then counts those as filtered.
func (c *Component[T]) Filters() *Component[T] {
	if c.node.newBolt == nil {
		c.node.mistake("only a bolt can filter")
	}
	c.node.filters = true
	return c
}

type funcBolt[In, Out any] func(In, *Emitter[Out]) error

func (f funcBolt[In, Out]) Execute(in In, out *Emitter[Out]) error { return f(in, out) }

func addBolt[In, Out any](b *Builder, name string, newBolt func() Bolt[In, Out], inputs []Input[In]) *Component[Out] {
	c := addComponent[Out](b, name)
	c.node.instanceType = reflect.TypeFor[Bolt[In, Out]]()
	c.node.newBolt = func(host driver.Host) driver.Bolt {
		return newBoltTask[Out](host, c.node, func() any { return newBolt() })
	}
	subscribe(c.node, inputs, func(instance any) Bolt[In, Out] { return instance.(Bolt[In, Out]) })
	return c
}

// AddInput gives a bolt more inputs, which may be of another type than its
// first. Their tuples go to execute, usually a method such as (*Join).Payment.
func AddInput[B, In, Out any](bolt *Component[Out], execute func(B, In, *Emitter[Out]) error, inputs ...Input[In]) *Component[Out] {
	n := bolt.node
	switch receiver := reflect.TypeFor[B](); {
	case n.newBolt == nil:
		n.mistake("a spout cannot have inputs")
		return bolt
	case execute == nil:
		n.mistake("the function of an added input is nil")
	case !n.instanceType.AssignableTo(receiver):
		n.mistake("an added input needs a receiver of type %s, but the bolt is a %s", receiver, n.instanceType)
	}
	first := len(n.inputs)
	subscribe(n, inputs, func(instance any) Bolt[In, Out] {
		receiver := instance.(B)
		return funcBolt[In, Out](func(in In, out *Emitter[Out]) error { return execute(receiver, in, out) })
	})
	for _, in := range n.inputs[first:] {
		in.added = true
	}
	return bolt
}
