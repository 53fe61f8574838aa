package elasticsearch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
)

// AddTypedBolt is like [AddBolt], but takes values of a Go type. The codec must write each as a JSON object, and may be
// nil for the action delete. The options name a struct's fields as their json tags do.
//
// Without an id, it can make a document of each change of an updating input. [AddChangeBolt] applies changes by id.
func AddTypedBolt[T any](
	b *topology.Builder, name string, o BoltOptions, documents codec.Codec[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	unopened, records := newTypedSink(b, name, o, documents)
	if !applying.IsUpdating(inputs) {
		return topology.AddSink(b, name, func() *typedSink[T] { return &typedSink[T]{*unopened.copy(), records} },
			inputs...)
	}
	if !unopened.appends() {
		b.Reject(name, "id", errors.New("the input updates its rows, so use elasticsearch.AddChangeBolt"))
	}
	return applying.AddAppender(b, name, unopened.newAppender, records.Tuple, inputs...)
}

// AddChangeBolt is like [AddTypedBolt], but applies the changes of an updating stream by id. The options and the codec
// are those of the rows.
func AddChangeBolt[T any](
	b *topology.Builder, name string, o BoltOptions, documents codec.Codec[T], inputs ...topology.Input[change.Row[T]],
) *topology.Component[topology.None] {
	unopened, records := newTypedSink(b, name, o, documents)
	if !applying.IsUpdating(inputs) {
		b.Reject(name, "type", applying.ErrNotUpdating)
	}
	convert := applying.Rows(records, unopened.encoder.addressFields())
	if !unopened.appends() {
		return addApplier(b, name, unopened, applying.RowPaths[T], convert, inputs)
	}
	if o.ID == "" {
		b.Reject(name, "id", errors.New("it is required; to append the changes, use elasticsearch.AddTypedBolt"))
	}
	return applying.AddAppender(b, name, unopened.newAppender, convert, inputs...)
}

// newTypedSink completes the options, and returns a sink that is not open and the encoder of its tuples.
func newTypedSink[T any](
	b *topology.Builder, name string, o BoltOptions, documents codec.Codec[T],
) (*sink, *structs.Encoder[T]) {
	e, nodes := o.complete(b, name, structs.Names[T]())
	e.isEncoded = true
	if o.Action == "delete" {
		documents = nil
	} else if documents == nil {
		b.Reject(name, "codec", errors.New("the codec is nil"))
	}
	if len(o.Fields) > 0 {
		b.Reject(name, "fields", errors.New("it does not apply to a typed bolt, whose codec writes the document"))
	}
	b.Reject(name, "version_field", structs.CheckScalar[T](o.VersionField))

	named := append(e.addressFields(), o.VersionField)
	records, err := structs.NewEncoder(structs.Selection{Named: named}, documents)
	b.Reject(name, "type", err)
	return &sink{options: o, encoder: e, client: client{nodes: nodes}}, records
}

type typedSink[T any] struct {
	sink
	records *structs.Encoder[T]
}

func (s *typedSink[T]) Write(ctx context.Context, records []T) error {
	return s.records.Write(ctx, records, s.sink.Write)
}

// appendEncoded appends a source line with what a codec wrote. It checks and compacts that, since a stray line break
// would shift all later lines of the request.
func (e encoder) appendEncoded(buf, source []byte) ([]byte, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(source), []byte("{")) {
		return nil, errors.New("the codec did not write a JSON object")
	}
	out := bytes.NewBuffer(buf)
	if e.action == "update" {
		out.WriteString(`{"doc_as_upsert":true,"doc":`)
	}
	if err := json.Compact(out, source); err != nil {
		return nil, fmt.Errorf("the codec did not write a JSON object: %w", err)
	}
	if e.action == "update" {
		out.WriteByte('}')
	}
	return out.Bytes(), nil
}
