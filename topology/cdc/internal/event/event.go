// Package event has what every format decodes a message into.
package event

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Message is a Kafka record or a line of a file.
type Message struct {
	// Stream is the topic or the file's name, and Offset the record's offset or the line's number.
	Stream    string
	Partition int32
	Offset    int64
	// TopicID is Kafka's id of the topic. It is empty for other sources, and in lines that an earlier release stored.
	TopicID string
	// Arrival orders events whose positions are equal. For a file it is the source's run and the bytes that it had
	// read. Otherwise it is the clock of the Kafka partition, or 0 where there is no TopicID, and the offset.
	Arrival [2]uint64
	// Time is Kafka's timestamp, or when the file was last written.
	Time time.Time
	// Key is nil if there is none, and Value is nil in a tombstone.
	Key, Value []byte
}

// Op is what an event does.
type Op uint8

// The operations.
const (
	// None changes no row.
	None Op = iota
	Set
	Delete
	Truncate
	// Tombstone deletes a row that arrived before it, unless the delete that it follows is there to do so.
	Tombstone
	// Gap says that a statement has changed rows and left no events of them.
	Gap
	// Describe gives a table its columns and key. After and Key have a null for each.
	Describe
)

// Row is a JSON object, or nil, with the types of those columns for which the message has any.
type Row struct {
	JSON  []byte
	Types map[string]value.Type
}

// Event is one change. It may point into its message and its decoder.
type Event struct {
	Op Op
	// Table is empty if the message does not name it. Database and Schema qualify it.
	Database, Schema, Table []byte
	// Time is zero if the message has none.
	Time time.Time
	// Position is compared number by number, and is empty if the message has none.
	Position []uint64
	// Snapshot marks a row of a consistent snapshot, whose position is that of the whole snapshot.
	Snapshot bool
	// Flat marks a row that came without an envelope. Its columns that begin with __ are metadata.
	Flat bool
	// Overlapping marks a change that SQL Server may report in the wrong order, when a statement changes keys.
	Overlapping bool
	// Key may also be a single value.
	Key, Before, After Row
	// Columns is nil if the message has no schema.
	Columns *Columns
	// Reason is that of a Gap.
	Reason string
	// DDL marks a Truncate or a Gap that comes of a schema change, which a connector may send for tables that it does not capture.
	DDL bool
	Origin
}

// Decoder reads one format. It is not safe for concurrent use.
type Decoder interface {
	// Decode returns events of one table, which are valid until the next call. Of what they point to, it reuses only Position.
	Decode(m *Message) ([]Event, error)
	// Redact returns a message's key and value without some columns. It may be given one that Decode refused.
	Redact(m *Message, columns []string) (key, value []byte, err error)
}

// Plausible reports whether a time can be an event's. Connectors write zero for a time that they do not know.
func Plausible(t time.Time) bool { return t.UnixMilli() > 0 && t.Unix() < 253_000_000_000 }

// Place says where a message is from: FILE:LINE, or TOPIC/PARTITION@OFFSET.
func (m *Message) Place() string {
	if m.TopicID == "" && m.Arrival[0] != 0 {
		return fmt.Sprintf("%s:%d", m.Stream, m.Offset)
	}
	return fmt.Sprintf("%s/%d@%d", m.Stream, m.Partition, m.Offset)
}
