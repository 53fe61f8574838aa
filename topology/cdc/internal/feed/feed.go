// Package feed is the contract between the reader of one source and the spout that runs all of a task's readers.
package feed

import (
	"context"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// ChunkBytes is the size at which a chunk is full. Sources take turns by the chunk, so it is also their fair share.
const ChunkBytes = 256 << 10

// Reader reads one source from where the lake leaves off. After an error a new one takes its place, with a backoff.
type Reader interface {
	// Read goes on until the task's context ends. In a single run it returns nil once it has sent the input that there was.
	// The task is the reader's own: what it reports counts against its source alone.
	Read(task *topology.Task, out Outlet) error
	// Close always follows, when that context has ended and no more is said to be stored. It is the last chance to save a position.
	Close() error
}

// Outlet leads to raw. Any goroutine may use it.
type Outlet interface {
	// Send waits for the source's turn, and fails only when ctx ends. Stored, unless nil, is called once raw holds
	// this chunk and all before it, and must not wait for any I/O. An empty chunk serves for that alone.
	Send(ctx context.Context, c Chunk, stored func()) error
	// Note changes what is shown of the source.
	Note(change func(*progress.Source))
	// Warn replaces the warnings that are shown. Any that Note adds is a problem of the whole source.
	Warn(all []lake.Warning)
	// Affect replaces what the reader itself knows of its tables' states, such as that a snapshot is due.
	Affect(all []progress.Effect)
}

// Chunk is the tuple: some lines of a file, or some records.
type Chunk struct {
	// Source, Revision and Stripe are set by the outlet.
	Source           string
	Revision, Stripe int64

	Lines   Lines
	Records []Record
}

// Lines is whole lines of a file.
type Lines struct {
	File string
	// Before is how many come before them, and Millis when the file was last written.
	Before, Millis int64
	// Run and Arrival, the bytes that the run had read before, order them among all that the source has read.
	Run, Arrival uint64
	Data         []byte
	// TooLong stands for one line in place of Data.
	TooLong bool
}

// Record is a message that has its own key and offset.
type Record struct {
	Stream         string
	Partition      int32
	Offset, Millis int64
	Key, Value     []byte
	// NoKey and Tombstone tell nil from empty, which the wire does not.
	NoKey, Tombstone bool
	// TopicID and Clock are set for Kafka's records alone. Clock orders those of different partitions and topics.
	TopicID string
	Clock   uint64
}

// recordOverhead stands for a record's other fields.
const recordOverhead = 64

// Size is what a record adds to a chunk.
func (r *Record) Size() int { return len(r.Key) + len(r.Value) + recordOverhead }

// Size is zero for a chunk that has nothing to store.
func (c *Chunk) Size() int {
	size := len(c.Lines.Data)
	if c.Lines.TooLong {
		size += recordOverhead
	}
	for i := range c.Records {
		size += c.Records[i].Size()
	}
	return size
}
