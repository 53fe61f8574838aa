package kept

import (
	"context"
	"slices"
	"sync"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/driver"
)

// Set gives the task's one value.
func (l *List[V]) Set(value V) { l.Own, l.isSet = []V{value}, true }

// CanBeTakenOver reports whether a new instance could be shown values that a checkpoint might have had.
// One that picks its own from those of all tasks needs the others', from a checkpoint with as many tasks.
func (l *List[V]) CanBeTakenOver() bool { return !l.ReadAll || l.home.Tasks == 1 || l.ownPlace > 0 }

// Remember copies the task's values, for the instance that takes over after the next call if that fails.
func (l *List[V]) Remember() (err error) {
	l.remembered, err = l.encode(l.remembered[:0])
	l.wasSet = l.isSet
	return err
}

// UndoCall implements [Undoable]. A list's values mirror fields of the instance, so only TakeOver can restore them.
func (*List[V]) UndoCall() bool { return true }

// TakeOver implements [Undoable]. The new instance finds the values that Remember copied as if a checkpoint had them.
func (l *List[V]) TakeOver(previous Part) error {
	*l = *previous.(*List[V])
	l.Own, l.isSet = nil, l.wasSet
	err := checkpoint.EachRecord(slices.Clone(l.remembered), func(r checkpoint.Record) error {
		var v V
		err := l.codec.Decode(r.Value, &v, nil)
		l.Own = append(l.Own, v)
		return err
	})
	switch {
	case !l.isSet:
	case l.ownPlace > 0:
		l.Restored = slices.Concat(l.Restored[:l.ownPlace-1], l.Own, l.Restored[l.ownPlace:])
	default:
		l.Restored = slices.Clone(l.Own)
	}
	return err
}

// recentBlobs spares a rollback the reading of what the task wrote for its last two checkpoints.
type recentBlobs struct {
	mu    sync.Mutex
	blobs [2]struct {
		name string
		data []byte
	}
}

// rememberingStore is a store with a task's recentBlobs in front of it.
type rememberingStore struct {
	driver.Blobs
	*recentBlobs
}

func (s rememberingStore) WriteBlob(ctx context.Context, checkpoint uint64, data []byte) (*wirepb.Blob, error) {
	blob, err := s.Blobs.WriteBlob(ctx, checkpoint, data)
	if err == nil && blob.Name != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.blobs[1] = s.blobs[0]
		s.blobs[0].name, s.blobs[0].data = blob.Name, data
	}
	return blob, err
}

func (s rememberingStore) ReadBlob(ctx context.Context, blob *wirepb.Blob) ([]byte, error) {
	s.mu.Lock()
	known := s.blobs
	s.mu.Unlock()
	for _, b := range known {
		if b.name != "" && b.name == blob.Name {
			return b.data, nil
		}
	}
	return s.Blobs.ReadBlob(ctx, blob)
}
