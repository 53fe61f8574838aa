package change

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// Declare declares the updates and the fields of a stream of tuples. The fields are nil if they are not known. If the
// stream is updating, they get the field _op.
func Declare(s topology.Stream[tuple.Tuple], updates topology.Updates, fields ...string) {
	if updates.IsUpdating() && fields != nil && !slices.Contains(fields, Field) {
		fields = append(slices.Clone(fields), Field)
	}
	s.Declare(fields...)
	s.DeclareUpdates(updates)
}

// Of returns the updates of a bolt's inputs taken together. Several retracting inputs have no key, since two of them
// may have a row for the same one. Any other mix with an updating input is a mistake of the bolt.
func Of[T any](b *topology.Builder, bolt string, inputs ...topology.Input[T]) topology.Updates {
	i := slices.IndexFunc(inputs, func(in topology.Input[T]) bool { return in.Updates().IsUpdating() })
	if i < 0 {
		return topology.Updates{}
	}
	if len(inputs) == 1 {
		return inputs[0].Updates()
	}
	for _, in := range inputs {
		from := in.Edge().From
		switch in.Updates().Mode {
		case topology.AppendOnly:
			b.Reject(bolt, "", fmt.Errorf("the stream from %q updates its rows and that from %q does not, "+
				"so they cannot be merged; give each a bolt of its own", inputs[i].Edge().From, from))
		case topology.Upserts:
			b.Reject(bolt, "", fmt.Errorf("the stream from %q has upserts, which cannot be merged with another "+
				"stream; put a dedupe with keep: last after it, which adds the old rows", from))
		}
	}
	return topology.Updates{Mode: topology.Retracting}
}

// InOrder returns a bolt's inputs with groupings that keep each row's changes in order. It replaces a shuffle of an
// updating stream with the fields grouping on the stream's key, or with the global grouping if there is no key. A
// grouping that would send the changes of one key to several tasks is a mistake of the bolt. Append-only inputs are
// left as they are.
func InOrder[T any](b *topology.Builder, bolt string, inputs ...topology.Input[T]) []topology.Input[T] {
	ordered := slices.Clone(inputs)
	for i, in := range inputs {
		updates, edge := in.Updates(), in.Edge()
		isShuffle := slices.Contains([]string{"none", "shuffle", "local-or-shuffle"}, edge.Grouping)
		switch {
		case !updates.IsUpdating(), edge.Grouping == "global":
		case isShuffle && len(updates.Key) > 0:
			ordered[i] = in.Stream().Fields(updates.Key...)
		case isShuffle:
			ordered[i] = in.Stream().Global()
		case edge.Grouping == "fields" && !updates.Keyed && !slices.Contains(edge.Keys, Field):
			// A retraction equals its row, so it takes the same path.
		case edge.Grouping == "fields" && containsAll(updates.Key, serialization.LeafFields[T](edge.Keys)):
		default:
			b.Reject(bolt, "", fmt.Errorf("the stream from %q updates its rows, and its grouping, %s, "+
				"would reorder their changes; leave the grouping out",
				edge.From, strings.Join(append([]string{edge.Grouping}, edge.Keys...), " ")))
		}
	}
	return ordered
}

func containsAll(names, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(names, name) })
}

// CheckWritten is for a sink that appends only the listed columns, or all fields if there are none. It returns an
// error if they leave out _op while an input is updating.
func CheckWritten(columns []string, inputs ...topology.Input[tuple.Tuple]) error {
	isUpdating := func(in topology.Input[tuple.Tuple]) bool { return in.Updates().IsUpdating() }
	if len(columns) > 0 && !slices.Contains(columns, Field) && slices.ContainsFunc(inputs, isUpdating) {
		return errors.New("the input updates its rows, so add _op, without which a retraction looks like a new row")
	}
	return nil
}
