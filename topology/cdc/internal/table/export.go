package table

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Exported tells what an export's rows do not.
type Exported struct {
	// Incomplete counts the rows that lack a column, because no event had its value.
	Incomplete int64
	Paused     string
}

// Export writes the rows as JSON lines in the order of their keys: those at an interval's boundary, or with the zero time, the latest.
func (t *Table) Export(ctx context.Context, at time.Time, out io.Writer) (result Exported, _ error) {
	w := bufio.NewWriterSize(out, 64<<10)
	err := t.Read(ctx, at, func(v *View) error {
		result.Paused = v.Manifest.Paused
		shown := slices.DeleteFunc(slices.Clone(v.Shown), func(i int) bool {
			isSynthetic := slices.Contains(event.SyntheticKey, v.Manifest.Columns[i].Name)
			return isSynthetic && slices.Equal(v.Manifest.Key, event.SyntheticKey)
		})
		v.asStored = true
		names := make([][]byte, len(v.Manifest.Columns))
		for _, i := range shown {
			names[i] = append(value.AppendJSON(nil, value.Value{Kind: value.String, Bytes: []byte(v.Manifest.Columns[i].Name)}), ':')
		}
		var line []byte
		return v.Rows(func(row *fold.Row) error {
			if row.Incomplete {
				result.Incomplete++
			}
			line = append(line[:0], '{')
			for _, i := range shown {
				if row.Values[i].Kind != value.Unavailable {
					line = append(value.AppendJSON(append(line, names[i]...), row.Values[i]), ',')
				}
			}
			line = append(bytes.TrimSuffix(line, []byte(",")), "}\n"...)
			_, err := w.Write(line)
			return err
		})
	})
	if err != nil {
		return result, err
	}
	return result, w.Flush()
}
