package window

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology"
)

// Result is the value of one window of one key. A window with no tuples has no result.
type Result[K comparable, A any] struct {
	Key K
	// The window covers the times from Start up to but not including End. Both are zero for a count window.
	Start, End time.Time
	Value      A
}

// Time returns the last instant of the window. It is the result's event time, for a window or join downstream.
func (r Result[K, A]) Time() time.Time { return r.End.Add(-time.Nanosecond) }

// windowValue is a Result without its key. It is checkpointed, so its fields must keep their names.
type windowValue[A any] struct {
	Start, End int64
	Value      A
}

func resultOf[K comparable, A any](key K, v windowValue[A], zone *time.Location) Result[K, A] {
	return Result[K, A]{Key: key, Start: toTimeIn(v.Start, zone), End: toTimeIn(v.End, zone), Value: v.Value}
}

const lateStream = "late"

var (
	errCountBeforeTable = errors.New("its windows that are not full would come only after the stream; " +
		"use a running aggregate")
	errClockBeforeTable = errors.New("its windows in processing time would close only after the stream has begun; " +
		"give it emit_every, or an event time")
)

// Late returns the stream of tuples that arrived after all of their event-time windows had closed. They are counted in
// the metric late_tuples, and become dead letters unless a bolt subscribes to this stream.
func Late[In, Out any](window *topology.Component[Out]) topology.Stream[In] {
	return topology.AddOutput(window, topology.Output[In]{Name: lateStream})
}

// Add adds a bolt that emits each window once, when it closes or the input ends.
func Add[In any, K comparable, A any](b *topology.Builder, name string, options Options[In, K],
	aggregate Aggregate[In, A], inputs ...topology.Input[In],
) *topology.Component[Result[K, A]] {
	return AddFunc(b, name, options, aggregate, func(r Result[K, A], out *topology.Emitter[Result[K, A]]) {
		out.Emit(r)
	}, inputs...)
}

// AddFunc is like [Add], but calls emit to turn each result into tuples. emit may keep or change the result's Value.
func AddFunc[In any, K comparable, A, Out any](b *topology.Builder, name string, options Options[In, K],
	aggregate Aggregate[In, A], emit func(Result[K, A], *topology.Emitter[Out]), inputs ...topology.Input[In],
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	options.Key = keyReader(options.Key, reject, inputs...)
	options.complete(aggregate.Merge != nil, reject)
	if options.EmitEvery != 0 || options.AllowedLateness != 0 {
		reject("", errors.New("windows with EmitEvery or AllowedLateness change their results; use AddUpdating"))
	}
	if aggregate.Add == nil || emit == nil {
		reject("aggregate", errors.New("its Add, or the function that emits, is nil"))
	}
	for _, in := range inputs {
		reject("key", checkGrouping(in.Edge(), options.Key != nil))
	}

	d := definition[In, K, A, Out]{options: options, aggregate: aggregate, emit: emit}
	if options.Count != 0 {
		c := topology.AddBolt(b, name, d.newCountBolt, inputs...).ValidatesFirst()
		return answeringQueries[K, A](c.RefusesTables(errCountBeforeTable))
	}
	c := topology.AddBolt(b, name, d.newTimeBolt, inputs...).ValidatesFirst().EmitsUnanchored()
	if options.ReadTime != nil {
		Late[In](c.NeedEventTime())
	} else {
		c.RefusesTables(errClockBeforeTable)
	}
	return answeringQueries[K, A](c)
}

// definition holds what all tasks of a window bolt share.
type definition[In any, K comparable, A, Out any] struct {
	options   Options[In, K]
	aggregate Aggregate[In, A]
	emit      func(Result[K, A], *topology.Emitter[Out])
	// store is set only in a task's copy, and only if the aggregate has one.
	store Store[In, A]
}

// forTask returns a copy of the definition that uses a store of its own, if the aggregate has one.
func (d definition[In, K, A, Out]) forTask() definition[In, K, A, Out] {
	d.store = d.aggregate.openStore()
	return d
}
