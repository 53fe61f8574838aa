package cdc

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// survey gathers the status of one source's tables.
type survey struct {
	*Pipeline
	source *Source
	lake   lake.Lake
	now    time.Time
	tables map[string]*TableStatus
	folded map[lake.TableID]folded
	breaks []lake.Break
}

func (s *survey) table(name string) *TableStatus {
	if s.tables[name] == nil {
		s.tables[name] = &TableStatus{Source: s.source.Name, Table: name, State: progress.Unlisted, Errors: []string{}}
	}
	return s.tables[name]
}

func (s *survey) take(ctx context.Context) error {
	written, folders := map[string]bool{}, map[string]time.Time{}
	err := s.lake.RawBatches(ctx, s.source.Name, func(table, key string, start time.Time) {
		if written[key] = true; !start.Equal(folders[table]) {
			s.table(table).Raw++
			folders[table] = start
		}
	})
	if err == nil {
		s.breaks, err = s.lake.Breaks(ctx, s.source.Name)
	}
	var tables []Table
	if err == nil {
		tables, err = s.source.tablesIn(ctx, s.lake)
	}
	for i := 0; i < len(tables) && err == nil; i++ {
		err = s.takeTable(ctx, &tables[i], written)
	}
	if err != nil {
		return err
	}
	err = s.takeQuarantine(ctx)
	if err == nil {
		err = s.takeProblems(ctx)
	}
	if err != nil || len(s.source.Files) == 0 {
		return err
	}
	return s.takeFiles(ctx)
}

func (s *survey) takeTable(ctx context.Context, t *Table, written map[string]bool) error {
	status, spec := s.table(t.Name), s.spec(s.source, t)
	status.State = progress.Current
	batches, err := s.lake.Inbox(ctx, spec.TableID)
	if err != nil {
		return err
	}
	pending := map[int64]writes{}
	for _, b := range batches {
		if written[b.Key()] {
			pending[b.Start.Unix()] = pending[b.Start.Unix()].with(b.Written)
		}
	}
	for _, w := range pending {
		if status.LagSeconds = max(status.LagSeconds, s.now.Sub(w.first).Round(time.Millisecond).Seconds()); s.completion(t).ready(w, s.now) {
			status.Ready++
		} else {
			status.Open++
		}
	}
	m, err := s.lake.Manifest(ctx, spec.TableID)
	if errors.Is(err, lake.ErrDamaged) {
		m = lake.Manifest{Paused: err.Error()}
	} else if err != nil {
		return err
	}
	s.takeBreaks(spec, &m, status)
	s.folded[spec.TableID] = foldedIn(&m)
	status.LatestEvent, status.Deltas, status.Snapshots = m.LatestEvent, len(m.Deltas), len(m.Snapshots)
	status.DeltasDue, status.SnapshotsDue = spec.Backlog(&m, s.now)
	if m.Paused != "" {
		status.State, status.Errors = progress.Paused, append(status.Errors, "paused: "+m.Paused)
	}
	if rows := incompleteRows(&m); rows > 0 {
		status.Errors = append(status.Errors, incomplete(rows))
	}
	return s.takeVerification(ctx, spec.TableID, status)
}

// incompleteRows counts those of the last snapshot and of the deltas since.
func incompleteRows(m *lake.Manifest) (rows int64) {
	var last lake.Snapshot
	if len(m.Snapshots) > 0 {
		last = m.Snapshots[len(m.Snapshots)-1]
	}
	for _, d := range m.Deltas {
		if d.End.After(last.At) {
			rows += d.File.Incomplete
		}
	}
	return rows + last.File.Incomplete
}

func (s *survey) takeQuarantine(ctx context.Context) error {
	files, err := s.lake.QuarantineFiles(ctx, s.source.Name)
	counted := map[uint64]bool{}
	for i := 0; i < len(files) && err == nil; i++ {
		t := s.table(files[i].Table)
		err = s.lake.ReadQuarantine(ctx, files[i], func(r lake.Rejected) {
			if id := xxh3.HashString(r.ID); !counted[id] {
				counted[id], t.Quarantined, t.LastQuarantined = true, t.Quarantined+1, r.Place()+": "+r.Reason
			}
		})
		if errors.Is(err, lake.ErrDamaged) { // as by an edit
			t.Errors, err = append(t.Errors, err.Error()), nil
		}
	}
	return err
}

// takeProblems shows a source that has no table yet under its first pattern.
func (s *survey) takeProblems(ctx context.Context) error {
	health, tried, err := s.lake.Health(ctx, s.source.Name)
	if len(s.tables) == 0 {
		s.table(s.source.Tables[0].Name).State = progress.Current
	}
	for _, t := range s.tables {
		tried = tried || t.Raw+t.Deltas+t.Snapshots+t.Quarantined > 0 // its health is recorded a little later
	}
	for _, t := range s.tables {
		t.Pool, t.SourceErrors = s.source.Pool, slices.Clip(health.Problems)
		if !tried && t.State == progress.Current {
			t.State, t.SourceWarnings = progress.Behind, []string{"it has not been read into the lake at " + s.Lake + " yet"}
		}
		for _, w := range health.Warnings {
			if w.Stops == t.Table {
				t.SourceErrors = append(t.SourceErrors, w.Text)
			} else {
				t.SourceWarnings = append(t.SourceWarnings, w.Text)
			}
		}
	}
	return err
}
