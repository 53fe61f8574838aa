package nimbus

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/positions"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// This file is the leader's side of the spouts' positions.

// heldPositions is the leader's copy of one submit's positions. All is nil until the other nimbuses have been asked.
type heldPositions struct {
	mu  sync.Mutex
	all *pb.Positions
}

// changePositions stores what change makes of a topology's positions, if that differs, and returns it.
func (l *leader) changePositions(
	ctx context.Context, of submission, change func(*pb.Positions) error,
) (*pb.Positions, error) {
	entry, _ := l.positions.LoadOrStore(of, &heldPositions{})
	held := entry.(*heldPositions)
	held.mu.Lock()
	defer held.mu.Unlock()
	if held.all == nil {
		all, err := l.mergePositions(ctx, of)
		if all == nil {
			return nil, err
		}
		held.all = all
	}
	all := proto.CloneOf(held.all)
	if err := change(all); err != nil || proto.Equal(all, held.all) {
		return held.all, err
	}
	if proto.Size(all) > positions.MaxBytes {
		return nil, badRequest("the positions of topology %q take more than %d bytes; set topology.state.url",
			of.topology, positions.MaxBytes)
	}
	all.Revision++
	held.all = all
	// A full disk must not hold up a rollout, which this leader serves from memory.
	if err := l.storePositions(of, all); err != nil {
		l.Log.Warn("the positions of a topology's spouts cannot be stored", "topology", of.topology, "error", err)
	}
	l.copyPositions(ctx, of, all)
	return all, nil
}

// updatePositions takes a worker's update. The token says which topology and node the worker belongs to.
func (l *leader) updatePositions(r *request) (any, error) {
	update := &pb.PositionsUpdate{}
	if err := r.Decode(update); err != nil {
		return nil, err
	}
	of, err := l.submissionOfWorker(r, update)
	if err != nil {
		return nil, err
	}
	all, err := l.changePositions(r.Context(), of, func(all *pb.Positions) error {
		if _, err := l.submissionOfWorker(r, update); err != nil { // it may have been replaced while it waited
			return err
		}
		positions.Apply(all, update)
		return nil
	})
	if err != nil || r.Flag("all") {
		return all, err
	}
	return &pb.Positions{Version: positions.Version}, nil
}

func (l *leader) submissionOfWorker(r *request, update *pb.PositionsUpdate) (submission, error) {
	t := l.state().Topologies[r.Caller.Name]
	for _, d := range metadata.Deployments(t) {
		if d.Id != update.Deployment || int(update.Index) >= len(d.Workers) || !r.Caller.Reaches(d.Spec.Pool) {
			continue
		}
		a := d.Workers[update.Index]
		if r.Caller.Role == security.Worker && a.Epoch == update.Epoch && a.Node == r.Caller.Node {
			return submissionOf(t), nil
		}
	}
	return submission{}, conflict("the caller is not a present worker of topology %q", r.Caller.Name)
}

func hasFinished(t *pb.Topology) bool {
	return t.GetCurrent().GetStage() == pb.Deployment_FINISHED && t.Next == nil
}

// notePositions follows a change of a topology, which is nil before it is submitted and after it is removed.
func (l *leader) notePositions(before, after *pb.Topology) {
	switch {
	case before == nil:
	case after == nil || submissionOf(after) != submissionOf(before):
		l.positions.Delete(submissionOf(before))
	case hasFinished(before) != hasFinished(after) && !after.Killed:
		go l.noteFinished(submissionOf(after), hasFinished(after))
	}
}

// noteFinished records the end outside the metadata, where it outlasts the loss of Consul's data.
func (l *leader) noteFinished(of submission, finished bool) {
	_, err := l.changePositions(l.ctx, of, func(all *pb.Positions) error {
		if t := l.state().Topologies[of.topology]; t != nil && !t.Killed && submissionOf(t) == of {
			finished = hasFinished(t) // it may have changed again
		}
		all.Finished = finished
		return nil
	})
	if err != nil && l.ctx.Err() == nil {
		l.Log.Warn("the end of a topology cannot be noted with its positions", "topology", of.topology, "error", err)
	}
}

// finishedSince reports whether a topology that a backup has as running is known to have finished.
func (l *leader) finishedSince(ctx context.Context, backedUp *pb.Topology) bool {
	all, _ := l.mergePositions(ctx, submissionOf(backedUp)) // if they cannot be read, its workers will say so
	return all.GetFinished()
}
