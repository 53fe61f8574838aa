package window

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
)

// noteChanged is called for the first tuple of a window since its last early result.
func (w *updatingBolt[In, K, A, Out]) noteChanged(id windowKey[K]) {
	if w.feedsTable {
		w.unflushed = append(w.unflushed, id)
	}
}

// Flush emits early results ahead of their time if they are rows of a table, which a checkpoint must find complete.
func (w *updatingBolt[In, K, A, Out]) Flush(out *topology.Emitter[Out]) error {
	for _, id := range w.unflushed {
		if err := w.fireEarly(id, time.Time{}, out); err != nil {
			return err
		}
	}
	w.unflushed = slices.Delete(w.unflushed, 0, len(w.unflushed))
	return nil
}
