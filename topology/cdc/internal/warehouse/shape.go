package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// shape is what a warehouse's table is like.
type shape struct {
	types map[string]string
	key   []string
	// keyName is that of the primary key's constraint.
	keyName string
}

func (s session) shape(ctx context.Context, p *place) (shape, error) {
	found := shape{types: map[string]string{}}
	if p.relation == 0 {
		return found, nil
	}
	var name, typ, keyName string
	rows, _ := s.Query(ctx, `SELECT a.attname::text, format_type(a.atttypid, a.atttypmod),
		coalesce((SELECT conname::text FROM pg_constraint
			WHERE conrelid = a.attrelid AND contype = 'p' AND a.attnum = ANY (conkey)), '')
		FROM pg_attribute a WHERE a.attrelid = $1::bigint::oid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, p.relation)
	_, err := pgx.ForEachRow(rows, []any{&name, &typ, &keyName}, func() error {
		found.types[name] = typ
		if keyName != "" {
			found.key, found.keyName = append(found.key, name), keyName
		}
		return nil
	})
	return found, err
}

func (s shape) equal(other shape) bool {
	return maps.Equal(s.types, other.types) && slices.Equal(s.key, other.key)
}

// alteration is a clause of ALTER TABLE.
type alteration struct {
	clause, why string
	// loses says that the rows will lack values which the lake has.
	loses bool
	// emptied, if set, is the clause to use on the emptied table when the rows' keys cannot be converted.
	emptied string
}

func anyLoses(all []alteration) bool {
	return slices.ContainsFunc(all, func(a alteration) bool { return a.loses })
}

// exactWidenings keep every value as the lake has it.
var exactWidenings = [][2]string{{integer, bigint}, {integer, numeric}, {bigint, numeric}}

// alterations lead from a table's shape to a layout. They leave alone the columns that somebody else has added.
func (l *layout) alterations(p *place, s shape) (all []alteration, _ error) {
	if p.relation == 0 {
		return nil, nil
	}
	isNew := func(c column) bool { return !slices.Contains(s.key, c.name) }
	rekeyed := len(s.key) != len(l.key) || slices.ContainsFunc(l.key, isNew)
	if rekeyed && (!p.record.Unused || s.keyName == "") {
		return nil, fmt.Errorf("the primary key of %s is (%s), and the lake's key is (%s); drop the table, and it is made again",
			p.sql(), strings.Join(s.key, ", "), each(l.key, ", ", func(c column) string { return c.name }))
	}
	if rekeyed {
		all = append(all, s.dropKey())
	}
	seen := map[string]bool{}
	for _, c := range l.columns {
		seen[c.name] = true
		has := s.types[c.name]
		a := alteration{
			clause: fmt.Sprintf("ALTER %s TYPE %s", c.sql(), c.typ),
			why:    fmt.Sprintf("its column %s is %s, and should be %s", c.sql(), has, c.typ),
		}
		switch {
		case has != "" && p.relation == p.record.Relation && !slices.Contains(p.record.Known, c.name):
			return nil, fmt.Errorf("somebody has added the column %s to %s, and now the lake has one of that name; rename it or drop it", c.sql(), p.sql())
		case has == c.typ:
			continue
		case has == "":
			a.clause, a.why = fmt.Sprintf("ADD %s %s", c.sql(), c.typ), "it lacks the column "+c.sql()
			a.loses = slices.Contains(p.record.Known, c.name)
		case slices.Contains(exactWidenings, [2]string{has, c.typ}):
		case slices.Contains(l.key, c):
			a.emptied = a.clause + " USING NULL"
			a.clause, a.loses = fmt.Sprintf("%s USING %s::text::%s", a.clause, c.sql(), c.typ), true
		default:
			a.clause, a.loses = a.clause+" USING NULL", true
		}
		all = append(all, a)
	}
	for _, name := range slices.Concat(l.known, p.record.Known) {
		if !seen[name] && s.types[name] != "" {
			all = append(all, alteration{clause: "DROP " + quote(name), why: fmt.Sprintf("it has the column %s, which the lake does not show", quote(name))})
		}
		seen[name] = true
	}
	if rekeyed {
		key := each(l.key, ", ", column.sql)
		all = append(all, alteration{clause: "ADD PRIMARY KEY (" + key + ")", why: "its primary key should be " + key})
	}
	return all, nil
}

func (s shape) dropKey() alteration {
	clause := "DROP CONSTRAINT " + quote(s.keyName)
	for _, name := range s.key {
		clause += ", ALTER " + quote(name) + " DROP NOT NULL"
	}
	return alteration{clause: clause, why: "its primary key is not the lake's"}
}

// reshape makes the table, or alters it.
func (s session) reshape(ctx context.Context, p *place, l *layout, alterations []alteration) (err error) {
	if p.relation == 0 {
		_, err = s.run(ctx, "CREATE TABLE %s (%s, PRIMARY KEY (%s)); COMMENT ON TABLE %[1]s IS '%[4]s'",
			p.sql(), each(l.columns, ", ", func(c column) string { return c.sql() + " " + c.typ }), each(l.key, ", ", column.sql), Comment)
	}
	for i := 0; i < len(alterations) && err == nil; i++ {
		if err = s.alter(ctx, p, alterations[i]); err != nil {
			err = fmt.Errorf("%s: %w", alterations[i].why, err)
		}
	}
	return err
}

// alter keeps the rows if it can, since they may have columns that somebody else has added.
// The load sends them all anyway.
func (s session) alter(ctx context.Context, p *place, a alteration) error {
	const dataException, uniqueViolation = "22", "23505"
	if a.emptied == "" {
		_, err := s.run(ctx, "ALTER TABLE %s %s", p.sql(), a.clause)
		return err
	}
	_, err := s.run(ctx, "SAVEPOINT unaltered; ALTER TABLE %s %s", p.sql(), a.clause)
	e, ok := errors.AsType[*pgconn.PgError](err)
	if ok && (strings.HasPrefix(e.Code, dataException) || e.Code == uniqueViolation) {
		_, err = s.run(ctx, "ROLLBACK TO unaltered; DELETE FROM %s; ALTER TABLE %[1]s %s", p.sql(), a.emptied)
	}
	return err
}
