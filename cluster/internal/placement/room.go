package placement

import (
	"cmp"
	"maps"
	"slices"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

type load struct{ workers, cpus, memoryMB uint64 }

func loadOf(spec *pb.Spec) load { return load{1, uint64(spec.Cpus), uint64(spec.MemoryMb)} }

func (l load) plus(m load) load {
	return load{l.workers + m.workers, l.cpus + m.cpus, l.memoryMB + m.memoryMB}
}

func (l load) minus(m load) load {
	return load{l.workers - m.workers, l.cpus - m.cpus, l.memoryMB - m.memoryMB}
}

// Room is what is taken of a cluster. It is worked out once for any number of requests, none of which changes it.
type Room struct {
	state *pb.State
	// usable has the least full first.
	usable  []*candidate
	byName  map[string]*candidate
	inPools map[string]uint32
}

// Survey counts only the available nodes.
func Survey(s *pb.State, available func(*pb.Node) bool) *Room {
	room := &Room{state: s, byName: make(map[string]*candidate, len(s.Nodes)), inPools: map[string]uint32{}}
	for name, n := range s.Nodes {
		if !n.Fenced && !n.Draining && !n.Stopping && n.DiskProblem == "" && available(n) {
			room.byName[name] = &candidate{Node: n}
		}
	}
	for _, t := range s.Topologies {
		onNodes, inPools := taken(t)
		for node, l := range onNodes {
			if c := room.byName[node]; c != nil {
				c.load = c.load.plus(l)
			}
		}
		for pool, workers := range inPools {
			room.inPools[pool] += workers
		}
	}
	room.usable = slices.SortedFunc(maps.Values(room.byName), byFullness)
	return room
}

// Follow moves on to a state that differs only in one topology.
func (room *Room) Follow(s *pb.State, topology string) {
	before, beforeInPools := taken(room.state.Topologies[topology])
	after, afterInPools := taken(s.Topologies[topology])
	for node, l := range before {
		after[node] = after[node].minus(l) // it may wrap round, and back when it is added
	}
	for node, change := range after {
		if c := room.byName[node]; c != nil && change != (load{}) {
			from, _ := slices.BinarySearchFunc(room.usable, c, byFullness)
			room.usable, c.load = slices.Delete(room.usable, from, from+1), c.load.plus(change)
			to, _ := slices.BinarySearchFunc(room.usable, c, byFullness)
			room.usable = slices.Insert(room.usable, to, c)
		}
	}
	for pool, workers := range beforeInPools {
		room.inPools[pool] -= workers
	}
	for pool, workers := range afterInPools {
		room.inPools[pool] += workers
	}
	room.state = s
}

func byFullness(a, b *candidate) int {
	if order := cmp.Compare(a.load.workers*uint64(max(b.Slots, 1)), b.load.workers*uint64(max(a.Slots, 1))); order != 0 {
		return order
	}
	return cmp.Compare(a.Name, b.Name)
}

// candidates returns the nodes that the request's topology is on, and as many of the least full others as it could take.
func (room *Room) candidates(r Request, own map[string]load) (found []*candidate) {
	suits := func(n *candidate) bool {
		return n != nil && n.Pool == r.Spec.Pool && n.Platform == cmp.Or(r.Spec.Platform, n.Platform) && n.Name == cmp.Or(r.StateOn, n.Name)
	}
	involved := count(slices.AppendSeq(slices.Concat(r.Nodes, r.Before), maps.Keys(own)))
	for name := range involved {
		if n := room.byName[name]; suits(n) {
			found = append(found, &candidate{Node: n.Node, load: n.load.minus(own[name])})
		}
	}
	for i, wanted := 0, len(r.Nodes); i < len(room.usable) && wanted > 0; i++ {
		if n := room.usable[i]; suits(n) && involved[n.Name] == 0 {
			if found = append(found, new(*n)); n.lacks(r.Spec) == "" {
				wanted--
			}
		}
	}
	return found
}

// taken returns what a topology has of each node and each pool's quota: the more of its two deployments'.
func taken(t *pb.Topology) (onNodes map[string]load, inPools map[string]uint32) {
	onNodes, inPools = map[string]load{}, map[string]uint32{}
	for _, d := range metadata.Deployments(t) {
		own := map[string]load{}
		for _, a := range d.Workers {
			l, m := own[a.Node].plus(loadOf(d.Spec)), onNodes[a.Node]
			own[a.Node], onNodes[a.Node] = l, load{max(l.workers, m.workers), max(l.cpus, m.cpus), max(l.memoryMB, m.memoryMB)}
		}
		inPools[d.Spec.Pool] = max(inPools[d.Spec.Pool], uint32(len(d.Workers)))
	}
	return onNodes, inPools
}
