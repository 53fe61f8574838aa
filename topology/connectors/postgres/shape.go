package postgres

import (
	"fmt"
	"slices"
	"strings"
)

// shape is a set of columns that some tuples fill, with the statements that write it. The other columns keep their
// values or get their defaults.
type shape struct {
	columns []*column
	// key has the indexes of the key's columns. It is nil unless the shape has all of them.
	key []int
	// nulls has those of key in which all rows of this shape have a null.
	nulls []int
	// write is a COPY if usesCopy is set, and otherwise a statement that selects from batchSQL.
	write    string
	usesCopy bool
	// findStored is a query for the ordinals of the batch's rows that the table already has.
	findStored string
}

func (g *target) newShape(columns []*column) *shape {
	s := &shape{columns: columns, usesCopy: g.options.Mode == insert && g.TakesCopy}
	s.key = s.indexesOf(namesOf(g.key))
	switch {
	case s.usesCopy:
		s.write = fmt.Sprintf("COPY %s (%s) FROM STDIN", g.name, quotedList(columns))
	case len(g.increments) > 0 && len(g.updatedColumns(s)) > 0:
		s.write = g.incrementSQL(s)
	default:
		s.write = g.insertSQL(s)
	}
	if g.options.Mode == insert {
		s.findStored = g.findStoredSQL(s)
	}
	return s
}

// newDeletion returns the shape that deletes rows by their key.
func (g *target) newDeletion(nulls []int) *shape {
	s := &shape{columns: g.key, nulls: nulls}
	s.key = s.indexesOf(namesOf(g.key))
	s.write = fmt.Sprintf("DELETE FROM %s AS t USING %s WHERE %s", g.name, batchSQL(s.columns), s.sameKeySQL())
	return s
}

// newNullKeyUpsert returns the upsert of rows with nulls in their key, which ON CONFLICT would take for new ones. It
// needs no lock, since one task writes all changes of a key.
func (g *target) newNullKeyUpsert(plain *shape, nulls []int) *shape {
	s := &shape{columns: plain.columns, key: plain.key, nulls: nulls}
	key := joinFunc(s.key, ", ", func(_, i int) string { return fmt.Sprint("c", i) })
	values := joinFunc(s.columns, ", ", func(i int, _ *column) string { return fmt.Sprint("c", i) })
	fromBatch := func(c *column) string { return fmt.Sprint("b.c", slices.Index(s.columns, c)) }

	order, isNewer, update := "n DESC", "", ""
	if g.version != nil {
		order = fromBatch(g.version) + " DESC, n"
		isNewer = fmt.Sprintf(" AND (t.%s IS NULL OR t.%[1]s < %s)", quote(g.version.Name), fromBatch(g.version))
	}
	if len(g.updatedColumns(s)) > 0 {
		update = fmt.Sprintf(", gale_updated AS (UPDATE %s t SET %s FROM gale_rows b WHERE %s%s)",
			g.name, g.assignmentsSQL(s, fromBatch), s.sameKeySQL(), isNewer)
	}
	s.write = fmt.Sprintf(`WITH gale_rows AS (SELECT DISTINCT ON (%[1]s) * FROM %[2]s ORDER BY %[1]s, %[3]s)%[4]s
		INSERT INTO %[5]s (%[6]s) OVERRIDING SYSTEM VALUE
		SELECT %[7]s FROM gale_rows b WHERE NOT EXISTS (SELECT FROM %[5]s t WHERE %[8]s)`,
		key, batchSQL(s.columns), order, update, g.name, quotedList(s.columns), values, s.sameKeySQL())
	return s
}

// sameKeySQL returns the condition that the row t has the key of the batch's row b.
func (s *shape) sameKeySQL() string {
	return joinFunc(s.key, " AND ", func(_, i int) string {
		if slices.Contains(s.nulls, i) { // IS NOT DISTINCT FROM could not use the index.
			return fmt.Sprintf("t.%s IS NULL", quote(s.columns[i].Name))
		}
		return fmt.Sprintf("t.%s = b.c%d", quote(s.columns[i].Name), i)
	})
}

func (s *shape) indexesOf(names []string) (indexes []int) {
	for _, name := range names {
		i := slices.IndexFunc(s.columns, func(c *column) bool { return c.Name == name })
		if i < 0 {
			return nil
		}
		indexes = append(indexes, i)
	}
	return indexes
}

func quotedList(columns []*column) string {
	return joinFunc(columns, ", ", func(_ int, c *column) string { return quote(c.Name) })
}

// insertSQL sorts the rows by key if there can be conflicts, so that all tasks lock rows in the same order.
func (g *target) insertSQL(s *shape) string {
	key := joinFunc(s.key, ", ", func(_, index int) string { return fmt.Sprint("c", index) })
	distinct, order, conflict := "", "n", ""
	switch {
	case g.options.Mode == upsert:
		distinct = "DISTINCT ON (" + key + ")"
		order = key + ", n DESC"
		conflict = g.updateSQL(s)
		if g.version != nil {
			order = fmt.Sprintf("%s, c%d DESC, n", key, slices.Index(s.columns, g.version))
		}
	case g.options.Mode != insert:
		conflict = "ON CONFLICT DO NOTHING"
		if len(g.options.Key) > 0 {
			conflict = "ON CONFLICT (" + quotedList(g.key) + ") DO NOTHING"
		}
		if key != "" {
			order = key + ", n"
		}
	}
	values := joinFunc(s.columns, ", ", func(i int, _ *column) string { return fmt.Sprint("c", i) })
	return fmt.Sprintf("INSERT INTO %s AS t (%s) OVERRIDING SYSTEM VALUE SELECT %s %s FROM %s ORDER BY %s %s",
		g.name, quotedList(s.columns), distinct, values, batchSQL(s.columns), order, conflict)
}

// incrementSQL sums the batch by key, updates the rows that exist, and inserts the others. An INSERT alone would check
// the table's constraints against the amount, and so could not take 5 from a balance that must not be negative.
func (g *target) incrementSQL(s *shape) string {
	key := joinFunc(s.key, ", ", func(_, i int) string { return fmt.Sprint("c", i) })
	values := joinFunc(s.columns, ", ", func(i int, _ *column) string { return fmt.Sprint("c", i) })
	sums := joinFunc(s.columns, ", ", func(i int, c *column) string {
		if slices.Contains(g.increments, c) {
			return fmt.Sprintf("sum(c%d) OVER (PARTITION BY %s) AS c%[1]d", i, key)
		}
		return fmt.Sprint("c", i)
	})
	fromBatch := func(c *column) string { return fmt.Sprint("b.c", slices.Index(s.columns, c)) }
	return fmt.Sprintf(`WITH gale_sums AS (SELECT DISTINCT ON (%[1]s) %[2]s, n FROM %[3]s ORDER BY %[1]s, n DESC),
		gale_locked AS (SELECT b.* FROM gale_sums b JOIN %[4]s t ON %[5]s ORDER BY b.%[6]s FOR NO KEY UPDATE OF t),
		gale_updated AS (UPDATE %[4]s t SET %[7]s FROM gale_locked b WHERE %[5]s RETURNING b.n)
		INSERT INTO %[4]s AS t (%[8]s) OVERRIDING SYSTEM VALUE
		SELECT %[9]s FROM gale_sums WHERE n NOT IN (SELECT n FROM gale_updated) ORDER BY %[1]s %[10]s`,
		key, sums, batchSQL(s.columns), g.name, s.sameKeySQL(), strings.ReplaceAll(key, ", ", ", b."),
		g.assignmentsSQL(s, fromBatch), quotedList(s.columns), values, g.updateSQL(s))
}

func (g *target) updatedColumns(s *shape) []*column {
	return slices.DeleteFunc(slices.Clone(s.columns), func(c *column) bool {
		return c.AlwaysIdentity || slices.Contains(g.key, c)
	})
}

// assignmentsSQL returns the SET list that gives the row t its new values. An increment counts a null as zero.
func (g *target) assignmentsSQL(s *shape, valueOf func(*column) string) string {
	return joinFunc(g.updatedColumns(s), ", ", func(_ int, c *column) string {
		if slices.Contains(g.increments, c) {
			return fmt.Sprintf("%s = coalesce(t.%[1]s + %[2]s, t.%[1]s, %[2]s)", quote(c.Name), valueOf(c))
		}
		return quote(c.Name) + " = " + valueOf(c)
	})
}

func (g *target) updateSQL(s *shape) string {
	sql := "ON CONFLICT (" + quotedList(g.key) + ") DO "
	if len(g.updatedColumns(s)) == 0 {
		return sql + "NOTHING"
	}
	sql += "UPDATE SET " + g.assignmentsSQL(s, func(c *column) string { return "excluded." + quote(c.Name) })
	if g.version != nil {
		sql += fmt.Sprintf(" WHERE t.%s IS NULL OR t.%[1]s < excluded.%[1]s", quote(g.version.Name))
	}
	return sql
}

// findStoredSQL compares values as text, since some types have no equality operator. It finds the row through a unique
// index if it can.
func (g *target) findStoredSQL(s *shape) string {
	asStored := func(i int) string {
		if c := s.columns[i]; !c.IsText {
			return fmt.Sprintf("b.c%d::%s", i, c.Declared) // The cast rounds the value as the column does.
		}
		return fmt.Sprint("b.c", i)
	}
	same := joinFunc(s.columns, " AND ", func(i int, c *column) string {
		// Inside arrays, two NULLs compare as equal.
		return fmt.Sprintf("ARRAY[t.%s::text] = ARRAY[%s::text]", quote(c.Name), asStored(i))
	})
	var conditions []string
	for _, key := range g.UniqueKeys {
		if indexes := s.indexesOf(key); indexes != nil {
			conditions = append(conditions, same+joinFunc(indexes, "", func(_, i int) string {
				return " AND t." + quote(s.columns[i].Name) + " = " + asStored(i)
			}))
		}
	}
	if conditions == nil {
		conditions = []string{same}
	}
	return joinFunc(conditions, " UNION ", func(_ int, condition string) string {
		return fmt.Sprintf("SELECT n FROM %s WHERE EXISTS (SELECT FROM %s t WHERE %s)",
			batchSQL(s.columns), g.name, condition)
	})
}
