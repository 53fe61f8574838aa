package redis

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// addForUpdates adds a bolt whose input is updating. It appends the changes to a list or a stream, and applies them to
// the other types.
func addForUpdates(
	b *topology.Builder, name string, e encoder, inputs []flux.Input,
) *topology.Component[topology.None] {
	o := e.options
	o.checkForUpdates(b, name)
	if !o.accumulates() {
		return addApplier(b, name, e, e.target.fields(), applying.Tuples, inputs).TakesUpdates()
	}
	if o.ValueField != "" {
		b.Reject(name, "value_field", fmt.Errorf("the input updates its rows, so each item needs %s too", change.Field))
	}
	b.Reject(name, "fields", change.CheckWritten(o.Fields, inputs...))
	return applying.AddAppender(b, name, e.newAppender, applying.Tuples, inputs...).TakesUpdates()
}

func (o *BoltOptions) checkForUpdates(b *topology.Builder, name string) {
	switch {
	case o.Operation != "write":
		b.Reject(name, "operation", errors.New("the input updates its rows, which only write can apply; "+
			"it also deletes the rows that are taken back"))
	case o.Type == "hyperloglog":
		b.Reject(name, "type", errors.New("the input updates its rows, and a HyperLogLog cannot take one back"))
	case o.VersionField != "":
		b.Reject(name, "version_field", errors.New("an updating input is applied in order, and needs no version"))
	}
}

func (e *encoder) newAppender() applying.Appender { return &appender{bolt{encoder: *e}} }

// addApplier takes the names that groupings have for the fields of the key.
func addApplier[T any](
	b *topology.Builder, name string, e encoder, key []string, convert applying.Convert[T], inputs []topology.Input[T],
) *topology.Component[topology.None] {
	var applier change.Applier
	if e.target.key != nil { // Otherwise the key is a mistake already.
		applier, inputs = change.ByKey(b, name, "key", key, inputs...)
	}
	remover := e
	remover.options.Operation, remover.options.TTL = "delete", 0
	return applying.AddSink(b, name, applying.Store{
		Applier:    applier,
		NewWriter:  func() applying.Sink { return &repeatableBolt{bolt{encoder: e}} },
		NewRemover: func() applying.Sink { return &repeatableBolt{bolt{encoder: remover}} },
		Locate: func(row tuple.Tuple) ([2]string, error) {
			key, part, err := e.target.render(row)
			return [2]string{key, part}, err
		},
		IsForeign: func(err error) bool { return isReply(err, "WRONGTYPE") },
	}, convert, inputs...)
}

// repeatableBolt has commands that may be repeated, so it need not continue with the same batch after an outage.
type repeatableBolt struct{ bolt }

func (b *repeatableBolt) Write(ctx context.Context, records []tuple.Tuple) error {
	b.progress = b.progress[:0]
	return b.bolt.Write(ctx, records)
}
