package telemetry

import (
	"cmp"
	"context"
	"crypto/rand"
	"reflect"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/driver"
)

// scopeName is the name under which Gale's spans and metrics are exported.
const scopeName = "github.com/gale-stream/gale"

// Recorder is one worker's store of traces and failures. It runs no goroutine unless it exports.
type Recorder struct {
	Sampler  Sampler
	Failures Failures
	Tracer   trace.Tracer
	// Life is a random name for this worker's run.
	Life string

	plan     *driver.Plan
	resource *resource.Resource
	provider *sdktrace.TracerProvider
	spans    *spanBuffer
}

// NewRecorder returns the recorder of the worker with this index.
func NewRecorder(plan *driver.Plan, worker int) *Recorder {
	r := &Recorder{Life: rand.Text()[:16], plan: plan, spans: &spanBuffer{worker: worker, redact: plan.Redact, traces: map[trace.TraceID]*keptTrace{}}}
	// With a malformed variable, the resource has all the rest.
	r.resource, _ = resource.New(context.Background(), resource.WithTelemetrySDK(), resource.WithHost(), resource.WithProcessPID(),
		resource.WithAttributes(
			attribute.String("service.name", cmp.Or(plan.Config.OTel.ServiceName, plan.Name)), attribute.String("service.instance.id", r.Life),
			attribute.String("gale.topology", plan.Name), attribute.Int("gale.worker", worker),
		), resource.WithFromEnv())
	r.provider = sdktrace.NewTracerProvider(sdktrace.WithResource(r.resource), sdktrace.WithSampler(sampler{}), sdktrace.WithSpanProcessor(r.spans))
	r.Tracer = r.provider.Tracer(scopeName)
	return r
}

// BecomeGlobal makes otel.Tracer record here too, unless the program has set a provider of its own.
func (r *Recorder) BecomeGlobal() {
	if t := reflect.TypeOf(otel.GetTracerProvider()); t.Kind() == reflect.Pointer && strings.HasSuffix(t.Elem().PkgPath(), "/internal/global") {
		otel.SetTracerProvider(r.provider)
	}
}

// Spans answers a query from the recent traces.
func (r *Recorder) Spans(q SpanQuery) []Span {
	r.spans.pin(q.TraceID)
	return q.Pick(r.spans.collect(q.matches))
}

// LastSpans returns the traces that are worth keeping after the worker has gone.
func (r *Recorder) LastSpans() []Span { return r.spans.latest(traceBytes) }

// sampler follows decisions that the spouts have made already.
type sampler struct{}

func (sampler) Description() string { return "Gale" }

func (sampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	parent := trace.SpanContextFromContext(p.ParentContext)
	result := sdktrace.SamplingResult{Decision: sdktrace.RecordAndSample, Tracestate: parent.TraceState()}
	if p.ParentContext.Value(driver.Unsampled{}) != nil || parent.IsValid() && !parent.IsSampled() {
		result.Decision = sdktrace.Drop
	}
	return result
}
