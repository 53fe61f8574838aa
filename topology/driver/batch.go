package driver

import (
	"math"

	"github.com/gale-stream/gale/topology/ledger"
)

// Batch is a run of tuples on one lane: one mailbox message.
type Batch struct {
	Stamp Stamp
	// Len and Bytes are the credit that the batch takes.
	Len, Bytes int
	// Rows is the SDK's typed storage. When it is nil, the tuples are in Encoded.
	Rows    Rows
	Encoded []byte
	// Links is sorted by From. Two links cover the same joint row, or none in common.
	Links []Link
	// Members says which of its link's trees each row is in. Without links it may be empty.
	Members []uint8
	// Traces is sorted by Row.
	Traces []Trace

	// Cursor is the next row to run and LinkCursor its first link. They live
	// here so that a restarted task goes on where the crashed one stopped.
	Cursor, LinkCursor int
	// Acked has the members of that link for which it has been acked already.
	Acked uint64
}

// Joint is the member of a row that is in several trees: all of those of its links.
const Joint = 0xff

// WithEffects is set in the member of a row whose record may have had effects by another way than
// this row: it has changed state upstream, or has other tuples. If the row is given up, the
// topology must roll back. [Joint] includes it.
const WithEffects = ledger.FamilySize

// Rows is a batch's typed storage.
type Rows interface {
	// Recycle returns the storage, and the batch that it belongs to, to their pool.
	Recycle()
}

// Link ties the rows [From, To) to trees of one family, by an edge that is open in each
// of them. So the ackers hear about runs of rows, and not about tuples.
type Link struct {
	ledger.Trees
	Edge     uint64
	From, To uint32
}

// Done reports whether every row has been run.
func (b *Batch) Done() bool { return b.Cursor >= b.Len }

// TreesAtCursor returns the trees of the next row.
func (b *Batch) TreesAtCursor() (trees []ledger.Trees) {
	for _, l := range b.Links[b.LinkCursor:] {
		if int(l.From) > b.Cursor {
			break
		}
		if member := b.Members[b.Cursor]; member != Joint {
			l.Members = 1 << (member % ledger.FamilySize)
		}
		trees = append(trees, l.Trees)
	}
	return trees
}

// Recycle ends the batch's life.
func (b *Batch) Recycle() {
	if b.Rows != nil {
		b.Rows.Recycle()
	}
}

// Stamp says who sent a batch, a report or a credit, and in which life.
type Stamp struct {
	Sender, Edge uint32
	Life
}

// Life is one stretch of a sender's existence. Messages from an earlier one are dropped.
// A restart of a component's instance is not a new life: its lanes and credits go on.
type Life struct {
	// Epoch counts assignments of the task, Incarnation starts of its worker
	// within one, and Generation rollbacks of the topology.
	Epoch, Incarnation, Generation uint64
}

// Supersedes reports whether l comes after other.
func (l Life) Supersedes(other Life) bool {
	switch {
	case l.Epoch != other.Epoch:
		return l.Epoch > other.Epoch
	case l.Incarnation != other.Incarnation:
		return l.Incarnation > other.Incarnation
	}
	return l.Generation > other.Generation
}

// Mark is a signal that keeps its place among a lane's tuples and needs no credit.
type Mark struct {
	Kind MarkKind
	// Origin is the spout task that began a flush.
	Origin uint32
	// Value is a flush's or a barrier's serial number, or a watermark in Unix nanoseconds.
	Value int64
	// Idle says that a watermark's sender has no input for now, and holds no watermark back.
	Idle   bool
	Ending Ending
	// Believed comes with the watermark that ends time. It is the latest event time that is believed, or zero if all are.
	Believed int64
}

// EndOfEventTime is the watermark of a bolt whose inputs have all ended, except for some that have no event time.
const EndOfEventTime = math.MaxInt64 - 1

// MarkKind says what a mark means.
type MarkKind uint8

// The kinds of mark. Their numbers are part of the wire format.
const (
	// MarkFlush asks bolts to finish what they hold, because a spout cannot go on until they do.
	MarkFlush MarkKind = iota + 1
	// MarkWatermark promises that no earlier event follows.
	MarkWatermark
	// MarkBarrier passes a bolt once it has come on every lane, and nothing overtakes it.
	MarkBarrier
	// MarkEnd is the last thing on a lane.
	MarkEnd
)
