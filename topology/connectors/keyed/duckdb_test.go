package keyed_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology/tuple"
)

// messyFiles writes orders.jsonl and payments.csv, which are out of order and have nulls, wrong times, money and
// 21-digit integers.
func messyFiles(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	orNull := func(null, text string) string {
		if random.IntN(6) == 0 {
			return null
		}
		return text
	}
	at := func(i int) int {
		if random.IntN(100) == 0 {
			return []int{86_400, 4_102_444_800}[random.IntN(2)] // 1970 and 2100
		}
		return march2024 + 3*i + random.IntN(400)
	}
	money := func() string {
		whole := []int64{10, 100_000, 1e17}[random.IntN(3)]
		return fmt.Sprintf("%s%d.%02d", orNull("-", ""), random.Int64N(whole), random.IntN(100))
	}
	customer := func() string {
		return fmt.Sprintf([]string{"%d", "1000000000000000000%02d"}[random.IntN(2)], random.IntN(8))
	}
	orders, payments := "", "payment,t,customer,paid\n"
	for i := range 400 {
		orders += fmt.Sprintf(`{"id":%d,"t":%d,"customer":%s,"price":%s,"units":%d,"serial":%s}`+"\n",
			i, at(i), orNull("null", customer()), orNull("null", money()), 1+random.IntN(9),
			orNull("null", fmt.Sprintf("1%020d", random.Uint64())))
		payments += fmt.Sprintf("%d,%d,%s,%s\n", i, at(i), orNull("", customer()), orNull("", money()))
	}
	write(t, "orders.jsonl", orders, "payments.csv", payments)
}

// messyTables reads numbers as text first, since DuckDB's JSON reader would round them.
const messyTables = `
create macro field(line, name) as nullif(regexp_extract(line, '"' || name || '":([^,}]*)', 1), 'null');
create table orders as select field(line, 'id')::int id, field(line, 't')::bigint t,
	field(line, 'customer')::hugeint customer, field(line, 'price')::decimal(24, 2) price,
	field(line, 'units')::int units, field(line, 'serial')::hugeint serial
	from read_csv('orders.jsonl', columns = {line: varchar}, delim = '|', quote = '', header = false);
create table payments as from read_csv('payments.csv', header = true,
	columns = {payment: int, t: bigint, customer: hugeint, paid: 'decimal(24, 2)'});
create macro stamp(t) as strftime(make_timestamp(t * 1000000), '%Y-%m-%dT%H:%M:%SZ');
`

const (
	orderAggregates = `aggregates: {n: count, priced: count(price), sum: sum(price), low: min(price), high: max(price),
      serials: sum(serial), first: min(serial), last: max(serial), units: distinct(units)}`
	orderSQL = `count(*), count(price), sum(price), min(price), max(price),
		sum(serial), min(serial), max(serial), count(distinct units)`
	orderFields = "customer window_start n priced sum low high serials first last units"
	joinOptions = "type: join, with: {left: orders, by: [customer], time: t, take: [payment], "
)

var differentialCases = []struct{ name, from, bolt, fields, sql string }{
	{"tumbling", "orders", "type: window, with: {by: [customer], time: t, size: 2m, " + orderAggregates + "}",
		orderFields, "select customer, stamp(t // 120 * 120), " + orderSQL + " from orders group by all"},
	{"sliding", "orders", "type: window, with: {by: [customer], time: t, size: 3m, slide: 1m, " + orderAggregates + "}",
		orderFields, "select customer, stamp((t // 60 - back) * 60), " + orderSQL +
			" from orders, range(3) r(back) group by all"},
	{"sessions", "orders", "type: window, with: {by: [customer], time: t, gap: 45s, " + orderAggregates + "}",
		orderFields, "select customer, stamp(min(t)), " + orderSQL + ` from (
			select *, sum(opens) over (partition by customer order by t) burst from (
				select *, (t - lag(t) over (partition by customer order by t) >= 45)::int opens from orders))
			group by customer, coalesce(burst, 0)`},
	{"cells", "payments", `type: window, with: {by: [customer], time: t, size: 5m,
      aggregates: {sum: sum(paid), low: min(paid), high: max(paid), n: count(paid)}}`,
		"window_start sum low high n",
		"select stamp(t // 300 * 300), sum(paid), min(paid), max(paid), count(paid) " +
			"from payments group by 1, customer"},
	{"expressions", "orders", `type: map, with: {set: {
      total: "price == nil ? nil : price * units - 0.1", tax: "price == nil ? nil : round(price * 0.195, 2)",
      next: "serial == nil ? nil : serial * units + 1", dear: "price == nil ? nil : price + 0.1 > 5.3"}}`,
		"id total tax next dear",
		"select id, price * units - 0.1, round(price * 0.195, 2), serial * units + 1, price + 0.1 > 5.3 from orders"},
	{"inner join", "orders payments", joinOptions + "size: 1m}", "id payment",
		"select id, payment from orders o join payments p on o.customer = p.customer and o.t // 60 = p.t // 60"},
	{"left join", "orders payments", joinOptions + "kind: left, before: 10s, after: 30s}",
		"id customer payment matched",
		`select id, o.customer, payment, payment is not null from orders o left join payments p
			on o.customer = p.customer and p.t between o.t - 10 and o.t + 30`},
	{"full join", "orders payments", joinOptions + "kind: full, left_take: [id], before: 10s, after: 30s}",
		"id customer right_payment missing_side",
		`select id, coalesce(o.customer, p.customer), payment,
			case when id is null then 'left' when payment is null then 'right' end from orders o full join payments p
			on o.customer = p.customer and p.t between o.t - 10 and o.t + 30`},
}

func TestResultsAgreeWithDuckDB(t *testing.T) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	for seed := range uint64(3) {
		t.Chdir(t.TempDir())
		messyFiles(t, seed)
		for _, c := range differentialCases {
			t.Run(fmt.Sprint(c.name, " with seed ", seed), func(t *testing.T) {
				answer, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-nullvalue", "",
					"-c", messyTables+c.sql).CombinedOutput()
				if err != nil {
					t.Fatalf("%v: %s", err, answer)
				}
				write(t, "t.yaml", messyTopology(c.from, c.bolt, 1+2*int(seed)))
				output := run(t, "t.yaml", "it", cacheSizeFor(seed))
				got, want := rowsOf(t, output, c.fields), plainRows(string(answer))
				if len(want) < 50 || len(got) != len(want) {
					t.Fatalf("there are %d rows, and DuckDB has %d", len(got), len(want))
				}
				for i := range want {
					if got[i] != want[i] {
						t.Fatalf("of %s, got\n%s\nand DuckDB has\n%s", c.fields, got[i], want[i])
					}
				}
			})
		}
	}
}

func messyTopology(from, bolt string, tasks int) string {
	spouts, streams := "spouts:\n", "streams:\n"
	for id := range strings.FieldsSeq(from) {
		spouts += fmt.Sprintf("  - {id: %s, type: file, with: {paths: ['%[1]s.*']}, event_time: t}\n", id)
		streams += fmt.Sprintf("  - {from: %s, to: it}\n", id)
	}
	return fmt.Sprintf("%sbolts:\n  - {id: it, parallelism: %d, %s}\n%s", spouts, tasks, bolt, streams)
}

// rowsOf turns lines of JSON into rows of some of their fields.
func rowsOf(t *testing.T, lines, fields string) []string {
	var rows strings.Builder
	for line := range strings.Lines(lines) {
		result, err := new(tuple.Parser).Object([]byte(line))
		if err != nil {
			t.Fatal(err)
		}
		var cells []string
		for field := range strings.FieldsSeq(fields) {
			cells = append(cells, tuple.Text(result.Get(field)))
		}
		rows.WriteString(strings.Join(cells, "|") + "\n")
	}
	return plainRows(rows.String())
}

var numberCell = regexp.MustCompile(`^-?[\d.]+(e[+-]\d+)?$`)

// plainRows sorts rows, and writes equal numbers alike.
func plainRows(text string) (rows []string) {
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimSpace(line), "|")
		for i, cell := range cells {
			if numberCell.MatchString(cell) {
				number, _ := new(big.Rat).SetString(cell)
				places, _ := number.FloatPrec()
				cells[i] = number.FloatString(places)
			}
		}
		rows = append(rows, strings.Join(cells, "|"))
	}
	slices.Sort(rows)
	return rows
}
