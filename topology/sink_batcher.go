package topology

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/flow"
)

// batcher is the bolt around a sink or a batch bolt. One goroutine writes while the task fills the next batch.
type batcher[T, Out any] struct {
	user     any
	process  func(context.Context, []T, func(int, Out)) error
	results  []result[Out]
	task     *Task
	settings config.Config
	out      AsyncEmitter[Out]

	mu      sync.Mutex
	waiting sinkBatch[T]
	since   time.Time
	hurry   bool
	// traced has the contexts of the few records that have a trace.
	traced map[Anchor]context.Context

	// slow says that the tuples wait for durability, because the last write took long.
	slow atomic.Bool

	changed chan struct{}
	stopped chan struct{}
}

type sinkBatch[T any] struct {
	records []T
	anchors []Anchor
	// tries counts the failures of those records that have had any.
	tries map[Anchor]int
}

func (b *sinkBatch[T]) keep(from, to int) {
	clear(b.records[to:])
	b.records, b.anchors = slices.Delete(b.records[:to], 0, from), slices.Delete(b.anchors[:to], 0, from)
}

func (s *batcher[T, Out]) Open(task *Task) error {
	if err := callOpen(s.user, task); err != nil {
		return err
	}
	s.task, s.settings, s.traced = task, task.Config(), map[Anchor]context.Context{}
	task.intake.Lock()
	task.intake.Held.Limit(2 * s.settings.SinkBatchSize)
	task.intake.Held.AwaitDurableAll(s.settings.SinkLinger > 0)
	task.intake.Unlock()
	s.out = Output[Out]{}.Of(task).Async()
	s.changed, s.stopped = make(chan struct{}, 1), make(chan struct{})
	go s.run()
	return nil
}

func (s *batcher[T, Out]) Close() error {
	<-s.stopped
	return callClose(s.user)
}

func (s *batcher[T, Out]) Execute(record T, out *Emitter[Out]) error {
	anchor := out.Hold()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.task.intake.Traced() {
		s.traced[anchor] = out.Context()
	}
	s.waiting.records, s.waiting.anchors = append(s.waiting.records, record), append(s.waiting.anchors, anchor)
	if n := len(s.waiting.records); n == 1 {
		s.since = time.Now()
		s.notify()
	} else if n == s.settings.SinkBatchSize {
		s.notify()
	}
	return nil
}

func (s *batcher[T, Out]) Flush(*Emitter[Out]) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hurry = len(s.waiting.records) > 0
	s.notify()
	return nil
}

func (s *batcher[T, Out]) notify() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

func (s *batcher[T, Out]) run() {
	err := errors.New("the sink's goroutine was ended by runtime.Goexit")
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic in Write: %v", r)
			s.task.host.Warn("the sink panicked", "error", r, "stack", string(debug.Stack()))
		}
		s.task.Crash(err) // does nothing if the instance has ended
		close(s.stopped)
	}()
	err = s.writeBatches()
}

func (s *batcher[T, Out]) writeBatches() error {
	var batch sinkBatch[T]
	for {
		if err := s.take(&batch); err != nil {
			return err
		}
		overdue := time.AfterFunc(min(quickWrite, s.settings.MessageTimeout/8), func() { s.setSlow(true) })
		err := s.write(&batch)
		if quick := overdue.Stop(); err != nil {
			return err
		} else if quick {
			s.setSlow(false)
		}
	}
}

// quickWrite is how long a write may take before its tuples are said to wait for durability, which keeps
// them from timing out. Saying so costs the ackers more than all else that they do for a tuple.
const quickWrite = 100 * time.Millisecond

func (s *batcher[T, Out]) setSlow(slow bool) {
	if s.settings.SinkLinger == 0 && (slow || s.slow.Load()) {
		s.out.use(func(in *flow.Intake) {
			s.slow.Store(slow)
			in.Held.AwaitDurableAll(slow)
		})
	}
}

// take waits until a batch is due and moves it into batch.
func (s *batcher[T, Out]) take(batch *sinkBatch[T]) error {
	for {
		s.mu.Lock()
		n := min(len(s.waiting.records), s.settings.SinkBatchSize)
		linger := s.settings.SinkLinger - time.Since(s.since)
		if n > 0 && (n == s.settings.SinkBatchSize || s.hurry || linger <= 0) {
			batch.records = append(batch.records, s.waiting.records[:n]...)
			batch.anchors = append(batch.anchors, s.waiting.anchors[:n]...)
			s.waiting.keep(n, len(s.waiting.records))
			s.hurry = s.hurry && len(s.waiting.records) > 0
			s.mu.Unlock()
			return nil
		}
		s.mu.Unlock()

		var lingered <-chan time.Time
		if n > 0 {
			lingered = time.After(linger)
		}
		select {
		case <-s.changed:
		case <-lingered:
		case <-s.task.ctx.Done():
			return s.task.ctx.Err()
		}
	}
}
