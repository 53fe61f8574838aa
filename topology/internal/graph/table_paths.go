package graph

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
)

// This file checks the bolts between a table and its spouts.

// pathTo returns an input, and those upstream of it. It passes only through the bolts that match, and follows none of
// their tables.
func pathTo(in *Subscription, passes func(*Node) bool) []*Subscription {
	path := []*Subscription{in}
	for i := 0; i < len(path); i++ {
		from := path[i].from.Node
		for _, earlier := range from.Inputs {
			if passes(from) && !earlier.isTable() && !slices.Contains(path, earlier) {
				path = append(path, earlier)
			}
		}
	}
	return path
}

func anyNode(*Node) bool { return true }

// tablePathMistakes finds the bolts that would leave one of this bolt's tables incomplete or out of date.
func (n *Node) tablePathMistakes(components map[*Node]*driver.Component) (mistakes []error) {
	var reported []*Node
	report := func(bolt *Node, problem string) {
		if problem != "" && !slices.Contains(reported, bolt) {
			reported = append(reported, bolt)
			mistakes = append(mistakes, &Mistake{
				Component: bolt.Name, Text: fmt.Sprintf("it comes before the table of %q, and %s", n.Name, problem),
			})
		}
	}
	for _, table := range n.Inputs {
		if !table.isTable() {
			continue
		}
		for _, in := range pathTo(table, anyNode) {
			report(in.from.Node, in.from.Node.holdingProblem(components[in.from.Node]))
		}
		// A bolt with keyed state makes new rows, so what comes before it is not the table's.
		for _, in := range pathTo(table, func(bolt *Node) bool { return !bolt.hasKeyedState() })[1:] {
			report(in.to, in.passingProblem(table.table))
		}
	}
	return mistakes
}

// holdingProblem says why a checkpoint does not make a bolt emit all that it has, or is empty.
func (n *Node) holdingProblem(c *driver.Component) string {
	switch {
	case n.TableRefusal != nil:
		return n.TableRefusal.Error()
	case n.KnowsTables, n.NewBolt == nil, hasMethod(n.InstanceType, "Flush"):
	case hasMethod(n.InstanceType, "Finish"), hasMethod(n.InstanceType, "Tick") && c.Config.TickEvery > 0:
		return "what it emits in Tick or Finish would come only after the stream has begun; " +
			"give it a method Flush that emits the rows that it holds"
	}
	return ""
}

func hasMethod(t reflect.Type, name string) bool {
	if t == nil {
		return false
	}
	_, ok := t.MethodByName(name)
	return ok
}

// passingProblem says how the input's bolt could lose or reorder the changes of a table, or is empty.
func (s *Subscription) passingProblem(table TableKind) string {
	keepsOrder := s.kind == flow.Fields || s.kind == flow.Global || s.to.taskCount() == 1
	switch {
	case s.from.Updates.Tombstones:
		return fmt.Sprintf("could drop or change the tombstones from %q, whose rows would then stay; move it after "+
			"the join, or if the topic has no tombstones leave key out of the spout's fields", s.from)
	case table == LatestTable && !keepsOrder:
		return fmt.Sprintf("with the %s grouping its tasks could let an old row overtake a new one; "+
			"group the stream from %q by the fields of the key, or give the bolt one task", s.kind, s.from)
	}
	return ""
}

// markTableFeeders marks the bolts before this bolt's tables, and the spouts whose watermarks make those emit.
func (n *Node) markTableFeeders(components map[*Node]*driver.Component) {
	for _, table := range n.Inputs {
		if !table.isTable() {
			continue
		}
		for _, in := range pathTo(table, anyNode) {
			from := in.from.Node
			components[from].FeedsTable = true
			if from.NeedsEventTime || from.WatermarkDelay > 0 {
				for _, spout := range from.spoutsOf(isStream) {
					components[spout].WatermarkFeedsTable = true
				}
			}
		}
	}
}
