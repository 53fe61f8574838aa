package table

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// span is a stretch of deltas, with the snapshot before it and the one after.
type span struct {
	// base is an index of the snapshots, or -1 at the table's beginning.
	base   int
	deltas []plannedDelta
	// at is the time of the snapshot after the span, and zero if none is due. version is what that should have.
	at      time.Time
	version int64
	stale   bool
}

// plannedDelta is an index of the deltas, with the version that its file should have.
type plannedDelta struct {
	index   int
	version int64
	stale   bool
}

func (s *span) hasWork() bool {
	return s.stale || slices.ContainsFunc(s.deltas, func(d plannedDelta) bool { return d.stale })
}

// boundary returns the time of the first snapshot that has a delta in it.
func (s *Spec) boundary(d lake.Delta) time.Time {
	period := s.Interval * time.Duration(s.SnapshotEvery)
	return lake.Floor(d.End.Add(period-time.Second), period)
}

// plan divides a table into spans, and marks the files whose inputs have changed since they were made.
func (s *Spec) plan(m *lake.Manifest, now time.Time) (spans []span) {
	var times []time.Time
	for _, snapshot := range m.Snapshots {
		times = append(times, snapshot.At)
	}
	for _, d := range m.Deltas {
		if at := s.boundary(d); !at.After(now) && d.End.After(m.Floor) {
			times = append(times, at)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	times = slices.CompactFunc(times, time.Time.Equal)
	floor := m.Floor
	if extra := len(times) - s.KeepSnapshots; s.KeepSnapshots > 0 && extra > 0 { // what retention would remove at once is not made
		floor = times[extra]
		times = slices.DeleteFunc(times, func(at time.Time) bool { return at.Before(floor) && snapshotAt(m, at) < 0 })
	}

	var version int64
	next, base := 0, -1
	for _, at := range append(times, time.Time{}) {
		current := span{base: base, at: at}
		own := snapshotAt(m, at)
		if own >= 0 && at.Equal(m.Floor) { // what came before it is gone, so late deltas are merged into it
			current.base, version = own, m.Snapshots[own].Version
		}
		for ; next < len(m.Deltas) && (at.IsZero() || !m.Deltas[next].End.After(at)); next++ {
			d := &m.Deltas[next]
			version = max(version, d.Version)
			current.deltas = append(current.deltas, plannedDelta{next, version, d.End.After(floor) && !isCurrent(d.File, version, m)})
		}
		current.version, current.stale = version, !at.IsZero() && (own < 0 || !isCurrent(m.Snapshots[own].File, version, m))
		spans, base = append(spans, current), own
	}
	return spans
}

func snapshotAt(m *lake.Manifest, at time.Time) int {
	if i, found := slices.BinarySearchFunc(m.Snapshots, at, func(s lake.Snapshot, at time.Time) int { return s.At.Compare(at) }); found {
		return i
	}
	return -1
}

func isCurrent(f lake.File, version int64, m *lake.Manifest) bool {
	return f.Version == version && f.Edition == fileEdition(m)
}

// Backlog counts the deltas and snapshots whose Parquet files are missing or behind.
func (s *Spec) Backlog(m *lake.Manifest, now time.Time) (deltas, snapshots int) {
	for _, span := range s.plan(m, now) {
		for _, d := range span.deltas {
			if d.stale {
				deltas++
			}
		}
		if span.stale {
			snapshots++
		}
	}
	return deltas, snapshots
}
