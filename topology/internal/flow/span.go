package flow

import (
	"context"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// mostLinks bounds the further anchors that one tuple's span names.
const mostLinks = 32

// tupleSpan is the span of one traced input. It lasts until the call has returned and every anchor is settled.
type tupleSpan struct {
	// lineage is what its children inherit.
	lineage driver.Lineage
	ctx     context.Context
	// span is nil if the lineage is quiet.
	span trace.Span
	text string
	// behind is the watermark that the input itself was behind, if any.
	behind *int64
	open   int
}

func (x *Outbox) startSpan(parent trace.SpanContext, links []trace.SpanContext, kind trace.SpanKind, destination, tuple string, more ...attribute.KeyValue) (context.Context, trace.Span) {
	name, operation := x.host.Component().Name, "process"
	if kind == trace.SpanKindProducer {
		operation = "send"
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(append(more,
		attribute.String("messaging.system", "gale"),
		attribute.String("messaging.operation.type", operation), attribute.String("messaging.operation.name", operation),
		attribute.String("messaging.destination.name", destination),
		attribute.String(driver.ComponentAttribute, name), attribute.Int(driver.TaskAttribute, x.host.TaskID()),
		attribute.String(driver.TupleAttribute, tuple),
	)...)}
	for _, link := range links {
		options = append(options, trace.WithLinks(trace.Link{SpanContext: link}))
	}
	return x.host.Tracer().Start(trace.ContextWithSpanContext(x.instance, parent), name, options...)
}

// beginSpan comes before the call for a traced row.
func (t *Intake) beginSpan(b *driver.Batch, row driver.Trace) {
	s := &tupleSpan{lineage: driver.Lineage{Parent: row.Parent, Quiet: true, Behind: row.Behind, Alone: row.Alone}, open: 1}
	if row.Quiet {
		s.ctx = trace.ContextWithSpanContext(t.unsampled, row.Parent)
	} else {
		edge, wait := t.host.Plan().Edges[b.Stamp.Edge], max(time.Since(time.Unix(0, row.SentAt)), 0) // clocks of machines differ
		s.text = t.InHand()
		s.ctx, s.span = t.startSpan(row.Parent, row.Links, trace.SpanKindConsumer, edge.From.Name+"/"+edge.Stream, s.text,
			attribute.String("messaging.consumer.group.name", edge.To.Name), attribute.Float64(driver.QueueWaitAttribute, wait.Seconds()))
		s.lineage = driver.Lineage{Parent: s.span.SpanContext(), Behind: row.Behind, Alone: row.Alone}
	}
	s.behind = row.Behind
	if row.Behind != nil && t.WatermarkDelay > 0 {
		s.lineage.Behind = new(t.Delayed(*row.Behind))
	}
	t.Lock()
	defer t.Unlock()
	t.span, t.lineage = s, &s.lineage
	if s.lineage.Parent.IsValid() {
		t.counters.InHand.Store(&s.lineage.Parent)
	}
}

func (t *Intake) endSpan() {
	t.Lock()
	defer t.Unlock()
	t.counters.InHand.Store(nil)
	t.span.release()
	t.span, t.lineage = nil, nil
}

// Context returns that of the tuple in hand. Unless that is sampled, no span is recorded under it.
func (t *Intake) Context() context.Context {
	switch {
	case t.span != nil:
		return t.span.ctx
	case t.Batch != nil:
		return t.unsampled
	}
	return t.instance
}

// Traced reports whether the tuple in hand has a trace context.
func (t *Intake) Traced() bool { return t.span != nil }

// Behind returns the watermark that the record of the tuple in hand was behind, or math.MinInt64.
func (t *Intake) Behind() int64 {
	if t.span == nil || t.span.behind == nil {
		return math.MinInt64
	}
	return *t.span.behind
}

// Delayed returns a watermark as the task passes it on.
func (t *Intake) Delayed(watermark int64) int64 {
	return max(watermark, math.MinInt64+int64(t.WatermarkDelay)) - int64(t.WatermarkDelay)
}

// The methods of a nil span do nothing.

func (s *tupleSpan) release() {
	if s == nil {
		return
	}
	if s.open--; s.open == 0 && s.span != nil {
		s.span.End()
	}
}

func (s *tupleSpan) fail(f *ledger.Failure) {
	if s != nil && s.span != nil {
		driver.MarkFailed(s.span, f)
	}
}

func (s *tupleSpan) tuple() string {
	if s == nil {
		return ""
	}
	return s.text
}

func (s *tupleSpan) context() trace.SpanContext {
	if s == nil || s.span == nil {
		return trace.SpanContext{}
	}
	return s.lineage.Parent
}

// lineageOf makes the first traced anchor the parent, and links the others.
func (a *Anchors) lineageOf(anchors []Anchor) (l *driver.Lineage) {
	for i := 0; i < len(anchors) && a.traced > 0; i++ {
		if !a.live(anchors[i]) {
			continue
		}
		switch s := a.slots[anchors[i].slot].span; {
		case s == nil:
		case l == nil, l.Quiet && !s.lineage.Quiet:
			l = new(s.lineage)
		case !s.lineage.Quiet && len(l.Links) < mostLinks && !s.lineage.Parent.Equal(l.Parent) && !slices.ContainsFunc(l.Links, s.lineage.Parent.Equal):
			l.Links = append(l.Links, s.lineage.Parent)
		}
	}
	return l
}

// EmitTraced runs a spout's emit of v under a new root span, which it returns, or if from is quiet only passes that on.
func (o *Output[T]) EmitTraced(v T, from driver.Lineage, earlier trace.SpanContext, emit func()) (span trace.Span) {
	x := o.box
	x.lineage = &from
	defer func() { x.lineage = nil }()
	if !from.Quiet {
		var links []trace.SpanContext
		if earlier.IsValid() {
			links = append(links, earlier)
		}
		_, span = x.startSpan(from.Parent, links, trace.SpanKindProducer, x.host.Component().Name+"/"+o.stream.Name, o.Describe(v))
		x.lineage = &driver.Lineage{Parent: span.SpanContext(), Behind: from.Behind, Alone: from.Alone}
	}
	emit()
	return span
}
