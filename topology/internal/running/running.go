// Package running is the bolt behind package aggregate and the YAML bolts aggregate, top and dedupe. It keeps a value
// for each key, derives rows from it, and emits how those rows differ from the ones that it emitted before.
package running

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/state"
)

// defaultEvery is short enough to look immediate, and saves nearly all the updates of a hot key.
const defaultEvery = 100 * time.Millisecond

// ErrNeverAdded is what Read returns for the retraction of a row that it has refused. The tuple is then ignored.
var ErrNeverAdded = errors.New("the retracted row was never added")

// readFailure returns the result of a tuple for which Read has returned an error.
func readFailure(err error) error {
	if errors.Is(err, ErrNeverAdded) {
		return nil
	}
	return topology.Permanent(err)
}

// Options say when a bolt emits, and when it forgets a key. Package aggregate documents the fields that it shares.
type Options[K comparable] struct {
	Every       time.Duration
	Each, Final bool
	TTL         time.Duration
	// Until returns the last instant at which a key is open.
	Until  func(K) (time.Time, error)
	Layout string
	// FollowsWatermark emits all changes before a watermark is passed on, since a bolt downstream may close their keys.
	FollowsWatermark bool
}

func (o *Options[K]) complete(reject func(option string, err error)) {
	switch {
	case o.Each && o.Final:
		reject("emit", errors.New("only one of Each and Final may be set"))
	case o.Every != 0 && (o.Each || o.Final):
		reject("emit_every", errors.New("it applies only to updates, and not with each or final"))
	case o.Every != 0 && o.Every < time.Millisecond:
		reject("emit_every", errors.New("it must be at least 1ms"))
	case o.TTL < 0:
		reject("ttl", errors.New("it is negative"))
	case o.TTL != 0 && o.Until != nil:
		reject("ttl", errors.New("a key may have either ttl or until"))
	}
	o.Every = cmp.Or(max(o.Every, 0), defaultEvery).Truncate(time.Millisecond)
}

// Updates describes the bolt's output, given the fields that identify a row in it.
func (o *Options[K]) Updates(key ...string) topology.Updates {
	if o.Final {
		return topology.Updates{}
	}
	return topology.Updates{Mode: topology.Retracting, Keyed: true, Key: key, Paired: true}
}

// Table maintains the values, of type V, of one task's keys. C is a change to a value, and R a row of the result.
type Table[K comparable, V, C, R any] interface {
	// Parts lists the state that the table keeps outside the values.
	Parts() state.Parts
	// Apply changes a value. It returns false for a retraction of something that the value does not have.
	Apply(key K, value *V, c C) (matched bool)
	// Rows returns a key's result. The rows must not change afterwards.
	Rows(key K, value *V) []R
	IsEmpty(value *V) bool
	// Clear deletes what a value has in the other parts.
	Clear(key K, value *V)
}

// Definition describes a bolt.
type Definition[In any, K comparable, V, C, R, Out any] struct {
	Options[K]
	NewTable func() Table[K, V, C, R]
	// Read validates a tuple. With an error, the tuple fails permanently.
	Read  func(In) (K, C, error)
	Equal func(a, b R) bool
	// Output makes the tuple for a change to one of a key's rows, which are numbered from 0.
	Output func(kind change.Kind, key K, index int, row R) Out
	// Answer makes the answer to a query from a key's rows, of which there is at least one.
	Answer func(key K, rows []R) any
	// QueriedKey, if set, returns the key that a query means.
	QueriedKey func(K) K
}

// Add adds the bolt. Its inputs must be grouped by the key.
func (d Definition[In, K, V, C, R, Out]) Add(
	b *topology.Builder, name string, inputs ...topology.Input[In],
) *topology.Component[Out] {
	d.complete(func(option string, err error) { b.Reject(name, option, err) })
	if d.Final {
		d.Layout += "; final"
	}
	c := topology.AddBolt(b, name, func() topology.Bolt[In, Out] {
		instance := &bolt[In, K, V, C, R, Out]{Definition: d, table: d.NewTable()}
		instance.groups.Layout = fmt.Sprintf("v1: %s", d.Layout)
		if d.Each || d.Final {
			return instance
		}
		return tickingBolt[In, K, V, C, R, Out]{instance}
	}, inputs...)
	if d.Until != nil {
		c.NeedEventTime()
	}
	if d.Final && d.Until == nil {
		c.RefusesTables(errors.New("it emits only final results, which would come only after the stream; " +
			"let it emit updates, which the table applies"))
	}
	if !d.Each {
		c.EmitsUnanchored()
	}
	if d.Each || d.Final {
		topology.OnQuery(c, (*bolt[In, K, V, C, R, Out]).query)
	} else {
		topology.OnQuery(c, tickingBolt[In, K, V, C, R, Out].query)
	}
	return c.ValidatesFirst().TakesUpdates()
}
