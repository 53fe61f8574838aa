package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// shownBreaks bounds those of a table's status.
const shownBreaks = 10

// Break is a place at which a source's positions did not go on from those before.
type Break struct {
	Found  time.Time `json:"found"`
	Reason string    `json:"reason"`
	// Outcome is continued, if Gale went on by itself; paused; read again, once a snapshot has mended it; or accepted.
	Outcome string `json:"outcome"`
}

// breaksOf returns the latest that concerned a table, given those of its source.
func breaksOf(m *lake.Manifest, ofSource []lake.Break) (breaks []Break) {
	for _, b := range ofSource {
		if b.ReadAgain {
			breaks = append(breaks, Break{b.Found, b.Reason, lake.ReadAgain})
		} else if !b.Missing && (b.Topic == "" || slices.Contains(m.Topics, b.Topic)) {
			breaks = append(breaks, Break{b.Found, b.Reason, lake.Continued})
		}
	}
	for _, b := range m.Breaks {
		breaks = append(breaks, Break{b.Found, b.Reason, b.Outcome})
	}
	slices.SortStableFunc(breaks, func(a, b Break) int { return a.Found.Compare(b.Found) })
	return breaks[max(len(breaks)-shownBreaks, 0):]
}

// namesATable reports whether a topic ends in the name of one of the source's tables.
func (s *Source) namesATable(topic string) bool {
	_, listed := s.table(nameEndings(topic)...)
	return listed
}

// takeBreaks also pauses a table for a break that no running pipeline has heeded yet.
func (s *survey) takeBreaks(spec table.Spec, m *lake.Manifest, status *TableStatus) {
	t := table.Table{Spec: spec, NamesATable: s.source.namesATable}
	t.Heed(m, s.breaks)
	if m.Paused == "" {
		m.Paused = m.Gap.Text()
	}
	status.Breaks = breaksOf(m, s.breaks)
}

// noteGap follows a step that may have opened or closed the table's gap. Its changes are folded all the same,
// since a snapshot among them closes it.
func (j *job) noteGap(m *lake.Manifest) {
	switch {
	case m.Gap == nil && j.gap != nil:
		j.gap = nil
		j.note(func(shown *progress.Table) { shown.State = "" })
	case m.Gap != nil && j.gap == nil:
		j.gap = table.Paused{Reason: m.Gap.Text()}
		j.complain(progress.Paused, j.gap)
	}
}

// Resumed is a table that is no longer paused, with the break at which it may lack changes.
type Resumed struct{ Table, Reason string }

// Resume lets a table, or all of a source's, go on although changes may be missing. It returns those that were paused for that.
func (p Pipeline) Resume(ctx context.Context, name string) (resumed []Resumed, _ error) {
	err := p.amendTables(ctx, name, func(_ *Source, t *table.Table) error {
		reason, err := t.Resume(ctx)
		if err == nil && reason != "" {
			resumed = append(resumed, Resumed{t.String(), reason})
		}
		return err
	})
	return resumed, err
}

// AwaitSnapshot pauses a table, or all of a source's, until its connector has sent a snapshot, which then replaces its rows.
func (p Pipeline) AwaitSnapshot(ctx context.Context, name string) (paused []string, _ error) {
	err := p.amendTables(ctx, name, func(s *Source, t *table.Table) error {
		if s.isPostgres() {
			return errors.New("it has no connector, since Gale reads its database")
		}
		err := t.AwaitSnapshot(ctx)
		if err == nil {
			paused = append(paused, t.String())
		}
		return err
	})
	return paused, err
}

// amendTables has a running pipeline heed what a command does to the tables that a name stands for.
func (p *Pipeline) amendTables(ctx context.Context, name string, amend func(*Source, *table.Table) error) error {
	l, release, err := p.readLake(ctx)
	if err != nil {
		return err
	}
	defer release()
	specs, err := p.findAll(ctx, l, name)
	if err != nil {
		return err
	}
	for _, spec := range specs {
		source := &p.Sources[slices.IndexFunc(p.Sources, func(s Source) bool { return s.Name == spec.Source })]
		if err := amend(source, &table.Table{Spec: spec, Lake: l, NamesATable: source.namesATable}); err != nil {
			return fmt.Errorf("table %v: %w", spec.TableID, err)
		}
	}
	return l.Nudge(ctx, p.Name)
}

// findAll returns the tables of the source that has a name, or else the one table that has it.
func (p *Pipeline) findAll(ctx context.Context, l lake.Lake, name string) ([]table.Spec, error) {
	if !slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Name == name }) {
		spec, err := p.find(ctx, l, name)
		return []table.Spec{spec}, err
	}
	specs, err := p.specs(ctx, l)
	return slices.DeleteFunc(specs, func(spec table.Spec) bool { return spec.Source != name }), err
}
