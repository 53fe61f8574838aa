package window

import "github.com/gale-stream/gale/topology"

// maxQueriedWindows bounds the windows in the answer to a query.
const maxQueriedWindows = 100

// Queryable is every window bolt. A query gets the result of OpenWindows, unless topology.OnQuery is called with
// another function that has a Queryable as its receiver.
type Queryable[K comparable, A any] interface {
	// OpenWindows returns the first 100 of a key's open windows, with their values so far, which must not be changed.
	OpenWindows(key K) (open []Result[K, A], found bool)
}

func answeringQueries[K comparable, A, Out any](c *topology.Component[Out]) *topology.Component[Out] {
	return topology.OnQuery(c, Queryable[K, A].OpenWindows)
}

func (w *timeBolt[In, K, A, Out]) OpenWindows(key K) (open []Result[K, A], found bool) {
	stored, _ := w.windows.Peek(key)
	for _, v := range w.core.panes.peek(key, &stored, maxQueriedWindows) {
		v.Start, v.End = w.axis.fromScale(v.Start), w.axis.fromScale(v.End)
		open = append(open, resultOf(key, v, w.options.Zone))
	}
	return open, len(open) > 0
}

// OpenWindows returns the one window that the key's next result will complete.
func (w *countBolt[In, K, A, Out]) OpenWindows(key K) (open []Result[K, A], found bool) {
	stored, _ := w.windows.Peek(key)
	for _, v := range w.core.panes.peek(key, &stored, 1) {
		open = append(open, Result[K, A]{Key: key, Value: v.Value})
	}
	return open, len(open) > 0
}

func (w *updatingBolt[In, K, A, Out]) OpenWindows(key K) (open []Result[K, A], found bool) {
	root, _ := w.index.Peek(key)
	for _, entry := range w.indexOf(key, &root).First(maxQueriedWindows) {
		stored, _ := w.windows.Peek(windowKey[K]{Key: key, Sub: entry.Sub})
		open = append(open, w.result(key, stored.Current))
	}
	return open, len(open) > 0
}
