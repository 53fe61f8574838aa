package positions

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// sendEvery is the least time between two updates, and callWithin bounds one call of nimbus.
	sendEvery, callWithin = time.Second, 15 * time.Second
	retryEvery            = 250 * time.Millisecond
)

// Send gives nimbus an update. If all is set, it returns the positions of the whole topology.
type Send func(ctx context.Context, update *pb.PositionsUpdate, all bool) (*pb.Positions, error)

// Store is a worker's side of the positions. It implements [driver.Positions] and the engine's record of ended tasks.
type Store struct {
	path    string
	send    Send
	log     *slog.Logger
	changed chan struct{}
	// forgotten is closed when the worker must start again, with all of its tasks.
	forgotten chan struct{}
	// calling is held during a call of nimbus, so that updates arrive in order.
	calling chan struct{}

	mu   sync.Mutex
	file *pb.WorkerPositions
	// changes counts the changes of file. The disk and nimbus have had some of them.
	changes, written, sent uint64
	forgot, failing        bool
}

// Open reads what an earlier process of the same worker has left at path.
func Open(path string, l *pb.Launch, send Send, log *slog.Logger) *Store {
	s := &Store{
		path: path, send: send, log: log, file: &pb.WorkerPositions{},
		changed: make(chan struct{}, 1), forgotten: make(chan struct{}), calling: make(chan struct{}, 1),
	}
	err := disk.ReadMessage(path, s.file)
	if err == nil {
		err = CheckVersion(s.file.Version)
	}
	if err == nil && s.file.Own != nil {
		s.changes, s.written = 1, 1 // nimbus may not have had it
		return s
	}
	if !errors.Is(err, fs.ErrNotExist) {
		log.Warn("the worker's own positions cannot be read, so it asks nimbus", "file", path, "error", err)
	}
	own := &pb.PositionsUpdate{Deployment: l.Deployment, Index: l.Index, Epoch: l.Epoch}
	s.file = &pb.WorkerPositions{Version: Version, Own: own}
	if l.Epoch > 1 {
		s.inheritEnded()
	}
	return s
}

// inheritEnded learns which tasks had ended on the node that this worker was moved from.
// It keeps no positions, since an earlier deployment may still be advancing them.
func (s *Store) inheritEnded() {
	ctx, cancel := context.WithTimeout(context.Background(), callWithin)
	defer cancel()
	own := s.file.Own
	all, err := s.send(ctx, own, true)
	if err != nil {
		s.log.Warn("nimbus has not said which tasks have ended, so all of them open", "error", err)
	} else if ended := all.Ended[own.Index]; ended.GetDeployment() == own.Deployment {
		own.Ended = ended
	}
}

// Load implements [driver.Positions]. Unless the worker has run here before, it waits for nimbus.
func (s *Store) Load(ctx context.Context, spout string) ([]*wirepb.Part, error) {
	for !s.hasFetched() {
		switch err := s.exchange(ctx, true); {
		case err == nil:
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case isRefusal(err):
			return nil, &driver.PermanentError{Err: err}
		default:
			pause.For(ctx, retryEvery)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	Apply(s.file.Fetched, s.file.Own)
	return joinParts(s.file.Fetched.Spouts[spout].GetComplete())
}

func (s *Store) hasFetched() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file.Fetched != nil
}

// joinParts returns each part once, with the shares of all tasks in their order.
func joinParts(set *pb.PositionSet) (parts []*wirepb.Part, _ error) {
	for _, task := range slices.Sorted(maps.Keys(set.GetByTask())) {
		saved := &wirepb.Manifest{}
		if err := proto.Unmarshal(set.ByTask[task], saved); err != nil {
			return nil, &driver.PermanentError{Err: fmt.Errorf("that of task %d is damaged: %w", task, err)}
		}
		for _, part := range saved.Parts {
			if i := slices.IndexFunc(parts, func(p *wirepb.Part) bool { return p.Name == part.Name }); i >= 0 {
				parts[i].Shares = append(parts[i].Shares, part.Shares...)
			} else {
				parts = append(parts, part)
			}
		}
	}
	return parts, nil
}

// Save implements [driver.Positions].
func (s *Store) Save(spout string, task, tasks int, parts []*wirepb.Part) error {
	data, err := proto.Marshal(&wirepb.Manifest{Parts: parts})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.file.Own
	if own.Spouts == nil {
		own.Spouts = map[string]*pb.PositionSet{}
	}
	if own.Spouts[spout].GetByTask() == nil {
		own.Spouts[spout] = &pb.PositionSet{Tasks: uint32(tasks), ByTask: map[uint32][]byte{}}
	}
	byTask := own.Spouts[spout].ByTask
	if old, ok := byTask[uint32(task)]; !ok || !slices.Equal(old, data) {
		byTask[uint32(task)] = data
		s.noteChange()
	}
	return nil
}

func (s *Store) noteChange() {
	s.changes++
	pause.End(s.changed)
}

// write needs the lock. After a failure a restart goes on from an earlier position.
func (s *Store) write() {
	if s.written == s.changes {
		return
	}
	if err := disk.WriteMessage(s.path, s.file); err != nil {
		s.log.Debug("the worker's own positions cannot be written", "error", err)
		return
	}
	s.written = s.changes
}

// Run stores the changes until ctx ends. The disk has a goroutine of its own, since nimbus may be slow to answer.
func (s *Store) Run(ctx context.Context) {
	go func() {
		for ; ctx.Err() == nil; pause.For(ctx, retryEvery) {
			s.mu.Lock()
			s.write()
			s.mu.Unlock()
		}
	}()
	for ; ctx.Err() == nil; pause.For(ctx, sendEvery) {
		if s.exchange(ctx, false) != nil || s.awaitsOtherTasks() {
			continue
		}
		select {
		case <-s.changed:
			_ = s.exchange(ctx, false) // it has been logged, and the next turn tries again
		case <-ctx.Done():
		}
	}
}

// awaitsOtherTasks reports whether a restart would still have to begin from an earlier deployment's positions.
func (s *Store) awaitsOtherTasks() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.file.Own.Spouts {
		if s.file.Fetched.GetSpouts()[name].GetComplete().GetDeployment() != s.file.Own.Deployment {
			return true
		}
	}
	return false
}

// Flush returns once nimbus has the positions or has refused them, or when ctx ends.
func (s *Store) Flush(ctx context.Context) {
	s.mu.Lock()
	s.write()
	hasPositions := len(s.file.Own.Spouts) > 0
	s.mu.Unlock()
	for ctx.Err() == nil {
		if err := s.exchange(ctx, false); err == nil || isRefusal(err) || !hasPositions {
			return
		}
		pause.For(ctx, retryEvery)
	}
}

// exchange calls nimbus if there is anything to send or to fetch.
func (s *Store) exchange(ctx context.Context, fetch bool) error {
	select {
	case s.calling <- struct{}{}:
		defer func() { <-s.calling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	fetch = fetch && !s.hasFetched() || s.awaitsOtherTasks()
	s.mu.Lock()
	update, changes, unsent := proto.CloneOf(s.file.Own), s.changes, s.sent < s.changes
	s.mu.Unlock()
	if !fetch && !unsent {
		return nil
	}
	call, cancel := context.WithTimeout(ctx, callWithin)
	defer cancel()
	all, err := s.send(call, update, fetch)
	if err == nil && fetch {
		err = CheckVersion(all.Version)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !s.failing && ctx.Err() == nil {
		s.log.Warn("the spouts' positions cannot be exchanged with nimbus", "error", err)
	}
	s.failing = err != nil
	if err != nil {
		return err
	}
	s.sent = changes
	if fetch {
		s.file.Fetched, s.written = all, 0
	}
	return nil
}

// isRefusal reports whether nimbus would give the same answer again.
func isRefusal(err error) bool {
	if api.HasStatus(err, http.StatusUnauthorized) { // it passes when the cluster's key is being changed
		return false
	}
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Status < http.StatusInternalServerError || errors.Is(err, errVersion)
}
