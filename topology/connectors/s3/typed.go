package s3

import (
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/connectors/internal/typed"
	"github.com/gale-stream/gale/topology/internal/records"
)

// AddTypedSpout is like [AddSpout], but emits values of T. The codec decodes each line of the formats lines and jsonl.
// Any other record, or every record if the codec is nil, fills a struct by its json tags.
func AddTypedSpout[T any](
	b *topology.Builder, name string, o SpoutOptions, lines codec.Codec[T],
) *topology.Component[T] {
	settings := o.resolve(b, name)
	settings.convert = typed.NewConverter(b, name, &settings.decodeOptions, lines)
	return topology.AddSource(b, name, func() *typedSpout[T] { return &typedSpout[T]{spout{spoutSettings: settings}} })
}

type typedSpout[T any] struct{ spout }

func (s *typedSpout[T]) Read() (T, records.Position, error) { return typed.Result[T](s.spout.Read()) }

// AddTypedBolt is like [AddBolt], but takes values of T. The codec encodes each line of the format jsonl. For Parquet,
// Avro and partition_by, or for everything if the codec is nil, a struct's fields are named by their json tags.
func AddTypedBolt[T any](
	b *topology.Builder, name string, o BoltOptions, lines codec.Codec[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	needsFields := records.IsContainer(o.Format) || len(o.Columns) > 0 || len(o.PartitionBy) > 0
	encoder := typed.NewEncoder(b, name, lines, needsFields)
	return addBolt(b, name, o, encoder, change.InOrder(b, name, inputs...))
}
