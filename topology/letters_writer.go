package topology

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
)

// letterWriteGap is the least time between two writes to an archive, since each makes an object.
const letterWriteGap = 250 * time.Millisecond

// letterOutcome says whether the letters of some records are stored.
type letterOutcome struct {
	ids []uint64
	err error
}

// letterWriter stores a source's letters in an archive, in a topology without checkpoints. Through an outage it keeps
// trying, and the source goes on meanwhile. The records of the letters are not acked, so the source still has them.
type letterWriter struct {
	task *Task
	// inputEnded lets the writer give up after config.MaxOutage, since the run waits for nothing else.
	inputEnded     atomic.Bool
	added, stopped chan struct{}
	// unsettled is the size of the letters whose outcomes the task has not taken. Only the task uses it.
	unsettled int
	hasEnded  atomic.Bool

	mu         sync.Mutex
	ids        []uint64
	lines      []byte
	ended      []letterOutcome
	endedBytes int
}

func startLetterWriter(task *Task) *letterWriter {
	w := &letterWriter{task: task, added: make(chan struct{}, 1), stopped: make(chan struct{})}
	go w.run(task.ctx)
	return w
}

func (w *letterWriter) add(ids []uint64, lines []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ids, w.lines = append(w.ids, ids...), append(w.lines, lines...)
	w.unsettled += len(lines)
	nudge(w.added)
}

// outcomes returns those that are new. A nil writer has none.
func (w *letterWriter) outcomes() (ended []letterOutcome) {
	if w == nil || !w.hasEnded.Swap(false) {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unsettled -= w.endedBytes
	ended, w.ended, w.endedBytes = w.ended, nil, 0
	return ended
}

func (w *letterWriter) unsettledBytes() int {
	if w == nil {
		return 0
	}
	return w.unsettled
}

func (w *letterWriter) run(ctx context.Context) {
	defer close(w.stopped)
	for {
		select {
		case <-w.added:
		case <-ctx.Done():
			return
		}
		w.mu.Lock()
		ids, lines := w.ids, w.lines
		w.ids, w.lines = nil, nil
		w.mu.Unlock()
		if len(ids) == 0 {
			continue
		}
		err := w.write(ctx, lines)
		if err != nil && ctx.Err() != nil { // the next instance reads these records again
			return
		}
		w.task.letterSpace.afterWrite()
		w.mu.Lock()
		w.ended, w.endedBytes = append(w.ended, letterOutcome{ids, err}), w.endedBytes+len(lines)
		w.mu.Unlock()
		w.hasEnded.Store(true)
		w.task.Wake()
		select {
		case <-time.After(letterWriteGap):
		case <-ctx.Done():
		}
	}
}

func (w *letterWriter) write(ctx context.Context, lines []byte) error {
	settings := &w.task.host.Component().Config
	publish := func() error { return publishLetters(ctx, w.task.host, Staged{Data: lines}) }
	isOutage := func(err error) bool { return !driver.IsPermanent(err) && !errors.Is(err, deadletter.ErrFull) }
	report := func(err error) {
		w.task.Report(
			fmt.Errorf("dead letters cannot be stored, and their records are not acked until they are: %w", err),
		)
	}
	for {
		outlasted, err := retry.Persist(ctx, settings, publish, isOutage, report)
		if !outlasted {
			return err
		}
		if w.inputEnded.Load() {
			return fmt.Errorf("for %v: %w", settings.MaxOutage, err)
		}
	}
}

// nudge signals on a channel with room for one, unless a signal is waiting.
func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
