package driver

import (
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
)

func sampleFrame(t testing.TB) (*Batch, []byte) {
	b := &Batch{
		Stamp: Stamp{1, 2, Life{3, 4, 5}}, Len: 3, Bytes: 99, Encoded: []byte{0, 0, 0},
		Links: []Link{{10, 11, 0, 1}, {12, 13, 0, 1}, {14, 15, 2, 3}},
	}
	frame, err := AppendFrame(nil, b)
	if err != nil {
		t.Fatal(err)
	}
	return b, frame
}

func TestFrameRoundTrip(t *testing.T) {
	want, frame := sampleFrame(t)
	if got, err := ParseFrame(frame); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*wirepb.Frame){
		"has version 2":    func(f *wirepb.Frame) { f.Version = 2 },
		"4 rows in 3":      func(f *wirepb.Frame) { f.RowCount = 4 },
		"differ in length": func(f *wirepb.Frame) { f.LinkTo = f.LinkTo[1:] },
		"link 0":           func(f *wirepb.Frame) { f.LinkRoot[0] = 0 },
		"link 1":           func(f *wirepb.Frame) { f.LinkTo[1] = 2 },
		"link 2":           func(f *wirepb.Frame) { f.LinkTo[2] = 4 },
	} {
		var f wirepb.Frame
		_, frame := sampleFrame(t)
		if err := proto.Unmarshal(frame, &f); err != nil {
			t.Fatal(err)
		}
		spoil(&f)
		frame, _ = proto.Marshal(&f)
		if _, err := ParseFrame(frame); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
