package keyed

import (
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/tuple"
)

// maxDeltaBytes bounds the values that a delta lists, so that it fits one tuple between workers.
const maxDeltaBytes = 1 << 20

// delta is the net change that some tuples make to one key's cells.
type delta struct {
	Rows    int64
	Columns []columnDelta
	// Bytes estimates the size of the listed values.
	Bytes int
}

// columnDelta has Listed, by the text of the values, if its column lists its values. Otherwise it has the two cells.
type columnDelta struct {
	Added, Removed cell
	Listed         map[string]listChange
}

// partial is what a combiner emits. It is grouped by the fields of its key, as the tuples in it would have been.
type partial struct {
	Key       key
	KeyFields tuple.Tuple
	Delta     delta
}

// Need implements serialization.Dynamic.
func (p *partial) Need(name string) (any, error) { return p.KeyFields.Need(name) }

// Footprint implements serialization.Dynamic.
func (p *partial) Footprint() int {
	const bytesPerColumn = 512
	return p.KeyFields.Footprint() + p.Delta.Bytes + len(p.Delta.Columns)*bytesPerColumn
}

func (a *aggregator) addCombiner(bolt *topology.Component[tuple.Tuple], inputs []flux.Input) {
	running.AddCombiner(a.builder, bolt, running.Combiner[tuple.Tuple, key, cellChange, delta, partial]{
		Options:   a.options,
		Read:      a.readChecked,
		Fold:      a.fold,
		Output:    func(k key, d delta) partial { return partial{Key: k, KeyFields: a.by.tuple(k, 0), Delta: d} },
		ReadDelta: func(p partial) (key, cellChange) { return p.Key, cellChange{delta: &p.Delta} },
		KeyFields: a.by,
	}, inputs...)
}

func (a *aggregator) fold(d *delta, next cellChange) (isFull bool) {
	row := next.row
	if d.Columns == nil {
		d.Columns = make([]columnDelta, len(a.columns))
	}
	d.Rows += running.Sign(row.Kind)
	for i := range a.columns {
		switch c, into := &a.columns[i], &d.Columns[i]; {
		case !c.accepts(row.Value):
		case a.listsValues(c):
			if l, hasValue := c.listChangeOf(row); hasValue {
				d.Bytes += into.list(l)
			}
		case row.Kind.Adds():
			c.addTuple(&into.Added, row.Value)
		default:
			c.addTuple(&into.Removed, row.Value)
		}
	}
	return d.Bytes > maxDeltaBytes
}

// list adds a change to the one for the same value, and returns by how many bytes the delta has grown.
func (d *columnDelta) list(l listChange) (bytes int) {
	text := string(l.Weighed.Value)
	if l.Sorted != nil {
		text = l.Sorted.String()
	}
	if d.Listed == nil {
		d.Listed = map[string]listChange{}
	}
	earlier, isListed := d.Listed[text]
	l.Copies += earlier.Copies
	l.Weighed.add(earlier.Weighed)
	d.Listed[text] = l
	if isListed {
		return 0
	}
	const bytesPerChange = 128
	return 2*len(text) + bytesPerChange
}

func (t *cellTable) applyDelta(k key, g *groupCells, d *delta) bool {
	matched := t.addRows(g, d.Rows)
	for i := range d.Columns {
		c, from := &t.columns[i], &d.Columns[i]
		c.merge(&g.Cells[i].Cell, &from.Added)
		c.subtract(&g.Cells[i].Cell, &from.Removed)
		for _, l := range from.Listed {
			matched = t.changeList(k, g, i, l) && matched
		}
	}
	return matched
}
