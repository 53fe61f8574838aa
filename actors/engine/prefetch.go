package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
)

// Prefetch copies to the local folder the files that the worker's tasks would need to restore a checkpoint, and adds
// their sizes to fetched. It is called before Open, while other workers still run the topology, and must be cancelled
// then. It does not wait for room on a full disk.
func (w *Worker) Prefetch(ctx context.Context, point *checkpoint.Point, fetched *atomic.Uint64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, t := range w.tasks {
		index := t.id - t.component.FirstTask
		for _, stored := range point.Parts {
			isDeclared := slices.ContainsFunc(t.component.State, func(p *wirepb.Part) bool {
				return p.Component == stored.Component && p.Name == stored.Name
			})
			if !isDeclared || stored.Global && index > 0 {
				continue
			}
			spec := statedisk.SpecOf(stored, index, t.component.Tasks)
			spec.Blobs, spec.OnDiskFull = prefetchedBlobs{point, fetched}, cancel
			err := w.checkpoints.folder.Prefetch(ctx, spec, stored.Shares)
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", t, err)
			}
		}
	}
	return nil
}

// prefetchedBlobs counts what is read of a checkpoint.
type prefetchedBlobs struct {
	*checkpoint.Point
	fetched *atomic.Uint64
}

func (b prefetchedBlobs) ReadBlob(ctx context.Context, blob *wirepb.Blob) ([]byte, error) {
	data, err := b.Point.ReadBlob(ctx, blob)
	b.fetched.Add(uint64(len(data)))
	return data, err
}

// HasStateOnDisk reports whether one of the worker's tasks had state on disk at its last checkpoint.
func (w *Worker) HasStateOnDisk(task int) bool {
	b := w.bolts[uint32(task)]
	return b != nil && b.hasStateOnDisk.Load()
}
