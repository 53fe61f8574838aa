package window

import (
	"slices"
	"sort"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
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

// windowValue is checkpointed, so its fields must keep their names.
type windowValue[A any] struct {
	Start, End int64
	Value      A
}

// windowKey identifies one tumbling or sliding window by its end on the calendar's scale. With zero for that, it
// identifies all sessions of a key.
type windowKey[K comparable] = state.SubKey[K, int64]

// updatingBolt is the bolt for windows that emit early or correct their results. It keeps whole windows and not panes,
// because it emits each of them many times.
type updatingBolt[In any, K comparable, A, Out any] struct {
	clock
	options   Options[In, K]
	aggregate Aggregate[In, A]
	store     Store[In, A]
	emit      func(change.Row[Result[K, A]], *topology.Emitter[Out])

	// windows has lists that are sorted by time.
	windows state.Map[windowKey[K], []openWindow[A]]
	early   state.Timers[windowKey[K]]
	grid    *slidingAssigner[A]
	axis    *calendarAxis
	late    lateTuples[In]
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
		"windows": state.OnDue(&w.windows, w.kind(), w.due, w.fire),
		"early":   state.OnTimer(&w.early, state.ProcessingTime, w.fireEarly),
		"closed":  &w.storedClosed,
	}, w.store)
}

func (w *updatingBolt[In, K, A, Out]) Snapshot() error {
	if w.store != nil {
		w.store.Sweep(w.accumulators)
	}
	return w.clock.Snapshot()
}

func (w *updatingBolt[In, K, A, Out]) Open(task *topology.Task) error {
	if w.options.Gap == 0 {
		w.grid, w.axis = newGrid(&w.options, w.aggregate.Merge), w.options.newAxis()
	}
	w.restore(task)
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
		list, exists := w.windows.Get(id)
		if !exists {
			empty := windowValue[A]{Start: w.axis.fromScale(end - w.grid.size), End: w.axis.fromScale(end)}
			list = []openWindow[A]{{Current: empty}}
		}
		w.accumulate(id, list, 0, in)
	}
	return true
}

// addToSession is like addToGrid. A tuple before closed might belong to a session that is already deleted.
func (w *updatingBolt[In, K, A, Out]) addToSession(key K, in In, at, closed int64) bool {
	if at < closed {
		return false
	}
	id, end := windowKey[K]{Key: key}, at+int64(w.options.Gap)
	list, _ := w.windows.Get(id)
	i := sort.Search(len(list), func(i int) bool { return at < list[i].Current.End })
	if i == len(list) || end <= list[i].Current.Start {
		list = slices.Insert(list, i, openWindow[A]{Current: windowValue[A]{Start: at, End: end}})
	}

	session := &list[i].Current
	session.Start, session.End = min(session.Start, at), max(session.End, end)
	if i+1 < len(list) && list[i+1].Current.Start < end { // the tuple bridges two sessions
		next := list[i+1]
		session.End = next.Current.End
		w.aggregate.Merge(&session.Value, next.Current.Value)
		list[i].Emitted = append(list[i].Emitted, next.Emitted...)
		list = slices.Delete(list, i+1, i+2)
	}
	w.accumulate(id, list, i, in)
	return true
}

// accumulate adds a tuple to one window of a list, and stores the list.
func (w *updatingBolt[In, K, A, Out]) accumulate(id windowKey[K], list []openWindow[A], i int, in In) {
	w.aggregate.Add(&list[i].Current.Value, in)
	if !list[i].Changed && w.options.EmitEvery > 0 {
		// All keys emit at the same moments, so that their results can be compared.
		next := toTime(endAfter(time.Now().UnixNano(), int64(w.options.EmitEvery), 0))
		if _, isSet := w.early.Get(id); !isSet {
			w.early.Set(id, next)
		}
	}
	list[i].Changed = true
	w.windows.Put(id, list)
}

// due returns when the first window of a list is to be emitted or deleted. A late tuple makes that a time that has
// passed, so its correction follows promptly.
func (w *updatingBolt[In, K, A, Out]) due(_ windowKey[K], list *[]openWindow[A]) int64 {
	due := (*list)[0].Current.End + w.lateness
	for i := range *list {
		if open := &(*list)[i]; open.Changed || open.emitBy() >= due {
			return min(due, open.emitBy())
		}
	}
	return due
}

func (w *updatingBolt[In, K, A, Out]) fire(id windowKey[K], at time.Time, out *topology.Emitter[Out]) error {
	if inputEnded := w.onTimer(at, out.Watermark()); inputEnded {
		return w.fireEarly(id, at, out)
	}
	list, _ := w.windows.Get(id)
	now, expired := at.UnixNano(), 0
	for i := 0; i < len(list) && list[i].emitBy() <= now; i++ {
		w.publish(id.Key, &list[i], out)
		if list[i].Current.End+w.lateness <= now {
			expired++
		}
	}
	if expired < len(list) {
		w.windows.Put(id, dropFirst(list, expired))
		return nil
	}
	w.windows.Delete(id)
	w.early.Cancel(id)
	return nil
}

// fireEarly emits the windows of a list that have changed, and keeps them open.
func (w *updatingBolt[In, K, A, Out]) fireEarly(id windowKey[K], _ time.Time, out *topology.Emitter[Out]) error {
	list, _ := w.windows.Peek(id)
	if !slices.ContainsFunc(list, func(open openWindow[A]) bool { return open.Changed }) {
		return nil
	}
	list, _ = w.windows.Get(id)
	for i := range list {
		w.publish(id.Key, &list[i], out)
	}
	w.windows.Put(id, list)
	return nil
}

// publish replaces a window's earlier results with its current value, if that has changed.
func (w *updatingBolt[In, K, A, Out]) publish(key K, open *openWindow[A], out *topology.Emitter[Out]) {
	if !open.Changed {
		return
	}
	emit := func(kind change.Kind, v windowValue[A]) {
		if w.store != nil {
			v.Value = w.store.Load(v.Value)
		}
		zone := w.options.Zone
		result := Result[K, A]{Key: key, Start: toTimeIn(v.Start, zone), End: toTimeIn(v.End, zone), Value: v.Value}
		w.emit(change.Row[Result[K, A]]{Kind: kind, Value: result}, out)
	}
	kind := change.Insert
	for _, old := range slices.Backward(open.Emitted) { // Only the first can have the same start.
		if old.Start == open.Current.Start {
			emit(change.Retract, old)
			kind = change.Update
		} else {
			emit(change.Delete, old)
		}
	}
	emit(kind, w.copyOf(open.Current))
	open.Emitted = []windowValue[A]{w.copyOf(open.Current)}
	open.Changed = false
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
