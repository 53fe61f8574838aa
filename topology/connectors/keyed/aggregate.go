package keyed

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/tuple"
)

const aggregateHelp = `Keeps running aggregates for each key, and updates its results.

A result has the key's fields and the aggregates. The input may be updating too. A key with no rows left is deleted.`

// AggregateOptions are the options of [AddAggregate].
type AggregateOptions struct {
	By         []string      `yaml:"by" help:"The fields of the key. With none, the whole stream has one result."`
	Aggregates flux.Pairs    `yaml:"aggregates" shown:"" help:"The fields to compute, with the functions of window, as in {big: sum(amount) where amount > 100}. The default is {count: count}."`
	TTL        time.Duration `yaml:"ttl" min:"1ms" help:"How long a key lasts after its latest tuple, by the machine's clock. Its row is then deleted. By default it lasts for ever."`
	Combine    string        `yaml:"combine" default:"auto" enum:"auto,never" help:"With auto, a bolt that has several tasks gets as many more, which add up each key's tuples before the shuffle, unless that could change a result. Use never if few keys repeat."`
	EmitOptions
	flux.TimeOptions
}

// AddAggregate adds a bolt that keeps running aggregates for each key.
func AddAggregate(
	b *topology.Builder, name string, options AggregateOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	r := newRunningBolt(b, name, options.By, options.TTL, options.EmitOptions, options.TimeOptions, inputs)
	r.addOldRows()
	a := &aggregator{runningBolt: r, columns: parseColumns(options.Aggregates, r.declared, r.reject)}
	a.check(options)
	r.options.Layout = fmt.Sprintf("%s of %v", r.by.layout(), a.columns)
	if r.updates.IsUpdating() {
		r.options.Layout += " with retractions"
	}

	grouped := r.groupedInputs()
	c := a.add(grouped)
	if options.Combine == "auto" && !slices.ContainsFunc(a.columns, followsArrival) {
		a.addCombiner(c, grouped)
	}
	fields := slices.Clone(options.By)
	for _, column := range a.columns {
		fields = append(fields, column.name)
	}
	r.reject("aggregates", checkDistinct(append(slices.Clone(fields), change.Field)))
	change.Declare(c.Stream, r.options.Updates(options.By...), fields...)
	return c
}

type tupleChange = change.Row[tuple.Tuple]

// cellChange is one tuple's change to a key's cells, or else a combiner's delta.
type cellChange struct {
	row   tupleChange
	delta *delta
}

// followsArrival reports whether a column's result depends on the order in which tuples arrive.
func followsArrival(c column) bool { return c.isFirstOrLast() && c.second == "" }

// aggregator is what all tasks of an aggregate bolt share.
type aggregator struct {
	*runningBolt
	columns []column
}

func (a *aggregator) check(options AggregateOptions) {
	isUpdating := a.updates.IsUpdating()
	if isUpdating && options.TTL != 0 {
		a.reject("ttl", errors.New("the input updates its rows, and a key that had expired would still get their "+
			"retractions; set ttl on the bolt that makes the rows, whose deletes then free this bolt's state too"))
	}
	for _, c := range a.columns {
		switch option := "aggregates." + c.name; {
		case followsArrival(c) && isUpdating:
			a.reject(option, fmt.Errorf("with an updating input there is no order of arrival; "+
				"name a field to order by, as in %s(%s, time)", c.function, c.field))
		case isUpdating && c.where != nil && expression.ReadsClock(c.condition):
			a.reject(option, errors.New("it calls now, so it could accept a row and not its retraction"))
		}
	}
}

// listsValues reports whether a column keeps each of its values, in a set outside its cell.
func (a *aggregator) listsValues(c *column) bool {
	switch c.function {
	case distinctOf, topOf:
		return true
	case minOf, maxOf, firstOf, lastOf, approxDistinctOf:
		return a.updates.IsUpdating()
	}
	return false
}

func (a *aggregator) readChecked(t tuple.Tuple) (key, cellChange, error) {
	k, row, err := a.read(t)
	if err == nil {
		err = a.readError(row.Kind, checkColumns(a.columns, row.Value))
	}
	return k, cellChange{row: row}, err
}

func (a *aggregator) add(inputs []flux.Input) *topology.Component[tuple.Tuple] {
	return running.Definition[tuple.Tuple, key, groupCells, cellChange, tuple.Tuple, tuple.Tuple]{
		Options:  a.options,
		NewTable: func() running.Table[key, groupCells, cellChange, tuple.Tuple] { return &cellTable{aggregator: a} },
		Read:     a.readChecked,
		Equal:    func(a, b tuple.Tuple) bool { return compareRows(a, b) == 0 },
		Output:   func(kind change.Kind, _ key, _ int, row tuple.Tuple) tuple.Tuple { return a.output(kind, row) },

		Answer:     func(_ key, rows []tuple.Tuple) any { return rows[0] },
		QueriedKey: a.by.queried,
	}.Add(a.builder, a.name, inputs...)
}
