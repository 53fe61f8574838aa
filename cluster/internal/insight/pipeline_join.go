package insight

import (
	"slices"

	"github.com/gale-stream/gale/topology/cdc/progress"
)

// This file makes one entry of those that a topology's tasks have for a source or a table.

type tableKey struct {
	progress.Place
	table string
}

func joinSources(reports []*progress.Report) (sources []progress.Source) {
	places := map[progress.Place]int{}
	for _, r := range reports {
		for _, s := range r.Sources {
			if i, seen := places[s.Place]; seen {
				addReader(&sources[i], &s)
			} else {
				places[s.Place], sources = len(sources), append(sources, s)
			}
		}
	}
	return sources
}

func addReader(to, s *progress.Source) {
	to.State = progress.Worst(to.State, s.State)
	to.Version, to.RetainedWALBytes = min(to.Version, s.Version), max(to.RetainedWALBytes, s.RetainedWALBytes)
	to.StoredBytes, to.PendingBytes, to.Lag = to.StoredBytes+s.StoredBytes, to.PendingBytes+s.PendingBytes, to.Lag+s.Lag
	to.Snapshots = slices.Concat(to.Snapshots, s.Snapshots)
	to.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(to.Warnings, s.Warnings))))
	if to.Errors += s.Errors; s.LastErrorAt.After(to.LastErrorAt) {
		to.LastError, to.LastErrorAt = s.LastError, s.LastErrorAt
	}
}

func joinTables(reports []*progress.Report) []progress.Table {
	most := 0
	for _, r := range reports {
		most += len(r.Tables)
	}
	tables, places := make([]progress.Table, 0, most), make(map[tableKey]int, most)
	for _, r := range reports {
		for _, t := range r.Tables {
			key := tableKey{t.Place, t.Table}
			i, seen := places[key]
			if !seen {
				i, places[key] = len(tables), len(tables)
				tables = append(tables, progress.Table{Place: t.Place, Table: t.Table, State: progress.Unlisted})
			}
			quarantined := tables[i].QuarantinedTotal + t.QuarantinedTotal
			if t.State != "" {
				tables[i] = t
			}
			tables[i].QuarantinedTotal = quarantined
			for k := range t.Loads {
				t.Loads[k].FreshnessSeconds = max(t.Loads[k].FreshnessSeconds, t.FreshnessSeconds)
			}
		}
	}
	// What raw has counted of a table that is not listed may since have left the quarantine.
	return slices.DeleteFunc(tables, func(t progress.Table) bool {
		return t.State == progress.Unlisted && t.Quarantined == 0 && len(t.Problems) == 0
	})
}

// applyEffects lets no table be better than its source allows.
func (s *Standing) applyEffects(reports []*progress.Report) {
	effects := map[tableKey]progress.Effect{}
	for _, r := range reports {
		for _, e := range r.Effects {
			key := tableKey{e.Place, e.Table}
			effects[key] = progress.Effect{
				State: progress.Worst(effects[key].State, e.State), Problems: slices.Concat(effects[key].Problems, e.Problems),
			}
		}
	}
	s.addAwaited(effects)
	heard := map[progress.Place]bool{}
	for i := range s.Sources {
		heard[s.Sources[i].Place] = s.Sources[i].State != progress.Unknown
	}
	for i := range s.Tables {
		t := &s.Tables[i]
		if t.State == progress.Unlisted || t.State == progress.Unknown {
			continue
		}
		all, own := effects[tableKey{t.Place, ""}], effects[tableKey{t.Place, t.Table}]
		t.State, t.Problems = progress.Worst(t.State, all.State, own.State), slices.Concat(t.Problems, own.Problems)
		if all.State == progress.Failing { // the source has the errors, which are not repeated for each of its tables
			t.Problems = append(t.Problems, "its source is failing")
		}
		if !heard[t.Place] {
			t.State = progress.Worst(t.State, progress.Unknown)
		}
	}
	s.Tables = slices.DeleteFunc(s.Tables, func(t progress.Table) bool {
		return effects[tableKey{t.Place, t.Table}].State == progress.Removed
	})
}

// addAwaited adds the tables that only their source knows, because a pattern has taken them and none of their rows has come.
func (s *Standing) addAwaited(effects map[tableKey]progress.Effect) {
	known := make(map[tableKey]bool, len(s.Tables))
	for i := range s.Tables {
		known[tableKey{s.Tables[i].Place, s.Tables[i].Table}] = true
	}
	for key, e := range effects {
		if key.table != "" && !known[key] && (e.State == progress.Behind || e.State == progress.Failing) {
			s.Tables = append(s.Tables, progress.Table{Place: key.Place, Table: key.table, State: e.State})
		}
	}
}

// keepUnheard adds what the tasks that are now silent had, so that nothing vanishes with them.
func (s *Standing) keepUnheard(last *Standing) {
	sources, tables := map[progress.Place]bool{}, map[tableKey]bool{}
	for i := range s.Sources {
		sources[s.Sources[i].Place] = true
	}
	for _, source := range last.Sources {
		if source.State = progress.Unknown; !sources[source.Place] {
			s.Sources = append(s.Sources, source)
		}
	}
	for i := range s.Tables {
		tables[tableKey{s.Tables[i].Place, s.Tables[i].Table}] = true
	}
	for _, t := range last.Tables {
		switch {
		case tables[tableKey{t.Place, t.Table}]:
		case t.State == progress.Unlisted:
			s.Tables = append(s.Tables, t)
		default:
			s.Tables = append(s.Tables, unknown(t))
		}
	}
}

func unknown(t progress.Table) progress.Table {
	t.State, t.Loads = progress.Unknown, slices.Clone(t.Loads)
	for i := range t.Loads {
		t.Loads[i].State = progress.Unknown
	}
	return t
}
