package nimbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/positions"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/store"
)

// This file keeps the spouts' positions on every nimbus. Of two copies, the one with the higher revision counts.

const (
	copyPositionsWithin = 3 * time.Second
	// positionsKeptFor is how long those of a topology that is gone are kept, for a restore of the metadata.
	positionsKeptFor = 30 * 24 * time.Hour
)

// submission is a topology from one submit until it is killed or submitted anew. Its versions share their positions.
type submission struct {
	topology  string
	submitted int64
}

func submissionOf(t *pb.Topology) submission { return submission{t.Name, t.Submitted} }

func (s submission) route() string {
	return fmt.Sprintf("/replica/positions/%s/%d", s.topology, s.submitted)
}

func (n *nimbus) positionsFile(of submission) string {
	return filepath.Join(n.Data, "positions", of.topology, strconv.FormatInt(of.submitted, 10))
}

// ownPositions returns revision zero if there is no file.
func (n *nimbus) ownPositions(of submission) (*pb.Positions, error) {
	all, path := &pb.Positions{}, n.positionsFile(of)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &pb.Positions{Version: positions.Version}, nil
	}
	if err == nil {
		err = proto.Unmarshal(data, all)
	}
	if err == nil {
		err = positions.CheckVersion(all.Version)
	}
	if err != nil {
		return nil, conflict("nimbus cannot read %s: %v; to start from the top, kill the topology and submit it",
			path, err)
	}
	return all, nil
}

// storePositions leaves a later revision alone, and removes the files of the topology's earlier submits.
func (n *nimbus) storePositions(of submission, all *pb.Positions) error {
	lock, _ := n.storingPositions.LoadOrStore(of.topology, &sync.Mutex{})
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if own, err := n.ownPositions(of); err == nil && own.Revision > all.Revision {
		return nil
	}
	data, err := proto.Marshal(all)
	if err != nil {
		return err
	}
	path := n.positionsFile(of)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	files, _ := os.ReadDir(filepath.Dir(path)) // what is missed now goes with the next write
	for _, f := range files {
		if submitted, err := strconv.ParseInt(f.Name(), 10, 64); err == nil && submitted < of.submitted {
			_ = os.Remove(n.positionsFile(submission{of.topology, submitted}))
		}
	}
	return disk.WriteDurably(path, 0o600, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// copyPositions returns once one other nimbus has a copy, or all have failed. It goes on at the rest.
func (n *nimbus) copyPositions(ctx context.Context, of submission, all *pb.Positions) {
	others := *n.others.Load()
	results := make(chan error, len(others))
	for _, m := range others {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), copyPositionsWithin)
			defer cancel()
			results <- n.peer(m.Address).Call(ctx, http.MethodPut, of.route(), all, nil)
		}()
	}
	for range others {
		err := <-results
		if err == nil {
			return
		}
		n.Log.Debug("another nimbus took no copy of a topology's positions", "topology", of.topology, "error", err)
	}
}

// mergePositions takes in the latest copy that any nimbus has. With an error it still returns the best that it has
// found, unless that would be to start from the top.
func (n *nimbus) mergePositions(ctx context.Context, of submission) (*pb.Positions, error) {
	ctx, cancel := context.WithTimeout(ctx, copyPositionsWithin)
	defer cancel()
	others := *n.others.Load()
	copies, problems := make([]*pb.Positions, len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, m := range others {
		asking.Go(func() {
			theirs := &pb.Positions{}
			switch err := n.peer(m.Address).Call(ctx, http.MethodGet, of.route(), nil, theirs); {
			case err == nil:
				copies[i] = theirs
			case !api.HasStatus(err, http.StatusNotFound): // an earlier release has no such route
				problems[i] = err
			}
		})
	}
	asking.Wait()
	latest, err := n.ownPositions(of)
	for _, theirs := range copies {
		if theirs.GetVersion() == positions.Version && theirs.Revision > latest.GetRevision() {
			latest = theirs
			err = n.storePositions(of, theirs)
		}
	}
	if problem := errors.Join(problems...); problem != nil && err == nil {
		err = rest.Unavailable("another nimbus may have the positions of topology %q: %v", of.topology, problem)
	}
	if err != nil && latest.GetRevision() == 0 {
		return nil, err
	}
	return latest, err
}

func requestedSubmission(r *request) (submission, error) {
	submitted, err := strconv.ParseInt(r.PathValue("submitted"), 10, 64)
	if err != nil {
		return submission{}, badRequest("the time of the submit must be a whole number")
	}
	return submission{r.PathValue("name"), submitted}, checkName("topology", r.PathValue("name"))
}

func (n *nimbus) getPositionsCopy(r *request) (any, error) {
	of, err := requestedSubmission(r)
	if err != nil {
		return nil, err
	}
	return n.ownPositions(of)
}

func (n *nimbus) putPositionsCopy(r *request) (any, error) {
	of, err := requestedSubmission(r)
	if err != nil {
		return nil, err
	}
	all := &pb.Positions{}
	if err := r.Decode(all); err != nil {
		return nil, err
	}
	if err := positions.CheckVersion(all.Version); err != nil {
		return nil, badRequest("%v", err)
	}
	return nil, n.storePositions(of, all)
}

// keepPositions fetches the copies that this nimbus has missed whenever a nimbus has joined or left.
func (n *nimbus) keepPositions(ctx context.Context) {
	var mergedWith []store.Member
	var pruneAt time.Time
	for ; ctx.Err() == nil; pause.For(ctx, copyPositionsWithin) {
		others, s := *n.others.Load(), n.latestState()
		if n.keys.Load().inUse == nil || s == nil {
			continue
		}
		if !slices.Equal(others, mergedWith) && n.mergeAllPositions(ctx, s) {
			mergedWith = others
		}
		if time.Now().After(pruneAt) {
			n.prunePositions(s)
			pruneAt = time.Now().Add(pruneEvery)
		}
	}
}

// mergeAllPositions reports whether every other nimbus answered.
func (n *nimbus) mergeAllPositions(ctx context.Context, s *pb.State) bool {
	for _, t := range s.Topologies {
		if _, err := n.mergePositions(ctx, submissionOf(t)); api.HasStatus(err, http.StatusServiceUnavailable) {
			return false
		}
	}
	return true
}

func (n *nimbus) prunePositions(s *pb.State) {
	root := filepath.Join(n.Data, "positions")
	for _, name := range foldersIn(root) {
		info, err := os.Stat(filepath.Join(root, name))
		if err == nil && s.Topologies[name] == nil && time.Since(info.ModTime()) > positionsKeptFor {
			_ = os.RemoveAll(filepath.Join(root, name)) // it is tried again tomorrow
		}
	}
}
