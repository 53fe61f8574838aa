package warehouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/table"
)

const (
	pendingKeys = "pg_temp.gale_pending"
	differences = "pg_temp.gale_differences"
	// mostNamed keys of a table are named, with so many characters of each column.
	mostNamed, mostKeyChars = 20, 200
)

// Comparison is that of every row of a table with the lake's.
type Comparison struct {
	// Rows counts the lake's.
	Rows int64
	// Had and Lake are the marks of the two sides.
	Had, Lake  table.Mark
	RestoredTo time.Time
	// Wrong counts the keys that differ though the warehouse has had all their changes, and Pending those that have changed since its version.
	Wrong, Pending int64
	// Undecided says that any key may have changed since, so none can be called wrong.
	Undecided bool
	// Absent says that the warehouse lacks the table, and Rewritten that its file is not that of its last load.
	Absent, Rewritten bool
	// Misshapen says what is amiss with its columns.
	Misshapen []string
	// Named has the first keys that differ, the wrong ones before the others.
	Named []Difference
}

// Difference is that of one key.
type Difference struct {
	// Kind is missing, extra or changed.
	Kind, Key string
	// Columns are those that differ in a changed row.
	Columns []string
	Pending bool
}

// Compare sends the lake's rows to the warehouse, which compares them with those that it had before the lake was read.
func (c *Client) Compare(ctx context.Context, t *table.Table) (Comparison, error) {
	var misfits []string
	for { // each round has more plain columns
		result, err := c.compare(ctx, t, misfits)
		misfit, ok := errors.AsType[misfitError](err)
		if !ok {
			return result, err
		}
		misfits = append(misfits, misfit.columns...)
	}
}

func (c *Client) compare(ctx context.Context, t *table.Table, misfits []string) (result Comparison, _ error) {
	name := NameOf(t.TableID)
	err := c.with(ctx, func(ctx context.Context, s session) error {
		p, err := s.place(ctx, name)
		if err == nil {
			err = p.checkOwner(c.options.Pipeline, t.TableID)
		}
		if err != nil {
			return err
		}
		lock, absent := "", p.relation == 0
		if !absent { // a table that is rewritten would look empty
			lock = "LOCK TABLE " + name.sql() + " IN ACCESS SHARE MODE"
		}
		return s.transaction(ctx, "REPEATABLE READ", lock, func() error {
			if !absent {
				if p, err = s.place(ctx, name); err != nil {
					return err
				}
			}
			if _, err := s.run(ctx, "SET LOCAL TimeZone = 'UTC'; SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'"); err != nil {
				return err
			}
			return t.Read(ctx, time.Time{}, func(v *table.View) error {
				result = Comparison{Had: p.mark(), Lake: table.MarkOf(v.Manifest), RestoredTo: p.record.RestoredTo, Absent: absent}
				result.Rewritten = result.Had != p.record.Mark
				return s.compare(ctx, &p, v, misfits, &result)
			})
		})
	})
	return result, err
}

func (s session) compare(ctx context.Context, p *place, v *table.View, misfits []string, result *Comparison) error {
	if v.Rekeying {
		return errRekeying
	}
	shape, err := s.shape(ctx, p)
	if err != nil {
		return err
	}
	plain := p.plainColumns()
	plain.Misfits = slices.Concat(plain.Misfits, misfits)
	l, err := layoutOf(v, plain, shape)
	if l == nil {
		if result.Absent = false; err == nil && p.relation != 0 {
			err = fmt.Errorf("%s exists, and the lake has had no row of it", p.sql())
		}
		return err
	}
	alterations, err := l.alterations(p, shape)
	if err != nil {
		return err
	}
	for _, a := range alterations {
		result.Misshapen = append(result.Misshapen, a.why)
	}
	pending, changes := rowSource(func(table.Visit) error { return nil }), v.Since(result.Had)
	if result.Had != result.Lake {
		if result.Undecided = changes == nil || anyLoses(alterations); !result.Undecided {
			pending, err = changes.Rows, changes.Hold()
		}
	}
	if err == nil {
		err = v.Hold() // before the first statement, since Read may begin again
	}
	if err == nil {
		_, err = s.stage(ctx, pendingKeys, l.key, nil, pending)
	}
	if err != nil {
		return err
	}
	count, err := s.stage(ctx, staging, l.key, l.others, v.Rows)
	if result.Rows = count.present; err != nil {
		return err
	}
	if _, err := s.run(ctx, "CREATE TEMPORARY TABLE %s ON COMMIT DROP AS %s", differences, l.differences(p, shape)); err != nil {
		return err
	}
	return s.readDifferences(ctx, l, result)
}

// differences is a query for the keys whose rows differ, with a digit for each column that says whether it does.
// A column that the table lacks is null, and one of another type goes by its text.
func (l *layout) differences(p *place, s shape) string {
	sides := func(c column) (string, string) {
		switch s.types[c.name] {
		case "":
			return "NULL", c.inStaging() + "::text"
		case c.typ:
			return c.comparable(c.inTable()), c.comparable(c.inStaging())
		}
		return c.inTable() + "::text", c.inStaging() + "::text"
	}
	differs := func(c column) string {
		inTable, inStaging := sides(c)
		return "(" + inTable + " IS DISTINCT FROM " + inStaging + ")"
	}
	from := p.sql()
	if p.relation == 0 {
		from = fmt.Sprintf("(SELECT %s FROM %s s WHERE false)", each(l.key, ", ", func(c column) string { return c.inStaging() + " AS " + c.sql() }), staging)
	}
	key := func(c column) string {
		if has := s.types[c.name]; has != c.typ && has != "" {
			return c.inTable() + "::text::" + c.typ
		}
		return c.inTable()
	}
	digits, changed := "''::text", "false"
	if len(l.others) > 0 {
		digits = "array_to_string(ARRAY[" + each(l.others, ", ", func(c column) string { return differs(c) + "::integer" }) + "], '')"
		changed = each(l.others, " OR ", differs)
	}
	return fmt.Sprintf(`SELECT d.*, k.gone IS NOT NULL AS pending FROM (
			SELECT %s, CASE WHEN s.gone IS NULL THEN 'extra' WHEN %s IS NULL THEN 'missing' ELSE 'changed' END AS kind, %s AS digits
			FROM %s t FULL JOIN %s s ON %s WHERE s.gone IS NULL OR %[2]s IS NULL OR %[7]s
		) d LEFT JOIN %s k ON %s`,
		each(l.key, ", ", func(c column) string { return fmt.Sprintf("coalesce(%s, %s) AS %s", c.inStaging(), key(c), c.staged()) }), l.key[0].inTable(), digits,
		from, staging, each(l.key, " AND ", func(c column) string { return key(c) + " = " + c.inStaging() }), changed,
		pendingKeys, each(l.key, " AND ", func(c column) string { return "k." + c.staged() + " = d." + c.staged() }))
}

func (s session) readDifferences(ctx context.Context, l *layout, result *Comparison) error {
	var all int64
	if err := s.QueryRow(ctx, "SELECT count(*), count(nullif(pending, false)) FROM "+differences).Scan(&all, &result.Pending); err != nil {
		return err
	}
	if result.Undecided {
		result.Pending = all
	}
	result.Wrong = all - result.Pending
	var d Difference
	var digits string
	var key []string
	rows, _ := s.Query(ctx, fmt.Sprintf("SELECT kind, digits, pending, ARRAY[%s] FROM %s ORDER BY pending, %s LIMIT %d",
		each(l.key, ", ", func(c column) string { return fmt.Sprintf("left(to_json(%s)::text, %d)", c.staged(), mostKeyChars) }),
		differences, each(l.key, ", ", column.staged), mostNamed))
	_, err := pgx.ForEachRow(rows, []any{&d.Kind, &digits, &d.Pending, &key}, func() error {
		d.Key = each(l.key, ", ", func(c column) string { return c.name + "=" + key[slices.Index(l.key, c)] })
		d.Columns, d.Pending = nil, d.Pending || result.Undecided
		for i, c := range l.others {
			if d.Kind == "changed" && strings.HasPrefix(digits[i:], "1") {
				d.Columns = append(d.Columns, c.name)
			}
		}
		result.Named = append(result.Named, d)
		return nil
	})
	return err
}
