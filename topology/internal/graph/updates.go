package graph

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/gale-stream/gale/topology/tuple"
)

// Updates holds a topology.Updates. Mode is zero for an append-only stream.
type Updates struct {
	Mode          uint8
	Keyed, Paired bool
	Key           []string

	ShortDeletes, Tombstones bool
}

func (s *Stream) isUpdating() bool { return s.Updates.Mode != 0 }

func (n *Node) readsUpdates() bool {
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
