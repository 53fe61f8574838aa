package fold

import (
	"bytes"
	"time"
)

// Beginning has the earliest of a table's snapshot rows and of its changes. Like the versions, it does not depend on their order.
type Beginning struct {
	// Position is the lowest of any snapshot.
	Position []byte   `json:"position,omitempty"`
	Snapshot earliest `json:"snapshot,omitzero"`
	Change   earliest `json:"change,omitzero"`
}

type earliest struct {
	Millis  int64  `json:"millis"`
	Arrival []byte `json:"arrival"`
}

func (e *earliest) note(r Rank, at time.Time) {
	if e.Arrival == nil || at.UnixMilli() < e.Millis {
		e.Millis = at.UnixMilli()
	}
	if arrival := r.Arrival(); e.Arrival == nil || bytes.Compare(arrival, e.Arrival) < 0 {
		e.Arrival = bytes.Clone(arrival)
	}
}

// Note takes an event into account.
func (b *Beginning) Note(r Rank, at time.Time, snapshot bool) {
	if !snapshot {
		b.Change.note(r, at)
		return
	}
	if b.Position == nil || bytes.Compare(r.Position(), b.Position) < 0 {
		b.Position = bytes.Clone(r.Position())
	}
	b.Snapshot.note(r, at)
}

// Forget has all snapshots rank by their positions from now on, since the capture did not begin with the lowest of them.
func (b *Beginning) Forget() { b.Position = []byte{0} } // which is below every position, and equal to none

// FirstSnapshot returns the position of the snapshot with which the capture began, or nil. There is none if changes were
// both made and delivered before every snapshot, as with a table that was empty at first.
func (b *Beginning) FirstSnapshot() []byte {
	if b.Change.Arrival != nil && b.Change.Millis < b.Snapshot.Millis && bytes.Compare(b.Change.Arrival, b.Snapshot.Arrival) < 0 {
		return nil
	}
	return b.Position
}
