package lake

import (
	"context"
	"time"
)

// Verification is what the comparisons of a table with its source database have found.
type Verification struct {
	// Verified is when a comparison last gave a result, and is zero if none has. Rows counts the source's rows then.
	Verified time.Time `json:"verified,omitzero"`
	Rows     int64     `json:"rows"`
	// Wrong counts the keys that differed and have not been repaired since.
	Wrong int64 `json:"wrong"`
	// Lineage and Truncate are those of the table that was compared. Once either has changed, its rows are all new.
	Lineage  string `json:"lineage,omitempty"`
	Truncate string `json:"truncate,omitempty"`
	// Repaired counts the keys of all repairs so far.
	Repaired int64 `json:"repaired"`
}

type verificationRecord struct {
	Version int `json:"version"`
	Verification
}

func (id TableID) verificationKey() string {
	return sourceRecords(id.Source) + "verified/" + tablePrefix + escape(id.Table) + ".json"
}

// Verification returns that of a table, which is zero if it has never been compared.
func (l Lake) Verification(ctx context.Context, id TableID) (Verification, error) {
	var record verificationRecord
	err := l.getJSON(ctx, id.verificationKey(), &record)
	return record.Verification, orAbsent(err)
}

// SaveVerification replaces it.
func (l Lake) SaveVerification(ctx context.Context, id TableID, v Verification) error {
	return l.putJSON(ctx, id.verificationKey(), verificationRecord{Version, v})
}
