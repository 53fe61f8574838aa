package keyed_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

// The windows have no lag, so most records come late and correct a result. The filters drop the wrong times.
const updatingTopology = `spouts:
  - {id: order-file, type: file, with: {paths: [orders.jsonl]}, event_time: {field: t, lag: 0s}}
  - {id: payment-file, type: file, with: {paths: [payments.csv], types: {t: int}}, event_time: {field: t, lag: 0s}}
bolts:
  - {id: orders, type: filter, with: {expr: t > 1e9 && t < 2e9}}
  - {id: payments, type: filter, with: {expr: t > 1e9 && t < 2e9}}
  - id: ordered
    type: window
    parallelism: %[1]d
    with: {by: [customer], time: t, size: 1m, allowed_lateness: 1h, emit_every: 1ms, aggregates: {sum: sum(price)}}
  - id: paid
    type: window
    parallelism: 2
    with: {by: [customer], time: t, size: 1m, allowed_lateness: 1h, aggregates: {sum: sum(paid)}}
  - {id: loose, type: map, with: {keep: [customer, sum]}}
  - {id: it, parallelism: %[1]d, %[2]s}
streams:
  - {from: order-file, to: orders}
  - {from: payment-file, to: payments}
  - {from: orders, to: ordered}
  - {from: payments, to: paid}
  - {from: paid, to: loose}
`

const updatingTables = messyTables + `
delete from orders where t not between 1e9 and 2e9;
delete from payments where t not between 1e9 and 2e9;
create view ordered as select customer, stamp(t // 60 * 60) as minute, sum(price) as total from orders group by all;
create view paid as select customer, stamp(t // 60 * 60) as minute, sum(paid) as total from payments group by all;
`

var updatingCases = []struct{ name, from, bolt, fields, sql string }{
	{"sliding windows", "orders",
		"type: window, with: {by: [customer], time: t, size: 3m, slide: 1m, allowed_lateness: 1h, emit_every: 1ms, " +
			orderAggregates + "}",
		orderFields, "select customer, stamp((t // 60 - back) * 60), " + orderSQL +
			" from orders, range(3) r(back) group by all"},
	{"sessions", "orders", "type: window, with: {by: [customer], time: t, gap: 45s, allowed_lateness: 1h}",
		"customer window_start window_end count", `select customer, stamp(min(t)), stamp(max(t) + 45), count(*) from (
			select *, sum(opens) over (partition by customer order by t) burst from (
				select *, (t - lag(t) over (partition by customer order by t) >= 45)::int opens from orders))
			group by customer, coalesce(burst, 0)`},
	{"inner join", "orders payments", "type: join, with: {left: orders, by: [customer], take: [payment]}",
		"id payment", "select id, payment from orders join payments using (customer)"},
	{"left join", "orders payments", "type: join, with: {kind: left, left: orders, by: [t], take: [payment]}",
		"id payment matched", "select id, payment, payment is not null from orders left join payments using (t)"},
	{"full join of updating inputs", "ordered paid",
		"type: join, with: {kind: full, left: ordered, by: [customer, window_start]}",
		"customer window_start sum right_sum missing_side",
		`select customer, minute, o.total, p.total,
			case when o.minute is null then 'left' when p.minute is null then 'right' end
			from ordered o full join paid p using (customer, minute)`},
	{"join with an updating input that has no key", "ordered loose",
		"type: join, with: {kind: left, left: loose, by: [customer]}",
		"customer sum right_sum", "select customer, p.total, o.total from paid p left join ordered o using (customer)"},
}

// applyChanges returns the rows that remain of rows which end with the field _op, or with no such field.
func applyChanges(t *testing.T, changes []string) (rows []string) {
	counts := map[string]int{}
	for _, change := range changes {
		last := strings.LastIndex(change, "|")
		if kind := change[last+1:]; kind == "retract" || kind == "delete" {
			counts[change[:last]]--
		} else {
			counts[change[:last]]++
		}
	}
	for row, n := range counts {
		if n < 0 {
			t.Fatalf("the row %s is taken back too often", row)
		}
		rows = append(rows, slices.Repeat([]string{row}, n)...)
	}
	slices.Sort(rows)
	return rows
}

func TestUpdatingWindowsAndJoinsAgreeWithDuckDB(t *testing.T) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	for seed := range uint64(2) {
		t.Chdir(t.TempDir())
		messyFiles(t, seed)
		for _, c := range updatingCases {
			t.Run(fmt.Sprint(c.name, " with seed ", seed), func(t *testing.T) {
				answer, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-nullvalue", "",
					"-c", updatingTables+c.sql).CombinedOutput()
				if err != nil {
					t.Fatalf("%v: %s", err, answer)
				}
				file := fmt.Sprintf(updatingTopology, 1+3*seed, c.bolt)
				for from := range strings.FieldsSeq(c.from) {
					file += fmt.Sprintf("  - {from: %s, to: it}\n", from)
				}
				write(t, "t.yaml", file)
				got := applyChanges(t, rowsOf(t, run(t, "t.yaml", "it", cacheSizeFor(seed)), c.fields+" _op"))
				if want := plainRows(string(answer)); len(want) < 50 || !slices.Equal(got, want) {
					t.Errorf("of %s, got\n%q\nand DuckDB has\n%q", c.fields, got, want)
				}
			})
		}
	}
}

func TestMistakesInUpdatingWindowsAndJoins(t *testing.T) {
	for _, c := range []struct{ from, bolt, want string }{
		{"orders", "window, with: {count: 5, emit_every: 1s}", "cannot emit early"},
		{"orders", "window, with: {time: processing, size: 1m, allowed_lateness: 1s}", "needs windows in event time"},
		{"ordered", "window, with: {time: window_end, size: 1h}", "updates its rows"},
		{"orders payments", "join, with: {left: orders, by: [customer], after: 1m}", "it is required"},
		{"orders payments", "join, with: {left: orders, by: [t], time: t, size: 1m, ttl: 1h}", "a join without time"},
		{"ordered paid", "join, with: {left: paid, by: [customer], time: window_end, size: 1m}", "no time bound"},
		{"ordered paid", "join, with: {left: paid, by: [customer], left_take: [sun]}", `"sum"`},
	} {
		t.Chdir(t.TempDir())
		text := fmt.Sprintf(updatingTopology, 1, "type: "+c.bolt)
		for from := range strings.FieldsSeq(c.from) {
			text += fmt.Sprintf("  - {from: %s, to: it}\n", from)
		}
		write(t, "t.yaml", text)
		file, err := flux.Load("t.yaml")
		if err == nil {
			b := topology.NewBuilder("test")
			file.Define(b)
			_, err = b.Build(config.Defaults())
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", c.bolt, err, c.want)
		}
	}
}
