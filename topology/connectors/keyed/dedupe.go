package keyed

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

const dedupeHelp = `Keeps one tuple for each key: the first, or the last.

With keep: last it updates its results, as each tuple replaces the row of its key.`

// DedupeOptions are the options of [AddDedupe].
type DedupeOptions struct {
	By    []string      `yaml:"by" required:"" help:"The fields of the key. Tuples with the same key are duplicates."`
	TTL   time.Duration `yaml:"ttl" min:"1ms" help:"How long a key is remembered by the machine's clock, after its first tuple or, with keep: last, after its latest. Its row is then deleted. By default it is never forgotten."`
	Keep  string        `yaml:"keep" default:"first" enum:"first,last" help:"Which of a key's tuples to keep. The options below are for last."`
	Order []string      `yaml:"order" help:"Fields such as a time or a version, whose greatest value marks the last tuple. By default that is the one that arrives last."`
	EmitOptions
	flux.TimeOptions
}

// AddDedupe adds a bolt that passes on the first tuple of each key and acks the rest, or that keeps the last.
func AddDedupe(
	b *topology.Builder, name string, options DedupeOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	if options.Keep == "last" {
		return addLast(b, name, options, inputs)
	}
	if len(options.Order) > 0 || options.EmitOptions != (EmitOptions{Emit: "updates"}) {
		b.Reject(name, "keep", errors.New("order, emit, emit_every and until need keep: last"))
	}
	c := topology.AddBolt(b, name, func() *deduper {
		d := &deduper{by: options.By}
		d.seen.Layout = d.by.layout()
		d.seen.TTL = options.TTL
		return d
	}, grouped(b, name, "by", options.By, inputs...)...)
	c.Declare(flux.DeclaredFields(inputs)...)
	return c.Filters()
}

type deduper struct {
	by         keyFields
	seen       state.Map[key, bool]
	duplicates topology.Counter
}

func (d *deduper) State() state.Parts { return state.Parts{"seen": &d.seen} }

func (d *deduper) Open(task *topology.Task) error {
	d.duplicates = task.Counter("duplicates")
	return nil
}

func (d *deduper) Execute(in tuple.Tuple, out *emitter) error {
	k, err := d.by.key(in)
	if err != nil {
		return topology.Permanent(err)
	}
	if _, seen := d.seen.Get(k); seen {
		d.duplicates.Add(1)
		return nil
	}
	d.seen.Put(k, true)
	out.Emit(in)
	return nil
}
