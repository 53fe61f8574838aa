package control

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/placement"
)

// stateNode returns the node that has the only copy of a deployment's state, or "" if there is no such node.
// Until the workers have reported their storage, that of the last deployment that ran is assumed.
func (r rollout) stateNode(d *pb.Deployment) string {
	return cmp.Or(d.Durability, r.topology.Durability).GetNode()
}

func (r rollout) reportedStorage(d *pb.Deployment, worker int) *pb.Durability {
	return r.observed.Report(d, worker).GetStatus().GetDurability()
}

func (r rollout) recordPrepared(d *pb.Deployment) {
	r.updateAddresses(d)
	d.Durability = r.reportedStorage(d, 0)
}

// storageProblem returns why a deployment's storage settings are unsafe, or "". All its workers must have prepared.
func (r rollout) storageProblem(d *pb.Deployment) string {
	first := r.reportedStorage(d, 0)
	for i := range d.Workers {
		switch k := r.reportedStorage(d, i); {
		case k.GetNode() != "" && k.GetNode() != r.stateNode(d) && r.liveNodes() > 1:
			return fmt.Sprintf("its state would be in a folder of node %s alone, and the cluster has %d nodes; "+
				"set topology.state.url to s3://BUCKET/PREFIX, "+
				"or to a folder that all nodes share together with topology.state.shared=true",
				k.GetNode(), r.liveNodes())
		case k.GetUrl() != first.GetUrl():
			return fmt.Sprintf("nodes %s and %s disagree on topology.state.url: %q and %q",
				d.Workers[0].Node, d.Workers[i].Node, first.GetUrl(), k.GetUrl())
		case k.GetLetters().GetUrl() != first.GetLetters().GetUrl():
			return fmt.Sprintf("nodes %s and %s disagree on topology.dead.letters.url: %q and %q",
				d.Workers[0].Node, d.Workers[i].Node, first.GetLetters().GetUrl(), k.GetLetters().GetUrl())
		}
	}
	return ""
}

func (r rollout) liveNodes() (count int) {
	for _, n := range r.state.Nodes {
		if !n.Fenced {
			count++
		}
	}
	return count
}

// needsLongerToRestore reports whether the deadline must be extended: less than half of startTimeout remains, and a
// worker is still loading its state.
func (r rollout) needsLongerToRestore(d *pb.Deployment) bool {
	if !r.isPastHalfTime(d) {
		return false
	}
	for i := range d.Workers {
		// A worker that keeps crashing while it loads its state must not block the rollout forever.
		report := r.observed.Report(d, i)
		if report.GetStatus().GetRestoring() && report.Restarts < maxRestartsWhileRestoring {
			return true
		}
	}
	return false
}

const maxRestartsWhileRestoring = 3

func (r rollout) isPastHalfTime(d *pb.Deployment) bool {
	return d.Deadline-r.observed.Now.UnixMilli() <= startTimeout.Milliseconds()/2
}

// waitsForPrefetch reports whether the current workers should run on while the next ones fetch their state. Each of
// those bounds its own wait. There is no wait if the current ones make no output anyway, and a short one if their node
// is about to stop.
func (r rollout) waitsForPrefetch(next *pb.Deployment) bool {
	current := r.topology.Current
	if next.Stage != pb.Deployment_PREPARING || current.GetStage() != pb.Deployment_RUNNING {
		return false
	}
	for i, a := range current.Workers {
		n := r.state.Nodes[a.Node]
		isDown := r.observed.Report(current, i).GetStatus().GetPhase() != pb.WorkerStatus_RUNNING
		if isDown || n.GetStopping() && r.isPastHalfTime(next) {
			return false
		}
	}
	for i := range next.Workers {
		report := r.observed.Report(next, i)
		if report.GetStatus().GetPrefetching() && report.Restarts < maxRestartsWhileRestoring {
			return true
		}
	}
	return false
}

// componentsOf returns a deployment's components in the order of their tasks, or nil unless all its workers have
// listed those.
func (r rollout) componentsOf(d *pb.Deployment) (components []placement.Component) {
	var tasks []*pb.WorkerStatus_Task
	for i := range d.GetWorkers() {
		status := r.observed.Report(d, i).GetStatus()
		if status.GetPhase() < pb.WorkerStatus_PREPARED {
			return nil
		}
		tasks = append(tasks, status.Tasks...)
	}
	slices.SortFunc(tasks, func(a, b *pb.WorkerStatus_Task) int { return cmp.Compare(a.Id, b.Id) })
	for i, task := range tasks {
		if i == 0 || task.Component != tasks[i-1].Component {
			components = append(components, placement.Component{Name: task.Component})
		}
		c := &components[len(components)-1]
		c.Tasks++
		c.Executors = max(c.Executors, int(task.Executor)+1)
		c.HasStateOnDisk = c.HasStateOnDisk || task.HasStateOnDisk
	}
	return components
}
