package kafka_test

import (
	"crypto/rand"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/testdata/updatetest"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestUpdatesBecomeRecordsAndTombstones(t *testing.T) {
	t.Parallel()
	for key, want := range map[string]string{
		"k": `[{"key":"x","value":"{\"k\":\"x\",\"count\":1}"} {"key":"x","value":null}]`,
		"": `[{"key":null,"value":"{\"k\":\"x\",\"count\":1,\"_op\":\"insert\"}"} ` +
			`{"key":null,"value":"{\"k\":\"x\",\"count\":1,\"_op\":\"delete\"}"}]`,
	} {
		r := newRig(t, 1)
		options := r.bolt()
		options.Key = key
		check(t, new(run).finish(t, func(b *topology.Builder) {
			tuples := closedWith(tuple.Of("k", "x"), tuple.Of("k", "x"), tuple.Of("k", "x"))
			source := topology.AddSource(b, "in", func() *feed { return &feed{tuples: tuples} })
			each := keyed.AggregateOptions{By: []string{"k"}, EmitOptions: keyed.EmitOptions{Emit: "each"}}
			counts := keyed.AddAggregate(b, "counts", each, source.None())
			once := transform.AddFilter(b, "once", transform.FilterOptions{Expr: "count == 1"}, counts.Shuffle())
			kafka.AddBolt(b, "out", options, once.Shuffle())
		}))
		equal(t, readAll(t, r.finiteSpout("key", "value")).tuples.all(), want)
	}
}

func TestChangesAreAppendedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1)
	updatetest.Run(t, updatetest.Sink{
		AddTuples: func(b *topology.Builder, in flux.Input) { kafka.AddBolt(b, "out", r.bolt(), in).Parallelism(2) },
		Read: func() (values []tuple.Tuple) {
			options := r.finiteSpout("value")
			options.Group = rand.Text() // A new group reads from the start.
			for _, record := range readAll(t, options).tuples.all() {
				values = append(values, updatetest.Parse(t, tuple.Text(record.Get("value")))...)
			}
			return values
		},
	})
}
