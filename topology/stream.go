package topology

import (
	"cmp"
	"errors"
	"reflect"
	"slices"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

// Stream is one output of a component. Its methods are the groupings: each says
// which of a subscriber's tasks get a tuple. Whatever the grouping, tuples from
// one task reach another in the order they were emitted.
type Stream[T any] struct {
	stream *stream
	typed  *flow.Stream[T]
}

// Input is a stream with a grouping, ready for a bolt to subscribe to.
type Input[T any] struct {
	from     Stream[T]
	grouping flow.Grouping[T]
	keys     []string
	err      error
}

// Declare names the fields of a stream whose Go type does not, as with tuple.Tuple.
// Groupings made from then on are checked against them.
func (s Stream[T]) Declare(fields ...string) {
	if s.stream != nil {
		s.stream.fields = fields
	}
}

// Declared returns the fields that the input's stream has declared, or nil if they are not known.
func (in Input[T]) Declared() []string {
	if in.from.stream == nil {
		return nil
	}
	return in.from.stream.fields
}

// Shuffle deals tuples to the tasks in turn.
func (s Stream[T]) Shuffle() Input[T] { return s.by(flow.Shuffle) }

// LocalOrShuffle shuffles among the tasks in the sender's worker, or among all if it has none.
func (s Stream[T]) LocalOrShuffle() Input[T] { return s.by(flow.LocalOrShuffle) }

// None leaves the choice to the engine, which at present is that of LocalOrShuffle.
func (s Stream[T]) None() Input[T] { return s.by(flow.None) }

// All sends each tuple to every task.
func (s Stream[T]) All() Input[T] { return s.by(flow.All) }

// Global sends every tuple to the task with the lowest id.
func (s Stream[T]) Global() Input[T] { return s.by(flow.Global) }

// Direct lets the sender name the task, with [Emitter.To]. All subscribers of the stream must use it.
func (s Stream[T]) Direct() Input[T] { return s.by(flow.Direct) }

// Fields sends tuples that are equal in the named fields to the same task. A
// type without fields, such as string, takes no names and is its own key.
func (s Stream[T]) Fields(names ...string) Input[T] { return s.byKey(flow.Fields, names) }

// FieldsAs is [Stream.Fields] on what convert makes of each value, such as its lower case. It is for tuple.Tuple.
func (s Stream[T]) FieldsAs(convert func(any) any, names ...string) Input[T] {
	in := s.Fields(names...)
	if in.err == nil {
		in.grouping.Key, in.err = in.grouping.Key.Converted(convert)
	}
	return in
}

// PartialKey gives each key two tasks and picks the less used, which evens out hot keys.
func (s Stream[T]) PartialKey(names ...string) Input[T] { return s.byKey(flow.PartialKey, names) }

// Custom lets a function choose. Each sending task calls newChooser once, with
// the number of receiving tasks. The chooser returns the indexes, counted from 0,
// of those that get the tuple, and may reuse its slice.
func (s Stream[T]) Custom(newChooser func(tasks int) func(T) []int) Input[T] {
	in := s.by(flow.Custom)
	if in.grouping.NewChooser = newChooser; newChooser == nil {
		in.err = errors.New("its function is nil")
	}
	return in
}

func (s Stream[T]) by(kind flow.Kind) Input[T] {
	return Input[T]{from: s, grouping: flow.Grouping[T]{Kind: kind}}
}

func (s Stream[T]) byKey(kind flow.Kind, names []string) Input[T] {
	in := s.by(kind)
	in.keys = names
	in.grouping.Key, in.err = serialization.NewKey[T](names...)
	for _, name := range names {
		in.err = cmp.Or(in.err, spelling.CheckField(name, in.Declared()))
	}
	return in
}

// FindStream returns a stream of a component that is already in the builder, for
// code that has its name and not its handle. If there is none, Build says so.
func FindStream[T any](b *Builder, component string, o Output[T]) Stream[T] {
	var known []string
	for _, n := range b.nodes {
		for _, s := range n.streams {
			if typed, ok := s.typed.(*flow.Stream[T]); ok && n.name == component && s.name == o.name() {
				return Stream[T]{s, typed}
			}
			known = append(known, s.String()+" of "+s.tupleType.String())
		}
	}
	b.mistake("%s has no stream %q of %s; the streams are %q", component, o.name(), reflect.TypeFor[T](), known)
	return Stream[T]{}
}

// Streams returns the names of a component's streams, or nil if the builder has no such component.
func (b *Builder) Streams(component string) (names []string) {
	for _, n := range b.nodes {
		for i := 0; n.name == component && i < len(n.streams); i++ {
			names = append(names, n.streams[i].name)
		}
	}
	return names
}

// stream is a Stream with its type erased.
type stream struct {
	node        *node
	name        string
	tupleType   reflect.Type
	typed       any
	fields      []string
	subscribers []*subscription
	// newOutput returns a task's *flow.Output, connected to those of the edges that are this stream's.
	newOutput func(*flow.Outbox, []*driver.Edge) any
}

func (s *stream) String() string {
	if s.name == DefaultStream {
		return s.node.name
	}
	return s.node.name + "." + s.name
}

// subscription is an Input with its type erased.
type subscription struct {
	from     *stream
	to       *node
	kind     flow.Kind
	keys     []string
	grouping any
	// added says that it came by AddInput, and so has a method of its own.
	added bool
	// newRunner binds the subscription to an instance and its default emitter.
	newRunner func(instance, out any) runner
}

func declare[T any](n *node, name string) Stream[T] {
	if i := slices.IndexFunc(n.streams, func(s *stream) bool { return s.name == name }); i >= 0 {
		if typed, ok := n.streams[i].typed.(*flow.Stream[T]); ok {
			return Stream[T]{n.streams[i], typed}
		}
		n.mistake("stream %q is declared twice, of %s and of %s", name, n.streams[i].tupleType, reflect.TypeFor[T]())
	}
	if err := checkName(name); err != nil {
		n.mistake("stream %v", err)
	}
	typed, err := flow.NewStream[T](name)
	if err != nil {
		n.mistake("stream %q: %v", name, err)
	}
	s := &stream{node: n, name: name, tupleType: reflect.TypeFor[T](), typed: typed}
	s.newOutput = func(box *flow.Outbox, edges []*driver.Edge) any {
		output := flow.NewOutput(box, typed)
		for _, edge := range edges {
			if edge.Stream == name {
				output.Connect(edge, n.builder.find(edge.To.Name).inputs[edge.Input].grouping.(flow.Grouping[T]))
			}
		}
		return output
	}
	n.streams = append(n.streams, s)
	return Stream[T]{s, typed}
}

func subscribe[In, Out any](n *node, inputs []Input[In], bind func(instance any) Bolt[In, Out]) {
	for _, in := range inputs {
		from := in.from.stream
		if from == nil || from.node.builder != n.builder {
			n.mistake("an input is not a stream of this topology")
			continue
		}
		if in.err != nil {
			n.mistake("%s grouping on %s: %v", in.grouping.Kind, from, in.err)
		}
		s := &subscription{from: from, to: n, kind: in.grouping.Kind, keys: in.keys, grouping: in.grouping}
		s.newRunner = func(instance, out any) runner {
			r := &flow.Input[In, *Emitter[Out]]{Stream: in.from.typed, Bolt: bind(instance), Out: out.(*Emitter[Out])}
			r.Func, _ = r.Bolt.(funcBolt[In, Out])
			if s.kind == flow.Fields {
				r.Key = in.grouping.Key
			}
			return r
		}
		n.inputs = append(n.inputs, s)
		from.subscribers = append(from.subscribers, s)
	}
}
