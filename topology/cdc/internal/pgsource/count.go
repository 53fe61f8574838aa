package pgsource

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// maxNarrowingBytes bounds the values by which a count is narrowed to some of a table's rows.
const maxNarrowingBytes = 16 << 20

var errUncountable = errors.New("the table is no longer as it was when they were changed")

// count has how many rows of a table have each of some identities.
type count struct {
	rows map[identity]int64
	// view is the one in which they were counted. Every transaction that it sees was committed before until.
	view  transactionView
	until lsn
}

// countRows counts the rows that are equal to those of some changes, or in a table with a key, have the same keys.
// It returns errOutdated if it is worth another try.
func (f *follower) countRows(ctx context.Context, t *table, changes *spool) (_ *count, err error) {
	if f.countConn == nil || f.countConn.IsClosed() {
		if f.countConn, err = f.reconnect(ctx); err != nil {
			return nil, err
		}
	}
	s := &sitting{Reader: f.Reader, conn: f.countConn}
	if _, err := s.conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"); err != nil {
		return nil, err
	}
	c, err := s.count(ctx, t, changes)
	_, ending := s.conn.Exec(ctx, "ROLLBACK")
	if err = cmp.Or(err, ending); err != nil {
		return nil, err
	}
	// The commit of this empty transaction has the server flush its log, so the stream is sure to get that far.
	var until string
	err = s.conn.QueryRow(ctx, `SELECT pg_current_wal_insert_lsn()::text, txid_current()`).Scan(&until, nil)
	if err != nil {
		return nil, err
	}
	return c, c.until.Scan(until)
}

func (s *sitting) count(ctx context.Context, t *table, changes *spool) (*count, error) {
	view, err := currentView(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	c, ids := &count{rows: map[identity]int64{}, view: view}, []byte(`\x`)
	for _, entry := range changes.entries {
		if !view.sees(entry.xid) { // a commit is in the log a moment before other sessions see it
			return nil, errOutdated
		}
		if _, listed := c.rows[entry.id]; !listed {
			c.rows[entry.id], ids = 0, hex.AppendEncode(ids, entry.id[:])
		}
	}
	l, err := s.countedLayout(ctx, t, changes)
	if err != nil {
		return nil, err
	}
	counted, digest := l.key, l.keyIdentitySQL()
	if l.keyless {
		counted, digest = l.fields, identitySQL(l.fields)
	}
	condition, params := l.published(), [][]byte{ids}
	narrowing, values, err := s.narrow(ctx, l, counted, changes)
	if err != nil {
		return nil, err
	} else if values != nil {
		condition, params = condition+" AND "+narrowing, append(params, values)
	}
	// OFFSET keeps the server from computing each digest more than once.
	query := fmt.Sprintf(`SELECT id, count(*) FROM (SELECT %s id FROM %s WHERE %s OFFSET 0) digests
		WHERE id IN (SELECT substr($1::bytea, n, %[4]d) FROM generate_series(1, length($1), %[4]d) n) GROUP BY id`,
		digest, l.from(), condition, len(identity{}))
	var malformed error
	err = l.query(ctx, s.conn, query, params, func(row []cell) bool {
		var id identity
		if id, malformed = parseIdentity(row[0].text); malformed == nil {
			c.rows[id], malformed = strconv.ParseInt(string(row[1].text), 10, 64)
		}
		return malformed == nil
	})
	if err = cmp.Or(err, malformed); err != nil {
		return nil, err
	}
	return c, s.checkStorage(ctx, l.table)
}

// countedLayout returns the table as it is now, in which the changed rows must have the identities that they had.
func (s *sitting) countedLayout(ctx context.Context, t *table, changes *spool) (*layout, error) {
	l, err := s.currentLayout(ctx, t)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stored := s.record.Tables[t.Name]
	if stored.Shape.outdatedBy(l.table, nil) != "" || !stored.Shape.hasColumnsOf(l.table) {
		return nil, errOutdated
	}
	if changes.entries[len(changes.entries)-1].commit < stored.Since { // none of them will be sent
		return l, nil
	}
	for _, earlier := range changes.layouts {
		if earlier.keyless != l.keyless || l.keyless && !earlier.isPartOf(l) {
			return nil, errUncountable
		}
	}
	return l, nil
}

// isPartOf reports whether a later layout has all of its columns.
func (l *layout) isPartOf(later *layout) bool {
	return !slices.ContainsFunc(l.fields, func(f field) bool {
		same := later.pick([]string{f.name})
		return same == nil || same[0].oid != f.oid
	})
}

// hasColumnsOf reports whether the watch knows of all a table's columns, so that it will notice if one is dropped.
func (s shape) hasColumnsOf(t *table) bool {
	return !slices.ContainsFunc(t.fields, func(c column) bool { return s.Columns[c.Name] == "" })
}

// losesColumn reports whether a table with no key has lost a column, which gives its rows other identities.
func (s shape) losesColumn(t *table) bool {
	for name, described := range s.Columns {
		if _, kept := t.column(name); t.keyless && described != "" && !kept {
			return true
		}
	}
	return false
}

// narrowingTypes have an equality that holds between values with the same text.
var narrowingTypes = []uint32{
	pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.TextOID, pgtype.VarcharOID,
	pgtype.UUIDOID, pgtype.DateOID, pgtype.TimestampOID, pgtype.TimestamptzOID,
}

// bestNarrowing takes the column that leaves fewest rows, by the server's statistics. An index makes up for much.
const bestNarrowing = `SELECT attnum FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
	JOIN pg_namespace n ON n.oid = relnamespace
	LEFT JOIN pg_stats s ON schemaname = nspname AND tablename = relname AND s.attname = a.attname
	WHERE attrelid = $1 AND attnum = ANY ($2) AND coalesce(avg_width, 0) < 256
	ORDER BY (1 - coalesce(null_frac, 0)) ^ 16
		* CASE WHEN n_distinct < 0 THEN -n_distinct * greatest(reltuples, 1000) ELSE coalesce(n_distinct, 200) END
		* CASE WHEN EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = attnum AND indisvalid
			AND indpred IS NULL) THEN 1000 ELSE 1 END DESC, attnum
	LIMIT 1`

// narrow returns a condition that all the changed rows meet, and its parameter $2, or nil. The condition lets the
// server use an index, and spares it the digests of most other rows.
func (s *sitting) narrow(ctx context.Context, l *layout, counted []field, changes *spool) (string, []byte, error) {
	var numbers []int
	byNumber := map[int]field{}
	for _, f := range counted {
		if c, _ := l.column(f.name); slices.Contains(narrowingTypes, f.oid) {
			numbers, byNumber[c.Number] = append(numbers, c.Number), f
		}
	}
	var best int
	err := s.conn.QueryRow(ctx, bestNarrowing, l.OID, numbers).Scan(&best)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil, nil
	} else if err != nil {
		return "", nil, err
	}
	chosen, values, hasNull := byNumber[best], []byte("{NULL"), false
	err = changes.each(func(_ spooled, earlier *layout, c change) error {
		picked := earlier.pick([]string{chosen.name})
		if picked == nil || picked[0].oid != chosen.oid || c.row()[picked[0].at].kind != present {
			hasNull = true
		} else if len(values) <= maxNarrowingBytes {
			text := bytes.ReplaceAll(c.row()[picked[0].at].text, []byte(`\`), []byte(`\\`))
			values = fmt.Appendf(values, `,"%s"`, bytes.ReplaceAll(text, []byte(`"`), []byte(`\"`)))
		}
		return nil
	})
	if err != nil || hasNull || len(values) > maxNarrowingBytes {
		return "", nil, err
	}
	typ := quote(chosen.dataType.schema, chosen.dataType.name)
	return fmt.Sprintf("%s::%s IN (SELECT unnest($2::%[2]s[]))", quote(chosen.name), typ), append(values, '}'), nil
}
