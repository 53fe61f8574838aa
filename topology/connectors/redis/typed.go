package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/connectors/internal/lookup"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/tuple"
)

// defaultValueField is the field of a stream's entry that holds what a codec has encoded.
const defaultValueField = "value"

// AddTypedSpout is like [AddSpout], but emits values of a Go type. With a nil codec, an entry's fields fill those of a
// struct, by the names in their json tags. Otherwise the codec decodes the field that the option ValueField names.
func AddTypedSpout[T any](
	b *topology.Builder, name string, options SpoutOptions, values codec.Codec[T],
) *topology.Component[T] {
	options.complete(b, name, values != nil)
	decode, err := newDecoder(values)
	if values == nil {
		b.Reject(name, "type", cmp.Or(err, structs.CheckStruct[T]()))
	}
	decodeEntry := func(ctx context.Context, fields tuple.Tuple) (any, error) {
		if values == nil {
			return decode(ctx, fields)
		}
		value, err := fields.Need(cmp.Or(options.ValueField, defaultValueField))
		if err != nil {
			return nil, err
		}
		return decode(ctx, value)
	}
	return topology.AddSource(b, name, func() *typedSpout[T] {
		return &typedSpout[T]{spout{options: options, decode: decodeEntry}}
	})
}

type typedSpout[T any] struct{ spout }

func (s *typedSpout[T]) Read() (T, position, error) {
	e, err := s.next()
	value, _ := e.value.(T)
	return value, e.at, err
}

// newDecoder returns a function that converts a reply, or a field of one. The codec may be nil.
func newDecoder[T any](values codec.Codec[T]) (func(context.Context, any) (T, error), error) {
	if values != nil {
		return func(ctx context.Context, reply any) (T, error) {
			data, isBytes := reply.([]byte)
			if !isBytes {
				data = []byte(tuple.Text(reply))
			}
			return values.Decode(ctx, codec.Part{}, data)
		}, nil
	}
	decode, err := structs.NewDecoder[T]()
	isAbsent := func(f tuple.Field) bool { return f.Value == nil }
	return func(_ context.Context, reply any) (T, error) {
		if fields, ok := reply.(tuple.Tuple); ok && slices.ContainsFunc(fields, isAbsent) {
			reply = slices.DeleteFunc(slices.Clone(fields), isAbsent)
		}
		return decode(reply)
	}, err
}

// AddTypedBolt is like [AddBolt], but takes values of a Go type. The options name a struct's fields as their json tags
// do. The codec may be nil. Otherwise it encodes the value of a string, a list's item, a hash field or an entry.
//
// It can append an updating input to a list or a stream. [AddChangeBolt] applies one to the other types.
func AddTypedBolt[T any](
	b *topology.Builder, name string, options BoltOptions, values codec.Codec[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	e, records := newTypedEncoders(b, name, options, values)
	if !applying.IsUpdating(inputs) {
		return topology.AddSink(b, name, func() *typedBolt[T] { return &typedBolt[T]{bolt{encoder: e}, records} },
			inputs...)
	}
	e.options.checkForUpdates(b, name)
	if !e.options.accumulates() {
		b.Reject(name, "type", errors.New("the input updates its rows, so use redis.AddChangeBolt"))
	} else if options.ValueField != "" || len(options.Fields) > 0 && !slices.Contains(options.Fields, "Kind") {
		b.Reject(name, "fields", errors.New("the input updates its rows, so each item needs its Kind"))
	}
	return applying.AddAppender(b, name, e.newAppender, records.Tuple, inputs...)
}

// AddChangeBolt is like [AddTypedBolt], but applies the changes of an updating stream to a string, a hash, a set or a
// sorted set. The options and the codec are those of the rows.
func AddChangeBolt[T any](
	b *topology.Builder, name string, options BoltOptions, values codec.Codec[T],
	inputs ...topology.Input[change.Row[T]],
) *topology.Component[topology.None] {
	e, records := newTypedEncoders(b, name, options, values)
	e.options.checkForUpdates(b, name)
	if !applying.IsUpdating(inputs) {
		b.Reject(name, "type", applying.ErrNotUpdating)
	} else if e.options.accumulates() {
		b.Reject(name, "type", errors.New("to append changes to a list or a stream, use redis.AddTypedBolt"))
	}
	key := e.target.fields()
	return addApplier(b, name, e, applying.RowPaths[T](key), applying.Rows(records, key), inputs)
}

// newTypedEncoders completes the options, and returns the encoders from tuples to commands and from values to tuples.
func newTypedEncoders[T any](
	b *topology.Builder, name string, options BoltOptions, values codec.Codec[T],
) (encoder, *structs.Encoder[T]) {
	at := options.complete(b, name, structs.Names[T]())
	scalars := []string{options.ScoreField, options.AmountField, options.VersionField}
	for i, option := range []string{"score_field", "amount_field", "version_field"} {
		b.Reject(name, option, structs.CheckScalar[T](scalars[i]))
	}

	writesRecord := options.Operation == "write" && options.ValueField == "" && len(options.Fields) == 0 &&
		slices.Contains([]string{"string", "list", "hash", "stream"}, options.Type)
	selection := structs.Selection{
		Named: slices.Concat(at.fields(), scalars, options.Fields, []string{options.ValueField}),
		All:   writesRecord && values == nil,
	}
	if values != nil {
		if !writesRecord || options.Type == "hash" && options.HashField == "" {
			b.Reject(name, "codec", errors.New("it must be nil, unless the bolt writes the whole value to a string, "+
				"a list, a hash_field or a stream"))
		}
		options.ValueField = structs.EncodedField
	}
	records, err := structs.NewEncoder(selection, values)
	b.Reject(name, "type", err)
	return encoder{options, at}, records
}

type typedBolt[T any] struct {
	bolt
	records *structs.Encoder[T]
}

func (b *typedBolt[T]) Write(ctx context.Context, records []T) error {
	return b.records.Write(ctx, records, b.bolt.Write)
}

// AddTypedLookup is like [AddLookup], but takes structs, and emits what join makes of each and what its key holds. That
// is nil for a miss that passes. A codec decodes a string or a hash field. With a nil codec, Found may be a struct or a
// map for a hash, a slice for a list or a set, or a number, a string or a bool.
func AddTypedLookup[In, Found, Out any](
	b *topology.Builder, name string, options LookupOptions, values codec.Codec[Found], join func(In, *Found) Out,
	inputs ...topology.Input[In],
) *topology.Component[Out] {
	at := options.complete(b, name, structs.Names[In]())
	if values != nil && options.Type != "string" && options.HashField == "" {
		b.Reject(name, "codec", fmt.Errorf("it must be nil for a whole %s", options.Type))
	}
	if values == nil {
		b.Reject(name, "type", structs.CheckShape[Found](options.shape()))
	}
	keys, err := structs.NewEncoder[In](structs.Selection{Named: at.fields()}, nil)
	b.Reject(name, "type", err)
	decode, err := newDecoder(values)
	b.Reject(name, "type", err)
	typed := &lookup.Typed[In, Found, Out]{Keys: keys, Decode: decode, Join: join}
	typed.Check(b, name, options.As)
	return topology.AddBatchBolt(b, name, func() *typedLookup[In, Found, Out] {
		return &typedLookup[In, Found, Out]{lookupBolt{options: options, target: at}, typed}
	}, inputs...).Filters()
}

// shape returns what the lookup finds.
func (o *LookupOptions) shape() structs.Shape {
	switch {
	case o.Type == "string", o.Type == "hyperloglog", o.Member != "", o.HashField != "":
		return structs.Text
	case o.Type == "hash", o.Type == "stream":
		return structs.Object
	}
	return structs.List
}

type typedLookup[In, Found, Out any] struct {
	lookupBolt
	typed *lookup.Typed[In, Found, Out]
}

func (l *typedLookup[In, Found, Out]) Process(ctx context.Context, records []In, emit func(int, Out)) error {
	return l.typed.Process(ctx, l.Lookup, records, emit)
}
