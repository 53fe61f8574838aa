package keyed_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func textOf(tuples []tuple.Tuple) string {
	var lines []string
	for _, t := range tuples {
		lines = append(lines, strings.ReplaceAll(t.String(), "1970-01-01T00:", ""))
	}
	return strings.Join(lines, "\n")
}

func TestAHotKeyIsEmittedOnceInAnIntervalAndDeletedAfterItsTTL(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.CheckpointEvery(time.Hour))
		feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
		options := keyed.AggregateOptions{By: []string{"k"}, TTL: time.Minute}
		out := topologytest.Capture(h, keyed.AddAggregate(h.Builder, "it", options, feed.None()))
		for _, wait := range []time.Duration{50 * time.Second, 50 * time.Second, 70 * time.Second, time.Second} {
			feed.SendAll(slices.Repeat([]tuple.Tuple{tuple.Of("k", "a")}, 5)...)
			h.Advance(wait)
		}
		wantText(t, textOf(out.Values()), `{"k":"a","count":5,"_op":"insert"}`,
			`{"k":"a","count":5,"_op":"retract"}`, `{"k":"a","count":10,"_op":"update"}`,
			`{"k":"a","count":10,"_op":"retract"}`, `{"k":"a","count":15,"_op":"update"}`,
			`{"k":"a","count":15,"_op":"delete"}`, `{"k":"a","count":5,"_op":"insert"}`)
	})
}

func TestAKeyClosesAtItsTime(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", `{"t":1,"end":5,"n":1}
{"t":2,"end":5,"n":3}
{"t":9,"end":10,"n":2}
{"t":3,"end":5,"n":9}
{"t":9,"end":"never","n":9}
`, "t.yaml", oneBolt("type: top, with: {by: [end], until: end, n: 1, order: n desc, emit: final}", "")+
		"config: {topology.dead.letters.dir: letters}\n")
	file, err := flux.Load("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		file.Define(h.Builder)
		out := topologytest.Capture(h, topology.FindStream(h.Builder, "it", topology.Output[tuple.Tuple]{}))
		letters := topologytest.Capture(h, topology.FindStream(h.Builder, "in",
			topology.Output[topology.DeadLetter[tuple.Tuple]]{Name: topology.DeadLetterStream}))
		if err := h.Finish(); err != nil {
			t.Fatal(err)
		}
		wantText(t, strings.Join(slices.Compact(slices.Sorted(strings.SplitSeq(textOf(out.Values()), "\n"))), "\n"),
			`{"t":2,"end":5,"n":3,"rank":1}`, `{"t":9,"end":10,"n":2,"rank":1}`)
		for _, want := range []string{"the tuple is late", `field "end" is "never"`} {
			if got := fmt.Sprint(letters.Values()); !strings.Contains(got, want) {
				t.Errorf("the dead letters lack %q: %s", want, got)
			}
		}
	})
}

func TestApproximationsAreWithinTheirBounds(t *testing.T) {
	const count = 120_000
	random := rand.New(rand.NewPCG(1, 1))
	var rows []tuple.Tuple
	var amounts []float64
	for i := range count {
		amounts = append(amounts, math.Round(100*(math.Exp(2*random.NormFloat64())-0.3))/100)
		rows = append(rows, tuple.Of("id", i, "amount", amounts[i]))
	}
	slices.Sort(amounts)
	aggregates := flux.Pairs{{Name: "exact", Value: "distinct(id)"}, {Name: "ids", Value: "approx_distinct(id)"}}
	percents := []float64{0, 10, 50, 99.9, 100}
	for _, percent := range percents {
		aggregates = append(aggregates,
			flux.Pair{Name: fmt.Sprint(percent), Value: fmt.Sprintf("approx_percentile(amount, %v)", percent)})
	}
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		source := &script{rows: rows, released: releasedAll(rows)}
		in := topology.AddSource(h.Builder, "in", func() *script { return new(*source) })
		out := topologytest.Capture(h, keyed.AddWindow(h.Builder, "it",
			keyed.WindowOptions{Count: count, Every: count / 2, Aggregates: aggregates}, in.None()))
		if err := h.Finish(); err != nil {
			t.Fatal(err)
		}
		got := out.Values()[1]
		if ids := got.Get("ids").(int64); got.Get("exact") != int64(count) || max(ids-count, count-ids) > count/40 {
			t.Errorf("of %d ids it counted %v", count, got)
		}
		for _, percent := range percents {
			value := got.Get(fmt.Sprint(percent)).(float64)
			want := amounts[max(int(math.Ceil(percent*count/100))-1, 0)]
			if math.Abs(value-want) > math.Abs(want)/100 {
				t.Errorf("the percentile %v is %v, want %v", percent, value, want)
			}
		}
	})
}

func TestMistakesInUpdatingBolts(t *testing.T) {
	t.Chdir(t.TempDir())
	for bolt, want := range map[string]string{
		"count, with: {by: [n]}":                                        "would take each change for a new row",
		"window, with: {count: 2}":                                      "would take each change for a new row",
		"dedupe, with: {by: [n]}":                                       "would take each change for a new row",
		"dedupe, with: {by: [n], order: [n]}":                           "need keep: last",
		"aggregate, with: {ttl: 1m}":                                    "would still get their retractions",
		"aggregate, with: {aggregates: {a: last(n)}}":                   "no order of arrival",
		"aggregate, with: {aggregates: {a: count where m > 1}}":         `"m"`,
		"aggregate, with: {aggregates: {a: count where _op == nil}}":    `"_op"`,
		"aggregate, with: {aggregates: {a: 'approx_percentile(n, x)'}}": "from 0 to 100",
		"aggregate, with: {by: [user], until: n}":                       "one of the fields in by",
		"aggregate, with: {emit: each, emit_every: 1s}":                 "applies only to updates",
		"top, with: {n: 1, order: [m desc]}":                            `"m"`,
		"file, with: {path: out.csv, columns: [n]}":                     "so add _op",
	} {
		write(t, "in.jsonl", "", "t.yaml", `spouts: [{id: in, type: file, with: {paths: [in.jsonl]}}]
bolts:
  - {id: a, type: aggregate, with: {by: [user], aggregates: {n: count}}}
  - {id: it, type: `+bolt+`}
streams: [{from: in, to: a}, {from: a, to: it}]
`)
		if _, err := flux.Load("t.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", bolt, err, want)
		}
	}
}

func releasedAll(rows []tuple.Tuple) *atomic.Int64 {
	released := new(atomic.Int64)
	released.Store(int64(len(rows) + 1))
	return released
}

func TestABoltWhoseSecretsAreUnreadMayTakeUpdates(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "t.yaml", `spouts: [{id: in, type: stdin, with: {format: jsonl}}]
bolts: [{id: a, type: aggregate}, {id: it, type: log, with: {message: "${SECRET-message}"}}]
streams: [{from: in, to: a}, {from: a, to: it}]
`)
	if _, err := (flux.Loader{WithoutSecrets: true}).Load("t.yaml"); err != nil {
		t.Error(err)
	}
}
