package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/aggregate"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/postgres"
	"github.com/gale-stream/gale/topology/connectors/stdio"
	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

const differences = "SELECT count(*) FROM ((TABLE t EXCEPT TABLE copy) UNION ALL (TABLE copy EXCEPT TABLE t)) d"

// mirrored creates the table t, and an empty copy.
func mirrored(columns string) string {
	return "CREATE TABLE t (" + columns + "); ALTER TABLE t REPLICA IDENTITY FULL; " +
		"CREATE TABLE copy (LIKE t INCLUDING INDEXES);"
}

func (d *db) spoutOptions() *postgres.SpoutOptions {
	return &postgres.SpoutOptions{
		Connection: at(d.url), Schema: d.schema, Table: "t", Key: []string{"id"},
		Until: "end", PollEvery: 50 * time.Millisecond,
	}
}

// mirror returns a job that keeps the table copy equal to t.
func (d *db) mirror(options *postgres.SpoutOptions, settings ...config.Option) *job {
	return d.newJob(func(b *topology.Builder) {
		postgres.AddBolt(b, "out", postgres.BoltOptions{Connection: at(d.url), Table: "copy", Mode: "upsert"},
			postgres.AddSpout(b, "in", *options).Shuffle())
	}, settings...)
}

// recorder returns a job, and a function that takes what its spout has emitted.
func (d *db) recorder(options *postgres.SpoutOptions, settings ...config.Option) (*job, func() string) {
	var mu sync.Mutex
	var emitted []string
	j := d.newJob(func(b *topology.Builder) {
		topology.AddFunc(b, "out", func(t tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			mu.Lock()
			defer mu.Unlock()
			emitted = append(emitted, t.String())
			return nil
		}, postgres.AddSpout(b, "in", *options).Parallelism(2).Global()).TakesUpdates()
	}, settings...)
	return j, func() string {
		mu.Lock()
		defer mu.Unlock()
		all := strings.Join(emitted, "\n")
		emitted = nil
		return all
	}
}

func (d *db) same(got string, want ...string) {
	d.Helper()
	if got != strings.Join(want, "\n") {
		d.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

func TestTheSpoutEmitsASnapshotAndThenEachChangeOnce(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, NULL)")
	j, emitted := d.recorder(d.spoutOptions())
	j.finish("")
	d.same(emitted(), `{"id":1,"n":10,"_op":"insert"}`, `{"id":2,"n":null,"_op":"insert"}`)

	d.sql("INSERT INTO t VALUES (3, 30); UPDATE t SET n = 11 WHERE id = 1; UPDATE t SET id = 4 WHERE id = 2")
	d.sql("BEGIN; DELETE FROM t; ROLLBACK; DELETE FROM t WHERE id = 3")
	j.finish("")
	d.same(emitted(), `{"id":3,"n":30,"_op":"insert"}`, `{"id":1,"n":11,"_op":"update"}`,
		`{"id":2,"_op":"delete"}`, `{"id":4,"n":null,"_op":"insert"}`, `{"id":3,"_op":"delete"}`)
	j.finish("")
	d.same(emitted())
}

// Each write gives a row the next version, so the history shows any change that is lost, repeated or out of order.
func TestEveryVersionOfARowArrivesOnceAndInOrderThroughKills(t *testing.T) {
	const rows = 12_000
	d := newDB(t, mirrored("id int PRIMARY KEY, version int, text text")+fmt.Sprintf(`
		INSERT INTO t SELECT n, 0, repeat('x', 300) FROM generate_series(1, %d) n;
		CREATE TABLE history (n serial, id int, version int, op text)`, rows))
	random := rand.New(rand.NewPCG(3, 4))
	options := d.spoutOptions()
	options.Until = "forever"
	j := d.newJob(func(b *topology.Builder) {
		in := postgres.AddSpout(b, "in", *options)
		postgres.AddBolt(b, "copy", postgres.BoltOptions{Connection: at(d.url), Table: "copy", Mode: "upsert"},
			in.Shuffle()).Parallelism(1 + random.IntN(3))
		postgres.AddBolt(b, "history", postgres.BoltOptions{
			Connection: at(d.url), Table: "history", Columns: pairs("id", "id", "version", "version", "op", "_op"),
		}, in.Shuffle())
	}, config.MaxSpoutWaitingBytes(32<<10)) // so that checkpoints fall within pages and transactions

	for range 10 {
		r := j.start()
		before := d.sql("SELECT count(*) FROM history")
		first := random.IntN(rows)
		d.sql(fmt.Sprintf("UPDATE t SET version = version + 1 WHERE id %% 8 = %d", first%8))
		d.sql(fmt.Sprintf("DELETE FROM t WHERE id BETWEEN %d AND %[1]d + 20", first))
		if random.IntN(2) == 0 {
			d.sql(breakConnections)
		}
		d.await(fmt.Sprintf("SELECT count(*) > %s + 1000 FROM history", before), "t")
		r.kill()
	}
	options.Until = "end"
	j.finish("")
	d.expect(differences, "0")

	// A snapshot that resumes repeats the version of a row that the stream has emitted meanwhile.
	d.expect(`SELECT count(*) FROM (SELECT *, version - lag(version) OVER w AS step, lag(op) OVER w AS previous
		FROM history WINDOW w AS (PARTITION BY id ORDER BY n)) h
		WHERE previous = 'delete' OR step <> CASE op WHEN 'update' THEN 1 ELSE 0 END`, "0")
	d.expect("SELECT count(*) = count(DISTINCT id) FROM history WHERE op = 'insert'", "t")
	d.expect("SELECT max(n) FILTER (WHERE op = 'insert') > min(n) FILTER (WHERE op = 'update') FROM history", "t")
}

func TestValuesSurviveASnapshotAndTheStream(t *testing.T) {
	d := newDB(t, "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN amount AS numeric;"+mirrored(`id int PRIMARY KEY,
		big bigint, exact amount, real float8, at timestamptz, local timestamp, day date, span interval, bytes bytea,
		doc jsonb, list numeric[], words text[], text text, u uuid, yes bool, m mood, cash money, r int4range`))
	insert := `INSERT INTO t VALUES (%d, 9223372036854775807, 123456789012345678901234567890.000000000001,
			0.1 + 0.2::float8, '2026-01-02 03:04:05.123456+02', '2026-01-02 03:04:05', '2026-01-02',
			'1 mon -3 s', '\x00ff',
			'{"a": [1.000000000000000000001, null]}', '{{1.5,NULL},{NaN,2}}', '{"a,b","",NULL}', E'é\t"',
			gen_random_uuid(), true, 'ok', 12.34, '[1,5)');
		INSERT INTO t (id, exact, real, at, day, text, bytes, list) VALUES (%[1]d + 1, 'NaN', '-Infinity', 'infinity',
			'0044-03-15 BC', '', '', '{}')`
	j := d.mirror(d.spoutOptions())
	for _, id := range []int{10, 20} {
		d.sql(fmt.Sprintf(insert, id))
		j.finish("")
		d.expect("SELECT * FROM copy ORDER BY 1", d.sql("SELECT * FROM t ORDER BY 1"))
	}
}

func TestLargeValuesAreLoggedOrOnRequestFetched(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (id int PRIMARY KEY, n int, large text); CREATE TABLE copy (LIKE t INCLUDING INDEXES);
		ALTER TABLE t ALTER large SET STORAGE EXTERNAL;
		INSERT INTO t SELECT n, 0, repeat(n::text, 9000) FROM generate_series(1, 3) n`)
	options := d.spoutOptions()
	j := d.mirror(options)
	j.finish("REPLICA IDENTITY FULL")
	d.expect("SELECT count(*) FROM pg_replication_slots", "0")

	options.LargeValues = "fetch"
	j.finish("")
	d.sql("UPDATE t SET n = 1; UPDATE t SET id = 4 WHERE id = 2; DELETE FROM t WHERE id = 3")
	j.finish("")
	d.expect(differences, "0")

	options.LargeValues = ""
	d.sql("ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2; UPDATE t SET id = 5 WHERE id = 4")
	if r := j.finish(""); r.logged("left out") {
		t.Error("a value was fetched")
	}
	d.expect(differences, "0")
}

func TestTheSlotAdvancesOnlyWithCheckpointsAndAlsoWhileTheTableIsIdle(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0); CREATE TABLE other (n int)")
	options := d.spoutOptions()
	j, emitted := d.recorder(options)
	j.finish("")
	d.same(emitted(), `{"id":0,"_op":"insert"}`)

	options.Until = "forever"
	j.settings = []config.Option{config.CheckpointEvery(time.Hour)}
	r := j.start()
	before := d.sql("SELECT pg_current_wal_insert_lsn()")
	d.sql("INSERT INTO t VALUES (1)")
	poll.Until(t, "the row is emitted", func() bool { return emitted() != "" })
	now := d.sql("SELECT now()")
	d.await("SELECT count(*) FROM pg_stat_replication WHERE reply_time > '"+now+"'::timestamptz + '200ms'", "1")
	d.expect("SELECT confirmed_flush_lsn <= '"+before+"' FROM pg_replication_slots", "t")
	r.kill()

	j.settings = nil
	j.start()
	d.sql("INSERT INTO other VALUES (1)")
	d.await("SELECT confirmed_flush_lsn >= '"+d.sql("SELECT pg_current_wal_lsn()")+"' FROM pg_replication_slots", "t")
	d.same(emitted(), `{"id":1,"_op":"insert"}`)
}

func TestARowThatWasEmittedJustBeforeACrashGetsItsDelete(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	options := d.spoutOptions()
	options.Until = "forever"
	j, emitted := d.recorder(options, config.CheckpointEvery(time.Hour))
	r := j.start()
	poll.Until(t, "the row is emitted", func() bool { return emitted() != "" })
	r.kill()
	d.sql("DELETE FROM t")
	options.Until = "end"
	j.finish("")
	d.same(emitted(), `{"id":1,"_op":"delete"}`)
}

func TestAStreamWaitsUntilTheSpoutHasLoadedItsTable(t *testing.T) {
	d := newDB(t, mirrored("id int PRIMARY KEY, n int")+"INSERT INTO t SELECT n, n FROM generate_series(1, 5000) n")
	options := d.spoutOptions()
	options.Until = "forever"
	in := new(script)
	j := d.newJob(func(b *topology.Builder) {
		stream := topology.AddSource(b, "in", func() *scriptSource { return &scriptSource{script: in} })
		enriched := keyed.AddEnrich(b, "enrich",
			keyed.EnrichOptions{Table: "table", By: []string{"id"}, Take: []string{"n"}},
			stream.None(), postgres.AddSpout(b, "table", *options).None())
		postgres.AddBolt(b, "out", postgres.BoltOptions{Connection: at(d.url), Table: "copy"}, enriched.Shuffle())
	})
	in.add(false, of("id", 5000))
	r := j.start()
	d.await("SELECT count(*) FROM copy", "1")
	r.Drain()
	r.endsWith("")

	d.sql("UPDATE t SET n = -n; DELETE FROM t WHERE id = 4998")
	in.add(false, of("id", 4999), of("id", 4998))
	j.start()
	d.await("SELECT count(*) FROM copy", "3")
	d.expect("SELECT * FROM copy ORDER BY 1", "4998|NULL; 4999|-4999; 5000|5000")
}

func TestAGapStopsTheSpoutUntilItIsAccepted(t *testing.T) {
	for want, statement := range map[string]string{
		"it was truncated":     "TRUNCATE t",
		"is gone":              "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots",
		"it was created again": "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, n int)",
		"it was rewritten":     "ALTER TABLE t ALTER id TYPE int USING id + 100",
		"another has read it": "SELECT pg_logical_emit_message(true, '', ''); COMMIT; " +
			"SELECT pg_replication_slot_advance(slot_name, pg_current_wal_lsn()) FROM pg_replication_slots",
	} {
		t.Run(want, func(t *testing.T) {
			d := newDB(t, mirrored("id int PRIMARY KEY, n int")+"INSERT INTO t VALUES (1, 1)")
			options := d.spoutOptions()
			j := d.mirror(options)
			j.finish("")
			d.sql(statement)
			d.sql("DELETE FROM t; INSERT INTO t VALUES (2, 2)")
			j.finish(want)
			j.finish("on_gap: continue")
			d.expect("SELECT id FROM copy", "1")

			options.OnGap = "continue"
			if r := j.finish(""); !r.logged("have a gap") {
				t.Error("there was no warning")
			}
			d.expect("SELECT id FROM copy ORDER BY 1", "1; 2")
			options.OnGap = ""
			d.sql("INSERT INTO t VALUES (3, 3)")
			j.finish("")
			d.expect("SELECT id FROM copy ORDER BY 1", "1; 2; 3")
		})
	}
}

func TestTheSpoutContinuesAfterACrashOfTheServerAndStopsAfterAFailoverThatLosesChanges(t *testing.T) {
	s := newOwnServer(t, "CREATE TABLE t (id int PRIMARY KEY)")
	options := s.spoutOptions()
	options.Until = "forever"
	j, emitted := s.recorder(options)
	r := j.start()
	insert := func(id int) {
		s.sql(fmt.Sprint("INSERT INTO t VALUES (", id, ")"))
		var got string
		poll.Until(t, "the row is emitted", func() bool {
			got = emitted()
			return got != ""
		})
		s.same(got, fmt.Sprintf(`{"id":%d,"_op":"insert"}`, id))
	}
	insert(1)
	insert(2)
	s.backUp()
	insert(3)
	s.failOver()
	s.sql("INSERT INTO t SELECT generate_series(4, 1000)")
	r.endsWith("may have lost rows")
	s.same(emitted())
}

func TestAColumnWithADefaultIsReadAgainAndADroppedTableStopsTheSpout(t *testing.T) {
	d := newDB(t, mirrored("id int PRIMARY KEY, n int")+"INSERT INTO t SELECT generate_series(1, 100), 0")
	options := d.spoutOptions()
	j := d.mirror(options)
	j.finish("")
	// These updates are in the log without the new column.
	d.sql("UPDATE t SET n = 1; DELETE FROM t WHERE id < 10")
	d.sql("ALTER TABLE copy ADD c int; ALTER TABLE t ADD c int DEFAULT 7")
	options.Until = "forever"
	r := j.start()
	d.await(differences, "0")
	d.sql("ALTER TABLE copy ALTER n TYPE numeric; ALTER TABLE t ALTER n TYPE numeric USING n + 0.5")
	d.await(differences, "0")
	d.sql("DROP TABLE t")
	r.endsWith("no such table")
}

func TestADeferrableKeyIsShiftedWithoutLosingRows(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int); ALTER TABLE t REPLICA IDENTITY FULL;
		CREATE TABLE copy (id int PRIMARY KEY, n int); INSERT INTO t SELECT n, n FROM generate_series(1, 5) n`)
	j := d.mirror(d.spoutOptions())
	j.finish("")
	d.sql("UPDATE t SET id = id + 1")
	j.finish("")
	d.expect(differences, "0")
}

func TestASpoutThatCannotWorkSaysWhyAndLeavesNoSlot(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL)")
	for want, alter := range map[string]func(*postgres.SpoutOptions){
		"no such table":          func(o *postgres.SpoutOptions) { o.Table = "T" },
		`no column "ids"`:        func(o *postgres.SpoutOptions) { o.Columns = []string{"ids"} },
		"no unique index":        func(o *postgres.SpoutOptions) { o.Key = []string{"n"} },
		"CREATE PUBLICATION":     func(o *postgres.SpoutOptions) { o.Publication = "mine" },
		"authentication failed":  func(o *postgres.SpoutOptions) { o.Password = "wrong" },
		"another field has that": func(o *postgres.SpoutOptions) { o.TimeField = "id" },
	} {
		options := d.spoutOptions()
		alter(options)
		j, _ := d.recorder(options)
		j.finish(want)
	}
	j, _ := d.recorder(d.spoutOptions())
	j.state = ""
	j.finish("--state")
	d.expect("SELECT count(*) FROM pg_replication_slots", "0")
}

type account struct {
	ID      int64           `json:"id"`
	Balance decimal.Decimal `json:"balance"`
	Changed time.Time       `json:"changed"`
}

func TestTypedChangesGoFromTheSpoutToTheBolt(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (id int PRIMARY KEY, balance numeric, secret text);
		ALTER TABLE t REPLICA IDENTITY FULL;
		CREATE TABLE copy (id int PRIMARY KEY, balance numeric, changed timestamptz);
		INSERT INTO t VALUES (1, 0.1), (2, 12345678901234567890.12), (3, 3)`)
	options := d.spoutOptions()
	options.TimeField = "changed"
	j := d.newJob(func(b *topology.Builder) {
		in := postgres.AddTypedSpout[account](b, "in", *options)
		postgres.AddChangeBolt(b, "out", postgres.BoltOptions{Connection: at(d.url), Table: "copy"}, in.Shuffle()).
			Parallelism(2)
	})
	j.finish("")
	d.sql("UPDATE t SET id = 4 WHERE id = 1; UPDATE t SET balance = NULL WHERE id = 3")
	j.finish("is a dead letter")
	d.expect("SELECT id, balance, now() - changed < '1h' FROM copy ORDER BY 1", "2|12345678901234567890.12|t; 4|0.1|t")
	if letters := j.deadLetters(); len(letters) != 1 || !strings.Contains(letters[0].Error, "balance") {
		t.Errorf("the dead letters are %+v", letters)
	}
}

func TestASinkHasNoChangeThatAFailoverCouldLoseUnnoticed(t *testing.T) {
	s := newOwnServer(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	options := s.spoutOptions()
	out, sent := new(run), make(chan struct{}, 10)
	j := s.newJob(func(b *topology.Builder) {
		in := postgres.AddSpout(b, "in", *options)
		stdio.AddBolt(b, "out", stdio.BoltOptions{Writer: out}, in.Shuffle())
		topology.AddFunc(b, "sent", func(tuple.Tuple, *topology.Emitter[topology.None]) error {
			sent <- struct{}{}
			return nil
		}, in.Global()).TakesUpdates()
	}, config.Guarantee(config.AtLeastOnce), config.CheckpointEvery(time.Hour))
	j.finish("")
	<-sent
	s.backUp()

	options.Until = "forever"
	r := j.start()
	s.sql("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
	<-sent
	<-sent
	r.kill()
	s.failOver()
	options.Until = "end"
	j.finish("")
	s.same(out.log.String(), `{"id":1,"_op":"insert"}`, "")
}

func TestTheConnectorLinksNoLake(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps").Output()
	if err != nil || !strings.Contains(string(out), "pgsource") {
		t.Fatalf("go list failed with %v, or left out the reader:\n%s", err, out)
	}
	if found := regexp.MustCompile(`.*(/lake|warehouse|parquet|/bucket).*`).FindAll(out, -1); found != nil {
		t.Errorf("it imports %s", found)
	}
}

func TestChangesWithAStructAsTheirKey(t *testing.T) {
	type sale struct {
		ID     int64  `json:"id"`
		Region string `json:"region"`
		Shop   int64  `json:"shop"`
	}
	type shop struct {
		Region string `json:"region"`
		Number int64  `json:"number"`
	}
	d := newDB(t, `CREATE TABLE t (id int PRIMARY KEY, region text, shop int);
		ALTER TABLE t REPLICA IDENTITY FULL;
		CREATE TABLE totals (region text, shop int, sales int, PRIMARY KEY (region, shop));
		INSERT INTO t VALUES (1, 'eu', 7), (2, 'eu', 7), (3, 'us', 7)`)
	j := d.newJob(func(b *topology.Builder) {
		in := postgres.AddTypedSpout[sale](b, "in", *d.spoutOptions())
		rows := aggregate.AddLast(b, "rows", aggregate.Options[sale, int64]{}, in.Fields("Value.ID"))
		counts := aggregate.AddUpdating(b, "counts", aggregate.Options[sale, shop]{}, aggregate.Func[sale, int, int]{
			Add:     func(n *int, _ sale) { *n++ },
			Retract: func(n *int, _ sale) { *n-- },
			Result:  func(n int) int { return n },
		}, rows.Fields("Value.Region", "Value.Shop"))
		options := postgres.BoltOptions{Connection: at(d.url), Table: "totals", Columns: flux.Pairs{
			{Name: "region", Value: "Key.region"}, {Name: "shop", Value: "Key.number"}, {Name: "sales", Value: "Value"},
		}}
		postgres.AddChangeBolt(b, "out", options, counts.Shuffle()).Parallelism(2)
	})
	j.finish("")
	d.expect("SELECT * FROM totals ORDER BY 1", "eu|7|2; us|7|1")
	d.sql("UPDATE t SET region = 'eu'")
	j.finish("")
	d.expect("SELECT * FROM totals ORDER BY 1", "eu|7|3")
}
