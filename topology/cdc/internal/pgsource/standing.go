package pgsource

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// goneShownFor is how long a table that a pattern took is still shown once it is gone.
const goneShownFor = 7 * 24 * time.Hour

// Standing is what the lake says of the capture of a source's tables. It asks no database.
type Standing struct {
	record   record
	requests []lake.SnapshotRequest
}

// ReadStanding reads the requests first, since a reader deletes them only once its record has them.
func ReadStanding(ctx context.Context, l lake.Lake, source string) (s Standing, err error) {
	if s.requests, err = l.SnapshotRequests(ctx, source); err == nil {
		s.record, err = loadRecord(ctx, l, source)
	}
	return s, err
}

// Tables returns the names of those that the source has ever listed or captured.
func (s Standing) Tables() []string { return slices.Collect(maps.Keys(s.record.Tables)) }

// Effect returns the best state that a table can be in, with the reason for any other than current.
// Listed says that the file has the table by name. A table that has been gone for long is removed, and not shown.
func (s Standing) Effect(table string, listed bool) progress.Effect {
	effect := func(state string, reason ...string) progress.Effect {
		return progress.Effect{Table: table, State: state, Problems: reason}
	}
	t := s.record.Tables[table]
	switch {
	case t != nil && t.Absence != nil:
		f := t.Absence.finding(table, listed)
		if f.Level == Problem {
			return effect(progress.Failing, f.String())
		} else if time.Since(t.Absence.Gone) > goneShownFor {
			return effect(progress.Removed)
		}
		return effect(progress.Gone, f.Text)
	case s.record.Loss != nil:
		return effect(progress.Failing, "slot: it is lost, and changes may be missing: "+s.record.Loss.Reason)
	case t == nil || t.Shape.OID == 0:
		return effect(progress.Behind, "its snapshot is due")
	case len(t.rowFindings(table)) > 0:
		return effect(progress.Failing, t.rowFindings(table)[0].String())
	case t.Delayed:
		return effect(progress.Behind, "its changes wait for a count of its rows")
	case t.Snapshot != nil:
		return effect(progress.Behind, "its snapshot is not finished")
	case slices.ContainsFunc(s.requests, func(q lake.SnapshotRequest) bool {
		return q.Table == "" || q.Table == table
	}):
		return effect(progress.Behind, "its snapshot is requested")
	}
	return effect(progress.Current)
}

// effects names every table that is not current, for the report of a running pipeline.
// Of one that is failing, the warnings have the reason, unless there are too many.
func (r *Reader) effects(warned []lake.Warning) (effects []progress.Effect) {
	r.mu.Lock()
	defer r.mu.Unlock()
	standing := Standing{record: r.record}
	for name := range r.record.Tables {
		explained := slices.ContainsFunc(warned, func(w lake.Warning) bool { return w.Stops == name })
		effect := standing.Effect(name, slices.Contains(r.Tables, name))
		if effect.State != progress.Current && !explained && r.Takes(name) {
			effects = append(effects, effect)
		}
	}
	return effects
}
