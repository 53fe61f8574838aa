package topology

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

// Builder collects the components of a topology. Its mistakes are collected too, and reported together by Build.
type Builder struct {
	name     string
	options  []config.Option
	nodes    []*node
	mistakes []error
}

// NewBuilder starts a topology. Most programs are handed a Builder by cluster.Main.
func NewBuilder(name string) *Builder { return &Builder{name: name} }

// Configure sets options for the whole topology.
func (b *Builder) Configure(options ...config.Option) { b.options = append(b.options, options...) }

func (b *Builder) mistake(format string, args ...any) {
	b.mistakes = append(b.mistakes, fmt.Errorf(format, args...))
}

// Mistake is a fault in one component, as [Builder.Build] reports it.
type Mistake struct {
	Component string
	// Option is the option at fault, if the fault lies in one.
	Option string
	Text   string
}

func (m *Mistake) Error() string {
	if m.Option != "" {
		return fmt.Sprintf("component %q: %s: %s", m.Component, m.Option, m.Text)
	}
	return fmt.Sprintf("component %q: %s", m.Component, m.Text)
}

// Reject makes Build fail because of a component's option, unless err is nil.
// It is for functions that add components on behalf of others.
func (b *Builder) Reject(component, option string, err error) {
	if err != nil {
		b.mistakes = append(b.mistakes, &Mistake{component, option, err.Error()})
	}
}

func (b *Builder) find(name string) *node {
	return b.nodes[slices.IndexFunc(b.nodes, func(n *node) bool { return n.name == name })]
}

// Component is a spout or a bolt in a builder. It is also its own default [Stream].
type Component[T any] struct {
	Stream[T]
	node *node
}

// Parallelism sets the number of executors: how many of the component's tasks
// can run at once. Unless Tasks is set too, there is one task for each. The default is 1.
func (c *Component[T]) Parallelism(executors int) *Component[T] {
	c.node.executors = c.node.checkCount("parallelism", executors)
	return c
}

// Tasks sets the number of tasks, each with an instance of its own. Those that
// share an executor run one at a time. Unless Parallelism is set too, none do.
func (c *Component[T]) Tasks(tasks int) *Component[T] {
	c.node.tasks = c.node.checkCount("number of tasks", tasks)
	return c
}

// Configure sets options for this component. They outrank all others.
func (c *Component[T]) Configure(options ...config.Option) *Component[T] {
	c.node.options = append(c.node.options, options...)
	return c
}

// ValidatesFirst declares that the bolt returns an error from Execute only before it has changed its
// state or its fields. Gale then retries or gives up the tuple without keeping copies of either.
func (c *Component[T]) ValidatesFirst() *Component[T] {
	c.node.validatesFirst = true
	return c
}

// Resize changes the executors and tasks of a component by name, as a rebalance
// does. Zero leaves a number as it is, except that executors never exceed tasks.
func (b *Builder) Resize(component string, executors, tasks int) {
	i := slices.IndexFunc(b.nodes, func(n *node) bool { return n.name == component })
	if i < 0 {
		var names []string
		for _, n := range b.nodes {
			names = append(names, n.name)
		}
		b.mistake("there is no component %q to resize; the components are %q", component, names)
		return
	}
	n := b.nodes[i]
	if tasks != 0 {
		n.tasks = n.checkCount("number of tasks", tasks)
		n.executors = min(n.executors, n.tasks)
	}
	if executors != 0 {
		n.executors = n.checkCount("parallelism", executors)
	}
}

// node is a Component with its type erased.
type node struct {
	builder          *Builder
	name             string
	executors, tasks int
	ownOptions       []config.Option
	options          []config.Option
	streams          []*stream
	inputs           []*subscription

	instanceType reflect.Type
	newSpout     func(driver.Host) driver.Spout
	newBolt      func(driver.Host) driver.Bolt
	newCommitter func() any

	// state has the engine's own parts too, and listsState says that the component has some.
	state                                []*wirepb.Part
	listsState, isSource, needsEventTime bool
	// validatesFirst and filters are set by the methods of Component with these names.
	validatesFirst, filters bool
	// watermarkDelay is set by Component.DelayWatermark.
	watermarkDelay time.Duration
	// eventTime is an EventTime of the source's type.
	eventTime any
}

func addComponent[T any](b *Builder, name string) *Component[T] {
	n := &node{builder: b, name: name}
	if err := checkName(name); err != nil {
		b.mistake("component %v", err)
	}
	if slices.ContainsFunc(b.nodes, func(other *node) bool { return other.name == name }) {
		n.mistake("another component has the same name")
	}
	b.nodes = append(b.nodes, n)
	return &Component[T]{declare[T](n, DefaultStream), n}
}

func (n *node) mistake(format string, args ...any) {
	n.builder.Reject(n.name, "", fmt.Errorf(format, args...))
}

func (n *node) taskCount() int { return cmp.Or(n.tasks, n.executors, 1) }

// Build checks the topology and compiles it for a runtime, with base as the
// settings that the topology's own override. The error lists every mistake.
func (b *Builder) Build(base config.Config) (*driver.Plan, error) {
	settings, err := base.With(config.TopologyScope, "the topology's options", b.options...)
	mistakes := slices.Concat(b.mistakes, b.validate(settings), []error{err})

	plan := &driver.Plan{Name: b.name, Config: settings, Ackers: settings.Ackers, Redact: settings.Redactor()}
	if plan.Ackers == config.AckerPerWorker {
		plan.Ackers = 1
	}
	if plan.Checkpointed = b.isCheckpointed(settings); settings.Guarantee == config.AtMostOnce {
		plan.Ackers = 0
	}
	if place := deadletter.PlaceOf(b.name, settings, plan.Checkpointed); place.URL != "" {
		plan.DeadLetters = place.Archive()
	}
	components := map[*node]*driver.Component{}
	nextTask := 1
	for _, n := range b.nodes {
		c, err := n.compile(settings, nextTask)
		mistakes = append(mistakes, err)
		if components[n] = c; plan.Checkpointed {
			c.State, c.Rewinds = n.compileState(settings), n.newSpout != nil && n.listsState && plan.Ackers > 0
		}
		c.NeedsEventTime, c.Filters, c.Position = n.needsEventTime, n.filters, n.position()
		plan.Components = append(plan.Components, c)
		nextTask += c.Tasks
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, fmt.Errorf("topology %q is not valid:\n%w", b.name, err)
	}
	for _, n := range b.nodes {
		for i, in := range n.inputs {
			from, to := components[in.from.node], components[n]
			edge := &driver.Edge{ID: len(plan.Edges), From: from, To: to, Stream: in.from.name, Grouping: in.kind.String(), Input: i}
			edge.Keys, edge.Fields, edge.Timeless = in.keys, in.from.fields, in.isTimeless()
			plan.Edges = append(plan.Edges, edge)
			from.Outputs = append(from.Outputs, edge)
			to.Inputs = append(to.Inputs, edge)
		}
	}
	b.shareMemory(plan)
	return plan, nil
}

func (n *node) compile(settings config.Config, firstTask int) (*driver.Component, error) {
	settings, ownErr := settings.With(config.ComponentScope, config.MethodOrigin+strconv.Quote(n.name), n.ownOptions...)
	settings, err := settings.With(config.ComponentScope, fmt.Sprintf("the options of %q", n.name), n.options...)
	return &driver.Component{
		Name: n.name, Config: settings,
		FirstTask: firstTask, Tasks: n.taskCount(), Executors: cmp.Or(n.executors, n.taskCount()),
		NewSpout: n.newSpout, NewBolt: n.newBolt, IsSource: n.isSource,
	}, errors.Join(ownErr, err)
}
