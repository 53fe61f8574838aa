package control

import (
	"cmp"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// hasFinished reports whether the job is done. It may get there just as it is told to drain for a rebalance.
func (r rollout) hasFinished(d *pb.Deployment) bool {
	switch {
	case d.Stage != pb.Deployment_RUNNING && d.Stage != pb.Deployment_DRAINING, !r.all(d, pb.WorkerStatus_FINISHED):
		return false
	case d.Stage == pb.Deployment_RUNNING:
		return true
	}
	for i := range d.Workers {
		if !r.o.Report(d, i).Status.InputEnded {
			return false
		}
	}
	return !r.t.Killed
}

// finish drops a change that would only run the same version again. Another version was asked for, and goes ahead.
func (r rollout) finish(d *pb.Deployment) {
	t := r.t
	t.FailedDeployment, t.Failure = "", ""
	for i := range d.Workers {
		t.Failure = cmp.Or(t.Failure, r.o.Report(d, i).Status.Error)
	}
	d.Stage, d.Workers = pb.Deployment_FINISHED, nil
	if next := t.Next; next != nil && (next.Fallback || next.Spec.Version == d.Spec.Version) {
		t.FailedDeployment, t.Next = next.Id, nil
	}
}
