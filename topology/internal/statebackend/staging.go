package statebackend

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
	"github.com/gale-stream/gale/topology/internal/pagecache"
)

var errNotOneRecord = fmt.Errorf("%w: a blob of staged output does not have exactly one record", checkpoint.ErrDamaged)

// Staging is a sink's output that is in a checkpoint and may not be published yet.
//
// The last blob of a task's share has one record, with what was sealed at the barrier. Any blobs before it are parts
// of the output that were spilled before the barrier, byte for byte. They are read one at a time to be published.
type Staging struct {
	owner   Owner
	pending []*Output
	// spilled has the parts that are already stored for the next checkpoint.
	spilled []*wirepb.Blob
	// spilling is nil unless a part is being stored.
	spilling chan storedPart
	// published is the last share that this task has published. A rollback need not read that one again.
	published *atomic.Pointer[wirepb.Share]
}

// Output is all that one task staged for one checkpoint.
type Output struct {
	// Staged has the last part.
	*wirepb.Staged
	// Time is when it was sealed.
	Time time.Time
	// Published is set if the store has a receipt for the output.
	Published bool

	owner   Owner
	spilled []*wirepb.Blob
	share   *wirepb.Share
	// published is shared with the output's [Staging].
	published *atomic.Pointer[wirepb.Share]
}

// receipts is the part of [checkpoint.Store] that records which output has been published.
type receipts interface {
	RecordPublished(ctx context.Context, component string, share *wirepb.Share) error
	IsPublished(ctx context.Context, component string, share *wirepb.Share) (bool, error)
}

// blobFiles is the part of [checkpoint.Store] that finds the file of a blob.
type blobFiles interface{ BlobFile(*wirepb.Blob) string }

// The store is found by type assertions, so a mismatch would otherwise turn these off silently.
var (
	_ receipts  = (*checkpoint.Store)(nil)
	_ blobFiles = (*checkpoint.Store)(nil)
)

// Describe implements [Part].
func (*Staging) Describe() (*wirepb.Part, error) { return &wirepb.Part{Kind: wirepb.Part_STAGED}, nil }

// Restore implements [Part].
func (s *Staging) Restore(ctx context.Context, owner Owner, stored *wirepb.Part) error {
	// The other fields could keep the task's earlier instances alive.
	s.owner = Owner{Blobs: owner.Blobs, Task: owner.Task, Tasks: owner.Tasks, Spec: owner.Spec}
	published := new(atomic.Pointer[wirepb.Share])
	if previous, ok := owner.Previous.(*Staging); ok {
		published = previous.published
	}
	s.published = published
	for _, share := range stored.GetShares() {
		if !inherits(owner, share) || len(share.Blobs) == 0 || proto.Equal(share, published.Load()) {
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
	o := &Output{Time: time.Now(), owner: s.owner, published: s.published, spilled: share.Blobs[:last], share: share}
	if stored.Time != 0 {
		o.Time = time.UnixMilli(stored.Time)
	}
	if store, ok := s.owner.Blobs.(receipts); ok {
		o.Published, err = store.IsPublished(ctx, stored.Component, share)
		if err != nil {
			return err
		}
	}
	o.Staged, err = readStaged(ctx, s.owner, share.Blobs[last])
	if err != nil {
		return err
	}
	s.pending = append(s.pending, o)
	return nil
}

// storedPart is the outcome of a spill.
type storedPart struct {
	blob *wirepb.Blob
	err  error
}

// Spill begins to store a part of the next checkpoint's output, once the previous part is stored. It returns the error
// of that one. number is an upper bound for the checkpoint's number.
func (s *Staging) Spill(ctx context.Context, number uint64, data []byte) error {
	if err := s.FinishSpill(); err != nil {
		return err
	}
	blobs, outcome := s.owner.Blobs, make(chan storedPart, 1)
	s.spilling = outcome
	go func() {
		blob, err := blobs.WriteBlob(ctx, number, data)
		outcome <- storedPart{blob, err}
	}()
	return nil
}

// FinishSpill waits until the last part is stored. It must succeed before Add is called.
func (s *Staging) FinishSpill() error {
	if s.spilling == nil {
		return nil
	}
	part := <-s.spilling
	s.spilling = nil
	if part.err == nil {
		s.spilled = append(s.spilled, part.blob)
	}
	return part.err
}

// Add makes a checkpoint's output pending: the parts that were spilled, and then last, which may have no data.
func (s *Staging) Add(last *wirepb.Staged) {
	if len(last.Data) == 0 && len(s.spilled) == 0 {
		return
	}
	s.pending = append(s.pending, &Output{
		Staged:    last,
		Time:      time.Now(),
		owner:     s.owner,
		published: s.published,
		spilled:   s.spilled,
	})
	s.spilled = nil
}

// Take removes and returns the pending output.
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
		return saveValues(s.owner, nil, 0), nil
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
		share, err := saveValues(o.owner, record, 1)(ctx, number)
		if err != nil {
			return nil, err
		}
		share.Blobs = slices.Concat(o.spilled, share.Blobs)
		o.share = share
		return share, nil
	}, nil
}

// EachPart calls visit with the output's parts in order, and stops at the first error. file is the path of a local file
// that has exactly the data, or "".
func (o *Output) EachPart(ctx context.Context, visit func(part int, data []byte, file string) error) error {
	for i, blob := range o.spilled {
		data, err := o.owner.Blobs.ReadBlob(ctx, blob)
		if err != nil {
			return err
		}
		var file string
		if store, ok := o.owner.Blobs.(blobFiles); ok {
			file = store.BlobFile(blob)
		}
		pagecache.ReleaseFile(file, len(data))
		if err := visit(i, data, file); err != nil {
			return err
		}
	}
	if len(o.Data) == 0 {
		return nil
	}
	return visit(len(o.spilled), o.Data, "")
}

// RecordPublished writes the output's receipt to the store.
func (o *Output) RecordPublished(ctx context.Context) error {
	o.published.Store(o.share)
	store, ok := o.owner.Blobs.(receipts)
	if !ok || o.Published || o.share == nil {
		return nil
	}
	return store.RecordPublished(ctx, o.owner.Spec.Component, o.share)
}

func readStaged(ctx context.Context, owner Owner, blob *wirepb.Blob) (*wirepb.Staged, error) {
	records, err := owner.Blobs.ReadBlob(ctx, blob)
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
