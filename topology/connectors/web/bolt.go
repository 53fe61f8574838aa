package web

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// BoltOptions are the options of [AddBolt].
type BoltOptions struct {
	URL              string        `yaml:"url" required:"" help:"Where requests go. In the path and the query, {name} stands for that field's value, escaped."`
	Method           string        `yaml:"method" default:"POST" enum:"GET,POST,PUT,PATCH,DELETE" help:"The method. Except with GET, the body is the tuple as JSON."`
	Headers          flux.Pairs    `yaml:"headers" help:"Headers for every request. Their values are never logged."`
	Timeout          time.Duration `yaml:"timeout" default:"10s" min:"1ms" help:"How long one request may take, with its response."`
	Concurrency      int           `yaml:"concurrency" default:"8" min:"1" max:"1024" help:"The most requests that a task makes at once. With 1, they are made in order."`
	Order            string        `yaml:"order" default:"auto" enum:"auto,keep,any" help:"With keep, tuples are emitted in the order in which they came. With any, each is emitted when its answer comes. With auto, the order is kept if the topology takes checkpoints."`
	Rate             float64       `yaml:"rate" min:"0.00001" help:"The most requests a second, of which each task gets an equal share. With 0 there is no limit."`
	As               string        `yaml:"as" help:"A field to add for the response's body, which is parsed if its Content-Type is JSON. Without it, the tuple is passed on as it came."`
	MaxResponseBytes int64         `yaml:"max_response_bytes" default:"1048576" min:"1" max:"16777216" help:"The most bytes in a response for as. A larger one fails the tuple for good."`
}

// AddBolt adds a bolt that makes a request for each tuple, and emits the tuple once the answer is 2xx.
func AddBolt(b *topology.Builder, name string, options BoltOptions, inputs ...flux.Input) *topology.Component[tuple.Tuple] {
	fields := flux.DeclaredFields(inputs)
	if !flux.Complete(b, name, &options) {
		options.Concurrency = 1 // so that Config adds no second complaint
	}
	target, err := parseTemplate(options.URL)
	if err == nil {
		for _, field := range target.fields() {
			b.Reject(name, "url", spelling.CheckField(field, fields))
		}
	} else if options.URL != "" {
		b.Reject(name, "url", err)
	}
	for i, header := range options.Headers {
		if !httpguts.ValidHeaderFieldName(header.Name) { // it may be a whole header, with its value
			b.Reject(name, "headers", fmt.Errorf("the name of header %d has a space, a colon or another character that is not allowed", i+1))
		} else if !httpguts.ValidHeaderFieldValue(header.Value) {
			b.Reject(name, "headers."+header.Name, errors.New("its value has a line break or another control character"))
		}
	}
	c := topology.AddBolt(b, name, func() *bolt { return &bolt{options: options, target: target} }, inputs...)
	if fields != nil && options.As != "" && !slices.Contains(fields, options.As) {
		fields = append(fields, options.As)
	}
	c.Declare(fields...)
	return c
}

type bolt struct {
	options BoltOptions
	target  *template

	task    *topology.Task
	out     topology.AsyncEmitter[tuple.Tuple]
	client  *client
	limiter *rate.Limiter
	timer   topology.Timer
	jobs    chan *job
	// order has the jobs in the order of their arrival. It is nil if the output need not keep that.
	order   chan *job
	workers sync.WaitGroup
}

type job struct {
	in     tuple.Tuple
	anchor topology.Anchor
	// span is not valid unless the tuple is in a trace.
	span trace.SpanContext

	// done is closed once result or err is set, if the order is kept.
	done   chan struct{}
	result tuple.Tuple
	err    error
}

// Config has a tuple ready for each worker, and the engine hold back the rest.
func (b *bolt) Config() []config.Option {
	return []config.Option{config.MaxHeldTuples(2 * b.options.Concurrency)}
}

func (b *bolt) Open(task *topology.Task) error {
	b.task, b.out = task, topology.Output[tuple.Tuple]{}.Of(task).Async()
	b.timer = task.Timer(requestTimer)
	b.client, b.jobs = newClient(b.options, b.target), make(chan *job, task.Config().MaxHeldTuples)
	if b.limiter = rate.NewLimiter(rate.Inf, 1); b.options.Rate > 0 {
		b.limiter = rate.NewLimiter(rate.Limit(b.options.Rate/float64(task.Count())), 1)
	}
	for range b.options.Concurrency {
		b.workers.Go(func() { b.work(task.Context()) })
	}
	if b.options.Order == "keep" || b.options.Order == "auto" && task.Checkpointed() {
		b.order = make(chan *job, cap(b.jobs))
		b.workers.Go(func() { b.settleInOrder(task.Context()) })
	}
	return nil
}

func (b *bolt) Close() error {
	b.workers.Wait()
	b.client.transport.CloseIdleConnections()
	return nil
}

func (b *bolt) Execute(in tuple.Tuple, out *topology.Emitter[tuple.Tuple]) error {
	anchor := out.Hold()
	out.AwaitDurable(anchor) // each request has a timeout of its own, and waiting is no fault of the tuple's
	j := &job{in: in, anchor: anchor, span: trace.SpanContextFromContext(out.Context())}
	if b.order != nil {
		j.done = make(chan struct{})
		b.enqueue(b.order, j)
	}
	b.enqueue(b.jobs, j)
	return nil
}

func (b *bolt) enqueue(queue chan<- *job, j *job) {
	select {
	case queue <- j:
	case <-b.task.Context().Done():
	}
}

func (b *bolt) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case j := <-b.jobs:
			b.deliver(ctx, j)
			if j.done != nil {
				close(j.done)
			} else {
				b.settle(j)
			}
		}
	}
}

// deliver makes the job's request until it succeeds or is given up.
func (b *bolt) deliver(ctx context.Context, j *job) {
	resends := -1
	j.err = b.task.Retry(ctx, func() (err error) {
		if err := b.limiter.Wait(ctx); err != nil {
			return err
		}
		resends++
		j.result, err = b.attempt(ctx, j, resends)
		return err
	})
}

func (b *bolt) settleInOrder(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case j := <-b.order:
			select {
			case <-ctx.Done():
				return
			case <-j.done:
				b.settle(j)
			}
		}
	}
}

func (b *bolt) settle(j *job) {
	if j.err != nil {
		b.out.Fail(j.err, j.anchor)
		return
	}
	b.out.Extend(j.anchor) // the bolts after this one get a whole timeout
	b.out.EmitAnchored(j.result, j.anchor)
	b.out.Ack(j.anchor)
}
