package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/pause"
)

const (
	checkSpaceEvery = time.Second
	// leastFree is the room that a node needs to take workers. One that was full needs twice as much.
	leastFree = 16 << 20
	// retryFullAfter is when a node takes workers again although it has no more room than when one did not fit.
	retryFullAfter = 5 * time.Minute
	spaceProbeFile = "probe"
)

// space is what is known of the disk that has the data folder.
type space struct {
	// problem is nil while the disk has room. It has no lock, so that a disk that hangs does not stop the polls.
	problem atomic.Pointer[string]

	mu sync.Mutex
	// freeAtFailure is the room that was not enough to start a worker, at failedAt.
	freeAtFailure uint64
	failedAt      time.Time
}

func (s *supervisor) watchSpace() {
	for s.ctx.Err() == nil {
		pause.For(s.ctx, checkSpaceEvery)
		s.checkSpace(nil)
	}
}

// checkSpace reports whether the disk is full. The cause is why a worker is down, or nil.
func (s *supervisor) checkSpace(cause error) (full bool) {
	s.space.mu.Lock()
	defer s.space.mu.Unlock()
	wasFull, problem := s.space.problem.Load() != nil, s.spaceProblem(cause)
	full = problem != ""
	if full == wasFull {
		return full
	}
	if full {
		s.space.problem.Store(&problem)
		s.Log.Error("this node takes no new workers", "reason", problem)
	} else {
		s.space.problem.Store(nil)
		s.Log.Info("the data folder has room again")
	}
	pause.End(s.news)
	return full
}

func (s *supervisor) spaceProblem(cause error) string {
	// A write also finds a quota, a lack of inodes and a disk that has become read-only.
	path := s.path(spaceProbeFile)
	err := os.WriteFile(path, []byte{0}, 0o600)
	_ = os.Remove(path) // the next check overwrites it
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Sprintf("its data folder cannot be written: %v", failure.Err)
	}
	var stat syscall.Statfs_t
	if syscall.Statfs(s.Data, &stat) != nil || stat.Blocks == 0 { // some file systems give no sizes
		return ""
	}
	free, needed := stat.Bavail*uint64(stat.Bsize), uint64(leastFree)
	if s.space.problem.Load() != nil {
		needed *= 2
	}
	if errors.Is(cause, syscall.ENOSPC) || errors.Is(cause, syscall.EDQUOT) {
		s.space.freeAtFailure, s.space.failedAt = free, time.Now()
	}
	switch {
	case free < needed:
		return fmt.Sprintf("the disk of its data folder has less than %d MiB free", needed>>20)
	case free < s.space.freeAtFailure+leastFree && time.Since(s.space.failedAt) < retryFullAfter:
		return "the disk of its data folder has no room for a worker's files"
	}
	return ""
}

// nodeNow returns the node as a poll describes it.
func (s *supervisor) nodeNow() *pb.Node {
	node := proto.CloneOf(s.node)
	node.Stopping = s.stopping.Load()
	if problem := s.space.problem.Load(); problem != nil {
		node.DiskProblem = *problem
	}
	return node
}

// vouchForWorkers follows a poll that was answered. Without it the workers soon answer to nimbus themselves,
// as they must while a full disk keeps their orders and their status from being written.
func (s *supervisor) vouchForWorkers() {
	if s.space.problem.Load() == nil {
		_ = os.Chtimes(s.path(nimbusFile), time.Time{}, time.Now())
	}
}
