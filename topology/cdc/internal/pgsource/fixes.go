package pgsource

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/jackc/pgx/v5"
)

// This file sees to it that the SQL which is printed for the user runs as it is.

// printedName quotes a name, and escapes the characters that would not survive a terminal, such as a line break.
func printedName(parts ...string) string {
	quoted := make([]string, len(parts))
	for i, part := range parts {
		quoted[i] = quote(part)
		if !strings.ContainsFunc(part, func(r rune) bool { return !unicode.IsPrint(r) }) {
			continue
		}
		escaped := []byte("U&")
		for _, r := range quoted[i] {
			if unicode.IsPrint(r) && r != '\\' {
				escaped = append(escaped, string(r)...)
			} else {
				escaped = fmt.Appendf(escaped, `\+%06X`, r)
			}
		}
		quoted[i] = string(escaped)
	}
	return strings.Join(quoted, ".")
}

func printedNames(names []string) string {
	printed := make([]string, len(names))
	for i, name := range names {
		printed[i] = printedName(name)
	}
	return strings.Join(printed, ", ")
}

func (s *storage) printed() string { return printedName(s.Schema, s.Relation) }

// prober asks a database whether a fix would run. Only Check has one, since it may scan a table.
// A nil prober finds nothing in the way, and neither does one that may not read the table or takes too long.
type prober func(query string, args ...any) []string

func newProber(ctx context.Context, conn *pgx.Conn) (prober, error) {
	_, err := conn.Exec(ctx, "SET statement_timeout = '10s'")
	return func(query string, args ...any) []string {
		rows, _ := conn.Query(ctx, query, args...)
		answers, _ := pgx.CollectRows(rows, pgx.RowTo[string])
		return answers
	}, err
}

func (p prober) ask(query string, args ...any) []string {
	if p == nil {
		return nil
	}
	return p(query, args...)
}

// notNullKey returns the finding for key columns that may be null.
func (p prober) notNullKey(t *table, nullable []string) *Finding {
	var fixes []string
	for _, name := range nullable {
		if len(p.ask(fmt.Sprintf("SELECT '' FROM %s WHERE %s IS NULL LIMIT 1", t.quoted(), quote(name)))) > 0 {
			return mend("", "its key column %q is null in some rows; give them values, or choose another key", name)
		}
		fixes = append(fixes,
			fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s SET NOT NULL;", t.printed(), printedName(name)))
	}
	return mend(strings.Join(fixes, "\n"), "its key column %q may be null", nullable[0])
}

// uniqueIndex returns the statement that enforces a table's key, if there can be one.
// A unique index of a partitioned table must have the columns that it is partitioned by.
func (p prober) uniqueIndex(t *table) string {
	equalKeys := fmt.Sprintf("SELECT '' FROM %s GROUP BY %s HAVING count(*) > 1 LIMIT 1", t.from(), quoteAll(t.key))
	if t.Kind == "p" || len(p.ask(equalKeys)) > 0 {
		return ""
	}
	return fmt.Sprintf("CREATE UNIQUE INDEX ON %s (%s);", t.printed(), printedNames(t.key))
}

// setLogged begins with the unlogged tables that a table refers to, since a logged one may not refer to those.
func (p prober) setLogged(s *storage) string {
	referred := p.ask(`WITH RECURSIVE referred (oid, path) AS (
			SELECT $1::oid, ARRAY[$1::oid] UNION ALL
			SELECT confrelid, path || confrelid FROM referred r JOIN pg_constraint ON conrelid = r.oid AND contype = 'f'
			JOIN pg_class c ON c.oid = confrelid AND relpersistence = 'u' WHERE confrelid <> ALL (path)
		) SELECT oid::regclass::text FROM referred WHERE oid <> $1
		GROUP BY oid ORDER BY max(cardinality(path)) DESC`, s.OID)
	return "ALTER TABLE " + strings.Join(append(referred, s.printed()), " SET LOGGED;\nALTER TABLE ") + " SET LOGGED;"
}
