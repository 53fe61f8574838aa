package window

// countWindows implements count windows as sliding windows in which a tuple's time is its index within its key.
type countWindows[In any, K comparable, A any] struct {
	every int64
	panes *paneStore[In, K, A]
	keys  stateMap[K, keyPanes[A]]
}

// add accumulates a tuple. If that completes a window, it returns the window's value.
func (c *countWindows[In, K, A]) add(key K, in In) (value A, complete bool) {
	open, _ := c.keys.Get(key)
	c.panes.add(key, &open, in, open.Seen, open.Seen)
	open.Seen++
	complete = open.Seen%c.every == 0
	if complete {
		_, value = c.panes.fire(key, &open, open.Seen)
	}
	if open.isEmpty() {
		c.keys.Delete(key)
	} else {
		c.keys.Put(key, open)
	}
	return value, complete
}

// flush fires one last, partial window for each key that has tuples in no result yet. It then deletes all keys.
func (c *countWindows[In, K, A]) flush(emit func(K, A)) {
	for key, open := range c.keys.All() {
		if open.Seen%c.every != 0 {
			_, value := c.panes.fire(key, &open, c.panes.nextEnd(key, &open))
			emit(key, value)
		}
		c.panes.clear(key, &open)
		c.keys.Delete(key)
	}
}
