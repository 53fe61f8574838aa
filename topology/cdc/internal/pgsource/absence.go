package pgsource

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// absence says why the changes of a table that the source lists or has captured are not taken.
type absence struct {
	// Reason is a clause about the table, and Fix the SQL that mends it, if any.
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"`
	// Gone is when the database was found to have no table of that name, and is zero if it has one.
	Gone time.Time `json:"gone,omitzero"`
}

// finding is a problem, unless the table is gone and only a pattern took it. Such tables are dropped routinely.
func (a *absence) finding(table string, listed bool) Finding {
	switch {
	case a.Gone.IsZero() && listed:
		return mend(a.Fix, "%s", a.Reason).about("table "+table, Problem).stopping(table)
	case a.Gone.IsZero():
		return mend(a.Fix, "%s", a.Reason).about("table "+table+" is skipped", Problem).stopping(table)
	case listed:
		return mend("", "%s; correct its name or take it out of the file", a.Reason).
			about("table "+table, Problem).stopping(table)
	}
	return Finding{Subject: "table " + table, Text: a.Reason + ", and the lake keeps its last rows"}
}

// absences returns those of the tables that are listed, and of the known ones that a pattern still takes.
func (c *catalogue) absences(
	ctx context.Context, conn *pgx.Conn, tables []*table, known map[string]tableRecord,
) (map[string]*absence, error) {
	wanted := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Clone(c.Tables), maps.Keys(known)) {
		wanted[name] = !isPattern(name) && c.Takes(name)
	}
	absent := map[string]*absence{}
	for _, t := range tables {
		if wanted[t.Name] && t.problem != nil {
			absent[t.Name] = &absence{Reason: t.problem.Text, Fix: t.problem.Fix}
		}
		delete(wanted, t.Name)
	}
	for name, missing := range wanted {
		former := known[name]
		if !missing {
			continue
		} else if former.Absence != nil && !former.Absence.Gone.IsZero() {
			absent[name] = former.Absence
			continue
		}
		reason, err := c.whereabouts(ctx, conn, name, former.Shape.OID)
		if err != nil {
			return nil, err
		}
		absent[name] = &absence{Reason: reason, Gone: time.Now().UTC()}
	}
	return absent, nil
}

// whereabouts says what became of the table that had a name in the lake. Its OID is 0 if that is not known.
func (c *catalogue) whereabouts(ctx context.Context, conn *pgx.Conn, name string, oid uint32) (string, error) {
	if oid == 0 && !slices.Contains(c.Tables, name) {
		return "the database no longer has it", nil
	} else if oid == 0 {
		return fmt.Sprintf("the database %s has no such table; a name with no schema is in public, and case counts",
			c.Database), nil
	}
	var ownSchema, ownRelation []byte
	var isPartition bool
	err := conn.QueryRow(ctx, `SELECT convert_to(nspname, getdatabaseencoding()),
		convert_to(relname, getdatabaseencoding()),
		relispartition FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = $1`, oid).Scan(&ownSchema, &ownRelation, &isPartition)
	schema, relation := c.charset.decodeName(ownSchema), c.charset.decodeName(ownRelation)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return "it was dropped", nil
	case err != nil:
		return "", err
	case isPartition:
		return "it has become a partition of another table", nil
	case name != relation && !strings.HasSuffix(name, "."+relation):
		return "it was renamed to " + quote(schema, relation), nil
	}
	if choice, taken := c.Choose(c.Database, schema, relation); taken {
		return "it is now captured as " + choice.Name, nil
	}
	return "it was moved to " + quote(schema, relation), nil
}

func isPattern(entry string) bool { return strings.ContainsAny(entry, "*?") }

// knownTables returns a copy of the record's tables. At the first look it adds those that only the lake has,
// as after a source was removed and added again.
func (r *Reader) knownTables(ctx context.Context) (map[string]tableRecord, error) {
	var names []string
	var err error
	if r.tables.Load() == nil && slices.ContainsFunc(r.Tables, isPattern) {
		names, err = r.lake.Tables(ctx, r.Source)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.record.copyTables()
	for _, name := range names {
		if _, ok := known[name]; !ok && name != lake.NoTable {
			known[name] = tableRecord{}
		}
	}
	return known, err
}

func (r *record) copyTables() map[string]tableRecord {
	tables := make(map[string]tableRecord, len(r.Tables))
	for name, t := range r.Tables {
		tables[name] = *t
	}
	return tables
}

// noteAbsences replaces those in the record.
func (r *Reader) noteAbsences(absent map[string]*absence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range absent {
		if r.record.Tables[name] == nil {
			r.record.Tables[name] = new(tableRecord)
		}
	}
	for name, t := range r.record.Tables {
		now := absent[name]
		if reflect.DeepEqual(now, t.Absence) {
			continue
		}
		t.Absence, r.unsaved = now, true
		// A problem is logged with the warnings.
		if now != nil && now.finding(name, slices.Contains(r.Tables, name)).Level == Fine {
			r.task.Logger().Warn("a table is not captured", "source", r.Source, "table", name, "reason", now.Reason)
		}
	}
}
