package keyed

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// A window's distinct and top keep their values in the cell until those are too many for one state value. They then
// move to a run: a sorted list that never changes, in pages that are state values of their own. As in an LSM tree, runs
// of similar length are merged, so a cell has few of them and a value is in few.

const (
	// maxCellBytes bounds the values in one cell, and maxPaneBytes those in all the cells of a pane.
	maxCellBytes, maxPaneBytes = 1 << 20, 4 << 20
	maxPageBytes               = 256 << 10
	// minValueBytes is what a short value counts as.
	minValueBytes = 64
)

// spill is the part of a cell that is in runs. It is stored in checkpoints, so its fields must keep their names, as
// must those of the types below.
type spill struct {
	Runs []run
	// Distinct counts all the cell's values. It is set only by [spiller.Load].
	Distinct int64
}

type run struct {
	Key           key
	ID            uint64
	Pages, Values int64
}

type runPageID struct {
	Run  uint64
	Page int64
}

type runPage struct {
	Values []key
	// Weights is empty for distinct.
	Weights []total
}

func (r run) page(n int64) state.SubKey[key, runPageID] {
	return state.SubKey[key, runPageID]{Key: r.Key, Sub: runPageID{Run: r.ID, Page: n}}
}

func (r run) id() state.SubKey[key, uint64] { return state.SubKey[key, uint64]{Key: r.Key, Sub: r.ID} }

func (c *cell) addRuns(runs ...run) {
	if c.Spill == nil {
		c.Spill = &spill{}
	}
	c.Spill.Runs = append(c.Spill.Runs, runs...)
}

// spiller is the window.Store of one task.
type spiller struct {
	*windower
	add       func(*[]cell, tuple.Tuple)
	cellBytes int
	pages     state.Map[state.SubKey[key, runPageID], runPage]
	// copies counts the further cells that refer to a run. They are those of results that may have to be retracted.
	copies state.Map[state.SubKey[key, uint64], int]
}

func (s *spiller) State() state.Parts {
	return state.Parts{"values": &s.pages, "value-copies": &s.copies}
}

func (s *spiller) Add(cells *[]cell, t tuple.Tuple) {
	s.add(cells, t)
	for i := range *cells {
		c, into := &s.columns[i], &(*cells)[i]
		if len(into.Values) == 0 {
			continue
		}
		text, _ := t.Get(c.field).(string) // The latest value stands for the length of all.
		if len(into.Values)*max(len(text), minValueBytes) > s.cellBytes {
			s.spill(s.by.checkedKey(t), c, into)
		}
	}
}

func (s *spiller) spill(k key, c *column, from *cell) {
	from.addRuns()
	runs := from.Spill.Runs
	kept, values := len(runs), int64(len(from.Values))
	for kept > 0 && runs[kept-1].Values <= 2*values {
		kept--
		values += runs[kept].Values
	}
	merged := s.write(k, c, s.merged(runs[kept:], from.Values))
	for _, old := range runs[kept:] {
		s.release(old)
	}
	runs = append(runs[:kept], merged)
	from.Spill.Runs, from.Values = runs, nil
}

func (s *spiller) write(k key, c *column, values iter.Seq2[key, total]) run {
	r := run{Key: k, ID: rand.Uint64()}
	var page runPage
	var bytes int
	flush := func() {
		s.pages.Put(r.page(r.Pages), page)
		r.Pages++
		page, bytes = runPage{}, 0
	}
	for value, weight := range values {
		page.Values = append(page.Values, value)
		if c.function == topOf {
			page.Weights = append(page.Weights, weight)
		}
		r.Values++
		bytes += max(len(value), minValueBytes)
		if bytes >= maxPageBytes {
			flush()
		}
	}
	if bytes > 0 {
		flush()
	}
	return r
}

// Load replaces the runs of each cell with what its result needs of them.
func (s *spiller) Load(cells []cell) []cell {
	if !slices.ContainsFunc(cells, func(c cell) bool { return c.Spill != nil }) {
		return cells
	}
	loaded := slices.Clone(cells)
	for i := range loaded {
		c, into := &s.columns[i], &loaded[i]
		if into.Spill == nil {
			continue
		}
		all := s.merged(into.Spill.Runs, into.Values)
		into.Spill, into.Values = &spill{}, nil
		if c.function == topOf {
			into.Values = heaviest(all, c.n)
			continue
		}
		for range all {
			into.Spill.Distinct++
		}
	}
	return loaded
}

// heaviest returns the n values with the greatest weights. The values come in order, so the first of a tie wins.
func heaviest(values iter.Seq2[key, total], n int) map[key]total {
	type candidate struct {
		value  key
		weight total
		sum    any
	}
	var best []candidate
	for value, weight := range values {
		sum := weight.value()
		i := len(best)
		for i > 0 && compareNumbers(sum, best[i-1].sum) > 0 {
			i--
		}
		if i < n {
			best = slices.Insert(best[:min(len(best), n-1)], i, candidate{value, weight, sum})
		}
	}
	weights := make(map[key]total, len(best))
	for _, c := range best {
		weights[c.value] = c.weight
	}
	return weights
}

func runsOf(cells []cell) (runs []run) {
	for i := range cells {
		if cells[i].Spill != nil {
			runs = append(runs, cells[i].Spill.Runs...)
		}
	}
	return runs
}

func (s *spiller) Retain(cells []cell) {
	for _, r := range runsOf(cells) {
		copies, _ := s.copies.Get(r.id())
		s.copies.Put(r.id(), copies+1)
	}
}

func (s *spiller) Release(cells []cell) {
	for _, r := range runsOf(cells) {
		s.release(r)
	}
}

// release deletes a run, unless another cell refers to it.
func (s *spiller) release(r run) {
	switch copies, _ := s.copies.Get(r.id()); copies {
	case 0:
		for n := range r.Pages {
			s.pages.Delete(r.page(n))
		}
	case 1:
		s.copies.Delete(r.id())
	default:
		s.copies.Put(r.id(), copies-1)
	}
}

// merged yields the values of some runs and of a map in order, each once and with the sum of its weights.
func (s *spiller) merged(runs []run, more map[key]total) iter.Seq2[key, total] {
	return func(yield func(key, total) bool) {
		var open cursors
		for _, r := range runs {
			first, _ := s.pages.Peek(r.page(0))
			open = append(open, &cursor{run: r, page: first})
		}
		if len(more) > 0 {
			page := runPage{Values: slices.Sorted(maps.Keys(more))}
			for _, value := range page.Values {
				page.Weights = append(page.Weights, more[value])
			}
			open = append(open, &cursor{page: page})
		}
		heap.Init(&open)

		for len(open) > 0 {
			value, weight := open[0].value(), total{Null: true}
			for len(open) > 0 && open[0].value() == value {
				if first := open[0]; len(first.page.Weights) > 0 {
					weight.merge(&first.page.Weights[first.index])
				}
				s.advance(&open)
			}
			if !yield(value, weight) {
				return
			}
		}
	}
}

// advance moves the first cursor to its next value.
func (s *spiller) advance(open *cursors) {
	c := (*open)[0]
	c.index++
	if c.index == len(c.page.Values) {
		c.pageNumber++
		if c.pageNumber >= c.run.Pages {
			heap.Pop(open)
			return
		}
		c.page, _ = s.pages.Peek(c.run.page(c.pageNumber))
		c.index = 0
	}
	heap.Fix(open, 0)
}

// cursor is a position in a run.
type cursor struct {
	run        run
	pageNumber int64
	page       runPage
	index      int
}

func (c *cursor) value() key { return c.page.Values[c.index] }

// cursors is a heap with the least value first.
type cursors []*cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return cmp.Less(h[i].value(), h[j].value()) }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
