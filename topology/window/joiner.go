package window

import (
	"slices"
	"sort"
)

// bufferedTuple is a tuple that a join keeps for future matches. It is checkpointed, so its fields must keep their
// names.
type bufferedTuple[T any] struct {
	At    int64
	Tuple T
	// Matched is set once the tuple has had a match, except on a right side that is not outer. GivenUp is set once it
	// has been emitted as unmatched.
	Matched, GivenUp bool
}

const leftSide, rightSide = "left", "right"

// joiner implements a join, with no I/O and no clock. A left tuple at time t matches every right tuple of the same key
// from t-before to t+after.
type joiner[L, R any, K comparable] struct {
	before, after int64
	// size, if set, makes it a window join: each tuple's time becomes the last instant of its tumbling window.
	size int64
	// origin is the start of any one window. Both size and origin are measured on axis, if that is set.
	origin    int64
	axis      *calendarAxis
	maxPerKey int
	emit      func(Pair[L, R])
	// store splits each key's tuples into buckets of time as wide as the range in which a tuple can match. Otherwise,
	// when a replay reads one side far ahead, all of its tuples would pile up in one state value.
	store pageStore[L, R, K]
	// pageBytes is the size at which a page is full.
	pageBytes int

	left  joinSide[L, K]
	right joinSide[R, K]
	// where, if set, is a further condition that a pair must meet.
	where func(L, R) bool
}

func (j *joiner[L, R, K]) isOuter() bool { return j.left.isOuter || j.right.isOuter }

func (j *joiner[L, R, K]) accepts(left L, right R) bool {
	return j.where == nil || j.where(left, right)
}

func (j *joiner[L, R, K]) bucketWidth() int64 { return max(j.size, j.before+j.after) }

func (j *joiner[L, R, K]) bucketOf(key K, at int64) bucketKey[K] {
	return bucketKey[K]{Key: key, Sub: endAfter(at, j.bucketWidth(), 0)}
}

// align returns the last instant of the tumbling window that contains at. In an interval join it returns at.
func (j *joiner[L, R, K]) align(at int64) int64 {
	if j.size == 0 {
		return at
	}
	if j.axis != nil {
		return j.axis.fromScale(endAfter(j.axis.toScale(at), j.size, j.origin)) - 1
	}
	return endAfter(at, j.size, j.origin) - 1
}

// addLeft emits a left tuple's matches, and buffers it if more may come. It returns false if the tuple is late. The
// watermark must have reached all timers that fired.
func (j *joiner[L, R, K]) addLeft(key K, left L, at, watermark int64) (bool, error) {
	at = j.align(at)
	if at < max(watermark, j.left.lateBefore) {
		return false, nil
	}
	if j.left.isNull(left) {
		j.emitLeftIfUnmatched(&bufferedTuple[L]{At: at, Tuple: left})
		return true, nil
	}
	if j.right.isOuter && j.missedRight(key, left, at) {
		return false, nil
	}
	if j.right.hasPassed(at + j.after) {
		matched := j.matchRights(key, left, at)
		j.emitLeftIfUnmatched(&bufferedTuple[L]{At: at, Tuple: left, Matched: matched})
		return true, nil
	}

	packed := j.left.packed(left)
	bytes := j.left.bytesOf(packed)
	target, err := j.pageFor(key, at, leftInput, bytes)
	if err != nil {
		return true, err
	}
	matched := j.matchRights(key, left, at)
	j.bufferLeft(target, bufferedTuple[L]{At: at, Tuple: packed, Matched: matched}, bytes)
	return true, nil
}

func (j *joiner[L, R, K]) bufferLeft(id pageKey[K], left bufferedTuple[L], bytes int) {
	page, exists := j.store.Get(id)
	page.Left = insertByTime(page.Left, left)
	page.Bytes += bytes
	j.put(id, page, exists)
}

// missedRight reports whether a left tuple matches a right one that was already emitted as unmatched, at the end of an
// earlier run's input. That makes it late.
func (j *joiner[L, R, K]) missedRight(key K, left L, at int64) bool {
	first, last := at-j.before, at+j.after
	missed := func(p bufferedTuple[R]) bool { return p.GivenUp && j.accepts(left, j.right.unpacked(&p)) }
	for _, nearby := range j.pagesBetween(key, rightInput, first, last) {
		if slices.ContainsFunc(between(nearby.Right, first, last), missed) {
			return true
		}
	}
	return false
}

// missedLeft is like missedRight, for a right tuple.
func (j *joiner[L, R, K]) missedLeft(key K, right R, at int64) bool {
	first, last := at-j.after, at+j.before
	missed := func(p bufferedTuple[L]) bool { return p.GivenUp && j.accepts(j.left.unpacked(&p), right) }
	for _, nearby := range j.pagesBetween(key, leftInput, first, last) {
		if slices.ContainsFunc(between(nearby.Left, first, last), missed) {
			return true
		}
	}
	return false
}

// matchRights pairs a left tuple with the buffered right ones.
func (j *joiner[L, R, K]) matchRights(key K, left L, at int64) (matched bool) {
	first, last := at-j.before, at+j.after
	for id, page := range j.pagesBetween(key, rightInput, first, last) {
		partners := between(page.Right, first, last)
		if j.right.isOuter && len(partners) > 0 {
			page, _ = j.store.Get(id)
			partners = between(page.Right, first, last)
		}
		changed := false
		for i := range partners {
			partner := &partners[i]
			if right := j.right.unpacked(partner); j.accepts(left, right) {
				matched = true
				if j.right.isUnmatched(partner) {
					partner.Matched, changed = true, true
				}
				j.emit(Pair[L, R]{Left: left, Right: right, Matched: true, Time: toTime(max(at, partner.At))})
			}
		}
		if changed {
			j.store.Put(id, page)
		}
	}
	return matched
}

// addRight is like addLeft, for a right tuple.
func (j *joiner[L, R, K]) addRight(key K, right R, at, watermark int64) (bool, error) {
	at = j.align(at)
	if at < max(watermark, j.right.lateBefore) {
		return false, nil
	}
	if j.right.isNull(right) {
		j.emitRightIfUnmatched(&bufferedTuple[R]{At: at, Tuple: right})
		return true, nil
	}
	if j.left.isOuter && j.missedLeft(key, right, at) {
		return false, nil
	}
	if j.left.hasPassed(at + j.before) {
		matched := j.matchLefts(key, right, at)
		j.emitRightIfUnmatched(&bufferedTuple[R]{At: at, Tuple: right, Matched: matched})
		return true, nil
	}

	packed := j.right.packed(right)
	bytes := j.right.bytesOf(packed)
	target, err := j.pageFor(key, at, rightInput, bytes)
	if err != nil {
		return true, err
	}
	matched := j.matchLefts(key, right, at)
	j.bufferRight(target, bufferedTuple[R]{At: at, Tuple: packed, Matched: matched}, bytes)
	return true, nil
}

func (j *joiner[L, R, K]) bufferRight(id pageKey[K], right bufferedTuple[R], bytes int) {
	page, exists := j.store.Get(id)
	page.Right = insertByTime(page.Right, right)
	page.Bytes += bytes
	j.put(id, page, exists)
}

// matchLefts pairs a right tuple with the buffered left ones.
func (j *joiner[L, R, K]) matchLefts(key K, right R, at int64) (matched bool) {
	first, last := at-j.after, at+j.before
	for id, nearby := range j.pagesBetween(key, leftInput, first, last) {
		if len(between(nearby.Left, first, last)) == 0 {
			continue
		}
		page, _ := j.store.Get(id)
		partners := between(page.Left, first, last)
		changed := false
		for i := range partners {
			partner := &partners[i]
			if left := j.left.unpacked(partner); j.accepts(left, right) {
				changed = changed || !partner.Matched
				matched, partner.Matched = true, true
				j.emit(Pair[L, R]{Left: left, Right: right, Matched: true, Time: toTime(max(at, partner.At))})
			}
		}
		if changed {
			j.store.Put(id, page)
		}
	}
	return matched
}

// timersPerBucket is how often, at most, an inner interval join trims a page within the width of a bucket. Trimming it
// at each tuple's own time would rewrite the page for every tuple.
const timersPerBucket = 16

// dueTime returns when to delete a tuple that can no longer match from the time expiry on.
func (j *joiner[L, R, K]) dueTime(expiry int64) int64 {
	step := j.bucketWidth() / timersPerBucket
	if j.isOuter() || j.size != 0 || step == 0 { // An outer join must emit an unmatched tuple on time.
		return expiry
	}
	return endAfter(expiry-1, step, 0)
}

// put stores a page, and sets its timer unless an earlier one is set.
func (j *joiner[L, R, K]) put(key pageKey[K], page joinPage[L, R], hasTimer bool) {
	due := int64(endOfTime)
	if len(page.Left) > 0 {
		due = page.Left[0].At + j.after + 1
	}
	if len(page.Right) > 0 {
		due = min(due, page.Right[0].At+j.before+1)
	}
	if !hasTimer || due < page.Due && j.dueTime(due) < page.Due {
		page.Due = j.dueTime(due)
	}
	j.store.Put(key, page)
}

// expire handles a page's timer. It deletes the tuples that only a late tuple could still match, and an outer join
// emits the unmatched ones.
func (j *joiner[L, R, K]) expire(id pageKey[K]) {
	page, _ := j.store.Peek(id)
	lefts, rights := firstFrom(page.Left, page.Due-j.after), firstFrom(page.Right, page.Due-j.before)
	if j.isOuter() {
		for _, left := range page.Left[:lefts] {
			j.emitLeftIfUnmatched(&left)
		}
		for _, right := range page.Right[:rights] {
			j.emitRightIfUnmatched(&right)
		}
	}
	if lefts == len(page.Left) && rights == len(page.Right) {
		j.store.Delete(id)
	} else {
		page, _ = j.store.Get(id)
		page.Left, page.Right = dropFirst(page.Left, lefts), dropFirst(page.Right, rights)
		j.put(id, page, false)
	}
	if id.Sub.Number > 0 {
		j.countExpired(id, lefts+rights)
	}
}

// flush emits the unmatched tuples at the end of input. It deletes nothing, because a later run may bring more matches.
func (j *joiner[L, R, K]) flush() {
	if !j.isOuter() {
		return
	}
	for id, page := range j.store.all {
		if !j.left.hasUnmatched(page.Left) && !j.right.hasUnmatched(page.Right) {
			continue
		}
		page, _ = j.store.Get(id)
		for i := range page.Left {
			if j.emitLeftIfUnmatched(&page.Left[i]) {
				page.Left[i].GivenUp = true
			}
		}
		for i := range page.Right {
			if j.emitRightIfUnmatched(&page.Right[i]) {
				page.Right[i].GivenUp = true
			}
		}
		j.store.Put(id, page)
	}
}

func (j *joiner[L, R, K]) emitLeftIfUnmatched(left *bufferedTuple[L]) (emitted bool) {
	if !j.left.isUnmatched(left) {
		return false
	}
	j.emit(Pair[L, R]{Left: j.left.unpacked(left), Time: toTime(left.At + j.after)})
	return true
}

func (j *joiner[L, R, K]) emitRightIfUnmatched(right *bufferedTuple[R]) (emitted bool) {
	if !j.right.isUnmatched(right) {
		return false
	}
	j.emit(Pair[L, R]{Right: j.right.unpacked(right), RightOnly: true, Time: toTime(right.At + j.before)})
	return true
}

// firstFrom returns the index of the first tuple whose time is at or later.
func firstFrom[T any](side []bufferedTuple[T], at int64) int {
	return sort.Search(len(side), func(i int) bool { return side[i].At >= at })
}

// between returns the tuples whose times are from first to last, inclusive.
func between[T any](side []bufferedTuple[T], first, last int64) []bufferedTuple[T] {
	return side[firstFrom(side, first):firstFrom(side, last+1)]
}

func insertByTime[T any](side []bufferedTuple[T], w bufferedTuple[T]) []bufferedTuple[T] {
	if len(side) == 0 || side[len(side)-1].At <= w.At {
		return append(side, w)
	}
	return slices.Insert(side, firstFrom(side, w.At+1), w)
}
