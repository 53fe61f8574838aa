package cdc

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// TableStatus is how far a table has come, as the lake and the warehouses tell it.
type TableStatus struct {
	Source string `json:"source"`
	Pool   string `json:"pool"`
	// Table is _none for the messages that name no table.
	Table string `json:"table"`
	// State is the first that holds of: unlisted, if only events name it; paused; failing, if it has SourceErrors or WrongRows;
	// inactive, if its pool is deactivated; behind; quarantined, if its latest messages all were;
	// unloaded, if a warehouse is not current; and current.
	State string `json:"state"`
	// LagSeconds is how long the oldest raw message that is in no delta has waited.
	LagSeconds  float64   `json:"lag_seconds"`
	LatestEvent time.Time `json:"latest_event,omitzero"`
	// UnreadBytes is what the files of the table's source have beyond raw, if they can be seen from here.
	UnreadBytes int64 `json:"unread_bytes"`

	// Raw counts the raw folders. Of those with messages that are in no delta, some are Open and the rest Ready.
	Raw   int `json:"raw"`
	Open  int `json:"open"`
	Ready int `json:"ready"`
	// The Parquet files of those that are due are missing or behind.
	Deltas       int `json:"deltas"`
	DeltasDue    int `json:"deltas_due"`
	Snapshots    int `json:"snapshots"`
	SnapshotsDue int `json:"snapshots_due"`

	// Verified is when it was last compared with its source database, and is zero if it never was.
	Verified time.Time `json:"verified,omitzero"`
	// WrongRows differed then and are not repaired yet. RepairedRows counts those of all repairs.
	WrongRows    int64 `json:"wrong_rows,omitempty"`
	RepairedRows int64 `json:"repaired_rows,omitempty"`

	// Breaks are the latest in the positions of its changes.
	Breaks []Break `json:"breaks,omitempty"`

	Quarantined int `json:"quarantined"`
	// LastQuarantined is the place and the reason of the latest.
	LastQuarantined string   `json:"last_quarantined,omitempty"`
	Errors          []string `json:"errors"`
	// SourceErrors are what kept it from being read when its source was last tried, and SourceWarnings the rest that was wrong there.
	SourceErrors   []string `json:"source_errors,omitempty"`
	SourceWarnings []string `json:"source_warnings,omitempty"`
	// Warehouses are those that take it.
	Warehouses []LoadStatus `json:"warehouses,omitempty"`
}

// Status returns that of each listed table, and of any other of which the lake has messages. The pipeline need not be running.
func (p Pipeline) Status(ctx context.Context) (all []TableStatus, err error) {
	if p, err = p.completed(); err != nil {
		return nil, err
	}
	l, release, err := p.openLake()
	if err != nil {
		return nil, err
	}
	defer release()
	if err := l.CheckVersion(ctx); err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return nil, err
	}
	lakes := map[lake.TableID]folded{}
	for i := range p.Sources {
		s := &survey{Pipeline: &p, source: &p.Sources[i], lake: l, now: time.Now(), tables: map[string]*TableStatus{}, folded: lakes}
		if err := s.take(ctx); err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(s.tables)) {
			all = append(all, *s.tables[name])
		}
	}
	p.askWarehouses(ctx, all, lakes)
	for i, t := range all {
		if slices.ContainsFunc(t.Warehouses, func(l LoadStatus) bool { return l.State != progress.Current }) {
			all[i].State = progress.Worst(t.State, progress.Unloaded)
		}
	}
	return all, nil
}
