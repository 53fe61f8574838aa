package table

import (
	"bytes"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Changes has the keys whose rows may differ between a mark and a view of the latest.
type Changes struct {
	// Exact says that they come from the journal, so each has had an event since. Those of whole deltas may have had none.
	Exact bool

	view *View
	runs []lake.Run
	// before is the highest rank at the mark, if they are exact.
	before fold.Rank
	// tombstone is the arrival of the last at the mark, if they are exact.
	tombstone []byte
}

// Since returns nil if any row may differ: after a truncate, in another edition or lineage, or when retention has taken deltas that the mark lacks.
func (v *View) Since(old Mark) *Changes {
	m, now := v.Manifest, MarkOf(v.Manifest)
	if old.Lineage != now.Lineage || old.Edition != now.Edition || old.Truncate != now.Truncate || old.Version > now.Version {
		return nil
	}
	c := &Changes{view: v, Exact: old.Version >= m.JournalAfter}
	switch {
	case c.Exact:
		for _, entry := range slices.Backward(m.Journal) {
			if entry.Version > old.Version {
				c.runs, c.before, c.tombstone = append(c.runs, entry.Run), entry.Before, entry.Tombstone
			}
		}
	case old.Version < m.Expired:
		return nil
	default:
		for _, d := range m.Deltas {
			if d.Version > old.Version {
				c.runs = append(c.runs, d.Run)
			}
		}
	}
	return c
}

// Hold is to the changes what [View.Hold] is to the view.
func (c *Changes) Hold() error {
	for _, run := range c.runs {
		if err := c.view.copies.hold(run); err != nil {
			return err
		}
	}
	return nil
}

// Rows visits the view's row of each key, also where it has none.
func (c *Changes) Rows(visit Visit) error {
	v := c.view
	err := c.Hold()
	if err == nil && v.again {
		err = v.Hold()
	}
	if err != nil {
		return err
	}
	var inputs []fold.Blocks
	for _, run := range c.runs {
		inputs = append(inputs, lake.ReadRun(v.d.TableID, run, len(v.d.Columns), v.copies.open))
	}
	var others []*lake.Finder
	for _, s := range v.states {
		if !slices.Contains(c.runs, s.Run) {
			others = append(others, lake.NewFinder(v.d.TableID, s.Run, len(v.d.Columns), v.copies.open))
		}
	}
	row, context := v.d.newRow(), v.d.context(v.truncate)
	var all []fold.Version
	return fold.Merge(inputs, v.truncate, func(key []byte, versions []fold.Version) (err error) {
		if !c.decides(versions[0]) {
			all = append(all[:0], versions...)
			for _, f := range others {
				if all, err = f.Append(all, key); err != nil {
					return err
				}
			}
			versions = fold.Reduce(all, v.truncate)
		}
		if row.Resolve(versions, context); !row.Exists {
			clear(row.Values)
			for cells := versions[0].Cells; len(cells) > 0; { // every version has the key
				column, cell, rest := value.NextCell(cells)
				if cells = rest; slices.Contains(v.d.Key, v.d.Columns[column].Name) {
					row.Values[column] = cell
				}
			}
		}
		return v.show(row, visit)
	})
}

// decides reports whether the latest new version of a key makes its row whatever the table had before, as nearly all do.
func (c *Changes) decides(latest fold.Version) bool {
	return c.Exact && latest.Flags&^fold.Deleted == 0 && bytes.Compare(latest.Rank, c.before) > 0 &&
		bytes.Compare(latest.Rank.Arrival(), c.tombstone) > 0
}
