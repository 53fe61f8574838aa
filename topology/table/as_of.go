package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

const (
	// tableInput is the number of the bolt's input that has the table.
	tableInput = 1
	// Times are bounded as in windows, so that they fit nanoseconds with room to spare.
	firstYear, lastYear = 1800, 2199
	// endOfEventTime is the watermark once the inputs that have an event time have ended.
	endOfEventTime = math.MaxInt64 - 1
)

// asOfBolt joins each tuple with the row that was valid at its event time.
type asOfBolt[T, C, R any, K comparable, Out any] struct {
	join[T, C, R, K, Out]
	history history[K, R]
	// waiting has the tuples whose time the table's watermark had not passed when they arrived.
	waiting state.Map[state.SubKey[K, waitingID], waitingTuple[T]]
	serial  uint64

	// freedUpTo is the latest time at which a freed version ended. The watermark may start lower after a restart.
	freedUpTo       int64
	storedFreedUpTo state.PerTask[int64]
	// forgottenUpTo is the time of the latest deletion that was freed after the table's own watermark had passed it.
	forgottenUpTo       int64
	storedForgottenUpTo state.PerTask[int64]
	lateTuples          topology.Counter
}

// waitingID tells apart the waiting tuples of one key. It is checkpointed, so its fields must keep their names.
type waitingID struct {
	Time   int64
	Serial uint64
}

// waitingTuple has a tuple with the watermark at its arrival. It is checkpointed, so its fields must keep their names.
type waitingTuple[T any] struct {
	Tuple     T
	Watermark int64
}

func (j join[T, C, R, K, Out]) newAsOfBolt() *asOfBolt[T, C, R, K, Out] {
	j.spellings = newStore[K, []string](j.options)
	a := &asOfBolt[T, C, R, K, Out]{join: j, freedUpTo: math.MinInt64}
	layout := j.options.Layout
	a.waiting.Layout, a.storedFreedUpTo.Layout, a.storedForgottenUpTo.Layout = layout, layout, layout
	a.history.versions.Layout, a.history.times.pages.Layout, a.history.times.starts.Layout = layout, layout, layout
	return a
}

func (a *asOfBolt[T, C, R, K, Out]) State() state.Parts {
	// A watermark allows further events at its own time, so a tuple is due just after that.
	tupleDue := func(key state.SubKey[K, waitingID], _ *waitingTuple[T]) int64 { return key.Sub.Time + 1 }
	return state.Parts{
		"versions":    state.OnDue(&a.history.versions, state.EventTime, versionDue[K, R], a.free),
		"times":       &a.history.times.pages,
		"page-starts": &a.history.times.starts,
		"spellings":   a.spellings,
		"waiting":     state.OnDue(&a.waiting, state.EventTime, tupleDue, a.release),
		"freed":       &a.storedFreedUpTo,
		"forgotten":   &a.storedForgottenUpTo,
	}
}

func (a *asOfBolt[T, C, R, K, Out]) Open(task *topology.Task) error {
	a.open(task)
	a.lateTuples = task.Counter("late_tuples")
	a.freedUpTo = slices.Max(append([]int64{math.MinInt64}, a.storedFreedUpTo.Restored()...))
	a.forgottenUpTo = slices.Max(append([]int64{math.MinInt64}, a.storedForgottenUpTo.Restored()...))
	return nil
}

func (a *asOfBolt[T, C, R, K, Out]) Snapshot() error {
	a.storedFreedUpTo.Set(a.freedUpTo)
	a.storedForgottenUpTo.Set(a.forgottenUpTo)
	return nil
}

func (s *Side[T, K]) nanosOf(in T) (int64, error) {
	at, err := s.ReadTime(in)
	switch {
	case err != nil:
	case at.IsZero():
		err = errors.New("the tuple has no event time")
	case at.Year() < firstYear || at.Year() > lastYear:
		err = fmt.Errorf("the time %s is not in the years %d to %d", at.Format(time.RFC3339), firstYear, lastYear)
	}
	return at.UnixNano(), topology.Permanent(err)
}

func (a *asOfBolt[T, C, R, K, Out]) applyChange(in C, out *topology.Emitter[Out]) error {
	key, row, applies, err := a.readChange(in)
	if !applies {
		return err
	}
	at, err := a.table.nanosOf(in)
	if err != nil {
		return err
	}
	if row.Kind.Adds() && a.mayBeDeleted(key, at) {
		late := a.countLate(out, "the row's time is %s, and its key may have been deleted since, because the table "+
			"remembers only the deletions after %s", at, a.forgottenUpTo)
		if late != nil {
			out.Reject(topology.CauseLate, late)
		}
		return nil
	}
	if err := a.addSpelling(key, a.history.exists); err != nil {
		return err
	}
	if row.Kind.Adds() {
		a.history.put(key, at, version[R]{Row: row.Value})
	} else {
		a.history.put(key, at, version[R]{Deleted: true})
	}
	return nil
}

// mayBeDeleted reports whether a row could have been ended by a deletion that is forgotten. If its key has an earlier
// version, then none has been forgotten since that.
func (a *asOfBolt[T, C, R, K, Out]) mayBeDeleted(key rowKey[K], at int64) bool {
	if at >= a.forgottenUpTo {
		return false
	}
	_, hasEarlier := a.history.times.atOrBefore(key, at)
	return !hasEarlier
}

func (a *asOfBolt[T, C, R, K, Out]) Execute(in T, out *topology.Emitter[Out]) error {
	key, hasKey, err := a.stream.rowKeyOf(in)
	if err != nil {
		return err
	}
	at, err := a.stream.nanosOf(in)
	if err != nil {
		return err
	}
	if !hasKey {
		return a.finish(Match[T, R]{Tuple: in}, out)
	}
	watermark := max(out.Watermark().UnixNano(), a.freedUpTo)
	if at >= out.InputProgress(tableInput).UnixNano() && at >= a.freedUpTo {
		a.wait(key.Key, at, waitingTuple[T]{Tuple: in, Watermark: watermark})
		return nil
	}

	late, err := a.joinAt(in, key, at, watermark, out)
	if late != nil {
		out.Reject(topology.CauseLate, late)
	}
	return err
}

func (a *asOfBolt[T, C, R, K, Out]) wait(key K, at int64, tuple waitingTuple[T]) {
	for { // A restored tuple may have the serial number.
		a.serial++
		id := state.SubKey[K, waitingID]{Key: key, Sub: waitingID{Time: at, Serial: a.serial}}
		if _, isTaken := a.waiting.Peek(id); !isTaken {
			a.waiting.Put(id, tuple)
			return
		}
	}
}

// release joins a waiting tuple, whose time the watermark has passed.
func (a *asOfBolt[T, C, R, K, Out]) release(
	id state.SubKey[K, waitingID], _ time.Time, out *topology.Emitter[Out],
) error {
	w, _ := a.waiting.Peek(id)
	a.waiting.Delete(id)
	key, _, err := a.stream.rowKeyOf(w.Tuple)
	var late error
	if err == nil {
		late, err = a.joinAt(w.Tuple, key, id.Sub.Time, w.Watermark, out)
	}
	if late != nil {
		out.RejectStored(w.Tuple, topology.CauseLate, late)
	} else if err != nil {
		out.RejectStored(w.Tuple, topology.CauseError, err)
	}
	return nil
}

// joinAt emits a tuple with its row, or drops it as late. If it must become a dead letter instead, one of the errors
// says why.
//
// Behind the watermark only a row that is still valid counts. Any other may have been freed, which depends on timing.
func (a *asOfBolt[T, C, R, K, Out]) joinAt(
	in T, key rowKey[K], at, watermark int64, out *topology.Emitter[Out],
) (late, err error) {
	match, err := a.find(in, key, func(key rowKey[K]) (R, bool) {
		v, ok := a.history.at(key, at)
		return v.Row, ok && !v.Deleted && (v.Until > watermark || v.Until == forever)
	})
	switch {
	case err != nil:
		return nil, topology.Permanent(err)
	case match.Found || at >= watermark:
		return nil, a.finish(match, out)
	}
	return a.countLate(out, "its time is %s, and the table keeps only the rows that are valid from %s on",
		at, watermark), nil
}

// countLate counts a late tuple. It returns the reason for its dead letter, or nil if it is dropped.
func (a *asOfBolt[T, C, R, K, Out]) countLate(out *topology.Emitter[Out], format string, at, limit int64) error {
	a.lateTuples.Add(1)
	if a.options.DropLate {
		out.CountLateDrop()
		return nil
	}
	return fmt.Errorf(format+"; a longer lag waits for such records", formatTime(at), formatTime(limit))
}

// free removes a version that ended before the watermark. At the end of the input it stays, since a later run may
// continue the stream from an earlier time.
func (a *asOfBolt[T, C, R, K, Out]) free(id versionKey[K], due time.Time, out *topology.Emitter[Out]) error {
	if out.Watermark().UnixNano() >= endOfEventTime {
		return nil
	}
	key := rowKey[K]{Key: id.Key, Sub: id.Sub.Spelling}
	v, _ := a.history.versions.Peek(id)
	// A table with no watermark is in order of arrival, so a row that follows a forgotten deletion is a new one.
	if v.Deleted && v.Until == forever && !out.InputWatermark(tableInput).Before(due) {
		a.forgottenUpTo = max(a.forgottenUpTo, id.Sub.Time)
	}
	a.freedUpTo = max(a.freedUpTo, due.UnixNano()-1)
	a.history.remove(key, id.Sub.Time)
	if !a.history.exists(key) {
		a.removeSpelling(key, a.history.exists)
	}
	return nil
}

func formatTime(nanos int64) string { return time.Unix(0, nanos).UTC().Format(time.RFC3339Nano) }
