package flow

import (
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
)

// This file keeps a watermark behind the output of the tuples that came before it and are still held.
// Otherwise a window downstream would take that output for late.

type waitingWatermark struct {
	mark driver.Mark
	// before is greater than the arrival of every tuple that came earlier, and held counts
	// those of them that are still held and came after the watermark ahead of this one.
	before uint64
	held   int
}

// countBeforeWatermark notes that a tuple is held or released.
func (a *Anchors) countBeforeWatermark(arrival uint64, change int) {
	i, _ := slices.BinarySearchFunc(a.watermarks, arrival+1, func(w waitingWatermark, after uint64) int {
		return cmp.Compare(w.before, after)
	})
	if i < len(a.watermarks) {
		a.watermarks[i].held += change
	} else {
		a.heldSinceWatermark += change
	}
}

// delayWatermark reports whether the mark must wait, in which case a later shipment sends it.
func (a *Anchors) delayWatermark(m driver.Mark) bool {
	switch last := len(a.watermarks) - 1; {
	case a.heldSinceWatermark > 0:
		a.watermarks = append(a.watermarks, waitingWatermark{m, a.next, a.heldSinceWatermark})
		a.heldSinceWatermark = 0
	case last >= 0:
		a.watermarks[last].mark = m
	default:
		return false
	}
	return true
}

// dueWatermark removes the watermarks that wait no longer, and returns the last of them.
func (a *Anchors) dueWatermark() (m driver.Mark, ok bool) {
	for len(a.watermarks) > 0 && a.watermarks[0].held == 0 {
		m, ok, a.watermarks = a.watermarks[0].mark, true, a.watermarks[1:]
	}
	return m, ok
}
