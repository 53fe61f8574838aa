package state

import (
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/gale-stream/gale/topology/internal/statebackend"
)

// Clock is the time that timers follow.
type Clock uint8

const (
	// EventTime fires a timer when the watermark reaches its time, before the bolt's Watermark method is called and
	// before the watermark is passed on. The bolt's sources need an event time.
	EventTime Clock = iota
	// ProcessingTime fires a timer when the machine's clock reaches its time, or as soon after as the topology runs.
	ProcessingTime
)

// Timers is keyed state that holds one timer for each key. K follows the rules of a [Map]'s key, so a [SubKey] gives
// one key of the grouping several timers. List it in [Parts] with [OnTimer].
type Timers[K comparable] struct {
	due Map[K, int64]
	// firingEarly is set during the call for a timer that fires only because the input has ended.
	firingEarly bool
}

// Set sets a key's timer, and replaces any that it had. A time that has passed makes it fire promptly. A new key must
// be one that [Map.Put] would accept.
func (t *Timers[K]) Set(key K, at time.Time) {
	if t.firingEarly {
		t.due.Delete(key)
	} else {
		t.due.Put(key, clampedNanos(at))
	}
}

// Cancel removes a key's timer, if it has one.
func (t *Timers[K]) Cancel(key K) { t.due.Delete(key) }

// Get returns the time of a key's timer, in UTC.
func (t *Timers[K]) Get(key K) (at time.Time, ok bool) {
	nanos, ok := t.due.Get(key)
	if !ok {
		return time.Time{}, false
	}
	return time.Unix(0, nanos).UTC(), true
}

// A timer's time is kept between these, which are in the years 1677 and 2262.
var earliestTimer, latestTimer = time.Unix(0, math.MinInt64+1), time.Unix(0, math.MaxInt64-2)

func clampedNanos(at time.Time) int64 {
	switch {
	case at.Before(earliestTimer):
		at = earliestTimer
	case at.After(latestTimer):
		at = latestTimer
	}
	return at.UnixNano()
}

// OnTimer returns the part to list for a bolt's timers. Emitter is the type that the bolt's Execute takes:
//
//	func (w *watcher) State() state.Parts {
//		return state.Parts{"deadlines": state.OnTimer(&w.deadlines, state.EventTime, w.expire)}
//	}
//
//	func (w *watcher) expire(order string, at time.Time, out *topology.Emitter[Alert]) error
//
// The engine removes each timer that is due and calls fire, in the order of their times and never during another call
// to the bolt. fire may use the state of that key, and set its timer again. What it emits is unanchored, and covered by
// checkpoints. An error or a panic rolls the topology back, and a permanent error stops it.
//
// When the input ends, event time advances to the latest record. Then every remaining timer of either clock fires
// early, in order. A timer that those calls set is dropped, so that one which repeats comes to an end. When a topology
// is stopped, its timers stay in its state.
func OnTimer[K comparable, Emitter any](
	timers *Timers[K], clock Clock, fire func(key K, at time.Time, out Emitter) error,
) Part {
	timers.due.Layout = "timers in event time"
	if clock == ProcessingTime {
		timers.due.Layout = "timers in processing time"
	}
	due := func(_ K, at *int64) int64 { return *at }
	return withTimers(&timers.due, clock, due, func(out Emitter) statebackend.Fire[K] {
		return func(key K, at int64, early bool) error {
			timers.due.Delete(key)
			timers.firingEarly = early
			err := fire(key, time.Unix(0, at).UTC(), out)
			timers.firingEarly = false
			return err
		}
	})
}

// NotDue is what the function due of [OnDue] returns for a key that has no timer.
const NotDue int64 = math.MaxInt64

// OnDue is like [OnTimer], for a [Map] whose values say when they are due. That saves a second entry for each key. It
// returns the part to list in place of the map.
//
// After each Put, the key's timer is set to the result of due, in Unix nanoseconds. due must depend on its arguments
// alone. fire should delete the key, or put a value that is due later. If it does neither, the timer fires again after
// the next Put or restart, or when the key is next read from disk. When the input ends, timers fire until none is left.
func OnDue[K comparable, V, Emitter any](
	m *Map[K, V], clock Clock, due func(key K, value *V) int64, fire func(key K, at time.Time, out Emitter) error,
) Part {
	return withTimers(m, clock, due, func(out Emitter) statebackend.Fire[K] {
		return func(key K, at int64, _ bool) error { return fire(key, time.Unix(0, at).UTC(), out) }
	})
}

func withTimers[K comparable, V, Emitter any](
	m *Map[K, V], clock Clock, due func(K, *V) int64, bind func(Emitter) statebackend.Fire[K],
) Part {
	m.table.Timers = statebackend.TimerSpec[K, V]{
		ProcessingTime: clock == ProcessingTime,
		Due:            due,
		Bind: func(out any) (statebackend.Fire[K], error) {
			emitter, ok := out.(Emitter)
			if !ok {
				return nil, fmt.Errorf("the function of its timers takes a %s, and must take a %T",
					reflect.TypeFor[Emitter](), out)
			}
			return bind(emitter), nil
		},
	}
	return m
}
