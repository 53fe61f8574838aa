package file

import (
	"context"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/connectors/internal/typed"
	"github.com/gale-stream/gale/topology/internal/filesource"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/tuple"
)

// AddTypedSpout is like [AddSpout], but emits values of T. The codec decodes each line of the formats lines and jsonl.
// Any other record, or every record if the codec is nil, fills a struct by its json tags.
func AddTypedSpout[T any](
	b *topology.Builder, name string, o SpoutOptions, lines codec.Codec[T],
) *topology.Component[T] {
	files, decodeOptions, _ := o.resolve(b, name)
	files.Convert = typed.NewConverter(b, name, &decodeOptions, lines)
	newSpout := filesource.NewFactory(files, decodeOptions)
	return topology.AddSource(b, name, func() *typedSpout[T] { return &typedSpout[T]{newSpout()} })
}

type typedSpout[T any] struct{ *filesource.Spout }

func (s *typedSpout[T]) Read() (T, records.Position, error) { return typed.Result[T](s.Spout.Read()) }

// AddTypedBolt is like [AddBolt], but takes values of T. The codec encodes each line of the format jsonl. In the other
// formats, or if the codec is nil, a struct's fields are named by their json tags.
func AddTypedBolt[T any](
	b *topology.Builder, name string, o BoltOptions, lines codec.Codec[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	valid := o.resolve(b, name)
	inputs = change.InOrder(b, name, inputs...)
	if o.Format != records.JSONLines {
		lines = nil
	}
	encoder := typed.NewEncoder(b, name, lines, false)
	if records.IsContainer(o.Format) {
		return addTableBolt(b, name, o, encoder, inputs)
	}
	if valid && encoder.Names != nil {
		b.Reject(name, "columns", records.CheckKnown(o.Columns, encoder.Names))
	}

	shared := &pipeState{}
	newSink := func() *typedSink[T] {
		s := &typedSink[T]{sink: &sink{options: o, declared: encoder.Names, pipe: shared}, encoder: encoder}
		if lines != nil {
			s.appendLine = func(t tuple.Tuple, buf []byte) ([]byte, error) {
				return typed.AppendLine(s.task, lines, buf, typed.Unwrap[T](t))
			}
		}
		return s
	}
	c := topology.AddSink(b, name, newSink, inputs...)
	if !isStream(o.Path) {
		topology.AddCommitter(c, func() *typedCommitter[T] {
			s := newSink()
			return &typedCommitter[T]{committer: &committer{sink: s.sink}, toTuple: s.toTuple}
		})
	}
	return c
}

// typedSink gives a sink each value's fields, or the value itself if a codec is to encode it.
type typedSink[T any] struct {
	*sink
	encoder *structs.Encoder[T]
}

func (s *typedSink[T]) toTuple(ctx context.Context, value *T) (tuple.Tuple, error) {
	if s.encoder.Codec != nil {
		return typed.Wrap(*value), nil
	}
	return s.encoder.Tuple(ctx, value)
}

func (s *typedSink[T]) Write(ctx context.Context, values []T) error {
	write := func(tuples []tuple.Tuple, _ []int) error { return s.sink.Write(ctx, tuples) }
	return structs.Batch(ctx, values, s.toTuple, write)
}

type typedCommitter[T any] struct {
	*committer
	toTuple func(context.Context, *T) (tuple.Tuple, error)
}

func (c *typedCommitter[T]) Stage(value T) error {
	t, err := c.toTuple(c.sink.task.Context(), &value)
	if err != nil {
		return topology.Permanent(err)
	}
	return c.committer.Stage(t)
}
