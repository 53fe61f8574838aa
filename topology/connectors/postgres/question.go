package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale-stream/gale/topology/tuple"
)

// question is a lookup's statement, with the types that go in and come out.
type question struct {
	sql string
	// joins says that sql takes a whole batch, and gives the place of each row's key as its last column.
	joins           bool
	fields          []string
	params, results []*column
}

// answer has a nil row for a miss.
type answer struct {
	row tuple.Tuple
	err error
}

var errSeveralRows = errors.New("the lookup found several rows; use a unique key, or a query with LIMIT 1")

func tableQuestion(ctx context.Context, conn *pgx.Conn, o *LookupOptions) (*question, error) {
	t, err := describeTable(ctx, conn, o.Schema, o.Table)
	if err != nil {
		return nil, err
	}
	key, fields := unzip(o.Key)
	q, wanted := &question{joins: true, fields: fields}, o.Columns
	if len(wanted) == 0 {
		wanted = slices.DeleteFunc(namesOf(t.Columns), func(name string) bool { return slices.Contains(key, name) })
	}
	if q.params, err = t.columnsFor("key", key); err != nil {
		return nil, err
	}
	if q.results, err = t.columnsFor("columns", wanted); err != nil {
		return nil, err
	}
	q.sql = fmt.Sprintf("SELECT %s b.n FROM %s JOIN %s t ON %s",
		list(q.results, "", func(_ int, c *column) string { return "t." + quote(c.Name) + ", " }), batchSQL(q.params), t.name,
		list(q.params, " AND ", func(i int, c *column) string { return fmt.Sprintf("t.%s = b.c%d", quote(c.Name), i) }))
	_, err = execBatch(ctx, conn, q.sql, len(q.params), nil).Close() // with no keys, this only checks privileges
	return q, err
}

func queryQuestion(ctx context.Context, conn *pgx.Conn, o *LookupOptions) (*question, error) {
	described, err := conn.PgConn().Prepare(ctx, "", o.Query, nil)
	switch {
	case faultOf(err) == serverFault:
		return nil, err
	case err != nil:
		return nil, mistakef("query: %w", err)
	case len(described.ParamOIDs) != len(o.Params):
		return nil, mistakef("params: it names %d fields, and the query has %d parameters", len(o.Params), len(described.ParamOIDs))
	case len(described.Fields) == 0:
		return nil, mistakef("query: it returns no columns")
	}
	// Privileges are checked when a query is planned, not when it is parsed.
	planned := conn.PgConn().ExecParams(ctx, "EXPLAIN "+o.Query, make([][]byte, len(o.Params)), described.ParamOIDs, nil, nil)
	if _, err := planned.Close(); stateOf(err) == insufficientPrivilege || faultOf(err) == serverFault {
		return nil, fmt.Errorf("query: %w", err)
	}
	q := &question{sql: o.Query, fields: o.Params}
	for _, oid := range described.ParamOIDs {
		q.params = append(q.params, &column{OID: oid})
	}
	for _, f := range described.Fields {
		if slices.Contains(namesOf(q.results), f.Name) {
			return nil, mistakef("query: two of its columns are named %q; rename one with AS", f.Name)
		}
		q.results = append(q.results, &column{Name: f.Name, OID: f.DataTypeOID})
	}
	return q, describeTypes(ctx, conn, slices.Concat(q.params, q.results))
}

func (q *question) encode(e *encoder, t tuple.Tuple) ([][]byte, error) {
	t = t.Lift(q.fields...)
	places := make([]int, len(q.fields))
	for i, field := range q.fields {
		if _, err := t.Need(field); err != nil {
			return nil, err
		}
		places[i] = t.Index(field)
	}
	return e.encode(t, places, q.params)
}

// ask sets the answers of the rows' records, in one round trip.
func (q *question) ask(ctx context.Context, conn *pgx.Conn, rows []row, answers []answer) error {
	for _, r := range rows {
		answers[r.record] = answer{}
	}
	if q.joins {
		result := execBatch(ctx, conn, q.sql, len(q.params), rows)
		for result.NextRow() {
			place, _ := strconv.Atoi(string(result.Values()[len(q.results)])) // it is the statement's own count
			q.read(conn, result.Values(), &answers[rows[place-1].record])
		}
		_, err := result.Close()
		return err
	}
	// The first run leaves the query parsed, as the unnamed statement.
	pipeline := &pgconn.Batch{}
	pipeline.ExecParams(q.sql, rows[0].cells, nil, nil, nil)
	for _, r := range rows[1:] {
		pipeline.ExecPrepared("", r.cells, nil, nil)
	}
	results := conn.PgConn().ExecBatch(ctx, pipeline)
	for i := 0; results.NextResult(); i++ {
		result := results.ResultReader()
		for result.NextRow() {
			if !slices.EqualFunc(result.FieldDescriptions(), q.results, func(f pgconn.FieldDescription, c *column) bool { return f.DataTypeOID == c.OID }) {
				return errors.Join(mistakef("query: its columns keep changing"), results.Close())
			}
			q.read(conn, result.Values(), &answers[rows[i].record])
		}
	}
	return results.Close()
}

func (q *question) read(conn *pgx.Conn, cells [][]byte, a *answer) {
	if a.row != nil {
		a.err = errSeveralRows
		return
	}
	a.row = make(tuple.Tuple, len(q.results))
	for i, c := range q.results {
		value, err := c.decode(conn.TypeMap(), cells[i])
		if a.row[i] = (tuple.Field{Name: c.Name, Value: value}); err != nil {
			a.err = fmt.Errorf("column %q: %w", c.Name, err)
		}
	}
}
