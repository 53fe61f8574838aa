package window

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

// timeBolt is the bolt for windows that emit one result each. It feeds tuples and timers to a [timeWindows].
type timeBolt[In any, K comparable, A, Out any] struct {
	definition[In, K, A, Out]
	clock
	windows state.Map[K, keyPanes[A]]
	large   largeState[K, A]
	// ahead has the panes that the first release stored apart, because they were far ahead of the watermark.
	ahead state.Map[state.SubKey[K, span], A]
	// The times in core are on the scale of axis.
	core          timeWindows[In, K, A]
	axis          *calendarAxis
	late          lateTuples[In]
	flushed       flushedIntervals
	storedFlushed state.PerTask[[]interval]
}

func (d definition[In, K, A, Out]) newTimeBolt() *timeBolt[In, K, A, Out] {
	w := &timeBolt[In, K, A, Out]{definition: d.forTask(), clock: newClock(d.options.ReadTime == nil)}
	w.windows.Layout = d.options.layout()
	w.ahead.Layout = w.windows.Layout
	w.storedFlushed.Layout = w.storedClosed.Layout
	return w
}

func (w *timeBolt[In, K, A, Out]) State() state.Parts {
	due := func(_ K, open *keyPanes[A]) int64 { return w.axis.fromScale(open.Due) }
	return withStoreParts(w.large.addParts(state.Parts{
		"windows": state.OnDue(&w.windows, w.kind(), due, w.fire),
		"ahead":   &w.ahead,
		"closed":  &w.storedClosed,
		"flushed": &w.storedFlushed,
	}), w.store)
}

func (w *timeBolt[In, K, A, Out]) Snapshot() error {
	w.storedFlushed.Set(slices.Clone(w.flushed))
	return w.clock.Snapshot()
}

func (w *timeBolt[In, K, A, Out]) Open(task *topology.Task) error {
	panes := newPaneStore(&w.options, w.aggregate, w.store, &w.large.chunks, &w.large.pages)
	w.core = timeWindows[In, K, A]{panes: panes, keys: &w.windows}
	if w.options.Gap == 0 {
		w.axis = w.options.newAxis()
	}
	if w.ahead.Len() > 0 {
		w.core.upgrade(&w.ahead)
	}

	w.flushed = slices.Concat(w.storedFlushed.Restored()...)
	ignored := w.restore(task)
	if ignored != beginningOfTime {
		// Earlier windows reopen, but the one just before the ignored time stays closed.
		w.flushed = append(w.flushed, interval{ignored - int64(w.options.Size+w.options.Gap), ignored})
	}
	w.flushed.normalize(w.closed)
	w.late = newLateTuples[In](task, lateStream, w.options.DropLate)
	return nil
}

func (w *timeBolt[In, K, A, Out]) Execute(in In, out *topology.Emitter[Out]) error {
	key, err := checkAndKey(in, w.options.Check, w.options.Key)
	if err != nil {
		return err
	}
	at, watermark, err := timeOf(&w.clock, w.options.ReadTime, in, out)
	if err != nil {
		return err
	}
	watermark = w.flushed.watermarkAt(at, watermark)
	if w.core.add(key, in, w.axis.toScale(at), w.axis.toScale(watermark)) {
		return nil
	}
	if w.isProcessingTime {
		// The clock went back, or an earlier run flushed this window. The tuple goes into the next window.
		w.core.add(key, in, w.axis.toScale(watermark), w.axis.toScale(watermark))
	} else {
		w.late.add(in, at, watermark, out)
	}
	return nil
}

// fire emits the window that ends at a key's timer. At the end of input all windows fire, but only those are closed and
// not all of time, so that a later run with more input can continue after them.
func (w *timeBolt[In, K, A, Out]) fire(key K, at time.Time, out *topology.Emitter[Out]) error {
	inputEnded := w.onTimer(at, out.Watermark())
	start, end, value, ended := w.core.fire(key)
	if !ended {
		return nil
	}
	start, end = w.axis.fromScale(start), w.axis.fromScale(end)
	switch {
	case !inputEnded:
	case !w.isProcessingTime:
		// A window that holds only implausible times stays open for the tuples that really belong in it.
		if start <= out.LatestPlausibleTime().UnixNano() {
			w.flushed.add(interval{start - max(int64(w.options.Gap)-1, 0), end})
		}
	case w.options.Gap == 0: // a session in processing time ends with the run, so its end closes nothing
		w.closeUpTo(end)
	}
	w.emit(resultOf(key, windowValue[A]{start, end, value}, w.options.Zone), out)
	return nil
}

func (w *timeBolt[In, K, A, Out]) Watermark(t time.Time, _ *topology.Emitter[Out]) error {
	watermark := w.onWatermark(t)
	if watermark == endOfTime {
		w.flushed.normalize(w.closed)
	}
	return nil
}
