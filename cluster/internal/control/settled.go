package control

import (
	"cmp"
	"slices"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// unsettled returns the topologies that may need a record: the oldest first, so that what has waited longest gets a free slot.
func unsettled(s *pb.State, o Observed) (topologies []*pb.Topology) {
	for _, t := range s.Topologies {
		if !isSettled(s, o, t) {
			topologies = append(topologies, t)
		}
	}
	slices.SortFunc(topologies, func(a, b *pb.Topology) int {
		return cmp.Or(cmp.Compare(a.Submitted, b.Submitted), cmp.Compare(a.Name, b.Name))
	})
	return topologies
}

// isSettled spares nearly all topologies the copy that a rollout's steps work on.
func isSettled(s *pb.State, o Observed, t *pb.Topology) bool {
	d := t.Current
	if t.Killed || t.Next != nil || d.GetStage() != pb.Deployment_RUNNING || d.WaitingFor != "" {
		return false
	}
	if hasUnconfirmedToDrop(s, o, t) {
		return false
	}
	for i, a := range d.Workers {
		n, report := s.Nodes[a.Node], o.Report(d, i)
		if status := report.GetStatus(); report.GetCrashes() >= mostCrashes ||
			n.GetFenced() || n.GetDraining() || n.GetStopping() || n.GetPool() != d.Spec.Pool ||
			status.GetPhase() != pb.WorkerStatus_RUNNING || status.Address != a.Address {
			return false
		}
	}
	return true
}
