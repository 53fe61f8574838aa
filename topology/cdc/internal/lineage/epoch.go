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
	// LatestChange is the latest Time of any change that has been the highest. A clock that is set back does not lower it.
	LatestChange int64 `json:"latest_change,omitempty"`
	// BeforeSnapshot is what that was when the first row at the position of Snapshot came.
	BeforeSnapshot int64    `json:"before_snapshot,omitempty"`
	Servers        []Server `json:"servers,omitempty"`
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

// noteGTIDs renames a server that was known by its id, once it has GTIDs turned on.
func (e *Epoch) noteGTIDs(p *Point) {
	if p.Serial == 0 || p.ServerID == "" {
		return
	}
	if known := e.server(p.ServerID); known != nil && known.Serial == 0 && e.server(p.Server) == nil {
		*known = Server{p.Server, p.Serial - 1}
	}
}

func (e *Epoch) note(p *Point) {
	if !e.First.exists() || p.Time <= e.First.Time && e.First.DeliveredAfter(p) || p.compareWritten(&e.First) < 0 {
		e.First.set(p)
	}
	switch p.Read {
	case event.NotRead:
		e.noteChange(p)
	case event.Incremental: // its row ranks below its place in the stream, so it says nothing of how far that has come
	default:
		e.noteRow(p)
	}
}

func (e *Epoch) noteChange(p *Point) {
	if e.Change.below(p) {
		e.Change.set(p)
		e.LatestChange, e.Inferred = max(e.LatestChange, p.Time), false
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
		e.BeforeSnapshot = min(e.LatestChange, p.Time-1)
	case !p.below(&e.Snapshot) && p.DeliveredAfter(&e.Snapshot):
		e.Snapshot.set(p)
	}
}

// spansSnapshot reports whether a change was written before the latest snapshot and committed after it.
func (e *Epoch) spansSnapshot(p *Point) bool {
	if p.Read != event.NotRead || p.Log != event.Writes && p.Log != event.Commits || !p.below(&e.Snapshot) {
		return false
	}
	if p.compareWritten(&e.Snapshot) > 0 {
		return p.Time > e.BeforeSnapshot
	}
	return e.Snapshot.Read.OfWholeTable() && p.DeliveredAfter(&e.Snapshot) && p.Time >= e.Snapshot.Time
}

// isNewByServer reports whether a change's server or GTID proves that the epoch has not had it before.
func (e *Epoch) isNewByServer(p *Point) bool {
	if p.Server == "" || len(e.Servers) == 0 || len(e.Servers) == maxServers {
		return false
	}
	known := e.server(p.Server)
	if known == nil || p.Serial > known.Serial {
		return true
	}
	// A transaction that was cut short by a failover comes again from another file.
	return p.Serial != 0 && p.Server == e.Change.Server && p.Serial == e.Change.Serial && p.inLowerFile(&e.Change)
}

// includes reports whether an event belongs to this epoch or a later one, and not to the previous.
func (e *Epoch) includes(p *Point, previous *Epoch) bool {
	knownHere, knownBefore := e.server(p.Server) != nil, previous.server(p.Server) != nil
	isNew := previous.isNewByServer(p)
	if knownHere && !knownBefore {
		return true
	}
	// An old change may be written again at any time.
	if p.Time <= previous.LatestChange && p.Time < e.First.Time && !isNew {
		return false
	}
	// MySQL's times are whole seconds, so one of the old server may have that of the failover.
	if knownBefore && !knownHere && p.Time <= e.First.Time && !p.inLowerFile(&previous.Change) {
		return false
	}
	// One connector writes all events, and writes none from the old log once it has gone to the new.
	written := p.compareWritten(&e.First)
	if written > 0 || written == 0 && p.Time >= e.First.Time && (p.Time > previous.LatestChange || p.DeliveredAfter(&e.First)) {
		return true
	}
	// It was made between what is known of the two, so it goes with the one whose positions it fits.
	return (p.Time > previous.LatestChange || isNew) && p.below(previous.highest()) && !e.First.farBelow(p)
}
