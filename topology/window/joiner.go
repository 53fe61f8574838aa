package window

import (
	"iter"
	"slices"
	"sort"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/state"
)

// waiting is a tuple that a join keeps for partners yet to come.
type waiting[T any] struct {
	At    int64
	Tuple T
	// Matched says that a left tuple has had a partner, and GivenUp that the end of input has emitted it without one.
	Matched, GivenUp bool
}

// joinedKey is the stored form of one page of one stretch of one key of a join. Each side is in order of time.
type joinedKey[L, R any] struct {
	Due   int64
	Left  []waiting[L]
	Right []waiting[R]
	// Bytes estimates all that was put in. The first release did not store it.
	Bytes int
}

const leftSide, rightSide = "left", "right"

// joinSide is what the core knows of one side's tuples.
type joinSide[T any, K comparable] struct {
	Side[T, K]
	sizer serialization.Sizer[T]
	// measured holds the tuple that the sizer points to, which would otherwise be allocated.
	measured T
}

func (s *joinSide[T, K]) keyOf(in T) (key K) {
	if s.Key == nil {
		return key
	}
	return s.Key(in)
}

func (s *joinSide[T, K]) isNull(in T) bool { return s.NullKey != nil && s.NullKey(in) }

func (s *joinSide[T, K]) bytesOf(in T) int {
	s.measured = in
	return s.sizer.Size(&s.measured) + tupleOverhead
}

// joiner is the core of a join. A left tuple at t is the partner of each right one from t-before to t+after.
type joiner[L, R any, K comparable] struct {
	before, after int64
	// size, if set, moves each tuple to the last instant of its tumbling window.
	size int64
	// One such window begins at origin. They are on the scale of axis, if that is set.
	origin int64
	axis   *localAxis
	// outer says that a left tuple with no partner is emitted too.
	outer bool
	most  int
	emit  func(left L, right R, matched bool, at int64)
	// keys is by stretches of time as long as a tuple's reach, so that what a replay reads ahead does not pile up in one value.
	keys   table[stretch[K], joinedKey[L, R]]
	timers agenda[stretch[K]]

	left  joinSide[L, K]
	right joinSide[R, K]
	// where, if set, is a further condition on partners.
	where func(L, R) bool
	// lastPage has the number of the last page, for each stretch that has had more than one.
	lastPage  map[stretch[K]]int64
	pageBytes int
}

func (j *joiner[L, R, K]) accepts(left L, right R) bool {
	return j.where == nil || j.where(left, right)
}

// stretch is a key and the end of a stretch of time.
type stretch[K comparable] = state.SubKey[K, int64]

func (j *joiner[L, R, K]) width() int64 { return max(j.size, j.before+j.after) }

func (j *joiner[L, R, K]) stretchOf(key K, at int64) stretch[K] {
	return stretch[K]{Key: key, Sub: endAfter(at, j.width(), 0)}
}

// stretches yields the stored pages of the one or two stretches with the times from first to last.
func (j *joiner[L, R, K]) stretches(key K, first, last int64) iter.Seq2[stretch[K], joinedKey[L, R]] {
	return func(yield func(stretch[K], joinedKey[L, R]) bool) {
		for s := j.stretchOf(key, first); s.Sub-j.width() <= last; s.Sub += j.width() {
			for page, open := range j.pages(s) {
				if !yield(page, open) {
					return
				}
			}
		}
	}
}

func (j *joiner[L, R, K]) restore() {
	var unmeasured []stretch[K]
	for page, open := range j.keys.All() {
		if open.Bytes == 0 {
			unmeasured = append(unmeasured, page)
			continue
		}
		j.notePage(page)
		j.timers.set(open.Due, page)
	}
	for _, page := range unmeasured {
		j.upgrade(page)
	}
}

func (j *joiner[L, R, K]) aligned(at int64) int64 {
	if j.size == 0 {
		return at
	}
	if j.axis != nil {
		return j.axis.unscaled(endAfter(j.axis.scaled(at), j.size, j.origin)) - 1
	}
	return endAfter(at, j.size, j.origin) - 1
}

// addLeft and addRight report whether the tuple was in time. Its watermark is no earlier than any given to advance.
func (j *joiner[L, R, K]) addLeft(key K, left L, at, watermark int64) (bool, error) {
	if at = j.aligned(at); at < watermark {
		return false, nil
	}
	if j.left.isNull(left) {
		j.giveUp([]waiting[L]{{At: at, Tuple: left}})
		return true, nil
	}
	bytes, matched := j.left.bytesOf(left), false
	own, err := j.pageFor(key, at, leftSide, bytes)
	if err != nil {
		return true, err
	}
	for _, near := range j.stretches(key, at-j.before, at+j.after) {
		for _, partner := range between(near.Right, at-j.before, at+j.after) {
			if j.accepts(left, partner.Tuple) {
				matched = true
				j.emit(left, partner.Tuple, true, max(at, partner.At))
			}
		}
	}
	open, known := j.keys.Get(own)
	open.Left = inserted(open.Left, waiting[L]{At: at, Tuple: left, Matched: matched})
	open.Bytes += bytes
	j.keep(own, open, known)
	return true, nil
}

func (j *joiner[L, R, K]) addRight(key K, right R, at, watermark int64) (bool, error) {
	if at = j.aligned(at); at < watermark {
		return false, nil
	}
	if j.right.isNull(right) {
		return true, nil
	}
	first, last := at-j.after, at+j.before
	missed := func(p waiting[L]) bool { return p.GivenUp && j.accepts(p.Tuple, right) }
	for _, near := range j.stretches(key, first, last) {
		if slices.ContainsFunc(between(near.Left, first, last), missed) {
			return false, nil
		}
	}
	bytes := j.right.bytesOf(right)
	own, err := j.pageFor(key, at, rightSide, bytes)
	if err != nil {
		return true, err
	}
	open, known := j.keys.Get(own)
	open.Right = inserted(open.Right, waiting[R]{At: at, Tuple: right})
	open.Bytes += bytes
	j.keep(own, open, known)
	for s, near := range j.stretches(key, first, last) {
		partners, changed := between(near.Left, first, last), false
		for i := range partners {
			if left := &partners[i]; j.accepts(left.Tuple, right) {
				changed = changed || !left.Matched
				left.Matched = true
				j.emit(left.Tuple, right, true, max(at, left.At))
			}
		}
		if changed {
			j.keys.Put(s, near)
		}
	}
	return true, nil
}

// keep stores a key, and sets its timer unless an earlier one is set.
func (j *joiner[L, R, K]) keep(key stretch[K], open joinedKey[L, R], hasTimer bool) {
	due := int64(endOfTime)
	if len(open.Left) > 0 {
		due = open.Left[0].At + j.after + 1
	}
	if len(open.Right) > 0 {
		due = min(due, open.Right[0].At+j.before+1)
	}
	if !hasTimer || due < open.Due {
		open.Due = due
		j.timers.set(due, key)
	}
	j.keys.Put(key, open)
}

// advance forgets the tuples whose partners would now be late.
func (j *joiner[L, R, K]) advance(watermark int64) {
	for next, ok := j.timers.next(watermark); ok; next, ok = j.timers.next(watermark) {
		open, known := j.keys.Get(next.key)
		if !known || open.Due != next.due {
			continue
		}
		expired := open.Left[:firstFrom(open.Left, next.due-j.after)]
		j.giveUp(expired)
		open.Left = dropFirst(open.Left, len(expired))
		open.Right = dropFirst(open.Right, firstFrom(open.Right, next.due-j.before))
		if len(open.Left)+len(open.Right) == 0 {
			j.deletePage(next.key)
		} else {
			j.keep(next.key, open, false)
		}
	}
}

// flush is for the end of input. It forgets nothing, because a later run may bring more partners.
func (j *joiner[L, R, K]) flush() {
	for key, open := range j.keys.All() {
		if j.giveUp(open.Left) {
			j.keys.Put(key, open)
		}
	}
}

func (j *joiner[L, R, K]) giveUp(lefts []waiting[L]) (changed bool) {
	var none R
	for i := range lefts {
		if left := &lefts[i]; j.outer && !left.Matched && !left.GivenUp {
			left.GivenUp, changed = true, true
			j.emit(left.Tuple, none, false, left.At+j.after)
		}
	}
	return changed
}

func firstFrom[T any](side []waiting[T], at int64) int {
	return sort.Search(len(side), func(i int) bool { return side[i].At >= at })
}

func between[T any](side []waiting[T], first, last int64) []waiting[T] {
	return side[firstFrom(side, first):firstFrom(side, last+1)]
}

func inserted[T any](side []waiting[T], w waiting[T]) []waiting[T] {
	return slices.Insert(side, firstFrom(side, w.At+1), w)
}
