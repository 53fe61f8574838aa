package lineage

import (
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

// Break is a place at which positions do not go on from those before.
type Break struct {
	Reason string
	// Missing says that changes may have been lost there, or may be in the wrong order.
	Missing bool
	// Start is a position that is above all before the break, and below all after it.
	Start []uint64
	// Earlier says that the log before it was met after the one that follows it.
	Earlier bool
	// OutOfOrder says that a change came too late to be given its rank.
	OutOfOrder bool
}

// endedBy reports whether an event shows that positions have started again: it is newer than all that the epoch has,
// and yet has a lower position. One that is sent again, or that comes late, is not newer.
func (e *Epoch) endedBy(p *Point) bool {
	top := e.highest()
	isNewer := p.Time > max(e.LatestChange, top.Time) && p.DeliveredAfter(top)
	switch {
	case p.Read == event.NotRead:
		return e.endedByChange(p)
	case p.Read == event.Incremental:
		return isNewer && !p.unplaced() && p.farBelow(top)
	case p.unplaced():
		followsAnother := e.Change.exists() || e.Snapshot.Read == event.LastRow
		return isNewer && followsAnother && p.Time > e.Snapshot.Time && p.DeliveredAfter(&e.Snapshot)
	}
	return isNewer && p.below(top) && p.Log != event.Trusted && (p.Read.OfWholeTable() || p.belowHalfOf(top))
}

func (e *Epoch) endedByChange(p *Point) bool {
	top := e.highest()
	if !p.below(top) || !p.DeliveredAfter(top) {
		return false
	}
	// A change may be below a snapshot, since the connector goes on from where it was before that.
	if p.below(&e.Change) && e.isNewByServer(p) && (p.Time >= e.LatestChange || p.compareWritten(top) > 0) {
		return true
	}
	if !p.farBelow(top) {
		top = &e.Change
	}
	latest := max(e.LatestChange, top.Time)
	return p.farBelow(top) && (p.Time >= latest+minPause || p.Time > latest && p.belowHalfOf(top))
}

// continuedBy reports whether GTIDs show that the connector went on from where it was, so that no change is missing.
func (e *Epoch) continuedBy(p *Point) bool {
	hasNoGTIDs := func(s Server) bool { return s.Serial == 0 }
	if p.Serial == 0 || e.Inferred || slices.ContainsFunc(e.Servers, hasNoGTIDs) {
		return false
	}
	return len(e.Servers) == 0 || e.isNewByServer(p)
}

// restartAt describes the break from an epoch to the first event after it. A snapshot with no position is none.
func (e *Epoch) restartAt(p *Point, start []uint64) *Break {
	if p.unplaced() {
		return nil
	}
	reason := fmt.Sprintf("its positions start again, at %v after %v, as after a failover, a restore or a move to a new server",
		p, e.highest())
	return &Break{Reason: reason, Missing: !e.continuedBy(p), Start: start}
}

// changeOfServer returns the break, if any, at the first change of a new server whose positions happen to be higher.
// Within one file there is none, since the log of a replica has the changes of several servers.
func (e *Epoch) changeOfServer(p *Point) *Break {
	if p.Read != event.NotRead || !e.isNewByServer(p) || e.server(p.Server) != nil || !e.Change.inLowerFile(p) {
		return nil
	}
	found := &Break{
		Reason:  fmt.Sprintf("its changes come from another server, at %v after %v, as after a failover", p, &e.Change),
		Missing: !e.continuedBy(p),
		Start:   slices.Concat(e.Prefix, p.Position[:1]),
	}
	if e.Change.inLowerFile(&e.Snapshot) && (!found.Missing || !e.Snapshot.inLowerFile(p)) {
		// The connector began again with that snapshot, and not from its GTIDs.
		found.Missing, found.Start = e.Snapshot.Read.OfWholeTable() || found.Missing, slices.Concat(e.Prefix, e.Snapshot.Position[:1])
	}
	return found
}
