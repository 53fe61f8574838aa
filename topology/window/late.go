package window

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
)

// lateTuples deals with the tuples of one input that come after their windows have closed.
type lateTuples[T any] struct {
	counter topology.Counter
	// stream is nil if no bolt takes it.
	stream *topology.Emitter[T]
	drop   bool
}

func newLateTuples[T any](task *topology.Task, stream string, drop bool) lateTuples[T] {
	l := lateTuples[T]{counter: task.Counter("late_tuples"), drop: drop}
	if slices.ContainsFunc(task.Edges(), func(e topology.Edge) bool { return e.From == task.Component() && e.Stream == stream }) {
		l.stream = topology.Output[T]{Name: stream}.Of(task)
	}
	return l
}

type rejecter interface {
	Reject(topology.Cause, error)
	DropLate()
}

func (l *lateTuples[T]) add(in T, at, watermark int64, out rejecter) {
	l.counter.Add(1)
	switch {
	case l.stream != nil:
		l.stream.EmitLate(in)
	case l.drop:
		out.DropLate()
	case watermark == endOfTime:
		out.Reject(topology.CauseLate, fmt.Errorf("its time is %s, and the inputs with an event time have ended", format(at)))
	default:
		out.Reject(topology.CauseLate, fmt.Errorf("its time is %s, and windows had closed up to %s; a longer lag waits for such records",
			format(at), format(watermark)))
	}
}

func format(nanos int64) string { return instant(nanos).Format(time.RFC3339Nano) }
