package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/tuple"
)

var errNoCodec = errors.New("the codec is nil")

// AddTypedSpout is like [AddSpout], but has the codec decode each record of a body. With the format auto, a body is one
// record if its Content-Type is application/octet-stream, or names protobuf or avro.
func AddTypedSpout[T any](
	b *topology.Builder, name string, options SpoutOptions, records codec.Codec[T],
) *topology.Component[T] {
	options.complete(b, name)
	if records == nil {
		b.Reject(name, "codec", errNoCodec)
	}
	parse := func(r *http.Request, body []byte) ([]any, error) {
		decode := func(data []byte) (any, error) { return records.Decode(r.Context(), codec.Part{}, data) }
		if options.Format == formatAuto && isBinary(mediaType(r.Header)) {
			record, err := decode(body)
			if err != nil {
				return nil, err
			}
			return []any{record}, nil
		}
		return parseBody(body, options.hasLines(r.Header), decode)
	}
	return topology.AddSource(b, name, func() *spout[T] { return &spout[T]{options: options, parse: parse} })
}

func isBinary(mediaType string) bool {
	return mediaType == "application/octet-stream" || strings.Contains(mediaType, "protobuf") ||
		strings.Contains(mediaType, "avro")
}

// AddTypedBolt is like [AddBolt], but takes values of a Go type, and passes each on once the response is 2xx. The codec
// writes the body, and may be nil to send none. The URL names a struct's fields as their json tags do.
func AddTypedBolt[T any](
	b *topology.Builder, name string, options BoltOptions, requests codec.Codec[T], inputs ...topology.Input[T],
) *topology.Component[T] {
	if applying.IsUpdating(inputs) {
		b.Reject(name, "", errors.New("the input updates its rows, and a rollback cannot take a request back; "+
			"send the changes from a sink of your own, which gets only those that are committed"))
	}
	c := newTypedCall[T, T](b, name, options, requests)
	c.result = func(_ context.Context, in T, _ response) (T, error) { return in, nil }
	return c.add(b, name, inputs)
}

// AddTypedLookup is like [AddTypedBolt], but emits what join makes of each value and its response. The response is nil
// if its body is empty. join is called from several goroutines at once.
func AddTypedLookup[In, Response, Out any](
	b *topology.Builder, name string, options BoltOptions, requests codec.Codec[In], responses codec.Codec[Response],
	join func(In, *Response) Out, inputs ...topology.Input[In],
) *topology.Component[Out] {
	if responses == nil {
		b.Reject(name, "codec", errNoCodec)
	}
	if join == nil {
		b.Reject(name, "join", errors.New("the function is nil"))
	}
	c := newTypedCall[In, Out](b, name, options, requests)
	c.readsBody = true
	c.result = func(ctx context.Context, in In, r response) (out Out, _ error) {
		if len(r.body) == 0 {
			return join(in, nil), nil
		}
		decoded, err := responses.Decode(ctx, codec.Part{}, r.body)
		if err != nil {
			return out, fmt.Errorf("the response: %w", err)
		}
		return join(in, &decoded), nil
	}
	return c.add(b, name, inputs)
}

// newTypedCall returns a call that lacks only its result function.
func newTypedCall[In, Out any](
	b *topology.Builder, name string, options BoltOptions, requests codec.Codec[In],
) *call[In, Out] {
	target := options.complete(b, name, structs.Names[In]())
	if options.As != "" {
		b.Reject(name, "as", errors.New("it does not apply to a typed bolt; web.AddTypedLookup reads the response"))
	}
	if options.Method == http.MethodGet {
		requests = nil
	}
	var selection structs.Selection
	if target != nil {
		selection.Named = target.fields()
	}
	encoder, err := structs.NewEncoder(selection, requests)
	b.Reject(name, "type", err)
	request := func(ctx context.Context, in In) (tuple.Tuple, []byte, error) {
		fields, err := encoder.Tuple(ctx, &in)
		body, _ := fields.Get(structs.EncodedField).([]byte)
		return fields, body, err
	}
	return &call[In, Out]{options: options, target: target, request: request}
}
