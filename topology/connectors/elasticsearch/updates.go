package elasticsearch

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// addForUpdates adds a sink whose input is updating. Without an id, each change becomes a document.
func addForUpdates(
	b *topology.Builder, name string, unopened *sink, inputs []flux.Input,
) *topology.Component[topology.None] {
	if unopened.appends() {
		b.Reject(name, "fields", change.CheckWritten(unopened.options.Fields, inputs...))
		return applying.AddAppender(b, name, unopened.newAppender, applying.Tuples, inputs...).TakesUpdates()
	}
	samePaths := func(fields []string) []string { return fields }
	return addApplier(b, name, unopened, samePaths, applying.Tuples, inputs).TakesUpdates()
}

// appends reports whether the options give documents no id, or have a mistake.
func (s *sink) appends() bool { return s.encoder.id == nil || s.encoder.index == nil }

func (s *sink) newAppender() applying.Appender { return s.copy() }

// Append implements [applying.Appender]. A document's id follows from its position, so a repeat adds no second one.
func (s *sink) Append(ctx context.Context, first applying.Position, rows []tuple.Tuple) error {
	part := xxh3.HashString128(fmt.Sprint(first.Writer, " ", first.StateID, first.Checkpoint, first.Sealed)).Bytes()
	prefix := base64.RawURLEncoding.EncodeToString(part[:])
	return s.write(ctx, rows, func(record int) string { return fmt.Sprint(prefix, "-", first.Index+record) })
}

// addApplier adds a sink that writes and deletes by id. pathsOf returns the names that groupings have for fields.
func addApplier[T any](
	b *topology.Builder, name string, unopened *sink, pathsOf func(fields []string) []string,
	convert applying.Convert[T], inputs []topology.Input[T],
) *topology.Component[topology.None] {
	o, e := unopened.options, unopened.encoder
	if o.Action == "create" || o.Action == "delete" {
		b.Reject(name, "action", errors.New("the input updates its rows, which only index and update can apply; "+
			"they also delete the rows that are taken back"))
	}
	if o.VersionField != "" {
		b.Reject(name, "version_field", errors.New("an updating input is applied in order, and needs no version"))
	}
	key := slices.Concat(e.index.Fields(), e.id.Fields())
	if e.routing != nil {
		for _, field := range e.routing.Fields() {
			if !slices.Contains(key, field) {
				b.Reject(name, "routing", fmt.Errorf("the input updates its rows, and a change of %q would leave "+
					"the old document in its shard; add that field to id", field))
			}
		}
	}
	applier, ordered := change.ByKey(b, name, "id", pathsOf(key), inputs...)
	return applying.AddSink(b, name, applying.Store{
		Applier:   applier,
		NewWriter: func() applying.Sink { return unopened.copy() },
		NewRemover: func() applying.Sink {
			remover := unopened.copy()
			remover.encoder.action, remover.removesRows = "delete", true
			return remover
		},
		Locate: func(row tuple.Tuple) ([2]string, error) {
			_, d, err := e.actionMetadata(row)
			return [2]string{d.index, d.id}, err
		},
	}, convert, ordered...)
}
