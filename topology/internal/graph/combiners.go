package graph

import "slices"

// NodeOf returns the node of a *topology.Component. Package topology sets it.
var NodeOf func(component any) *Node

// combining describes a bolt that can read its inputs either itself or through a combiner.
type combining struct {
	combiner         *Node
	direct, combined []*Subscription
}

// SetCombiner says that the bolt's last input comes from a combiner, which reads the same streams as its other inputs.
// The combiner has as many tasks as the bolt.
func (n *Node) SetCombiner(combiner *Node) {
	last := len(n.Inputs) - 1
	if last < 1 { // An input was invalid.
		return
	}
	n.Inputs[last].IsAdded = false
	n.combining = &combining{combiner: combiner, direct: n.Inputs[:last:last], combined: n.Inputs[last:]}
	combiner.combinesFor = n
}

// chooseCombiners puts a combiner before each bolt that has one and several tasks. With one task there is no shuffle,
// so a combiner would only add work.
func (g *Graph) chooseCombiners() {
	var nodes []*Node
	for _, n := range g.nodes {
		switch c := n.combining; {
		case n.combinesFor != nil:
		case c == nil:
			nodes = append(nodes, n)
		case n.taskCount() > 1:
			n.Inputs = c.combined
			nodes = append(nodes, c.combiner, n)
		default:
			n.Inputs = c.direct
			nodes = append(nodes, n)
		}
	}
	g.nodes = slices.Clip(nodes)
}

// directInputs returns the inputs that a bolt has without its combiner.
func (n *Node) directInputs() []*Subscription {
	if n.combining != nil {
		return n.combining.direct
	}
	return n.Inputs
}
