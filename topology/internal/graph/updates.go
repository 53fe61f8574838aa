package graph

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/tuple"
)

// Updates holds a topology.Updates. Mode is zero for an append-only stream.
type Updates struct {
	Mode          uint8
	Keyed, Paired bool
	Key           []string

	ShortDeletes, Tombstones bool
	Layout                   string
}

func (s *Stream) isUpdating() bool { return s.Updates.Mode != 0 }

// ReadsUpdates reports whether any of the bolt's inputs is updating.
func (n *Node) ReadsUpdates() bool {
	return slices.ContainsFunc(n.Inputs, func(in *Subscription) bool { return in.from.isUpdating() })
}

// updateProblems describes the inputs whose changes the bolt would take for new rows.
func (n *Node) updateProblems() (problems []string) {
	for _, in := range n.Inputs {
		if in.from.isUpdating() && !n.TakesUpdates && in.from.tupleType == reflect.TypeFor[tuple.Tuple]() {
			problems = append(problems, fmt.Sprintf("the stream from %q updates its rows, and this bolt would take "+
				"each change for a new row; move the bolt before the one that updates, or use aggregate or top, "+
				"or make the changes plain rows with a map that has {set: {op: _op}, drop: [_op]}", in.from))
		}
	}
	return problems
}

// passesChanges reports whether a bolt without state emits the changes that it gets on a stream. In Go, such a stream
// may only have the type change.Row, and declare nothing.
func (s *Stream) passesChanges() bool {
	t := s.tupleType
	isRow := strings.HasSuffix(t.PkgPath(), "/topology/change") && strings.HasPrefix(t.Name(), "Row[")
	return s.Node.NewBolt != nil && !s.Node.HasUserState && (s.isUpdating() || isRow)
}

// addOrigins records where the changes come from that each bolt applies, to its state or outside the topology.
func (g *Graph) addOrigins(components map[*Node]*driver.Component) {
	for _, n := range g.nodes {
		if n.combinesFor != nil || slices.ContainsFunc(n.streams, (*Stream).passesChanges) {
			continue
		}
		paths := map[*Node][]string{}
		for _, in := range n.directInputs() {
			findOrigins(in.from, "", paths)
		}
		for _, origin := range g.nodes {
			if paths[origin] != nil {
				slices.Sort(paths[origin])
				// The layouts may quote secrets.
				layout := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", paths[origin])))
				components[n].Origins = append(components[n].Origins,
					driver.Origin{Component: components[origin], Layout: layout})
			}
		}
	}
}

// findOrigins describes each way by which the changes of a component reach a stream, by the layouts on that way.
func findOrigins(s *Stream, after string, paths map[*Node][]string) {
	after = s.Updates.Layout + after
	if s.passesChanges() {
		for _, in := range s.Node.Inputs {
			if !in.isTable() {
				findOrigins(in.from, after, paths)
			}
		}
	} else if s.isUpdating() {
		paths[s.Node] = append(paths[s.Node], s.Name+after)
	}
}
