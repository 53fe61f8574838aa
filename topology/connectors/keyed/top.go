package keyed

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/tuple"
)

const topHelp = `Keeps the best N tuples of each key or window, and updates its results.

A result is a tuple with its rank, from 1. For the best of each window, use by: [window_end] and until: window_end.`

// TopOptions are the options of [AddTop].
type TopOptions struct {
	By    []string      `yaml:"by" help:"The fields of the key. With none, the whole stream has one ranking."`
	N     int           `yaml:"n" required:"" min:"1" max:"1000" help:"How many tuples to keep for each key."`
	Order []string      `yaml:"order" required:"" help:"The fields to sort by, as in [total desc, name]. The first tuples in that order are the best. Nulls come last, and ties go by the other fields."`
	As    string        `yaml:"as" default:"rank" help:"The field to add for the rank."`
	TTL   time.Duration `yaml:"ttl" min:"1ms" help:"How long a key lasts after its latest tuple, by the machine's clock. Its rows are then deleted. By default it lasts for ever."`
	EmitOptions
	flux.TimeOptions
}

// AddTop adds a bolt that keeps the best tuples of each key.
func AddTop(
	b *topology.Builder, name string, options TopOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	r := newRunningBolt(b, name, options.By, options.TTL, options.EmitOptions, options.TimeOptions, inputs)
	r.addOldRows()
	order, err := parseOrdering(options.Order, r.times, r.declared)
	r.reject("order", err)
	if slices.Contains(options.By, options.As) || options.As == change.Field {
		r.reject("as", fmt.Errorf("the rank cannot replace %q; give it another name", options.As))
	}

	p := picker{runningBolt: r, order: order, rank: options.As}
	var c *topology.Component[tuple.Tuple]
	if r.updates.IsUpdating() {
		c = p.addRanking(options.N)
	} else {
		c = p.addBest(options.N, order.compare)
	}
	fields := r.declared
	if fields != nil && !slices.Contains(fields, options.As) {
		fields = append(fields, options.As)
	}
	change.Declare(c.Stream, r.options.Updates(append(slices.Clone(options.By), options.As)...), fields...)
	return c
}

// addLast adds a dedupe that keeps the last tuple, which is the best one in the reverse order.
func addLast(
	b *topology.Builder, name string, options DedupeOptions, inputs []flux.Input,
) *topology.Component[tuple.Tuple] {
	r := newRunningBolt(b, name, options.By, options.TTL, options.EmitOptions, options.TimeOptions, inputs)
	order, err := parseOrdering(options.Order, r.times, r.declared)
	r.reject("order", err)
	for i := range order.fields {
		order.fields[i].isDescending = !order.fields[i].isDescending
	}
	hasSameKey := slices.Equal(slices.Sorted(slices.Values(r.by)), slices.Sorted(slices.Values(r.updates.Key)))
	if !hasSameKey || len(order.fields) > 0 {
		r.addOldRows()
	}

	p := picker{runningBolt: r, order: order}
	var c *topology.Component[tuple.Tuple]
	switch {
	case r.updates.Mode != topology.Retracting:
		c = p.addBest(1, order.compareFields)
	case len(order.fields) > 0:
		c = p.addRanking(1)
	default:
		c = addPicker(p, "the latest", func() running.Table[key, running.Arrivals[sortedRow], rowChange, sortedRow] {
			return &running.Latest[key, sortedRow]{Compare: order.compare}
		})
	}
	change.Declare(c.Stream, r.options.Updates(options.By...), r.declared...)
	return c
}

type rowChange = change.Row[sortedRow]

// picker describes a bolt whose results are some of its input's rows.
type picker struct {
	*runningBolt
	order ordering
	// rank is the field to add, if any.
	rank string
}

func (p picker) addBest(n int, compare func(a, b sortedRow) int) *topology.Component[tuple.Tuple] {
	// A larger n would lack the rows that were forgotten.
	return addPicker(p, fmt.Sprintf("the best %d", n), func() running.Table[key, []sortedRow, rowChange, sortedRow] {
		return running.Best[key, sortedRow]{N: n, Compare: compare}
	})
}

func (p picker) addRanking(n int) *topology.Component[tuple.Tuple] {
	return addPicker(p, "all rows", func() running.Table[key, multiset.Root[sortedRow], rowChange, sortedRow] {
		return &running.Ranking[key, sortedRow]{N: n, Compare: p.order.compare}
	})
}

func addPicker[V any](
	p picker, keeps string, newTable func() running.Table[key, V, rowChange, sortedRow],
) *topology.Component[tuple.Tuple] {
	p.options.Layout = fmt.Sprintf("%s, %s in the order %v", p.by.layout(), keeps, p.order)
	return running.Definition[tuple.Tuple, key, V, rowChange, sortedRow, tuple.Tuple]{
		Options:  p.options,
		NewTable: newTable,
		Read:     p.readSorted,
		Equal:    func(a, b sortedRow) bool { return compareRows(a.Row, b.Row) == 0 },
		Output:   p.outputRanked,

		Answer:     p.answer,
		QueriedKey: p.by.queried,
	}.Add(p.builder, p.name, p.groupedInputs()...)
}

func (p picker) readSorted(t tuple.Tuple) (key, rowChange, error) {
	k, row, err := p.read(t)
	if err != nil {
		return "", rowChange{}, err
	}
	sorted, err := p.order.read(row.Value)
	return k, rowChange{Kind: row.Kind, Value: sorted}, p.readError(row.Kind, err)
}

func (p picker) outputRanked(kind change.Kind, _ key, index int, row sortedRow) tuple.Tuple {
	if p.rank == "" {
		return p.output(kind, row.Row)
	}
	return p.output(kind, row.Row.With(p.rank, int64(index+1)))
}

// answer returns the one row of a dedupe, or the rows of a top with their ranks.
func (p picker) answer(_ key, rows []sortedRow) any {
	if p.rank == "" {
		return rows[0].Row
	}
	ranked := make([]tuple.Tuple, len(rows))
	for i, row := range rows {
		ranked[i] = row.Row.With(p.rank, int64(i+1))
	}
	return ranked
}
