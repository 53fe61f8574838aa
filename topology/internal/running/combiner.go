package running

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/graph"
)

// A combiner emits a key's delta after maxCombined tuples, which bounds the size of one that lists values. It emits
// all deltas once it has maxCombinedKeys.
const (
	maxCombined     = 4096
	maxCombinedKeys = 16384
)

// Combiner describes a bolt that folds the changes of each key into a delta, of type D, before they are shuffled. It
// emits each delta in a tuple of type P.
type Combiner[In any, K comparable, C, D, P any] struct {
	// Options and Read are those of the bolt that takes the deltas.
	Options[K]
	Read func(In) (K, C, error)
	// Fold adds a change to a delta. It may return true to have the delta emitted at once, because it is large.
	Fold   func(delta *D, c C) (isFull bool)
	Output func(key K, delta D) P
	// ReadDelta turns the result of Output into a change for the bolt.
	ReadDelta func(P) (K, C)
	// KeyFields are the fields of P that have the same hash as the bolt's own grouping.
	KeyFields []string
}

// AddCombiner gives a bolt from [Definition.Add] a combiner, which is used if the bolt has several tasks. inputs are
// those of the bolt. The combiner has no state: each checkpoint flushes it.
//
// It adds none if the bolt must see each tuple, either to emit after it or to decide whether it is late.
func AddCombiner[In any, K comparable, C, D, P, Out any](
	b *topology.Builder, bolt *topology.Component[Out], c Combiner[In, K, C, D, P], inputs ...topology.Input[In],
) {
	// The changes of rows that have no key could be kept in order only by a single combiner.
	isUnkeyed := func(in topology.Input[In]) bool { return in.Updates().IsUpdating() && len(in.Updates().Key) == 0 }
	if c.Each || c.Until != nil || len(inputs) == 0 || slices.ContainsFunc(inputs, isUnkeyed) {
		return
	}
	c.complete(func(string, error) {}) // The bolt reports any mistake.
	local := make([]topology.Input[In], len(inputs))
	for i, in := range inputs {
		local[i] = in.Stream().LocalOrShuffle()
	}
	node := graph.NodeOf(bolt)
	name := node.Name + ".combine"
	deltas := topology.AddBolt(b, name, func() *combiner[In, K, C, D, P] {
		return &combiner[In, K, C, D, P]{Combiner: c, index: map[K]int{}}
	}, change.InOrder(b, name, local...)...).ValidatesFirst().TakesUpdates()

	input := deltas.Global()
	if inputs[0].Edge().Grouping != "global" {
		input = deltas.Fields(c.KeyFields...)
	}
	topology.AddInput(bolt, func(instance applier[K, C, Out], p P, out *topology.Emitter[Out]) error {
		key, delta := c.ReadDelta(p)
		return instance.apply(key, delta, out)
	}, input)
	node.SetCombiner(graph.NodeOf(deltas))
}

// applier is the bolt of a [Definition].
type applier[K, C, Out any] interface {
	apply(K, C, *topology.Emitter[Out]) error
}

type combiner[In any, K comparable, C, D, P any] struct {
	Combiner[In, K, C, D, P]
	deltas []combined[K, D]
	index  map[K]int
}

type combined[K, D any] struct {
	key    K
	delta  D
	tuples int
}

// Config keeps the interval short, because queries and the TTL do not see a tuple until the combiner has emitted it.
func (c *combiner[In, K, C, D, P]) Config() []config.Option {
	return []config.Option{config.TickEvery(min(c.Every, defaultEvery))}
}

func (c *combiner[In, K, C, D, P]) Execute(in In, out *topology.Emitter[P]) error {
	key, read, err := c.Read(in)
	if err != nil {
		return readFailure(err)
	}
	i, exists := c.index[key]
	if !exists {
		i = len(c.deltas)
		c.index[key] = i
		c.deltas = append(c.deltas, combined[K, D]{key: key})
	}
	entry := &c.deltas[i]
	entry.tuples++
	isFull := c.Fold(&entry.delta, read)
	if isFull || entry.tuples >= maxCombined {
		c.emit(entry, out)
	}
	if len(c.deltas) >= maxCombinedKeys {
		return c.Flush(out)
	}
	return nil
}

func (c *combiner[In, K, C, D, P]) emit(entry *combined[K, D], out *topology.Emitter[P]) {
	if entry.tuples > 0 {
		out.EmitUnanchored(c.Output(entry.key, entry.delta))
		*entry = combined[K, D]{key: entry.key}
	}
}

func (c *combiner[In, K, C, D, P]) Flush(out *topology.Emitter[P]) error {
	for i := range c.deltas {
		c.emit(&c.deltas[i], out)
	}
	c.deltas = slices.Delete(c.deltas, 0, len(c.deltas))
	clear(c.index)
	return nil
}

func (c *combiner[In, K, C, D, P]) Tick(out *topology.Emitter[P]) error { return c.Flush(out) }

// Finish emits what the bolts upstream have emitted in their own Finish.
func (c *combiner[In, K, C, D, P]) Finish(out *topology.Emitter[P]) error { return c.Flush(out) }

func (c *combiner[In, K, C, D, P]) Watermark(t time.Time, out *topology.Emitter[P]) error {
	if c.FollowsWatermark || isEnd(t) {
		return c.Flush(out)
	}
	return nil
}
