package control

import (
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/placement"
)

// freshFor is how long a review may go on before it looks at the whole cluster again.
const freshFor = 200 * time.Millisecond

// Review finds the records to append, one at a time. After one that fences a node or repairs a topology it goes on where it was,
// so that losing many nodes does not cost a look at the whole cluster for each. The zero Review is ready to use.
type Review struct {
	began time.Time
	// offset is that of the record that it last returned.
	offset uint64
	// nodes and topologies are those still to be looked at. The first topology is the one that was last repaired.
	nodes      []string
	topologies []*pb.Topology
	room       *placement.Room
}

// Next returns the next record, or nil if the cluster is as it should be. It must be appended before any other, or the Review dropped.
func (v *Review) Next(s *pb.State, o Observed) (r *pb.Record) {
	if s.Offset == v.offset && o.Now.Sub(v.began) < freshFor {
		if v.room != nil && len(v.topologies) > 0 {
			v.room.Follow(s, v.topologies[0].Name)
		}
		if r = v.nextOfNodes(s, o); r == nil {
			r = v.nextOfTopologies(s, o)
		}
	}
	if r == nil {
		r = v.begin(s, o)
	}
	v.offset = s.Offset + 1
	return r
}

func (v *Review) begin(s *pb.State, o Observed) *pb.Record {
	*v = Review{began: o.Now, nodes: doubtfulNodes(s, o)}
	if r := v.nextOfNodes(s, o); r != nil {
		return r
	}
	if r := followPipelines(s, o); r != nil {
		return r
	}
	v.topologies = unsettled(s, o)
	return v.nextOfTopologies(s, o)
}

func (v *Review) nextOfNodes(s *pb.State, o Observed) (r *pb.Record) {
	for ; r == nil && len(v.nodes) > 0; v.nodes = v.nodes[1:] {
		r = reviewNode(s, o, s.Nodes[v.nodes[0]])
	}
	return r
}

func (v *Review) nextOfTopologies(s *pb.State, o Observed) *pb.Record {
	room := func() *placement.Room {
		if v.room == nil {
			v.room = placement.Survey(s, o.Up)
		}
		return v.room
	}
	for ; len(v.topologies) > 0; v.topologies = v.topologies[1:] {
		t := s.Topologies[v.topologies[0].Name]
		record, repaired := rollout{s, o, proto.CloneOf(t), room}.next()
		if record == nil {
			continue
		}
		if !repaired { // any other step may free a slot, which an older topology must be offered first
			v.topologies = nil
		}
		return record
	}
	return nil
}

func (r rollout) next() (_ *pb.Record, repaired bool) {
	t := r.t
	if OnlyUnconfirmed(t) && len(t.Unconfirmed) == 0 {
		return &pb.Record{Summary: t.Name + ": removed", Change: &pb.Record_RemoveTopology{RemoveTopology: t.Name}}, false
	}
	repair := func() string {
		summary := r.repair()
		repaired = summary != ""
		return summary
	}
	for _, step := range []func() string{r.confirm, r.endCurrent, repair, r.halt, r.leaveDrainedNodes, r.advanceNext} {
		if summary := step(); summary != "" {
			return metadata.PutTopology(t, "%s", summary), repaired
		}
	}
	return nil, false
}
