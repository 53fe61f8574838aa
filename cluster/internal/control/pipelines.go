package control

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// A pipeline is one record, and its topologies follow from it. So a new leader finishes what the old one began.

// Effects names the topologies that a change of a pipeline starts, restarts and stops.
type Effects struct{ Starts, Restarts, Stops []string }

// Order returns a pipeline in which each pool has a new order if its topology has to be rolled: because its spec
// has changed, or because the last order failed. It refuses a pool that cannot have its topology.
func Order(s *pb.State, next *pb.Pipeline) (*pb.Pipeline, Effects, error) {
	p, old := proto.CloneOf(metadata.Head(next)), s.Pipelines[next.Name]
	e := Effects{[]string{}, []string{}, []string{}}
	for _, pool := range metadata.WantedPools(p) {
		share, t := pool.Spec.Share, s.Topologies[pool.Topology]
		if err := checkPool(s, pool); err != nil {
			return nil, e, err
		}
		former := metadata.FindPool(metadata.WantedPools(old), share.Pool)
		share.Order = former.GetSpec().GetShare().GetOrder()
		switch {
		case former == nil:
			e.Starts = append(e.Starts, pool.Topology)
		case !proto.Equal(former.Spec, pool.Spec) || OrderFailed(t, pool):
			e.Restarts = append(e.Restarts, pool.Topology)
		default:
			continue
		}
		share.Order = max(share.Order, t.GetShare().GetOrder()) + 1
	}
	for _, former := range metadata.WantedPools(old) {
		if metadata.FindPool(metadata.WantedPools(p), former.Spec.Share.Pool) == nil {
			e.Stops = append(e.Stops, former.Topology)
		}
	}
	return p, e, nil
}

func checkPool(s *pb.State, pool *pb.PipelinePool) error {
	share := pool.Spec.Share
	for _, other := range s.Pipelines {
		if other.Name != share.Pipeline && slices.ContainsFunc(metadata.WantedPools(other), func(o *pb.PipelinePool) bool { return o.Topology == pool.Topology }) {
			return conflictf("pool %s would be the topology %q, which is a pool of another pipeline; give it another name", share.Pool, pool.Topology)
		}
	}
	if t := s.Topologies[pool.Topology]; t != nil && !Runs(t, pool) && !t.Killed {
		return conflictf("pool %s would be the topology %q, which exists; kill that, or choose another name", share.Pool, pool.Topology)
	}
	if proto.Size(pool.Spec) > maxSpecBytes {
		return conflictf("the settings of pool %s take more than %d bytes", share.Pool, maxSpecBytes)
	}
	return checkPlatform(s, pool.Spec)
}

// Runs reports whether a topology, which may be nil, is a pool's own.
func Runs(t *pb.Topology, pool *pb.PipelinePool) bool {
	return t.GetShare().GetPipeline() == pool.Spec.Share.Pipeline
}

// OrderFailed reports whether a topology has given up on its pool's order.
func OrderFailed(t *pb.Topology, pool *pb.PipelinePool) bool {
	order := pool.Spec.Share.Order
	return Runs(t, pool) && !t.Killed && t.Share.Order == order && t.Proven.GetShare().GetOrder() != order && t.Next.GetSpec().GetShare().GetOrder() != order
}

// Forget drops the removals that done picks, and returns nil if there are none.
func Forget(old *pb.Pipeline, why string, done func(*pb.Removal) bool) *pb.Record {
	p := metadata.Head(old)
	var names []string
	p.Removals = slices.DeleteFunc(slices.Clone(p.Removals), func(r *pb.Removal) bool {
		if done(r) {
			names = append(names, r.Source)
		}
		return done(r)
	})
	if len(names) == 0 {
		return nil
	}
	if len(p.Removals) == 0 {
		p.RemovedDocument = nil
	}
	return metadata.PutPipeline(p, nil, "forgot the source %.200s, %s", strings.Join(names, ", "), why)
}

// CheckUnowned refuses a command that would make a topology differ from its pipeline.
func CheckUnowned(t *pb.Topology, instead string) error {
	if share := t.GetShare(); share != nil {
		return conflictf("topology %q is the pool %s of pipeline %s; %s", t.Name, share.Pool, share.Pipeline, instead)
	}
	return nil
}

// followPipelines returns the next record that brings the topologies into line with the pipelines.
func followPipelines(s *pb.State, o Observed) *pb.Record {
	for _, name := range slices.Sorted(maps.Keys(s.Pipelines)) {
		p := s.Pipelines[name]
		wanted := metadata.WantedPools(p)
		remains := len(wanted) > 0
		for _, t := range topologiesOf(s, name) {
			if remains = true; !t.Killed && metadata.FindPool(wanted, t.Share.Pool) == nil {
				return Kill(t, nil, o.Now)
			}
		}
		for _, pool := range wanted {
			if r := followPool(s, o, pool); r != nil {
				return r
			}
		}
		if p.Deleted && !remains {
			return &pb.Record{Summary: "pipeline " + name + ": removed", Change: &pb.Record_RemovePipeline{RemovePipeline: name}}
		}
	}
	return nil
}

func topologiesOf(s *pb.State, pipeline string) (owned []*pb.Topology) {
	for _, t := range s.Topologies {
		if t.Share.GetPipeline() == pipeline {
			owned = append(owned, t)
		}
	}
	slices.SortFunc(owned, func(a, b *pb.Topology) int { return strings.Compare(a.Name, b.Name) })
	return owned
}

// followPool waits while the topology is being killed, or is in the middle of another change.
func followPool(s *pb.State, o Observed, pool *pb.PipelinePool) *pb.Record {
	old, spec := s.Topologies[pool.Topology], proto.CloneOf(pool.Spec)
	t := &pb.Topology{Name: pool.Topology, Submitted: o.Now.UnixMilli()}
	if OnlyUnconfirmed(old) {
		t.Unconfirmed, old = old.Unconfirmed, nil
	}
	if old != nil {
		if !Runs(old, pool) || old.Share.Order == spec.Share.Order {
			return nil
		}
		t = proto.CloneOf(old)
	}
	t.Share, spec.Version = spec.Share, nextVersion(old)
	r, _ := begin(t, newID(s), spec, fmt.Sprintf("version %d is ordered by pipeline %s", spec.Version, spec.Share.Pipeline))
	return r
}
