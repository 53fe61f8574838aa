// Package lineage orders the positions of a table's events across failovers, restores and new servers.
//
// Positions can be compared only within one log. When an event proves that they have started again, a new epoch begins.
// Each position gets its epoch's prefix, so that the fold ranks the new log above the old, however late the old one's
// events come. The package does no I/O and has no clock.
package lineage

import (
	"cmp"
	"math"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

// maxEpochs bounds those that are remembered. Late events of a forgotten one rank with the oldest.
const maxEpochs = 64

// A prefix begins with one of these, which rank below and above the positions that have none. A time follows.
const (
	earlier = 0
	later   = math.MaxUint64
)

// History has the epochs of the table of one database and schema, the oldest first.
type History struct {
	Database string `json:"database,omitempty"`
	Schema   string `json:"schema,omitempty"`
	// Connector is set only in a table that merges several.
	Connector string   `json:"connector,omitempty"`
	Epochs    []Epoch  `json:"epochs,omitempty"`
	Samples   []Sample `json:"samples,omitempty"`
}

// Clone returns a copy that can be changed.
func (h History) Clone() History {
	h.Epochs, h.Samples = slices.Clone(h.Epochs), slices.Clone(h.Samples)
	for i, e := range h.Epochs {
		h.Epochs[i] = e.clone()
	}
	return h
}

// Infer returns the history of a table of version 1, of which only the highest position and the latest time are known.
func Infer(highest []uint64, latestMillis int64) History {
	top := Point{Position: highest, Log: event.Writes, Time: latestMillis}
	// With a First that nothing precedes, no epoch is ever put before this one.
	return History{Epochs: []Epoch{{First: Point{Position: []uint64{0}}, Change: top, LatestChange: latestMillis, Inferred: true}}}
}

// Beginning returns a history whose positions outrank those of any that began earlier, for a table that merges several.
func Beginning(millis int64) History {
	return History{Epochs: []Epoch{{Prefix: []uint64{later, uint64(millis)}}}}
}

// Place appends the position by which an event ranks, and returns the break that it reveals, if any.
func (h *History) Place(position []uint64, p *Point) ([]uint64, *Break) {
	index, found := h.find(p)
	e := &h.Epochs[index]
	if found == nil {
		found = e.changeOfServer(p)
	}
	e.note(p)
	position = append(position, e.Prefix...)
	opens := p.Read != event.NotRead && e.First.Read != event.NotRead && slices.Equal(p.Position, e.First.Position)
	if len(e.Prefix) > 0 && opens && p.Read != event.Incremental {
		// A transaction that spans the epoch's first snapshot has lower positions than its rows, and must outrank them.
		return append(position, 0), found
	}
	if e.spansSnapshot(p) {
		position = append(position, e.Snapshot.Position...)
	}
	position = append(position, p.Position...)
	return position, cmp.Or(h.checkOrder(p, position), found)
}

// PlaceUnknown appends a position for a row of an incremental snapshot that has none: just above the highest change,
// if that was delivered before it and no later one can be lower. Otherwise the row ranks below all changes.
func (h *History) PlaceUnknown(position []uint64, p *Point) []uint64 {
	if len(h.Epochs) == 0 {
		return position
	}
	e := &h.Epochs[len(h.Epochs)-1]
	if !e.Change.exists() || e.Change.Log == event.Writes || !p.DeliveredAfter(&e.Change) {
		return position
	}
	return append(append(position, e.Prefix...), e.Change.Position...)
}

// find returns the index of an event's epoch, which it may have to begin.
func (h *History) find(p *Point) (int, *Break) {
	if len(h.Epochs) == 0 {
		h.Epochs = []Epoch{{}}
		return 0, nil
	}
	index := len(h.Epochs) - 1
	h.Epochs[index].noteGTIDs(p)
	if last := &h.Epochs[index]; last.endedBy(p) && (index == 0 || last.includes(p, &h.Epochs[index-1])) {
		return h.appendEpoch(p)
	}
	for index > 0 && !h.Epochs[index].includes(p, &h.Epochs[index-1]) {
		index--
	}
	if index == 0 && h.Epochs[0].First.below(p) && h.Epochs[0].First.DeliveredAfter(p) {
		return 0, h.prependEpoch(p)
	}
	return index, nil
}

func (h *History) appendEpoch(p *Point) (int, *Break) {
	last := &h.Epochs[len(h.Epochs)-1]
	prefix := []uint64{later, uint64(p.Time)}
	if len(last.Prefix) > 0 {
		prefix[1] = max(prefix[1], last.Prefix[1]+1)
	}
	found := last.restartAt(p, prefix)
	if len(h.Epochs) == maxEpochs {
		h.Epochs = slices.Delete(h.Epochs, 1, 2)
	}
	h.Epochs = append(h.Epochs, Epoch{Prefix: prefix})
	return len(h.Epochs) - 1, found
}

// prependEpoch begins one if an event is of a log before the first that was met, as when files are read in the wrong order.
func (h *History) prependEpoch(p *Point) *Break {
	first, before := &h.Epochs[0], Epoch{Prefix: []uint64{earlier, uint64(p.Time)}}
	before.note(p)
	if len(h.Epochs) == maxEpochs || !before.endedBy(&first.First) {
		return nil
	}
	start := []uint64{earlier, later}
	if len(first.Prefix) > 0 {
		before.Prefix[1], start = min(before.Prefix[1], first.Prefix[1]-1), first.Prefix
	}
	found := before.restartAt(&first.First, start)
	if found != nil {
		found.Earlier = true
	}
	h.Epochs = slices.Insert(h.Epochs, 0, before)
	return found
}
