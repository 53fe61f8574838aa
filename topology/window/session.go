package window

import (
	"slices"
	"sort"
)

// sessionAssigner assigns tuples to sessions, which end when a key has had no tuple for gap. A session is one pane.
type sessionAssigner[A any] struct {
	gap   int64
	merge func(*A, A)
}

func (s sessionAssigner[A]) Assign(panes []pane[A], at, watermark int64) ([]pane[A], int) {
	if at < watermark { // the tuple might belong to a session that has already fired
		return panes, -1
	}
	i := sort.Search(len(panes), func(i int) bool { return at < panes[i].Last+s.gap })
	if i == len(panes) || at+s.gap <= panes[i].First {
		return slices.Insert(panes, i, pane[A]{First: at, Last: at}), i
	}
	p := &panes[i]
	p.First, p.Last = min(p.First, at), max(p.Last, at)
	if i+1 < len(panes) && panes[i+1].First < at+s.gap { // the tuple bridges two sessions
		p.Last = panes[i+1].Last
		s.merge(&p.Value, panes[i+1].Value)
		panes = slices.Delete(panes, i+1, i+2)
	}
	return panes, i
}

func (s sessionAssigner[A]) NextEnd(panes []pane[A]) int64 { return panes[0].Last + s.gap }

func (s sessionAssigner[A]) Fire(panes []pane[A], _ int64) ([]pane[A], int64, A) {
	first := panes[0]
	return dropFirst(panes, 1), first.First, first.Value
}

func (s sessionAssigner[A]) LeastSpan(at, _ int64) span { return span{beginningOfTime, at - s.gap + 1} }

func (s sessionAssigner[A]) LastEnd(p span) int64 { return p.Last + s.gap }

func (s sessionAssigner[A]) Reaches(p span, end int64) bool { return p.Last+s.gap <= end }
