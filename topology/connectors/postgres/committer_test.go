package postgres_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/generate"
	"github.com/gale-stream/gale/topology/connectors/postgres"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// script is the input of a source that rewinds. A test can add to it while the topology runs.
type script struct {
	mu     sync.Mutex
	tuples []tuple.Tuple
	ended  bool
	reads  int
}

func (s *script) readCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.reads
}

func (s *script) add(ends bool, tuples ...tuple.Tuple) *script {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tuples, s.ended = append(s.tuples, tuples...), ends
	return s
}

func (s *script) into(options *postgres.BoltOptions) func(*topology.Builder) {
	return func(b *topology.Builder) {
		in := topology.AddSource(b, "in", func() *scriptSource { return &scriptSource{script: s} })
		postgres.AddBolt(b, "out", *options, in.Shuffle())
	}
}

type scriptSource struct {
	script *script
	task   *topology.Task
	next   int
	saved  state.PerTask[int]
}

func (s *scriptSource) State() state.Parts { return state.Parts{"next": &s.saved} }

func (s *scriptSource) Open(task *topology.Task) error {
	s.task = task
	for _, next := range s.saved.Restored() {
		s.next = next
	}
	return nil
}

func (s *scriptSource) Snapshot() error {
	s.saved.Set(s.next)
	return nil
}

func (s *scriptSource) Read() (tuple.Tuple, int, error) {
	s.script.mu.Lock()
	defer s.script.mu.Unlock()
	s.script.reads++
	if s.next < len(s.script.tuples) {
		s.next++
		return s.script.tuples[s.next-1], s.next, nil
	} else if s.script.ended {
		return nil, 0, topology.ErrFinished
	}
	s.task.WakeAfter(5 * time.Millisecond)
	return nil, 0, topology.ErrIdle
}

const (
	breakConnections = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'gale'"
	isWaitingForLock = "SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'gale' AND " +
		"wait_event = 'relation'"
)

func TestInsertsAndIncrementsAreCommittedOnceThroughKillsAndRescales(t *testing.T) {
	const count, kills = 20_000, 6
	d := newDB(t, "CREATE TABLE log (n int); CREATE TABLE totals (k int PRIMARY KEY, total bigint)")
	random := rand.New(rand.NewPCG(1, 2))
	j := d.newJob(func(b *topology.Builder) {
		in := generate.AddSpout(b, "in", generate.SpoutOptions{
			Count: count, Rate: count / 2, Fields: pairs("n", "n", "k", "n % 50"),
		})
		postgres.AddBolt(b, "log", postgres.BoltOptions{
			Connection: at(d.url), Table: "log", Columns: pairs("n", "n"),
		}, in.Shuffle()).Parallelism(1 + random.IntN(3))
		postgres.AddBolt(b, "totals", postgres.BoltOptions{
			Connection: at(d.url), Table: "totals", Columns: pairs("k", "k", "total", "n"),
			Mode: "upsert", Increment: []string{"total"},
		}, in.Shuffle()).Parallelism(1 + random.IntN(3))
	}, config.MaxHeldBytes(32<<10), config.SinkBatchSize(20)) // so that there are parts, and deadlocks

	for i := range kills {
		r := j.start()
		d.await(fmt.Sprint("SELECT count(*) > ", i*count/kills, " FROM log"), "t")
		d.sql(breakConnections)
		d.await(fmt.Sprint("SELECT count(*) > ", i*count/kills+count/kills/2, " FROM log"), "t")
		r.kill()
	}
	j.finish("")
	d.expect("SELECT count(*) <= 2 * (3 + 1) FROM gale_commits", "t") // A bolt has a row for each task, and a horizon.
	d.expect("SELECT count(*), count(DISTINCT n) FROM log", fmt.Sprint(count, "|", count))
	d.expect("SELECT k, total FROM totals ORDER BY 1",
		d.sql(fmt.Sprintf("SELECT n %% 50, sum(n) FROM generate_series(0, %d) n GROUP BY 1 ORDER BY 1", count-1)))
}

func TestRowsThatTheServerRejectsAreDeadLettersOnceHoweverOftenTheyArePublished(t *testing.T) {
	d := newDB(t, `CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
		CREATE TABLE t (n int CHECK (n > 0), parent int REFERENCES parent INITIALLY DEFERRED)`)
	in := new(script)
	j := d.newJob(in.into(&postgres.BoltOptions{Connection: at(d.url), Table: "t"}))
	r := j.start()

	// A copy of the state from before the output is published is what a worker has that was paused then.
	locker := d.connect()
	d.sqlOn(locker, "BEGIN; LOCK t")
	r.Deactivate()
	in.add(false, of("n", 1), of("n", -1), of("n", "two"), of("n", 3, "parent", 9), of("n", 4, "parent", 1))
	r.Activate()
	d.await(isWaitingForLock, "t")
	paused := t.TempDir()
	if err := os.CopyFS(paused, os.DirFS(j.state)); err != nil {
		t.Fatal(err)
	}
	d.sqlOn(locker, "COMMIT")
	in.add(true)
	r.endsWith("is a dead letter")

	check := func(rows string) {
		t.Helper()
		d.expect("SELECT n FROM t ORDER BY 1", rows)
		var got []string
		for _, l := range j.deadLetters() {
			got = append(got, l.Raw+" "+regexp.MustCompile(`SQLSTATE \w+`).FindString(l.Error))
		}
		want := `{"n":-1} SQLSTATE 23514, {"n":"two"} SQLSTATE 22P02, {"n":3,"parent":9} SQLSTATE 23503`
		if strings.Join(got, ", ") != want {
			t.Errorf("the dead letters are %s, want %s", got, want)
		}
	}
	check("1; 4")

	// The first run's letters are lost here, as if it had died just after its commit.
	j.state, j.letters = paused, t.TempDir()
	again := t.TempDir()
	if err := os.CopyFS(again, os.DirFS(paused)); err != nil {
		t.Fatal(err)
	}
	j.finish("is a dead letter")
	check("1; 4")
	j.state = again
	j.finish("is a dead letter")
	check("1; 4")
}

func TestATupleThatFitsNoColumnIsRefusedBeforeTheCheckpointUnlessTheColumnIsNew(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (n int)")
	in := new(script).add(false, of("n", 1), of("n", 2, "m", 2))
	j := d.newJob(in.into(&postgres.BoltOptions{Connection: at(d.url), Table: "t"}))
	r := j.start()
	poll.Until(t, "there is a dead letter", func() bool { return len(j.deadLetters()) > 0 })
	d.sql("ALTER TABLE t ADD m int")
	in.add(true, of("n", 3, "m", 3))
	r.endsWith(`field "m" has nowhere to go`)
	d.expect("SELECT * FROM t ORDER BY 1", "1|NULL; 3|3")
	if letters := j.deadLetters(); len(letters) != 1 || !letters[0].Replayable() {
		t.Errorf("the dead letters are %+v", letters)
	}
}

func TestARoleThatMayNotCreateTheCommitTableIsToldWhatToRun(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (k int PRIMARY KEY, n int)")
	role := d.schema + "_writer"
	d.sql(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'; GRANT USAGE ON SCHEMA %s TO %[1]s; GRANT ALL ON t TO %[1]s",
		role, servers.PostgresPassword, d.schema))
	options := &postgres.BoltOptions{Connection: postgres.Connection{URL: d.url, Username: role}, Table: "t"}
	in := new(script).add(true, of("k", 1, "n", 1))
	j := d.newJob(in.into(options))
	if r := j.finish(""); !r.logged("it writes at least once") {
		t.Error("there was no warning")
	}

	// The first release wrote to a table with no unique key too.
	d.sql("CREATE TABLE log (n int); GRANT INSERT ON log TO " + role)
	log := &postgres.BoltOptions{Connection: options.Connection, Table: "log"}
	d.newJob(new(script).add(true, of("n", 5)).into(log)).finish("")
	d.expect("SELECT n FROM log", "5")

	const refusal = "it records its commits in the table"
	log.CommitTable = "gale_commits"
	r, err := d.newJob(new(script).add(true, of("n", 6)).into(log)).tryStart()
	if err == nil {
		err = r.Wait()
	}
	d.expectError(err, refusal)

	options.Mode, options.Increment = "upsert", []string{"n"}
	in.add(true, of("k", 1, "n", 2))
	r, err = j.tryStart()
	if err == nil {
		err = r.Wait()
	}
	d.expectError(err, refusal)
	d.sql(regexp.MustCompile(`CREATE TABLE .*;`).FindString(err.Error()))
	j.finish("")
	d.expect("SELECT * FROM t", "1|3")
}

func TestAFailoverThatLosesCommitsStopsTheBolt(t *testing.T) {
	s := newOwnServer(t, "CREATE TABLE t (n int)")
	options := &postgres.BoltOptions{Connection: at(s.url), Table: "t"}
	in := new(script).add(false, of("n", 1))
	j := s.newJob(in.into(options))
	r := j.start()
	s.await("SELECT count(*) FROM t", "1")
	s.backUp()
	in.add(false, of("n", 2))
	s.await("SELECT count(*) FROM t", "2")
	s.failOver()
	in.add(true, of("n", 3))
	r.endsWith("the server has lost rows")
	j.finish("the server has lost rows")
	s.expect("SELECT n FROM t", "1")

	advice := regexp.MustCompile(`accept_loss: (\d+)`).FindStringSubmatch(r.Wait().Error())
	options.AcceptLoss, _ = strconv.Atoi(advice[1])
	j.finish("")
	s.expect("SELECT n FROM t ORDER BY 1", "1; 3")
}

func TestAFailoverBetweenRunsOrBeforeARunsFirstCommitStopsTheBolt(t *testing.T) {
	for _, isRunning := range []bool{false, true} {
		s := newOwnServer(t, "CREATE TABLE t (n int)")
		options := &postgres.BoltOptions{Connection: at(s.url), Table: "t"}
		in := new(script).add(true, of("n", 1))
		j := s.newJob(in.into(options))
		j.finish("")
		s.backUp()
		in.add(true, of("n", 2))
		j.finish("")
		j.finish("") // A run that writes nothing keeps the marks.

		if isRunning {
			in.add(false)
			reads := in.readCount()
			r := j.start()
			poll.Until(t, "the topology runs", func() bool { return in.readCount() > reads })
			s.failOver()
			in.add(true, of("n", 3))
			r.endsWith("the server has lost rows")
			s.expect("SELECT n FROM t", "1")
		} else {
			s.failOver()
		}
		r, err := j.tryStart()
		if err == nil {
			err = r.Wait()
		}
		s.expectError(err, "the server has lost rows")

		advice := regexp.MustCompile(`accept_loss: (\d+)`).FindStringSubmatch(err.Error())
		options.AcceptLoss, _ = strconv.Atoi(advice[1])
		j.finish("")
		options.AcceptLoss = 0
		in.add(true, of("n", 4))
		j.finish("")
		s.expect("SELECT n FROM t WHERE n <> 3 ORDER BY 1", "1; 4")
	}
}

func TestTheCommitTableIsPrunedAndStillStopsALatePart(t *testing.T) {
	d := newDB(t, "CREATE TABLE t (n int)")
	in := new(script)
	j := d.newJob(in.into(&postgres.BoltOptions{Connection: at(d.url), Table: "t"}))
	r := j.start()
	locker := d.connect()
	d.sqlOn(locker, "BEGIN; LOCK t")
	in.add(false, of("n", 0))
	d.await(isWaitingForLock, "t")
	paused := t.TempDir()
	if err := os.CopyFS(paused, os.DirFS(j.state)); err != nil {
		t.Fatal(err)
	}
	d.sqlOn(locker, "COMMIT")
	in.add(true)
	r.endsWith("")

	d.sql("INSERT INTO gale_commits (writer, part, expires_at) VALUES (1, 1, now())")
	for n := range 4 {
		in.add(true, of("n", n+1))
		j.finish("")
	}
	d.expect("SELECT count(*) FROM gale_commits", "2")

	late := d.newJob(new(script).add(true).into(&postgres.BoltOptions{Connection: at(d.url), Table: "t"}))
	late.state = paused
	late.finish("")
	d.expect("SELECT n FROM t ORDER BY 1", "0; 1; 2; 3; 4")

	d.newJob(new(script).add(true, of("n", 5)).into(&postgres.BoltOptions{Connection: at(d.url), Table: "t"}),
		config.StateURL("")).finish("")
	d.expect("SELECT count(*), count(expires_at) FROM gale_commits", "3|1")
}

func TestIncrementsAreSummedAndCheckedAgainstTheResult(t *testing.T) {
	d := newDB(t, `CREATE TABLE t (a text, b int, n numeric(8, 2) CHECK (n >= 0), note text, PRIMARY KEY (a, b));
		INSERT INTO t VALUES ('old', 1, 100, 'kept'), ('null', 1, NULL, NULL)`)
	r := d.open(postgres.BoltOptions{Connection: at(d.url), Table: "t", Mode: "upsert", Increment: []string{"n"}})
	r.send(nil, of("a", "old", "b", 1, "n", -0.1), of("a", "old", "b", 1, "n", "-0.2"), of("a", "null", "b", 1, "n", 5),
		of("a", "new", "b", 1, "n", 1, "note", "first"), of("a", "new", "b", 1, "n", 2, "note", "last"),
		of("a", "old", "b", 1, "n", nil), of("a", "bare", "b", 1))
	r.send(map[int]string{0: "check constraint"}, of("a", "new", "b", 1, "n", -9), of("a", "null", "b", 1, "n", 1))
	d.expect("SELECT * FROM t ORDER BY 1", "bare|1|NULL|NULL; new|1|3.00|last; null|1|6.00|NULL; old|1|99.70|kept")

	_, err := d.start(postgres.BoltOptions{
		Connection: at(d.url), Table: "t", Mode: "upsert", Increment: []string{"note"},
	})
	d.expectError(err, "not a number")
}
