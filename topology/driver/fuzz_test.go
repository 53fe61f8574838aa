package driver

import (
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
)

func FuzzAFrameIsRefusedOrSurvivesAnotherTrip(f *testing.F) {
	traced, span := sampleBatch().Frame(), &wirepb.Span{TraceId: []byte("0123456789abcdef"), SpanId: []byte("01234567"), Flags: 1, State: "a=b"}
	traced.Traces = []*wirepb.Trace{{Parent: span, Links: []*wirepb.Span{span}, SentAt: 1}, {Row: 2, Behind: new(int64(-5))}}
	for _, frame := range []*wirepb.Frame{sampleBatch().Frame(), traced, Mark{MarkFlush, 7, -8, true, Finishing, 9}.Frame(Stamp{})} {
		data, _ := proto.Marshal(frame)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame := &wirepb.Frame{}
		if proto.Unmarshal(data, frame) != nil {
			return
		}
		batch, mark, err := ParseFrame(frame)
		if err != nil {
			return
		}
		if frame = mark.Frame(Stamp{}); batch != nil {
			frame = batch.Frame()
		}
		if again, markAgain, err := ParseFrame(frame); err != nil || !reflect.DeepEqual(again, batch) || markAgain != mark {
			t.Errorf("%+v and %+v became %+v and %+v: %v", batch, mark, again, markAgain, err)
		}
	})
}
