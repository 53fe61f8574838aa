package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"
)

const (
	defaultCommitTable = "gale_commits"
	// maxReasonBytes bounds the reason for a rejected row, which may quote a value.
	maxReasonBytes = 1000
	// temporaryRowTTL is how long a row outlives its last commit, if its topology's state is only in memory.
	temporaryRowTTL = 7 * 24 * time.Hour
)

// commitTable has a row for each instance of a task that has published, with the last of its parts. An instance that
// is paused and replaced finds there that its successor has published its part, however late it wakes.
//
// A successor deletes that row in its first commit, and moves the horizon past it. The horizon is one more row for each
// lineage, which is one bolt with one state.
type commitTable struct {
	// name is quoted.
	name                string
	topology, component string
	// lineage is the key of the horizon's row. It is negative, unlike that of a writer.
	lineage int64
	// isTemporary is set if the state ends with the process, so that no successor will delete the last rows.
	isTemporary bool
}

var processStart = time.Now()

// mayHaveExpired reports whether another topology may have deleted this one's rows because they were too old.
func (t *commitTable) mayHaveExpired() bool {
	return t.isTemporary && time.Since(processStart) > temporaryRowTTL
}

// expiry returns the value of the column expires_at.
func (t *commitTable) expiry() string {
	if !t.isTemporary {
		return "NULL"
	}
	return fmt.Sprintf("now() + interval '%d seconds'", temporaryRowTTL/time.Second)
}

// horizon is the last part whose row has been deleted. Every part of its lineage up to that one has been written.
type horizon struct {
	checkpoint int64
	sealed     time.Time
}

// covers needs both values, since clocks differ, and checkpoint numbers repeat when an older copy of the state is used.
func (h horizon) covers(checkpoint uint64, sealed time.Time) bool {
	return int64(checkpoint) <= h.checkpoint && !sealed.After(h.sealed)
}

// commitRow is what the commit table says of one writer.
type commitRow struct {
	// number is that of the last part, or 0, and rejected has the reasons for that part's rejected rows.
	number, checkpoint int64
	rejected           map[int]string
}

const (
	createCommitTableSQL = "CREATE TABLE IF NOT EXISTS %s (writer bigint PRIMARY KEY, part bigint NOT NULL, " +
		"checkpoint bigint, rejected text, topology text, component text, committed_at timestamptz, " +
		"expires_at timestamptz)"

	// commitTableQuery returns null if there is no such table. Unlike to_regclass, it needs no privilege.
	commitTableQuery = `SELECT (SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
			AND has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE')
			AND has_table_privilege(c.oid, 'DELETE')
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relname = $2), current_user`
)

// openCommitTable finds or creates the commit table.
//
// A role that may not have one writes at least once, since the first release promised that and needed no such table.
// Increments and changes always need the table, since a repeated or late part would make them wrong.
func (c *committer) openCommitTable(ctx context.Context) error {
	w := &c.publisher
	schema, name, dotted := strings.Cut(cmp.Or(w.options.CommitTable, defaultCommitTable), ".")
	if !dotted {
		schema, name = w.target.Schema, schema
	}
	t := &commitTable{topology: c.task.Topology(), component: c.task.Component()}
	t.name = quote(schema) + "." + quote(name)
	t.lineage = -1 - int64(xxh3.HashString(c.task.StateID()+"/"+t.topology+"/"+t.component)>>1)
	t.isTemporary = !c.task.HasDurableState()
	create := fmt.Sprintf(createCommitTableSQL, t.name)

	var isUsable *bool
	var user string
	var createErr error
	err := w.db.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		find := func() error { return conn.QueryRow(ctx, commitTableQuery, schema, name).Scan(&isUsable, &user) }
		if err := find(); err != nil || isUsable != nil {
			return err
		}
		_, createErr = conn.Exec(ctx, create) // It may also fail because another task has just created the table.
		if faultOf(createErr) == serverFault {
			return createErr
		}
		return find()
	})
	if err != nil {
		return err
	}
	if isUsable != nil && *isUsable {
		c.commits = t
		return t.exec(ctx, &w.db, fmt.Sprintf("DELETE FROM %s WHERE expires_at < now()", t.name))
	}

	problem := "the user lacks privileges on it"
	fix := fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %s;", t.name, quote(user))
	if isUsable == nil {
		problem = fmt.Sprintf("it cannot be created: %v", createErr)
		fix = create + "; " + fix
	}
	if w.options.CommitTable != "" || len(w.options.Increment) > 0 || w.updates {
		return setupErrorf("it records its commits in the table %s, and %s; run: %s", t.name, problem, fix)
	}
	c.task.Warn("the bolt has no commit table, so it writes at least once: a crash may repeat rows that have no "+
		"unique key, and rows that a failover loses go unnoticed", "table", t.name, "cause", problem, "run", fix)
	return nil
}

// lock returns the row of a part's writer, and keeps other transactions from publishing for that writer.
func (t *commitTable) lock(ctx context.Context, tx *transaction, p *part) (row commitRow, _ error) {
	query := fmt.Sprintf(`INSERT INTO %s AS t (writer, part, topology, component) VALUES ($1, 0, $2, $3)
		ON CONFLICT (writer) DO UPDATE SET part = t.part
		RETURNING part, coalesce(checkpoint, 0), coalesce(rejected, '{}')`, t.name)
	var rejected string
	err := tx.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, p.Writer, t.topology, t.component).
			Scan(&row.number, &row.checkpoint, &rejected)
	})
	if err != nil {
		return row, t.explain(err)
	}
	if err := json.Unmarshal([]byte(rejected), &row.rejected); err != nil {
		return row, setupErrorf("the commit table %s has a damaged row %d: %w", t.name, p.Writer, err)
	}
	return row, nil
}

// record notes that the transaction has written a part.
func (t *commitTable) record(ctx context.Context, tx *transaction, p *part, rejected map[int]string) error {
	reasons, err := json.Marshal(rejected)
	if err != nil {
		return err
	}
	query := fmt.Sprintf(`UPDATE %s SET part = $2, checkpoint = $3, rejected = $4, committed_at = now(), expires_at = %s
		WHERE writer = $1`, t.name, t.expiry())
	return t.exec(ctx, tx, query, p.Writer, p.Number, int64(p.Checkpoint), string(reasons))
}

// read returns a writer's row without its rejections, and a lineage's horizon. What is missing is zero.
func (t *commitTable) read(
	ctx context.Context, db executor, writer, lineage int64,
) (row commitRow, h horizon, _ error) {
	query := fmt.Sprintf(`SELECT coalesce(w.part, 0), coalesce(w.checkpoint, 0),
			coalesce(h.checkpoint, 0), coalesce(h.committed_at, 'epoch')
		FROM (SELECT) one LEFT JOIN %s w ON w.writer = $1 LEFT JOIN %[1]s h ON h.writer = $2`, t.name)
	err := db.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, query, writer, lineage).Scan(&row.number, &row.checkpoint, &h.checkpoint, &h.sealed)
	})
	return row, h, t.explain(err)
}

// prune deletes the row of a mark and moves the horizon. It keeps a row that has gone further, in a newer state.
func (t *commitTable) prune(ctx context.Context, tx *transaction, m mark) error {
	query := fmt.Sprintf(`WITH deleted AS (DELETE FROM %s WHERE writer = $1 AND part <= $2
			RETURNING topology, component)
		INSERT INTO %[1]s AS t (writer, part, checkpoint, committed_at, topology, component, expires_at)
		SELECT $3::bigint, 0, $4::bigint, $5::timestamptz, topology, component, %s FROM deleted
		ON CONFLICT (writer) DO UPDATE SET checkpoint = greatest(t.checkpoint, excluded.checkpoint),
			committed_at = greatest(t.committed_at, excluded.committed_at), expires_at = excluded.expires_at`,
		t.name, t.expiry())
	return t.exec(ctx, tx, query, m.Writer, m.Number, m.Lineage, int64(m.Checkpoint), m.Time)
}

func (t *commitTable) exec(ctx context.Context, db executor, query string, args ...any) error {
	return t.explain(db.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, query, args...)
		return err
	}))
}

// explain makes sure that an error of the commit table is not taken for one of a row.
func (t *commitTable) explain(err error) error {
	if fault := faultOf(err); fault == recordFault || fault == setupFault {
		return setupErrorf("the commit table %s: %w", t.name, err)
	}
	return err
}

// shorten returns a reason that is valid UTF-8, so that it comes back unchanged from the commit table.
func shorten(reason string) string {
	return strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "")
}
