package topology

import (
	"reflect"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/bolttask"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/taskcore"
	"github.com/gale-stream/gale/topology/internal/taskstate"
)

// Bolt processes tuples of type In and emits tuples of type Out.
//
// A bolt may also have any of the following methods. The engine never calls two methods of one instance at once.
//
//	Config() []config.Option
//
// Config returns the component's own settings. It is called when the bolt is added, on an instance that is not opened.
//
//	State() state.Parts
//
// State lists the fields that are checkpointed. The engine fills them before it calls Open. It also names the methods
// that the bolt's timers call: see state.OnTimer.
//
//	Open(*Task) error
//
// Open is called before any tuple arrives. After an error the engine tries a new instance with backoff, and in the end
// stops the topology. A [Permanent] error stops it at once.
//
//	Tick(*Emitter[Out]) error
//
// Tick is called every config.TickEvery, ahead of any queued tuples. An error is logged.
//
//	Flush(*Emitter[Out]) error
//
// Flush is called when something upstream waits for the bolt, which should commit and ack its held tuples now if it
// can. After an error it is called again with backoff, for up to config.MaxOutage.
//
//	Watermark(time.Time, *Emitter[Out]) error
//
// Watermark is called when no event earlier than that time will come on any input. An error is logged.
//
//	Snapshot() error
//
// Snapshot is called when a checkpoint is taken. It is the last chance to change the state that the checkpoint has.
//
//	Finish(*Emitter[Out]) error
//
// Finish is called when all inputs have ended, and is the last chance to emit. An error makes the run end with it.
//
//	Close() error
//
// Close is called last if Open has succeeded, also after a crash. An error from the final Close makes the run end with
// that error.
//
// In a topology with checkpoints, each checkpoint calls Flush and waits until the bolt holds no tuple, and a rollback
// replaces the instance.
type Bolt[In, Out any] interface {
	// Execute is called for each tuple. Returning nil acks the tuple, unless the bolt has called [Emitter.Hold].
	// Returning an error fails the tuple's trees. A panic fails it and all held tuples, and replaces the instance.
	//
	// In a topology with checkpoints, the engine undoes a failed call's emits and changes to state, and calls Execute
	// with the same tuple again, up to config.MaxTries.
	Execute(in In, out *Emitter[Out]) error
}

// None is the output type of a bolt that emits nothing.
type None struct{}

// AddBolt adds a bolt. Each task, and each restart of one, gets a new instance from newBolt.
func AddBolt[In, Out any, B Bolt[In, Out]](
	b *Builder, name string, newBolt func() B, inputs ...Input[In],
) *Component[Out] {
	c := addBolt(b, name, func() Bolt[In, Out] { return newBolt() }, inputs)
	inspect(c.node, newBolt, boltHooks[Out]())
	return c
}

// AddFunc adds a bolt that is one function. All of its tasks call that same function concurrently, so anything that
// needs state should be a [Bolt].
func AddFunc[In, Out any](
	b *Builder, name string, execute func(In, *Emitter[Out]) error, inputs ...Input[In],
) *Component[Out] {
	c := addBolt(b, name, func() Bolt[In, Out] { return funcBolt[In, Out](execute) }, inputs)
	if execute == nil {
		c.node.Mistakef("its function is nil")
	}
	return c
}

// AddFilter adds a bolt that passes on the tuples for which keep returns true. keep is called as in [AddFunc], and an
// error fails the tuple.
func AddFilter[T any](b *Builder, name string, keep func(T) (bool, error), inputs ...Input[T]) *Component[T] {
	c := AddFunc(b, name, func(in T, out *Emitter[T]) error {
		passes, err := keep(in)
		if passes && err == nil {
			out.Emit(in)
		}
		return err
	}, inputs...)
	switch {
	case keep == nil:
		c.node.Mistakef("its function is nil")
	case slices.ContainsFunc(inputs, func(in Input[T]) bool { return in.Updates().IsUpdating() }):
		c.node.Mistakef("its input is updating, and it could pass a row and drop the change that removes it")
	}
	return c.Filters()
}

// AddInput gives a bolt more inputs, which may have another type than its first. Their tuples go to execute, which is
// usually a method expression such as (*Join).Payment, and is called by the same rules as the bolt's Execute.
func AddInput[B, In, Out any](
	bolt *Component[Out], execute func(B, In, *Emitter[Out]) error, inputs ...Input[In],
) *Component[Out] {
	node, receiverType := bolt.node, reflect.TypeFor[B]()
	switch {
	case node.NewBolt == nil:
		node.Mistakef("a spout cannot have inputs")
		return bolt
	case execute == nil:
		node.Mistakef("the function of an added input is nil")
	case !node.InstanceType.AssignableTo(receiverType):
		node.Mistakef("an added input needs a receiver of type %s, but the bolt is a %s",
			receiverType, node.InstanceType)
	}

	firstAdded := len(node.Inputs)
	subscribe(node, inputs, func(instance any) Bolt[In, Out] {
		receiver := instance.(B)
		return funcBolt[In, Out](func(in In, out *Emitter[Out]) error { return execute(receiver, in, out) })
	})
	for _, in := range node.Inputs[firstAdded:] {
		in.IsAdded = true
	}
	return bolt
}

type funcBolt[In, Out any] func(In, *Emitter[Out]) error

func (f funcBolt[In, Out]) Execute(in In, out *Emitter[Out]) error { return f(in, out) }

func addBolt[In, Out any](b *Builder, name string, newBolt func() Bolt[In, Out], inputs []Input[In]) *Component[Out] {
	c := addComponent[Out](b, name)
	node := c.node
	newInstance := func(instance *taskcore.Instance, taskState *taskstate.State) bolttask.Bolt[*Emitter[Out]] {
		task := &Task{instance: instance, state: taskState}
		var bolt any
		if node.UsesCommitter(*instance.Config()) {
			bolt = node.NewCommitter(task)
		} else {
			bolt = newBolt()
		}
		return bolttask.Bolt[*Emitter[Out]]{
			Impl: bolt,
			Out:  Output[Out]{}.Of(task),
			Open: func() error { return hooks.Open(bolt, task) },
		}
	}
	node.NewBolt = func(host driver.Host) driver.Bolt { return bolttask.New(host, node, newInstance) }
	node.InstanceType = reflect.TypeFor[Bolt[In, Out]]()
	subscribe(node, inputs, func(instance any) Bolt[In, Out] { return instance.(Bolt[In, Out]) })
	return c
}

// subscribe adds inputs to a bolt. For each instance of the bolt, handlerOf returns what executes their tuples.
func subscribe[In, Out any](node *graph.Node, inputs []Input[In], handlerOf func(instance any) Bolt[In, Out]) {
	bind := func(runner *flow.Input[In, *Emitter[Out]], instance any) {
		runner.Bolt = handlerOf(instance)
		// The runner calls a plain function directly, which saves a call for each tuple.
		runner.Func, _ = runner.Bolt.(funcBolt[In, Out])
	}
	for _, in := range inputs {
		graph.Subscribe(node, in.input, bind)
	}
}
