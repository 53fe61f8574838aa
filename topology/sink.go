package topology

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

// Sink writes records somewhere, a batch at a time. The engine buffers them,
// retries, and acks each tuple only once it is written.
//
// A sink may also have Open, Close and Config, as a [Bolt] may. No two calls overlap.
type Sink[T any] interface {
	// Write stores the records, and must not keep the slice. It should return when ctx ends.
	// [RecordContext] gives each record's own trace.
	//
	// A [RecordErrors] result fails only the records it names. Any other error is
	// an outage: the batch is written again with backoff, the topology is held
	// back and nothing times out. An outage that is [Permanent], or outlasts
	// config.MaxOutage, stops the topology.
	Write(ctx context.Context, records []T) error
}

// RecordErrors maps indexes in a batch to the errors of those records; the rest
// were written. Each is tried up to config.MaxTries times, or once if its error
// is [Permanent], and then fails its tuple for good. One whose error is an [Outage]
// uses no tries.
type RecordErrors map[int]error

func (e RecordErrors) Error() string {
	if len(e) == 0 {
		return "no record failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d records failed; record %d: %v", len(e), first, e[first])
}

// AddSink adds a sink. Each task, and each restart of one, gets a new instance from newSink.
func AddSink[T any, S Sink[T]](b *Builder, name string, newSink func() S, inputs ...Input[T]) *Component[None] {
	c := addBolt(b, name, func() Bolt[T, None] {
		sink := newSink()
		return &batcher[T, None]{user: sink, process: func(ctx context.Context, records []T, _ func(int, None)) error { return sink.Write(ctx, records) }}
	}, inputs)
	inspect(c.node, newSink, commonHooks())
	c.node.instanceType = reflect.TypeFor[Bolt[T, None]]()
	return c
}
