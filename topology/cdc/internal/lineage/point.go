package lineage

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

const (
	// minPause, in milliseconds, is above the disorder of commit times on one server, and below the time of a failover.
	minPause = 1000
	// walPage and walSegment are PostgreSQL's, in bytes.
	walPage    = 8 << 10
	walSegment = 16 << 20
)

// Point is where and when one event was made and delivered. The zero Point stands for none.
type Point struct {
	Position []uint64   `json:"position"`
	Log      event.Log  `json:"log"`
	Read     event.Read `json:"read,omitempty"`
	// Time is when the database made the change, and Written when the connector wrote it, or 0. Both are milliseconds.
	Time    int64     `json:"time"`
	Written int64     `json:"written,omitempty"`
	Arrival [2]uint64 `json:"arrival"`
	Server  string    `json:"server,omitempty"`
	Serial  uint64    `json:"serial,omitempty"`
	// ServerID is MySQL's server_id, which is also Server where there is no GTID.
	ServerID string `json:"server_id,omitempty"`
}

func (p *Point) exists() bool { return len(p.Position) > 0 }

// set copies another point, and reuses the memory of the position.
func (p *Point) set(to *Point) {
	position := p.Position[:0]
	position = append(position, to.Position...)
	*p = *to
	p.Position = position
}

func (p *Point) below(q *Point) bool { return slices.Compare(p.Position, q.Position) < 0 }

// unplaced reports whether it is a row of a snapshot that does not say where in the log it was taken.
func (p *Point) unplaced() bool {
	return p.Read != event.NotRead && len(p.Position) == 1 && p.Position[0] == 0
}

// farBelow reports whether a position is lower than another by more than transactions that overlap can explain.
func (p *Point) farBelow(q *Point) bool {
	if !p.exists() || !q.exists() || p.Position[0] > q.Position[0] {
		return false
	}
	areChanges := p.Read == event.NotRead && q.Read == event.NotRead
	distance := q.Position[0] - p.Position[0]
	switch {
	case p.Log == event.Trusted:
		return false
	case p.Log == event.Files:
		return distance > 0 || areChanges && len(q.Position) > 1 && q.Position[1] >= p.Position[1]+walPage
	case p.Log == event.Commits && q.Log == event.Commits && areChanges:
		return distance >= walPage
	}
	return distance >= walSegment && p.belowHalfOf(q)
}

func (p *Point) inLowerFile(q *Point) bool {
	return p.exists() && q.exists() && p.Log == event.Files && p.Position[0] < q.Position[0]
}

func (p *Point) belowHalfOf(q *Point) bool { return p.Position[0] < q.Position[0]/2 }

// compareWritten is 0 if either does not say when it was written.
func (p *Point) compareWritten(q *Point) int {
	if p.Written == 0 || q.Written == 0 {
		return 0
	}
	return cmp.Compare(p.Written, q.Written)
}

// DeliveredAfter goes by the connector's clock where it can, since partitions and files are read in any order.
func (p *Point) DeliveredAfter(q *Point) bool {
	return cmp.Or(p.compareWritten(q), slices.Compare(p.Arrival[:], q.Arrival[:])) > 0
}

// String says where it is, for a user.
func (p *Point) String() string {
	text := fmt.Sprint("position ", p.Position[0])
	if p.Log == event.Files && len(p.Position) > 1 {
		text = fmt.Sprintf("position %d in log file %d", p.Position[1], p.Position[0])
	}
	if p.ServerID != "" {
		text += " of server " + p.ServerID
	}
	return text
}
