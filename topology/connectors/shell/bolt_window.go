package shell

import "time"

const maxWindow = 256

// window is how many tuples are sent ahead of the last one that the child is known to have reached.
// A tick cannot overtake them in the pipe, so a child that gets ticks is sent only a fraction of a period's work.
type window struct {
	size int64
	// maxDelay is how long a tick should wait in the pipe. It is zero if there are no ticks.
	maxDelay time.Duration
}

func newWindow(tickEvery time.Duration) window {
	if tickEvery <= 0 {
		return window{size: maxWindow}
	}
	return window{size: 1, maxDelay: tickEvery / 4}
}

// adapt takes the time that the child needed to answer a heartbeat which had some tuples ahead of it.
func (w *window) adapt(ahead int64, took time.Duration) {
	if w.maxDelay == 0 || ahead == 0 {
		return
	}
	fitting := float64(ahead) * float64(w.maxDelay) / float64(max(took, 1))
	w.size = max(int64(min(fitting, float64(2*w.size), maxWindow)), 1)
}
