package control

import (
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// This file has what the leader learns of workers from the workers themselves, while their supervisor is silent.

const (
	// workerSilence lets a worker try two nimbuses that do not answer before it reaches a third.
	workerSilence = 6 * time.Second
	// keepWorkerSigns is how long the leader remembers a worker that it no longer hears.
	keepWorkerSigns = time.Minute
)

// WorkerID names one assignment among those of a node.
type WorkerID struct {
	Deployment string
	Index      uint32
	Epoch      uint64
}

// IDOf returns the name of a deployment's worker.
func IDOf(d *pb.Deployment, index int) WorkerID {
	return WorkerID{d.Id, uint32(index), d.Workers[index].Epoch}
}

// workerSigns is what has been seen of a worker without its supervisor's help.
type workerSigns struct {
	// heardAt counts the leader's probes, and reportedAt only heartbeats.
	heardAt, reportedAt time.Time
	status              *pb.WorkerStatus
	// ended is set if the worker said so after it had lost its assignment, so that nothing restarts it.
	ended bool
}

// NoteProbe records that a worker's port has answered the leader.
func (o Observed) NoteProbe(node string, id WorkerID) {
	w := o.signs(node).direct[id]
	w.heardAt = o.Now
	o.noteWorker(node, id, w)
	o.Signs(node).HeardAt = o.Now
}

func (o Observed) noteWorker(node string, id WorkerID, w workerSigns) {
	signs := o.Signs(node)
	if signs.direct == nil {
		signs.direct = map[WorkerID]workerSigns{}
	}
	if _, known := signs.direct[id]; !known {
		maps.DeleteFunc(signs.direct, func(_ WorkerID, old workerSigns) bool {
			return o.Now.Sub(old.heardAt) > keepWorkerSigns
		})
	}
	signs.direct[id] = w
}

// HearWorker takes a heartbeat from a worker of t, which may be nil, on a node.
// It returns the worker's orders, or nil if the worker must end.
func (o Observed) HearWorker(t *pb.Topology, node string, h *pb.Heartbeat) *pb.Orders {
	id := WorkerID{h.Report.GetDeployment(), h.Report.GetIndex(), h.Report.GetEpoch()}
	known := slices.ContainsFunc(t.GetUnconfirmed(), func(u *pb.UnconfirmedWorker) bool {
		return u.Assignment.GetNode() == node && UnconfirmedID(u) == id
	})
	var orders *pb.Orders
	for _, d := range metadata.Deployments(t) {
		if int(id.Index) >= len(d.Workers) || d.Workers[id.Index].Node != node || IDOf(d, int(id.Index)) != id {
			continue
		}
		known = true
		if d.Stage < pb.Deployment_STOPPING {
			orders = metadata.Orders(t, d)
		}
	}
	switch {
	case !known:
	case h.Ended && orders != nil:
		delete(o.signs(node).direct, id)
	case h.Ended:
		o.noteWorker(node, id, workerSigns{heardAt: o.Now, ended: true})
	case !o.signs(node).direct[id].ended: // a heartbeat may be overtaken by the last one
		o.noteWorker(node, id, workerSigns{heardAt: o.Now, reportedAt: o.Now, status: h.Report.GetStatus()})
		o.Signs(node).HeardAt = o.Now
	}
	return orders
}

// Unsupervised reports whether a worker sends heartbeats, and its supervisor does not poll.
func (o Observed) Unsupervised(d *pb.Deployment, index int) bool {
	node := d.Workers[index].Node
	return !o.Polling(node) && o.Now.Sub(o.signs(node).direct[IDOf(d, index)].reportedAt) < workerSilence
}

// Report returns the latest news of a worker, from its supervisor or itself, or nil.
func (o Observed) Report(d *pb.Deployment, index int) *pb.WorkerReport {
	node, id := d.Workers[index].Node, IDOf(d, index)
	signs, report := o.signs(node), o.polledReport(node, id)
	own := signs.direct[id]
	// On a full disk a worker cannot write the file from which its supervisor reads its status.
	fileIsStale := signs.diskFull && report.GetStatus() != nil && o.Now.Sub(own.reportedAt) < workerSilence
	if !fileIsStale && (o.Polling(node) || !own.reportedAt.After(signs.PolledAt)) {
		return report
	}
	merged := &pb.WorkerReport{Deployment: id.Deployment, Index: id.Index, Epoch: id.Epoch}
	if report != nil {
		merged = proto.CloneOf(report)
	}
	merged.Status = own.status
	return merged
}

func (o Observed) polledReport(node string, id WorkerID) *pb.WorkerReport {
	for _, r := range o.signs(node).Workers {
		if (WorkerID{r.Deployment, r.Index, r.Epoch}) == id {
			return r
		}
	}
	return nil
}

// hasEnded is true only on the word of the worker or of its supervisor.
func (o Observed) hasEnded(node string, id WorkerID) bool {
	return o.signs(node).direct[id].ended || o.Polling(node) && o.polledReport(node, id) == nil
}

// seemsAlive reports whether there is a sign of life from a worker whose supervisor does not poll.
// A new leader assumes so. A worker that is alone has no peer that would refuse it, so its node's check counts too.
func (o Observed) seemsAlive(node string, id WorkerID, alone bool) bool {
	signs := o.signs(node)
	if signs.direct[id].ended {
		return false
	}
	return o.Now.Sub(signs.direct[id].heardAt) < workerSilence || alone && signs.CheckPassing || o.IsNewLeader()
}

// IsNewLeader reports whether nodes and workers may not have found this leader yet.
func (o Observed) IsNewLeader() bool { return o.since(o.LeaderSince) < newLeaderGrace }

// isOutOfTouch reports whether none of a deployment's nodes polls, so that no worker would learn of a replacement.
func (o Observed) isOutOfTouch(d *pb.Deployment) bool {
	return !slices.ContainsFunc(d.Workers, func(a *pb.Assignment) bool { return o.Polling(a.Node) })
}

// mustMove reports whether a worker needs another node.
func (r rollout) mustMove(d *pb.Deployment, index int) bool {
	node := d.Workers[index].Node
	switch n := r.s.Nodes[node]; {
	case n.GetDiskProblem() != "" && r.o.Polling(node) && isDown(r.o.Report(d, index)):
		return true
	case !n.GetFenced():
		return false
	case d.Stage == pb.Deployment_PREPARING: // it has no open tasks
		return true
	}
	return !r.o.Polling(node) && !r.o.seemsAlive(node, IDOf(d, index), r.o.isOutOfTouch(d))
}

func isDown(report *pb.WorkerReport) bool { return report.GetRestarts() > 0 && report.Status == nil }
