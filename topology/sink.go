package topology

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/sinks"
)

// Sink writes records somewhere, a batch at a time. The engine buffers the records, retries failed writes, and acks
// each tuple only once it is written.
//
// A sink may also have Config, Open and Close, as a [Bolt] may. The engine never calls two methods of one instance at
// once.
type Sink[T any] interface {
	// Write is called when a batch is full, has waited for config.SinkLinger, or is flushed. It must not keep the
	// slice, and should return when ctx ends. [RecordContext] gives each record's own trace.
	//
	// A [RecordErrors] result fails only the records that it names. Any other error is an outage: the batch is written
	// again with backoff, the topology is held back, and nothing times out. An error that is [Permanent], or an outage
	// that outlasts config.MaxOutage, stops the topology.
	Write(ctx context.Context, records []T) error
}

// BatchBolt is a [Sink] that also emits, such as one that looks records up in a database. The engine buffers, retries
// and acks in the same way.
type BatchBolt[In, Out any] interface {
	// Process is called as a sink's Write is, and its errors have the same effects. It gives emit the index of the
	// record that a result belongs to. The result is sent anchored to that record, and only if the record succeeds in
	// this call.
	Process(ctx context.Context, records []In, emit func(record int, v Out)) error
}

// RecordErrors maps indexes in a batch to the errors of those records. All other records were written.
//
// A failed record is tried up to config.MaxTries times, or only once if its error is [Permanent], and then its tuple
// fails permanently. An error that is an [Outage] uses no try.
type RecordErrors map[int]error

func (e RecordErrors) Error() string {
	if len(e) == 0 {
		return "no record failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d records failed; record %d: %v", len(e), first, e[first])
}

// RecordContext returns the context of one record in a sink's Write, for [TraceParent] or for a span of its own.
// The context of Write itself is in the trace of the batch's first record that is sampled.
func RecordContext(write context.Context, record int) context.Context {
	return sinks.RecordContext(write, record)
}

// AddSink adds a sink. Each task, and each restart of one, gets a new instance from newSink.
//
// If an input is updating, Write gets each change only once it is in a durable checkpoint, under every guarantee. It
// gets the changes of one checkpoint again if the process dies while they are written.
func AddSink[T any, S Sink[T]](b *Builder, name string, newSink func() S, inputs ...Input[T]) *Component[None] {
	newBolt := func() Bolt[T, None] {
		sink := newSink()
		write := func(ctx context.Context, records []T, _ func(int, None)) error { return sink.Write(ctx, records) }
		return &batchingBolt[T, None]{user: sink, process: write}
	}
	c := addBolt(b, name, newBolt, inputs)
	inspect(c.node, newSink, commonHooks())
	c.node.InstanceType = reflect.TypeFor[Bolt[T, None]]() // the instances are wrappers, and not the user's type
	if newSink != nil && c.node.ReadsUpdates() {
		deferWrites[T](c, newSink)
	}
	return c
}

// AddBatchBolt adds a batch bolt. Each task, and each restart of one, gets a new instance from newBolt.
func AddBatchBolt[In, Out any, B BatchBolt[In, Out]](
	b *Builder, name string, newBolt func() B, inputs ...Input[In],
) *Component[Out] {
	newWrapper := func() Bolt[In, Out] {
		bolt := newBolt()
		return &batchingBolt[In, Out]{user: bolt, process: bolt.Process}
	}
	c := addBolt(b, name, newWrapper, inputs)
	inspect(c.node, newBolt, commonHooks())
	c.node.InstanceType = reflect.TypeFor[Bolt[In, Out]]() // the instances are wrappers, and not the user's type
	return c
}

// batchingBolt is the bolt around a sink or a batch bolt.
type batchingBolt[In, Out any] struct {
	user    any
	process func(context.Context, []In, func(int, Out)) error
	batcher *sinks.Batcher[In, Out]
}

func (b *batchingBolt[In, Out]) Open(task *Task) error {
	if err := hooks.Open(b.user, task); err != nil {
		return err
	}
	b.batcher = sinks.StartBatcher(task.instance, b.processBatch)
	return nil
}

func (b *batchingBolt[In, Out]) processBatch(
	ctx context.Context, records []In, emit func(int, Out),
) (map[int]error, error) {
	err := b.process(ctx, records, emit)
	if recordErrors, ok := errors.AsType[RecordErrors](err); ok {
		return recordErrors, nil
	}
	return nil, err
}

func (b *batchingBolt[In, Out]) Execute(record In, _ *Emitter[Out]) error {
	b.batcher.Add(record)
	return nil
}

func (b *batchingBolt[In, Out]) Flush(*Emitter[Out]) error {
	b.batcher.Flush()
	return nil
}

func (b *batchingBolt[In, Out]) Close() error {
	b.batcher.Wait()
	return hooks.Close(b.user)
}
