package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
)

// prepareUpdates returns how the bolt applies its inputs' changes, and the inputs with groupings that keep them in
// order. Without the option Key, it takes the stream's. pathOf returns the name that groupings have for a field.
func prepareUpdates[T any](
	b *topology.Builder, name string, o *BoltOptions, fields []string, pathOf func(field string) string,
	inputs []topology.Input[T],
) (change.Applier, []topology.Input[T]) {
	i := slices.IndexFunc(inputs, func(in topology.Input[T]) bool { return in.Updates().IsUpdating() })
	if i < 0 {
		return change.Applier{}, inputs
	}
	updates, columns := inputs[i].Updates(), o.Columns
	if o.Mode != upsert {
		if !slices.ContainsFunc(columns, func(p flux.Pair) bool { return p.Value == change.Field }) {
			b.Reject(name, "mode", errors.New("the input updates its rows; set mode: upsert to apply its changes, "+
				"or give the field _op a column under columns to append them"))
		}
		return change.Applier{}, change.InOrder(b, name, inputs...)
	}
	if len(o.Increment) > 0 {
		b.Reject(name, "increment", errors.New("the input updates its rows, so their values would be added again; "+
			"write them without increment"))
	}

	if len(columns) == 0 {
		for _, field := range slices.Concat(fields, o.Key, updates.Key) {
			columns = append(columns, flux.Pair{Name: field, Value: field})
		}
	}
	key, err := o.keyPaths(columns, updates, pathOf)
	if err != nil {
		b.Reject(name, "key", err)
		return change.Applier{}, inputs
	}
	return change.ByKey(b, name, "key", key, inputs...)
}

// keyPaths sets the option Key if it is empty, and returns the paths of the fields that fill its columns.
func (o *BoltOptions) keyPaths(
	columns flux.Pairs, updates topology.Updates, pathOf func(string) string,
) (paths []string, _ error) {
	if len(o.Key) == 0 {
		for _, path := range updates.Key {
			i := slices.IndexFunc(columns, func(p flux.Pair) bool { return pathOf(p.Value) == path })
			if i < 0 { // A column may have the whole struct that the field is in.
				i = slices.IndexFunc(columns, func(p flux.Pair) bool {
					return strings.HasPrefix(path, pathOf(p.Value)+".")
				})
			}
			if i < 0 {
				return nil, fmt.Errorf("the input has a row for each %s, and no column is written from that", path)
			}
			if !slices.Contains(o.Key, columns[i].Name) {
				o.Key = append(o.Key, columns[i].Name)
			}
		}
	}
	if len(o.Key) == 0 && updates.Keyed {
		return nil, errors.New("the input has only one row; add a constant field with a map, and name its column here")
	}
	for _, column := range o.Key {
		i := slices.IndexFunc(columns, func(p flux.Pair) bool { return p.Name == column })
		if i < 0 {
			return nil, fmt.Errorf("no field fills the column %q", column)
		}
		paths = append(paths, pathOf(columns[i].Value))
	}
	return paths, nil
}

// keyFields returns the fields that fill the columns of the option Key.
func (o *BoltOptions) keyFields() []string {
	fields := slices.Clone(o.Key)
	for _, p := range o.Columns {
		if i := slices.Index(o.Key, p.Name); i >= 0 {
			fields[i] = p.Value
		}
	}
	return fields
}
