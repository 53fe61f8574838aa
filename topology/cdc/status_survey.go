package cdc

import (
	"context"
	"time"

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
	// listed has what the manifests of the listed tables say.
	listed map[string]manifestFacts
	breaks []lake.Break
}

func (s *survey) table(name string) *TableStatus {
	if s.tables[name] == nil {
		s.tables[name] = &TableStatus{Source: s.source.Name, Table: name, State: progress.Unlisted, Errors: []string{}}
	}
	return s.tables[name]
}

func (s *survey) take(ctx context.Context) error {
	capture, err := s.readCapture(ctx)
	if err != nil {
		return err
	}
	s.listed = map[string]manifestFacts{}
	written, folders := map[string]bool{}, map[string]time.Time{}
	err = s.lake.RawBatches(ctx, s.source.Name, func(table, key string, start time.Time) {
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
	quarantine, err := s.takeQuarantine(ctx)
	if err != nil {
		return err
	}
	s.selectCaptured(capture)
	if len(s.tables) == 0 { // a source that has no table yet is shown under its first pattern
		s.listed[s.table(s.source.Tables[0].Name).Table] = manifestFacts{}
	}
	if len(s.source.Files) > 0 {
		if err := s.takeFiles(ctx); err != nil {
			return err
		}
	}
	s.judge(quarantine)
	err = s.takeHealth(ctx)
	s.applyCapture(capture)
	return err
}

func (s *survey) takeTable(ctx context.Context, t *Table, written map[string]bool) error {
	status, spec := s.table(t.Name), s.spec(s.source, t)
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
	m, err := orPaused(s.lake.Manifest(ctx, spec.TableID))
	if err != nil {
		return err
	}
	s.takeBreaks(spec, &m, status)
	s.folded[spec.TableID] = foldedIn(&m)
	status.LatestEvent, status.Deltas, status.Snapshots = m.LatestEvent, len(m.Deltas), len(m.Snapshots)
	status.DeltasDue, status.SnapshotsDue = spec.Backlog(&m, s.now)
	s.listed[t.Name] = factsIn(&m)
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

func (s *survey) takeQuarantine(ctx context.Context) (sourceQuarantine, error) {
	quarantine, err := surveyQuarantine(ctx, s.lake, s.source, false)
	for name, q := range quarantine.tables {
		t := s.table(name)
		t.Quarantined = int(q.messages)
		if len(q.latest) > 0 {
			t.LastQuarantined = q.latest[0].Place + ": " + q.latest[0].Reason
		}
	}
	return quarantine, err
}

func (s *survey) judge(quarantine sourceQuarantine) {
	for name, t := range s.tables {
		manifest, listed := s.listed[name]
		facts := tableFacts{manifestFacts: manifest, quarantine: quarantine.of(name), wrongRows: t.WrongRows}
		facts.unlisted = !listed && !facts.quarantine.listed
		facts.behind = t.Open+t.Ready+t.DeltasDue+t.SnapshotsDue > 0
		state, problems := facts.judge()
		t.Pool, t.State, t.Errors = s.source.Pool, state, append(t.Errors, problems...)
	}
}

// takeHealth applies what was wrong with the source when it was last tried.
func (s *survey) takeHealth(ctx context.Context) error {
	health, tried, err := s.lake.Health(ctx, s.source.Name)
	for _, t := range s.tables {
		tried = tried || t.Raw+t.Deltas+t.Snapshots+t.Quarantined > 0 // its health is recorded a little later
	}
	for _, t := range s.tables {
		if !tried && t.State == progress.Current {
			t.State, t.SourceWarnings = progress.Behind, []string{"it has not been read into the lake at " + s.Lake + " yet"}
		}
		for _, effect := range effectsOf(health, t.UnreadBytes) {
			if effect.Table != "" && effect.Table != t.Table {
				continue
			}
			t.SourceErrors = append(t.SourceErrors, effect.Problems...)
			if t.State != progress.Unlisted {
				t.State = progress.Worst(t.State, effect.State)
			}
		}
		for _, w := range health.Warnings {
			if w.Stops != t.Table {
				t.SourceWarnings = append(t.SourceWarnings, w.Text)
			}
		}
	}
	return err
}
