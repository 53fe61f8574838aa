package kept

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
)

var errNotOneRecord = fmt.Errorf("%w: a blob of staged output does not have exactly one record", checkpoint.ErrDamaged)

// Staging is a sink's output that is in a checkpoint and may not be published yet.
//
// The last blob of a task's share has one record, with what was sealed at the barrier. Any blobs before it
// are parts that were spilled ahead of the barrier, byte for byte. They are read one at a time to be published.
type Staging struct {
	home    Home
	pending []*Output
	// spilled has the parts that are stored for the next checkpoint.
	spilled []*wirepb.Blob
	// published is the last share that this task has published, which a rollback then need not read again.
	published *atomic.Pointer[wirepb.Share]
}

// Output is all that one task staged for one checkpoint.
type Output struct {
	// Staged has the last part.
	*wirepb.Staged
	// Time is when it was sealed.
	Time time.Time
	// Published says that the store has a receipt for it.
	Published bool

	home    Home
	spilled []*wirepb.Blob
	share   *wirepb.Share
	// published is that of its [Staging].
	published *atomic.Pointer[wirepb.Share]
}

// receipts is what [checkpoint.Store] can do beyond storing blobs.
type receipts interface {
	NotePublished(ctx context.Context, component string, share *wirepb.Share) error
	IsPublished(ctx context.Context, component string, share *wirepb.Share) (bool, error)
}

// Describe implements [Part].
func (*Staging) Describe() (*wirepb.Part, error) { return &wirepb.Part{Kind: wirepb.Part_STAGED}, nil }

// Restore implements [Part].
func (s *Staging) Restore(ctx context.Context, home Home, stored *wirepb.Part) error {
	// The rest of home could keep the task's earlier instances alive.
	s.home = Home{Blobs: home.Blobs, Task: home.Task, Tasks: home.Tasks, Spec: home.Spec}
	published := new(atomic.Pointer[wirepb.Share])
	if previous, ok := home.Previous.(*Staging); ok {
		published = previous.published
	}
	s.published = published
	for _, share := range stored.GetShares() {
		if !inherits(home, share) || len(share.Blobs) == 0 || proto.Equal(share, published.Load()) {
			continue
		}
		if err := s.restoreShare(ctx, stored, share); err != nil {
			return err
		}
	}
	return nil
}

func (s *Staging) restoreShare(ctx context.Context, stored *wirepb.Part, share *wirepb.Share) (err error) {
	last := len(share.Blobs) - 1
	o := &Output{Time: time.Now(), home: s.home, published: s.published, spilled: share.Blobs[:last], share: share}
	if stored.Time != 0 {
		o.Time = time.UnixMilli(stored.Time)
	}
	if store, ok := s.home.Blobs.(receipts); ok {
		o.Published, err = store.IsPublished(ctx, stored.Component, share)
		if err != nil {
			return err
		}
	}
	o.Staged, err = readStaged(ctx, s.home, share.Blobs[last])
	if err != nil {
		return err
	}
	s.pending = append(s.pending, o)
	return nil
}

// Spill stores a part of the next checkpoint's output now. That checkpoint's number must not exceed number.
func (s *Staging) Spill(ctx context.Context, number uint64, data []byte) error {
	blob, err := s.home.Blobs.WriteBlob(ctx, number, data)
	if err != nil {
		return err
	}
	s.spilled = append(s.spilled, blob)
	return nil
}

// Add makes the last part of a checkpoint's output pending, with those that were spilled. It may have no data.
func (s *Staging) Add(last *wirepb.Staged) {
	if len(last.Data) == 0 && len(s.spilled) == 0 {
		return
	}
	s.pending = append(s.pending, &Output{Staged: last, Time: time.Now(), home: s.home, published: s.published, spilled: s.spilled})
	s.spilled = nil
}

// Take returns what is pending, and forgets it.
func (s *Staging) Take() []*Output {
	pending := s.pending
	s.pending = nil
	return pending
}

// Freeze implements [Part]. What is pending does not change until it is published.
func (*Staging) Freeze() {}

// Capture implements [Part].
func (s *Staging) Capture() (Save, error) {
	if len(s.pending) == 0 {
		return saveValues(s.home, nil, 0), nil
	}
	if len(s.pending) > 1 {
		return nil, errors.New("a checkpoint began before the output of the last one was published")
	}
	o := s.pending[0]
	return func(ctx context.Context, number uint64) (*wirepb.Share, error) {
		value, err := proto.Marshal(o.Staged)
		if err != nil {
			return nil, err
		}
		record := (&checkpoint.Record{Value: value}).Append(nil)
		share, err := saveValues(o.home, record, 1)(ctx, number)
		if err != nil {
			return nil, err
		}
		share.Blobs = slices.Concat(o.spilled, share.Blobs)
		o.share = share
		return share, nil
	}, nil
}

// EachPart visits the output's parts in order, until that fails.
func (o *Output) EachPart(ctx context.Context, visit func(part int, data []byte) error) error {
	for i, blob := range o.spilled {
		data, err := o.home.Blobs.ReadBlob(ctx, blob)
		if err != nil {
			return err
		}
		if err := visit(i, data); err != nil {
			return err
		}
	}
	if len(o.Data) == 0 {
		return nil
	}
	return visit(len(o.spilled), o.Data)
}

// NotePublished leaves a receipt in the store.
func (o *Output) NotePublished(ctx context.Context) error {
	o.published.Store(o.share)
	store, ok := o.home.Blobs.(receipts)
	if !ok || o.Published || o.share == nil {
		return nil
	}
	return store.NotePublished(ctx, o.home.Spec.Component, o.share)
}

func readStaged(ctx context.Context, home Home, blob *wirepb.Blob) (*wirepb.Staged, error) {
	records, err := home.Blobs.ReadBlob(ctx, blob)
	if err != nil {
		return nil, err
	}
	var staged *wirepb.Staged
	err = checkpoint.EachRecord(records, func(r checkpoint.Record) error {
		if staged != nil {
			return errNotOneRecord
		}
		staged = &wirepb.Staged{}
		return proto.Unmarshal(r.Value, staged)
	})
	if err == nil && staged == nil {
		return nil, errNotOneRecord
	}
	return staged, err
}
