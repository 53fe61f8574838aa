package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// RespondOptions are the options of [AddRespond]. There are none yet.
type RespondOptions struct{}

// AddRespond adds a bolt that puts each tuple in the response to the request that it derives from. The spout of
// [AddSpout] or [AddTypedSpout] must be upstream, in any worker.
//
// Of an updating input, a record's results are the rows that it has added and not taken back, without the field _op.
func AddRespond(
	b *topology.Builder, name string, _ RespondOptions, inputs ...flux.Input,
) *topology.Component[topology.None] {
	if !applying.IsUpdating(inputs) {
		return topology.AddResponder(b, name, encodeResult[tuple.Tuple], inputs...)
	}
	updates := change.Of(b, name, inputs...)
	encode := func(t tuple.Tuple) ([]byte, error) {
		row, err := change.FromTuple(t)
		if err != nil {
			return nil, err
		}
		return encodeChange(name, updates, row.Kind, row.Value, row.Value.Get)
	}
	return topology.AddResponder(b, name, encode, change.InOrder(b, name, inputs...)...).TakesUpdates()
}

// AddTypedRespond is like [AddRespond], but takes values of a Go type, and writes them with encoding/json. Of an
// updating stream of change.Row, it writes the Value.
func AddTypedRespond[T any](
	b *topology.Builder, name string, inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	if !applying.IsUpdating(inputs) {
		return topology.AddResponder(b, name, encodeResult[T], inputs...)
	}
	if reflect.TypeFor[T]().PkgPath() != reflect.TypeFor[change.Kind]().PkgPath() {
		b.Reject(name, "type", errors.New("the input updates its rows, so it must be a stream of change.Row"))
	}
	updates := change.Of(b, name, inputs...)
	encode := func(in T) ([]byte, error) {
		row := reflect.ValueOf(&in).Elem()
		kind, _ := row.FieldByName("Kind").Interface().(change.Kind)
		fieldAt := func(path string) any { return valueAt(row, path) }
		return encodeChange(name, updates, kind, row.FieldByName("Value").Addr().Interface(), fieldAt)
	}
	return topology.AddResponder(b, name, encode, change.InOrder(b, name, inputs...)...)
}

// valueAt returns the field that a grouping names, or nil if the value has none.
func valueAt(v reflect.Value, path string) any {
	for path != "" && v.IsValid() {
		if t, ok := v.Interface().(tuple.Tuple); ok {
			return t.Get(path)
		}
		v = reflect.Indirect(v)
		if v.Kind() != reflect.Struct {
			return nil
		}
		var name string
		name, path, _ = strings.Cut(path, ".")
		v = v.FieldByName(name)
	}
	if !v.IsValid() {
		return nil
	}
	return v.Interface()
}

// encodeChange identifies an upsert's row by its key, and any other by all its fields, which its retraction repeats.
func encodeChange(
	bolt string, updates topology.Updates, kind change.Kind, row any, field func(path string) any,
) (_ []byte, err error) {
	r := result{replaces: updates.Mode == topology.Upserts || !kind.Adds()}
	identity := []any{bolt, row}
	if updates.Mode == topology.Upserts {
		identity = identity[:1]
		for _, path := range updates.Key {
			identity = append(identity, field(path))
		}
	}
	if kind.Adds() {
		if r.value, err = encodeResult(row); err != nil {
			return nil, err
		}
	}
	text, err := encodeResult(identity)
	r.row = xxh3.Hash128(text).Bytes()
	return r.encodeChange(), err
}

func encodeResult[T any](result T) ([]byte, error) {
	data, err := json.Marshal(&result)
	if inner, ok := errors.AsType[*json.MarshalerError](err); ok {
		err = inner.Err // It names the field.
	}
	if err != nil {
		return nil, topology.Permanent(fmt.Errorf("the result cannot be written as JSON: %w", err))
	}
	return data, nil
}

var _ topology.Requester[position] = (*spout[tuple.Tuple])(nil)

// Begin implements [topology.Requester].
func (s *spout[T]) Begin(p position) { s.inbox.clearResults(p) }

// Result implements [topology.Requester].
func (s *spout[T]) Result(p position, data []byte) {
	s.inbox.addResult(p, decodeResult(data), s.options.MaxBodyBytes)
}

// Complete implements [topology.Requester].
func (s *spout[T]) Complete(p position) {
	if s.answersEarly {
		p.request.early = true
		s.inbox.complete(p, nil)
	}
}
