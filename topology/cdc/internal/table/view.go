package table

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// maxViews bounds how often a reader begins again because a writer removed what it was reading.
const maxViews = 10

// Mark names the rows that a table had at some time. The zero Mark names none.
type Mark struct {
	Lineage string `json:"lineage"`
	// Version is the latest of any delta.
	Version  int64  `json:"version"`
	Edition  int    `json:"edition"`
	Truncate string `json:"truncate,omitempty"`
}

// MarkOf returns that of a manifest's latest rows.
func MarkOf(m *lake.Manifest) Mark {
	mark := Mark{Lineage: m.Lineage, Edition: m.Edition}
	var truncate fold.Rank
	for _, d := range m.Deltas {
		mark.Version, truncate = max(mark.Version, d.Version), fold.Later(truncate, d.Truncate)
	}
	for _, s := range m.Snapshots {
		mark.Version, truncate = max(mark.Version, s.Version), fold.Later(truncate, s.Truncate)
	}
	mark.Truncate = hex.EncodeToString(truncate)
	return mark
}

// View is one version of a table.
type View struct {
	Manifest *lake.Manifest
	// Shown has the indexes of the columns that readers see.
	Shown []int
	// Rekeying says that the type of a key column has changed, and that it has some rows twice or not at all
	// until the table has been read again.
	Rekeying bool

	d        *draft
	states   []lake.State
	truncate fold.Rank
	copies   *copies
	// again says that an earlier view lost a run, so this one copies all of its own first.
	again bool
	// asStored leaves the values of a column whose type has changed as they were at their time.
	asStored bool
}

// Visit takes a row, whose values have the types of their columns and are valid until it returns. One that does not exist has only its key.
type Visit func(*fold.Row) error

// Read calls use with the table at an interval's boundary, or with the zero time, the latest.
// If that fails because a writer has removed a run, it is called again with a later view.
func (t *Table) Read(ctx context.Context, at time.Time, use func(*View) error) error {
	copies := &copies{ctx: ctx, lake: t.Lake, id: t.TableID}
	defer copies.close()
	for try := 1; ; try++ {
		d, err := t.begin(ctx)
		if err != nil {
			return err
		}
		v := &View{Manifest: &d.Manifest, Shown: d.shown(), d: d, copies: copies, again: try > 1}
		if v.states, err = d.statesAt(at); err != nil {
			return err
		}
		for _, s := range v.states {
			v.truncate = fold.Later(v.truncate, s.Truncate)
		}
		v.showFormerTypes()
		if err := use(v); !errors.Is(err, bucket.ErrNotFound) || try == maxViews {
			return err
		}
	}
}

// statesAt returns the latest snapshot by a time, and the deltas that it lacks. Since a change can be merged twice, the snapshot may be behind.
func (d *draft) statesAt(at time.Time) (states []lake.State, _ error) {
	isEnd := slices.ContainsFunc(d.Deltas, func(delta lake.Delta) bool { return delta.End.Equal(at) }) || snapshotAt(&d.Manifest, at) >= 0
	if before := lake.Floor(at, d.Interval); !at.IsZero() && !at.Equal(before) && !isEnd {
		return nil, fmt.Errorf("%s is not a boundary of the table's intervals of %v; the nearest are %s and %s",
			at.UTC().Format(time.RFC3339Nano), d.Interval, before.Format(time.RFC3339), before.Add(d.Interval).Format(time.RFC3339))
	}
	if i := slices.IndexFunc(d.Deltas, func(delta lake.Delta) bool { return delta.Start.Before(at) && delta.End.After(at) }); i >= 0 {
		return nil, fmt.Errorf("%s is within a delta that was made with a longer interval; its boundaries are %s and %s",
			at.UTC().Format(time.RFC3339), d.Deltas[i].Start.UTC().Format(time.RFC3339), d.Deltas[i].End.UTC().Format(time.RFC3339))
	}
	if !at.IsZero() && at.Before(d.Floor) {
		return nil, fmt.Errorf("retention has removed the table's history before %s", d.Floor.Format(time.RFC3339))
	}
	var base lake.Snapshot
	for _, s := range d.Snapshots {
		if at.IsZero() || !s.At.After(at) {
			base = s
		}
	}
	for _, delta := range slices.Backward(d.Deltas) { // the latest is the first to be replaced
		if (at.IsZero() || !delta.End.After(at)) && (delta.End.After(base.At) || delta.Version > base.Version) {
			states = append(states, delta.State)
		}
	}
	return append(states, base.State), nil
}

// Hold copies the view's runs to the local disk, after which no writer can take them away.
func (v *View) Hold() error {
	for _, s := range v.states {
		if err := v.copies.hold(s.Run); err != nil {
			return err
		}
	}
	return nil
}

// Rows visits all that exist, in the order of their keys. It holds the view before the first.
func (v *View) Rows(visit Visit) error {
	if err := v.Hold(); err != nil {
		return err
	}
	var inputs []fold.Blocks
	for _, s := range v.states {
		inputs = append(inputs, lake.ReadRun(v.d.TableID, s.Run, len(v.d.Columns), v.copies.open))
	}
	row, context := v.d.newRow(), v.d.context(v.truncate)
	return fold.Merge(inputs, v.truncate, func(_ []byte, versions []fold.Version) error {
		if row.Resolve(versions, context); !row.Exists {
			return nil
		}
		return v.show(row, visit)
	})
}

func (v *View) show(row *fold.Row, visit Visit) error {
	for _, i := range v.Shown {
		if cell, column := &row.Values[i], &v.d.Columns[i]; cell.Kind != column.Type.Kind && cell.Kind != value.Unavailable {
			if v.keepsStoredType(column) {
				continue
			}
			var ok bool
			if *cell, ok = value.Convert(*cell, column.Type); !ok {
				return unfit(column)
			}
		}
	}
	return visit(row)
}
