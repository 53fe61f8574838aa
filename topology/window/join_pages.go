package window

import (
	"cmp"
	"fmt"
	"iter"
	"time"
)

// A stretch of a busy key is stored as several pages, since one value of state has a limit and is written whole.
// Page n is under the stretch's end plus n nanoseconds.
const (
	defaultPageBytes = 2 << 20
	// mostTupleBytes is what a page of its own can hold.
	mostTupleBytes = 15 << 20
	// tupleOverhead stands for what is stored beside a tuple.
	tupleOverhead = 16
)

func (j *joiner[L, R, K]) firstPage(page stretch[K]) stretch[K] {
	return j.stretchOf(page.Key, page.Sub-j.width())
}

// pages yields those of one stretch that are stored.
func (j *joiner[L, R, K]) pages(first stretch[K]) iter.Seq2[stretch[K], joinedKey[L, R]] {
	return func(yield func(stretch[K], joinedKey[L, R]) bool) {
		last := first.Sub + j.lastPage[first]
		for page := first; page.Sub <= last; page.Sub++ {
			if open, known := j.keys.Get(page); known && !yield(page, open) {
				return
			}
		}
	}
}

func (j *joiner[L, R, K]) notePage(page stretch[K]) {
	first := j.firstPage(page)
	if n := page.Sub - first.Sub; n > j.lastPage[first] {
		if j.lastPage == nil {
			j.lastPage = map[stretch[K]]int64{}
		}
		j.lastPage[first] = n
	}
}

func (j *joiner[L, R, K]) deletePage(page stretch[K]) {
	j.keys.Delete(page)
	first := j.firstPage(page)
	for range j.pages(first) {
		return
	}
	delete(j.lastPage, first)
}

// addPage returns the place of a further page. A stretch of a few nanoseconds may have no room for one.
func (j *joiner[L, R, K]) addPage(first stretch[K]) stretch[K] {
	page := stretch[K]{Key: first.Key, Sub: first.Sub + min(j.lastPage[first]+1, j.width()-1)}
	j.notePage(page)
	return page
}

// pageFor returns the page that is to keep one more tuple of a side, or an error if the key has too many.
func (j *joiner[L, R, K]) pageFor(key K, at int64, side string, bytes int) (stretch[K], error) {
	first := j.stretchOf(key, at)
	page, used, kept := first, 0, 0
	for stored, open := range j.pages(first) {
		page, used = stored, open.Bytes
		if side == leftSide {
			kept += len(open.Left)
		} else {
			kept += len(open.Right)
		}
	}
	switch {
	case kept >= j.most:
		return page, fmt.Errorf("the join already keeps %d %s tuples of the key %.100s for one stretch of %v, "+
			"which is its max_per_key; shorten the window", j.most, side, fmt.Sprint(key), time.Duration(j.width()))
	case bytes > mostTupleBytes:
		return page, fmt.Errorf("a %s tuple of the key %.100s takes %d bytes, and a join keeps none above %d",
			side, fmt.Sprint(key), bytes, mostTupleBytes)
	case used > 0 && used+bytes > cmp.Or(j.pageBytes, defaultPageBytes):
		return j.addPage(first), nil
	}
	return page, nil
}

// upgrade measures a page of the first release, and moves it if its tuples now have another key.
func (j *joiner[L, R, K]) upgrade(page stretch[K]) {
	open, _ := j.keys.Get(page)
	key := page.Key
	for i := range open.Left {
		key = j.left.keyOf(open.Left[i].Tuple)
		open.Bytes += j.left.bytesOf(open.Left[i].Tuple)
	}
	for i := range open.Right {
		key = j.right.keyOf(open.Right[i].Tuple)
		open.Bytes += j.right.bytesOf(open.Right[i].Tuple)
	}
	if key != page.Key {
		j.keys.Delete(page)
		page = j.addPage(stretch[K]{Key: key, Sub: page.Sub})
	}
	j.keep(page, open, false)
}
