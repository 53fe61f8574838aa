package cdc

import (
	"context"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// readCapture returns what a PostgreSQL source's record means for its tables, by their names.
// It is read before the tables, so that the rows of a snapshot which it has as finished are seen in raw.
func (s *survey) readCapture(ctx context.Context) (map[string]progress.Effect, error) {
	if !s.source.isPostgres() {
		return nil, nil
	}
	standing, err := pgsource.ReadStanding(ctx, s.lake, s.source.Name)
	if err != nil {
		return nil, err
	}
	tables, err := s.source.tablesIn(ctx, s.lake)
	names := standing.Tables()
	for _, t := range tables {
		names = append(names, t.Name)
	}
	effects := map[string]progress.Effect{}
	for _, name := range names {
		if _, entry := s.source.entry(name); entry != "" {
			effects[name] = standing.Effect(name, entry == name)
		}
	}
	return effects, err
}

// selectCaptured adds the tables whose first rows are yet to come, and leaves out those that have been gone for long.
func (s *survey) selectCaptured(effects map[string]progress.Effect) {
	for name, effect := range effects {
		_, inLake := s.listed[name]
		switch {
		case effect.State == progress.Removed:
			delete(s.tables, name)
		case !inLake && effect.State != progress.Current && effect.State != progress.Gone:
			s.listed[s.table(name).Table] = manifestFacts{}
		}
	}
}

// applyCapture adds no error to a table that has one from the source's health, which says the same or more.
func (s *survey) applyCapture(effects map[string]progress.Effect) {
	for name, t := range s.tables {
		effect := effects[name]
		t.State = progress.Worst(t.State, effect.State)
		if effect.State != progress.Failing {
			t.Errors = append(t.Errors, effect.Problems...)
		} else if len(t.SourceErrors) == 0 {
			t.SourceErrors = slices.Clone(effect.Problems)
		}
	}
}
