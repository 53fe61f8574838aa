package placement

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

func allUp(*pb.Node) bool { return true }

func stateOf(nodes ...string) *pb.State {
	s := &pb.State{Nodes: map[string]*pb.Node{}, Topologies: map[string]*pb.Topology{}, Pools: map[string]*pb.Pool{}}
	for _, name := range nodes {
		s.Nodes[name] = &pb.Node{Name: name, Pool: "p", Platform: "os", Slots: 2, Cpus: 4, MemoryMb: 1000}
	}
	return s
}

func deployed(nodes ...string) *pb.Deployment {
	d := &pb.Deployment{Spec: &pb.Spec{Pool: "p", Cpus: 1, MemoryMb: 100}}
	for _, node := range nodes {
		d.Workers = append(d.Workers, &pb.Assignment{Node: node})
	}
	return d
}

func request(workers int) Request {
	return Request{Topology: "job", Spec: &pb.Spec{Pool: "p", Platform: "os"}, Nodes: make([]string, workers)}
}

func TestPlace(t *testing.T) {
	type state = *pb.State
	other := func(s state, nodes ...string) { s.Topologies["other"] = &pb.Topology{Current: deployed(nodes...)} }
	for name, test := range map[string]struct {
		workers int
		arrange func(state, *Request)
		want    string
	}{
		"spreads":           {4, func(state, *Request) {}, "a b c a"},
		"prefers the idle":  {2, func(s state, _ *Request) { other(s, "a") }, "b c"},
		"keeps to its pool": {2, func(s state, _ *Request) { s.Nodes["a"].Pool = "gpu" }, "b c"},
		"keeps to platform": {2, func(s state, _ *Request) { s.Nodes["b"].Platform = "another" }, "a c"},
		"avoids the leaving": {2, func(s state, _ *Request) {
			s.Nodes["a"].Fenced, s.Nodes["b"].Draining = true, true
		}, "c c"},
		"no node": {1, func(_ state, r *Request) { r.Spec.Pool = "gpu" },
			`a os node in pool "gpu" that is up and not drained`},
		"no slots": {7, func(state, *Request) {},
			`room for worker 7 of 7: the nodes of pool "p" are out of slots`},
		"no CPUs": {4, func(_ state, r *Request) { r.Spec.Cpus = 3 },
			`room for worker 4 of 4: the nodes of pool "p" are out of CPUs`},
		"several shortages": {1, func(s state, r *Request) { other(s, "a", "a"); r.Spec.MemoryMb = 1001 },
			`room for worker 1 of 1: the nodes of pool "p" are out of memory or slots`},
		"memory beyond counting": {1, func(s state, r *Request) {
			other(s, "a", "b", "c")
			r.Spec.MemoryMb = math.MaxUint32
		},
			`room for worker 1 of 1: the nodes of pool "p" are out of memory`},
		"unknown memory is no limit": {1, func(s state, r *Request) {
			s.Nodes["c"].MemoryMb, r.Spec.MemoryMb = 0, 5000
		}, "c"},
		"within the quota": {2, func(s state, _ *Request) {
			other(s, "c")
			s.Pools["p"] = &pb.Pool{MaxWorkers: 3}
		}, "a b"},
		"beyond the quota": {3, func(s state, _ *Request) { other(s, "c"); s.Pools["p"] = &pb.Pool{MaxWorkers: 3} },
			`the quota of pool "p": it allows 3 workers, 1 are in use and 3 are needed`},
		"its own workers do not count": {3, func(s state, _ *Request) {
			s.Topologies["job"], s.Pools["p"] = &pb.Topology{Current: deployed("a", "a", "b")}, &pb.Pool{MaxWorkers: 3}
		}, "a b c"},
		"another's rollout counts once": {5, func(s state, _ *Request) {
			s.Topologies["other"], s.Pools["p"] = &pb.Topology{Current: deployed("a"),
				Next: deployed("a")}, &pb.Pool{MaxWorkers: 6}
		}, "b c a b c"},
		"fills only the gaps":  {3, func(_ state, r *Request) { r.Nodes = []string{"a", "", "a"} }, "a b a"},
		"stays put":            {2, func(_ state, r *Request) { r.PreviousNodes = []string{"c", "b"} }, "c b"},
		"moves one to balance": {3, func(_ state, r *Request) { r.PreviousNodes = []string{"a", "a", "b"} }, "a c b"},
		// The bolt's first task goes from worker 1 to worker 0, and its last from worker 0 to worker 2.
		"follows the state on disk": {3, func(_ state, r *Request) {
			r.PreviousNodes, r.Spec.Executors = []string{"a", "b"}, map[string]uint32{"count": 3}
			r.Components = []Component{{"words", 3, 3, false}, {"count", 2, 2, true}}
		}, "b c a"},
		"does not follow state in memory": {3, func(_ state, r *Request) {
			r.PreviousNodes, r.Spec.Executors = []string{"a", "b"}, map[string]uint32{"count": 3}
			r.Components = []Component{{"words", 3, 3, false}, {"count", 2, 2, false}}
		}, "a b c"},
	} {
		s, r := stateOf("a", "b", "c"), request(test.workers)
		test.arrange(s, &r)
		if nodes, waitingFor := NewCapacity(s, allUp).Place(r); strings.Join(nodes, " ")+waitingFor != test.want {
			t.Errorf("%s: got %v %q, want %q", name, nodes, waitingFor, test.want)
		}
	}
}

func TestPlacementFitsSpreadsAndIsStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, r := stateOf(), request(rapid.IntRange(1, 10).Draw(t, "workers"))
		r.Spec.Cpus, r.Spec.MemoryMb = rapid.Uint32Range(1, 2).Draw(t,
			"cpus"), rapid.Uint32Range(1, 2).Draw(t, "memory")
		size, capacity, total := rapid.Uint32Range(1, 8), map[string]int{}, 0
		for i := range rapid.IntRange(1, 5).Draw(t, "nodes") {
			n := &pb.Node{
				Name:     fmt.Sprint(i),
				Pool:     "p",
				Platform: "os",
				Slots:    size.Draw(t, "slots"),
				Cpus:     size.Draw(t, "cores"),
				MemoryMb: size.Draw(t, "mb"),
			}
			s.Nodes[n.Name], capacity[n.Name] = n, int(min(n.Slots, n.Cpus/r.Spec.Cpus, n.MemoryMb/r.Spec.MemoryMb))
			total += capacity[n.Name]
		}
		nodes, waitingFor := NewCapacity(s, allUp).Place(r)
		if fits := total >= len(r.Nodes); fits != (nodes != nil) || fits != (waitingFor == "") {
			t.Fatalf("with room for %d: %v %q", total, nodes, waitingFor)
		}
		if nodes == nil {
			return
		}
		count, most := map[string]int{}, 0
		for _, node := range nodes {
			count[node]++
			most = max(most, count[node])
		}
		for node := range s.Nodes {
			if count[node] > capacity[node] || count[node] < min(capacity[node], most-1) {
				t.Fatalf("placed %v in %v", count, capacity)
			}
		}
		r.PreviousNodes = rapid.Permutation(nodes).Draw(t, "before")
		if again, _ := NewCapacity(s, allUp).Place(r); fmt.Sprint(again) != fmt.Sprint(r.PreviousNodes) {
			t.Fatalf("moved from %v to %v for no gain", r.PreviousNodes, again)
		}
	})
}

func TestAnUpdatedCapacityEqualsARecomputedOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := strings.Fields("a b c d e f")
		before, after, somewhere := stateOf(names...), stateOf(names...), rapid.SliceOfN(rapid.SampledFrom(names), 0, 4)
		for _, s := range []*pb.State{before, after} {
			s.Pools["p"] = &pb.Pool{MaxWorkers: 7}
			s.Topologies["other"] = &pb.Topology{Current: deployed("a", "c")}
			s.Topologies["moved"] = &pb.Topology{Current: deployed(somewhere.Draw(t, "nodes")...)}
		}
		capacity, r := NewCapacity(before, allUp), request(rapid.IntRange(1, 5).Draw(t, "workers"))
		capacity.Update(after, "moved")
		if got, want := fmt.Sprint(capacity.Place(r)), fmt.Sprint(NewCapacity(after, allUp).Place(r)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
