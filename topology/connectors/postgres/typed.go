package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/connectors/internal/lookup"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// AddTypedBolt is like [AddBolt], but takes structs. A field goes by the name in its json tag.
func AddTypedBolt[T any](
	b *topology.Builder, name string, options BoltOptions, inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	if applying.IsUpdating(inputs) {
		b.Reject(name, "type", errors.New("the input updates its rows, so use postgres.AddChangeBolt"))
	}
	encoder := newStructEncoder[T](b, name, &options)
	return addTypedSink(b, name, writer{options: options, declared: structs.Names[T]()}, encoder.Fields, inputs)
}

// AddChangeBolt is like [AddTypedBolt], but applies the changes of an updating stream by key. Its mode is upsert.
func AddChangeBolt[T any](
	b *topology.Builder, name string, options BoltOptions, inputs ...topology.Input[change.Row[T]],
) *topology.Component[topology.None] {
	options.Mode = cmp.Or(options.Mode, upsert)
	fields := structs.Names[T]()
	encoder := newStructEncoder[T](b, name, &options)
	applier, inputs := prepareUpdates(b, name, &options, fields, rowPath[T], inputs)
	if len(inputs) > 0 && !inputs[0].Updates().IsUpdating() {
		b.Reject(name, "type", applying.ErrNotUpdating)
	}
	// A column may take a nested field, such as one of a key that is a struct.
	_, nested := unzip(options.Columns)
	nested = slices.DeleteFunc(nested, func(field string) bool { return slices.Contains(fields, field) })
	keys, _ := structs.NewEncoder[T](structs.Selection{Named: options.keyFields()}, nil) // encoder checks these too.
	convert := func(row change.Row[T]) (tuple.Tuple, error) {
		t, err := encoder.Fields(row.Value)
		if err != nil {
			t, _ = keys.Fields(row.Value) // The old row is deleted, if the key can be converted.
		}
		return change.Tuple(row.Kind, t.Lift(nested...)), err
	}
	w := writer{options: options, declared: slices.Concat(fields, nested), applier: applier, updates: true}
	return addTypedSink(b, name, w, convert, inputs)
}

// newStructEncoder completes the options, and returns an encoder of the fields that they need.
func newStructEncoder[T any](b *topology.Builder, name string, options *BoltOptions) *structs.Encoder[T] {
	options.complete(b, name, structs.Names[T]())
	_, named := unzip(options.Columns)
	selection := structs.Selection{Named: append(named, options.VersionField), All: len(options.Columns) == 0}
	encoder, err := structs.NewEncoder[T](selection, nil)
	b.Reject(name, "type", err)
	b.Reject(name, "version_field", structs.CheckScalar[T](options.VersionField))
	return encoder
}

func addTypedSink[T any](
	b *topology.Builder, name string, w writer, convert func(T) (tuple.Tuple, error), inputs []topology.Input[T],
) *topology.Component[topology.None] {
	c := topology.AddSink(b, name, func() *typedWriter[T] { return &typedWriter[T]{w, convert} }, inputs...)
	topology.AddCommitter(c, func() *typedCommitter[T] { return &typedCommitter[T]{newCommitter(w), convert} })
	return c
}

type typedWriter[T any] struct {
	writer
	convert func(T) (tuple.Tuple, error)
}

func (w *typedWriter[T]) Write(ctx context.Context, records []T) error {
	convert := func(_ context.Context, record *T) (tuple.Tuple, error) { return w.convert(*record) }
	write := func(tuples []tuple.Tuple, _ []int) error { return w.writer.Write(ctx, tuples) }
	return structs.Batch(ctx, records, convert, write)
}

type typedCommitter[T any] struct {
	*committer
	convert func(T) (tuple.Tuple, error)
}

func (c *typedCommitter[T]) Stage(record T) error {
	t, err := c.convert(record)
	if err != nil {
		return c.refuse(t, err)
	}
	return c.committer.Stage(t)
}

// AddTypedLookup is like [AddLookup], but takes structs, and emits what join makes of each and its row. The row is nil
// for a miss that passes. The fields of Row are the columns to read, unless the option Columns names fewer.
func AddTypedLookup[In, Row, Out any](
	b *topology.Builder, name string, options LookupOptions, join func(In, *Row) Out, inputs ...topology.Input[In],
) *topology.Component[Out] {
	if flux.Complete(b, name, &options) {
		options.check(b, name, structs.Names[In]())
	}
	columns := structs.Names[Row]()
	for _, column := range options.Columns {
		b.Reject(name, "columns", spelling.CheckField(column, columns))
	}
	if len(options.Columns) == 0 {
		options.Columns = columns
	}

	_, named := unzip(options.Key)
	keys, err := structs.NewEncoder[In](structs.Selection{Named: slices.Concat(named, options.Params)}, nil)
	b.Reject(name, "type", err)
	decode, err := structs.NewDecoder[Row]()
	if err == nil {
		err = structs.CheckStruct[Row]()
	}
	b.Reject(name, "type", err)
	typed := &lookup.Typed[In, Row, Out]{
		Keys:   keys,
		Decode: func(_ context.Context, row any) (Row, error) { return decode(row) },
		Join:   join,
	}
	typed.Check(b, name, options.As)
	return topology.AddBatchBolt(b, name, func() *typedLookup[In, Row, Out] {
		return &typedLookup[In, Row, Out]{lookupBolt{options: options}, typed}
	}, inputs...).Filters()
}

type typedLookup[In, Row, Out any] struct {
	lookupBolt
	typed *lookup.Typed[In, Row, Out]
}

func (l *typedLookup[In, Row, Out]) Process(ctx context.Context, records []In, emit func(int, Out)) error {
	return l.typed.Process(ctx, l.Lookup, records, emit)
}
