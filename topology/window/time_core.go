package window

import "github.com/gale-stream/gale/topology/state"

// timeWindows implements windows that timers trigger. It does no I/O and reads no clock.
type timeWindows[In any, K comparable, A any] struct {
	panes *paneStore[In, K, A]
	keys  stateMap[K, keyPanes[A]]
}

// add accumulates a tuple, or returns false if it is late. The watermark must have reached all timers that fired.
func (t *timeWindows[In, K, A]) add(key K, in In, at, watermark int64) bool {
	open, exists := t.keys.Get(key)
	end, onTime := t.panes.add(key, &open, in, at, watermark)
	if !onTime {
		return false
	}
	if !exists || end < open.Due {
		open.Due = end
	}
	t.keys.Put(key, open)
	return true
}

// fire handles a key's timer, and returns the window that ends at its time, if there is one.
func (t *timeWindows[In, K, A]) fire(key K) (start, end int64, value A, ended bool) {
	open, _ := t.keys.Get(key)
	// The end is later than the timer if a session has grown since the timer was set.
	end = t.panes.nextEnd(key, &open)
	ended = end == open.Due
	if ended {
		start, value = t.panes.fire(key, &open, end)
	}
	if open.isEmpty() {
		t.keys.Delete(key)
	} else {
		open.Due = t.panes.nextEnd(key, &open)
		t.keys.Put(key, open)
	}
	return start, end, value, ended
}

// upgrade moves the panes that the first release stored apart to the other panes of their keys.
func (t *timeWindows[In, K, A]) upgrade(ahead stateMap[state.SubKey[K, span], A]) {
	for id, value := range ahead.All() {
		open, exists := t.keys.Get(id.Key)
		t.panes.insert(id.Key, &open, pane[A]{First: id.Sub.First, Last: id.Sub.Last, Value: value})
		if !exists || id.Sub.First < open.Due {
			open.Due = id.Sub.First
		}
		t.keys.Put(id.Key, open)
		ahead.Delete(id)
	}
}
