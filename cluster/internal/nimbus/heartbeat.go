package nimbus

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// heartbeat hears a worker whose supervisor does not speak for it, and gives it its orders.
// The token alone says which topology and node the worker belongs to.
func (l *leader) heartbeat(r *request) (any, error) {
	if r.Caller.Role != security.Worker {
		return nil, forbidden("only a worker sends heartbeats")
	}
	h := &pb.Heartbeat{}
	if err := r.Decode(h); err != nil {
		return nil, err
	}
	answer := &pb.HeartbeatAnswer{}
	var err error
	l.look(func(s *pb.State, o control.Observed) {
		// If the worker is ahead, this checks the lock, so that a deposed leader dismisses no worker of its successor.
		if h.Offset > s.Offset {
			if _, err = l.log.Answer(l.ctx, s.LogId, h.Offset); err != nil {
				return
			}
		}
		t := s.Topologies[r.Caller.Name]
		for _, d := range metadata.Deployments(t) {
			if d.Id == h.Report.GetDeployment() && !r.Caller.Reaches(d.Spec.Pool) {
				t = nil
			}
		}
		answer.Orders, answer.Offset = o.HearWorker(t, r.Caller.Node, h), s.Offset
		answer.Dismissed = answer.Orders == nil
	})
	if err != nil {
		l.resign(err)
		return nil, errNoLeader
	}
	l.reviewSoon()
	return answer, nil
}

// noteUnconfirmed adds to a status the former workers that are not known to have ended.
func noteUnconfirmed(s *api.Topology, t *pb.Topology, o control.Observed) {
	if len(t.Unconfirmed) == 0 {
		return
	}
	for _, u := range t.Unconfirmed {
		s.Unconfirmed = append(s.Unconfirmed, api.UnconfirmedWorker{
			Index: int(u.Index), Node: u.Assignment.GetNode(), Since: time.UnixMilli(u.Since).UTC(),
		})
	}
	switch inTheWay := o.InTheWay(t); {
	case control.OnlyUnconfirmed(t):
		s.State, s.Reason = "unconfirmed", "not known to have ended: "+control.DescribeUnconfirmed(t.Unconfirmed)
	case len(inTheWay) > 0 && t.Next != nil && s.Reason == "":
		s.Reason = fmt.Sprintf("waiting for the end of %s, which may still run", control.DescribeUnconfirmed(inTheWay))
		s.NextWaits = !o.IsNewLeader() // that wait ends by itself
	}
}

// warnOfUnconfirmed tells of workers that may run beside their replacements.
func warnOfUnconfirmed(s *api.Topology) {
	if len(s.Unconfirmed) > 0 && s.State != "unconfirmed" {
		s.Warnings = append(s.Warnings, "former workers are not known to have ended: "+api.NameWorkers(s.Unconfirmed))
	}
}
