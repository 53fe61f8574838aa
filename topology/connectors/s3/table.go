package s3

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

const maxColumns = 1000

type column struct {
	name string
	// typeName is empty while an inferred column has had only nulls.
	typeName string
	// columnType is set if the column is declared, and in the copy that a file is encoded with.
	columnType
	seen kinds
}

// table is the Parquet format with a task's columns. Inferred ones are only ever added or widened,
// so a file that is encoded with the columns of the moment it is sealed has room for all its rows.
type table struct {
	columns     []column
	places      map[string]int
	declared    bool
	compression string
}

func checkColumns(columns flux.Pairs, levels partitioning, fields []string, reject func(string, error)) {
	if len(columns) > maxColumns {
		reject("columns", fmt.Errorf("there are %d, and may be %d", len(columns), maxColumns))
		return
	}
	for i, c := range columns {
		_, typeErr := typeNamed(c.Value)
		switch {
		case typeErr != nil:
			reject("columns", typeErr)
		case levels.has(c.Name):
			reject("columns", fmt.Errorf("%q is in partition_by, so readers take it from the path; leave it out here", c.Name))
		case slices.ContainsFunc(columns[:i], func(earlier flux.Pair) bool { return earlier.Name == c.Name }):
			reject("columns", fmt.Errorf("%q is named twice", c.Name))
		default:
			reject("columns", spelling.CheckField(c.Name, fields))
		}
	}
}

func newTable(declared flux.Pairs, compression string) *table {
	t := &table{places: map[string]int{}, declared: len(declared) > 0, compression: compression}
	for _, c := range declared {
		place := t.addColumn(c.Name, c.Value)
		t.columns[place].columnType, _ = typeNamed(c.Value) // checkColumns has seen it
	}
	return t
}

func (t *table) addColumn(name, typeName string) int {
	t.places[name], t.columns = len(t.columns), append(t.columns, column{name: name, typeName: typeName})
	return len(t.columns) - 1
}

func (t *table) extension() string { return ".parquet" }

func (t *table) newContent() content { return &rows{table: t} }

type cell struct {
	value  any
	column int32
	kinds  kinds
}

// rows has the cells of all rows in one list, which each of ends cuts.
type rows struct {
	table *table
	cells []cell
	ends  []int
}

func (r *rows) add(record tuple.Tuple) (size int, err error) {
	t, cells, unknown := r.table, r.cells, 0
	for i := 0; t.declared && i < len(t.columns); i++ {
		record = record.Lift(t.columns[i].name)
	}
	for _, f := range record {
		place, known := t.places[f.Name]
		if !known && t.declared {
			continue
		}
		value, k, bytes, err := cellOf(f.Value)
		if err == nil && t.declared && value != nil {
			err = t.columns[place].check(value)
		}
		if err != nil {
			return 0, fmt.Errorf("field %q: %w", f.Name, err)
		}
		if !known {
			place, unknown = -1, unknown+1
		}
		cells, size = append(cells, cell{value, int32(place), k}), size+bytes
	}
	if !t.declared {
		if err := t.infer(record, cells[len(r.cells):], unknown); err != nil {
			return 0, err
		}
	}
	r.cells, r.ends = cells, append(r.ends, len(cells))
	return size, nil
}

func (c column) check(value any) error {
	if c.typeName == "string" || c.typeName == "json" { // anything fits, and converting it would be costly
		return nil
	}
	if _, fits := c.convert(value); !fits {
		return fmt.Errorf("%s does not fit a column of type %s", describe(value), c.typeName)
	}
	return nil
}

// infer makes room for a record's cells, and gives a column to those that have none.
func (t *table) infer(record tuple.Tuple, cells []cell, unknown int) error {
	switch total := len(t.columns) + unknown; {
	case len(record) == 0:
		return errors.New("the tuple has no field to write, apart from any in partition_by")
	case total > maxColumns:
		return fmt.Errorf("the tuple's new fields would make %d columns, and there may be %d; set columns", total, maxColumns)
	}
	for i := range cells {
		if cells[i].column < 0 {
			place, repeated := t.places[record[i].Name]
			if !repeated {
				place = t.addColumn(record[i].Name, "")
			}
			cells[i].column = int32(place)
		}
		if c := &t.columns[cells[i].column]; cells[i].kinds&^c.seen != 0 {
			c.seen |= cells[i].kinds
			c.typeName = c.seen.narrowestType()
		}
	}
	return nil
}

func (r *rows) seal() func() ([]byte, error) {
	columns := slices.Clone(r.table.columns)
	return func() ([]byte, error) { return r.encode(columns) }
}
