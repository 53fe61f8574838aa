package warehouse

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const (
	maxNameBytes = 63
	// maxColumns is one less than PostgreSQL's, for the column that marks a row of the staging table as gone.
	maxColumns = 1599
)

// Name is that of a table in a warehouse.
type Name struct{ Schema, Table string }

// NameOf returns where a lake's table goes.
func NameOf(id lake.TableID) Name {
	schema := id.Source
	if strings.HasPrefix(schema, "pg_") || strings.HasPrefix(schema, "gp_") || schema == "information_schema" { // the server's own
		schema = "_" + schema
	}
	name, _ := strings.CutPrefix(id.Table, "public.")
	if name == "" {
		name = id.Table
	}
	return Name{identifier(schema), identifier(name)}
}

func (n Name) String() string { return n.Schema + "." + n.Table }

func (n Name) sql() string { return pgx.Identifier{n.Schema, n.Table}.Sanitize() }

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// identifier ends a name that is too long with a hash of it, where the server would only cut it.
func identifier(name string) string {
	if name = string(legible([]byte(name))); len(name) <= maxNameBytes {
		return name
	}
	return fmt.Sprintf("%s_%08x", strings.ToValidUTF8(name[:maxNameBytes-9], ""), uint32(xxh3.HashString(name)))
}

var systemColumns = []string{"ctid", "xmin", "xmax", "cmin", "cmax", "tableoid", "gp_segment_id"}

// The types are spelt as the catalogue does.
const (
	integer  = "integer"
	bigint   = "bigint"
	numeric  = "numeric"
	double   = "double precision"
	text     = "text"
	jsonText = "json"
	jsonb    = "jsonb"
	uuid     = "uuid"
)

// sqlTypes has the plain types. A float is a double, as it is in the export.
var sqlTypes = map[value.Kind]string{
	value.Bool: "boolean", value.Int32: integer, value.Int64: bigint, value.Float: double, value.Double: double, value.Decimal: numeric,
	value.String: text, value.Bytes: "bytea", value.JSON: jsonText, value.Date: "date", value.Time: "time without time zone",
	value.ZonedTime: "time with time zone", value.Timestamp: "timestamp without time zone", value.ZonedTimestamp: "timestamp with time zone",
}

func sqlType(c *lake.Column, isKey bool) string {
	switch {
	case isKey && (c.Type.Kind == value.JSON || c.Type.Unit == time.Nanosecond): // which has no equality, or would be rounded
		return text
	case c.Type.Kind == value.Time && c.Span:
		return "interval"
	}
	return sqlTypes[c.Type.Kind]
}

// column is one of a warehouse's table.
type column struct {
	name, typ string
	// index is its place among the lake's.
	index int
	// element is set for an array.
	element elementType
}

// layout is what a warehouse's table should be like.
type layout struct {
	// columns are in the lake's order, and key in the key's.
	columns, key, others []column
	// known has the names of all columns that have had values, also the excluded ones.
	known []string
	plain plainColumns
}

// layoutOf returns nil for a table whose key is not known yet.
// A column of which only nulls are known has no type yet, and is left out.
func layoutOf(v *table.View, plain plainColumns, s shape) (*layout, error) {
	m, l, taken := v.Manifest, new(layout), map[string]bool{}
	keys := map[string]column{}
	for i := range m.Columns {
		name := identifier(m.Columns[i].Name)
		for taken[name] || slices.Contains(systemColumns, name) {
			name = identifier(name + "_")
		}
		isKey := slices.Contains(m.Key, m.Columns[i].Name)
		c := column{name: name, typ: sqlType(&m.Columns[i], isKey), index: i}
		if taken[name] = true; c.typ == "" {
			continue
		}
		l.known = append(l.known, name)
		l.refine(&c, &m.Columns[i], isKey, plain, s)
		if _, shown := slices.BinarySearch(v.Shown, i); !shown {
			continue
		}
		if l.columns = append(l.columns, c); isKey {
			keys[m.Columns[i].Name] = c
		} else {
			l.others = append(l.others, c)
		}
	}
	if len(keys) == 0 || len(keys) < len(m.Key) {
		return nil, nil
	}
	for _, name := range m.Key {
		l.key = append(l.key, keys[name])
	}
	if len(l.columns) > maxColumns {
		return nil, fmt.Errorf("it has %d columns, and a warehouse takes %d; exclude some, or leave it out of the warehouse's tables", len(l.columns), maxColumns)
	}
	return l, nil
}

// each joins what a function says of some columns.
func each(columns []column, separator string, say func(column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = say(c)
	}
	return strings.Join(parts, separator)
}

func (c column) sql() string { return quote(c.name) }

// staged is its name in the staging table, which no name of a user's can clash with.
func (c column) staged() string { return fmt.Sprint("c", c.index) }

// Statements call the warehouse's table t, and the staging table s.
func (c column) inTable() string   { return "t." + c.sql() }
func (c column) inStaging() string { return "s." + c.staged() }

// comparable lets = be used on a column.
func (c column) comparable(expression string) string {
	if c.typ == jsonText {
		return expression + "::text"
	}
	return expression
}
