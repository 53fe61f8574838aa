package table

import (
	"bytes"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// followReading notes how far a connector's snapshot of the whole table has come, and closes the table's gap once one
// from after it has ended.
func (c *converter) followReading(m *event.Message) {
	switch p := &c.point; {
	case len(p.Position) == 0:
		return
	case p.Read.OfWholeTable():
		c.noteRow(m)
	case p.Read == event.NotRead && c.Reading != nil && !c.Reading.Ended:
		c.Reading.Ended = p.DeliveredAfter(&c.Reading.Row)
	}
	if c.Gap != nil && c.Reading != nil && len(c.Histories) == 1 && covers(c.Reading, c.Gap) {
		c.removeStaleRows()
		c.closeGap(lake.ReadAgain)
	}
}

func (c *converter) noteRow(m *event.Message) {
	below := c.rank[:len(c.rank.Position())+1]
	if c.Reading == nil || bytes.Compare(below, c.Reading.Rank) > 0 {
		c.Reading = &lake.Reading{Rank: bytes.Clone(below), Began: m.Time.UTC(), Row: c.point}
		c.Reading.Row.Position = slices.Clone(c.point.Position)
	}
	if r := c.Reading; bytes.Equal(below, r.Rank) {
		if m.Time.Before(r.Began) {
			r.Began = m.Time.UTC()
		}
		r.HasFirst = r.HasFirst || c.point.Read == event.FirstRow
		r.Ended = r.Ended || c.point.Read == event.LastRow
	}
}

// covers reports whether a snapshot has ended, and none of it lies before the end of a gap.
func covers(r *lake.Reading, g *lake.Gap) bool {
	isWhole := r.Began.After(g.Until) || r.HasFirst && !r.Began.Before(g.Until)
	return r.Ended && isWhole && bytes.Compare(r.Rank, g.Start) >= 0
}

// removeStaleRows truncates all that ranks below the snapshot, and so the rows that it did not have.
func (c *converter) removeStaleRows() {
	c.truncate = fold.Later(c.truncate, c.Reading.Rank)
	if bytes.Equal(c.Beginning.Position, c.Reading.Rank.Position()) { // any truncate would remove a table's first snapshot
		c.Beginning.Forget()
	}
}
