// Package state gives components state that survives crashes, moves and rescaling.
//
// A component keeps its parts in fields, and lists them in a State method:
//
//	type counter struct{ counts state.Map[string, int64] }
//
//	func (c *counter) State() state.Parts { return state.Parts{"counts": &c.counts} }
//
//	func (c *counter) Execute(in Word, out *topology.Emitter[Count]) error {
//		n, _ := c.counts.Get(in.Word)
//		c.counts.Put(in.Word, n+1)
//		out.Emit(Count{in.Word, n + 1})
//		return nil
//	}
//
// The engine fills the parts before Open, and checkpoints them. They may be used
// only during its calls to the component, on their goroutine.
package state

import (
	"iter"
	"time"

	"github.com/gale-stream/gale/topology/internal/kept"
)

// Parts lists a component's state. A part is stored under its component's name and its own, so neither may change.
type Parts map[string]Part

// Part is a *[Map] or a *[PerTask].
type Part interface{ part() kept.Part }

func init() { kept.Of = func(p any) kept.Part { return p.(Part).part() } }

// Map is keyed state, for a bolt whose inputs have the fields grouping, or all have the global one.
// Inputs with the all grouping may come on top. The zero Map is ready to be listed.
//
// Keys follow their tuples from task to task, so K is what the tuples are grouped by: the one
// field's type, or a struct of the fields in order. It is made of strings, integers and bools.
// A key in another form needs a method KeyHash() uint64 that agrees with serialization.Key.
//
// V is any type that a tuple may have, and may gain and lose struct fields from one
// version of a program to the next. A value's encoding may take up to 16 MiB.
type Map[K comparable, V any] struct {
	// TTL, if set, is how long a key lasts after its last Put.
	TTL time.Duration
	// Layout says what the values mean, where their type does not. State that was stored under another is refused.
	Layout string
	// Regroup is for a version of a program that changes both V and the key's KeyHash. State that was stored
	// with another V then has its keys dealt out to the tasks anew, for which each task reads all of it.
	Regroup bool

	table kept.Table[K, V]
}

func (m *Map[K, V]) part() kept.Part {
	m.table.TTL, m.table.Layout, m.table.Regroup = m.TTL, m.Layout, m.Regroup
	return &m.table
}

// Get returns a key's value. Slices and maps in it may be changed in place during
// the present call of the component, and the change counts once the value is Put.
func (m *Map[K, V]) Get(key K) (value V, ok bool) { return m.table.Get(key) }

// Put sets a key's value. A new key must be that of the tuple in hand or, outside
// Execute, one that this task has had tuples for. Any other stops the topology.
func (m *Map[K, V]) Put(key K, value V) { m.table.Put(key, value) }

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) { m.table.Delete(key) }

// Len counts this task's keys, including any that have expired but are yet to be removed.
func (m *Map[K, V]) Len() int { return m.table.Len() }

// All yields this task's keys and values in no order. The loop may Put and Delete.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return m.table.All }

// PerTask is one small value for each task, such as a source's position. It is
// written whole in each checkpoint, so a Snapshot method is the place to Set it.
type PerTask[V any] struct {
	// Layout is as in [Map].
	Layout string

	list      kept.List[V]
	inherited []V
	isSet     bool
}

func (p *PerTask[V]) part() kept.Part {
	p.list.Layout, p.inherited, p.isSet = p.Layout, nil, false
	return &p.list
}

// Set gives the task's value. Until it is called, checkpoints keep what the task inherited.
func (p *PerTask[V]) Set(value V) {
	p.inherited, p.isSet = p.Inherited(), true
	p.list.Set(value)
}

// Restored returns the values that all tasks had in the checkpoint. The number
// of tasks may have changed since, so each picks out what is now its own.
func (p *PerTask[V]) Restored() []V {
	p.list.ReadAll = true
	return p.list.Restored
}

// Inherited returns this task's share of Restored: its own value, and after a rescale none or several.
func (p *PerTask[V]) Inherited() []V {
	if p.isSet {
		return p.inherited
	}
	return p.list.Own
}
