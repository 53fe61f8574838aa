package nimbus

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
)

// statusOf derives the status that the API shows from a topology's record and the observed state.
func statusOf(t *pb.Topology, o control.Observed) api.Topology {
	shown := cmp.Or(t.Current, t.Next)
	spec := cmp.Or(shown.GetSpec(), t.LastGood)
	s := api.Topology{
		Name:       t.Name,
		Version:    int(spec.GetVersion()),
		Code:       spec.GetCode(),
		Pool:       t.Pool,
		Config:     spec.GetConfig(),
		Submitted:  time.UnixMilli(t.Submitted).UTC(),
		Workers:    []api.Worker{},
		Deployment: t.Current.GetId(),
		Next:       t.Next.GetId(),
		NextWaits:  t.Next.GetWaitingFor() != "",
		LogLevel:   t.LogLevel,
		Pipeline:   t.PoolSpec.GetPipeline(),
	}
	if t.Failure != control.Superseded {
		s.Failed, s.Failure = t.FailedDeployment, t.Failure
	}
	if k := t.Durability; k != nil {
		s.Guarantee = k.Guarantee
		if k.Url != "" {
			s.Checkpoints = &api.Checkpoints{URL: k.Url, Endpoint: k.Endpoint, Region: k.Region, Node: k.Node}
		}
	}

	problem := ""
	for i := range shown.GetWorkers() {
		w := workerOf(shown, i, o)
		s.Workers = append(s.Workers, w)
		if w.State == "starting" || w.State == "restarting" || w.State == "unknown" {
			problem = cmp.Or(problem, fmt.Sprintf("worker %d on %s is %s", i, w.Node, w.State))
		}
		if w.Unsupervised {
			problem = cmp.Or(problem,
				fmt.Sprintf("worker %d on %s has lost its supervisor, and answers to nimbus", i, w.Node))
		}
	}
	problem = cmp.Or(problem, brokenLink(t.Current, o))
	s.Reason = describePrefetch(t, o)
	for i := range t.Next.GetWorkers() {
		if w := workerOf(t.Next, i, o); w.Error != "" {
			s.Reason = fmt.Sprintf("new worker %d on %s: %s", i, w.Node, w.Error)
		}
	}
	if waitingFor := cmp.Or(t.Next.GetWaitingFor(), t.Current.GetWaitingFor()); waitingFor != "" {
		s.Reason = "waiting for " + waitingFor
	}

	switch {
	case t.Killed:
		s.State = "draining"
	case shown == nil:
		s.State, s.Reason = "failed", t.Failure
	case shown.Stage == pb.Deployment_WAITING:
		s.State = "waiting"
	case t.Current == nil && t.LastGood == nil:
		s.State = "starting"
	case t.Halted != "" && t.Next.GetWaitingFor() != "":
		s.State, s.Reason = "updating", s.Reason+"; meanwhile it is halted, because "+t.Halted
	case t.Next != nil:
		s.State = "updating"
	case shown.Stage == pb.Deployment_FINISHED:
		s.State, s.Reason = "finished", t.Failure
	case t.Halted != "":
		s.State, s.Reason = "halted", t.Halted
	case problem != "":
		s.State, s.Reason = "degraded", cmp.Or(s.Reason, problem)
	case t.Inactive:
		s.State = "inactive"
	default:
		s.State = "running"
	}
	addUnconfirmed(&s, t, o)
	return s
}

// describePrefetch returns "" unless a rollout waits for new workers to fetch their state.
func describePrefetch(t *pb.Topology, o control.Observed) string {
	var waits bool
	var bytes uint64
	for i := range t.Next.GetWorkers() {
		status := o.Report(t.Next, i).GetStatus()
		waits = waits || status.GetPrefetching()
		bytes += status.GetPrefetchedBytes()
	}
	if !waits || t.Current.GetStage() != pb.Deployment_RUNNING {
		return ""
	}
	return fmt.Sprintf("the old workers run on while the new ones fetch their state, %d MiB so far", bytes>>20)
}

func workerOf(d *pb.Deployment, index int, o control.Observed) api.Worker {
	a, report := d.Workers[index], o.Report(d, index)
	status := report.GetStatus()
	w := api.Worker{
		Index:    index,
		Node:     a.Node,
		Epoch:    a.Epoch,
		Address:  a.Address,
		PID:      int(status.GetPid()),
		Version:  status.GetRelease(),
		Restarts: int(report.GetRestarts()),
		Error:    cmp.Or(status.GetError(), report.GetError()),
		Tasks:    []api.Task{},
	}
	for _, t := range status.GetTasks() {
		w.Tasks = append(w.Tasks, api.Task{ID: int(t.Id), Component: t.Component})
	}
	w.Unsupervised = o.Unsupervised(d, index)
	switch phase := status.GetPhase(); {
	case !o.Polling(a.Node) && !w.Unsupervised:
		w.State = "unknown"
	case phase < pb.WorkerStatus_RUNNING && w.Restarts > 0:
		w.State = "restarting"
	case phase < pb.WorkerStatus_RUNNING:
		w.State = "starting"
	case phase == pb.WorkerStatus_FINISHED:
		w.State = "finished"
	case status.Inactive:
		w.State = "inactive"
	default:
		w.State = "running"
	}
	return w
}

// brokenLink describes a running worker that receives nothing from one of its peers, which blocks all spouts.
// It returns "" if there is none.
func brokenLink(d *pb.Deployment, o control.Observed) string {
	for i, a := range d.GetWorkers() {
		status := o.Report(d, i).GetStatus()
		if status.GetPhase() != pb.WorkerStatus_RUNNING || len(status.ReachableWorkers) >= len(d.Workers)-1 {
			continue
		}
		for j, peer := range d.Workers {
			if j != i && !slices.Contains(status.ReachableWorkers, uint32(j)) {
				return fmt.Sprintf("worker %d on %s does not hear worker %d on %s", i, a.Node, j, peer.Node)
			}
		}
	}
	return ""
}
