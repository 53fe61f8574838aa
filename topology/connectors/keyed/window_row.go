package keyed

import (
	"time"

	"github.com/gale-stream/gale/topology/internal/boxed"
	"github.com/gale-stream/gale/topology/tuple"
	"github.com/gale-stream/gale/topology/window"
)

// windowScratch is what one result of a window leaves for the next. Many keys emit the same window in a row.
type windowScratch struct {
	// cells is nil or has one empty cell for each column.
	cells      []cell
	start, end boxedTime
}

// boxedTime avoids an allocation when the same time is converted to an interface value again.
type boxedTime struct {
	time  time.Time
	value any
}

func (b *boxedTime) of(t time.Time) any {
	if b.value == nil || !b.time.Equal(t) {
		b.time, b.value = t, t
	}
	return b.value
}

// getScratch returns memory that no other task uses until it is put back in w.scratch.
func (w *windower) getScratch() *windowScratch {
	if s, ok := w.scratch.Get().(*windowScratch); ok {
		return s
	}
	return &windowScratch{}
}

func (w *windower) newCells() []cell {
	s := w.getScratch()
	cells := s.cells
	s.cells = nil
	w.scratch.Put(s)
	if cells == nil {
		cells = make([]cell, len(w.columns))
	}
	return cells
}

// recycle takes cells to which nothing else refers.
func (w *windower) recycle(cells []cell) {
	clear(cells)
	s := w.getScratch()
	s.cells = cells
	w.scratch.Put(s)
}

func (w *windower) row(r window.Result[key, []cell]) tuple.Tuple {
	t := w.by.tuple(r.Key, 2+len(w.columns))
	if w.timed {
		s := w.getScratch()
		t = append(t,
			tuple.Field{Name: "window_start", Value: s.start.of(r.Start)},
			tuple.Field{Name: "window_end", Value: s.end.of(r.End)})
		w.scratch.Put(s)
	}
	integers := make(boxed.Integers, 0, len(w.columns))
	for i := range w.columns {
		c := &w.columns[i]
		if n, ok := c.integerResult(&r.Value[i]); ok {
			t = append(t, tuple.Field{Name: c.name, Value: integers.Box(n)})
		} else {
			t = append(t, tuple.Field{Name: c.name, Value: c.result(&r.Value[i])})
		}
	}
	return t
}
