package pgsource

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// maxWarnings bounds those that are shown of a source.
const maxWarnings = 20

// view is what the last look found.
type view struct {
	slot     slot
	findings []Finding
	// warned has the warnings that are in the log.
	warned []lake.Warning
}

// show tells how the source stands, and returns what keeps tables from being read.
func (r *Reader) show() (problems []string) {
	r.showing.Lock()
	defer r.showing.Unlock()
	findings, snapshots, s, lag := r.gather()
	var warnings []lake.Warning
	for _, f := range findings {
		if f.Level == Problem {
			problems = append(problems, f.String())
		}
		w := lake.Warning{Text: f.String(), Stops: f.stops}
		if warnings = append(warnings, w); !slices.Contains(r.warned, w) {
			r.task.Warn(w.Text, "source", r.Source)
		}
	}
	if r.warned = warnings; len(warnings) > maxWarnings {
		warnings = append(slices.Clone(warnings[:maxWarnings]), lake.Warning{Text: fmt.Sprintf("gale cdc check has %d more", len(warnings)-maxWarnings)})
	}
	r.task.SetLag(lag)
	r.out.Affect(r.effects(warnings))
	r.out.Warn(warnings)
	r.out.Note(func(shown *progress.Source) {
		shown.Snapshots, shown.RetainedWALBytes = snapshots, s.retained
		if shown.State == progress.Reading && len(snapshots) > 0 {
			shown.State = progress.Snapshotting
		} else if shown.State == progress.Snapshotting && len(snapshots) == 0 {
			shown.State = progress.Reading
		}
	})
	return problems
}

// gather returns the findings that are not fine, the worst first.
func (r *Reader) gather() (findings []Finding, snapshots []progress.Snapshot, _ slot, lag int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.judgeRetention(r.slot); f != nil {
		findings = append(findings, f.about("slot", Warning))
	}
	findings = append(findings, r.view.findings...)
	for _, name := range slices.Sorted(maps.Keys(r.record.Tables)) {
		stored := r.record.Tables[name]
		findings = append(findings, stored.rowFindings(name)...)
		if s, t := stored.Snapshot, (*r.tables.Load())[stored.Shape.OID]; s != nil && t != nil && !s.closing {
			if snapshots = append(snapshots, progress.Snapshot{Table: name, Rows: s.sent.Rows, EstimatedRows: t.estimatedRows()}); s.failure != nil {
				findings = append(findings, mend("", "its snapshot has failed: %v", s.failure).about("table "+name, Problem).stopping(name))
			}
		}
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Level == Fine })
	slices.SortStableFunc(findings, func(a, b Finding) int { return int(b.Level - a.Level) })
	return findings, snapshots, r.slot, int64(max(r.slot.end, r.received) - r.received)
}

func (t *table) estimatedRows() int64 {
	rows := t.Rows
	if t.Kind == "p" {
		rows = 0
	}
	for _, p := range t.partitions {
		rows += p.Rows
	}
	return int64(rows)
}
