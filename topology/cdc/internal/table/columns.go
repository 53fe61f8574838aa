package table

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const (
	maxColumns = 4096
	// exactInDouble is the largest integer up to which a float64 has them all.
	exactInDouble = 1 << 53
)

func isLarge(v *value.Value) bool {
	return v.Kind == value.Int64 && (v.Int > exactInDouble || v.Int < -exactInDouble)
}

func pausef(format string, args ...any) error { return Paused{fmt.Sprintf(format, args...)} }

func (s *Spec) excludes(name string) bool {
	return slices.ContainsFunc(s.Exclude, func(excluded string) bool { return strings.EqualFold(excluded, name) })
}

func (s *Spec) declared(name string) value.Type {
	if i := slices.IndexFunc(s.Declared, func(c Declared) bool { return c.Name == name }); i >= 0 {
		return s.Declared[i].Type
	}
	return value.Type{}
}

// adopt applies the key, the declared types and the exclusions of the pipeline's file.
func (d *draft) adopt() error {
	if stored := d.Key; len(d.Spec.Key) > 0 && !slices.Equal(stored, d.Spec.Key) && d.holdsRows() {
		return pausef("its key is %q in the lake and %q in the file; put it back, or give the source a new name to capture it afresh", stored, d.Spec.Key)
	}
	if len(d.Spec.Key) > 0 {
		d.Key = d.Spec.Key
	}
	for i := range d.Columns {
		c := &d.Columns[i]
		if excluded := d.excludes(c.Name); excluded != c.Excluded {
			c.Excluded = excluded
			d.Edition++
		}
		if declared := d.declared(c.Name); declared != c.Declared {
			if err := d.declare(c, declared); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdsRows reports whether any run has a key. Those of a table that has only been described have none.
func (d *draft) holdsRows() bool {
	return slices.ContainsFunc(d.Deltas, func(delta lake.Delta) bool { return delta.Run.Parts > 0 }) ||
		slices.ContainsFunc(d.Snapshots, func(s lake.Snapshot) bool { return s.Run.Parts > 0 })
}

// declare changes a column's type. Stored values are converted as they are read, so the change can be taken back.
func (d *draft) declare(c *lake.Column, declared value.Type) error {
	wide, fits := value.Widen(c.Type, declared)
	if !fits && slices.Contains(d.Key, c.Name) {
		return pausef("the key column %q is stored as %v and cannot become %v; declare it as %[2]v, or give the source a new name to capture it afresh",
			c.Name, c.Type, declared)
	}
	if !fits || declared.Kind != value.Null && wide.Kind == value.Double {
		wide = declared
	}
	if wide != c.Type {
		c.ParquetText = false
		d.Edition++
	}
	c.Type, c.Declared = wide, declared
	return nil
}

// admit widens a column so that it has a value of a type. The value may be null.
func admit(c *lake.Column, v value.Value, t value.Type, isKey bool) error {
	wide, fits := c.Type, true
	if t != wide {
		wide, fits = value.Widen(wide, t)
	}
	switch {
	case isKey: // whose stored bytes have its kind
	case c.Type.Kind == value.Date && t.Kind == value.Timestamp:
		wide, fits = t, true
	case c.Type.Kind == value.Timestamp && t.Kind == value.Date:
		wide, fits = c.Type, true
	}
	digits := c.Digits
	switch {
	case !fits && v.Kind == value.Null:
		return nil
	case !fits:
		both := "string"
		if c.Type.Kind.Precedes(t.Kind) || t.Kind.Precedes(c.Type.Kind) { // only the user knows whether UTC is right for those with no zone
			both = "timestamptz"
		}
		return pausef("the column %q has been %v and is now %v; under the table's columns, declare a type that has both, such as {%s: %s}, and run it again",
			c.Name, c.Type, t, c.Name, both)
	case isLarge(&v):
		digits = max(digits, len(strconv.FormatInt(v.Int, 10)))
	case v.Kind == value.Decimal && wide.Kind == value.Decimal:
		whole, fraction := v.Digits()
		if digits = max(digits, whole); fraction > max(wide.Scale, 0) {
			wide, _ = value.Widen(wide, value.Type{Kind: value.Decimal, Precision: fraction, Scale: fraction})
		}
	}
	if wide.Kind == value.Decimal {
		wide.Precision = max(wide.Precision, digits+wide.Scale, wide.Scale)
	} else if rounds := wide.Kind == value.Double && digits > 15; rounds && c.Declared.Kind != value.Double && c.Declared.Kind != value.Float {
		return pausef(`the column %q has both fractions and numbers that a double would round; under the table's columns, declare a type `+
			`such as {%s: "decimal(38,9)"}, and run it again`, c.Name, c.Name)
	}
	c.Type, c.Digits = wide, digits
	return nil
}

// shown returns the indexes of the columns that readers see.
func (d *draft) shown() (columns []int) {
	for i, c := range d.Columns {
		if !c.Excluded && !d.excludes(c.Name) {
			columns = append(columns, i)
		}
	}
	return columns
}

func unfit(c *lake.Column) error {
	return pausef("the column %q has a stored value that is no %v; under the table's columns, declare a type that has it, such as {%s: string}, and run it again",
		c.Name, c.Type, c.Name)
}
