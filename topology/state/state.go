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
// The engine restores the parts before Open, and checkpoints them. They may be used only during the engine's calls to
// the component, and only on the goroutine of those calls.
package state

import (
	"iter"
	"time"

	"github.com/gale-stream/gale/topology/internal/statebackend"
)

// Parts lists a component's state by name. A part is stored under its own name and its component's, so neither may
// change between runs.
type Parts map[string]Part

// Part is a *[Map], a *[Broadcast], a *[PerTask], or the result of [OnTimer] or [OnDue].
type Part interface{ part() statebackend.Part }

func init() { statebackend.Of = func(p any) statebackend.Part { return p.(Part).part() } }

// Map is keyed state. The bolt's inputs must all have the fields grouping, or all have the global one. It may also have
// inputs with the all grouping. The zero Map is ready to be listed in [Parts].
//
// Keys follow their tuples from task to task, so K must be what the tuples are grouped by: the one field's type, or a
// struct of the fields in order. It is made of strings, integers and bools. A key in another form needs a method
// KeyHash() uint64 that returns the same hash as serialization.Key does for its tuples.
//
// V is any type that a tuple may have, and may gain and lose struct fields from one version of a program to the next.
// A value's encoding may take up to 16 MiB.
//
// Keys that do not fit in memory are kept on disk. If the disk fails, the method that reads it panics, and the topology
// rolls back.
type Map[K comparable, V any] struct {
	// TTL, if set, is how long a key lasts after its last Put.
	TTL time.Duration
	// Layout names the meaning of the values, where their type does not show it. State that was stored with a
	// different Layout is refused.
	Layout string
	// Regroup is for a version of a program that changes both V and the key's KeyHash. State that was stored with
	// another V then has its keys redistributed among the tasks, for which each task reads all of it.
	Regroup bool

	table statebackend.Table[K, V]
}

func (m *Map[K, V]) part() statebackend.Part {
	m.table.TTL, m.table.Layout, m.table.Regroup = m.TTL, m.Layout, m.Regroup
	return &m.table
}

// Get returns a key's value. Slices and maps in it may be changed in place during the current call to the component.
// Call Put afterwards to store the change.
func (m *Map[K, V]) Get(key K) (value V, ok bool) { return m.table.Get(key) }

// Peek is like Get, for a value that the caller does not change, nor pass to Put. It is faster if the value has slices
// or maps, of which Get must keep a copy in case the call is undone.
func (m *Map[K, V]) Peek(key K) (value V, ok bool) { return m.table.Peek(key) }

// Put sets a key's value. During Execute, a new key must be the key of the current tuple. At other times it must be
// one that this task has had tuples for. Any other new key stops the topology.
func (m *Map[K, V]) Put(key K, value V) { m.table.Put(key, value) }

// Delete removes a key, if it is there.
func (m *Map[K, V]) Delete(key K) { m.table.Delete(key) }

// Len counts this task's keys, including any that have expired but are yet to be removed.
func (m *Map[K, V]) Len() int { return m.table.Len() }

// All yields this task's keys and values in no particular order. The loop may call Put and Delete.
func (m *Map[K, V]) All() iter.Seq2[K, V] { return m.table.All }

// PeekAll is to All as Peek is to Get.
func (m *Map[K, V]) PeekAll() iter.Seq2[K, V] { return m.table.PeekAll }

// PerTask is one small value for each task, such as a source's position. It is
// written whole in each checkpoint, so a Snapshot method is the place to Set it.
type PerTask[V any] struct {
	// Layout has the same meaning as in [Map].
	Layout string

	list      statebackend.List[V]
	inherited []V
	isSet     bool
}

func (p *PerTask[V]) part() statebackend.Part {
	p.list.Layout = p.Layout
	p.inherited = nil
	p.isSet = false
	return &p.list
}

// Set sets the task's value. Until it is called, checkpoints keep the values that the task inherited.
func (p *PerTask[V]) Set(value V) {
	p.inherited = p.Inherited()
	p.isSet = true
	p.list.Set(value)
}

// Restored returns the values that all tasks had in the checkpoint. The number of tasks may have changed since, so
// each task must pick out what is now its own.
func (p *PerTask[V]) Restored() []V {
	p.list.ReadAll = true
	return p.list.Restored
}

// Inherited returns this task's share of Restored. That is its own value, or after a rescale none or several.
func (p *PerTask[V]) Inherited() []V {
	if p.isSet {
		return p.inherited
	}
	return p.list.Own
}
