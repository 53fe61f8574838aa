package change

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// Action is what a sink that writes by key does with one tuple.
type Action uint8

const (
	// Write stores the row under its key, in place of any that is there.
	Write Action = iota
	// Remove deletes the key, which may not exist.
	Remove
	// Skip does nothing, because the next change replaces the row.
	Skip
)

// Applier tells a sink that writes by key how to apply its tuples. The zero Applier is for append-only inputs.
type Applier struct {
	isUpdating, skipsRetractions bool
}

// ByKey prepares a sink that stores each row under the fields in key. It returns the inputs as [InOrder] does. The sink
// must apply the tuples of one key in order, and declare TakesUpdates.
//
// If two rows of an updating input could have one key in the sink, deleting either would lose the other. That is a
// mistake in the sink's option, as is a key that the deletes of upserts do not have.
func ByKey[T any](
	b *topology.Builder, sink, option string, key []string, inputs ...topology.Input[T],
) (Applier, []topology.Input[T]) {
	updates := Of(b, sink, inputs...)
	if !updates.IsUpdating() {
		return Applier{}, inputs
	}
	key = serialization.LeafFields[T](key)
	own, theirs := "["+strings.Join(key, ", ")+"]", "["+strings.Join(updates.Key, ", ")+"]"
	remedy := fmt.Sprintf("put a dedupe with {by: %s, keep: last} before this bolt", own)
	isSameKey := containsAll(updates.Key, key)
	switch {
	case slices.Contains(key, Field):
		b.Reject(sink, option, fmt.Errorf("%s cannot be part of the key", Field))
	case !updates.Keyed:
		b.Reject(sink, option, fmt.Errorf("the input updates its rows and has no known key, "+
			"so two rows could share the key %s; %s", own, remedy))
	case !containsAll(key, updates.Key):
		b.Reject(sink, option, fmt.Errorf("the input has a row for each %s, so two rows could share the key %s; "+
			"use all those fields, or %s", theirs, own, remedy))
	case updates.Mode == topology.Upserts && !isSameKey:
		b.Reject(sink, option, fmt.Errorf("the input has upserts by %s, which do not say what %s was before; "+
			"use only those fields, or %s", theirs, own, remedy))
	}
	return Applier{isUpdating: true, skipsRetractions: updates.Paired && isSameKey}, InOrder(b, sink, inputs...)
}

// IsUpdating reports whether the sink's input is updating.
func (a Applier) IsUpdating() bool { return a.isUpdating }

// Read returns what to do with a tuple, and its row without the field _op. Its error is permanent.
func (a Applier) Read(t tuple.Tuple) (Action, tuple.Tuple, error) {
	if !a.isUpdating {
		return Write, t, nil
	}
	row, err := FromTuple(t)
	switch {
	case err != nil:
		return Skip, nil, err
	case row.Kind.Adds():
		return Write, row.Value, nil
	case row.Kind == Retract && a.skipsRetractions:
		return Skip, row.Value, nil
	}
	return Remove, row.Value, nil
}
