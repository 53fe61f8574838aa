package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/postgres"
	"github.com/gale-stream/gale/topology/connectors/transform"
)

func (s *script) updating(updates topology.Updates, options postgres.BoltOptions) func(*topology.Builder) {
	return func(b *topology.Builder) {
		in := topology.AddSource(b, "in", func() *scriptSource { return &scriptSource{script: s} })
		change.Declare(in.Stream, updates, "id", "email")
		postgres.AddBolt(b, "out", options, in.Shuffle())
	}
}

var pairedByID = topology.Updates{Mode: topology.Retracting, Key: []string{"id"}, Paired: true}

func TestChangesAreAppliedInOrderUnderBothGuarantees(t *testing.T) {
	for _, guarantee := range []config.Option{
		config.Guarantee(config.AtLeastOnce), config.Guarantee(config.ExactlyOnce),
	} {
		// The child would go with its parent if a retraction were applied as a delete.
		d := newDB(t, `CREATE TABLE t (k int PRIMARY KEY, email text UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b');
			CREATE TABLE child (k int REFERENCES t ON DELETE CASCADE); INSERT INTO child VALUES (1)`)
		in := new(script).add(true,
			of("id", 1, "email", "a", "_op", "retract"), of("id", 1, "email", "c", "_op", "update"),
			of("id", 2, "email", "b", "_op", "delete"), of("id", 3, "email", "b", "_op", "insert"),
			of("id", 4, "email", "d", "_op", "insert"), of("id", 4, "email", "d", "_op", "delete"),
			of("id", 4, "email", "e", "_op", "insert"), of("id", 5, "email", "f", "_op", "delete"))
		d.newJob(in.updating(pairedByID, postgres.BoltOptions{
			Connection: at(d.url), Table: "t", Mode: "upsert", Columns: pairs("k", "id", "email", "email"),
		}), guarantee).finish("")
		d.expect("SELECT * FROM t ORDER BY 1", "1|c; 3|b; 4|e")
		d.expect("SELECT * FROM child", "1")
	}
}

func TestAnUpdatingInputIsRefusedWhereItsChangesWouldBeMisapplied(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id int PRIMARY KEY, email text UNIQUE)")
	for want, options := range map[string]postgres.BoltOptions{
		"set mode: upsert":          {},
		"would be added again":      {Mode: "upsert", Increment: []string{"email"}},
		"two rows could share":      {Mode: "upsert", Key: []string{"email"}},
		"no column is written from": {Mode: "upsert", Columns: pairs("email", "email")},
	} {
		options.Connection, options.Table = at(d.url), "t"
		d.newJob(new(script).add(true).updating(pairedByID, options)).finish(want)
	}
}

func TestAGroupWhoseKeyIsNullHasOneRow(t *testing.T) {
	for _, unique := range []string{"UNIQUE", "UNIQUE NULLS NOT DISTINCT"} {
		d := newDB(t, "CREATE TABLE source (a text, b int, n int); CREATE TABLE t (a text, b int, total int, "+
			unique+" (a, b))")
		random := rand.New(rand.NewPCG(1, 2))
		in := new(script)
		j := d.newJob(func(b *topology.Builder) {
			source := topology.AddSource(b, "in", func() *scriptSource { return &scriptSource{script: in} })
			sums := keyed.AddAggregate(b, "sums", keyed.AggregateOptions{
				By: []string{"a", "b"}, Aggregates: pairs("total", "sum(n)"),
				EmitOptions: keyed.EmitOptions{Emit: "each"},
			}, source.None())
			even := transform.AddFilter(b, "even", transform.FilterOptions{Expr: "total % 2 == 0"}, sums.Shuffle())
			postgres.AddBolt(b, "out", postgres.BoltOptions{Connection: at(d.url), Table: "t", Mode: "upsert"},
				even.Shuffle()).Parallelism(2)
		})
		for range 5 {
			for range 20 {
				a, b, n := []any{nil, "", "x"}[random.IntN(3)], []any{nil, 1}[random.IntN(2)], random.IntN(9)
				in.add(true, of("a", a, "b", b, "n", n))
				d.sql(strings.NewReplacer("'<nil>'", "NULL").Replace(
					fmt.Sprintf("INSERT INTO source VALUES ('%v', '%v', %d)", a, b, n)))
			}
			j.finish("")
			d.expect("SELECT * FROM t ORDER BY 1, 2",
				d.sql("SELECT a, b, sum(n) FROM source GROUP BY 1, 2 HAVING sum(n) % 2 = 0 ORDER BY 1, 2"))
		}
	}
}

func TestAnOrdinaryUpsertTakesANullKeyIfItsIndexDoes(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (k int UNIQUE NULLS NOT DISTINCT, n int); CREATE TABLE plain (k int UNIQUE, n int)")
	options := postgres.BoltOptions{Connection: at(d.url), Table: "t", Mode: "upsert", Key: []string{"k"}}
	r := d.open(options)
	r.send(nil, of("k", nil, "n", 1), of("k", nil, "n", 2))
	r.send(nil, of("k", nil, "n", 3))
	d.expect("TABLE t", "NULL|3")
	options.Table = "plain"
	d.open(options).send(map[int]string{0: "NULLS NOT DISTINCT"}, of("k", nil, "n", 1))
}

func TestARefusedRowDeletesTheOldOneUnlessThatWouldCascade(t *testing.T) {
	for child, want := range map[string]string{"": "3|c", "ON DELETE CASCADE": "1|old; 2|old; 3|c"} {
		d := newDB(t, `CREATE TABLE t (id int PRIMARY KEY, email text CHECK (email <> 'bad'));
			INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old');
			CREATE TABLE child (id int REFERENCES t `+child+")")
		in := new(script).add(true,
			of("id", 1, "email", "bad", "_op", "update"), of("id", 3, "email", "bad", "_op", "update"),
			of("id", 2, "unknown", 0, "_op", "update"), of("id", 3, "email", "c", "_op", "update"))
		j := d.newJob(in.updating(topology.Updates{Mode: topology.Upserts, Key: []string{"id"}},
			postgres.BoltOptions{Connection: at(d.url), Table: "t", Mode: "upsert"}))
		j.finish("dead letter")
		d.expect("SELECT * FROM t ORDER BY 1", want)
		letters := j.deadLetters() // A row that the next one replaces in the same statement is never tried.
		if len(letters) < 2 || strings.Contains(letters[0].Error, "old row is kept") != (child != "") {
			t.Errorf("the dead letters are %+v", letters)
		}
	}
}
