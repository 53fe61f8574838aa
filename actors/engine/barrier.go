package engine

import (
	"context"
	"math"
	"sync"
)

// pastAllBarriers is how far a task that has ended has got.
const pastAllBarriers = math.MaxInt64

// barrierRequest asks a spout to send the barrier with this number.
type barrierRequest int64

// barriers records the latest barrier that each task has passed.
type barriers struct {
	mu      sync.Mutex
	issued  int64
	reached map[int]int64
	changed chan struct{}
}

func (b *barriers) reach(task int, barrier int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reached == nil {
		b.reached = map[int]int64{}
	}
	b.reached[task] = barrier
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}

// pending returns nil once a task has passed a barrier, and until then a channel that announces progress.
func (b *barriers) pending(task int, barrier int64) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reached[task] >= barrier {
		return nil
	}
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	return b.changed
}

// Barrier sends a barrier from every spout and waits until every bolt has passed it or ended.
// A bolt passes it when it has run all the tuples ahead of it on each lane, and none behind.
func (w *Worker) Barrier(ctx context.Context) error {
	b := &w.barriers
	b.mu.Lock()
	b.issued++
	barrier := b.issued
	for _, s := range w.spouts { // under the lock, so that all spouts send barriers in one order
		s.mailbox.Post(barrierRequest(barrier))
	}
	b.mu.Unlock()

	for _, task := range w.bolts {
		for progress := b.pending(task.id, barrier); progress != nil; progress = b.pending(task.id, barrier) {
			select {
			case <-progress:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
