package window

import (
	"slices"
	"sort"
)

// pane accumulates the tuples of one key that belong to the same set of windows. It is checkpointed, so its fields must
// keep their names.
type pane[A any] struct {
	// In sliding windows, First and Last are the ends of the first and last unfired windows that include the pane.
	// In a session, they are the times of its first and last tuples.
	First, Last int64
	Value       A
}

// span is the First and Last of a pane. It is part of a checkpointed key, so its fields must not change.
type span struct{ First, Last int64 }

func (p *pane[A]) span() span { return span{p.First, p.Last} }

// assigner assigns the tuples of one key to panes, and combines panes into windows. Panes are sorted by Last.
type assigner[A any] interface {
	// Assign finds or creates the pane for a tuple. The index is -1 if the tuple is late.
	Assign(panes []pane[A], at, watermark int64) (_ []pane[A], index int)
	// NextEnd returns the end of the earliest window. There must be at least one pane.
	NextEnd(panes []pane[A]) int64
	// Fire computes the earliest window, which has the given end, and returns the panes that later windows need.
	Fire(panes []pane[A], end int64) (_ []pane[A], start int64, value A)

	// The methods below select the panes that those above need, if they are too many to pass all.

	// LeastSpan returns the least span of a pane that a tuple may be added to.
	LeastSpan(at, watermark int64) span
	// LastEnd returns the end of the last window that includes a pane.
	LastEnd(span) int64
	// Reaches reports whether a pane may be in a window that ends at or before end.
	Reaches(s span, end int64) bool
}

func newAssigner[In any, K comparable, A any](o *Options[In, K], merge func(*A, A)) assigner[A] {
	switch {
	case o.Gap != 0:
		return sessionAssigner[A]{int64(o.Gap), merge}
	case o.Count != 0:
		return &slidingAssigner[A]{size: int64(o.Count), slide: int64(o.Every), merge: merge}
	}
	return newGrid(o, merge)
}

// slidingAssigner assigns tuples to windows that end at phase plus every multiple of slide. If slide equals size, they
// are tumbling windows.
type slidingAssigner[A any] struct {
	size, slide, phase int64
	merge              func(*A, A)
	// merged is scratch space. A local variable passed to merge would escape to the heap.
	merged A
	// first and last cache spanOf's results for the previous tuple, which usually saves two divisions.
	first, last endCache
}

// endCache remembers that endAfter returns end for every time in [from, end).
type endCache struct{ from, end int64 }

func (r *endCache) after(at, step, phase int64) int64 {
	if at < r.from || at >= r.end {
		r.end = endAfter(at, step, phase)
		r.from = r.end - step
	}
	return r.end
}

// endAfter returns the first time after at that is phase plus a multiple of step.
func endAfter(at, step, phase int64) int64 {
	past := (at - phase) % step
	if past < 0 {
		past += step
	}
	return at - past + step
}

// spanOf returns the ends of a tuple's first and last windows. It leaves out the windows that the tuple's watermark has
// closed, even if this task has not fired them yet.
func (s *slidingAssigner[A]) spanOf(at, watermark int64) (_ span, onTime bool) {
	last := s.last.after(at+s.size, s.slide, s.phase) - s.slide
	if last <= watermark {
		return span{}, false
	}
	return span{s.first.after(max(at, watermark), s.slide, s.phase), last}, true
}

func (s *slidingAssigner[A]) Assign(panes []pane[A], at, watermark int64) ([]pane[A], int) {
	own, onTime := s.spanOf(at, watermark)
	if !onTime {
		return panes, -1
	}
	if i := len(panes) - 1; i >= 0 && panes[i].Last == own.Last && panes[i].First == own.First {
		return panes, i
	}
	i := searchPanes(panes, own)
	if i == len(panes) || panes[i].Last != own.Last || panes[i].First != own.First {
		panes = slices.Insert(panes, i, pane[A]{First: own.First, Last: own.Last})
	}
	return panes, i
}

// searchPanes returns the index at which the pane with span s is, or would be inserted.
func searchPanes[A any](panes []pane[A], s span) int {
	return sort.Search(len(panes), func(i int) bool {
		return panes[i].Last > s.Last || panes[i].Last == s.Last && panes[i].First >= s.First
	})
}

func (s *slidingAssigner[A]) NextEnd(panes []pane[A]) int64 {
	end := panes[0].First
	for i := 1; i < len(panes) && panes[i].Last-s.size < end; i++ {
		end = min(end, panes[i].First)
	}
	return end
}

func (s *slidingAssigner[A]) Fire(panes []pane[A], end int64) (_ []pane[A], start int64, value A) {
	if s.slide == s.size {
		value = panes[0].Value
		return dropFirst(panes, 1), end - s.size, value
	}
	expired := 0
	for i := 0; i < len(panes) && panes[i].Last-s.size < end; i++ {
		if p := &panes[i]; p.First == end {
			s.merge(&s.merged, p.Value)
			p.First += s.slide
			if p.Last == end {
				expired++
			}
		}
	}
	var empty A
	value = s.merged
	s.merged = empty
	return dropFirst(panes, expired), end - s.size, value
}

func (s *slidingAssigner[A]) LeastSpan(at, watermark int64) span {
	own, _ := s.spanOf(at, watermark)
	return own
}

func (s *slidingAssigner[A]) LastEnd(p span) int64 { return p.Last }

func (s *slidingAssigner[A]) Reaches(p span, end int64) bool { return p.Last-s.size < end }
