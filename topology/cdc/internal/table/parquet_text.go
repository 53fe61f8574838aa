package table

import (
	"context"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// outOfRangeError says that a column has a value which its type in Parquet lacks, such as a decimal that is NaN.
type outOfRangeError struct{ column int }

func (outOfRangeError) Error() string { return "a column has a value that its type in Parquet lacks" }

// writeAsText has a column written as a string from now on, and the files written again.
func (t *Table) writeAsText(ctx context.Context, column int) error {
	d, err := t.begin(ctx)
	if err != nil {
		return err
	}
	if column >= len(d.Columns) { // the lake was begun anew
		return lake.ErrSuperseded
	}
	d.Columns[column].ParquetText = true
	d.Columns[column].Rewrites++
	return d.commit()
}

// fileEdition is that of an up-to-date Parquet file.
// A warehouse goes by the manifest's alone, since it widens its own columns.
func fileEdition(m *lake.Manifest) int {
	edition := m.Edition
	for i := range m.Columns {
		edition += m.Columns[i].Rewrites
	}
	return edition
}
