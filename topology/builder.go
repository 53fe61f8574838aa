package topology

import (
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/graph"
)

// Builder collects the components of a topology. Its methods return no errors: it collects the mistakes too, and
// [Builder.Build] reports them together.
type Builder struct{ graph graph.Graph }

// NewBuilder starts a topology. Most programs are given a Builder by cluster.Main instead.
func NewBuilder(name string) *Builder { return &Builder{graph.Graph{Name: name}} }

// Configure sets options for the whole topology.
func (b *Builder) Configure(options ...config.Option) {
	b.graph.Options = append(b.graph.Options, options...)
}

// Resize changes the numbers of executors and tasks of the named component, as a rebalance does. Zero leaves a number
// as it is, except that the executors are lowered to a new number of tasks.
func (b *Builder) Resize(component string, executors, tasks int) {
	b.graph.Resize(component, executors, tasks)
}

// Streams returns the names of a component's streams, or nil if the builder has no such component.
func (b *Builder) Streams(component string) (names []string) { return b.graph.StreamNames(component) }

// Reject makes Build fail because of one of a component's options, unless err is nil. It is for functions that add
// components on behalf of others, as connectors do.
func (b *Builder) Reject(component, option string, err error) {
	if err != nil {
		b.graph.AddMistake(&Mistake{Component: component, Option: option, Text: err.Error()})
	}
}

// Build validates the topology and compiles it for a runtime. The topology's own options override those in base.
// The error lists every mistake, and wraps a [Mistake] for each one that lies in a component.
func (b *Builder) Build(base config.Config) (*driver.Plan, error) {
	plan, mistakes := b.graph.Compile(base)
	if len(mistakes) == 0 {
		return plan, nil
	}
	for i, err := range mistakes {
		if m, ok := errors.AsType[*graph.Mistake](err); ok {
			mistakes[i] = (*Mistake)(m)
		}
	}
	return nil, fmt.Errorf("topology %q is not valid:\n%w", b.graph.Name, errors.Join(mistakes...))
}

// Mistake is a fault in one component, as [Builder.Build] reports it.
type Mistake struct {
	Component string
	// Option is the option at fault, if the fault lies in one.
	Option string
	Text   string
}

func (m *Mistake) Error() string { return (*graph.Mistake)(m).Error() }

// Component is a spout or a bolt in a builder. It is also its own default [Stream], so a bolt can subscribe to it.
type Component[T any] struct {
	Stream[T]
	node *graph.Node
}

func addComponent[T any](b *Builder, name string) *Component[T] {
	node := b.graph.AddNode(name)
	return &Component[T]{Stream: Stream[T]{graph.DeclareStream[T](node, DefaultStream)}, node: node}
}

// Parallelism sets the number of executors, which is how many of the component's tasks can run at once. The default
// is 1. Unless Tasks is set too, each executor has one task.
func (c *Component[T]) Parallelism(executors int) *Component[T] {
	c.node.SetExecutors(executors)
	return c
}

// Tasks sets the number of tasks, each of which has its own instance of the component. Tasks that share an executor run
// one at a time. Unless Parallelism is set too, each task has its own executor.
func (c *Component[T]) Tasks(tasks int) *Component[T] {
	c.node.SetTasks(tasks)
	return c
}

// Configure sets options for this component. They override all others.
func (c *Component[T]) Configure(options ...config.Option) *Component[T] {
	c.node.Options = append(c.node.Options, options...)
	return c
}

// ValidatesFirst declares that the bolt's Execute returns an error only before it has changed the bolt's state or
// fields. The engine can then retry or dead-letter the tuple without keeping copies of either.
func (c *Component[T]) ValidatesFirst() *Component[T] {
	c.node.ValidatesFirst = true
	return c
}

// Filters declares that the bolt emits at most one tuple for each input, and drops the other inputs on purpose.
// A run's summary then counts those as filtered.
func (c *Component[T]) Filters() *Component[T] {
	if c.node.NewBolt == nil {
		c.node.Mistakef("only a bolt can filter")
	}
	c.node.Filters = true
	return c
}

func (c *Component[T]) graphNode() *graph.Node { return c.node }

func init() {
	graph.NodeOf = func(c any) *graph.Node { return c.(interface{ graphNode() *graph.Node }).graphNode() }
}
