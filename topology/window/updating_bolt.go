package window

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/state"
)

// openWindow is a window whose result may still change. It is checkpointed, so its fields must keep their names.
type openWindow[A any] struct {
	Current windowValue[A]
	// Changed is set if Current has tuples that are in no result yet.
	Changed bool
	// Emitted has the result that the next one replaces. A session has several after it has merged with others.
	Emitted []windowValue[A]
}

// emitBy returns when to emit a window that has changed. A session that has grown must take back its earlier result
// before the watermark passes that.
func (o *openWindow[A]) emitBy() int64 {
	if len(o.Emitted) > 0 {
		return o.Emitted[0].End
	}
	return o.Current.End
}

// windowKey identifies a tumbling or sliding window by its end on the calendar's scale, and a session by its start.
type windowKey[K comparable] = state.SubKey[K, int64]

// indexEntry has the end of a window, and the Sub of its key. It is checkpointed, so its fields must keep their names.
type indexEntry struct{ End, Sub int64 }

func compareEntries(a, b indexEntry) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Sub, b.Sub))
}

// updatingBolt is the bolt for windows that emit early or correct their results. It keeps whole windows and not panes,
// because it emits each of them many times.
type updatingBolt[In any, K comparable, A, Out any] struct {
	clock
	options   Options[In, K]
	aggregate Aggregate[In, A]
	store     Store[In, A]
	emit      func(change.Row[Result[K, A]], *topology.Emitter[Out])

	windows state.Map[windowKey[K], openWindow[A]]
	early   state.Timers[windowKey[K]]
	// index lists the windows of each key in order.
	index      state.Map[K, multiset.Root[indexEntry]]
	indexPages multiset.Pages[K, indexEntry]

	grid *slidingAssigner[A]
	axis *calendarAxis
	late lateTuples[In]
	// current is scratch space. A local variable passed to the aggregate would escape to the heap.
	current openWindow[A]

	// unflushed lists the windows that have changed since the last checkpoint, if feedsTable is set.
	unflushed  []windowKey[K]
	feedsTable bool
}

func newUpdatingBolt[In any, K comparable, A, Out any](
	o Options[In, K], aggregate Aggregate[In, A], emit func(change.Row[Result[K, A]], *topology.Emitter[Out]),
) *updatingBolt[In, K, A, Out] {
	w := &updatingBolt[In, K, A, Out]{clock: newClock(o.ReadTime == nil), options: o, aggregate: aggregate, emit: emit}
	w.store = w.aggregate.openStore()
	w.lateness = int64(o.AllowedLateness)
	w.windows.Layout = o.layout() + "; with updates"
	return w
}

func (w *updatingBolt[In, K, A, Out]) State() state.Parts {
	return withStoreParts(state.Parts{
		"windows":     state.OnDue(&w.windows, w.kind(), w.due, w.fire),
		"early":       state.OnTimer(&w.early, state.ProcessingTime, w.fireEarly),
		"index":       &w.index,
		"index-pages": &w.indexPages,
		"closed":      &w.storedClosed,
	}, w.store)
}

func (w *updatingBolt[In, K, A, Out]) Open(task *topology.Task) error {
	if w.options.Gap == 0 {
		w.grid, w.axis = newGrid(&w.options, w.aggregate.Merge), w.options.newAxis()
	}
	w.restore(task)
	w.feedsTable = task.FeedsTable()
	w.late = newLateTuples[In](task, lateStream, w.options.DropLate)
	return nil
}

func (w *updatingBolt[In, K, A, Out]) Execute(in In, out *topology.Emitter[Out]) error {
	key, err := checkAndKey(in, w.options.Check, w.options.Key)
	if err != nil {
		return err
	}
	at, watermark, err := timeOf(&w.clock, w.options.ReadTime, in, out)
	if err != nil {
		return err
	}
	closed := max(w.closed, w.lessLateness(watermark))
	if w.isProcessingTime { // the clock may go back
		at = max(at, closed)
	}
	add := w.addToGrid
	if w.grid == nil {
		add = w.addToSession
	}
	if !add(key, in, at, closed) {
		w.late.add(in, at, closed, out)
	}
	return nil
}

// addToGrid adds a tuple to each of its windows that ends after closed. It returns false if there is none.
func (w *updatingBolt[In, K, A, Out]) addToGrid(key K, in In, at, closed int64) bool {
	ends, onTime := w.grid.spanOf(w.axis.toScale(at), w.axis.toScale(closed))
	if !onTime {
		return false
	}
	for end := ends.First; end <= ends.Last; end += w.grid.slide {
		id := windowKey[K]{Key: key, Sub: end}
		open, exists := &w.current, false
		*open, exists = w.windows.Get(id)
		if !exists {
			open.Current.Start, open.Current.End = w.axis.fromScale(end-w.grid.size), w.axis.fromScale(end)
			w.changeIndex(key, indexEntry{End: open.Current.End, Sub: end}, +1)
		}
		w.accumulate(id, open, in)
	}
	return true
}

// addToSession is like addToGrid. A tuple before closed might belong to a session that is already deleted.
func (w *updatingBolt[In, K, A, Out]) addToSession(key K, in In, at, closed int64) bool {
	if at < closed {
		return false
	}
	start, end := at, at+int64(w.options.Gap)
	var open openWindow[A]
	for i, entry := range w.sessionsBetween(key, start, end) {
		id := windowKey[K]{Key: key, Sub: entry.Sub}
		next, _ := w.windows.Get(id)
		if i == 0 {
			open = next
		} else { // The tuple bridges two sessions.
			w.aggregate.Merge(&open.Current.Value, next.Current.Value)
			open.Emitted = append(open.Emitted, next.Emitted...)
		}
		start, end = min(start, next.Current.Start), max(end, next.Current.End)
		w.changeIndex(key, entry, -1)
		if id.Sub != start {
			w.windows.Delete(id)
			w.early.Cancel(id)
			open.Changed = false // so that accumulate sets the timer again
		}
	}
	open.Current.Start, open.Current.End = start, end
	w.changeIndex(key, indexEntry{End: end, Sub: start}, +1)
	w.accumulate(windowKey[K]{Key: key, Sub: start}, &open, in)
	return true
}

// sessionsBetween returns the sessions of a key that overlap the times from start up to end.
func (w *updatingBolt[In, K, A, Out]) sessionsBetween(key K, start, end int64) (sessions []indexEntry) {
	root, _ := w.index.Peek(key)
	for item := range w.indexOf(key, &root).From(indexEntry{End: start + 1, Sub: beginningOfTime}) {
		if item.Value.Sub >= end {
			break
		}
		sessions = append(sessions, item.Value)
	}
	return sessions
}

func (w *updatingBolt[In, K, A, Out]) indexOf(key K, root *multiset.Root[indexEntry]) *multiset.Set[K, indexEntry] {
	return &multiset.Set[K, indexEntry]{Pages: &w.indexPages, Root: root, Key: key, Compare: compareEntries}
}

// changeIndex adds (+1) or removes (-1) a window.
func (w *updatingBolt[In, K, A, Out]) changeIndex(key K, entry indexEntry, difference int64) {
	root, _ := w.index.Get(key)
	w.indexOf(key, &root).Add(entry, difference)
	if root.Len == 0 {
		w.index.Delete(key)
	} else {
		w.index.Put(key, root)
	}
}

// accumulate adds a tuple to a window, and stores it.
func (w *updatingBolt[In, K, A, Out]) accumulate(id windowKey[K], open *openWindow[A], in In) {
	w.aggregate.Add(&open.Current.Value, in)
	if !open.Changed && w.options.EmitEvery > 0 {
		w.noteChanged(id)
		// All keys emit at the same moments, so that their results can be compared.
		next := toTime(endAfter(time.Now().UnixNano(), int64(w.options.EmitEvery), 0))
		if _, isSet := w.early.Get(id); !isSet {
			w.early.Set(id, next)
		}
	}
	open.Changed = true
	w.windows.Put(id, *open)
}

// due returns when a window is to be emitted or deleted. A late tuple makes that a time that has passed, so its
// correction follows promptly.
func (w *updatingBolt[In, K, A, Out]) due(_ windowKey[K], open *openWindow[A]) int64 {
	if open.Changed {
		return open.emitBy()
	}
	return open.Current.End + w.lateness
}

func (w *updatingBolt[In, K, A, Out]) fire(id windowKey[K], at time.Time, out *topology.Emitter[Out]) error {
	if inputEnded := w.onTimer(at, out.Watermark()); inputEnded {
		return w.fireEarly(id, at, out)
	}
	open, _ := w.windows.Get(id)
	if open.Changed {
		w.publish(id.Key, &open, out)
	}
	if at.UnixNano() < open.Current.End+w.lateness {
		w.windows.Put(id, open)
		return nil
	}
	release(w.store, open.Current.Value)
	release(w.store, open.Emitted[0].Value)
	w.windows.Delete(id)
	w.early.Cancel(id)
	w.changeIndex(id.Key, indexEntry{End: open.Current.End, Sub: id.Sub}, -1)
	return nil
}

// fireEarly emits a window if it has changed, and keeps it open.
func (w *updatingBolt[In, K, A, Out]) fireEarly(id windowKey[K], _ time.Time, out *topology.Emitter[Out]) error {
	if open, _ := w.windows.Peek(id); !open.Changed {
		return nil
	}
	open, _ := w.windows.Get(id)
	w.publish(id.Key, &open, out)
	w.windows.Put(id, open)
	return nil
}

// publish replaces a window's earlier results with its current value.
func (w *updatingBolt[In, K, A, Out]) publish(key K, open *openWindow[A], out *topology.Emitter[Out]) {
	emit := func(kind change.Kind, v windowValue[A]) {
		w.emit(change.Row[Result[K, A]]{Kind: kind, Value: w.result(key, v)}, out)
	}
	kind := change.Insert
	for _, old := range slices.Backward(open.Emitted) { // Only the first can have the same start.
		if old.Start == open.Current.Start {
			emit(change.Retract, old)
			kind = change.Update
		} else {
			emit(change.Delete, old)
		}
		release(w.store, old.Value)
	}
	emit(kind, w.copyOf(open.Current))
	open.Emitted = []windowValue[A]{w.copyOf(open.Current)}
	open.Changed = false
	if w.store != nil {
		w.store.Retain(open.Emitted[0].Value)
	}
}

func (w *updatingBolt[In, K, A, Out]) result(key K, v windowValue[A]) Result[K, A] {
	v.Value = loaded(w.store, v.Value)
	return resultOf(key, v, w.options.Zone)
}

// copyOf returns a value that later tuples do not change.
func (w *updatingBolt[In, K, A, Out]) copyOf(v windowValue[A]) windowValue[A] {
	copied := windowValue[A]{Start: v.Start, End: v.End}
	w.aggregate.Merge(&copied.Value, v.Value)
	return copied
}

func (w *updatingBolt[In, K, A, Out]) Watermark(t time.Time, _ *topology.Emitter[Out]) error {
	w.onWatermark(t)
	return nil
}
