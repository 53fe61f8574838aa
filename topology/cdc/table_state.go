package cdc

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// This file decides a table's state and problems. The status and a running pipeline gather their facts in different
// ways, and both judge them here, so that gale cdc status and the UI agree. A table's state is the worst of its own,
// of its source's effects, and of unloaded if a warehouse is not current.

const (
	noChangeInTable  = "its latest messages were all quarantined, and none became a change"
	noChangeInSource = "its source's latest messages name no table and were all quarantined, and none became a change"
)

// manifestFacts is what a table's manifest says of its state.
type manifestFacts struct {
	paused         string
	incompleteRows int64
}

func factsIn(m *lake.Manifest) manifestFacts {
	return manifestFacts{paused: m.Paused, incompleteRows: incompleteRows(m)}
}

// orPaused takes the error of reading a manifest, and makes one that is damaged pause its table.
func orPaused(m lake.Manifest, err error) (lake.Manifest, error) {
	if errors.Is(err, lake.ErrDamaged) {
		return lake.Manifest{Paused: err.Error()}, nil
	}
	return m, err
}

// tableFacts decide the state of a table, apart from its source and its warehouses.
type tableFacts struct {
	manifestFacts
	unlisted   bool
	quarantine tableQuarantine
	// behind says that raw folders or Parquet files wait.
	behind bool
	// wrongRows differed from the source when it was last verified.
	wrongRows int64
}

func (f tableFacts) judge() (state string, problems []string) {
	switch {
	case f.unlisted:
		state = progress.Unlisted
	case f.paused != "":
		state, problems = progress.Paused, []string{"paused: " + f.paused}
	case f.wrongRows > 0:
		state = progress.Failing
	case f.behind: // what waits may yet become a change
		state = progress.Behind
	case f.quarantine.noChange:
		state, problems = progress.Quarantined, []string{noChangeInTable}
	case f.quarantine.noChangeInSource:
		state, problems = progress.Quarantined, []string{noChangeInSource}
	default:
		state = progress.Current
	}
	if f.incompleteRows > 0 {
		problems = append(problems, incomplete(f.incompleteRows))
	}
	if f.wrongRows > 0 {
		problems = append(problems, wrongRowsError(f.wrongRows).Error())
	}
	return state, append(problems, f.quarantine.damaged...)
}

// effectsOf returns what a source's health, and the unread bytes of its files, mean for its tables.
func effectsOf(h lake.Health, unreadBytes int64) (effects []progress.Effect) {
	if len(h.Problems) > 0 {
		effects = append(effects, progress.Effect{State: progress.Failing, Problems: slices.Clone(h.Problems)})
	}
	for _, w := range h.Warnings {
		if w.Stops != "" {
			stopped := progress.Effect{Table: w.Stops, State: progress.Failing, Problems: []string{w.Text}}
			effects = append(effects, stopped)
		}
	}
	if h.Inactive {
		effects = append(effects, progress.Effect{State: progress.Inactive})
	}
	if unreadBytes > 0 {
		effects = append(effects, progress.Effect{State: progress.Behind})
	}
	return effects
}
