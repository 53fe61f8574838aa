package graph

import (
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
)

// TableKind says whether an input loads a table, for which the bolt's other inputs wait.
type TableKind uint8

const (
	// NoTable is an ordinary input.
	NoTable TableKind = iota
	// LatestTable is a table whose watermarks are ignored.
	LatestTable
	// VersionedTable is a table whose watermarks count, if it has any.
	VersionedTable
)

func (s *Subscription) isTable() bool { return s.table != NoTable }

func (n *Node) hasTable() bool { return slices.ContainsFunc(n.Inputs, (*Subscription).isTable) }

// spoutsOf returns the spouts whose tuples reach a bolt by the inputs that match. It does not follow the tables of the
// bolts on the way, since loading those emits nothing.
func (n *Node) spoutsOf(match func(*Subscription) bool) (spouts []*Node) {
	visited := map[*Node]bool{}
	var visit func(n *Node, match func(*Subscription) bool)
	visit = func(n *Node, match func(*Subscription) bool) {
		if visited[n] {
			return
		}
		visited[n] = true
		if n.NewSpout != nil {
			spouts = append(spouts, n)
		}
		for _, in := range n.Inputs {
			if match(in) {
				visit(in.from.Node, isStream)
			}
		}
	}
	visit(n, match)
	return spouts
}

func isStream(in *Subscription) bool { return !in.isTable() }

// tableWaits returns, for each spout that waits, the spouts whose tables must be loaded first. A spout that feeds both
// a bolt's table and its stream is left out, since it cannot wait for itself.
func (g *Graph) tableWaits() map[*Node][]*Node {
	waits := map[*Node][]*Node{}
	for _, n := range g.nodes {
		if !n.hasTable() {
			continue
		}
		streams, tables := n.spoutsOf(isStream), n.spoutsOf((*Subscription).isTable)
		for _, stream := range streams {
			for _, table := range tables {
				isShared := slices.Contains(tables, stream) || slices.Contains(streams, table)
				if !isShared && !slices.Contains(waits[stream], table) {
					waits[stream] = append(waits[stream], table)
				}
			}
		}
	}
	return waits
}

// tableProblems describes the tables that cannot be loaded before the bolt's stream begins.
func (n *Node) tableProblems() (problems []string) {
	if !n.hasTable() {
		return nil
	}
	streams, waits := n.spoutsOf(isStream), n.Graph.tableWaits()
	// Watermarks put a versioned table in order with the stream, even if both have one spout.
	latest := n.spoutsOf(func(in *Subscription) bool { return in.table == LatestTable })
	for _, table := range n.spoutsOf((*Subscription).isTable) {
		if slices.Contains(streams, table) {
			if slices.Contains(latest, table) {
				problems = append(problems, fmt.Sprintf("the spout %q feeds both its table and its stream, "+
					"so the table cannot be loaded first; read the table with a spout of its own", table.Name))
			}
			continue
		}
		i := slices.IndexFunc(streams, func(stream *Node) bool { return waitsFor(waits, table, stream) })
		if i >= 0 {
			problems = append(problems, fmt.Sprintf("its stream from %q waits for the table from %q, "+
				"which in another bolt waits for that stream; read the table with a spout of its own",
				streams[i].Name, table.Name))
		}
	}
	return problems
}

// waitsFor reports whether a spout waits for another, directly or through others.
func waitsFor(waits map[*Node][]*Node, spout, other *Node) bool {
	awaited := slices.Clone(waits[spout])
	for i := 0; i < len(awaited); i++ {
		for _, next := range waits[awaited[i]] {
			if !slices.Contains(awaited, next) {
				awaited = append(awaited, next)
			}
		}
	}
	return slices.Contains(awaited, other)
}

// addTables records in the plan's components which spouts load tables, and which wait for them.
func (g *Graph) addTables(components map[*Node]*driver.Component) {
	waits := g.tableWaits()
	for _, n := range g.nodes {
		c := components[n]
		n.markTableFeeders(components)
		for _, table := range waits[n] {
			c.Awaits = append(c.Awaits, components[table])
		}
		for _, table := range n.spoutsOf((*Subscription).isTable) {
			if table != n {
				c.TableSpouts = append(c.TableSpouts, components[table])
			}
		}
	}
}
