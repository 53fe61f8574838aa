package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/placement"
)

// Every change to a running topology is a rollout. The next deployment starts its
// processes and links them while the current one still runs. Then the current one
// drains and closes, and only then does the next one open, so a task never has two
// instances at once and the output pauses only for the drain and the open.

const (
	// startWithin bounds each of preparing and opening.
	startWithin = 2 * time.Minute
	// stopWithin covers a worker's own grace and its supervisor's.
	stopWithin = 10 * time.Second
)

// rollout's steps each change t and say how, or leave it alone and say nothing.
type rollout struct {
	s    *pb.State
	o    Observed
	t    *pb.Topology
	room func() *placement.Room
}

func (r rollout) enter(d *pb.Deployment, stage pb.Deployment_Stage, within time.Duration) {
	d.Stage, d.Deadline = stage, r.o.Now.Add(within).UnixMilli()
}

func (r rollout) overdue(d *pb.Deployment) bool { return r.o.Now.UnixMilli() >= d.Deadline }

func (r rollout) all(d *pb.Deployment, phase pb.WorkerStatus_Phase) bool {
	for i := range d.Workers {
		if r.o.Report(d, i).GetStatus().GetPhase() < phase {
			return false
		}
	}
	return true
}

func (r rollout) endCurrent() string {
	t, d := r.t, r.t.Current
	switch {
	case d == nil:
	case r.hasFinished(d):
		r.finish(d)
		return "finished"
	case d.Stage == pb.Deployment_DRAINING && r.all(d, pb.WorkerStatus_FINISHED) && !t.Killed:
		t.Current = nil
		return "drained"
	case d.Stage == pb.Deployment_DRAINING && r.all(d, pb.WorkerStatus_FINISHED):
		r.enter(d, pb.Deployment_STOPPING, stopWithin)
		return "drained"
	case d.Stage == pb.Deployment_DRAINING && r.overdue(d):
		r.enter(d, pb.Deployment_STOPPING, stopWithin)
		return "did not drain in time, so its workers are stopped"
	case d.Stage == pb.Deployment_STOPPING && (r.gone(d) || r.overdue(d)):
		t.Current = nil
		if !r.releaseAll(d) {
			return "not all its workers are known to have stopped"
		}
		return "its workers have stopped"
	}
	return ""
}

// repair moves workers that are lost or cannot start, and publishes where workers listen.
func (r rollout) repair() string {
	for _, d := range metadata.Deployments(r.t) {
		if d.Stage == pb.Deployment_WAITING || d.Stage >= pb.Deployment_STOPPING {
			continue
		}
		if summary := r.moveStranded(d); summary != "" {
			return summary
		}
		if d.Stage != pb.Deployment_PREPARING && r.noteAddresses(d) {
			return "a worker listens at a new address"
		}
	}
	return ""
}

func (r rollout) noteAddresses(d *pb.Deployment) (changed bool) {
	for i, a := range d.Workers {
		if address := r.o.Report(d, i).GetStatus().GetAddress(); address != "" && address != a.Address {
			a.Address, changed = address, true
		}
	}
	return changed
}

func nodesOf(d *pb.Deployment) (nodes []string) {
	for _, a := range d.GetWorkers() {
		nodes = append(nodes, a.Node)
	}
	return nodes
}

// moveStranded leaves a worker where it is if it has nowhere to go, in case its node returns.
func (r rollout) moveStranded(d *pb.Deployment) string {
	nodes := nodesOf(d)
	for i := range nodes {
		if r.mustMove(d, i) {
			nodes[i] = ""
		}
	}
	if !slices.Contains(nodes, "") {
		if d.WaitingFor != "" {
			d.WaitingFor = ""
			return "no longer waits"
		}
		return ""
	}
	placed, waitingFor := r.room().Place(placement.Request{Topology: r.t.Name, Spec: d.Spec, Nodes: nodes, Repair: true, StateOn: r.stateOn(d)})
	if placed == nil {
		return waitFor(d, waitingFor)
	}
	for i := range d.Workers {
		if nodes[i] == "" {
			r.release(d, i)
		}
	}
	var moves []string
	for i, a := range d.Workers {
		if nodes[i] == "" {
			moves = append(moves, fmt.Sprintf("worker %d from %s to %s", i, a.Node, placed[i]))
			a.Node, a.Epoch, a.Address = placed[i], a.Epoch+1, ""
		}
	}
	d.WaitingFor = ""
	return "moved " + strings.Join(moves, ", ")
}

func waitFor(d *pb.Deployment, what string) string {
	if d.WaitingFor == what {
		return ""
	}
	d.WaitingFor = what
	return "waits for " + what
}

func (r rollout) advanceNext() string {
	t, d := r.t, r.t.Next
	if d == nil {
		return ""
	}
	if d.Stage == pb.Deployment_WAITING {
		return r.place(d)
	}
	if d.Stage == pb.Deployment_OPENING && r.needsLongerToRestore(d) {
		r.enter(d, pb.Deployment_OPENING, startWithin)
		return "the new workers are still loading their state"
	}
	if why := r.whyItFailed(d); why != "" && !d.Fallback {
		return r.giveUp(why)
	}
	switch current := t.Current.GetStage(); {
	case d.Stage == pb.Deployment_OPENING && r.all(d, pb.WorkerStatus_RUNNING):
		if t.Proven != nil && t.Proven.Version != d.Spec.Version {
			t.Previous = t.Proven
		}
		d.Stage, d.Fallback, t.Current, t.Next, t.Proven = pb.Deployment_RUNNING, false, d, nil, d.Spec
		t.Keeping, t.Inactive, t.Halted = d.Keeping, t.Inactive && t.Halted == "", ""
		return fmt.Sprintf("version %d runs", d.Spec.Version)
	case d.Stage == pb.Deployment_OPENING, !r.all(d, pb.WorkerStatus_PREPARED):
	case d.WaitingFor != "": // a fenced node's last report says nothing of its workers now
	case len(r.o.InTheWay(t)) > 0: // the old workers do not drain either, or the output would pause meanwhile
	case current == pb.Deployment_RUNNING:
		wait := time.Duration(t.Current.Spec.DrainMillis) * time.Millisecond
		r.notePrepared(d)
		r.enter(t.Current, pb.Deployment_DRAINING, wait)
		r.enter(d, pb.Deployment_PREPARING, wait+startWithin)
		return "the new workers are ready, so the old ones drain"
	case t.Current == nil || current == pb.Deployment_FINISHED:
		r.notePrepared(d)
		r.enter(d, pb.Deployment_OPENING, startWithin)
		if current == pb.Deployment_FINISHED && t.Proven != nil { // or a failure would run the finished job again
			if t.Proven.Version != d.Spec.Version {
				t.Previous = t.Proven
			}
			t.Proven = nil
		}
		t.Current = nil
		return "the new workers open their tasks"
	}
	return ""
}

func (r rollout) place(d *pb.Deployment) string {
	nodes, waitingFor := r.room().Place(placement.Request{
		Topology: r.t.Name, Spec: d.Spec, Nodes: make([]string, d.Spec.Workers), Before: nodesOf(r.t.Current), StateOn: r.stateOn(d),
		Repair: d.Fallback || r.t.Current.GetSpec().GetPool() == d.Spec.Pool && int(d.Spec.Workers) <= len(r.t.Current.GetWorkers()),
	})
	if nodes == nil {
		return waitFor(d, waitingFor)
	}
	for _, node := range nodes {
		d.Workers = append(d.Workers, &pb.Assignment{Node: node, Epoch: 1})
	}
	d.WaitingFor = ""
	r.enter(d, pb.Deployment_PREPARING, startWithin)
	return "placed on " + strings.Join(nodes, ", ")
}

func (r rollout) whyItFailed(d *pb.Deployment) string {
	for i, a := range d.Workers {
		if report := r.o.Report(d, i); report.GetCannotStart() {
			return fmt.Sprintf("worker %d on %s: %s", i, a.Node, report.Error)
		}
	}
	if d.Stage == pb.Deployment_PREPARING && r.all(d, pb.WorkerStatus_PREPARED) {
		if why := r.whyStateIsUnsafe(d); why != "" {
			return why
		}
	}
	// A new leader has yet to hear how far the workers have got.
	if r.overdue(d) && r.o.since(r.o.LeaderSince) >= newLeaderGrace {
		if former := r.o.InTheWay(r.t); len(former) > 0 {
			return fmt.Sprintf("%s did not end, and may still run", DescribeUnconfirmed(former))
		}
		return fmt.Sprintf("its workers did not start and link up within %v", startWithin)
	}
	return ""
}

// giveUp drops the next deployment, and brings back the proven spec if that has already been stopped.
func (r rollout) giveUp(why string) string {
	t := r.t
	r.releaseAll(t.Next)
	t.FailedDeployment, t.Failure, t.Next = t.Next.Id, why, nil
	if t.Proven == nil {
		return "failed to start: " + why
	}
	t.Pool = t.Proven.Pool
	if stage := t.Current.GetStage(); stage != pb.Deployment_RUNNING && stage != pb.Deployment_FINISHED {
		t.Next = &pb.Deployment{Id: newID(r.s), Spec: t.Proven, Fallback: true}
	}
	return fmt.Sprintf("failed to start, so version %d stays: %s", t.Proven.Version, why)
}

// newID is unique because each record has its own offset in its own log.
func newID(s *pb.State) string { return fmt.Sprintf("%.8s%d", s.LogId, s.Offset+1) }

func (r rollout) leaveDrainedNodes() string {
	t := r.t
	drained := func(node string) bool { // one that has joined another pool is as good as drained
		n := r.s.Nodes[node]
		return n.GetDraining() || n.GetStopping() || n.GetPool() != t.Current.Spec.Pool
	}
	switch needed := slices.ContainsFunc(nodesOf(t.Current), drained); {
	case needed && t.Next == nil && t.Current.Stage == pb.Deployment_RUNNING:
		t.Next = &pb.Deployment{Id: newID(r.s), Spec: t.Current.Spec, Fallback: true}
		return "moves off a drained node"
	case !needed && t.Next.GetFallback() && t.Current.GetStage() == pb.Deployment_RUNNING:
		t.Next = nil
		return "no longer needs to move"
	}
	return ""
}
