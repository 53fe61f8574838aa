package lineage

import (
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

// maxServers bounds those that an epoch remembers. One that has met more no longer tells servers apart.
const maxServers = 32

// Epoch is a stretch of a table's events whose positions are those of one log.
type Epoch struct {
	// Prefix goes before each position. The epoch that was met first has none.
	Prefix []uint64 `json:"prefix,omitempty"`
	// First is the earliest event, Change the change with the highest position, and Snapshot the same of the rows read.
	First    Point `json:"first,omitzero"`
	Change   Point `json:"change,omitzero"`
	Snapshot Point `json:"snapshot,omitzero"`
	// Made is the latest time of any change that has been the highest, which a clock that is set back does not lower.
	Made int64 `json:"made,omitempty"`
	// SnapshotBegan is the time of the earliest row at the position of Snapshot.
	SnapshotBegan int64    `json:"snapshot_began,omitempty"`
	Servers       []Server `json:"servers,omitempty"`
	// Inferred says that all that is known of it comes from a table of version 1, which did not record its servers.
	Inferred bool `json:"inferred,omitempty"`
}

// Server is one whose changes an epoch has, with the highest number of their GTIDs or 0.
type Server struct {
	Name   string `json:"name"`
	Serial uint64 `json:"serial,omitempty"`
}

func (e Epoch) clone() Epoch {
	e.Servers = slices.Clone(e.Servers)
	for _, p := range []*Point{&e.First, &e.Change, &e.Snapshot} {
		p.Position = slices.Clone(p.Position)
	}
	return e
}

func (e *Epoch) server(name string) *Server {
	for i := range e.Servers {
		if e.Servers[i].Name == name {
			return &e.Servers[i]
		}
	}
	return nil
}

// highest returns the change or the row that has the highest position.
func (e *Epoch) highest() *Point {
	if e.Change.below(&e.Snapshot) {
		return &e.Snapshot
	}
	return &e.Change
}

// note takes in an event. Rows of an incremental snapshot are left out, since they rank below their place in the stream.
func (e *Epoch) note(p *Point) {
	if p.Read == event.Incremental {
		return
	}
	if !e.First.exists() || p.Made <= e.First.Made && e.First.DeliveredAfter(p) || p.compareWritten(&e.First) < 0 {
		e.First.set(p)
	}
	if p.Read != event.NotRead {
		e.noteRow(p)
		return
	}
	if e.Change.below(p) {
		e.Change.set(p)
		e.Made, e.Inferred = max(e.Made, p.Made), false
	}
	if known := e.server(p.Server); known != nil {
		known.Serial = max(known.Serial, p.Serial)
	} else if p.Server != "" && len(e.Servers) < maxServers {
		e.Servers = append(e.Servers, Server{p.Server, p.Serial})
	}
}

func (e *Epoch) noteRow(p *Point) {
	switch {
	case e.Snapshot.below(p):
		e.Snapshot.set(p)
		e.SnapshotBegan = p.Made
	case !p.below(&e.Snapshot):
		if p.DeliveredAfter(&e.Snapshot) {
			e.Snapshot.set(p)
		}
		e.SnapshotBegan = min(e.SnapshotBegan, p.Made)
	}
}

// spansSnapshot reports whether a change was written before the latest snapshot and committed after it.
func (e *Epoch) spansSnapshot(p *Point) bool {
	return p.Read == event.NotRead && (p.Log == event.Writes || p.Log == event.Commits) &&
		p.below(&e.Snapshot) && p.compareWritten(&e.Snapshot) > 0 && p.Made >= e.SnapshotBegan
}

// lacks reports whether its server or GTID proves that a change is not one which the epoch has had.
func (e *Epoch) lacks(p *Point) bool {
	if p.Server == "" || len(e.Servers) == 0 || len(e.Servers) == maxServers {
		return false
	}
	known := e.server(p.Server)
	if known == nil || p.Serial > known.Serial {
		return true
	}
	// A transaction that was cut short by a failover comes again from another file.
	return p.Serial != 0 && p.Server == e.Change.Server && p.Serial == e.Change.Serial && p.farBelow(&e.Change)
}

// endedBy reports whether an event shows that positions have started again: it is newer than all that the epoch has,
// and yet has a lower position. One that is sent again, or that comes late, is not newer.
func (e *Epoch) endedBy(p *Point) bool {
	switch p.Read {
	case event.Incremental:
		return false
	case event.NotRead:
		return e.endedByChange(p)
	}
	top := e.highest()
	if p.unplaced() {
		ended := e.Change.exists() || e.Snapshot.Read == event.LastRow
		return ended && p.Made > max(e.Made, e.Snapshot.Made) && p.DeliveredAfter(top) && p.DeliveredAfter(&e.Snapshot)
	}
	if !p.below(top) || p.Log == event.Trusted || p.Made <= max(e.Made, top.Made) || !p.DeliveredAfter(top) {
		return false
	}
	return p.Read.OfWholeTable() || p.belowHalfOf(top)
}

func (e *Epoch) endedByChange(p *Point) bool {
	top := e.highest()
	if !p.below(top) || !p.DeliveredAfter(top) {
		return false
	}
	if e.lacks(p) && (p.Made >= e.Made || p.compareWritten(top) > 0) {
		return true
	}
	if !p.farBelow(top) {
		top = &e.Change
	}
	made := max(e.Made, top.Made)
	return p.farBelow(top) && (p.Made >= made+minPause || p.Made > made && p.belowHalfOf(top))
}

// movesTo reports whether a change may be the first from a new server whose positions happen to be higher.
// Within one file it is not, since the log of a replica has the changes of several servers.
func (e *Epoch) movesTo(p *Point) bool {
	return p.Read == event.NotRead && e.lacks(p) && e.server(p.Server) == nil && e.Change.farBelow(p)
}

// continuedBy reports whether GTIDs show that the connector went on from where it was, so that no change is missing.
func (e *Epoch) continuedBy(p *Point) bool {
	hasNoGTIDs := func(s Server) bool { return s.Serial == 0 }
	if p.Serial == 0 || e.Inferred || slices.ContainsFunc(e.Servers, hasNoGTIDs) {
		return false
	}
	return len(e.Servers) == 0 || e.lacks(p)
}

// takes reports whether an event belongs to this epoch or a later one, and not to the one before it.
func (e *Epoch) takes(p *Point, before *Epoch) bool {
	isOwn, isOlder := e.server(p.Server) != nil, before.server(p.Server) != nil
	isNew := before.lacks(p)
	switch {
	case isOwn && !isOlder:
		return true
	case p.Made <= before.Made && p.Made < e.First.Made && !isNew:
		return false
	case isOlder && !isOwn && p.Made <= e.First.Made && !p.farBelow(&before.Change):
		return false
	case p.compareWritten(&e.First) > 0:
		return true
	case p.compareWritten(&e.First) == 0 && p.Made >= e.First.Made && (p.Made > before.Made || p.DeliveredAfter(&e.First)):
		return true
	}
	// It was made between what is known of the two, so it goes with the one whose positions it fits.
	return (p.Made > before.Made || isNew) && p.below(before.highest()) && !e.First.farBelow(p)
}
