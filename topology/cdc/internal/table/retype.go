package table

// Gale's own PostgreSQL reader reads a table again when a column's type changes, and ends with a truncate that ranks
// below the new rows. So the column takes the new type at once, and remembers up to which rank rows have the old one.
// A stored value says what it is, so history stays readable: whatever may have rows of both types is shown with a
// type that has both.

import (
	"bytes"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// schemaState is what a converter knows of the events' schemas.
type schemaState struct {
	// columns and own are those of the event in hand.
	columns *event.Columns
	own     bool
	// applied is a schema with which the table's columns are known to agree.
	applied *event.Columns
	// described says that the folder in hand has had a description, and so gets a delta even if it has no rows.
	described bool
	// hasRows says that some event has added a version.
	hasRows bool
}

// applySchema brings the columns that the table has in line with the schema of the event in hand.
func (c *converter) applySchema(e *event.Event) {
	c.schema.columns, c.schema.own = e.Columns, e.Own
	if e.Columns == nil || e.Columns == c.schema.applied || e.Op == event.Truncate {
		return
	}
	c.schema.applied = e.Columns
	highest := fold.Later(c.Highest, c.highest)
	isLate := e.Own && bytes.Compare(c.rank, highest) < 0
	for name, t := range e.Columns.Types {
		i, known := c.byName[name]
		if !known {
			continue
		}
		column, sourceType := &c.Columns[i], e.Columns.SourceTypes[name]
		retyped := c.isRetyped(column, t)
		switch {
		case isLate && retyped:
			addFormer(column, t, c.rank)
			c.schema.applied = nil
		case isLate && sourceType != column.SourceType:
			c.schema.applied = nil
		case retyped:
			retype(column, t, highest)
			column.SourceType = sourceType
		default:
			column.SourceType = sourceType
		}
	}
}

// isRetyped reports whether the event in hand has a column in a kind of type that the column should follow.
func (c *converter) isRetyped(column *lake.Column, t value.Type) bool {
	return c.schema.own && t.Kind != column.Type.Kind &&
		t.Kind != value.Null && column.Type.Kind != value.Null && column.Declared.Kind == value.Null
}

func retype(column *lake.Column, t value.Type, until fold.Rank) {
	addFormer(column, column.Type, until)
	if i := formerOfKind(column, t.Kind); i >= 0 { // or later files would have a smaller scale than earlier ones
		t, _ = value.Widen(t, column.Former[i].Type)
	}
	column.Type, column.Stated, column.Digits, column.ParquetText = t, t, 0, false
	column.Rewrites++
}

func formerOfKind(column *lake.Column, kind value.Kind) int {
	return slices.IndexFunc(column.Former, func(f lake.FormerType) bool { return f.Type.Kind == kind })
}

// addFormer notes that rows up to a rank may have a type.
func addFormer(column *lake.Column, t value.Type, until fold.Rank) {
	i := formerOfKind(column, t.Kind)
	column.Former = slices.Clone(column.Former)
	if i < 0 {
		i, column.Former = len(column.Former), append(column.Former, lake.FormerType{})
	}
	former := &column.Former[i]
	if wide, _ := value.Widen(former.Type, t); wide != former.Type {
		former.Type = wide
		column.Rewrites++
	}
	former.Until = fold.Later(former.Until, bytes.Clone(until))
}

// admitLate takes a value that was written before its column's type changed, and arrives after that.
func (c *converter) admitLate(column *lake.Column, f *field) error {
	then := lake.Column{Name: column.Name, Type: f.typ}
	err := admit(&then, f.value, f.typ, false)
	addFormer(column, then.Type, c.rank)
	return err
}

// formerAfter returns the former types that a truncate, which may be nil, can leave rows of.
func formerAfter(column *lake.Column, truncate fold.Rank) (types []value.Type) {
	for _, former := range column.Former {
		if bytes.Compare(former.Until, truncate) >= 0 {
			types = append(types, former.Type)
		}
	}
	return types
}

// columnAfter returns a column with a type that has every value that it can have after a truncate.
func columnAfter(column lake.Column, truncate fold.Rank) lake.Column {
	for _, t := range formerAfter(&column, truncate) {
		column.Type, column.SourceType = value.Common(column.Type, t), ""
	}
	return column
}

// hasFormerKeys reports whether a truncate can leave rows whose keys have a type that no later event matches.
func (d *draft) hasFormerKeys(column *lake.Column, truncate fold.Rank) bool {
	differs := func(t value.Type) bool { return !value.SameKeys(t.Kind, column.Type.Kind) }
	return slices.Contains(d.Key, column.Name) && slices.ContainsFunc(formerAfter(column, truncate), differs)
}

// showFormerTypes gives a view's columns the types that its rows need.
func (v *View) showFormerTypes() {
	for i := range v.d.Columns {
		column := &v.d.Columns[i]
		isEmptied := column.Emptied != nil && bytes.Equal(column.Emptied, v.truncate)
		v.Rekeying = v.Rekeying || isEmptied || v.d.hasFormerKeys(column, v.truncate)
		*column = columnAfter(*column, v.truncate)
	}
}

// keepsStoredType reports whether a value is shown as it is, and not in the type of its column.
func (v *View) keepsStoredType(column *lake.Column) bool {
	return v.asStored && column.Declared.Kind == value.Null && len(column.Former) > 0
}

// truncateBefore returns the truncate by which the types of a delta's file go: that of the last snapshot before it,
// or else of the first delta. So the files that make up the table's latest rows all have the same types.
func (d *draft) truncateBefore(delta *lake.Delta) fold.Rank {
	for _, s := range slices.Backward(d.Snapshots) {
		if s.At.Before(delta.End) {
			return s.Truncate
		}
	}
	return d.Deltas[0].Truncate
}
