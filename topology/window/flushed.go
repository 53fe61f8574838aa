package window

import (
	"cmp"
	"slices"
	"sort"
)

// mostFlushed bounds the stretches that are remembered. Beyond it the nearest are joined.
const mostFlushed = 1024

// interval has the times from From up to but not including To.
type interval struct{ From, To int64 }

// flushed has the stretches of time whose windows were emitted ahead of the watermark, because the input had ended.
// A later run must not emit them again. One time for all of them would do, but then the window of a single
// record with a wrong time would close all time before it. They are in order, and do not touch.
type flushed []interval

// add takes intervals in the order of their ends. Merge must follow.
func (f *flushed) add(next interval) {
	for last := len(*f) - 1; last >= 0 && (*f)[last].To >= next.From && (*f)[last].To <= next.To; last-- {
		next.From = min(next.From, (*f)[last].From)
		*f = (*f)[:last]
	}
	*f = append(*f, next)
}

// merge puts the intervals in order, and drops those that the watermark has passed.
func (f *flushed) merge(watermark int64) {
	slices.SortFunc(*f, func(a, b interval) int { return cmp.Compare(a.From, b.From) })
	*f = slices.DeleteFunc(*f, func(i interval) bool { return i.To <= watermark })
	f.join(0)
	if len(*f) > mostFlushed {
		var gaps []uint64
		for i := 1; i < len(*f); i++ {
			gaps = append(gaps, uint64((*f)[i].From-(*f)[i-1].To))
		}
		slices.Sort(gaps)
		f.join(gaps[len(*f)-mostFlushed-1])
	}
}

func (f *flushed) join(gap uint64) {
	joined := (*f)[:0]
	for _, next := range *f {
		last := len(joined) - 1
		if last >= 0 && (next.From <= joined[last].To || uint64(next.From-joined[last].To) <= gap) {
			joined[last].To = max(joined[last].To, next.To)
		} else {
			joined = append(joined, next)
		}
	}
	*f = joined
}

// watermarkAt returns the time up to which windows are closed for a tuple.
func (f flushed) watermarkAt(at, watermark int64) int64 {
	if len(f) == 0 {
		return watermark
	}
	i := sort.Search(len(f), func(i int) bool { return f[i].To > at })
	if i < len(f) && f[i].From <= at {
		return max(watermark, f[i].To)
	}
	return watermark
}
