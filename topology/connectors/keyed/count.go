package keyed

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// CountOptions are the options of [AddCount].
type CountOptions struct {
	By   []string `yaml:"by" help:"The fields of the key. With none, all tuples are counted together."`
	Emit string   `yaml:"emit" default:"each" enum:"each,final" help:"With each, every tuple emits its key's count so far. With final, every key's count is emitted when the input ends."`
}

const countField = "count"

// AddCount adds a bolt that counts the tuples of each key. It emits the key's fields and count.
func AddCount(
	b *topology.Builder, name string, options CountOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	if slices.Contains(options.By, countField) {
		b.Reject(name, "by",
			errors.New("a field of the key cannot be called count, as the result is; rename it with a map"))
	}
	c := topology.AddBolt(b, name, func() *counter {
		c := &counter{by: options.By, final: options.Emit == "final"}
		c.counts.Layout = c.by.layout()
		return c
	}, grouped(b, name, "by", options.By, inputs...)...)
	c.Declare(append(slices.Clone(options.By), countField)...)
	var refusal error
	if options.Emit == "final" {
		refusal = errors.New("with emit: final its rows would come only after the stream; leave that option out")
	}
	c.RefusesTables(refusal)
	return topology.OnQuery(c, (*counter).query)
}

type counter struct {
	by     keyFields
	final  bool
	counts state.Map[key, int64]
}

func (c *counter) State() state.Parts { return state.Parts{"counts": &c.counts} }

func (c *counter) Execute(in tuple.Tuple, out *emitter) error {
	k, err := c.by.key(in)
	if err != nil {
		return topology.Permanent(err)
	}
	count, _ := c.counts.Get(k)
	c.counts.Put(k, count+1)
	if !c.final {
		out.Emit(c.result(k, count+1))
	}
	return nil
}

func (c *counter) Finish(out *emitter) error {
	if c.final {
		for k, count := range c.counts.All() {
			out.Emit(c.result(k, count))
		}
	}
	return nil
}

func (c *counter) query(k key) (tuple.Tuple, bool) {
	k = c.by.queried(k)
	count, ok := c.counts.Get(k)
	if !ok {
		return nil, false
	}
	return c.result(k, count), true
}

func (c *counter) result(k key, count int64) tuple.Tuple {
	return append(c.by.tuple(k, 1), tuple.Field{Name: countField, Value: count})
}
