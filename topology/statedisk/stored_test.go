package statedisk

import (
	"context"
	"fmt"
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
)

// inlineBlobs keeps each blob's data in the share.
type inlineBlobs struct{}

func (inlineBlobs) ReadBlob(_ context.Context, b *wirepb.Blob) ([]byte, error) { return b.Data, nil }

func (inlineBlobs) WriteBlob(_ context.Context, _ uint64, data []byte) (*wirepb.Blob, error) {
	return &wirepb.Blob{Data: data, Size: uint64(len(data))}, nil
}

func storedRecord(n int) Record {
	return Record{
		Group:   10 * n,
		Key:     fmt.Append(nil, "key ", n),
		Value:   fmt.Append(nil, "value ", n),
		Expires: int64(n) << 40,
		Due:     int64(50 - n),
	}
}

// The file has a share of a checkpoint of version 2, with the records 0 to 49 in a table and 50 to 99 in the log. It
// must never be written again, since it shows that a later Gale and Pebble open what users have stored.
func TestAShareOfVersion2Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/version-2.share")
	if err != nil {
		t.Fatal(err)
	}
	share := &wirepb.Share{}
	if err := proto.Unmarshal(data, share); err != nil {
		t.Fatal(err)
	}
	settings := config.Defaults()
	folder := NewFolder(t.Context(), "", &settings)
	defer folder.Close()
	spec := Spec{Groups: AllGroups, Blobs: inlineBlobs{}, OnFailure: func(err error) { t.Error(err) }}
	s, _, err := folder.Open(t.Context(), spec, []*wirepb.Share{share})
	if err != nil {
		t.Fatal(err)
	}

	for n := 99; n >= 0; n-- {
		want := storedRecord(n)
		if got, _, err := s.Get(want.Group, want.Key); err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got %+v and %v, want %+v", got, err, want)
		}
		if timer, err := s.NextTimer(Never); err != nil || timer.Due != want.Due || timer.Group != want.Group {
			t.Fatalf("the next timer is %+v and %v, want that of %+v", timer, err, want)
		}
		s.SkipTimer()
	}
}
