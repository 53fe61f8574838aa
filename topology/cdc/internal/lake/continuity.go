package lake

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lineage"
)

// Continuity is the part of a manifest that says where a table's positions came from, and whether any changes are missing.
type Continuity struct {
	// Histories has one for each database and schema. Only a table that merges has several.
	Histories []lineage.History `json:"histories,omitempty"`
	// Topics are those that its rows have come from. Refused says that it has refused rows of another schema.
	Topics  []string `json:"topics,omitempty"`
	Refused bool     `json:"refused,omitempty"`
	// Breaks are the latest that concerned it, and Heeded has the IDs of all of its source's that did.
	Breaks []TableBreak `json:"breaks,omitempty"`
	Heeded []string     `json:"heeded,omitempty"`
	Gap    *Gap         `json:"gap,omitempty"`
	// EarlyDDL has the schema changes that came before any row said which schema is the table's.
	EarlyDDL []DDL `json:"early_ddl,omitempty"`
	// Reading is the latest snapshot that a connector has sent of the whole table.
	Reading *Reading `json:"reading,omitempty"`
}

// DDL is a schema change that truncates a table, or if it has a Reason, gives it a gap.
type DDL struct {
	Database string    `json:"database,omitempty"`
	Schema   string    `json:"schema,omitempty"`
	Rank     fold.Rank `json:"rank"`
	Reason   string    `json:"reason,omitempty"`
}

// What became of a break.
const (
	// Continued says that no change was missing.
	Continued = "continued"
	// Open is that of one which keeps its table paused.
	Open      = "paused"
	ReadAgain = "read again"
	Accepted  = "accepted"
)

// TableBreak is a break as it concerned one table.
type TableBreak struct {
	ID      string    `json:"id"`
	Found   time.Time `json:"found"`
	Reason  string    `json:"reason"`
	Outcome string    `json:"outcome"`
}

// Gap says that changes may be missing, at one or more breaks. A snapshot from after all of them closes it.
type Gap struct {
	// Reason is that of the first, and Table is SOURCE.TABLE.
	Reason string `json:"reason"`
	Table  string `json:"table"`
	// Until is the time of delivery after which nothing is missing. It is zero if only positions tell.
	Until time.Time `json:"until,omitzero"`
	// Start is the rank above which no change is missing, if that is known.
	Start fold.Rank `json:"start,omitempty"`
}

// Text has the cause and the remedy, and is empty if there is no gap.
func (g *Gap) Text() string {
	if g == nil {
		return ""
	}
	return "changes may be missing: " + g.Reason + "; have the connector send a new snapshot of the whole table " +
		"(not an incremental one), or accept its rows as they are with gale cdc resume FILE " + g.Table
}

// Reading is a snapshot of a whole table, as far as its rows have been folded.
type Reading struct {
	// Rank is just below its rows.
	Rank fold.Rank `json:"rank"`
	// Began is when its earliest row was delivered, and HasFirst says that the row marked as its first has come.
	Began    time.Time `json:"began"`
	HasFirst bool      `json:"has_first,omitempty"`
	// Row is any of its rows. A change that was delivered after one shows that it has Ended.
	Row   lineage.Point `json:"row"`
	Ended bool          `json:"ended,omitempty"`
}

func (c Continuity) cloneContinuity() Continuity {
	c.Histories, c.Topics, c.Breaks = slices.Clone(c.Histories), slices.Clone(c.Topics), slices.Clone(c.Breaks)
	c.Heeded, c.EarlyDDL = slices.Clone(c.Heeded), slices.Clone(c.EarlyDDL)
	for i, h := range c.Histories {
		c.Histories[i] = h.Clone()
	}
	if c.Gap != nil {
		c.Gap = new(*c.Gap)
	}
	if c.Reading != nil {
		c.Reading = new(*c.Reading)
	}
	return c
}
