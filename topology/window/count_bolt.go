package window

import (
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

// countBolt is the bolt for count windows.
type countBolt[In any, K comparable, A, Out any] struct {
	definition[In, K, A, Out]
	windows state.Map[K, keyPanes[A]]
	large   largeState[K, A]
	core    countWindows[In, K, A]
}

func (d definition[In, K, A, Out]) newCountBolt() *countBolt[In, K, A, Out] {
	w := &countBolt[In, K, A, Out]{definition: d.forTask()}
	w.windows.Layout = d.options.layout()
	return w
}

func (w *countBolt[In, K, A, Out]) State() state.Parts {
	return withStoreParts(w.large.addParts(state.Parts{"windows": &w.windows}), w.store)
}

func (w *countBolt[In, K, A, Out]) Open(*topology.Task) error {
	panes := newPaneStore(&w.options, w.aggregate, w.store, &w.large.chunks, &w.large.pages)
	w.core = countWindows[In, K, A]{every: int64(w.options.Every), panes: panes, keys: &w.windows}
	return nil
}

func (w *countBolt[In, K, A, Out]) Execute(in In, out *topology.Emitter[Out]) error {
	key, err := checkAndKey(in, w.options.Check, w.options.Key)
	if err != nil {
		return err
	}
	if value, complete := w.core.add(key, in); complete {
		w.emit(Result[K, A]{Key: key, Value: value}, out)
	}
	return nil
}

func (w *countBolt[In, K, A, Out]) Finish(out *topology.Emitter[Out]) error {
	w.core.flush(func(key K, value A) { w.emit(Result[K, A]{Key: key, Value: value}, out) })
	return nil
}
