package keyed

import (
	"cmp"

	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// groupCells is the state of one key of an aggregate bolt. It is stored in checkpoints, so its fields must keep their
// names, as must those of the types in it.
type groupCells struct {
	Rows  int64
	Cells []runningCell
}

// runningCell has Lists if its column lists its values, and otherwise uses Cell.
type runningCell struct {
	Cell  cell
	Lists *valueLists
}

// valueLists has the roots of a column's sets. A column uses only those of its function.
type valueLists struct {
	Distinct multiset.Root[key]
	// Sorted has the values of min, max, first or last, with the best first.
	Sorted multiset.Root[tuple.Tuple]
	// Weights and Ranks both have the values of top: in the order of their text, and with the heaviest first.
	Weights, Ranks multiset.Root[weighed]
}

// weighed is a value of top with the sum of its weights, of which Count were not null.
type weighed struct {
	Value key
	Sum   total
	Count int64
}

func (w *weighed) add(more weighed) {
	w.Sum.merge(&more.Sum)
	w.Count += more.Count
}

func (w *weighed) weight() any {
	if w.Count <= 0 {
		return nil
	}
	return w.Sum.value()
}

// listChange adds copies of one value to a column's lists, or removes them if Copies is negative.
type listChange struct {
	Copies int64
	// Sorted is set for min, max, first and last, and Weighed for the other functions.
	Sorted  tuple.Tuple
	Weighed weighed
}

// listChangeOf returns false if a tuple has no value for the column.
func (c *column) listChangeOf(row tupleChange) (_ listChange, ok bool) {
	s, _ := c.read(row.Value)
	l := listChange{Copies: running.Sign(row.Kind), Weighed: weighed{Value: s.key}}
	switch {
	case !s.present:
	case c.isFirstOrLast():
		l.Sorted = s.placed()
	case c.function == minOf, c.function == maxOf:
		l.Sorted = tuple.Tuple{{Name: "value", Value: s.value}}
	case c.function == topOf && s.value != nil:
		var weight total
		weight.add(s.value)
		l.Weighed.Count = l.Copies
		if row.Kind.Adds() {
			l.Weighed.Sum = weight
		} else {
			l.Weighed.Sum.subtract(&weight)
		}
	}
	return l, s.present
}

func (c *column) compareSorted(a, b tuple.Tuple) int {
	if c.function == maxOf || c.function == lastOf {
		a, b = b, a
	}
	if c.isFirstOrLast() {
		return comparePlaced(a, b)
	}
	return compareOrdered(a[0].Value, b[0].Value)
}

// cellTable is one task's running.Table.
type cellTable struct {
	*aggregator
	distinctPages multiset.Pages[key, key]
	sortedPages   multiset.Pages[key, tuple.Tuple]
	weighedPages  multiset.Pages[key, weighed]
}

func (t *cellTable) Parts() state.Parts {
	return state.Parts{"distinct": &t.distinctPages, "sorted": &t.sortedPages, "weights": &t.weighedPages}
}

// columnSets gives access to the lists of one column of one key.
type columnSets struct {
	distinct       multiset.Set[key, key]
	sorted         multiset.Set[key, tuple.Tuple]
	weights, ranks multiset.Set[key, weighed]
}

func (t *cellTable) setsOf(k key, g *groupCells, i int) columnSets {
	if g.Cells[i].Lists == nil {
		g.Cells[i].Lists = &valueLists{}
	}
	lists, number := g.Cells[i].Lists, int64(2*i)
	return columnSets{
		distinct: multiset.Set[key, key]{
			Pages: &t.distinctPages, Root: &lists.Distinct, Key: k, Number: number, Compare: cmp.Compare[key]},
		sorted: multiset.Set[key, tuple.Tuple]{
			Pages: &t.sortedPages, Root: &lists.Sorted, Key: k, Number: number, Compare: t.columns[i].compareSorted},
		weights: multiset.Set[key, weighed]{
			Pages: &t.weighedPages, Root: &lists.Weights, Key: k, Number: number, Compare: compareWeighedValues},
		ranks: multiset.Set[key, weighed]{
			Pages: &t.weighedPages, Root: &lists.Ranks, Key: k, Number: number + 1, Compare: compareWeights},
	}
}

func compareWeighedValues(a, b weighed) int { return cmp.Compare(a.Value, b.Value) }

// compareWeights orders values as [column.top] does.
func compareWeights(a, b weighed) int {
	order := cmp.Compare(min(b.Count, 1), min(a.Count, 1))
	if a.Count > 0 && b.Count > 0 {
		order = b.Sum.sum().Cmp(a.Sum.sum())
	}
	return cmp.Or(order, compareWeighedValues(a, b))
}

func (t *cellTable) changeList(k key, g *groupCells, i int, l listChange) (matched bool) {
	sets := t.setsOf(k, g, i)
	switch {
	case l.Sorted != nil:
		return sets.sorted.Add(l.Sorted, l.Copies)
	case t.columns[i].function != topOf:
		return sets.distinct.Add(l.Weighed.Value, l.Copies)
	}
	old := sets.weights.Find(l.Weighed)
	if old.Count > 0 {
		sets.ranks.Add(old.Value, -1)
	}
	l.Weighed.add(old.Value)
	if old.Count+l.Copies > 0 {
		sets.ranks.Add(l.Weighed, 1)
	}
	return sets.weights.Add(l.Weighed, l.Copies)
}

func (t *cellTable) addRows(g *groupCells, n int64) (matched bool) {
	if g.Cells == nil {
		g.Cells = make([]runningCell, len(t.columns))
	}
	g.Rows += n
	return g.Rows >= 0
}

func (t *cellTable) Rows(k key, g *groupCells) []tuple.Tuple {
	row := t.by.tuple(k, len(t.columns))
	for i := range t.columns {
		row = append(row, tuple.Field{Name: t.columns[i].name, Value: t.result(k, g, i)})
	}
	return []tuple.Tuple{row}
}

func (t *cellTable) result(k key, g *groupCells, i int) any {
	c := &t.columns[i]
	if g.Cells[i].Lists == nil {
		return c.result(&g.Cells[i].Cell)
	}
	sets := t.setsOf(k, g, i)
	switch c.function {
	case distinctOf, approxDistinctOf:
		return sets.distinct.Root.Len
	case topOf:
		list := []any{}
		for _, w := range sets.ranks.First(c.n) {
			list = append(list, c.topEntry(w.Value, w.weight()))
		}
		return list
	}
	for item := range sets.sorted.All() {
		return item.Value[0].Value
	}
	return nil
}

func (t *cellTable) IsEmpty(g *groupCells) bool { return g.Rows <= 0 }

func (t *cellTable) Clear(k key, g *groupCells) {
	for i := range g.Cells {
		if g.Cells[i].Lists != nil {
			sets := t.setsOf(k, g, i)
			sets.distinct.Clear()
			sets.sorted.Clear()
			sets.weights.Clear()
			sets.ranks.Clear()
		}
	}
}

func (t *cellTable) Apply(k key, g *groupCells, c cellChange) bool {
	if c.delta != nil {
		return t.applyDelta(k, g, c.delta)
	}
	row := c.row
	matched := t.addRows(g, running.Sign(row.Kind))
	for i := range t.columns {
		switch c := &t.columns[i]; {
		case !c.accepts(row.Value):
		case t.listsValues(c):
			l, hasValue := c.listChangeOf(row)
			matched = (!hasValue || t.changeList(k, g, i, l)) && matched
		case row.Kind.Adds():
			c.addTuple(&g.Cells[i].Cell, row.Value)
		default:
			var removed cell
			c.addTuple(&removed, row.Value)
			c.subtract(&g.Cells[i].Cell, &removed)
		}
	}
	return matched
}
