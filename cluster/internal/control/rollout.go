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
// processes, links them and fetches their state while the current one still runs. Then
// the current one drains and closes, and only then does the next one open, so a task never
// has two instances at once and the output pauses only for the drain and the open.

const (
	// startTimeout bounds each of preparing and opening.
	startTimeout = 2 * time.Minute
	// stopTimeout covers the grace periods of both a worker and its supervisor.
	stopTimeout = 10 * time.Second
)

// rollout reconciles one topology. Each step either modifies topology, which is a copy, and returns a summary for the
// log, or changes nothing and returns "".
type rollout struct {
	state    *pb.State
	observed Observed
	topology *pb.Topology
	capacity func() *placement.Capacity
}

func (r rollout) enter(d *pb.Deployment, stage pb.Deployment_Stage, within time.Duration) {
	d.Stage, d.Deadline = stage, r.observed.Now.Add(within).UnixMilli()
}

func (r rollout) overdue(d *pb.Deployment) bool { return r.observed.Now.UnixMilli() >= d.Deadline }

func (r rollout) allReached(d *pb.Deployment, phase pb.WorkerStatus_Phase) bool {
	for i := range d.Workers {
		if r.observed.Report(d, i).GetStatus().GetPhase() < phase {
			return false
		}
	}
	return true
}

// endCurrent advances the current deployment through finishing, draining and stopping.
func (r rollout) endCurrent() string {
	t, d := r.topology, r.topology.Current
	switch {
	case d == nil:
	case r.hasFinished(d):
		r.finish(d)
		return "finished"
	case d.Stage == pb.Deployment_DRAINING && r.allReached(d, pb.WorkerStatus_FINISHED) && !t.Killed:
		t.Current, t.LastNodes = nil, nodesOf(d)
		return "drained"
	case d.Stage == pb.Deployment_DRAINING && r.allReached(d, pb.WorkerStatus_FINISHED):
		r.enter(d, pb.Deployment_STOPPING, stopTimeout)
		return "drained"
	case d.Stage == pb.Deployment_DRAINING && r.overdue(d):
		r.enter(d, pb.Deployment_STOPPING, stopTimeout)
		return "did not drain in time, so its workers are stopped"
	case d.Stage == pb.Deployment_STOPPING && (r.allGone(d) || r.overdue(d)):
		t.Current, t.LastNodes = nil, nodesOf(d)
		if !r.releaseAll(d) {
			return "not all its workers are known to have stopped"
		}
		return "its workers have stopped"
	}
	return ""
}

// repair moves workers that are lost or cannot start, and publishes the workers' addresses.
func (r rollout) repair() string {
	for _, d := range metadata.Deployments(r.topology) {
		if d.Stage == pb.Deployment_WAITING || d.Stage >= pb.Deployment_STOPPING {
			continue
		}
		if summary := r.moveLostWorkers(d); summary != "" {
			return summary
		}
		if d.Stage != pb.Deployment_PREPARING && r.updateAddresses(d) {
			return "a worker listens at a new address"
		}
	}
	return ""
}

func (r rollout) updateAddresses(d *pb.Deployment) (changed bool) {
	for i, a := range d.Workers {
		if address := r.observed.Report(d, i).GetStatus().GetAddress(); address != "" && address != a.Address {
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

// moveLostWorkers reassigns the workers that need another node. If they do not fit, they keep their assignments, in
// case their nodes return.
func (r rollout) moveLostWorkers(d *pb.Deployment) string {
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
	placed, waitingFor := r.capacity().Place(placement.Request{
		Topology:  r.topology.Name,
		Spec:      d.Spec,
		Nodes:     nodes,
		Repair:    true,
		StateNode: r.stateNode(d),
	})
	if placed == nil {
		return setWaitingFor(d, waitingFor)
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
			a.Node = placed[i]
			a.Epoch++
			a.Address = ""
		}
	}
	d.WaitingFor = ""
	return "moved " + strings.Join(moves, ", ")
}

func setWaitingFor(d *pb.Deployment, what string) string {
	if d.WaitingFor == what {
		return ""
	}
	d.WaitingFor = what
	return "waits for " + what
}

// advanceNext advances the next deployment through placing, preparing and opening, or aborts it.
func (r rollout) advanceNext() string {
	t, d := r.topology, r.topology.Next
	if d == nil {
		return ""
	}
	if d.Stage == pb.Deployment_WAITING {
		return r.place(d)
	}
	if d.Stage == pb.Deployment_OPENING && r.needsLongerToRestore(d) {
		r.enter(d, pb.Deployment_OPENING, startTimeout)
		return "the new workers are still loading their state"
	}
	if r.waitsForPrefetch(d) && r.isPastHalfTime(d) {
		r.enter(d, pb.Deployment_PREPARING, startTimeout)
		return "the new workers are still fetching their state"
	}
	if why := r.failureReason(d); why != "" && !d.Fallback {
		return r.abort(why)
	}

	switch current := t.Current.GetStage(); {
	case d.Stage == pb.Deployment_OPENING && r.allReached(d, pb.WorkerStatus_RUNNING):
		r.promote(d)
		return fmt.Sprintf("version %d runs", d.Spec.Version)
	case d.Stage == pb.Deployment_OPENING, !r.allReached(d, pb.WorkerStatus_PREPARED):
		// Wait for the workers.
	case d.WaitingFor != "":
		// A worker is on a fenced node, so its last report is stale.
	case len(r.observed.BlockingWorkers(t)) > 0:
		// Do not drain the old workers yet, or the output would pause until the blocking ones exit.
	case r.waitsForPrefetch(d):
		// Output continues meanwhile.
	case current == pb.Deployment_RUNNING:
		wait := time.Duration(t.Current.Spec.DrainMillis) * time.Millisecond
		r.recordPrepared(d)
		r.enter(t.Current, pb.Deployment_DRAINING, wait)
		r.enter(d, pb.Deployment_PREPARING, wait+startTimeout)
		return "the new workers are ready, so the old ones drain"
	case t.Current == nil || current == pb.Deployment_FINISHED:
		r.recordPrepared(d)
		r.enter(d, pb.Deployment_OPENING, startTimeout)
		// Leave nothing to fall back to, or a failure would run the finished job again.
		if current == pb.Deployment_FINISHED && t.LastGood != nil {
			if t.LastGood.Version != d.Spec.Version {
				t.Previous = t.LastGood
			}
			t.LastGood = nil
		}
		t.Current = nil
		return "the new workers open their tasks"
	}
	return ""
}

// promote makes the next deployment current. Its spec becomes the last known good one.
func (r rollout) promote(d *pb.Deployment) {
	t := r.topology
	if t.LastGood != nil && t.LastGood.Version != d.Spec.Version {
		t.Previous = t.LastGood
	}
	d.Stage = pb.Deployment_RUNNING
	d.Fallback = false
	t.Current, t.Next, t.LastNodes = d, nil, nil
	t.LastGood = d.Spec
	t.Durability = d.Durability

	// A rollout ends a halt, but not a deactivation by the user.
	t.Inactive = t.Inactive && t.Halted == ""
	t.Halted = ""
}

func (r rollout) place(d *pb.Deployment) string {
	current := r.topology.Current
	withinCurrentUsage := current.GetSpec().GetPool() == d.Spec.Pool && int(d.Spec.Workers) <= len(current.GetWorkers())
	previousNodes := nodesOf(current)
	if len(previousNodes) == 0 {
		previousNodes = r.topology.LastNodes
	}
	nodes, waitingFor := r.capacity().Place(placement.Request{
		Topology:      r.topology.Name,
		Spec:          d.Spec,
		Nodes:         make([]string, d.Spec.Workers),
		PreviousNodes: previousNodes,
		Components:    r.componentsOf(current),
		StateNode:     r.stateNode(d),
		Repair:        d.Fallback || withinCurrentUsage,
	})
	if nodes == nil {
		return setWaitingFor(d, waitingFor)
	}
	for _, node := range nodes {
		d.Workers = append(d.Workers, &pb.Assignment{Node: node, Epoch: 1})
	}
	d.WaitingFor = ""
	r.enter(d, pb.Deployment_PREPARING, startTimeout)
	return "placed on " + strings.Join(nodes, ", ")
}

func (r rollout) failureReason(d *pb.Deployment) string {
	for i, a := range d.Workers {
		if report := r.observed.Report(d, i); report.GetCannotStart() {
			return fmt.Sprintf("worker %d on %s: %s", i, a.Node, report.Error)
		}
	}
	if d.Stage == pb.Deployment_PREPARING && r.allReached(d, pb.WorkerStatus_PREPARED) {
		if why := r.storageProblem(d); why != "" {
			return why
		}
	}
	// A new leader may not have received the workers' reports yet.
	if r.overdue(d) && !r.observed.IsNewLeader() {
		if former := r.observed.BlockingWorkers(r.topology); len(former) > 0 {
			return fmt.Sprintf("%s did not end, and may still run", DescribeUnconfirmed(former))
		}
		return fmt.Sprintf("its workers did not start and link up within %v", startTimeout)
	}
	return ""
}

// abort drops the next deployment. If the old workers no longer run, it rolls out the last known good spec again.
func (r rollout) abort(why string) string {
	t := r.topology
	r.releaseAll(t.Next)
	t.FailedDeployment, t.Failure = t.Next.Id, why
	t.Next = nil
	if t.LastGood == nil {
		return "failed to start: " + why
	}
	t.Pool = t.LastGood.Pool
	if stage := t.Current.GetStage(); stage != pb.Deployment_RUNNING && stage != pb.Deployment_FINISHED {
		t.Next = &pb.Deployment{Id: newID(r.state), Spec: t.LastGood, Fallback: true}
	}
	return fmt.Sprintf("failed to start, so version %d stays: %s", t.LastGood.Version, why)
}

// newID returns a deployment ID for the next record. The log's ID and the record's offset make it unique.
func newID(s *pb.State) string { return fmt.Sprintf("%.8s%d", s.LogId, s.Offset+1) }

// leaveDrainedNodes starts a rollout that moves workers off draining nodes, or cancels one that is no longer needed.
func (r rollout) leaveDrainedNodes() string {
	t := r.topology
	drained := func(node string) bool { // a node that has joined another pool counts as drained
		n := r.state.Nodes[node]
		return n.GetDraining() || n.GetStopping() || n.GetPool() != t.Current.Spec.Pool
	}
	switch needed := slices.ContainsFunc(nodesOf(t.Current), drained); {
	case needed && t.Next == nil && t.Current.Stage == pb.Deployment_RUNNING:
		t.Next = &pb.Deployment{Id: newID(r.state), Spec: t.Current.Spec, Fallback: true}
		return "moves off a drained node"
	case !needed && t.Next.GetFallback() && t.Current.GetStage() == pb.Deployment_RUNNING:
		t.Next = nil
		return "no longer needs to move"
	}
	return ""
}
