// Package keys derives the function that reads a tuple's key from the grouping of its input, so that a program names a
// key only once.
package keys

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
)

// Complete returns key if it is not nil. Otherwise it returns the function that reads the fields of the inputs'
// grouping, or nil if they have no fields grouping or K is empty.
func Complete[T any, K comparable](key func(T) K, inputs ...topology.Input[T]) (func(T) K, error) {
	if key != nil || len(inputs) == 0 || reflect.TypeFor[K]().Size() == 0 {
		return key, nil
	}
	names := inputs[0].Edge().Keys
	for _, in := range inputs {
		if edge := in.Edge(); edge.Grouping != "fields" || !slices.Equal(edge.Keys, names) {
			return nil, nil
		}
	}
	fields, err := serialization.NewKeyFields[T, K](names...)
	if err != nil {
		placeholder := func(T) (zero K) { return zero } // The bolt then reports no second mistake.
		return placeholder, fmt.Errorf("it cannot be taken from the grouping, so set Key: %w", err)
	}
	return fields.Get, nil
}
