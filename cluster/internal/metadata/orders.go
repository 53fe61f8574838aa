package metadata

import pb "github.com/gale-stream/gale/cluster/internal/clusterpb"

// Orders returns what a deployment's workers are told, by their supervisors or by nimbus.
func Orders(t *pb.Topology, d *pb.Deployment) *pb.Orders {
	return &pb.Orders{
		Stage: d.Stage, Inactive: t.Inactive, Workers: d.Workers, LogLevel: t.LogLevel, FormerState: t.Keeping.GetUrl(),
	}
}
