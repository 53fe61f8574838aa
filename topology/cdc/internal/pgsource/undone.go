package pgsource

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// A statement that is undone before the next look leaves the same definitions behind, but rows may have changed without
// events in between. This file finds its traces: new versions of the catalogue's rows, and the log's Relation messages.

// tracesSQL is a part of describeTables. A row's xmin stays the same through VACUUM, and changes with any update.
// A table that is published by name cannot be made unlogged, and stays published in any schema.
// Types are followed through arrays, domains, ranges and composites. A dropped attribute stays in the catalogue.
const tracesSQL = `(SELECT coalesce(json_object_agg(name, version), '{}') FROM (
		SELECT 'partition ' || c.oid, xmin::text FROM pg_inherits WHERE inhrelid = c.oid AND c.oid <> root
		UNION ALL SELECT 'publication', xmin::text FROM pg_publication WHERE oid = $2 AND c.oid = root
		UNION ALL SELECT 'file', relfilenode::text WHERE m.oid IS NULL AND c.oid = root
		UNION ALL SELECT 'schema', xmin::text FROM pg_depend WHERE m.oid IS NULL AND c.oid = root
			AND classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass
		UNION ALL SELECT 'key ' || c.oid, coalesce(
			(SELECT oid::text FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'),
			(SELECT string_agg(indexrelid::text, ' ' ORDER BY indexrelid)
				FROM pg_index WHERE indrelid = c.oid AND indisunique), '')
			WHERE relreplident = 'f'
		UNION ALL (WITH RECURSIVE used (type) AS (
				SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND c.oid = root AND atttypid >= 16384
				UNION SELECT part FROM used JOIN pg_type t ON t.oid = type, LATERAL (
					VALUES (t.typelem), (t.typbasetype)
					UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid
					UNION ALL SELECT rngsubtype FROM pg_range r WHERE t.typtype IN ('r', 'm')
						AND t.oid IN (rngtypid, (to_jsonb(r) ->> 'rngmultitypid')::oid)
				) parts (part) WHERE part >= 16384)
			SELECT 'enum ' || e.oid, e.xmin::text FROM used JOIN pg_enum e ON enumtypid = type
			UNION ALL SELECT 'composite ' || type, count(*) || ' ' || count(*) FILTER (WHERE attisdropped)
				FROM used JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = typrelid AND attnum > 0
				GROUP BY type)
	) traces (name, version))`

// traceReasons has what a change of a trace means, by the first word of its name.
var traceReasons = map[string]string{
	"partition":   "a partition was detached and attached again",
	"publication": "the publication was altered",
	"file":        "it was rewritten, and may have been unlogged for a time",
	"schema":      "it was in another schema for a time",
	"key":         "its key may not have been unique for a time",
	"enum":        "a value of an enum was renamed",
	"composite":   "a composite type of its columns is new, or has gained or lost an attribute",
}

// changedTrace says why a table must be read again, if a trace that both shapes have differs.
// A composite type that is new to the table may have been altered after rows got their values.
func changedTrace(former, now map[string]string) string {
	for name, version := range now {
		kind, _, _ := strings.Cut(name, " ")
		if was, known := former[name]; was != version && (known || kind == "composite") {
			return traceReasons[kind]
		}
	}
	return ""
}

// emptyPartitions returns the new ones that have no rows, as when they are made ahead of their time.
// With each comes a position of the log from before it was found empty.
func (r *Reader) emptyPartitions(ctx context.Context, t *table, former shape) map[uint32]lsn {
	empty := map[uint32]lsn{}
	for _, p := range t.partitions {
		if _, known := former.Partitions[p.OID]; known || former.OID != t.OID {
			continue
		}
		var at lsn
		var size int64
		err := r.conn.QueryRow(ctx, `SELECT pg_current_wal_insert_lsn()::text, pg_relation_size($1::oid)`, p.OID).
			Scan(&at, &size)
		if err == nil && size == 0 {
			empty[p.OID] = at
		}
	}
	return empty
}

// noteEmpty keeps the positions of empty partitions until the log is stored that far.
func (t *tableRecord) noteEmpty(empty map[uint32]lsn, confirmed lsn) {
	maps.DeleteFunc(t.EmptyAt, func(_ uint32, at lsn) bool { return at <= confirmed })
	maps.Copy(empty, t.EmptyAt)
	t.EmptyAt = empty
}

// observe follows a message of pgoutput that the decoder has taken. Before the first change in a partition, and again
// after it is altered, the server describes the table that the change is published as, and then the partition.
func (f *follower) observe(d *decoder, message []byte) {
	w := &wire{rest: message}
	switch w.byte() {
	case 'B':
		f.last = commitLandmark(message)
	case 'R':
		f.described = append(f.described, uint32(w.number(4)))
	case 'T':
		f.described = f.described[:0]
	case 'I', 'U', 'D':
		changed := uint32(w.number(4))
		for _, oid := range f.described {
			f.checkRelation(changed, oid, d.relations[oid].columns, d.commit)
		}
		f.described = f.described[:0]
	}
}

// checkRelation takes a table or a partition as it was described for a change, which is published as one of changed.
func (f *follower) checkRelation(changed, oid uint32, columns []sentColumn, commit lsn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	t := f.captured(changed)
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].name = f.charset.decodeName([]byte(columns[i].name))
	}
	if oid == changed {
		if t != nil && !t.hasOrderOf(columns) {
			f.outdate(t, commit, "its columns had each other's names for a time")
		}
		return
	}
	if attached := f.captured(oid); attached != nil {
		f.outdate(attached, commit, "it was a partition of another table for a time")
	}
	if t == nil {
		return
	}
	stored := f.record.Tables[t.Name]
	lacksKey := slices.ContainsFunc(columns, func(c sentColumn) bool {
		return !c.identifies && slices.Contains(t.key, c.name)
	})
	if _, known := stored.Shape.Partitions[oid]; !known || commit < stored.EmptyAt[oid] {
		f.outdate(t, commit, "it has had rows in a partition that is new, or has been removed or emptied since")
	} else if lacksKey {
		f.outdate(t, commit, "a partition had another replica identity for a time")
	}
}

// hasOrderOf reports whether the columns that the table still has are in its own order.
func (t *table) hasOrderOf(columns []sentColumn) bool {
	var numbers []int
	for _, sent := range columns {
		if c, known := t.column(sent.name); known {
			numbers = append(numbers, c.Number)
		}
	}
	return slices.IsSorted(numbers)
}

// outdate has a table read again for something that happened at a commit, unless its snapshot is from after that.
// It is called with the lock held.
func (r *Reader) outdate(t *table, commit lsn, reason string) {
	if stored := r.record.Tables[t.Name]; stored.Shape.OID == t.OID && commit >= stored.Since {
		r.task.Logger().Info("a table gets a snapshot", "source", r.Source, "table", t.Name, "reason", reason)
		stored.readAgain()
		r.unsaved = true
		r.confirmNow.Ring()
		r.lookNow.Ring()
		r.snapshotNow.Ring()
	}
}
