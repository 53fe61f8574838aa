package table

import (
	"bytes"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
)

// describe takes the key and the columns from the event with which a snapshot begins.
func (c *converter) describe(e *event.Event) (err error) {
	isLate := bytes.Compare(c.rank, fold.Later(c.Highest, c.highest)) < 0
	if len(c.Spec.Key) == 0 && (len(c.Key) == 0 || !isLate) {
		if err := c.learnKey(e.Key.JSON); err != nil {
			return err
		}
	}
	if c.fields, err = c.read(c.fields[:0], e.After, false, false); err != nil {
		return err
	}
	if _, err := c.encodeCells(c.fields, 0); err != nil {
		return err
	}
	c.schema.described = true
	c.dropFormerKeys(e)
	return nil
}

// dropFormerKeys truncates the table before the snapshot's rows, and not only after them, if its key has changed type.
// Until then it would have each row twice, as under the keys 1 and "1".
func (c *converter) dropFormerKeys(e *event.Event) {
	latest := c.truncate
	for _, delta := range c.Deltas {
		latest = fold.Later(latest, delta.Truncate)
	}
	for _, snapshot := range c.Snapshots {
		latest = fold.Later(latest, snapshot.Truncate)
	}
	// With no arrival, it ranks below the truncate that ends the snapshot.
	rank := fold.AppendRank(nil, e.Position)
	for i := range c.Columns {
		if column := &c.Columns[i]; c.hasFormerKeys(column, latest) && bytes.Compare(rank, latest) > 0 {
			column.Emptied, c.truncate = rank, rank
		}
	}
}

// mayTakeAnotherKey reports whether the table has only been described so far, so that nothing depends on its key.
func (c *converter) mayTakeAnotherKey() bool {
	return c.schema.own && !c.schema.hasRows && !c.holdsRows()
}

// Unused reports whether the table has only been described so far.
func (v *View) Unused() bool { return !v.d.holdsRows() }
