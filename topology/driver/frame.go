package driver

import (
	"errors"
	"fmt"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/ledger"
)

const (
	frameVersion = 1
	linkWords    = 4
)

// Wire returns the stamp's wire form.
func (s Stamp) Wire() *wirepb.Stamp {
	return &wirepb.Stamp{Sender: s.Sender, Edge: s.Edge, Epoch: s.Epoch, Incarnation: s.Incarnation, Generation: s.Generation}
}

// StampOf undoes Stamp.Wire.
func StampOf(s *wirepb.Stamp) Stamp {
	return Stamp{s.GetSender(), s.GetEdge(), Life{s.GetEpoch(), s.GetIncarnation(), s.GetGeneration()}}
}

// Frame returns the wire form of an encoded batch. It shares the batch's rows.
func (b *Batch) Frame() *wirepb.Frame {
	f := &wirepb.Frame{Version: frameVersion, Stamp: b.Stamp.Wire(), RowCount: uint32(b.Len), Rows: b.Encoded, CreditBytes: uint64(b.Bytes)}
	if len(b.Links) > 0 {
		f.Links, f.Members = make([]uint64, 0, linkWords*len(b.Links)), b.Members
	}
	for _, l := range b.Links {
		f.Links = append(f.Links, l.Family, l.Members, l.Edge, uint64(l.To)<<32|uint64(l.From))
	}
	for _, t := range b.Traces {
		f.Traces = append(f.Traces, t.wire())
	}
	return f
}

// Frame returns the wire form of a mark.
func (m Mark) Frame(s Stamp) *wirepb.Frame {
	return &wirepb.Frame{
		Version: frameVersion, Stamp: s.Wire(),
		Mark: &wirepb.Mark{
			Kind: wirepb.Mark_Kind(m.Kind), Origin: m.Origin, Value: m.Value, Idle: m.Idle, Ending: uint32(m.Ending),
			Believed: m.Believed,
		},
	}
}

// ParseFrame returns the batch in a frame, or else its mark. The rows are decoded later, by the task that runs them.
func ParseFrame(f *wirepb.Frame) (*Batch, Mark, error) {
	switch m := f.GetMark(); {
	case f.GetVersion() != frameVersion:
		return nil, Mark{}, fmt.Errorf("the frame has version %d and this program reads version %d", f.GetVersion(), frameVersion)
	case m != nil && (m.Kind < wirepb.Mark_FLUSH || m.Kind > wirepb.Mark_END):
		return nil, Mark{}, fmt.Errorf("malformed frame: no mark has kind %d", m.Kind)
	case m != nil:
		return nil, Mark{MarkKind(m.Kind), m.Origin, m.Value, m.Idle, Ending(m.Ending), m.Believed}, nil
	case f.RowCount == 0 || int(f.RowCount) > len(f.Rows):
		return nil, Mark{}, fmt.Errorf("malformed frame: %d rows in %d bytes", f.RowCount, len(f.Rows))
	}
	links, linkErr := parseLinks(f)
	traces, traceErr := parseTraces(f)
	if err := errors.Join(linkErr, traceErr); err != nil {
		return nil, Mark{}, fmt.Errorf("malformed frame: %w", err)
	}
	return &Batch{
		Stamp: StampOf(f.Stamp), Len: int(f.RowCount), Bytes: int(f.CreditBytes), Encoded: f.Rows, Links: links, Members: f.Members, Traces: traces,
	}, Mark{}, nil
}

func parseLinks(f *wirepb.Frame) ([]Link, error) {
	links, wantMembers := make([]Link, len(f.Links)/linkWords), 0
	if len(links) > 0 {
		wantMembers = int(f.RowCount)
	}
	if len(f.Links)%linkWords != 0 || len(f.Members) != wantMembers {
		return nil, errors.New("the lineage is incomplete")
	}
	var previous Link
	for i := range links {
		words := f.Links[i*linkWords:]
		l := Link{ledger.Trees{Family: words[0], Members: words[1]}, words[2], uint32(words[3]), uint32(words[3] >> 32)}
		if l.Family == 0 || l.From >= l.To || l.To > f.RowCount {
			return nil, fmt.Errorf("link %d has no family or bad rows (%d to %d)", i, l.From, l.To)
		}
		if joint := f.Members[l.From] == Joint; joint && l.To != l.From+1 || l.From < previous.To && (!joint || l.From != previous.From) {
			return nil, fmt.Errorf("link %d shares rows that are not joint (%d to %d)", i, l.From, l.To)
		}
		links[i], previous = l, l
	}
	return links, nil
}
