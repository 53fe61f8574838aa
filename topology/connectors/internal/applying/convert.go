package applying

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/tuple"
)

// Convert turns a record into a tuple. With an error it may still return the kind of change and the key.
type Convert[T any] func(context.Context, *T) (tuple.Tuple, error)

// Tuples is the Convert of a bolt that takes tuples.
func Tuples(_ context.Context, t *tuple.Tuple) (tuple.Tuple, error) { return *t, nil }

// Rows returns the Convert of a bolt that takes the changes of structs, and stores them by the fields in key.
func Rows[T any](e *structs.Encoder[T], key []string) Convert[change.Row[T]] {
	keys, _ := structs.NewEncoder[T](structs.Selection{Named: key}, nil) // e has the same mistakes.
	return func(ctx context.Context, row *change.Row[T]) (t tuple.Tuple, err error) {
		if row.Kind.Adds() {
			t, err = e.Tuple(ctx, &row.Value)
		}
		if !row.Kind.Adds() || err != nil {
			var keyErr error
			t, keyErr = keys.Fields(row.Value)
			err = cmp.Or(err, keyErr)
		}
		return change.Tuple(row.Kind, t), err
	}
}

// RowPaths returns the names that groupings have for fields of the struct in a change.Row.
func RowPaths[T any](fields []string) (paths []string) {
	for _, field := range fields {
		paths = append(paths, "Value."+structs.GoPath[T](field))
	}
	return paths
}

// IsUpdating reports whether any of a bolt's inputs is updating.
func IsUpdating[T any](inputs []topology.Input[T]) bool {
	return slices.ContainsFunc(inputs, func(in topology.Input[T]) bool { return in.Updates().IsUpdating() })
}

// ErrNotUpdating is the mistake of a bolt that applies changes, and whose input does not declare any.
var ErrNotUpdating = errors.New("its input has not called DeclareUpdates, so its key is unknown")

// addConverting adds a sink of tuples as one of T.
func addConverting[T any](
	b *topology.Builder, name string, newSink func() Sink, convert Convert[T], inputs []topology.Input[T],
) *topology.Component[topology.None] {
	return topology.AddSink(b, name, func() *converting[T] { return &converting[T]{newSink(), convert} }, inputs...)
}

type converting[T any] struct {
	Sink
	convert Convert[T]
}

func (c *converting[T]) Config() []config.Option {
	if s, ok := c.Sink.(interface{ Config() []config.Option }); ok {
		return s.Config()
	}
	return nil
}

func (c *converting[T]) Write(ctx context.Context, records []T) error {
	write := func(tuples []tuple.Tuple, _ []int) error { return c.Sink.Write(ctx, tuples) }
	return structs.Batch(ctx, records, c.convert, write)
}
