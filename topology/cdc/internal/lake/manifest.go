package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
)

// Manifest is the coordinator's record of a table. Each change is a new one with the next Sequence.
type Manifest struct {
	Version  int   `json:"version"`
	Sequence int64 `json:"sequence"`
	// Lineage is drawn for the first, so that the sequences of a lake that was begun anew are not taken for the old ones.
	Lineage string   `json:"lineage"`
	Key     []string `json:"key"`
	// Columns only grows, since stored rows refer to it by index.
	Columns []Column `json:"columns"`
	// Edition rises when something other than their inputs changes what the Parquet files should have.
	Edition   int            `json:"edition"`
	Beginning fold.Beginning `json:"beginning"`
	// Deltas are in the order of their ends, and Snapshots in that of their times.
	Deltas    []Delta    `json:"deltas"`
	Snapshots []Snapshot `json:"snapshots"`
	// Floor is the time of the oldest snapshot, once retention has removed what came before it.
	Floor time.Time `json:"floor,omitzero"`
	// Expired is the highest version of any delta that retention has removed.
	Expired int64 `json:"expired,omitempty"`
	// Journal has all changes with versions above JournalAfter, the oldest first.
	Journal      []Entry `json:"journal,omitempty"`
	JournalAfter int64   `json:"journal_after"`
	// Highest is the rank of the latest change.
	Highest     fold.Rank `json:"highest,omitempty"`
	LatestEvent time.Time `json:"latest_event,omitzero"`
	// Flat says that the table has had flattened rows.
	Flat bool `json:"flat,omitempty"`
	// Tombstone is the arrival of the last.
	Tombstone []byte `json:"tombstone,omitempty"`
	// Paused says why the table goes no further. It is the text of Gap, unless its batches are not even folded.
	Paused string `json:"paused,omitempty"`
	Continuity
}

// ManifestVersion added the [Continuity].
const ManifestVersion = 2

// NewestVersion lets a manifest of any version up to it be read.
func (*Manifest) NewestVersion() int { return ManifestVersion }

// State is a set of folded changes. Its keys only ever grow in number, except by a truncate.
type State struct {
	Run      Run       `json:"run"`
	Truncate fold.Rank `json:"truncate,omitempty"`
	// Version is the sequence of the last manifest that added changes to it.
	Version int64 `json:"version"`
}

// File says what a Parquet file was made from. It is zero until there is one.
type File struct {
	// Version is the highest of any delta up to the file's time.
	Version int64 `json:"version"`
	Edition int   `json:"edition"`
	Rows    int64 `json:"rows"`
	// Incomplete counts the rows with an unchanged value of which there is no earlier one.
	Incomplete int64  `json:"incomplete,omitempty"`
	Digest     string `json:"digest"`
}

// Delta has the changes of one interval.
type Delta struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	State
	File File `json:"file,omitzero"`
}

// Snapshot has all changes of the intervals that end by its time.
type Snapshot struct {
	At time.Time `json:"at"`
	State
	File File `json:"file,omitzero"`
}

// Entry has the changes that one fold added to one delta, so that a warehouse need not take the whole delta again.
type Entry struct {
	Run     Run       `json:"run"`
	Version int64     `json:"version"`
	Written time.Time `json:"written"`
	// Before is the highest rank that the table had until then.
	Before fold.Rank `json:"before,omitempty"`
	// Tombstone is the table's last until then.
	Tombstone []byte `json:"tombstone,omitempty"`
}

// Clone returns a copy that can be changed.
func (m Manifest) Clone() Manifest {
	m.Columns, m.Deltas, m.Snapshots = slices.Clone(m.Columns), slices.Clone(m.Deltas), slices.Clone(m.Snapshots)
	m.Journal, m.Continuity = slices.Clone(m.Journal), m.cloneContinuity()
	return m
}

// ErrSuperseded says that another writer has changed the table.
var ErrSuperseded = errors.New("another writer has changed the table meanwhile")

// maxChases bounds how often a reader follows a writer that keeps replacing the manifest.
const maxChases = 100

func (id TableID) logPrefix() string { return "_gale/tables/" + id.path() + "log/" }

func (id TableID) logKey(sequence int64) string {
	return fmt.Sprintf("%s%020d.json", id.logPrefix(), sequence)
}

func (l Lake) sequences(ctx context.Context, id TableID) (sequences []int64, _ error) {
	objects, err := l.List(ctx, id.logPrefix())
	for _, o := range objects {
		if n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimPrefix(o.Key, id.logPrefix()), ".json"), 10, 64); err == nil {
			sequences = append(sequences, n)
		}
	}
	return sequences, err
}

// Manifest returns a table's latest, which has the sequence 0 if there is none yet.
func (l Lake) Manifest(ctx context.Context, id TableID) (m Manifest, err error) {
	for range maxChases {
		var sequences []int64
		if sequences, err = l.sequences(ctx, id); err != nil || len(sequences) == 0 {
			return Manifest{Version: ManifestVersion}, err
		}
		if err = l.getJSON(ctx, id.logKey(slices.Max(sequences)), &m); !errors.Is(err, bucket.ErrNotFound) {
			break
		}
	}
	return m, err
}

// keptManifests is enough that a listing which runs beside a commit finds one.
const keptManifests = 3

// Commit stores a manifest, unless another writer has stored one with that sequence or a later one.
func (l Lake) Commit(ctx context.Context, id TableID, m Manifest) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if err := l.Create(ctx, id.logKey(m.Sequence), data); errors.Is(err, bucket.ErrExists) {
		return ErrSuperseded
	} else if err != nil {
		return err
	}
	// The name may have been free only because its manifest is long gone.
	sequences, err := l.sequences(ctx, id)
	if err == nil && slices.ContainsFunc(sequences, func(n int64) bool { return n > m.Sequence }) {
		return ErrSuperseded
	}
	for i := 0; i < len(sequences)-keptManifests && err == nil; i++ {
		err = l.Delete(ctx, id.logKey(sequences[i]))
	}
	return err
}
