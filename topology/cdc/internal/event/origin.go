package event

import "time"

// Log says how the first number of a position runs, and so when a lower one cannot come from the same log.
type Log uint8

// The kinds of log.
const (
	// Trusted is for positions that never start again: Gale's own, those of users' formats, and times.
	Trusted Log = iota
	// Files is for the number of a log's file, which never falls from one change to the next.
	Files
	// Commits is for a count that never falls from one change to the next, such as a commit's LSN.
	Commits
	// Writes is for the place where a change was written. It rises for each key, but a long transaction makes it fall.
	Writes
)

// Read says how a row was read from its table, as opposed to taken from the log.
type Read uint8

// The ways.
const (
	NotRead Read = iota
	// Unmarked is a read whose message does not say what kind of snapshot it is from.
	Unmarked
	Incremental
	// These are the rows of a snapshot of a whole table, during which the connector sends no changes.
	FirstRow
	MiddleRow
	LastRow
)

// OfWholeTable reports whether the row is known to be from a snapshot of a whole table.
func (r Read) OfWholeTable() bool { return r >= FirstRow }

// Origin is what an event says of the server that it came from, beside its position.
type Origin struct {
	Log  Log
	Read Read
	// Own marks an event of Gale's own reader, which keeps the lineage of its positions itself.
	Own bool
	// Connector is the name that the user gave it.
	Connector []byte
	// Server made the change, and Serial is the number of its GTID or 0. They are empty unless it is MySQL or MariaDB.
	Server []byte
	Serial uint64
	// ServerID is the server_id, if that is known.
	ServerID []byte
	// Written is when the connector wrote the event, and is zero if it does not say.
	Written time.Time
}
