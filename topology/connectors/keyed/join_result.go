package keyed

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
	"github.com/gale-stream/gale/topology/window"
)

type tuplePair = window.Pair[tuple.Tuple, tuple.Tuple]

// pairer combines a left and a right tuple into a result.
type pairer struct {
	leftKey, rightKey keyFields
	// leftTake is nil unless the options list the left fields. leftFields is nil if they are not known at all.
	leftTake, leftFields []string
	// take is nil if the right stream's fields are not known.
	take []string
	// isOuter is set in a left join and in a full one.
	isOuter, isFull, eventTime bool

	// mayPassPartial is the result of takePartial, which needs a running task.
	takePartial    func([]topology.Edge) bool
	mayPassPartial bool
	checkEdges     sync.Once
}

func newPairer(o JoinOptions, left, right reader, sides []flux.Input, reject func(string, error)) *pairer {
	p := &pairer{
		takePartial: o.takePartial,
		leftKey:     left.by,
		rightKey:    right.by,
		leftFields:  rowFields(sides[0]),
		take:        o.Take,
		isOuter:     o.Kind != "inner",
		isFull:      o.Kind == "full",
		eventTime:   left.time != "",
	}
	for _, field := range o.LeftTake {
		reject("left_take", spelling.CheckField(field, p.leftFields))
	}
	for _, field := range o.Take {
		reject("take", spelling.CheckField(field, rowFields(sides[1])))
	}
	if len(o.LeftTake) > 0 {
		p.leftTake = union(left.by, o.LeftTake)
		p.leftFields = p.leftTake
	}
	if len(p.take) == 0 {
		p.take = slices.DeleteFunc(rowFields(sides[1]), p.isKey)
	}
	return p
}

// rowFields returns a copy of an input's declared fields, without the kind of change.
func rowFields(in flux.Input) []string {
	return slices.DeleteFunc(slices.Clone(in.Declared()), func(field string) bool {
		return field == change.Field && in.Updates().IsUpdating()
	})
}

func (p *pairer) layout(left string) string {
	return fmt.Sprintf("%s of %s and %q", p.leftKey.layout(), left, []string(p.rightKey))
}

// fields returns the names of a result's fields, or nil unless those of both sides are known.
func (p *pairer) fields() []string {
	if p.leftFields == nil || p.take == nil {
		return nil
	}
	blank := make(tuple.Tuple, len(p.leftFields))
	for i := range blank {
		blank[i].Name = p.leftFields[i]
	}
	return p.combine(tuplePair{Left: blank}).Names()
}

func (p *pairer) isKey(field string) bool { return slices.Contains(p.rightKey, field) }

func (p *pairer) emit(pair tuplePair, out *emitter) {
	p.checkEdges.Do(func() { p.mayPassPartial = p.takePartial != nil && p.takePartial(out.Task().Edges()) })
	if p.mayPassPartial && p.canExtend(pair.Left) {
		out.Emit(p.extend(pair.Left, pair))
	} else {
		out.Emit(p.combine(pair))
	}
}

// canExtend reports whether a result can be a partial left tuple with further fields, which saves decoding all of that.
func (p *pairer) canExtend(left tuple.Tuple) bool {
	if !left.IsPartial() || p.leftTake != nil || p.take == nil || p.isFull {
		return false
	}
	// A right field is renamed if its name is taken, and [pairer.withRight] sees only the decoded ones.
	for i, field := range p.take {
		if _, isTaken := left.Lookup(field); isTaken || slices.Contains(p.take[:i], field) {
			return false
		}
	}
	return true
}

func (p *pairer) combine(pair tuplePair) tuple.Tuple {
	pair.Right = pair.Right.Expanded()
	return p.extend(p.leftOf(pair), pair)
}

// extend returns the left fields of a result, followed by all others.
func (p *pairer) extend(left tuple.Tuple, pair tuplePair) tuple.Tuple {
	pair.Right = pair.Right.Expanded()
	size := len(left) + cmp.Or(len(p.take), len(pair.Right)) + 1
	if p.isOuter {
		size += 2
	}
	t := append(make(tuple.Tuple, 0, size), left...)
	for _, field := range p.take {
		t = p.withRight(t, field, pair.Right.Get(field))
	}
	for _, f := range pair.Right {
		if p.take == nil && !p.isKey(f.Name) {
			t = p.withRight(t, f.Name, f.Value)
		}
	}
	if p.isOuter {
		t = withField(t, "matched", pair.Matched)
	}
	if p.isFull {
		t = withField(t, "missing_side", missingSide(pair))
	}
	if p.eventTime {
		t = withField(t, "join_time", pair.Time)
	}
	return t
}

// leftOf returns the left fields of a result. With no left tuple, they are null apart from the right tuple's key.
func (p *pairer) leftOf(pair tuplePair) tuple.Tuple {
	left := pair.Left.Expanded()
	if p.leftTake == nil && !pair.RightOnly {
		return left
	}
	t := make(tuple.Tuple, len(p.leftFields))
	for i, field := range p.leftFields {
		t[i] = tuple.Field{Name: field, Value: left.Get(field)}
	}
	if pair.RightOnly {
		for i, field := range p.leftKey {
			t = withField(t, field, pair.Right.Get(p.rightKey[i]))
		}
	}
	return t
}

func missingSide(pair tuplePair) any {
	switch {
	case pair.Matched:
		return nil
	case pair.RightOnly:
		return "left"
	}
	return "right"
}

// withField is [tuple.Tuple.With] for a tuple that may be changed in place.
func withField(t tuple.Tuple, name string, value any) tuple.Tuple {
	if i := t.Index(name); i >= 0 {
		t[i].Value = value
		return t
	}
	return append(t, tuple.Field{Name: name, Value: value})
}

// withRight adds a right field. A full join renames them all, since it has results with no left tuple to show which
// names are taken.
func (p *pairer) withRight(t tuple.Tuple, name string, value any) tuple.Tuple {
	if p.isFull {
		name = "right_" + name
	}
	for t.Index(name) >= 0 {
		name = "right_" + name
	}
	return append(t, tuple.Field{Name: name, Value: value})
}
