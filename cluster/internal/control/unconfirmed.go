package control

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// A worker that loses its assignment stays in its topology's record until it is known to have ended.
// So any leader can say which workers may still run, and opens no successor beside one that it hears.

// maxUnconfirmed keeps a topology's record within its size. The oldest are dropped.
const maxUnconfirmed = 500

// UnconfirmedID returns the name that the worker had.
func UnconfirmedID(u *pb.UnconfirmedWorker) WorkerID {
	return WorkerID{u.Deployment, u.Index, u.Assignment.GetEpoch()}
}

func describe(u *pb.UnconfirmedWorker) string {
	return fmt.Sprintf("worker %d on %s", u.Index, u.Assignment.GetNode())
}

// DescribeUnconfirmed names the first few workers with their nodes.
func DescribeUnconfirmed(workers []*pb.UnconfirmedWorker) string {
	const most = 10
	var names []string
	for _, u := range workers[:min(len(workers), most)] {
		names = append(names, describe(u))
	}
	if len(workers) > most {
		names = append(names, fmt.Sprint(len(workers)-most, " more"))
	}
	return strings.Join(names, ", ")
}

// release must be called before a worker's assignment is changed or dropped.
func (r rollout) release(d *pb.Deployment, index int) {
	a := d.Workers[index]
	if d.Stage < pb.Deployment_OPENING || r.o.hasEnded(a.Node, IDOf(d, index)) {
		return
	}
	r.t.Unconfirmed = append(r.t.Unconfirmed, &pb.UnconfirmedWorker{
		Deployment: d.Id, Index: uint32(index), Assignment: proto.CloneOf(a),
		Instance: r.s.Nodes[a.Node].GetInstance(), Since: r.o.Now.UnixMilli(), Alone: r.o.isOutOfTouch(d),
	})
	r.t.Unconfirmed = r.t.Unconfirmed[max(len(r.t.Unconfirmed)-maxUnconfirmed, 0):]
}

// releaseAll reports whether all the workers are known to have ended.
func (r rollout) releaseAll(d *pb.Deployment) (ended bool) {
	ended = true
	for i, a := range d.Workers {
		ended = ended && r.o.hasEnded(a.Node, IDOf(d, i))
		r.release(d, i)
	}
	return ended
}

// releaseOvertaken is for a next deployment that a command drops. A command has no observations to go by.
func releaseOvertaken(t *pb.Topology) {
	began := time.UnixMilli(t.Next.Deadline).Add(-startWithin)
	rollout{s: &pb.State{}, o: Observed{Now: began}, t: t}.releaseAll(t.Next)
}

// gone reports whether there is no worker left to wait for: each has ended, or is silent on a fenced node.
func (r rollout) gone(d *pb.Deployment) bool {
	for i, a := range d.Workers {
		id := IDOf(d, i)
		lost := r.s.Nodes[a.Node].GetFenced() && !r.o.Polling(a.Node) && !r.o.seemsAlive(a.Node, id, false)
		if !lost && !r.o.hasEnded(a.Node, id) {
			return false
		}
	}
	return true
}

// isConfirmed does not take the word of a supervisor with another data folder, which may be on another machine.
func (o Observed) isConfirmed(s *pb.State, u *pb.UnconfirmedWorker) bool {
	node, id := u.Assignment.GetNode(), UnconfirmedID(u)
	sameFolder := u.Instance == "" || s.Nodes[node].GetInstance() == u.Instance
	return o.signs(node).direct[id].ended || sameFolder && o.hasEnded(node, id)
}

func (o Observed) isExpired(u *pb.UnconfirmedWorker) bool {
	return o.Now.Sub(time.UnixMilli(u.Since)) > forgetAfter && !o.seemsToRun(u)
}

// seemsToRun reports whether a worker shows signs of life, and has no supervisor that is ending it.
func (o Observed) seemsToRun(u *pb.UnconfirmedWorker) bool {
	node := u.Assignment.GetNode()
	return !o.Polling(node) && o.seemsAlive(node, UnconfirmedID(u), u.Alone)
}

// InTheWay returns the former workers beside which no new ones may open their tasks.
func (o Observed) InTheWay(t *pb.Topology) []*pb.UnconfirmedWorker {
	isSilent := func(u *pb.UnconfirmedWorker) bool { return !o.seemsToRun(u) }
	return slices.DeleteFunc(slices.Clone(t.Unconfirmed), isSilent)
}

func hasUnconfirmedToDrop(s *pb.State, o Observed, t *pb.Topology) bool {
	return slices.ContainsFunc(t.Unconfirmed, func(u *pb.UnconfirmedWorker) bool {
		return o.isConfirmed(s, u) || o.isExpired(u)
	})
}

// confirm drops the workers that have ended, or else those that have been silent for a day.
func (r rollout) confirm() string {
	if ended := r.dropUnconfirmed(func(u *pb.UnconfirmedWorker) bool { return r.o.isConfirmed(r.s, u) }); ended != "" {
		return "confirmed the end of " + ended
	}
	if expired := r.dropUnconfirmed(r.o.isExpired); expired != "" {
		return "forgot " + expired + ", unconfirmed for a day"
	}
	return ""
}

func (r rollout) dropUnconfirmed(matches func(*pb.UnconfirmedWorker) bool) (names string) {
	var kept, dropped []*pb.UnconfirmedWorker
	for _, u := range r.t.Unconfirmed {
		if matches(u) {
			dropped = append(dropped, u)
		} else {
			kept = append(kept, u)
		}
	}
	r.t.Unconfirmed = kept
	return DescribeUnconfirmed(dropped)
}

// ForgetUnconfirmed takes an operator's word that a topology's unconfirmed workers have ended.
func ForgetUnconfirmed(old *pb.Topology) *pb.Record {
	if len(old.Unconfirmed) == 0 {
		return nil
	}
	t := proto.CloneOf(old)
	t.Unconfirmed = nil
	return metadata.PutTopology(t, "forgot %s", DescribeUnconfirmed(old.Unconfirmed))
}

// OnlyUnconfirmed reports whether a topology was killed, and stays only for its unconfirmed workers.
// Its name can be used again.
func OnlyUnconfirmed(t *pb.Topology) bool {
	return t.GetKilled() && t.Current == nil && t.Next == nil
}
