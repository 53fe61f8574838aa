package pgsource

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// record is what the lake has of a source. The server is never told of a position that the record does not have,
// so whatever else it says, such as that a snapshot is due, is stored before the log that led to it is given up.
type record struct {
	Version  int    `json:"version"`
	Pipeline string `json:"pipeline"`
	Pool     string `json:"pool"`
	Revision int64  `json:"revision"`
	// URL has no password.
	URL      string `json:"url"`
	Database string `json:"database"`
	System   string `json:"system"`
	names
	// Epoch rises with each new slot, since another server's positions may be lower.
	Epoch uint64 `json:"epoch"`
	// Confirmed is 0 until the slot is read. Raw has every transaction that was committed before it.
	Confirmed lsn                     `json:"confirmed"`
	Tables    map[string]*tableRecord `json:"tables"`
	// Keyless says of each table that has ever been captured whether it has the synthetic key in the lake.
	Keyless map[string]bool `json:"keyless,omitempty"`
	// Keys has that of each other table, by which a renamed column is recognized.
	Keys map[string]storedKey `json:"keys,omitempty"`
	lineage

	// generation is that of the reader which wrote it, and is 0 if there is none.
	generation int64
}

// NewestVersion is that of the record's format.
func (*record) NewestVersion() int { return 2 }

// tableRecord has an empty shape while the table's changes are not taken.
type tableRecord struct {
	Shape shape `json:"shape"`
	// Since is the first consistent point of its latest snapshot, and is 0 until that begins.
	Since    lsn       `json:"since"`
	Snapshot *snapshot `json:"snapshot,omitempty"`
	// Missing has digests of the keys whose rows are in the quarantine, and so not in the lake.
	Missing map[string]bool `json:"missing,omitempty"`
	// EqualKeys says that the source has had two rows with one key since then.
	EqualKeys bool `json:"equal_keys,omitempty"`
	// Delayed says that its changes have been held back for longer than maxDelay.
	Delayed bool `json:"delayed,omitempty"`
	// Lossy is only read. Version 1 has in it the columns in which it had left a value null.
	Lossy []string `json:"lossy,omitempty"`
	// EmptyAt has where the log was when each new partition was found empty. Any earlier rows of it have vanished.
	EmptyAt map[uint32]lsn `json:"empty_at,omitempty"`
	Absence *absence       `json:"absence,omitempty"`
}

// snapshot is one that is not finished.
type snapshot struct {
	// Stored is how far raw has it.
	Stored cursor `json:"stored"`
	// Replaces says that the lake may have rows from before, which a truncate at the end removes.
	Replaces bool `json:"replaces"`

	sent cursor
	// closing says that all is sent, the truncate too.
	closing  bool
	failure  error
	failures int
}

type cursor struct {
	// After is the last key, as PostgreSQL writes it. AfterBytes has it instead, in the database's encoding, if it is not ASCII.
	After      []string `json:"after,omitempty"`
	AfterBytes [][]byte `json:"after_bytes,omitempty"`
	Rows       int64    `json:"rows"`
	// Millis is the server's time at the last rows, and Ended says that there are no more.
	Millis int64 `json:"millis"`
	Ended  bool  `json:"ended"`
}

// isGarbled says that its key may have had bytes which JSON has replaced, so that going on from there could skip rows.
func (c cursor) isGarbled() bool {
	return !c.Ended && strings.Contains(strings.Join(c.After, ""), "\uFFFD")
}

func (t *tableRecord) readAgain() {
	t.Since, t.Snapshot = 0, &snapshot{Replaces: true}
	t.Missing, t.EqualKeys, t.Lossy = nil, false, nil
}

func loadRecord(ctx context.Context, l lake.Lake, source string) (r record, err error) {
	if r.generation, err = l.SlotRecord(ctx, source, &r); r.Tables == nil {
		r.Tables = map[string]*tableRecord{}
	}
	if r.Keyless == nil {
		r.Keyless = map[string]bool{}
	}
	for name, t := range r.Tables {
		if r.Version == 1 { // which captured only tables with keys
			r.Keyless[name] = false
		}
		switch {
		case t == nil:
			delete(r.Tables, name)
		case len(t.Lossy) > 0:
			t.readAgain()
		case t.Snapshot != nil && !t.Snapshot.Stored.isGarbled():
			t.Snapshot.sent = t.Snapshot.Stored
		}
	}
	return r, err
}

// claim stores the record as the next generation, after which a reader that was thought dead writes in vain.
func (r *record) claim(ctx context.Context, l lake.Lake, source string) error {
	r.Version, r.generation = r.NewestVersion(), r.generation+1
	for _, t := range r.Tables {
		t.Delayed = false // a new reader holds nothing back yet
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return l.ClaimSlot(ctx, r.Pipeline, source, r.generation, data)
}
