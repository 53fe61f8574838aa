// Package aggregate keeps running results for each key, as GROUP BY and ROW_NUMBER do in streaming SQL: aggregates, the
// best N rows, and the last row.
//
// Each bolt emits a stream of [change.Row], and has a form that takes one, so the bolts can be chained. Their inputs
// must have the fields grouping on the key, or the global grouping.
package aggregate

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/keys"
	"github.com/gale-stream/gale/topology/internal/running"
)

// Options say what the key is, when results are emitted and when a key is forgotten.
type Options[In any, K comparable] struct {
	// Key returns the values that the inputs are grouped by, as the key of a state.Map. By default it reads the fields
	// of their grouping. If that is global, there is then one result for the whole stream.
	Key func(In) K
	// EmitEvery is how often the keys that have changed are emitted, apart from at each checkpoint. The default is
	// 100 ms.
	EmitEvery time.Duration
	// Each emits after every tuple instead.
	Each bool
	// Final emits a key's rows only when it closes or expires, or when the input ends. They are all inserts.
	Final bool
	// TTL expires a key that has had no tuple for this long by the machine's clock, and deletes its rows.
	TTL time.Duration
	// Until returns the last instant of a key that belongs to a window. Once the watermark is past it, the key is
	// closed: its rows stay as they are, its state is deleted, and further tuples become dead letters.
	Until func(K) time.Time
	// Layout describes the key and the result. State that was stored with a different Layout is refused.
	Layout string
}

func (o Options[In, K]) running() running.Options[K] {
	r := running.Options[K]{Every: o.EmitEvery, Each: o.Each, Final: o.Final, TTL: o.TTL, Layout: o.Layout}
	if o.Until != nil {
		r.Until = func(key K) (time.Time, error) { return o.Until(key), nil }
	}
	return r
}

func (o *Options[In, K]) completeKey(b *topology.Builder, name string, inputs []topology.Input[In]) {
	key, err := keys.Complete(o.Key, inputs...)
	b.Reject(name, "key", err)
	o.Key = key
}

func (o *Options[In, K]) completeKeyOfChanges(
	b *topology.Builder, name string, inputs []topology.Input[change.Row[In]],
) {
	if o.Key != nil {
		return
	}
	key, err := keys.Complete[change.Row[In], K](nil, inputs...)
	b.Reject(name, "key", err)
	if key != nil {
		o.Key = func(row In) K { return key(change.Row[In]{Value: row}) }
	}
}

// readRow is the Read of a bolt whose input is append-only.
func (o Options[In, K]) readRow(in In) (K, change.Row[In], error) {
	return o.readChange(change.Row[In]{Value: in})
}

func (o Options[In, K]) readChange(c change.Row[In]) (key K, _ change.Row[In], _ error) {
	if c.Kind > change.Delete {
		return key, c, fmt.Errorf("%v is not a kind of change", c.Kind)
	}
	if o.Key != nil {
		key = o.Key(c.Value)
	}
	return key, c, nil
}

func checkGroupings[T any](b *topology.Builder, name string, isKeyed bool, inputs []topology.Input[T]) {
	for _, in := range inputs {
		edge := in.Edge()
		if edge.Grouping != "global" && (edge.Grouping != "fields" || !isKeyed) {
			b.Reject(name, "key", fmt.Errorf("the stream from %q has the %s grouping, and needs the fields grouping "+
				"on the key, or the global grouping if there is none", edge.From, edge.Grouping))
		}
	}
}

// checkHasOldRows refuses upserts. A stream of changes that declares nothing is taken to have retractions.
func checkHasOldRows[T any](b *topology.Builder, name string, inputs []topology.Input[change.Row[T]]) {
	for _, in := range inputs {
		if in.Updates().Mode == topology.Upserts {
			b.Reject(name, "", fmt.Errorf("the stream from %q has upserts, which lack the old rows; "+
				"add them with aggregate.AddLast", in.Edge().From))
		}
	}
}

var errExpiresRetractable = errors.New("a key that had expired would still get the retractions of its old rows; " +
	"set the TTL where the rows are made, whose deletes then free this bolt's state too")
