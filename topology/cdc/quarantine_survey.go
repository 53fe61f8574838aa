package cdc

import (
	"context"
	"errors"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// tableQuarantine is what a table has in the quarantine.
type tableQuarantine struct {
	messages int64
	// latest has the newest message first.
	latest  []progress.QuarantinedEvent
	damaged []string
	// listed is also true of a table that a pattern matches and whose messages never got past raw.
	listed bool
	// noChange says that no message of the table has become a change: ever, or since a single run quarantined some.
	noChange bool
	// noChangeInSource says the same of its whole source, which has quarantined messages of no known table.
	noChangeInSource bool
}

// sourceQuarantine is what a source has in the quarantine.
type sourceQuarantine struct {
	tables   map[string]tableQuarantine
	noChange bool
}

func (q sourceQuarantine) of(table string) tableQuarantine {
	t := q.tables[table]
	t.noChangeInSource = q.noChange
	return t
}

// quarantineSurvey reads a source's quarantine for the status, for the UI and for the exit status of a single run.
// When it is taken again, it reads only what has changed.
type quarantineSurvey struct {
	lake lake.Lake
	// saves lets it store the counts of large quarantines in the lake.
	saves bool
	// wants, if set, limits it to some tables.
	wants func(lake.TableID) bool

	counters map[string]*quarantineCounter
	// changed has the tables that are known to have had a change, which stays true.
	changed map[string]bool
}

// take is given a listing of the source's files.
func (q *quarantineSurvey) take(ctx context.Context, s *Source, files []lake.QuarantineFile) (sourceQuarantine, error) {
	byTable := map[string][]lake.QuarantineFile{}
	for _, f := range files {
		byTable[f.Table] = append(byTable[f.Table], f)
	}
	for name := range q.counters {
		if byTable[name] == nil {
			delete(q.counters, name)
		}
	}
	found := sourceQuarantine{tables: map[string]tableQuarantine{}}
	if len(files) == 0 {
		return found, nil
	}
	if q.counters == nil {
		q.counters, q.changed = map[string]*quarantineCounter{}, map[string]bool{}
	}
	marked, err := q.lake.Unchanged(ctx, s.Name)
	if err != nil {
		return found, err
	}
	for name, files := range byTable {
		if q.wants != nil && !q.wants(files[0].TableID) {
			continue
		}
		if err := q.takeTable(ctx, s, files, marked[name], found.tables); err != nil {
			return found, err
		}
	}
	if nameless := byTable[lake.NoTable]; nameless != nil {
		found.noChange, err = q.sourceHasNoChange(ctx, s, nameless, marked[lake.NoTable])
	}
	return found, err
}

func (q *quarantineSurvey) takeTable(
	ctx context.Context, s *Source, files []lake.QuarantineFile, marked bool, into map[string]tableQuarantine,
) error {
	id := files[0].TableID
	c, err := q.count(ctx, files)
	if err != nil || c.isEmpty() {
		return err
	}
	t := tableQuarantine{messages: c.Messages, latest: c.latest, damaged: c.Damaged}
	_, t.listed = s.table(id.Table)
	if t.listed {
		changed, err := q.hasChanged(ctx, id)
		if err != nil {
			return err
		}
		t.noChange = marked || !changed
	}
	into[id.Table] = t
	return nil
}

func (q *quarantineSurvey) count(ctx context.Context, files []lake.QuarantineFile) (*quarantineCounter, error) {
	name := files[0].Table
	if q.counters[name] == nil {
		q.counters[name] = &quarantineCounter{}
	}
	return q.counters[name], q.counters[name].update(ctx, q.lake, files, q.saves)
}

// sourceHasNoChange is given the files of the messages that name no table, and so may be of any.
func (q *quarantineSurvey) sourceHasNoChange(
	ctx context.Context, s *Source, nameless []lake.QuarantineFile, marked bool,
) (bool, error) {
	if !marked {
		changed, err := q.anyHasChanged(ctx, s)
		if err != nil || changed {
			return false, err
		}
	}
	c, err := q.count(ctx, nameless)
	return !c.isEmpty(), err
}

func (q *quarantineSurvey) anyHasChanged(ctx context.Context, s *Source) (bool, error) {
	if len(q.changed) > 0 {
		return true, nil
	}
	tables, err := s.tablesIn(ctx, q.lake)
	changed := false
	for i := 0; i < len(tables) && err == nil && !changed; i++ {
		changed, err = q.hasChanged(ctx, lake.TableID{Source: s.Name, Table: tables[i].Name})
	}
	return changed, err
}

// hasChanged reports whether a row of a table has ever been set or deleted.
func (q *quarantineSurvey) hasChanged(ctx context.Context, id lake.TableID) (bool, error) {
	if q.changed[id.Table] {
		return true, nil
	}
	m, err := q.lake.Manifest(ctx, id)
	if errors.Is(err, lake.ErrDamaged) { // the table is paused, which says more
		return true, nil
	}
	if err == nil && len(m.Highest) > 0 {
		q.changed[id.Table] = true
	}
	return q.changed[id.Table], err
}

// surveyQuarantine takes a survey once.
func surveyQuarantine(ctx context.Context, l lake.Lake, s *Source, saves bool) (sourceQuarantine, error) {
	files, err := l.QuarantineFiles(ctx, s.Name)
	if err != nil {
		return sourceQuarantine{}, err
	}
	return (&quarantineSurvey{lake: l, saves: saves}).take(ctx, s, files)
}
