package driver

import (
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/ledger"
)

// The attributes that Gale puts on its spans, beside those of the messaging conventions.
const (
	ComponentAttribute = "gale.component"
	TaskAttribute      = "gale.task"
	CauseAttribute     = "error.type"
	CulpritAttribute   = "gale.failed.component"
	// QueueWaitAttribute is in seconds.
	QueueWaitAttribute = "gale.queue.wait"
	// TupleAttribute is for Gale's own views, and is never exported.
	TupleAttribute = "gale.tuple"
)

// Unsampled is the key of a value in a context, under which no span is recorded.
type Unsampled struct{}

// Lineage is the trace context that an emitted tuple inherits.
type Lineage struct {
	Parent trace.SpanContext
	// Links are the spans of the tuple's further anchors.
	Links []trace.SpanContext
	// Quiet says to pass Parent on and record nothing.
	Quiet bool
	// Behind is the watermark that the tuple's record was already behind when it was read, if it was.
	Behind *int64
	// Alone says that the tuple's record is suspected of crashing a task, so no task may hold another tuple beside it.
	Alone bool
}

// Trace is the lineage of one row of a batch.
type Trace struct {
	Lineage
	Row int
	// SentAt is in Unix nanoseconds.
	SentAt int64
}

func (t Trace) wire() *wirepb.Trace {
	w := &wirepb.Trace{Row: uint32(t.Row), SentAt: t.SentAt, Quiet: t.Quiet, Behind: t.Behind, Alone: t.Alone, Parent: spanWire(t.Parent)}
	for _, link := range t.Links {
		w.Links = append(w.Links, spanWire(link))
	}
	return w
}

func spanWire(s trace.SpanContext) *wirepb.Span {
	traceID, spanID := s.TraceID(), s.SpanID()
	return &wirepb.Span{TraceId: traceID[:], SpanId: spanID[:], Flags: uint32(s.TraceFlags()), State: s.TraceState().String()}
}

func spanOf(w *wirepb.Span) trace.SpanContext {
	c := trace.SpanContextConfig{TraceFlags: trace.TraceFlags(w.GetFlags()), Remote: true}
	copy(c.TraceID[:], w.GetTraceId())
	copy(c.SpanID[:], w.GetSpanId())
	c.TraceState, _ = trace.ParseTraceState(w.GetState()) // a bad one is dropped, as W3C says
	return trace.NewSpanContext(c)
}

func parseTraces(f *wirepb.Frame) (traces []Trace, err error) {
	for i, w := range f.Traces {
		if w.GetRow() >= f.RowCount || i > 0 && int(w.GetRow()) <= traces[i-1].Row {
			return nil, errors.New("the traced rows are out of order or range")
		}
		t := Trace{Lineage{Parent: spanOf(w.GetParent()), Quiet: w.GetQuiet(), Behind: w.Behind, Alone: w.GetAlone()}, int(w.GetRow()), w.GetSentAt()}
		for _, link := range w.GetLinks() {
			t.Links = append(t.Links, spanOf(link))
		}
		traces = append(traces, t)
	}
	return traces, nil
}

// statusBytes bounds an error's text in a span.
const statusBytes = 1024

// MarkFailed gives a span the cause and the text of a failure.
func MarkFailed(span trace.Span, f *ledger.Failure) {
	span.SetAttributes(attribute.String(CauseAttribute, string(f.Cause)))
	if f.Component != "" {
		span.SetAttributes(attribute.String(CulpritAttribute, f.Component))
	}
	span.SetStatus(codes.Error, Clip(f.Text, statusBytes))
}

// Clip cuts text to about most bytes, and leaves it valid UTF-8.
func Clip(text string, most int) string {
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}
