package driver

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
)

const frameVersion = 1

// AppendFrame adds the wire form of an encoded batch to buf.
func AppendFrame(buf []byte, b *Batch) ([]byte, error) {
	n := len(b.Links)
	f := &wirepb.Frame{
		Version: frameVersion,
		Stamp: &wirepb.Stamp{
			Sender: b.Stamp.Sender, Edge: b.Stamp.Edge,
			Epoch: b.Stamp.Epoch, Incarnation: b.Stamp.Incarnation, Generation: b.Stamp.Generation,
		},
		RowCount: uint32(b.Len), Rows: b.Encoded, CreditBytes: uint64(b.Bytes),
		LinkRoot: make([]uint64, n), LinkEdge: make([]uint64, n),
		LinkFrom: make([]uint32, n), LinkTo: make([]uint32, n),
	}
	for i, l := range b.Links {
		f.LinkRoot[i], f.LinkEdge[i], f.LinkFrom[i], f.LinkTo[i] = l.Root, l.Edge, l.From, l.To
	}
	return proto.MarshalOptions{}.MarshalAppend(buf, f)
}

// ParseFrame returns the batch in a frame. Its rows are decoded later, by the task that runs them.
func ParseFrame(data []byte) (*Batch, error) {
	var f wirepb.Frame
	if err := proto.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("malformed frame: %w", err)
	}
	if f.Version != frameVersion {
		return nil, fmt.Errorf("the frame has version %d and this program reads version %d", f.Version, frameVersion)
	}
	if f.RowCount == 0 || int(f.RowCount) > len(f.Rows) {
		return nil, fmt.Errorf("malformed frame: %d rows in %d bytes", f.RowCount, len(f.Rows))
	}
	links, err := parseLinks(&f)
	if err != nil {
		return nil, fmt.Errorf("malformed frame: %w", err)
	}
	s := f.GetStamp()
	return &Batch{
		Stamp: Stamp{s.GetSender(), s.GetEdge(), Life{s.GetEpoch(), s.GetIncarnation(), s.GetGeneration()}},
		Len:   int(f.RowCount), Bytes: int(f.CreditBytes), Encoded: f.Rows, Links: links,
	}, nil
}

func parseLinks(f *wirepb.Frame) ([]Link, error) {
	n := len(f.LinkRoot)
	if len(f.LinkEdge) != n || len(f.LinkFrom) != n || len(f.LinkTo) != n {
		return nil, errors.New("the lists of lineage differ in length")
	}
	links := make([]Link, n)
	var previous Link
	for i := range links {
		l := Link{f.LinkRoot[i], f.LinkEdge[i], f.LinkFrom[i], f.LinkTo[i]}
		sameRows := l.From == previous.From && l.To == previous.To
		if l.Root == 0 || l.From >= l.To || l.To > f.RowCount || l.From < previous.To && !sameRows {
			return nil, fmt.Errorf("link %d has no root or bad rows (%d to %d)", i, l.From, l.To)
		}
		links[i], previous = l, l
	}
	return links, nil
}
