package keyed_test

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/observe"
	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func enrichTopology(with, tableFile, tableOptions string) string {
	return fmt.Sprintf(`
spouts:
  - {id: in, type: file, with: {paths: [in.jsonl]}}
  - {id: rows, type: file, with: {paths: [%s], %s}}
bolts: [{id: it, type: enrich, parallelism: 3, with: {table: rows, %s}}]
streams: [{from: in, to: it}, {from: rows, to: it}]`, tableFile, tableOptions, with)
}

func TestEnrichMatchesKeysAsAJoinDoes(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "rows.csv", "sku,n\n7,old\n007,padded\n7,plain\n08,eight\n,empty\n",
		"in.jsonl", `{"n":1,"sku":7}`+"\n"+`{"n":2,"sku":"007"}`+"\n"+`{"n":3,"sku":"07"}`+"\n"+
			`{"n":4,"sku":8.0}`+"\n"+`{"n":5,"sku":"8"}`+"\n"+`{"n":6,"sku":null}`)
	for _, with := range []string{"by: [sku], take: [n]", "by: [sku], take: [n], broadcast: true"} {
		write(t, "t.yaml", enrichTopology(with, "rows.csv", ""))
		wantText(t, run(t, "t.yaml", "it"),
			`{"n":1,"sku":7,"table_n":"plain"}`, `{"n":2,"sku":"007","table_n":"padded"}`,
			`{"n":3,"sku":"07","table_n":null}`, `{"n":4,"sku":8.0,"table_n":"eight"}`,
			`{"n":5,"sku":"8","table_n":null}`, `{"n":6,"sku":null,"table_n":null}`)
	}
	write(t, "t.yaml", enrichTopology("by: [n], table_by: [sku], on_miss: drop", "rows.csv", ""),
		"rows.csv", "sku,size\n1,S\n")
	wantText(t, run(t, "t.yaml", "it"), `{"n":1,"sku":7,"size":"S"}`)
}

func TestEnrichAgreesWithDuckDB(t *testing.T) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	const selected = "select id, payment, paid from orders o "
	for with, query := range map[string]string{
		"": selected + `left join (from payments qualify payment = max(payment) over (partition by customer)) p
			on o.customer = p.customer`,
		"time: t": selected + `asof left join
			(from payments where customer is not null qualify payment = max(payment) over (partition by customer, t)) p
			on o.customer = p.customer and o.t >= p.t`,
	} {
		for seed := range uint64(2) {
			t.Chdir(t.TempDir())
			messyFiles(t, seed)
			answer, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-nullvalue", "",
				"-c", messyTables+query).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, answer)
			}
			bolt := "type: enrich, with: {table: payments, by: [customer], take: [payment, paid], " + with + "}"
			write(t, "t.yaml", messyTopology("orders payments", bolt, 1+2*int(seed)))
			output := run(t, "t.yaml", "it", cacheSizeFor(seed))
			got, want := rowsOf(t, output, "id payment paid"), plainRows(string(answer))
			if len(want) != 400 || !slices.Equal(got, want) {
				t.Errorf("with %q and seed %d, got\n%v\nand DuckDB has\n%v", with, seed, got, want)
			}
		}
	}
}

func TestEnrichWaitsForAFollowedFile(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", `{"sku":19999}`,
		"t.yaml", enrichTopology("by: [sku]", "rows.csv", "follow: true, poll_every: 5ms"))
	file, err := flux.Load("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var results sync.Map
	r := observe.Start(t, slog.New(slog.DiscardHandler), func(b *topology.Builder) {
		file.Define(b)
		topology.AddFunc(b, "capture", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			results.Store("first", in.String())
			return nil
		}, topology.FindStream(b, "it", topology.Output[tuple.Tuple]{}).Global())
	})
	poll.Until(t, "the status names the missing file", func() bool {
		loading, rows := r.Snapshot(nil).Checkpointing.Loading, r.Task("rows")
		return len(loading) == 1 && loading[0].Spout == "rows" && strings.Contains(rows.Waits.Outage, "rows.csv")
	})

	var rows strings.Builder
	for sku := range 20_000 {
		fmt.Fprintf(&rows, "%d,%d\n", sku, sku+1)
	}
	write(t, "rows.tmp", "sku,price\n"+rows.String())
	if err := os.Rename("rows.tmp", "rows.csv"); err != nil {
		t.Fatal(err)
	}
	poll.Until(t, "the tuple is enriched", func() bool { _, ok := results.Load("first"); return ok })
	got, _ := results.Load("first")
	wantText(t, got.(string), `{"sku":19999,"price":"20000"}`)
}

func TestEnrichAppliesUpserts(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		in, rows := topologytest.NewFeed[tuple.Tuple](h, "in"), topologytest.NewFeed[tuple.Tuple](h, "rows")
		rows.Declare("id", "name", "_op")
		rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"id"}})
		options := keyed.EnrichOptions{Table: "rows", By: []string{"id"}}
		out := topologytest.Capture(h, keyed.AddEnrich(h.Builder, "it", options, in.None(), rows.None()).Parallelism(3))
		for _, row := range []tuple.Tuple{
			tuple.Of("id", 1, "name", "Ann", "_op", "insert"), tuple.Of("id", 1, "name", "Anna", "_op", "update"),
			tuple.Of("id", 1, "_op", "delete"),
		} {
			rows.Send(row)
			in.Send(tuple.Of("id", "1"))
		}
		wantText(t, fmt.Sprint(out.Values()),
			`[{"id":"1","name":"Ann"} {"id":"1","name":"Anna"} {"id":"1","name":null}]`)
	})
}

func TestAnAsOfDeleteLeavesItsRowsPast(t *testing.T) {
	options := keyed.EnrichOptions{Table: "rows", By: []string{"id"}, Take: []string{"name"}, Time: "at"}
	options.DeleteTime = "committed"
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		in, rows := topologytest.NewFeed[tuple.Tuple](h, "in"), topologytest.NewFeed[tuple.Tuple](h, "rows")
		rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"id"}})
		out := topologytest.Capture(h, keyed.AddEnrich(h.Builder, "it", options, in.None(), rows.None()))
		row := tuple.Of("id", 1, "name", "Ann", "at", "1999-01-01", "committed", "1999-01-05")
		rows.SendAll(row.With("_op", "insert"), row.With("committed", "1999-03-01").With("_op", "delete"))
		in.SendAll(tuple.Of("id", 1, "at", "1999-01-02"), tuple.Of("id", 1, "at", "1999-03-02"))
		if err := h.Finish(); err != nil {
			t.Fatal(err)
		}
		wantText(t, fmt.Sprint(out.Values()),
			`[{"id":1,"at":"1999-01-02","name":"Ann"} {"id":1,"at":"1999-03-02","name":null}]`)
	})

	options.DeleteTime = ""
	b := topology.NewBuilder("test")
	pass := func(tuple.Tuple, *topology.Emitter[tuple.Tuple]) error { return nil }
	in, rows := topology.AddFunc(b, "in", pass), topology.AddFunc(b, "rows", pass)
	rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"id"}})
	keyed.AddEnrich(b, "it", options, in.None(), rows.None())
	if _, err := b.Build(config.Defaults()); !strings.Contains(fmt.Sprint(err), "does not say when that happened") {
		t.Errorf("without delete_time, got %v", err)
	}
}

func TestEnrichRefusesARecordThatItsTombstoneWouldMiss(t *testing.T) {
	for key, isRefused := range map[any]bool{
		"7": false, `{"sku":7}`: false, nil: false, "8": true, "007": true, "sku:7": true, `{"id":7}`: true,
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
			in, rows := topologytest.NewFeed[tuple.Tuple](h, "in"), topologytest.NewFeed[tuple.Tuple](h, "rows")
			options := keyed.EnrichOptions{Table: "rows", By: []string{"sku"}}
			rows.DeclareUpdates(topology.Updates{Tombstones: true})
			keyed.AddEnrich(h.Builder, "it", options, in.None(), rows.None())
			rows.Send(tuple.Of("key", key, "sku", 7))
			_ = h.Finish() // It reports any dead letter.
			if strings.Contains(h.Logs(), "a tombstone could not delete this row") != isRefused {
				t.Errorf("with the key %v, the log is\n%s", key, h.Logs())
			}
		})
	}
}

func TestEnrichRefusesBoltsThatLeaveItsTableIncomplete(t *testing.T) {
	t.Chdir(t.TempDir())
	scripts.Store("rows", &script{})
	const plain, upserts = "file, with: {paths: [rows.jsonl]}", "script, with: {name: rows, upserts: true}"
	for _, c := range []struct{ spout, bolt, with, want string }{
		{plain, "dedupe, with: {by: [sku], keep: last, emit: final}", "", "only after the stream"},
		{plain, "aggregate, with: {by: [sku], emit: final, ttl: 1h}", "", "only after the stream"},
		{plain, "count, with: {by: [sku], emit: final}", "", "only after the stream"},
		{plain, "window, with: {by: [sku], count: 5}", "", "only after the stream"},
		{plain, "window, with: {by: [sku], size: 1m, time: processing}", "", "only after the stream"},
		{plain, "filter, with: {expr: sold}, parallelism: 2", "", "let an old row overtake"},
		{upserts, "filter, with: {expr: sold}", "table_by: [id], time: at, delete_time: at", "needs their time"},
		{plain, "count, with: {by: [sku]}, parallelism: 2", "", "<nil>"},
	} {
		write(t, "t.yaml", fmt.Sprintf(`
spouts:
  - {id: in, type: file, with: {paths: [in.jsonl]}, event_time: at}
  - {id: rows, type: %s}
bolts:
  - {id: before, type: %s}
  - {id: logged, type: log}
  - {id: it, type: enrich, with: {table: logged, by: [sku], %s}}
streams: [{from: in, to: it}, {from: rows, to: before}, {from: before, to: logged}, {from: logged, to: it}]`,
			c.spout, c.bolt, c.with))
		if _, err := flux.Load("t.yaml"); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("with %s, got %v, want %q", c.bolt, err, c.want)
		}
	}
}

func TestEnrichNamesMistakes(t *testing.T) {
	t.Chdir(t.TempDir())
	for with, want := range map[string]string{
		"by: [sku], take: [prise]":              `"price"`,
		"by: [sku], table_by: [sku, price]":     "as many fields as by",
		"by: [sku], table_time: at":             "it needs time",
		"by: [sku], time: at":                   `the spout "in" does not say when`,
		"by: [sku], time: at, broadcast: true":  "cannot broadcast",
		"by: [id], broadcast: true, take: [at]": `in the stream from "rows"`,
	} {
		write(t, "t.yaml", enrichTopology(with, "rows.csv", "columns: [sku, price, at]"))
		file, err := flux.Load("t.yaml")
		if err == nil {
			b := topology.NewBuilder("test")
			file.Define(b)
			_, err = b.Build(config.Defaults())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s, got %v, want %q", with, err, want)
		}
	}
}
