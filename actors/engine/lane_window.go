package engine

import (
	"sync/atomic"
	"time"
)

const (
	// queueTime is how much work a lane may have queued, since a barrier has to wait behind it.
	queueTime = 250 * time.Millisecond
	// shortQueue is the window with which a lane begins, and leastWindow keeps a slow receiver from running dry.
	shortQueue, leastWindow = 64, 2
)

// creditWindow is how many tuples a lane may have outstanding. With checkpoints it follows the receiver's pace: the
// lane times how long the receiver takes over what is outstanding, and shrinks or doubles the window accordingly.
type creditWindow struct {
	tuples atomic.Int64
	most   int64
	adapts bool

	// The lane's lock guards the rest. The window stays short until shortUntil.
	shortUntil time.Duration
	// sampled tuples were outstanding at sampledAt, and released of them have been processed.
	sampled, released int64
	sampledAt         time.Duration
}

func (w *creditWindow) init(most int, adapts bool) {
	w.most, w.adapts = int64(most), adapts
	w.tuples.Store(w.most)
	w.restart(0)
}

func (w *creditWindow) restart(shortUntil time.Duration) {
	if w.adapts {
		w.tuples.Store(min(shortQueue, w.most))
		w.shortUntil, w.sampled = max(w.shortUntil, shortUntil), 0
	}
}

// noteSent begins a sample, unless one is in progress.
func (w *creditWindow) noteSent(outstanding int64, now time.Duration) {
	if w.sampled == 0 {
		w.sampled, w.released, w.sampledAt = outstanding, 0, now
	}
}

func (w *creditWindow) noteReleased(tuples int64, now time.Duration) {
	if w.sampled == 0 {
		return
	}
	w.released += tuples
	took, size := now-w.sampledAt, w.tuples.Load()
	switch {
	case took > queueTime:
		size = min(size, max(w.released*int64(queueTime)/int64(took), leastWindow))
	case w.released < w.sampled:
		return
	case took*time.Duration(size) < queueTime/2*time.Duration(w.released):
		size *= 2
	}
	if now < w.shortUntil {
		size = min(size, shortQueue)
	}
	w.tuples.Store(min(size, w.most))
	w.sampled = 0
}
