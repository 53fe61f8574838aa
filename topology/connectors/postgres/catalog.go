package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/internal/spelling"
)

// catalogTTL is how long a table's description is cached. An error causes it to be read again sooner.
const catalogTTL = 30 * time.Second

// table describes a table or a view. Its exported fields are decoded from the JSON that tableQuery returns.
type table struct {
	// name is the quoted name, for use in SQL.
	name    string
	Schema  string
	Columns []*column
	// UniqueKeys are those that ON CONFLICT can name, with the primary key first.
	UniqueKeys [][]string
	// NullableKeys are those of UniqueKeys that are NULLS NOT DISTINCT.
	NullableKeys [][]string
	PrimaryKey   []string
	// Cascades is set if deleting a row changes the rows that refer to it.
	Cascades                                   bool
	IsView, TakesCopy, RefersToSelf            bool
	MaySelect, MayInsert, MayUpdate, MayDelete bool
}

type column struct {
	Name string
	OID  uint32
	// Declared is the type with its modifiers, such as numeric(10,2).
	Declared                  string
	Generated, AlwaysIdentity bool
	dataType
}

// dataType describes a type. For a domain, it describes the base type.
type dataType struct {
	// Cast is the type's name without a length, because a cast to a type with a length silently truncates values.
	Cast   string
	Base   uint32
	IsText bool
	// ElementOID is zero unless the type is an array.
	ElementOID uint32
	element    *dataType
}

const tableQuery = `
WITH keys AS (
	SELECT indisprimary AS is_primary, indexrelid, (SELECT json_agg(attname ORDER BY n)
		FROM unnest(indkey) WITH ORDINALITY k(number, n) JOIN pg_attribute ON attrelid = indrelid AND attnum = number
		WHERE n <= indnkeyatts) AS names,
		to_jsonb(i) @> '{"indnullsnotdistinct": true}' AS takes_nulls -- The column is new in PostgreSQL 15.
	FROM pg_index i WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate
		AND indpred IS NULL AND indexprs IS NULL)
SELECT json_build_object(
	'Columns', (SELECT json_agg(json_build_object('Name', attname, 'OID', atttypid::int8,
			'Declared', format_type(atttypid, atttypmod),
			'Generated', attgenerated <> '', 'AlwaysIdentity', attidentity = 'a') ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
	'UniqueKeys', (SELECT json_agg(names ORDER BY is_primary DESC, indexrelid) FROM keys),
	'NullableKeys', (SELECT json_agg(names) FROM keys WHERE takes_nulls),
	'Cascades', EXISTS (SELECT FROM pg_constraint WHERE confrelid = c.oid AND confdeltype IN ('c', 'n', 'd')),
	'PrimaryKey', (SELECT names FROM keys WHERE is_primary),
	'Schema', (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace),
	'IsView', relkind = 'v',
	'TakesCopy', relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(c.oid),
	'RefersToSelf', EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND confrelid = c.oid),
	'MaySelect', has_any_column_privilege(c.oid, 'SELECT'),
	'MayInsert', has_any_column_privilege(c.oid, 'INSERT'),
	'MayDelete', has_table_privilege(c.oid, 'DELETE'),
	'MayUpdate', has_any_column_privilege(c.oid, 'UPDATE'))
FROM pg_class c WHERE c.oid = to_regclass($1)`

const tableNamesQuery = `
SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND (nspname = $1 OR $1 = '' AND nspname = ANY (current_schemas(false)))
LIMIT 10000`

const typesQuery = `
WITH RECURSIVE chain(asked, type) AS (
	SELECT o, o FROM unnest($1::oid[]) o
	UNION SELECT asked, typbasetype FROM chain JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
SELECT coalesce(json_object_agg(asked, json_build_object('Cast', format_type(t.oid, -1), 'Base', t.oid::int8,
	'IsText', typcategory = 'S',
	'ElementOID', CASE WHEN typinput = 'array_in'::regproc THEN typelem::int8 ELSE 0 END)), '{}')
FROM chain JOIN pg_type t ON t.oid = type WHERE typtype <> 'd'`

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// describeTable reads a table's description from the system catalogs. If schema is empty, name may be schema.name.
func describeTable(ctx context.Context, conn *pgx.Conn, schema, name string) (*table, error) {
	if before, after, dotted := strings.Cut(name, "."); dotted && schema == "" {
		schema, name = before, after
	}
	quoted := quote(name)
	if schema != "" {
		quoted = quote(schema) + "." + quoted
	}
	t := &table{}
	err := conn.QueryRow(ctx, tableQuery, quoted).Scan(t)
	if errors.Is(err, pgx.ErrNoRows) {
		rows, _ := conn.Query(ctx, tableNamesQuery, schema)
		names, _ := pgx.CollectRows(rows, pgx.RowTo[string]) // The names are only for a suggestion.
		return nil, setupErrorf("there is no table %s%s", quoted, spelling.DidYouMean(name, names))
	}
	if err != nil {
		return nil, err
	}
	t.name = quoted
	return t, describeTypes(ctx, conn, t.Columns)
}

// describeTypes fills in the type of each column from its OID.
func describeTypes(ctx context.Context, conn *pgx.Conn, columns []*column) error {
	oids := []uint32{}
	for _, c := range columns {
		oids = append(oids, c.OID)
	}
	var types, elements map[uint32]dataType
	if err := conn.QueryRow(ctx, typesQuery, oids).Scan(&types); err != nil {
		return err
	}
	oids = oids[:0]
	for _, t := range types {
		if t.ElementOID != 0 {
			oids = append(oids, t.ElementOID)
		}
	}
	if len(oids) > 0 {
		if err := conn.QueryRow(ctx, typesQuery, oids).Scan(&elements); err != nil {
			return err
		}
	}
	for _, c := range columns {
		c.dataType = types[c.OID]
		if c.ElementOID != 0 {
			c.element = new(elements[c.ElementOID])
		}
	}
	return nil
}

func namesOf(columns []*column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

func (t *table) column(name string) (*column, error) {
	if i := slices.IndexFunc(t.Columns, func(c *column) bool { return c.Name == name }); i >= 0 {
		return t.Columns[i], nil
	}
	hint := spelling.DidYouMean(name, namesOf(t.Columns))
	if hint == "" {
		hint = fmt.Sprintf("; its columns are %q", namesOf(t.Columns))
	}
	return nil, fmt.Errorf("the table %s has no column %q%s", t.name, name, hint)
}

// columnsFor returns the columns that an option names.
func (t *table) columnsFor(option string, names []string) (columns []*column, err error) {
	for _, name := range names {
		c, err := t.column(name)
		if err != nil {
			return nil, setupErrorf("%s: %w", option, err)
		}
		columns = append(columns, c)
	}
	return columns, nil
}
