package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestACompactedTopicIsATable(t *testing.T) {
	const skus = 3000
	r := newRig(t, 3, "cleanup.policy=compact")
	var records, tombstones []*kgo.Record
	var orders []tuple.Tuple
	var want []string
	for sku := range skus {
		key := fmt.Append(nil, sku)
		if sku%2 == 0 {
			key = fmt.Appendf(nil, `{"sku":%d}`, sku)
		}
		partition, price := int32(sku%3), fmt.Sprint(sku+1)
		records = append(records,
			&kgo.Record{Partition: partition, Key: key, Value: fmt.Appendf(nil, `{"sku":%d,"price":%s}`, sku, price)})
		if sku%5 == 0 {
			tombstones, price = append(tombstones, &kgo.Record{Partition: partition, Key: key}), "null"
		}
		orders = append(orders, tuple.Of("sku", sku))
		want = append(want, fmt.Sprintf(`{"sku":%d,"price":%s}`, sku, price))
	}
	r.produce(append(records, tombstones...)...)
	r.commit(0, 500) // An earlier run has read this far, but its table is gone.
	slices.Sort(want)

	options := r.spout()
	options.Format, options.Lift = "json", true
	for _, broadcast := range []bool{false, true} {
		run := &run{}
		check(t, run.start(t, func(b *topology.Builder) {
			prices := kafka.AddSpout(b, "prices", options).Parallelism(4)
			in := topology.AddSource(b, "orders", func() *rewinding { return &rewinding{tuples: orders} })
			priced := keyed.AddEnrich(b, "price", keyed.EnrichOptions{
				Table: "prices", By: []string{"sku"}, Take: []string{"price"}, Broadcast: broadcast,
			}, in.None(), prices.None()).Parallelism(3)
			topology.AddFunc(b, "out", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
				run.tuples.add(in)
				return nil
			}, priced.Global())
		}))
		run.awaitTuples(t, skus)
		run.Drain()
		check(t, run.Wait())
		var got []string
		for _, priced := range run.tuples.all() {
			got = append(got, priced.String())
		}
		slices.Sort(got)
		equal(t, len(got), fmt.Sprint(skus))
		for i := range want {
			if got[i] != want[i] {
				t.Fatalf("with broadcast %t, got %s, want %s", broadcast, got[i], want[i])
			}
		}
	}
}

// enrichFrom joins the SKUs 1 and 2 with the table in a topic. It returns the results, and the error of the run.
func enrichFrom(t *testing.T, options kafka.SpoutOptions, by string) (string, error) {
	run := &run{}
	err := run.finish(t, func(b *topology.Builder) {
		b.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
		orders := []tuple.Tuple{tuple.Of("id", 1), tuple.Of("id", 2)}
		in := topology.AddSource(b, "orders", func() *finishing { return &finishing{orders} })
		priced := keyed.AddEnrich(b, "price", keyed.EnrichOptions{
			Table: "prices", By: []string{"id"}, TableBy: []string{by}, Take: []string{"price"},
		}, in.None(), kafka.AddSpout(b, "prices", options).None())
		topology.AddFunc(b, "out", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			run.tuples.add(in)
			return nil
		}, priced.Global())
	})
	return fmt.Sprint(run.tuples.all()), err
}

type finishing struct{ tuples []tuple.Tuple }

func (f *finishing) Read() (tuple.Tuple, int, error) {
	if len(f.tuples) == 0 {
		return nil, 0, topology.ErrFinished
	}
	next := f.tuples[0]
	f.tuples = f.tuples[1:]
	return next, len(f.tuples), nil
}

func TestTombstonesFindTheirRowsWithoutPartitionAndOffset(t *testing.T) {
	for _, by := range []string{"sku", "key"} {
		r := newRig(t, 1)
		r.produce(
			&kgo.Record{Key: []byte("1"), Value: fmt.Appendf(nil, `{%q:1,"price":5}`, by)},
			&kgo.Record{Key: []byte("other"), Value: fmt.Appendf(nil, `{%q:2,"price":6}`, by)},
			&kgo.Record{Key: []byte("1")}, &kgo.Record{Key: []byte("other")},
		)
		options := r.finiteSpout()
		options.Format, options.Lift, options.Fields = "json", true, []string{"key", "value"}
		got, err := enrichFrom(t, options, by)
		equal(t, got, `[{"id":1,"price":null} {"id":2,"price":null}]`)
		if !strings.Contains(fmt.Sprint(err), "dead letter") {
			t.Errorf("by %s the run ends with %v", by, err)
		}
	}
}

func TestNoBoltMayStandBetweenTombstonesAndTheirTable(t *testing.T) {
	options := kafka.SpoutOptions{Topics: []string{"prices"}, Group: "g", Format: "json", Lift: true}
	options.Brokers = []string{"localhost:9092"}
	for want, fields := range map[string][]string{"could drop or change the tombstones": nil, "<nil>": {"value"}} {
		b := topology.NewBuilder("test")
		options.Fields = fields
		in := topology.AddSource(b, "orders", func() *finishing { return &finishing{} })
		prices := kafka.AddSpout(b, "prices", options)
		dear := transform.AddFilter(b, "dear", transform.FilterOptions{Expr: "price > 5"}, prices.None())
		keyed.AddEnrich(b, "price", keyed.EnrichOptions{Table: "dear", By: []string{"sku"}}, in.None(), dear.None())
		if _, err := b.Build(config.Defaults()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with the fields %v, got %v, want %q", fields, err, want)
		}
	}
}

func TestATopicIsAStreamOfUpserts(t *testing.T) {
	type account struct{ ID, Owner string }
	r := newRig(t, 1)
	r.produce(&kgo.Record{Key: []byte("a"), Value: []byte(`{"id":"a","owner":"Ann"}`)},
		&kgo.Record{Key: []byte("b"), Value: []byte(`{"id":"c"}`)}, &kgo.Record{Key: []byte("a")})
	r.commit(0, 1)
	var got []change.Row[account]
	err := new(run).finish(t, func(b *topology.Builder) {
		b.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
		accounts := kafka.AddChangeSpout(b, "in", r.finiteSpout(), codec.Text(), codec.JSON[account](), "ID")
		topology.AddFunc(b, "out", func(in change.Row[account], _ *topology.Emitter[topology.None]) error {
			got = append(got, in)
			return nil
		}, accounts.Global())
	})
	equal(t, got, "[{update {a Ann}} {delete {a }}]")
	if !strings.Contains(fmt.Sprint(err), "dead letter") {
		t.Errorf("the run ends with %v", err)
	}
}
