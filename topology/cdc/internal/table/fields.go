package table

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/debezium"
	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const maxNameBytes = 512

// read appends the columns of a row, or with keyOnly those of its key.
func (c *converter) read(fields []field, row event.Row, flat, keyOnly bool) ([]field, error) {
	switch {
	case row.JSON == nil, row.JSON[0] != '{' && len(c.Key) != 1:
		return fields, nil
	case row.JSON[0] != '{':
		f := field{name: []byte(c.Key[0])}
		if i, known := c.byName[c.Key[0]]; known && c.Columns[i].Type.Kind == value.String {
			row.Types = map[string]value.Type{c.Key[0]: c.Columns[i].Type}
		}
		err := c.readField(&f, row.JSON, row.Types)
		return append(fields, f), err
	}
	members := scan.New(row.JSON)
	members.Enter()
	for name, ok := members.Member(); ok; name, ok = members.Member() {
		raw := members.Value()
		isKey := (keyOnly || flat) && slices.ContainsFunc(c.Key, func(key string) bool { return key == string(name) })
		switch {
		case raw == nil:
			return fields, fmt.Errorf("its row is nested more than %d deep", scan.MaxDepth)
		case keyOnly && !isKey, flat && !isKey && bytes.HasPrefix(name, []byte("__")), c.Exclude != nil && c.excludes(string(name)):
		case len(fields) == maxColumns:
			return fields, errTooWide
		default:
			fields = append(fields, field{name: name, column: len(fields)})
			if err := c.readField(&fields[len(fields)-1], raw, row.Types); err != nil {
				return fields, err
			}
		}
	}
	return fields, nil
}

// readField goes by the message's schema, then the declared type, then the last schema, and then the value's looks.
// Rows nearly always have their columns in the table's order, so the field's own column is tried first.
func (c *converter) readField(f *field, raw []byte, types map[string]value.Type) error {
	name := f.name
	if f.column >= len(c.Columns) || c.Columns[f.column].Name != string(name) {
		var known bool
		if f.column, known = c.byName[string(name)]; !known {
			f.column = -1
		}
	}
	var declared, earlier value.Type
	switch {
	case f.column >= 0:
		declared, earlier = c.Columns[f.column].Declared, c.Columns[f.column].Stated
	case len(name) == 0 || len(name) > maxNameBytes:
		return fmt.Errorf("it has a column whose name has %d bytes, and not 1 to %d", len(name), maxNameBytes)
	default:
		declared = c.declared(string(name))
	}
	var stated value.Type
	if types != nil {
		stated = types[string(name)]
	}
	if stated.Precision < stated.Scale { // PostgreSQL allows it, but it is more often a mistake
		if stated.Precision = stated.Scale; declared.Kind != value.Null {
			stated = value.Type{}
		}
	}
	switch {
	case raw[0] == 'n':
		f.typ = stated
		return nil
	case debezium.IsUnavailable(raw):
		f.value.Kind = value.Unavailable
		return nil
	case stated.Kind != value.Null && f.parse(raw, stated):
		f.stated = true
		return f.conform(declared)
	case declared.Kind == value.String && earlier.Kind != value.Null && f.parse(raw, earlier):
		return f.conform(declared)
	case declared.Kind != value.Null:
		if f.parse(raw, declared) {
			return nil
		}
		stated = declared
	case stated.Kind == value.Null:
		if earlier.Kind != value.Null && f.parse(raw, earlier) {
			return nil
		}
		var ok bool
		if f.value, f.typ, ok = value.Infer(raw); ok {
			return nil
		}
		stated = f.typ
	}
	return fmt.Errorf("its column %.100q has a value that is no %v", name, stated)
}

func (f *field) parse(raw []byte, t value.Type) (ok bool) {
	if f.value, ok = value.Parse(raw, t); t.Kind == value.Int32 && f.value.Int != int64(int32(f.value.Int)) {
		t.Kind = value.Int64
	}
	f.typ = t
	return ok
}

// conform converts a value whose schema disagrees with the declared type.
func (f *field) conform(declared value.Type) error {
	if wide, fits := value.Widen(f.typ, declared); fits && (wide.Kind != value.Double || declared.Kind != value.Decimal) {
		return nil
	}
	was := f.typ
	if was.Kind.Precedes(declared.Kind) {
		if finer, ok := value.Convert(f.value, declared); ok {
			f.value, f.typ, f.stated = finer, declared, false
			return nil
		}
	}
	declared.AsText = declared.Kind == value.Decimal && was.Kind != value.Bytes
	raw := value.AppendJSON(nil, f.value)
	if f.stated = false; !f.parse(raw, declared) {
		return pausef("the column %q is declared as %v and now has a %v that is none; declare a type that has both, such as {%[1]s: string}, and run it again",
			f.name, declared, was)
	}
	return nil
}
