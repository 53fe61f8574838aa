package cdc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

func (j *job) note(change func(*progress.Table)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.shown)
}

// complain gives the table a state that lasts until a step succeeds.
func (j *job) complain(state string, err error) {
	j.note(func(shown *progress.Table) {
		noteFault(&shown.Faults, err)
		shown.State = state
	})
	j.task.Report(fmt.Errorf("table %v: %w", j.TableID, err))
}

// noteManifest follows a step that may have changed it.
func (j *job) noteManifest(ctx context.Context) error {
	m, err := j.Lake.Manifest(ctx, j.TableID)
	if err != nil {
		if paused, other := orPaused(m, err); other == nil {
			j.note(func(*progress.Table) { j.facts = new(factsIn(&paused)) })
		}
		err = j.absorb(ctx, err)
		j.unnoted = err != nil
		return err
	}
	j.unnoted = false
	j.noteGap(&m)
	var since time.Time
	for _, w := range j.folding {
		since = earlier(since, w.first)
	}
	for _, u := range j.uploads {
		u.follow(foldedIn(&m), since)
	}
	deltas, snapshots := j.Backlog(&m, time.Now())
	j.note(func(shown *progress.Table) {
		shown.LatestEvent, shown.DeltasDue, shown.SnapshotsDue = m.LatestEvent, deltas, snapshots
		j.mark, j.facts = table.MarkOf(&m), new(factsIn(&m))
		shown.Breaks = nil
		for _, b := range breaksOf(&m, j.sourceBreaks) {
			shown.Breaks = append(shown.Breaks, progress.Break(b))
		}
	})
	return nil
}

// readBreaks finds those that leave the manifest as it is, because no change is missing at them.
func (j *job) readBreaks(ctx context.Context) error {
	breaks, err := j.SourceBreaks(ctx)
	if err != nil {
		return j.absorb(ctx, err)
	}
	j.unnoted = j.unnoted || len(breaks) != len(j.sourceBreaks)
	j.sourceBreaks = breaks
	return nil
}

func (j *job) report(now time.Time, quarantine tableQuarantine) progress.Table {
	j.mu.Lock()
	defer j.mu.Unlock()
	t := j.shown
	t.Table = j.TableID.Table
	for _, folders := range []map[int64]writes{j.pending, j.folding} {
		for _, w := range folders {
			t.RawFolders, t.RawBytes, t.FreshnessSeconds = t.RawFolders+1, t.RawBytes+w.bytes, max(t.FreshnessSeconds, now.Sub(w.first).Seconds())
		}
	}
	for _, u := range j.uploads {
		t.Loads = append(t.Loads, u.report(now))
	}
	j.reportVerification(&t)
	t.Quarantined, t.LatestQuarantined = quarantine.messages, quarantine.latest
	facts := tableFacts{quarantine: quarantine, wrongRows: t.WrongRows}
	facts.behind = j.facts == nil || t.RawFolders+t.DeltasDue+t.SnapshotsDue > 0
	if j.facts != nil {
		facts.manifestFacts = *j.facts
	}
	state, problems := facts.judge()
	t.State, t.Problems = progress.Worst(t.State, state), problems
	if slices.ContainsFunc(t.Loads, func(l progress.Load) bool { return l.State != progress.Current }) {
		t.State = progress.Worst(t.State, progress.Unloaded)
	}
	return t
}
