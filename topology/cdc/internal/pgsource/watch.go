package pgsource

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	lookTimeout = 10 * time.Minute
	// lookRest lies between two looks, however often one is asked for.
	lookRest = 100 * time.Millisecond
)

// watch also ends the reader when the server goes down, which would otherwise wait for the stream to be confirmed.
func (r *Reader) watch(ctx context.Context) error {
	for rest := min(lookRest, r.PollEvery); wait.For(ctx, rest) && r.lookNow.Wait(ctx, r.PollEvery-rest); {
		if err := r.look(ctx); err != nil && codeOf(err) != lockNotAvailable {
			return err
		}
	}
	return nil
}

// look brings the publication, the tables whose changes are taken and the snapshots that are due in line with the catalogue.
func (r *Reader) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	requests, err := r.lake.SnapshotRequests(ctx, r.Source)
	if err != nil {
		return err
	}
	s, warnings, err := r.maintain(ctx, r.conn)
	if err != nil {
		return err
	}
	known, err := r.knownTables(ctx)
	if err != nil {
		return err
	}
	absent, err := r.absences(ctx, r.conn, s.tables, known)
	if err != nil {
		return err
	}
	seen := view{findings: r.catalogue.findings(s.tables, absent)}
	for _, text := range warnings {
		seen.findings = append(seen.findings, Finding{Subject: "publication", Text: text, Level: Warning})
	}
	if seen.slot, err = describeSlot(ctx, r.conn, r.names.Slot); err != nil {
		return err
	}
	captured := slices.DeleteFunc(s.tables, func(t *table) bool { return t.problem != nil || t.Member == "" })
	if err := r.track(ctx, captured, requests); err != nil {
		return err
	}
	r.noteAbsences(absent)
	r.mu.Lock()
	r.slot, r.view.findings = seen.slot, seen.findings
	changed := r.unsaved
	r.mu.Unlock()
	r.show()
	if len(requests) == 0 && !changed {
		return nil
	}
	if err := r.save(ctx); err != nil {
		return err
	}
	return r.lake.DeleteSnapshotRequests(ctx, requests)
}

// track has the stream take a table's changes before its snapshot can begin, so that none falls between the two.
func (r *Reader) track(ctx context.Context, captured []*table, requests []lake.SnapshotRequest) error {
	reasons, inLake := map[string]string{}, map[string]bool{}
	empty := map[string]map[uint32]lsn{}
	for _, t := range captured {
		r.mu.Lock()
		var former shape
		stored, known := r.record.Tables[t.Name]
		if known {
			former = stored.Shape
		}
		// A table that was empty at a snapshot with no description is in the record and not in the lake.
		mayBeUnseen := known && stored.Snapshot == nil && r.tables.Load() == nil
		r.mu.Unlock()
		var err error
		inLake[t.Name] = known
		if !known || mayBeUnseen {
			if inLake[t.Name], err = r.lake.HasTable(ctx, lake.TableID{Source: r.Source, Table: t.Name}); err != nil {
				return err
			}
		}
		empty[t.Name] = r.emptyPartitions(ctx, t, former)
		reasons[t.Name] = former.outdatedBy(t, empty[t.Name])
		if !inLake[t.Name] {
			reasons[t.Name] = "the lake does not have it yet"
		}
		if slices.ContainsFunc(requests, func(q lake.SnapshotRequest) bool { return q.Table == "" || q.Table == t.Name }) {
			reasons[t.Name] = "it was asked for"
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	byOID := map[uint32]*table{}
	for _, t := range captured {
		stored := r.record.Tables[t.Name]
		if byOID[t.OID] = t; stored == nil {
			stored = new(tableRecord)
			r.record.Tables[t.Name] = stored
		}
		r.keepKindOfKey(t)
		r.keepKeyNames(t)
		if stored.Shape.OID != t.OID {
			stored.Shape = shape{}
		}
		if reasons[t.Name] != "" {
			r.task.Logger().Info("a table gets a snapshot", "source", r.Source, "table", t.Name, "reason", reasons[t.Name])
			stored.readAgain()
			stored.Snapshot.Replaces, r.unsaved = inLake[t.Name], true
		}
		stored.noteEmpty(empty[t.Name], r.confirmed)
		now := shapeOf(t, stored.Shape)
		stored.Shape, r.unsaved = now, r.unsaved || !reflect.DeepEqual(now, stored.Shape)
	}
	for name, stored := range r.record.Tables {
		if _, ok := reasons[name]; !ok && stored.Shape.OID != 0 {
			*stored, r.unsaved = tableRecord{}, true
		}
	}
	r.tables.Store(&byOID)
	r.snapshotNow.Ring()
	return nil
}
