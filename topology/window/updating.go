package window

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
)

// AddUpdating is like [Add], for windows with the option EmitEvery or AllowedLateness. A window's first result is an
// insert, and each later one retracts the one before it. A session whose start changes is deleted and inserted again.
//
// The aggregate needs its Merge, and its Add is called once for each window that a tuple is in. When the input ends,
// the open windows are emitted and also kept, so that a later run can correct them.
func AddUpdating[In any, K comparable, A any](b *topology.Builder, name string, options Options[In, K],
	aggregate Aggregate[In, A], inputs ...topology.Input[In],
) *topology.Component[change.Row[Result[K, A]]] {
	type row = change.Row[Result[K, A]]
	emit := func(r row, out *topology.Emitter[row]) { out.Emit(r) }
	c := AddUpdatingFunc(b, name, options, aggregate, emit, inputs...)
	c.DeclareUpdates(options.Updates([]string{"Value.Key"}, "Value.Start", "Value.End"))
	return c
}

// AddUpdatingFunc is like [AddUpdating], but calls emit to turn each change into tuples. The caller declares the
// updates of its stream, for example with [Options.Updates].
func AddUpdatingFunc[In any, K comparable, A, Out any](b *topology.Builder, name string, options Options[In, K],
	aggregate Aggregate[In, A], emit func(change.Row[Result[K, A]], *topology.Emitter[Out]),
	inputs ...topology.Input[In],
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	options.Key = keyReader(options.Key, reject, inputs...)
	options.complete(true, reject)
	if aggregate.Add == nil || aggregate.Merge == nil || emit == nil {
		reject("aggregate", errors.New("its Add or Merge, or the function that emits, is nil"))
	}
	reject("emit_every", checkLength(options.EmitEvery))
	reject("allowed_lateness", checkLength(options.AllowedLateness))
	switch {
	case options.AllowedLateness != 0 && options.ReadTime == nil:
		reject("allowed_lateness", errors.New("it needs windows in event time"))
	case options.Count != 0:
		reject("emit_every", errors.New("windows of a count of tuples cannot emit early"))
	}
	for _, in := range inputs {
		reject("key", checkGrouping(in.Edge(), options.Key != nil))
	}

	newBolt := func() *updatingBolt[In, K, A, Out] { return newUpdatingBolt(options, aggregate, emit) }
	c := topology.AddBolt(b, name, newBolt, inputs...).ValidatesFirst().EmitsUnanchored()
	if options.ReadTime != nil {
		c.DelayWatermark(max(options.AllowedLateness, 0))
		Late[In](c)
	}
	return answeringQueries[K, A](c)
}

// Updates describes the changes that [AddUpdatingFunc] makes with these options, given the names that their key, start
// and end have in its stream.
func (o *Options[In, K]) Updates(key []string, start, end string) topology.Updates {
	fields := append(slices.Clip(key), start)
	slides := o.Slide != 0 || o.SlideWeeks != 0 || o.SlideMonths != 0
	if o.Zone != nil && slides { // The windows that would begin in an hour that the clocks skip all begin after it.
		fields = append(fields, end)
	}
	return topology.Updates{Mode: topology.Retracting, Key: fields, Paired: true}
}
