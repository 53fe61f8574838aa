package kept

import (
	"context"
	"fmt"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
)

// List is per-task state: a few values that are written whole.
type List[V any] struct {
	Layout string
	// Restored has the values of every task, and Own those of this one, which begin as its share of them.
	Restored, Own []V

	home  Home
	codec *serialization.Codec[V]
	// frozen is Own as it was at the barrier.
	frozen []byte
	count  int
	err    error

	recent *recentBlobs
	// remembered is Own as Remember found it. The flags say whether Set had been called, now and then.
	remembered    []byte
	isSet, wasSet bool
	// ReadAll says that the instance has looked at the values of all tasks.
	ReadAll bool
	// ownPlace is one more than the index of the task's value in Restored, if it has one and there was no rescale.
	ownPlace int
}

// Describe implements [Part].
func (l *List[V]) Describe() (_ *wirepb.Part, err error) {
	if l.codec, err = serialization.For[V](); err != nil {
		return nil, err
	}
	return &wirepb.Part{Kind: wirepb.Part_PER_TASK, Layout: l.Layout, ValueShape: string(serialization.ShapeOf[V]())}, nil
}

// Restore implements [Part].
func (l *List[V]) Restore(ctx context.Context, home Home, stored *wirepb.Part) error {
	recent := &recentBlobs{}
	if previous, ok := home.Previous.(*List[V]); ok && previous.recent != nil {
		recent = previous.recent
	}
	home.Previous, home.Blobs = nil, rememberingStore{home.Blobs, recent}
	*l = List[V]{Layout: l.Layout, home: home, recent: recent}
	if _, err := l.Describe(); err != nil || stored == nil {
		return err
	}
	values, err := newDecoder(l.codec, stored, home.Spec)
	if err != nil {
		return err
	}
	return eachValue(ctx, home, stored.Shares, func(share *wirepb.Share, data []byte) error {
		var v V
		err := values.decode(data, &v)
		l.Restored = append(l.Restored, v)
		if inherits(home, share) {
			l.Own = append(l.Own, v)
		}
		if int(share.Task) == home.Task && int(stored.Tasks) == home.Tasks && share.Records == 1 {
			l.ownPlace = len(l.Restored)
		}
		return err
	})
}

// inherits gives each earlier task's values to exactly one present task.
func inherits(home Home, share *wirepb.Share) bool { return int(share.Task)%home.Tasks == home.Task }

func eachValue(ctx context.Context, home Home, shares []*wirepb.Share, visit func(*wirepb.Share, []byte) error) error {
	for _, share := range shares {
		err := eachBlob(ctx, home.Blobs, share.Blobs, func(blob []byte) error {
			return checkpoint.EachRecord(blob, func(r checkpoint.Record) error { return visit(share, r.Value) })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Freeze implements [Part].
func (l *List[V]) Freeze() {
	l.count = len(l.Own)
	l.frozen, l.err = l.encode(nil)
}

func (l *List[V]) encode(records []byte) ([]byte, error) {
	for i := range l.Own {
		value, err := l.codec.Append(nil, &l.Own[i])
		if err != nil {
			return nil, fmt.Errorf("state %q: its value cannot be stored: %w", l.home.Spec.Name, err)
		}
		records = (&checkpoint.Record{Value: value}).Append(records)
	}
	return records, nil
}

// Capture implements [Part].
func (l *List[V]) Capture() (Save, error) { return saveValues(l.home, l.frozen, l.count), l.err }

func saveValues(home Home, records []byte, count int) Save {
	return func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error) {
		if count == 0 {
			return nil, nil
		}
		blob, err := home.Blobs.WriteBlob(ctx, checkpoint, records)
		return &wirepb.Share{Task: uint32(home.Task), Keys: uint64(count), Records: uint64(count), Blobs: []*wirepb.Blob{blob}}, err
	}
}
