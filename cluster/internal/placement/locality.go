package placement

import (
	"cmp"
	"maps"
	"slices"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/serialization"
)

// This file puts each worker on the node that has most of its state on disk. It assumes that the new version has the
// same components. If it does not, the workers only fetch more.

// Component is the size of a spout or a bolt.
type Component struct {
	Name             string
	Tasks, Executors int
	HasStateOnDisk   bool
}

// resized returns the component as a spec's rebalances leave it.
func (c Component) resized(spec *pb.Spec) Component {
	executors := int(spec.Executors[c.Name])
	c.Tasks = max(cmp.Or(int(spec.Tasks[c.Name]), c.Tasks), executors)
	c.Executors = cmp.Or(executors, min(c.Executors, c.Tasks))
	return c
}

// workerOf returns the worker that has a key group. The engine deals out the executors of all components in turn.
func (c Component) workerOf(group, executorsBefore, workers int) int {
	return (executorsBefore + serialization.GroupOwner(group, c.Tasks)%c.Executors) % workers
}

type workerOnNode struct {
	worker int
	node   string
}

// localGroups counts, for each new worker and each node, the worker's key groups that are on the node's disk.
func localGroups(r Request) map[workerOnNode]int {
	counts := map[workerOnNode]int{}
	var oldExecutors, newExecutors int
	for _, old := range r.Components {
		next := old.resized(r.Spec)
		for group := 0; old.HasStateOnDisk && group < serialization.KeyGroups; group++ {
			node := r.PreviousNodes[old.workerOf(group, oldExecutors, len(r.PreviousNodes))]
			counts[workerOnNode{next.workerOf(group, newExecutors, len(r.Nodes)), node}]++
		}
		oldExecutors += old.Executors
		newExecutors += next.Executors
	}
	return counts
}

// followState reorders the chosen nodes. The pairs of a worker and a node with the most key groups in common go first.
func followState(nodes []string, r Request) {
	counts := localGroups(r)
	byCount := func(a, b workerOnNode) int {
		return cmp.Or(counts[b]-counts[a], a.worker-b.worker, cmp.Compare(a.node, b.node))
	}
	settled := make([]bool, len(nodes))
	for _, pair := range slices.SortedFunc(maps.Keys(counts), byCount) {
		i := pair.worker
		for offset := 0; offset < len(nodes) && !settled[i]; offset++ {
			if j := (i + offset) % len(nodes); nodes[j] == pair.node && !settled[j] {
				nodes[i], nodes[j] = nodes[j], nodes[i]
				settled[i] = true
			}
		}
	}
}
