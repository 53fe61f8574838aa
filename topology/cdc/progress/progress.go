// Package progress is what the tasks of a running pipeline say of its sources and tables, for the API, the UI and the metrics.
// It is apart from package cdc, so that a program without a pipeline links none of that.
package progress

import (
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/board"
)

// Report has the sources and tables that some tasks work on. Where several tasks share one, each has an entry for it.
type Report struct {
	Sources []Source `json:"sources"`
	Tables  []Table  `json:"tables"`
	// Effects are yet to be applied to the Tables.
	Effects []Effect `json:"effects,omitempty"`
	// Tasks counts those that have added to it.
	Tasks int `json:"tasks"`
}

// Collect returns what a topology's tasks in this process have to say, in no order.
func Collect(topology string) (r Report) {
	tasks := board.Collect(topology, &r)
	r.Tasks = tasks
	return r
}

// Place says where a source or a table runs.
type Place struct {
	Pipeline string `json:"pipeline"`
	Pool     string `json:"pool"`
	Source   string `json:"source"`
}

// Faults are the errors of something since its task began.
type Faults struct {
	Errors      int64     `json:"errors"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

// The states of a source.
const (
	Reading      = "reading"
	Snapshotting = "snapshotting"
	// Finished is that of a single run which has read all.
	Finished = "finished"
	// Removed says that a source which has left the pipeline has nothing left in its database.
	Removed = "removed"
)

// The states of a table, and of its load into a warehouse.
const (
	Current = "current"
	Behind  = "behind"
	Paused  = "paused"
)

// Further states of a table.
const (
	// Quarantined says that its latest messages were all quarantined, and none became a change.
	Quarantined = "quarantined"
	// Unloaded says that it is current in the lake and not in a warehouse.
	Unloaded = "unloaded"
	// Gone says that a pattern took it, and that its database no longer has a table of that name.
	Gone = "gone"
	// Unlisted is that of a table which has messages and no stages.
	Unlisted = "unlisted"
)

// Inactive is the state of a source, and of its tables, while its pool is deactivated.
const Inactive = "inactive"

// Unknown is the state of something whose task has stopped answering, or cannot tell yet.
const Unknown = "unknown"

// Failing is the state of a source, a table or a load that meets errors and keeps trying.
const Failing = "failing"

// Source is how the reading of one goes.
type Source struct {
	Place
	// Kind is files, kafka or postgres.
	Kind  string `json:"kind"`
	State string `json:"state"`
	// Version is that of the pipeline that its task has.
	Version int64 `json:"version"`
	// StoredBytes is what raw has taken of it, and PendingBytes what is on the way there.
	StoredBytes  int64 `json:"stored_bytes"`
	PendingBytes int64 `json:"pending_bytes"`
	// Lag is what is not read yet: Kafka's records, or bytes of PostgreSQL's log.
	Lag int64 `json:"lag"`
	// RetainedWALBytes is the log that PostgreSQL keeps for the source's slot.
	RetainedWALBytes int64      `json:"retained_wal_bytes,omitempty"`
	Snapshots        []Snapshot `json:"snapshots,omitempty"`
	// Warnings are what is wrong now, while reading goes on.
	Warnings []string `json:"warnings,omitempty"`
	Faults
}

// Snapshot is the reading of a whole table from its database, which has begun or waits for its turn.
type Snapshot struct {
	Table         string `json:"table"`
	Rows          int64  `json:"rows"`
	EstimatedRows int64  `json:"estimated_rows"`
}

// Table is how the stages of one go. The task that writes raw gives only QuarantinedTotal, and no State.
type Table struct {
	Place
	Table string `json:"table"`
	State string `json:"state,omitempty"`
	// FreshnessSeconds is how long the oldest change has waited that is in raw and in no delta.
	FreshnessSeconds float64   `json:"freshness_seconds"`
	LatestEvent      time.Time `json:"latest_event,omitzero"`
	// RawFolders wait for the delta stage, with RawBytes as far as those are known.
	RawFolders int   `json:"raw_folders"`
	RawBytes   int64 `json:"raw_bytes"`
	// DeltasDue and SnapshotsDue count the Parquet files that are missing or behind.
	DeltasDue    int `json:"deltas_due"`
	SnapshotsDue int `json:"snapshots_due"`
	// Verified is when it was last compared with its source database, and is zero if it never was.
	Verified time.Time `json:"verified,omitzero"`
	// WrongRows differed then and are not repaired yet, which makes it failing. RepairedRows counts those of all repairs.
	WrongRows    int64 `json:"wrong_rows,omitempty"`
	RepairedRows int64 `json:"repaired_rows,omitempty"`
	// Quarantined counts the messages that are in its quarantine now, and QuarantinedTotal those since the task began.
	Quarantined      int64 `json:"quarantined"`
	QuarantinedTotal int64 `json:"quarantined_total"`
	// LatestQuarantined has a few of them, the newest first.
	LatestQuarantined []QuarantinedEvent `json:"latest_quarantined,omitempty"`
	// Breaks are the latest in the positions of its changes, the oldest first.
	Breaks []Break `json:"breaks,omitempty"`
	// Problems are what is wrong with it now, such as why it is paused.
	Problems []string `json:"problems,omitempty"`
	Loads    []Load   `json:"loads,omitempty"`
	Faults
}

// Break is a place at which a source's positions did not go on from those before.
type Break struct {
	Found  time.Time `json:"found"`
	Reason string    `json:"reason"`
	// Outcome is continued, paused, read again or accepted.
	Outcome string `json:"outcome"`
}

// QuarantinedEvent is a message that went no further. It has none of the message's content.
type QuarantinedEvent struct {
	// Place is FILE:LINE, or TOPIC/PARTITION@OFFSET.
	Place  string `json:"place"`
	Reason string `json:"reason"`
}

// Load is how a table stands in one warehouse.
type Load struct {
	Warehouse string `json:"warehouse"`
	State     string `json:"state"`
	// FreshnessSeconds is how long ago the oldest change reached raw that is in a delta and not in the warehouse.
	FreshnessSeconds float64 `json:"freshness_seconds"`
	// Version is the latest of the deltas that it has, and DeltasDue counts those with later ones.
	Version   int64 `json:"version"`
	DeltasDue int   `json:"deltas_due"`
	Faults
}
