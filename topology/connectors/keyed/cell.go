package keyed

import (
	"cmp"
	"maps"
	"slices"

	"github.com/gale-stream/gale/topology/tuple"
)

// cell is the accumulator of one column in one pane. Its result does not depend on the order of adds and merges.
// It is stored in checkpoints, so its fields must keep their names.
type cell struct {
	Count int64
	Sum   total
	// Best has one field: the minimum or maximum so far. If that is an int64 it may be in BestInteger instead.
	// For first and last it is what [sample.placed] returns.
	Best tuple.Tuple
	// Values has the distinct values with their weights, apart from those in Spill.
	Values map[key]total
	// TooMany is set only in checkpoints of the first release, which dropped the values once there were 100,000.
	TooMany     bool
	BestInteger int64
	// Sketch is set only for the approximate functions.
	Sketch *sketch
	Spill  *spill
}

// best returns the minimum or maximum of a cell that has had a value.
func (c *cell) best() any {
	if len(c.Best) == 0 {
		return c.BestInteger
	}
	return c.Best[0].Value
}

// addTuple adds a tuple that has passed [column.check]. It keeps no part of the tuple, which may be a partial one.
func (c *column) addTuple(into *cell, t tuple.Tuple) {
	if c.field == "" {
		into.Count++
		return
	}
	if n, isInteger := t.Get(c.field).(int64); isInteger && c.function < distinctOf {
		c.addInteger(into, n)
		return
	}
	if s, _ := c.read(t); s.present {
		c.add(into, s)
	}
}

func (c *column) addInteger(into *cell, n int64) {
	switch c.function {
	case sumOf, meanOf:
		into.Sum.addInteger(n)
	case minOf, maxOf:
		c.updateIntegerExtreme(into, n)
	}
	into.Count++
}

func (c *column) add(into *cell, s sample) {
	switch c.function {
	case sumOf, meanOf:
		into.Sum.add(s.value)
	case minOf, maxOf:
		c.updateExtreme(into, s.value)
	case distinctOf, topOf:
		var weight total
		if c.function == topOf {
			weight = into.weightOf(s.key)
			weight.add(s.value)
		}
		into.put(s.key, weight)
	case firstOf, lastOf:
		c.updateFirstOrLast(into, s.placed())
	case approxDistinctOf:
		into.sketch().addValue(s.key)
	case approxPercentileOf:
		into.sketch().addMeasure(s.value.(float64))
	}
	into.Count++
}

func (c *column) merge(into *cell, from *cell) {
	switch {
	case from.Count == 0:
		return
	case c.function == sumOf, c.function == meanOf:
		into.Sum.merge(&from.Sum)
	case c.function == countOf:
	case c.function <= maxOf && len(from.Best) > 0:
		c.updateExtreme(into, from.Best[0].Value)
	case c.function <= maxOf:
		c.updateIntegerExtreme(into, from.BestInteger)
	case c.isFirstOrLast():
		c.updateFirstOrLast(into, from.Best)
	case from.Sketch != nil:
		into.sketch().merge(from.Sketch)
	case from.Spill != nil:
		into.addRuns(from.Spill.Runs...)
	}
	into.Count += from.Count

	if from.TooMany {
		into.Values, into.TooMany = nil, true
	}
	if len(from.Values) == 0 {
		return
	}
	for value, more := range from.Values {
		weight := into.weightOf(value)
		weight.merge(&more)
		into.put(value, weight)
	}
}

// updateExtreme is called before the value is counted.
func (c *column) updateExtreme(into *cell, value any) {
	if into.Count == 0 || (compareOrdered(value, into.best()) < 0) == (c.function == minOf) {
		into.Best = append(into.Best[:0], tuple.Field{Name: c.function.String(), Value: value})
		into.Best.Detach()
	}
}

func (c *column) updateIntegerExtreme(into *cell, n int64) {
	switch {
	case len(into.Best) > 0:
		c.updateExtreme(into, n)
	case into.Count == 0, (n < into.BestInteger) == (c.function == minOf):
		into.BestInteger = n
	}
}

// placed returns the value of a first or a last, followed by its order.
func (s sample) placed() tuple.Tuple {
	return tuple.Tuple{{Name: "value", Value: s.value}, {Name: "order", Value: s.order}}
}

// comparePlaced breaks ties by the value, so that the order of arrival makes no difference.
func comparePlaced(a, b tuple.Tuple) int {
	return cmp.Or(compareOrdered(a[1].Value, b[1].Value), compareExactly(a[0].Value, b[0].Value))
}

// updateFirstOrLast is called before the value is counted.
func (c *column) updateFirstOrLast(into *cell, placed tuple.Tuple) {
	isLater := into.Count > 0 && (placed[1].Value == nil || comparePlaced(placed, into.Best) > 0)
	if into.Count == 0 || isLater == (c.function == lastOf) {
		into.Best = append(into.Best[:0], placed...)
		into.Best.Detach()
	}
}

// subtract takes back what was merged, for a function that needs no list of its values for that.
func (c *column) subtract(from *cell, removed *cell) {
	from.Count -= removed.Count
	switch {
	case removed.Count == 0:
	case from.Count <= 0:
		*from = cell{}
	case c.function == approxPercentileOf:
		from.sketch().subtractMeasures(removed.Sketch)
	case c.function != countOf:
		from.Sum.subtract(&removed.Sum)
	}
}

func (c *cell) weightOf(value key) total {
	if weight, seen := c.Values[value]; seen {
		return weight
	}
	return total{Null: true}
}

func (c *cell) put(value key, weight total) {
	if c.TooMany {
		return
	}
	if c.Values == nil {
		c.Values = map[key]total{}
	}
	c.Values[value] = weight
}

// integerResult is a shortcut for the most common results, which it does not convert to an interface value.
func (c *column) integerResult(from *cell) (_ int64, ok bool) {
	switch c.function {
	case countOf:
		return from.Count, true
	case sumOf:
		return from.Sum.Whole, from.Count > 0 && from.Sum.isWhole()
	case minOf, maxOf:
		return from.BestInteger, from.Count > 0 && len(from.Best) == 0
	}
	return 0, false
}

func (c *column) result(from *cell) any {
	switch {
	case c.function == countOf:
		return from.Count
	case from.TooMany:
		return nil
	case c.function == distinctOf && from.Spill != nil:
		return from.Spill.Distinct
	case c.function == distinctOf:
		return int64(len(from.Values))
	case c.function == topOf:
		return c.top(from.Values)
	case c.function == approxDistinctOf:
		return from.Sketch.distinct()
	case from.Count == 0:
		return nil
	case c.function == approxPercentileOf:
		return from.Sketch.percentile(c.percent)
	case c.function == sumOf:
		return from.Sum.value()
	case c.function == meanOf:
		return from.Sum.dividedBy(from.Count)
	}
	return from.best()
}

// top lists the values with the greatest weights. Ties are ordered by the values' text.
func (c *column) top(weights map[key]total) []any {
	sums := make(map[key]any, len(weights))
	for value, weight := range weights {
		sums[value] = weight.value()
	}
	ranked := slices.SortedFunc(maps.Keys(sums), func(a, b key) int {
		return cmp.Or(compareNumbers(sums[b], sums[a]), cmp.Compare(a, b))
	})
	list := make([]any, min(c.n, len(ranked)))
	for i := range list {
		list[i] = c.topEntry(ranked[i], sums[ranked[i]])
	}
	return list
}

func (c *column) topEntry(value key, weight any) map[string]any {
	if c.second == "" {
		return map[string]any{"value": value.value(), countField: weight}
	}
	return map[string]any{"value": value.value(), "sum": weight}
}
