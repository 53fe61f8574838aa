package warehouse

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
)

// rowSource visits some rows of a lake.
type rowSource func(table.Visit) error

// staged counts the rows of a staging table.
type staged struct{ present, gone int64 }

var errCopyEnded = errors.New("the copy has ended")

// stage copies some columns of rows to a table that lasts until the transaction ends.
// The key comes first, since Greenplum distributes a table by its first column.
func (s session) stage(ctx context.Context, name string, key, others []column, rows rowSource) (count staged, err error) {
	columns := slices.Concat(key, others)
	definitions := each(columns, ", ", func(c column) string { return c.staged() + " " + c.typ })
	if _, err := s.run(ctx, "CREATE TEMPORARY TABLE %s (%s, gone boolean) ON COMMIT DROP", name, definitions); err != nil {
		return count, err
	}
	from, to := io.Pipe()
	defer to.CloseWithError(errCopyEnded)
	copied := make(chan error, 1)
	go func() {
		_, err := s.PgConn().CopyFrom(ctx, from, "COPY "+name+" FROM STDIN")
		from.CloseWithError(errCopyEnded)
		copied <- err
	}()
	w := bufio.NewWriterSize(to, 60<<10)
	var line []byte
	var misfits []string
	err = rows(func(row *fold.Row) error {
		line = line[:0]
		for i := range columns {
			c := &columns[i]
			var fits bool
			line, fits = c.appendCell(line, row.Values[c.index])
			if !fits && !slices.Contains(misfits, c.name) {
				misfits = append(misfits, c.name)
			}
			line = append(line, '\t')
		}
		if misfits != nil { // the rest is only searched for more
			return nil
		}
		if row.Exists {
			line, count.present = append(line, "f\n"...), count.present+1
		} else {
			line, count.gone = append(line, "t\n"...), count.gone+1
		}
		_, err := w.Write(line)
		return err
	})
	if err == nil {
		err = w.Flush()
	}
	to.CloseWithError(err)
	if copyErr := <-copied; err == nil || errors.Is(err, errCopyEnded) {
		err = copyErr
	}
	if err == nil && misfits != nil {
		return count, misfitError{misfits}
	}
	if err == nil {
		_, err = s.run(ctx, "ANALYZE %s (%s, gone)", name, each(key, ", ", column.staged))
	}
	return count, err
}
