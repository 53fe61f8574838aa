package lineage

import (
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

// maxSamples bounds those of a history. The oldest are dropped.
const maxSamples = 32

// Sample is the first change that was met of one log file of one server, with the position by which it ranks.
type Sample struct {
	Point
	Ranked []uint64 `json:"ranked"`
}

// checkOrder returns a break if a change ranks in another order than it happened, against one of another server.
// That takes changes from between two failovers that come late: what was folded meanwhile has its rank, and nothing
// can be put between.
func (h *History) checkOrder(p *Point, ranked []uint64) (found *Break) {
	if p.Read != event.NotRead || p.Server == "" || p.Written == 0 {
		return nil
	}
	isSampled := false
	for i := range h.Samples {
		s := &h.Samples[i]
		if s.Position[0] == p.Position[0] {
			isSampled = isSampled || s.Server == p.Server
			continue
		}
		isBefore := p.Time < s.Time && p.Written < s.Written
		isAfter := p.Time > s.Time && p.Written > s.Written
		order := slices.Compare(ranked, s.Ranked)
		if found == nil && s.Server != p.Server && (isBefore && order > 0 || isAfter && order < 0) {
			reason := fmt.Sprintf("it failed over more than once, and its changes at %v and %v came out of order", p, &s.Point)
			found = &Break{Reason: reason, Missing: true, OutOfOrder: true, Start: slices.Clone(ranked)}
		}
	}
	if !isSampled {
		sample := Sample{Ranked: slices.Clone(ranked)}
		sample.set(p)
		h.Samples = append(h.Samples[max(len(h.Samples)+1-maxSamples, 0):], sample)
	}
	return found
}
