package topology

import (
	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/internal/retry"
)

// mostHandedBack bounds what is remembered of a relay that never returns the records it is asked to retry.
const mostHandedBack = 10 * retry.MaxWaiting

type earlierTries struct {
	retry.Attempts
	span  trace.SpanContext
	round uint8
}

// routed returns the emitter for a route.
func routed[T any](task *Task, route Route) *SpoutEmitter[T] {
	out := Output[T]{Name: route.Stream}.OfSpout(task)
	if route.Task != 0 {
		out = out.To(route.Task)
	}
	return out
}

func (r *replayer[T, P]) passOn(record T, position P) {
	route := r.relay.Route(position)
	out := routed[T](r.task, route)
	r.relay.Emitted(position, out.output.Receivers(func() {
		if route.Untracked {
			r.task.intake.Tally.Read++
			out.Emit(record)
			return
		}
		var id uint64
		if history, ok := r.handedBack[position]; ok {
			id = r.queue.Add(pendingRecord[T, P]{record, position, &rareParts[T]{route: route}, history.round})
			*r.queue.Attempts(id) = history.Attempts
			r.task.spout.sampler.noteFailure(id, history.span)
			delete(r.handedBack, position)
		} else {
			id = r.addRead(record, position, &rareParts[T]{route: route})
			r.task.intake.Tally.Read++
		}
		out.EmitTracked(record, id)
	}))
}

func (r *replayer[T, P]) handBack(id uint64) {
	if r.handedBack == nil || len(r.handedBack) >= mostHandedBack {
		r.handedBack = map[any]earlierTries{}
	}
	p := *r.queue.Record(id)
	r.handedBack[p.position] = earlierTries{*r.queue.Attempts(id), r.task.spout.sampler.failed[id], p.round}
	r.queue.Remove(id)
	r.forgetTry(id)
	r.relay.Retry(p.position, p.rare.failure)
}
