package engine

import (
	"errors"
	"strings"

	"github.com/gale-stream/gale/topology/driver"
)

// Ends remembers, from one process of a worker to the next, which tasks have done all their work.
// Those do not open again. It is not used with checkpoints, where all tasks end together.
type Ends interface {
	// Ended reports whether a task has ended, and if so whether that was at the end of its input and not by a drain.
	Ended(task int) (ended, inputEnded bool)
	// Defects returns what the last NoteEnd was given.
	Defects() string
	// NoteEnd comes after the task has closed, and before the tasks downstream hear of it.
	NoteEnd(task int, inputEnded bool, defects string)
	// ForgetEnds says that input has come after its end, so that the worker must restart with all its tasks.
	ForgetEnds()
}

// recallEnds marks the tasks that an earlier process has ended.
func (w *Worker) recallEnds() {
	if w.plan.Checkpointed {
		w.place.Ends = nil
	}
	if w.place.Ends == nil {
		return
	}
	for _, t := range w.tasks {
		ended, inputEnded := w.place.Ends.Ended(t.id)
		t.endedEarlier = ended
		t.inputEnded.Store(inputEnded)
	}
	if defects := w.place.Ends.Defects(); defects != "" {
		w.addDefect(errors.New(defects))
	}
}

// stayEnded takes the place of opening a task that an earlier process has ended.
func (t *task) stayEnded() {
	t.phase = ended
	t.worker.taskOpened()
	t.sdk.SendMark(driver.Mark{Kind: driver.MarkEnd})
	t.self.Stop(t.self.Self())
}

func (t *task) noteEnd() {
	w := t.worker
	if w.place.Ends == nil || w.ctx.Err() != nil {
		return
	}
	w.mu.Lock()
	defects := ""
	if err := errors.Join(w.defects...); err != nil {
		defects = strings.ToValidUTF8(w.plan.Redact(err.Error()), "\ufffd")
	}
	w.mu.Unlock()
	w.place.Ends.NoteEnd(t.id, t.inputEnded.Load(), defects)
}

// dropAfterEnd drops a frame that comes after the end of its lane, and reports whether it did. A peer
// that has restarted repeats its end marks, which is harmless. If it sends tuples, the tasks here must open again.
func (w *Worker) dropAfterEnd(p *peer, key laneKey, batch *driver.Batch, mark driver.Mark) bool {
	if w.place.Ends == nil {
		return false
	}
	follows := p.endedLanes[key] || w.bolts[key.receiver].endedEarlier
	if batch == nil && mark.Kind == driver.MarkEnd {
		p.endedLanes[key] = true
	}
	if follows && batch != nil {
		batch.Recycle()
		w.place.Ends.ForgetEnds()
	}
	return follows
}

// InputEnded reports whether a worker that has finished would have done so without a drain.
func (w *Worker) InputEnded() bool {
	if w.plan.Checkpointed { // a drain suspends the bolts, so they have yet to finish
		return !w.drainedEarly.Load()
	}
	for _, s := range w.spouts {
		if !s.inputEnded.Load() {
			return false
		}
	}
	return true
}
