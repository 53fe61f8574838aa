package topology

import (
	"math"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

const (
	// autoSampleEvery is the pace of a spout's traces, and again of those of its retries, unless a rate is set.
	autoSampleEvery = 100 * time.Millisecond
	// A failed tree is remembered until it is replayed, up to this number and for this long.
	mostFailedTrees = 1024
	failedTreesFor  = 2 * time.Minute
)

// sampler picks the trees that a spout task traces.
type sampler struct {
	// plain is how many emits may go by with no thought. It is all that the hot path looks at.
	plain int64
	// skip is the rest of the gap to the next sample.
	skip int64

	rate  float64
	every time.Duration
	// due and retryDue are when the next tree and the next retry may be traced, without a rate.
	due, retryDue time.Time

	// parent is the context that the next emit continues.
	parent trace.SpanContext
	// failed maps the ids of failed trees to their spans, which are zero if they were not traced.
	failed      map[uint64]trace.SpanContext
	failedUntil time.Time
}

func (s *sampler) init(c config.Config, tasks int) {
	*s = sampler{rate: c.TraceSampleRate, every: autoSampleEvery * time.Duration(tasks), failed: map[uint64]trace.SpanContext{}}
	s.skip = s.gap()
}

// gap draws the number of trees before the next sample.
func (s *sampler) gap() int64 {
	if s.rate <= 0 {
		return math.MaxInt64 / 2
	}
	return int64(min(math.Log(1-rand.Float64())/math.Log1p(-s.rate), math.MaxInt64/2))
}

// alert makes the next emit call decide.
func (s *sampler) alert() { s.skip, s.plain = s.skip+s.plain, 0 }

// review is called at each shipment. Only the emit after it looks at the clock, which keeps that off the hot path.
func (s *sampler) review() {
	if len(s.failed) > 0 && time.Now().After(s.failedUntil) {
		clear(s.failed)
	}
	if s.rate == config.AutoSampleRate {
		s.alert()
	}
}

func (s *sampler) noteFailure(id uint64, span trace.SpanContext) {
	// A flood of failures that were not traced must leave room for those that were.
	if n := len(s.failed); span.IsValid() && n < mostFailedTrees || s.rate == config.AutoSampleRate && n < mostFailedTrees/2 {
		s.failed[id], s.failedUntil = span, time.Now().Add(failedTreesFor)
		s.alert()
	}
}

// decide says whether to trace an emit, under which parent, and which span is that of its last try.
func (s *sampler) decide(id uint64, tracked bool) (sampled bool, parent, earlier trace.SpanContext) {
	parent, s.parent = s.parent, trace.SpanContext{}
	retry := false
	if tracked {
		earlier, retry = s.failed[id]
		delete(s.failed, id)
	}
	if s.skip--; s.skip < 0 {
		sampled, s.skip = true, s.gap()
	}
	if due := &s.due; s.rate == config.AutoSampleRate && !earlier.IsValid() {
		if retry {
			due = &s.retryDue
		}
		if now := time.Now(); !now.Before(*due) {
			sampled, *due = true, now.Add(s.every)
		}
	}
	if parent.IsValid() {
		sampled = parent.IsSampled() && s.rate != 0
	}
	if s.plain = 0; len(s.failed) == 0 {
		s.plain, s.skip = s.skip, 0
	}
	return sampled || earlier.IsValid(), parent, earlier
}

// emitWithCare is the emit that may be traced.
func (e *SpoutEmitter[T]) emitWithCare(v T, id uint64, tracked bool) {
	var tree ledger.Trees
	emit := func() {
		if tracked {
			tree = e.output.EmitRoot(v, id, e.target)
		} else {
			e.output.Emit(v, e.target)
		}
	}
	sampled, parent, earlier := e.task.spout.sampler.decide(id, tracked)
	from := driver.Lineage{Parent: parent, Quiet: !sampled, Behind: e.task.spout.behind, Alone: e.task.spout.suspect}
	e.task.spout.behind, e.task.spout.suspect = nil, false
	if !sampled && !parent.IsValid() && from.Behind == nil && !from.Alone {
		emit()
		return
	}
	if span := e.output.EmitTraced(v, from, earlier, emit); span != nil && tree.Family != 0 {
		e.task.host.TrackSpan(tree, span)
	} else if span != nil { // nothing will say when its tree is done
		span.End()
	}
}
