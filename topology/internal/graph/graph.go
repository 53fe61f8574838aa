// Package graph holds a topology while it is being built, with its tuple types erased. It validates the graph and
// compiles it into a [driver.Plan]. Package topology is its typed front end.
package graph

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/statebackend"
)

// maxTasks is the limit on the tasks of one component: one for each key group.
const maxTasks = serialization.KeyGroups

// Graph is a topology under construction. It collects mistakes, so that [Graph.Compile] can report them all at once.
type Graph struct {
	Name    string
	Options []config.Option

	nodes    []*Node
	mistakes []error
}

// Mistake is a fault in one component. Package topology converts it to its public type of the same name.
type Mistake struct {
	Component string
	// Option is the option at fault, or empty.
	Option string
	Text   string
}

func (m *Mistake) Error() string {
	if m.Option != "" {
		return fmt.Sprintf("component %q: %s: %s", m.Component, m.Option, m.Text)
	}
	return fmt.Sprintf("component %q: %s", m.Component, m.Text)
}

// AddMistake makes Compile fail with err.
func (g *Graph) AddMistake(err error) { g.mistakes = append(g.mistakes, err) }

// AddNode adds a component, which has no streams yet.
func (g *Graph) AddNode(name string) *Node {
	n := &Node{Graph: g, Name: name, keyParsers: map[string]statebackend.KeyParser{}}
	if err := checkName(name); err != nil {
		g.AddMistake(fmt.Errorf("component %w", err))
	}
	if g.find(name) != nil {
		n.Mistakef("another component has the same name")
	}
	g.nodes = append(g.nodes, n)
	return n
}

// find returns the component of that name, or nil.
func (g *Graph) find(name string) *Node {
	for _, n := range g.nodes {
		if n.Name == name {
			return n
		}
		if n.combining != nil && n.combining.combiner.Name == name {
			return n.combining.combiner
		}
	}
	return nil
}

// Resize implements topology.Builder.Resize.
func (g *Graph) Resize(component string, executors, tasks int) {
	n := g.find(component)
	if n == nil {
		var names []string
		for _, other := range g.nodes {
			names = append(names, other.Name)
		}
		g.AddMistake(fmt.Errorf("there is no component %q to resize; the components are %q", component, names))
		return
	}
	if tasks != 0 {
		n.SetTasks(tasks)
		n.executors = min(n.executors, n.tasks)
	}
	if executors != 0 {
		n.SetExecutors(executors)
	}
}

// Node is a spout or a bolt.
type Node struct {
	Graph *Graph
	Name  string
	// Options were given to the builder. They override ownOptions, which the component's Config method returned.
	Options, ownOptions []config.Option
	Inputs              []*Subscription

	// Exactly one of NewSpout and NewBolt is set. It creates the SDK's half of a task.
	NewSpout func(driver.Host) driver.Spout
	NewBolt  func(driver.Host) driver.Bolt
	// NewCommitter, if set, creates the bolt that replaces a sink; see UsesCommitter. It takes a *topology.Task.
	NewCommitter func(task any) any
	// SealsParts is set if the committer can move its output to the store between checkpoints.
	SealsParts bool
	// Audits is set if the committer keeps summaries of its output in the state.
	Audits bool
	// InstanceType is the type of the component's instances, against which added inputs are checked.
	InstanceType reflect.Type

	// IsSource is set for a spout that wraps a topology.Source.
	IsSource bool
	// HasUserState is set if the component's State method lists any parts.
	HasUserState bool
	// Responds is set for a bolt of topology.AddResponder, and TakesResults for a topology.Requester.
	Responds, TakesResults bool
	// These are set by the methods of topology.Component with the same names.
	EmitsUnanchored, RefusesQueries bool
	// KnowsTables is set if topology.Component.RefusesTables was called, and TableRefusal is its argument.
	KnowsTables  bool
	TableRefusal error
	// OnQuery is nil unless topology.OnQuery has replaced the answer that the bolt's keyed state gives.
	OnQuery *QueryHook
	// EventTime is a *sources.EventTime of the source's record type, or nil.
	EventTime any

	// These are set by the methods of topology.Component with similar names.
	NeedsEventTime, ValidatesFirst, Filters bool
	TakesUpdates                            bool
	WatermarkDelay                          time.Duration

	// executors and tasks are zero unless the user has set them.
	executors, tasks int
	streams          []*Stream
	// combining is set for a bolt that has a combiner, and combinesFor for that combiner.
	combining   *combining
	combinesFor *Node
	// parts describes the component's state, including the parts that the engine adds.
	parts []*wirepb.Part
	// keyParsers has the parser of each keyed part's keys, by the part's name.
	keyParsers map[string]statebackend.KeyParser
}

// Mistakef records a mistake in the component.
func (n *Node) Mistakef(format string, args ...any) {
	n.Graph.AddMistake(&Mistake{Component: n.Name, Text: fmt.Sprintf(format, args...)})
}

// SetExecutors sets the number of executors, or records a mistake if it is out of range.
func (n *Node) SetExecutors(count int) { n.executors = n.checkCount("parallelism", count) }

// SetTasks sets the number of tasks, or records a mistake if it is out of range.
func (n *Node) SetTasks(count int) { n.tasks = n.checkCount("number of tasks", count) }

func (n *Node) checkCount(what string, count int) int {
	if count < 1 || count > maxTasks {
		n.Mistakef("its %s is %d and must be from 1 to %d", what, count, maxTasks)
		return 0
	}
	return count
}

func (n *Node) taskCount() int {
	if n.combinesFor != nil {
		return cmp.Or(n.tasks, n.executors, n.combinesFor.taskCount())
	}
	return cmp.Or(n.tasks, n.executors, 1)
}

// UsesCommitter reports whether the sink's committer replaces it under the settings.
func (n *Node) UsesCommitter(settings config.Config) bool {
	return n.NewCommitter != nil && (settings.Guarantee == config.ExactlyOnce || n.ReadsUpdates())
}

// Inspect reads a component's own settings and state, and reports the methods that were meant as hooks but would never
// be called; see [hooks.NearMisses] for own and foreign. It creates an instance, which it does not open, only if it
// must call Config or State, or find the type behind an interface.
func Inspect[C any](n *Node, newInstance func() C, own, foreign []reflect.Method) {
	if newInstance == nil {
		n.Mistakef("its factory is nil")
		return
	}
	t := reflect.TypeFor[C]()
	needsInstance := t.Kind() == reflect.Interface ||
		t.Implements(reflect.TypeFor[hooks.Configurer]()) ||
		t.Implements(reflect.TypeFor[hooks.Stateful]())
	if needsInstance {
		instance := any(newInstance())
		if instance == nil {
			n.Mistakef("its factory returns nil")
			return
		}
		t = reflect.TypeOf(instance)
		if hook, ok := instance.(hooks.Configurer); ok {
			n.ownOptions = hook.Config()
		}
		n.addUserParts(instance)
	}

	n.InstanceType = t
	for _, problem := range append(hooks.NearMisses(t, own, foreign), hooks.UnlistedState(t)...) {
		n.Mistakef("%s", problem)
	}
}
