package window

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
)

// timeBolt drives a [timeCore] by watermarks.
type timeBolt[In any, K comparable, A, Out any] struct {
	definition[In, K, A, Out]
	clock
	windows       state.Map[K, timedKey[A]]
	parked        state.Map[state.SubKey[K, span], A]
	core          timeCore[In, K, A]
	late          lateTuples[In]
	flushed       flushed
	storedFlushed state.PerTask[[]interval]
}

func (d definition[In, K, A, Out]) newTimeBolt() *timeBolt[In, K, A, Out] {
	w := &timeBolt[In, K, A, Out]{definition: d, clock: newClock(d.options.Time == nil)}
	w.windows.Layout, w.parked.Layout = d.options.layout(), d.options.layout()
	w.storedFlushed.Layout = w.stored.Layout
	return w
}

func (w *timeBolt[In, K, A, Out]) State() state.Parts {
	return state.Parts{"windows": &w.windows, "ahead": &w.parked, "closed": &w.stored, "flushed": &w.storedFlushed}
}

func (w *timeBolt[In, K, A, Out]) Snapshot() error {
	w.storedFlushed.Set(slices.Clone(w.flushed))
	return w.clock.Snapshot()
}

func (w *timeBolt[In, K, A, Out]) Open(task *topology.Task) error {
	if o := w.options; o.Gap != 0 {
		w.core = newTimed(sessions[A]{int64(o.Gap), w.aggregate.Merge}, w.aggregate.Add, &w.windows)
	} else {
		phase := int64(o.origin() + o.Size)
		grid := &sliding[A]{size: int64(o.Size), slide: int64(o.Slide), phase: phase, merge: w.aggregate.Merge}
		w.core = newParking(grid, w.aggregate.Add, slidesAhead[A](), &w.windows, &w.parked)
		if axis := newLocalAxis(o.Zone, o.Size, o.Slide, o.Months != 0, o.Offset); axis != nil {
			w.core = localCore[In, K, A]{w.core, axis}
		}
	}
	w.flushed = slices.Concat(w.storedFlushed.Restored()...)
	if doubted := w.open(task); doubted != beginningOfTime {
		w.flushed = append(w.flushed, interval{doubted - int64(w.options.Size+w.options.Gap), doubted})
	}
	w.flushed.merge(w.closed)
	w.late = newLateTuples[In](task, lateStream, w.options.DropLate)
	return nil
}

func (w *timeBolt[In, K, A, Out]) Execute(in In, out *topology.Emitter[Out]) error {
	key, err := admit(in, w.options.Check, w.options.Key)
	if err != nil {
		return err
	}
	at, watermark, err := timeOf(&w.clock, w.options.Time, in, out)
	if err != nil {
		return err
	}
	watermark = w.flushed.watermarkAt(at, watermark)
	switch {
	case w.core.add(key, in, at, watermark):
	case w.processing: // the clock went back, or an earlier run flushed this window: the next takes the tuple
		w.core.add(key, in, watermark, watermark)
	default:
		w.late.add(in, at, watermark, out)
	}
	return nil
}

func (w *timeBolt[In, K, A, Out]) Watermark(t time.Time, out *topology.Emitter[Out]) error {
	if !w.processing {
		w.advance(nanos(t), out)
	}
	return nil
}

func (w *timeBolt[In, K, A, Out]) Finish(out *topology.Emitter[Out]) error {
	w.advance(endOfTime, out)
	return nil
}

// advance does not close time itself at the end of input, but only the
// windows that it emits. A later run on more input goes on after them.
func (w *timeBolt[In, K, A, Out]) advance(watermark int64, out *topology.Emitter[Out]) {
	if watermark != endOfTime {
		w.close(watermark)
	}
	believed := out.LatestBelieved().UnixNano()
	w.core.advance(watermark, func(key K, start, end int64, value A) {
		switch {
		case !w.processing && watermark == endOfTime:
			if start <= believed { // or else it has only wrong times, and must not shut out the right ones
				w.flushed.add(interval{start - max(int64(w.options.Gap)-1, 0), end})
			}
		case w.options.Gap == 0: // a session by the clock is over when its run is
			w.close(end)
		}
		w.emit(Result[K, A]{key, instantIn(start, w.options.Zone), instantIn(end, w.options.Zone), value}, out)
	})
	if watermark == endOfTime {
		w.flushed.merge(w.closed)
	}
}

// tickingBolt is a timeBolt that goes by the machine's clock.
type tickingBolt[In any, K comparable, A, Out any] struct{ *timeBolt[In, K, A, Out] }

func (d definition[In, K, A, Out]) newTickingBolt() tickingBolt[In, K, A, Out] {
	return tickingBolt[In, K, A, Out]{d.newTimeBolt()}
}

func (w tickingBolt[In, K, A, Out]) Config() []config.Option {
	return ticksFor(cmp.Or(w.options.Slide, w.options.Gap))
}

func (w tickingBolt[In, K, A, Out]) Tick(out *topology.Emitter[Out]) error {
	w.advance(time.Now().UnixNano(), out)
	return nil
}
