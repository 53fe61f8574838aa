package keyed_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

var runningSeeds = flag.Int("running-seeds", 1, "the seeds for each differential test of updating results")

// script is a source that rewinds, and reads only as far as the test has released.
type script struct {
	rows     []tuple.Tuple
	released *atomic.Int64
	next     int
	stored   state.PerTask[int]
}

const scriptPoll = 30 * time.Millisecond

func (s *script) State() state.Parts { return state.Parts{"next": &s.stored} }

func (s *script) Snapshot() error {
	s.stored.Set(s.next)
	return nil
}

func (s *script) Open(*topology.Task) error {
	for _, next := range s.stored.Restored() {
		s.next = next
	}
	return nil
}

func (s *script) Read() (tuple.Tuple, int, error) {
	switch released := int(s.released.Load()); {
	case s.next < min(released, len(s.rows)):
		s.next++
		return s.rows[s.next-1], s.next, nil
	case released > len(s.rows):
		return nil, 0, topology.ErrFinished
	}
	return nil, 0, topology.ErrIdle
}

// scripts has the source of each running test, by the name that its YAML gives.
var scripts sync.Map

func init() {
	type options struct {
		Name    string `yaml:"name" help:"The test."`
		Upserts bool   `yaml:"upserts" help:"Whether the rows are upserts by id."`
	}
	add := func(b *topology.Builder, id string, o options) *topology.Component[tuple.Tuple] {
		found, _ := scripts.Load(o.Name)
		c := topology.AddSource(b, id, func() *script { return new(*found.(*script)) })
		if o.Upserts {
			change.Declare(c.Stream, topology.Updates{Mode: topology.Upserts, Key: []string{"id"}})
		}
		return c
	}
	flux.RegisterSpout("script", "Reads a test's rows.", add)
}

// changelog is a sink that commits.
type changelog struct {
	mu        *sync.Mutex
	published map[uint64]string
	staged    []byte
}

func (*changelog) Write(context.Context, []tuple.Tuple) error { return errors.New("it must commit") }

func (c *changelog) Stage(t tuple.Tuple) error {
	c.staged = append(append(c.staged, t.String()...), '\n')
	return nil
}

func (c *changelog) Seal() (sealed []byte, _ error) {
	sealed, c.staged = c.staged, nil
	return sealed, nil
}

func (c *changelog) Publish(_ context.Context, s topology.Staged) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.published[s.Checkpoint] = string(s.Data)
	return nil
}

// table applies the changes in order, and fails if one does not fit the rows so far or what the stream declares.
func (c *changelog) table(t *testing.T, updates topology.Updates) string {
	var lines string
	for _, checkpoint := range slices.Sorted(maps.Keys(c.published)) {
		lines += c.published[checkpoint]
	}
	if !updates.IsUpdating() {
		return lines
	}
	rows := map[string][]string{}
	for line := range strings.Lines(lines) {
		parsed, err := new(tuple.Parser).Object([]byte(line))
		row, kindErr := change.FromTuple(parsed)
		if err != nil || kindErr != nil {
			t.Fatal(err, kindErr)
		}
		text := row.Value.String() + "\n"
		id := text
		if updates.Keyed {
			id = ""
			for _, field := range updates.Key {
				id += tuple.Text(row.Value.Get(field)) + "|"
			}
		}
		if updates.Mode == topology.Upserts {
			delete(rows, id)
		}
		switch has := rows[id]; {
		case row.Kind.Adds() && (len(has) == 0 || !updates.Keyed):
			rows[id] = append(has, text)
		case !row.Kind.Adds() && len(has) > 0 && has[0] == text:
			rows[id] = has[1:]
		case updates.Mode != topology.Upserts:
			t.Fatalf("%s does not fit %q", line, has)
		}
	}
	return strings.Join(slices.Concat(slices.Collect(maps.Values(rows))...), "")
}

// drawCacheSize puts most of the state on disk in half of the runs.
func drawCacheSize(random *rand.Rand) config.Option {
	return config.StateCachedKeys([]int{0, 0, 0, 1, 8, 64}[random.IntN(6)])
}

// runChain runs rows through a chain of bolts, with crashes and with restarts at other numbers of tasks. It returns the
// table that the committed changes add up to.
func runChain(t *testing.T, seed uint64, rows []tuple.Tuple, spout string, bolts []string) string {
	random, folder := rand.New(rand.NewPCG(seed, 1)), t.TempDir()
	source := &script{rows: rows, released: new(atomic.Int64)}
	scripts.Store(t.Name(), source)
	text := fmt.Sprintf("spouts: [{id: b0, type: script, %s}]\nbolts:\n", fmt.Sprintf(spout, t.Name()))
	streams := "streams:\n"
	for i, bolt := range bolts {
		text += fmt.Sprintf("  - {id: b%d, %s}\n", i+1, bolt)
		streams += fmt.Sprintf("  - {from: b%d, to: b%d}\n", i, i+1)
	}
	write(t, folder+"/t.yaml", text+streams)
	file, err := flux.Load(folder + "/t.yaml")
	if err != nil {
		t.Fatal(err)
	}

	log := changelog{mu: new(sync.Mutex), published: map[uint64]string{}}
	var updates topology.Updates
	for _, isLast := range []bool{false, false, true} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			file.Define(h.Builder)
			h.Builder.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(folder+"/state"),
				config.CheckpointEvery(time.Hour), drawCacheSize(random))
			last := topology.FindStream(h.Builder, fmt.Sprint("b", len(bolts)), topology.Output[tuple.Tuple]{}).Global()
			updates = last.Updates()
			newLog := func() *changelog { return new(log) }
			topology.AddCommitter(topology.AddSink(h.Builder, "out", newLog, last).TakesUpdates(), newLog)
			for i := range bolts {
				h.Builder.Resize(fmt.Sprint("b", i+1), 0, 1+random.IntN(4))
			}
			for range 6 {
				source.released.Store(min(source.released.Load()+random.Int64N(int64(len(rows)/10)), int64(len(rows))))
				h.Advance(time.Duration(1+random.IntN(8)) * scriptPoll)
				switch random.IntN(4) {
				case 0, 1:
					h.Checkpoint()
				case 2:
					h.Crash(fmt.Sprint("b", random.IntN(len(bolts)+1)))
					h.Advance(5 * time.Second)
				}
			}
			end := h.Drain
			if isLast {
				source.released.Store(int64(len(rows) + 1))
				end = h.Finish
			}
			if err := end(); err != nil {
				t.Fatal(err)
			}
			if logs := h.Logs(); strings.Contains(logs, "never had") || strings.Contains(logs, "never called") {
				t.Errorf("the log has a warning:\n%s", logs)
			}
		})
	}
	return log.table(t, updates)
}

// sales returns rows with nulls and money. As upserts they change and delete each other.
func sales(seed uint64, count int, upserts bool) (rows []tuple.Tuple) {
	random := rand.New(rand.NewPCG(seed, 0))
	orNull := func(value any) any {
		if random.IntN(8) == 0 {
			return nil
		}
		return value
	}
	for i := range count {
		row := tuple.Of("seq", i, "id", random.IntN(count/4), "t", march2024+i+random.IntN(20),
			"shop", orNull(fmt.Sprint("s", random.IntN(1+random.IntN(6)))), "item", fmt.Sprint("i", random.IntN(150)),
			"price", orNull(float64(random.IntN(20000)-2000)/100), "units", 1+random.IntN(9))
		switch {
		case upserts && random.IntN(5) == 0:
			row = change.Tuple(change.Delete, row[:2])
		case upserts:
			row = change.Tuple(change.Update, row)
		}
		rows = append(rows, row)
	}
	return rows
}

const (
	salesTable = `create macro stamp(t) as strftime(make_timestamp(t * 1000000), '%Y-%m-%dT%H:%M:%SZ');
		create table log as from read_json('FILE', columns = {seq: int, id: int, t: bigint, shop: varchar,
			item: varchar, price: 'decimal(9, 2)', units: int, _op: varchar});
		create view sales as from (from log qualify _op is null or seq = max(seq) over (partition by id))
			where _op is distinct from 'delete';`
	allFunctions = `aggregates: {n: count, priced: count(price), sum: sum(price), low: min(price), high: max(price),
      items: distinct(item), big: "sum(units) where units > 5", first: "first(item, seq)", last: "last(price, seq)",
      best: "top(2, item, units)", common: "top(1, units)", kinds: approx_distinct(units)}`
	flatten   = `type: map, with: {set: {best: "best[0].value + ':' + string(best[0].sum)", common: "common[0].value"}}`
	allFields = "shop n priced sum low high items big first last best common kinds"
	allSQL    = `select shop, count(*), count(price), sum(price), min(price), max(price), count(distinct item),
		sum(units) filter (units > 5), arg_min(item, seq), arg_max(price, seq),
		(select item || ':' || sum(units) from sales i where i.shop is not distinct from s.shop
			group by item order by sum(units) desc, item limit 1),
		(select units from sales i where i.shop is not distinct from s.shop
			group by units order by count(*) desc, units limit 1),
		count(distinct units) from sales s group by shop`
	perItem = "type: aggregate, with: {by: [item], aggregates: {n: count, units: sum(units)}"
	items   = "(select item, count(*) n, sum(units) units from sales group by item)"
)

// runningCases run on append-only rows and on upserts, unless they have windows.
var runningCases = []struct {
	name        string
	bolts       []string
	fields, sql string
}{
	{"all functions", []string{"type: aggregate, with: {by: [shop], " + allFunctions + "}", flatten},
		allFields, allSQL},
	{"no combiner", []string{"type: aggregate, with: {by: [shop], combine: never, " + allFunctions + "}", flatten},
		allFields, allSQL},
	{"final", []string{"type: aggregate, with: {by: [shop], emit: final, " + allFunctions + "}", flatten},
		allFields, allSQL},
	{"an aggregate of an aggregate", []string{perItem + ", emit: each}", "type: filter, with: {expr: units % 3 != 0}",
		"type: map, with: {keep: [n, units]}", "type: log, with: {level: debug}",
		"type: aggregate, with: {by: [n], aggregates: {items: count, low: min(units), high: max(units)}}"},
		"n items low high",
		"select n, count(*), min(units), max(units) from " + items + " where units % 3 != 0 group by n"},
	{"percentiles", []string{"type: aggregate, with: {by: [shop], aggregates: {p: 'approx_percentile(units, 70)'}}",
		"type: map, with: {set: {p: round(p)}}"},
		"shop p", "select shop, quantile_disc(units, 0.7) from sales group by 1"},
	{"one result", []string{perItem + "}",
		"type: aggregate, with: {aggregates: {items: count, high: max(units), all: sum(n)}}"},
		"items high all", "select count(*), max(units), sum(n) from " + items},
	{"a filter", []string{"type: filter, with: {expr: units > 4}", "type: map, with: {expr: '{k: id, n: units * 2}'}"},
		"k n", "select id, units * 2 from sales where units > 4"},
	{"top", []string{"type: top, with: {by: [shop], n: 7, order: [price desc, item]}"}, "shop rank seq",
		`select shop, row_number() over (partition by shop order by price desc nulls last, item, seq) r, seq
			from sales qualify r <= 7`},
	{"the top of an aggregate", []string{perItem + "}", "type: top, with: {n: 20, order: [units desc], emit: each}"},
		"rank item units",
		"select row_number() over (order by units desc, item) r, item, units from " + items + " qualify r <= 20"},
	{"the last by a field", []string{"type: dedupe, with: {by: [item], keep: last, order: [t, seq]}"}, "item seq",
		"select item, arg_max(seq, (t, seq)) from sales group by item"},
	{"the last to arrive", []string{"type: dedupe, with: {by: [item], keep: last}"}, "item seq",
		"select item, max(seq) from sales group by item"},
	{"the last of each id", []string{"type: dedupe, with: {by: [id], keep: last}"}, "id seq",
		"select id, max(seq) from sales group by id"},
	{"the top of windows", []string{itemWindows + "}", windowTop + ", emit: final}"}, windowTopFields, windowTopSQL},
	{"the top of early windows", []string{itemWindows + ", emit_every: 50ms}", windowTop + "}"},
		windowTopFields, windowTopSQL},
	{"an aggregate of windows", []string{itemWindows + ", emit_every: 50ms}", "type: aggregate, with: {" +
		"by: [window_end], until: window_end, emit: final, aggregates: {items: count, high: max(units)}}"},
		"window_end items high", "select stamp(e), count(*), max(units) from " + itemWindowsSQL + " group by e"},
	{"functions of windows", []string{`type: window, with: {by: [shop], time: t, size: 2m, slide: 1m, aggregates: {
      big: "count where units > 5", first: first(t), last: "last(item, seq)", kinds: approx_distinct(units)}}`},
		"shop window_start big first last kinds", `select shop, stamp((t // 60 - back) * 60),
			count(*) filter (units > 5), min(t), arg_max(item, seq), count(distinct units)
			from sales, range(2) r(back) group by all`},
}

const (
	itemWindows     = "type: window, with: {by: [item], time: t, size: 1m, aggregates: {units: sum(units)}"
	itemWindowsSQL  = "(select item, t // 60 * 60 + 60 e, sum(units) units from sales group by all)"
	windowTop       = "type: top, with: {by: [window_end], until: window_end, n: 3, order: [units desc]"
	windowTopFields = "window_end rank item units"
	windowTopSQL    = "select stamp(e), row_number() over (partition by e order by units desc, item) r, item, units " +
		"from " + itemWindowsSQL + " qualify r <= 3"
)

func wantDuckDB(t *testing.T, rows []tuple.Tuple, table, fields, sql string) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	var lines strings.Builder
	for _, row := range rows {
		lines.WriteString(row.String() + "\n")
	}
	path := t.TempDir() + "/sales.jsonl"
	write(t, path, lines.String())
	answer, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-nullvalue", "",
		"-c", strings.Replace(salesTable, "FILE", path, 1)+sql).CombinedOutput()
	if err != nil || len(answer) == 0 {
		t.Fatalf("%v: %s", err, answer)
	}
	got, want := rowsOf(t, table, fields), plainRows(string(answer))
	if !slices.Equal(got, want) {
		t.Fatalf("of %s, got\n%.2000s\nand DuckDB has\n%.2000s",
			fields, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const timedScript = "with: {name: '%s'}, event_time: {field: t, lag: 20s}"

func TestUpdatingResultsAgreeWithDuckDB(t *testing.T) {
	for _, c := range runningCases {
		for seed := range uint64(*runningSeeds) {
			for _, upserts := range []bool{false, true} {
				spout := timedScript
				if upserts && strings.Contains(c.name, "windows") {
					continue
				} else if upserts {
					spout = "with: {name: '%s', upserts: true}"
				}
				t.Run(fmt.Sprint(c.name, " seed ", seed, " upserts ", upserts), func(t *testing.T) {
					rows := sales(seed, 1200, upserts)
					wantDuckDB(t, rows, runChain(t, seed, rows, spout, c.bolts), c.fields, c.sql)
				})
			}
		}
	}
}

// The values are long, so that a few thousand of them exceed a state value.
func TestManyDistinctValuesAgreeWithDuckDB(t *testing.T) {
	rows, random := sales(1, 6000, false), rand.New(rand.NewPCG(1, 2))
	for i, row := range rows {
		item := fmt.Sprint("i", random.IntN(5000), strings.Repeat("-", 6000))
		rows[i] = row.With("item", item).With("t", int64(march2024+i/100))
	}
	const (
		aggregates = `aggregates: {items: distinct(item), best: "top(1, item, units)"}}`
		shorten    = `type: map, with: {set: {best: "trim(best[0].value, '-') + ':' + string(best[0].sum)"}}`
		sql        = `select count(*), first(trim(item, '-') || ':' || units order by units desc, item) from (
			select %s w, item, sum(units) units from %s group by all) group by w`
	)
	for name, c := range map[string]struct{ bolt, window, from string }{
		"aggregate": {"type: aggregate, with: {", "1", "sales"},
		"session":   {"type: window, with: {time: t, gap: 1m, ", "1", "sales"},
		"early":     {"type: window, with: {time: t, size: 1h, emit_every: 200ms, ", "1", "sales"},
		"sliding":   {"type: window, with: {time: t, size: 40s, slide: 20s, ", "t // 20 - b", "sales, range(2) r(b)"},
		"count":     {"type: window, with: {count: 2500, ", "seq // 2500", "sales"},
	} {
		t.Run(name, func(t *testing.T) {
			table := runChain(t, 1, rows, timedScript, []string{c.bolt + aggregates, shorten})
			wantDuckDB(t, rows, table, "items best", fmt.Sprintf(sql, c.window, c.from))
		})
	}
}

func TestFirstTuplesAndCountsAgreeWithDuckDB(t *testing.T) {
	for seed := range uint64(2) {
		rows := sales(seed, 1200, false)
		firsts := runChain(t, seed, rows, timedScript, []string{"type: dedupe, with: {by: [item, units]}"})
		wantDuckDB(t, rows, firsts, "item seq", "select item, min(seq) from sales group by item, units")
		counts := runChain(t, seed, rows, timedScript, []string{"type: count, with: {by: [item], emit: final}"})
		wantDuckDB(t, rows, counts, "item count", "select item, count(*) from sales group by item")
	}
}
