package control

import (
	"cmp"
	"fmt"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// stateOn returns the node to which a deployment's state ties it, if any.
// Until its workers have said, it is taken to keep its state as its predecessor did.
func (r rollout) stateOn(d *pb.Deployment) string {
	return cmp.Or(d.Keeping, r.t.Keeping).GetNode()
}

func (r rollout) keeping(d *pb.Deployment, worker int) *pb.Keeping {
	return r.o.Report(d, worker).GetStatus().GetKeeping()
}

func (r rollout) notePrepared(d *pb.Deployment) {
	r.noteAddresses(d)
	d.Keeping = r.keeping(d, 0)
}

// whyStateIsUnsafe judges a deployment whose workers have all prepared.
func (r rollout) whyStateIsUnsafe(d *pb.Deployment) string {
	first := r.keeping(d, 0)
	for i := range d.Workers {
		switch k := r.keeping(d, i); {
		case k.GetNode() != "" && k.GetNode() != r.stateOn(d) && r.liveNodes() > 1:
			return fmt.Sprintf("its state would be in a folder of node %s alone, and the cluster has %d nodes; set topology.state.url to "+
				"s3://BUCKET/PREFIX, or to a folder that all nodes share together with topology.state.shared=true", k.GetNode(), r.liveNodes())
		case k.GetUrl() != first.GetUrl():
			return fmt.Sprintf("nodes %s and %s disagree on topology.state.url: %q and %q", d.Workers[0].Node, d.Workers[i].Node, first.GetUrl(), k.GetUrl())
		case k.GetLetters().GetUrl() != first.GetLetters().GetUrl():
			return fmt.Sprintf("nodes %s and %s disagree on topology.dead.letters.url: %q and %q",
				d.Workers[0].Node, d.Workers[i].Node, first.GetLetters().GetUrl(), k.GetLetters().GetUrl())
		}
	}
	return ""
}

func (r rollout) liveNodes() (count int) {
	for _, n := range r.s.Nodes {
		if !n.Fenced {
			count++
		}
	}
	return count
}

// needsLongerToRestore keeps half of the time to start in hand for as long as state is being loaded.
func (r rollout) needsLongerToRestore(d *pb.Deployment) bool {
	if d.Deadline-r.o.Now.UnixMilli() > startWithin.Milliseconds()/2 {
		return false
	}
	for i := range d.Workers {
		// One that dies of its state, again and again, must not hold the rollout for ever.
		if report := r.o.Report(d, i); report.GetStatus().GetRestoring() && report.Restarts < restartsWhileRestoring {
			return true
		}
	}
	return false
}

const restartsWhileRestoring = 3
