package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gale-stream/gale/topology/tuple"
)

// maxLayouts bounds the cache of layouts, in case the tuples' fields keep changing.
const maxLayouts = 1024

const moneyOID = 790

var summableTypes = []uint32{
	pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, moneyOID,
	pgtype.IntervalOID,
}

// target is the write bolt's options, resolved against a table.
type target struct {
	*table
	options *BoltOptions
	// sources has the field for each column that can be written.
	sources map[*column]string
	// key is the primary key, if any, unless the options name another.
	key        []*column
	version    *column
	increments []*column
	// deletion is nil unless the input is updating.
	deletion *shape
	// takesNullKeys is set if a null in the key is a value like any other, for the index or for the updating input.
	takesNullKeys bool

	layouts map[string]*layout
	shapes  map[string]*shape
	last    *layout
}

// layout maps tuples with certain field names to a shape. fields[i] is the index of the value for the shape's column i.
type layout struct {
	names  []string
	fields []int
	shape  *shape
}

func newTarget(t *table, o *BoltOptions, deletes bool) (_ *target, err error) {
	g := &target{
		table:   t,
		options: o,
		sources: map[*column]string{},
		layouts: map[string]*layout{},
		shapes:  map[string]*shape{},
	}
	if !t.MayInsert {
		return nil, setupErrorf("the user lacks the privilege INSERT on %s", t.name)
	}
	if o.Mode == upsert && (!t.MayUpdate || !t.MaySelect) {
		return nil, setupErrorf("an upsert needs the privileges SELECT and UPDATE on %s", t.name)
	}
	if deletes && !t.MayDelete {
		return nil, setupErrorf("the input updates its rows, which needs the privilege DELETE on %s", t.name)
	}
	for _, resolve := range []func() error{g.resolveSources, g.resolveKey, g.resolveVersion, g.resolveIncrements} {
		if err := resolve(); err != nil {
			return nil, err
		}
	}
	if deletes {
		g.deletion, g.takesNullKeys = g.newDeletion(nil), true
	}
	return g, nil
}

func (g *target) resolveSources() error {
	names, fields := unzip(g.options.Columns)
	chosen, err := g.columnsFor("columns", names)
	for i, c := range chosen {
		if c.Generated {
			return setupErrorf("columns: %q is a generated column, which cannot be written", c.Name)
		}
		g.sources[c] = fields[i]
	}
	for _, c := range g.Columns {
		if len(names) == 0 && !c.Generated {
			g.sources[c] = c.Name
		}
	}
	return err
}

func (g *target) resolveKey() (err error) {
	names := g.options.Key
	if len(names) == 0 {
		names = g.PrimaryKey
	}
	if g.key, err = g.columnsFor("key", names); err != nil {
		return err
	}
	sorted := slices.Sorted(slices.Values(names))
	isKey := func(key []string) bool { return slices.Equal(slices.Sorted(slices.Values(key)), sorted) }
	unique := slices.ContainsFunc(g.UniqueKeys, isKey)
	g.takesNullKeys = slices.ContainsFunc(g.NullableKeys, isKey)
	if len(names) > 0 && !unique && !g.IsView {
		return setupErrorf("key: %s has no unique index on %q that is whole and not deferrable; it has %q",
			g.name, names, g.UniqueKeys)
	}
	if g.options.Mode != upsert {
		return nil
	}
	if len(names) == 0 {
		return setupErrorf("key: %s has no primary key that an upsert can use, so name the columns of a unique index",
			g.name)
	}
	for _, c := range g.key {
		if g.sources[c] == "" {
			return setupErrorf("key: no field fills the column %q", c.Name)
		}
	}
	return nil
}

func (g *target) resolveVersion() error {
	field := g.options.VersionField
	if field == "" {
		return nil
	}
	i := slices.IndexFunc(g.Columns, func(c *column) bool { return g.sources[c] == field })
	if i < 0 {
		return setupErrorf("version_field: no column of %s is written from the field %q", g.name, field)
	}
	g.version = g.Columns[i]
	if g.version.IsText {
		return setupErrorf("version_field: the column %q is text, in which 10 comes before 9; "+
			"make it a number or a time", g.version.Name)
	}
	return nil
}

func (g *target) resolveIncrements() (err error) {
	g.increments, err = g.columnsFor("increment", g.options.Increment)
	for _, c := range g.increments {
		switch {
		case g.sources[c] == "":
			return setupErrorf("increment: no field fills the column %q", c.Name)
		case slices.Contains(g.key, c):
			return setupErrorf("increment: the column %q is part of the key", c.Name)
		case !slices.Contains(summableTypes, c.Base):
			return setupErrorf("increment: the column %q is %s, and not a number or an interval", c.Name, c.Declared)
		}
	}
	return err
}

func (g *target) layoutOf(t tuple.Tuple) (*layout, error) {
	sameName := func(f tuple.Field, name string) bool { return f.Name == name }
	if g.last != nil && slices.EqualFunc(t, g.last.names, sameName) {
		return g.last, nil
	}
	names := t.Names()
	id := fmt.Sprintf("%q", names)
	g.last = g.layouts[id]
	if g.last != nil {
		return g.last, nil
	}
	if len(g.layouts) == maxLayouts {
		clear(g.layouts)
		clear(g.shapes)
	}
	l, err := g.newLayout(names)
	if err == nil {
		g.last = l
		g.layouts[id] = l
	}
	return l, err
}

func (g *target) newLayout(names []string) (*layout, error) {
	if len(g.options.Columns) == 0 {
		for _, name := range names {
			if _, err := g.column(name); err != nil {
				return nil, fmt.Errorf("field %q has nowhere to go (the option columns chooses fields): %w", name, err)
			}
		}
	}

	l := &layout{names: names}
	var columns []*column
	for _, c := range g.Columns {
		field, written := g.sources[c]
		if i := slices.Index(names, field); written && i >= 0 {
			l.fields = append(l.fields, i)
			columns = append(columns, c)
		} else if g.requires(c) {
			return nil, fmt.Errorf("an upsert needs the field %q; the fields are %q", field, names)
		}
	}
	if len(columns) == 0 {
		return nil, errors.New("the tuple has no field for any column")
	}
	id := fmt.Sprintf("%q", namesOf(columns))
	if g.shapes[id] == nil {
		g.shapes[id] = g.newShape(columns)
	}
	l.shape = g.shapes[id]
	return l, nil
}

// requires reports whether every tuple must have a value for a column.
func (g *target) requires(c *column) bool {
	return g.options.Mode == upsert && (c == g.version || slices.Contains(g.key, c))
}

func (g *target) encode(e *encoder, t tuple.Tuple) (*shape, [][]byte, error) {
	for _, source := range g.options.Columns {
		t = t.Lift(source.Value)
	}
	l, err := g.layoutOf(t)
	if err != nil {
		return nil, nil, err
	}
	cells, err := e.encode(t, l.fields, l.shape.columns)
	if err != nil {
		return nil, nil, err
	}
	for i, cell := range cells {
		switch c := l.shape.columns[i]; {
		case cell != nil || !g.requires(c):
		case c == g.version:
			return nil, nil, fmt.Errorf("field %q is null, and an upsert needs its value", t[l.fields[i]].Name)
		case !g.takesNullKeys:
			return nil, nil, fmt.Errorf("field %q is null, and an upsert needs its value, "+
				"unless the key's index is UNIQUE NULLS NOT DISTINCT", t[l.fields[i]].Name)
		}
	}
	return g.forNullsIn(l.shape, cells), cells, nil
}

// forNullsIn returns the variant of a shape for an updating input's row, which may have nulls in its key.
func (g *target) forNullsIn(s *shape, cells [][]byte) *shape {
	if g.deletion == nil {
		return s
	}
	var nulls []int
	for _, i := range s.key {
		if cells[i] == nil {
			nulls = append(nulls, i)
		}
	}
	if nulls == nil {
		return s
	}
	id := fmt.Sprintf("%q %v %t", namesOf(s.columns), nulls, s == g.deletion)
	if g.shapes[id] == nil && s == g.deletion {
		g.shapes[id] = g.newDeletion(nulls)
	} else if g.shapes[id] == nil {
		g.shapes[id] = g.newNullKeyUpsert(s, nulls)
	}
	return g.shapes[id]
}

// encodeKey is encode for a tuple whose row is to be deleted.
func (g *target) encodeKey(e *encoder, t tuple.Tuple) (*shape, [][]byte, error) {
	fields := make([]int, len(g.key))
	for i, c := range g.key {
		field := g.sources[c]
		t = t.Lift(field)
		fields[i] = t.Index(field)
		if fields[i] < 0 {
			return nil, nil, fmt.Errorf("field %q is missing, and a delete needs its value", field)
		}
	}
	cells, err := e.encode(t, fields, g.key)
	if err != nil {
		return nil, nil, err
	}
	return g.forNullsIn(g.deletion, cells), cells, nil
}
