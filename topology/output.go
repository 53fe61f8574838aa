package topology

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/gale-stream/gale/topology/internal/flow"
)

// DefaultStream is the name of the stream that every component has.
const DefaultStream = "default"

// Output is the typed name of one of a component's streams. It is usually a
// package-level variable that the component and the builder both use:
//
//	var rejects = topology.Output[Reject]{Name: "rejects"}
//
//	rejects.Of(out).Emit(Reject{line})         // in the bolt
//	topology.AddOutput(parse, rejects).Shuffle() // in the builder
//
// The zero Output names the default stream.
type Output[T any] struct{ Name string }

// AddOutput declares another stream of a component, and returns it for bolts to subscribe to.
func AddOutput[T, Main any](c *Component[Main], o Output[T]) Stream[T] {
	return declare[T](c.node, o.name())
}

// Of returns a bolt's emitter for this stream, given any of its emitters or its [Task].
// If the stream was not added with [AddOutput], each emit fails and says so.
func (o Output[T]) Of(bolt interface{ owner() *Task }) *Emitter[T] {
	e := o.emitter(bolt)
	return &e
}

// OfSpout returns a spout's emitter for this stream.
func (o Output[T]) OfSpout(spout *Task) *SpoutEmitter[T] {
	e := SpoutEmitter[T](o.emitter(spout))
	return &e
}

func (o Output[T]) name() string { return cmp.Or(o.Name, DefaultStream) }

func (o Output[T]) emitter(of interface{ owner() *Task }) Emitter[T] {
	task := of.owner()
	output, ok := task.outputs[o.name()].(*flow.Output[T])
	if !ok {
		output = flow.BrokenOutput[T](task.intake.Outbox, o.name(),
			fmt.Errorf("%s has no such stream of %s; declare it with topology.AddOutput", task.Component(), reflect.TypeFor[T]()))
	}
	return Emitter[T]{task, output, flow.Grouped}
}
