// Package placement chooses nodes for workers. It is a pure function of the cluster's state.
package placement

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// Request asks for nodes for some of a topology's workers.
type Request struct {
	Topology string
	Spec     *pb.Spec
	// Nodes has an entry for each worker: its node, or "" if it needs one.
	Nodes []string
	// PreviousNodes has the nodes of the deployment being replaced. They are reused if the spread is no worse.
	PreviousNodes []string
	// Components are those of that deployment, if they are known.
	Components []Component
	// Repair is set if the workers already count against the pool's quota, which is then not checked.
	Repair bool
	// StateNode, if set, has the only copy of the topology's state, so all workers must run there.
	StateNode string
}

// Place returns a node for each worker, or nil and what the request must wait for. The topology's existing workers do
// not count as load, since the new ones open only after those have closed.
func (capacity *Capacity) Place(r Request) (nodes []string, waitingFor string) {
	own, ownInPools := usageOf(capacity.state.Topologies[r.Topology])
	inPool := capacity.workersByPool[r.Spec.Pool] - ownInPools[r.Spec.Pool]
	quota := capacity.state.Pools[r.Spec.Pool].GetMaxWorkers()
	if quota > 0 && inPool+uint32(len(r.Nodes)) > quota && !r.Repair {
		return nil, fmt.Sprintf("the quota of pool %q: it allows %d workers, %d are in use and %d are needed",
			r.Spec.Pool, quota, inPool, len(r.Nodes))
	}
	candidates := capacity.candidates(r, own)
	if len(candidates) == 0 && r.StateNode != "" {
		return nil, fmt.Sprintf("node %s, which alone has its state, to be up, not drained and in pool %q",
			r.StateNode, r.Spec.Pool)
	}
	if len(candidates) == 0 {
		return nil, fmt.Sprintf("a %s node in pool %q that is up and not drained",
			cmp.Or(r.Spec.Platform, "usable"), r.Spec.Pool)
	}

	nodes = slices.Clone(r.Nodes)
	assigned, previous := countByNode(r.Nodes), countByNode(r.PreviousNodes)
	var available candidateHeap
	for _, c := range candidates {
		c.previous = previous[c.Name]
		for c.assigned < assigned[c.Name] {
			c.assign(r.Spec)
		}
		if c.missingResource(r.Spec) == "" {
			available = append(available, c)
		}
	}
	heap.Init(&available)
	for i := range nodes {
		if nodes[i] != "" {
			continue
		}
		if len(available) == 0 {
			return nil, describeShortage(candidates, r, i)
		}
		best := heap.Pop(&available).(*candidate)
		nodes[i] = best.Name
		best.assign(r.Spec)
		if best.missingResource(r.Spec) == "" {
			heap.Push(&available, best)
		}
	}
	keepInPlace(nodes, r.PreviousNodes)
	followState(nodes, r)
	return nodes, ""
}

func countByNode(nodes []string) map[string]int {
	counts := map[string]int{}
	for _, node := range nodes {
		counts[node]++
	}
	return counts
}

// candidate is a node with its load, and the number of the request's workers that it has now and had previously.
type candidate struct {
	*pb.Node
	load               load
	assigned, previous int
}

func (c *candidate) assign(spec *pb.Spec) {
	c.load = c.load.plus(loadOf(spec))
	c.assigned++
}

// missingResource returns the resource that the node lacks for one more worker, or "" if the worker fits.
func (c *candidate) missingResource(spec *pb.Spec) string {
	switch l := c.load.plus(loadOf(spec)); {
	case l.workers > uint64(c.Slots):
		return "slots"
	case l.cpus > uint64(c.Cpus):
		return "CPUs"
	case c.MemoryMb > 0 && l.memoryMB > uint64(c.MemoryMb):
		return "memory"
	}
	return ""
}

// candidateHeap prefers the node with the fewest of the request's workers, then one that avoids moving a worker, and
// then the least full.
type candidateHeap []*candidate

func (q candidateHeap) Len() int      { return len(q) }
func (q candidateHeap) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *candidateHeap) Push(c any)   { *q = append(*q, c.(*candidate)) }

func (q *candidateHeap) Pop() (last any) {
	last, *q = (*q)[len(*q)-1], (*q)[:len(*q)-1]
	return last
}

func (q candidateHeap) Less(i, j int) bool {
	a, b := q[i], q[j]
	moved := func(c *candidate) int { return min(max(c.assigned+1-c.previous, 0), 1) }
	return cmp.Or(a.assigned-b.assigned, moved(a)-moved(b), byFullness(a, b)) < 0
}

// keepInPlace reorders the chosen nodes so that as many workers as possible stay on their previous node.
func keepInPlace(nodes, before []string) {
	kept := func(i int) bool { return i < len(before) && nodes[i] == before[i] }
	for i := range min(len(nodes), len(before)) {
		for j := 0; j < len(nodes) && !kept(i); j++ {
			if nodes[j] == before[i] && !kept(j) {
				nodes[i], nodes[j] = nodes[j], nodes[i]
			}
		}
	}
}

func describeShortage(candidates []*candidate, r Request, worker int) string {
	lacking := map[string]bool{}
	for _, n := range candidates {
		lacking[n.missingResource(r.Spec)] = true
	}
	return fmt.Sprintf("room for worker %d of %d: the nodes of pool %q are out of %s",
		worker+1, len(r.Nodes), r.Spec.Pool, strings.Join(slices.Sorted(maps.Keys(lacking)), " or "))
}
