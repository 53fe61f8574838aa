package table

import (
	"math"
	"time"

	"github.com/gale-stream/gale/topology/state"
)

// forever is the Until of a row's last version.
const forever = math.MaxInt64

// deletionRetention is the event time for which a deleted key is remembered.
const deletionRetention = 24 * time.Hour

// history has the versions of each row. Each is an entry of its own, so a row may have any number of them.
type history[K comparable, R any] struct {
	versions state.Map[versionKey[K], version[R]]
	times    timeIndex[K]
}

// versionKey names a version of a row, or a page of its times.
type versionKey[K comparable] = state.SubKey[K, versionID]

// versionID is checkpointed, so its fields must keep their names.
type versionID struct {
	Spelling string
	Time     int64
}

func versionKeyOf[K comparable](key rowKey[K], at int64) versionKey[K] {
	return versionKey[K]{Key: key.Key, Sub: versionID{Spelling: key.Sub, Time: at}}
}

// version is a row from the time in its key up to Until. It is checkpointed, so its fields must keep their names.
type version[R any] struct {
	Row     R
	Deleted bool
	Until   int64
}

// versionDue returns the watermark at which a version is freed. That is after the tuples that need it are due. A
// deletion that is its row's last version stays for longer, or else an older row that arrived late would undo it.
func versionDue[K comparable, R any](id versionKey[K], v *version[R]) int64 {
	switch {
	case v.Until != forever:
		return v.Until + 1
	case v.Deleted:
		return id.Sub.Time + int64(deletionRetention)
	}
	return state.NotDue
}

// at returns the version that was valid at a time.
func (h *history[K, R]) at(key rowKey[K], at int64) (v version[R], ok bool) {
	from, ok := h.times.atOrBefore(key, at)
	if !ok {
		return v, false
	}
	v, ok = h.versions.Peek(versionKeyOf(key, from))
	return v, ok && at < v.Until
}

// put adds a version, or replaces the one with the same time. Versions may come in any order.
func (h *history[K, R]) put(key rowKey[K], at int64, v version[R]) {
	if from, ok := h.times.atOrBefore(key, at); ok && from < at {
		previous, _ := h.versions.Peek(versionKeyOf(key, from))
		previous.Until = min(previous.Until, at)
		h.versions.Put(versionKeyOf(key, from), previous)
	}
	v.Until = h.times.after(key, at)
	if replaced, ok := h.versions.Peek(versionKeyOf(key, at)); ok {
		v.Until = replaced.Until
	}
	h.times.add(key, at)
	h.versions.Put(versionKeyOf(key, at), v)
}

func (h *history[K, R]) remove(key rowKey[K], at int64) {
	h.versions.Delete(versionKeyOf(key, at))
	h.times.remove(key, at)
}

func (h *history[K, R]) exists(key rowKey[K]) bool {
	return h.times.after(key, math.MinInt64) != forever
}
