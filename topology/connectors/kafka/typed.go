package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
)

var (
	errNoCodec   = errors.New("the codec is nil")
	errTombstone = errors.New("it is a tombstone, which has no value; use kafka.AddChangeSpout")
)

// AddTypedSpout is like [AddSpout], but emits each record's value as the codec decodes it. A tombstone has no value,
// and becomes a dead letter.
func AddTypedSpout[T any](
	b *topology.Builder, name string, options SpoutOptions, values codec.Codec[T],
) *topology.Component[T] {
	if values == nil {
		b.Reject(name, "values", errNoCodec)
	}
	decode := func(ctx context.Context, r *kgo.Record, _ *claim) (zero T, _ error) {
		if r.Value == nil {
			return zero, errTombstone
		}
		return decodeValue(ctx, values, r)
	}
	return addTypedSpout(b, name, subscribeTyped(b, name, options), decode)
}

// Record is a Kafka record with its key and value decoded.
type Record[K, V any] struct {
	// Key is the zero value unless HasKey is set, and Value is the zero value if IsTombstone is set.
	Key                 K
	Value               V
	HasKey, IsTombstone bool

	Headers   []Header
	Timestamp time.Time
	Topic     string
	Partition int32
	Offset    int64
}

// Header is a header of a record. A name may occur several times.
type Header struct {
	Name  string
	Value []byte
}

// AddRecordSpout is like [AddTypedSpout], but emits whole records.
func AddRecordSpout[K, V any](
	b *topology.Builder, name string, options SpoutOptions, keys codec.Codec[K], values codec.Codec[V],
) *topology.Component[Record[K, V]] {
	if keys == nil {
		b.Reject(name, "keys", errNoCodec)
	}
	if values == nil {
		b.Reject(name, "values", errNoCodec)
	}
	decode := func(ctx context.Context, r *kgo.Record, from *claim) (out Record[K, V], err error) {
		out = Record[K, V]{
			HasKey:      r.Key != nil,
			IsTombstone: r.Value == nil,
			Timestamp:   r.Timestamp.UTC(),
			Topic:       from.topic,
			Partition:   r.Partition,
			Offset:      r.Offset,
		}
		for _, h := range r.Headers {
			out.Headers = append(out.Headers, Header{Name: strings.Clone(h.Key), Value: bytes.Clone(h.Value)})
		}
		if out.HasKey {
			out.Key, err = decodeKey(ctx, keys, r)
		}
		if err == nil && !out.IsTombstone {
			out.Value, err = decodeValue(ctx, values, r)
		}
		return out, err
	}
	return addTypedSpout(b, name, subscribeTyped(b, name, options), decode)
}

func addTypedSpout[T any](
	b *topology.Builder, name string, s *subscription, decode decodeFunc[T],
) *topology.Component[T] {
	return addSpout(b, name, s, decoding[T]{newDecoder: func(*topology.Task) decodeFunc[T] { return decode }})
}

func subscribeTyped(b *topology.Builder, name string, options SpoutOptions) *subscription {
	rejectTupleOptions(b, name, map[string]bool{
		"format":     options.Format != "",
		"schema":     isSet(options.Schema),
		"key_format": options.KeyFormat != "",
		"key_schema": isSet(options.KeySchema),
		"lift":       options.Lift,
		"fields":     len(options.Fields) > 0,
	})
	return subscribe(b, name, options)
}

func rejectTupleOptions(b *topology.Builder, name string, given map[string]bool) {
	for _, option := range slices.Sorted(maps.Keys(given)) {
		if given[option] {
			b.Reject(name, option, errors.New("it applies only to tuples, and a typed component uses its codecs"))
		}
	}
}

// Encoding says how [AddTypedBolt] makes a record of a value.
type Encoding[T any] struct {
	// Value encodes the record's value. It is required.
	Value codec.Codec[T]
	// Key comes from [KeyOf]. Without it, records have no key and are spread over the partitions.
	Key Key[T]
	// Headers, if set, returns the record's headers.
	Headers func(T) []Header
	// IsTombstone, if set, reports whether the record is written without a value.
	IsTombstone func(T) bool
}

// Key says how the key of a record is made. See [KeyOf].
type Key[T any] struct {
	encode func(ctx context.Context, topic string, in T) ([]byte, error)
}

// KeyOf returns the [Key] that a function picks from each value, and a codec encodes.
func KeyOf[T, K any](key func(T) K, keys codec.Codec[K]) Key[T] {
	return Key[T]{func(ctx context.Context, topic string, in T) ([]byte, error) {
		return encodeWith(ctx, keys, codec.Part{Topic: topic, IsKey: true}, key(in))
	}}
}

// AddTypedBolt is like [AddBolt], but takes values of any type. The topic is a fixed name.
func AddTypedBolt[T any](
	b *topology.Builder, name string, options BoltOptions, encoding Encoding[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	if encoding.Value == nil {
		b.Reject(name, "Encoding.Value", errNoCodec)
	}
	return addTypedBolt(b, name, options, encoding.encode, inputs)
}

// AddRecordBolt is like [AddTypedBolt], but takes records, such as those of [AddRecordSpout]. It writes the key,
// the value unless IsTombstone is set, and the headers. A zero key is left out unless HasKey is set.
func AddRecordBolt[K, V any](
	b *topology.Builder, name string, options BoltOptions, keys codec.Codec[K], values codec.Codec[V],
	inputs ...topology.Input[Record[K, V]],
) *topology.Component[topology.None] {
	if keys == nil {
		b.Reject(name, "keys", errNoCodec)
	}
	if values == nil {
		b.Reject(name, "values", errNoCodec)
	}
	encode := func(ctx context.Context, in Record[K, V], r *kgo.Record) (err error) {
		if in.HasKey || !reflect.ValueOf(&in.Key).Elem().IsZero() {
			if r.Key, err = encodeWith(ctx, keys, codec.Part{Topic: r.Topic, IsKey: true}, in.Key); err != nil {
				return fmt.Errorf("key: %w", err)
			}
		}
		if !in.IsTombstone {
			if r.Value, err = encodeWith(ctx, values, codec.Part{Topic: r.Topic}, in.Value); err != nil {
				return fmt.Errorf("value: %w", err)
			}
		}
		r.Headers = recordHeaders(in.Headers)
		return nil
	}
	return addTypedBolt(b, name, options, encode, inputs)
}

// addTypedBolt takes a function that fills in a record that has its topic.
func addTypedBolt[T any](
	b *topology.Builder, name string, options BoltOptions, fill encodeFunc[T], inputs []topology.Input[T],
) *topology.Component[topology.None] {
	rejectTupleOptions(b, name, map[string]bool{
		"format":        options.Format != "",
		"schema":        isSet(options.Schema),
		"key_format":    options.KeyFormat != "",
		"key_schema":    isSet(options.KeySchema),
		"key":           options.Key != "",
		"value":         options.Value != "",
		"headers":       len(options.Headers) > 0,
		"headers_field": options.HeadersField != "",
	})
	e := newEncoder(b, name, options, nil)
	if e.topics != nil {
		b.Reject(name, "topic", errors.New("a typed bolt needs a fixed name, without {fields}"))
	}
	encode := func(ctx context.Context, in T, r *kgo.Record) error {
		r.Topic = e.Topic
		err := fill(ctx, in, r)
		r.Headers = withTraceOf(ctx, r.Headers)
		return err
	}
	return addBolt(b, name, e, encode, change.InOrder(b, name, inputs...))
}

// encode fills in a record that has its topic.
func (e *Encoding[T]) encode(ctx context.Context, in T, r *kgo.Record) (err error) {
	if e.Key.encode != nil {
		if r.Key, err = e.Key.encode(ctx, r.Topic, in); err != nil {
			return fmt.Errorf("key: %w", err)
		}
	}
	if e.IsTombstone == nil || !e.IsTombstone(in) {
		if r.Value, err = encodeWith(ctx, e.Value, codec.Part{Topic: r.Topic}, in); err != nil {
			return fmt.Errorf("value: %w", err)
		}
	}
	if e.Headers != nil {
		r.Headers = recordHeaders(e.Headers(in))
	}
	return nil
}

func recordHeaders(headers []Header) (converted []kgo.RecordHeader) {
	for _, h := range headers {
		converted = append(converted, kgo.RecordHeader{Key: h.Name, Value: h.Value})
	}
	return converted
}
