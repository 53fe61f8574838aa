// Package control decides what the leader writes next. It has no I/O and no
// clock: each function maps the state and what has been observed to records.
package control

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

const (
	// PollSilence is how long a supervisor may go without polling before that is a sign of trouble.
	PollSilence = 2500 * time.Millisecond
	// unheardFor is longer than the gap between two polls, which carry the news of who is heard.
	unheardFor = 1500 * time.Millisecond
	// suspicionLimit is how long fewer than all the signs may last.
	suspicionLimit = 30 * time.Second
	// newLeaderGrace lets nodes find a new leader, and checks recover from a restart of Consul.
	newLeaderGrace = 15 * time.Second
	// forgetAfter is how long a fenced node with no workers stays in the list.
	forgetAfter = 24 * time.Hour
)

// Observed is what the leader has seen in its term.
type Observed struct {
	Now, LeaderSince time.Time
	Nodes            map[string]*NodeSigns
}

// NodeSigns is what has been seen of one node. A time is zero if that has not happened in this term.
type NodeSigns struct {
	PolledAt time.Time
	// Serial is that of its latest poll.
	Serial uint64
	// CheckPassing is the state of its Consul check, and CheckPassedAt when that was last true.
	CheckPassing  bool
	CheckPassedAt time.Time
	// HeardAt is when a worker elsewhere, or the leader itself, last heard one of its workers.
	HeardAt time.Time
	// Workers is what it runs, as of its last poll.
	Workers []*pb.WorkerReport

	diskFull bool
	direct   map[WorkerID]workerSigns
}

func (o Observed) signs(node string) *NodeSigns {
	if s := o.Nodes[node]; s != nil {
		return s
	}
	return &NodeSigns{}
}

func (o Observed) since(t time.Time) time.Duration {
	if t.Before(o.LeaderSince) {
		t = o.LeaderSince
	}
	return o.Now.Sub(t)
}

// Polling reports whether a node's supervisor is in touch.
func (o Observed) Polling(node string) bool { return o.Now.Sub(o.signs(node).PolledAt) < PollSilence }

// Up reports whether a node can be given workers.
func (o Observed) Up(n *pb.Node) bool { return o.Polling(n.Name) && o.signs(n.Name).CheckPassing }

// doubtfulNodes returns the names of those that need a record, in order.
func doubtfulNodes(s *pb.State, o Observed) (names []string) {
	for name, n := range s.Nodes {
		if reviewNode(s, o, n) != nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// reviewNode fences a node that is gone, and lets back one that has returned.
func reviewNode(s *pb.State, o Observed, n *pb.Node) *pb.Record {
	signs := o.signs(n.Name)
	toggle := func(why string) *pb.Record {
		changed := proto.CloneOf(n)
		changed.Fenced = !n.Fenced
		return metadata.PutNode(changed, why)
	}
	silent := o.since(signs.PolledAt)
	switch {
	case n.Fenced && o.Up(n):
		return toggle("is back")
	case n.Fenced && silent > forgetAfter && WorkersOn(s)[n.Name] == 0:
		return &pb.Record{Summary: "node " + n.Name + ": forgotten", Change: &pb.Record_RemoveNode{RemoveNode: n.Name}}
	case n.Fenced, o.since(o.LeaderSince) < newLeaderGrace:
		return nil
	case !signs.CheckPassing && silent >= PollSilence && o.since(signs.HeardAt) >= unheardFor:
		return toggle("fenced, because its check fails, its polls have stopped and nobody hears its workers")
	case silent >= suspicionLimit:
		return toggle("fenced, because it has not polled for " + suspicionLimit.String())
	case !signs.CheckPassing && o.since(signs.CheckPassedAt) >= suspicionLimit:
		return toggle("fenced, because its check has failed for " + suspicionLimit.String())
	}
	return nil
}

// WorkersOn counts the workers that are assigned to each node.
func WorkersOn(s *pb.State) map[string]int {
	counts := map[string]int{}
	for _, t := range s.Topologies {
		for _, d := range metadata.Deployments(t) {
			for _, a := range d.Workers {
				counts[a.Node]++
			}
		}
	}
	return counts
}
