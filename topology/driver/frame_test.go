package driver

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/ledger"
)

func sampleBatch() *Batch {
	return &Batch{
		Stamp: Stamp{1, 2, Life{3, 4, 5}}, Len: 3, Bytes: 99, Encoded: []byte{0, 0, 0},
		Links: []Link{{ledger.FirstTrees(10, 2), 11, 0, 1}, {ledger.FirstTrees(12, 1), 13, 0, 1}, {ledger.FirstTrees(14, 1), 15, 2, 3}}, Members: []uint8{Joint, 0, 0},
	}
}

func TestFrameRoundTrip(t *testing.T) {
	if got, _, err := ParseFrame(sampleBatch().Frame()); err != nil || !reflect.DeepEqual(got, sampleBatch()) {
		t.Errorf("got %+v, %v", got, err)
	}
	mark := Mark{MarkFlush, 7, -8, true, Finishing, 9}
	if _, got, err := ParseFrame(mark.Frame(Stamp{})); err != nil || got != mark {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*wirepb.Frame){
		"has version 2": func(f *wirepb.Frame) { f.Version = 2 },
		"4 rows in 3":   func(f *wirepb.Frame) { f.RowCount = 4 },
		"is incomplete": func(f *wirepb.Frame) { f.Links = f.Links[1:] },
		"lineage is":    func(f *wirepb.Frame) { f.Members = f.Members[1:] },
		"has kind 9":    func(f *wirepb.Frame) { f.Mark = &wirepb.Mark{Kind: 9} },
		"link 0":        func(f *wirepb.Frame) { f.Links[0] = 0 },
		"link 1 shares": func(f *wirepb.Frame) { f.Members[0] = 0 },
		"link 1":        func(f *wirepb.Frame) { f.Links[7] = 2 << 32 },
		"link 2":        func(f *wirepb.Frame) { f.Links[11] = 4<<32 | 2 },
	} {
		f := sampleBatch().Frame()
		spoil(f)
		if _, _, err := ParseFrame(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
