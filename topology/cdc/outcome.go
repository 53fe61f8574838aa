package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// namedInOutcome bounds the tables that the error of a single run names.
const namedInOutcome = 10

// outcome is what has become of the messages that the tasks of this process took, by source and table.
type outcome struct {
	mu      sync.Mutex
	sources map[string]map[string]tableOutcome
}

type tableOutcome struct{ quarantined, changed bool }

func (o *outcome) note(id lake.TableID, more tableOutcome) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sources == nil {
		o.sources = map[string]map[string]tableOutcome{}
	}
	if o.sources[id.Source] == nil {
		o.sources[id.Source] = map[string]tableOutcome{}
	}
	t := o.sources[id.Source][id.Table]
	o.sources[id.Source][id.Table] = tableOutcome{t.quarantined || more.quarantined, t.changed || more.changed}
}

// unchanged returns the tables of a source whose messages were quarantined while none became a change.
// Those that are not listed count only if no table of the source has changed.
func (o *outcome) unchanged(s *Source) (tables []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	anyChanged := false
	for _, t := range o.sources[s.Name] {
		anyChanged = anyChanged || t.changed
	}
	for name, t := range o.sources[s.Name] {
		_, listed := s.table(name)
		if t.quarantined && !t.changed && (listed || !anyChanged) {
			tables = append(tables, name)
		}
	}
	return tables
}

// Conclude is called when a run with [Pipeline.Once] has finished. It returns an error if the run quarantined
// messages of a table, or of a source, and none became a change. It records that in the lake, so that the status
// and later runs say the same until a change comes or the quarantine is emptied.
func (l *Live) Conclude(ctx context.Context) error {
	p := l.current()
	store, release, err := p.openLake()
	if err != nil {
		return err
	}
	defer release()
	var failures []error
	for i := range p.Sources {
		s := &p.Sources[i]
		if p.OnlyPool != "" && s.Pool != p.OnlyPool {
			continue
		}
		found, err := concludeSource(ctx, store, s, l.outcome.unchanged(s))
		if err != nil {
			return fmt.Errorf("source %s: %w", s.Name, err)
		}
		failures = append(failures, found...)
	}
	if len(failures) == 0 {
		return nil
	}
	if more := len(failures) - namedInOutcome; more > 0 {
		failures = append(failures[:namedInOutcome], fmt.Errorf("further tables like these: %d", more))
	}
	advice := errors.New("gale cdc quarantine lists the messages; " +
		"mend the cause and run gale cdc replay, or delete their lines")
	return errors.Join(append(failures, advice)...)
}

func concludeSource(ctx context.Context, l lake.Lake, s *Source, unchanged []string) (failures []error, _ error) {
	for _, name := range unchanged {
		if err := l.MarkUnchanged(ctx, lake.TableID{Source: s.Name, Table: name}); err != nil {
			return nil, err
		}
	}
	q, err := surveyQuarantine(ctx, l, s, true)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(q.tables)) {
		t, subject := q.tables[name], "table "+s.Name+"."+name
		if name == lake.NoTable {
			t.noChange, subject = q.noChange, "source "+s.Name
		}
		if !t.noChange && !slices.Contains(unchanged, name) {
			continue
		}
		failure := fmt.Errorf("%s: %s", subject, noChangeInTable)
		if len(t.latest) > 0 {
			failure = fmt.Errorf("%w; the last is %s: %s", failure, t.latest[0].Place, t.latest[0].Reason)
		}
		failures = append(failures, failure)
	}
	return failures, nil
}

// foldAndNote folds, and after the job's first change removes the lake's record that there has been none.
func (j *job) foldAndNote(ctx context.Context, ready func(start time.Time) bool) error {
	err := j.Fold(ctx, ready)
	if !j.Changed || j.changeNoted {
		return err
	}
	j.outcome.note(j.TableID, tableOutcome{changed: true})
	clearErr := j.Lake.ClearUnchanged(ctx, j.TableID)
	j.changeNoted = clearErr == nil
	return cmp.Or(err, clearErr)
}
