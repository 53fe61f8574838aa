package pgsource

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

// Finding is something that is wrong with a source, or worth knowing.
type Finding struct {
	// Subject is server, privileges, publication, slot, or a table.
	Subject, Text string
	// Fix is SQL, where any mends it.
	Fix   string
	Level Level
	// stops is the table that it keeps from being read, if any.
	stops string
	// partial says that Fix leaves some of the problem.
	partial bool
}

// Level says how bad a finding is.
type Level int

// The levels.
const (
	Fine Level = iota
	Warning
	Problem
)

func mend(fix, format string, args ...any) *Finding {
	return &Finding{Text: fmt.Sprintf(format, args...), Fix: fix, Level: Problem}
}

func (f *Finding) about(subject string, level Level) Finding {
	return Finding{Subject: subject, Text: f.Text, Fix: f.Fix, Level: level}
}

func (f Finding) stopping(table string) Finding {
	f.stops = table
	return f
}

func (f Finding) String() string {
	if f.Fix == "" {
		return f.Subject + ": " + f.Text
	}
	return f.Subject + ": " + f.Text + "; run: " + strings.ReplaceAll(f.Fix, "\n", " ")
}

// judge sets a table's fields and key, and returns what keeps it from being captured, but for its absence from the publication.
func (c *catalogue) judge(t *table, p publication) *Finding {
	if t.Part {
		return mend("", "it is a partition; list the partitioned table")
	}
	var unpublished, unreadable []string
	for _, col := range t.Columns {
		listed := slices.Contains(t.Listed, col.Number)
		switch {
		case col.Generated != "" && !listed && (col.Generated != "s" || !p.HasStoredGeneratedColumns):
			unpublished = append(unpublished, col.Name)
		case t.excludes(col.Name), t.Listed != nil && !listed:
		case !col.Readable:
			unreadable = append(unreadable, col.Name)
			fallthrough
		default:
			t.fields = append(t.fields, col)
		}
	}
	if left := slices.DeleteFunc(slices.Clone(unpublished), t.excludes); len(left) > 0 {
		t.remark = mend("", "its generated columns %s are left out, since the server does not publish them", quoteAll(left))
	}
	var found []*Finding
	ofKey := cmp.Or(c.judgeNames(t), c.judgeKindOfKey(t))
	if ofKey == nil {
		ofKey = c.judgeRenamedKey(t)
	}
	if ofKey != nil {
		found = append(found, ofKey)
	}
	if ofKey == nil || ofKey.Fix != "" {
		found = append(found, c.judgeStorage(t, unpublished)...)
	}
	if !t.Reachable {
		found = append(found, mend(fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", printedName(t.Schema), printedName(c.User)), "the user may not use its schema"))
	}
	if grant := fmt.Sprintf("GRANT SELECT ON %s TO %s;", t.printed(), printedName(c.User)); len(unreadable) > 0 {
		if len(t.Exclude) > 0 {
			grant = strings.Replace(grant, "SELECT", "SELECT ("+printedNames(unreadable)+")", 1)
		}
		found = append(found, mend(grant, "the user may not read it"))
	}
	if t.HidesRows {
		found = append(found, mend(fmt.Sprintf("ALTER ROLE %s BYPASSRLS;", printedName(c.User)), "row-level security would hide rows from its snapshot"))
	}
	// A table that is published already is only warned of, since it works until it gets a partition.
	switch f := c.judgeNewPartitions(t, unpublished); {
	case f == nil:
	case t.Member == "" || len(found) > 0:
		found = append(found, f)
	case t.remark != nil:
		t.remark = joined([]*Finding{t.remark, f})
	default:
		t.remark = f
	}
	return joined(found)
}

func joined(found []*Finding) *Finding {
	var texts, fixes []string
	for _, f := range found {
		if texts = append(texts, f.Text); f.Fix != "" {
			fixes = append(fixes, f.Fix)
		}
	}
	if len(texts) > 3 { // as with many partitions
		texts = append(texts[:3], fmt.Sprintf("%d more", len(texts)-3))
	} else if texts == nil {
		return nil
	}
	all := mend(strings.Join(fixes, "\n"), "%s", strings.Join(texts, ", and "))
	all.partial = len(fixes) < len(found)
	return all
}

// carries reports whether a delete has these columns.
func (s *storage) carries(columns []string) bool {
	return s.ReplicaIdentity == "f" || slices.ContainsFunc(s.Indexes, func(x index) bool {
		return (s.ReplicaIdentity == "d" && x.Primary || s.ReplicaIdentity == "i" && x.Identity) &&
			!x.Deferrable && isSubset(columns, x.Columns)
	})
}

func (t *table) column(name string) (column, bool) {
	if i := slices.IndexFunc(t.fields, func(c column) bool { return c.Name == name }); i >= 0 {
		return t.fields[i], true
	}
	return column{}, false
}

// uniqueIndexes returns those that can identify a row by the table's key. Deferrable ones allow equal keys for a while.
func (t *table) uniqueIndexes(deferrable bool) []index {
	return slices.DeleteFunc(slices.Clone(t.Indexes), func(x index) bool {
		if x.Deferrable != deferrable {
			return true
		}
		return len(t.Key) > 0 && !isSubset(x.Columns, t.Key) || slices.ContainsFunc(x.Columns, func(name string) bool {
			return slices.ContainsFunc(t.Columns, func(c column) bool { return c.Name == name && !c.NotNull })
		})
	})
}

// judgeKindOfKey holds a table to the kind of key that it has in the lake, where another would pause it for good.
func (c *catalogue) judgeKindOfKey(t *table) *Finding {
	wasKeyless, known := c.keyless.Load(t.Name)
	if known && wasKeyless.(bool) && len(t.Key) == 0 {
		return t.judgeKeyless()
	}
	f := t.judgeKey(c.probe)
	if known && t.keyless {
		return mend("", "it has no primary key any more; add it again, or give the source a new name to mirror it with none")
	}
	return f
}

// keepKindOfKey records that of a table which is captured for the first time. It is called with the lock held.
func (r *Reader) keepKindOfKey(t *table) {
	if _, known := r.record.Keyless[t.Name]; !known {
		r.record.Keyless[t.Name], r.unsaved = t.keyless, true
		r.keyless.Store(t.Name, t.keyless)
	}
}

func (t *table) judgeKey(probe prober) *Finding {
	unique := t.uniqueIndexes(false)
	if len(unique) == 0 {
		unique = t.uniqueIndexes(true)
		t.looseKey, t.unenforcedKey = true, len(unique) == 0
	}
	t.key, t.order = t.Key, t.Key
	if len(unique) > 0 {
		t.order = unique[max(slices.IndexFunc(unique, func(x index) bool { return t.carries(x.Columns) }), 0)].Columns
	}
	if len(t.key) == 0 {
		t.key = t.order
	}
	if len(t.key) == 0 {
		return t.judgeKeyless()
	}
	var nullable []string
	for _, name := range t.key {
		if c, ok := t.column(name); !ok {
			return mend("", "its key column %q is missing, excluded or not published", name)
		} else if !c.NotNull {
			nullable = append(nullable, name)
		}
	}
	if nullable != nil {
		return probe.notNullKey(t, nullable)
	}
	if !t.unenforcedKey {
		return nil
	}
	t.remark = mend(probe.uniqueIndex(t), "its key has no unique index, so Gale checks with queries that no two rows have the same")
	return nil
}

// judgeKeyless gives a table the synthetic key.
func (t *table) judgeKeyless() *Finding {
	t.key, t.keyless, t.looseKey, t.unenforcedKey = event.SyntheticKey, true, false, false
	if len(t.fields) == 0 {
		return mend("", "it has no column to capture")
	}
	for _, name := range t.key {
		if _, taken := t.column(name); taken || t.excludes(name) {
			return mend("", "it has no primary key, so Gale needs the name %q for a column of its own", name)
		}
	}
	return nil
}

// judgeNames finds those that have a character which cannot be written in UTF-8.
func (c *catalogue) judgeNames(t *table) *Finding {
	names := []string{t.Schema, t.Relation}
	for _, col := range t.fields {
		names = append(names, col.Name)
	}
	for _, name := range names {
		if c.Encoding != "UTF8" && strings.ContainsRune(name, utf8.RuneError) {
			return mend("", "the name %q has a character of %s that Unicode lacks; rename it", name, c.Encoding)
		}
	}
	return nil
}

// judgeWholeRows finds why a table that needs REPLICA IDENTITY FULL must not be given it. The server refuses the
// application's updates and deletes if a column of the replica identity is not published.
func (c *catalogue) judgeWholeRows(t *table, unpublished []string) *Finding {
	const needs = "it needs a primary key that is not deferrable, since %s rules out REPLICA IDENTITY FULL"
	switch {
	case !t.keyless && !t.looseKey:
		return nil
	case t.Listed != nil:
		return mend("", needs, "the publication's list of its columns")
	case c.Version >= 180000 && len(unpublished) > 0:
		return mend("", needs, "its unpublished generated column "+quote(unpublished[0]))
	}
	return nil
}

// judgeStorage finds, among the rest, what would make the application's updates fail once the table is published.
func (c *catalogue) judgeStorage(t *table, unpublished []string) (found []*Finding) {
	if f := c.judgeWholeRows(t, unpublished); f != nil {
		return []*Finding{f}
	}
	for i, s := range append([]storage{t.storage}, t.partitions...) {
		it, alter := "it", "ALTER TABLE "+s.printed()
		if i > 0 {
			it = "its partition " + s.Relation
		}
		identity := "FULL"
		isOfKey := func(x index) bool { return !x.Deferrable && isSubset(t.key, x.Columns) && isSubset(x.Columns, t.key) }
		if i := slices.IndexFunc(s.Indexes, isOfKey); i >= 0 {
			if identity = "USING INDEX " + printedName(s.Indexes[i].Name); s.Indexes[i].Primary {
				identity = "DEFAULT"
			}
		}
		fix := alter + " REPLICA IDENTITY " + identity + ";"
		if !s.Logged && s.Kind == "r" {
			found = append(found, mend(c.probe.setLogged(&s), "%s is unlogged", it))
		}
		needsWholeRows := t.keyless || t.looseKey || identity == "FULL" && !s.carries(t.key)
		switch {
		case s.Kind == "f":
			found = append(found, mend("", "%s is a foreign table", it))
		case c.Version >= 180000 && needsWholeRows && len(unpublished) > 0: // the server would refuse its updates
			found = append(found, mend("", "%s needs whole rows as its replica identity, and has a generated column that is not published", it))
		case t.keyless && s.ReplicaIdentity != "f" && len(t.uniqueIndexes(false)) > 0:
			found = append(found, mend(alter+" REPLICA IDENTITY FULL;",
				"%s had no key when it was first captured, so its changes must have whole rows", it))
		case t.keyless && s.ReplicaIdentity != "f":
			found = append(found, mend(alter+" REPLICA IDENTITY FULL;",
				"%s has no primary key, so its changes must have whole rows", it))
		case t.looseKey && s.ReplicaIdentity != "f":
			found = append(found, mend(alter+" REPLICA IDENTITY FULL;",
				"%s has a key (%s) that is deferrable or has no unique index, so its changes must have whole rows",
				it, quoteAll(t.key)))
		case !s.carries(t.key):
			found = append(found, mend(fix, "%s has no replica identity with the key (%s)", it, quoteAll(t.key)))
		case c.Version >= 180000 && slices.ContainsFunc(unpublished, func(name string) bool { return s.carries([]string{name}) }):
			if identity == "FULL" {
				fix = ""
			}
			found = append(found, mend(fix, "%s has a generated column in its replica identity that is not published", it))
		}
	}
	return found
}
