package supervisor

import (
	"crypto/rand"
	"os"
	"strings"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/topology/support/wait"
)

// This file deletes the local state of topologies that no longer run here. Checkpoints have a copy of all of it.

const (
	// localStateFolder has a folder for each topology, with the state that does not fit in its workers' memory.
	localStateFolder = "local-state"
	// localStateRetention lets a topology find its files if it comes back soon, as after a rollout that has failed.
	localStateRetention     = 10 * time.Minute
	localStateCheckInterval = time.Second
	// discardedPrefix begins the name of a folder that is being deleted. No topology has such a name.
	discardedPrefix = ".discarded-"
)

// noteKills records which of the node's topologies are killed. The caller holds s.mu.
func (s *supervisor) noteKills(state *pb.State) {
	for _, k := range s.monitors {
		name := k.published.Load().Topology
		if t := state.Topologies[name]; t != nil {
			s.killed[name] = t.Killed
		}
	}
}

func (s *supervisor) pruneLocalState() {
	var unusedSince map[string]time.Time
	for ; s.ctx.Err() == nil; wait.Sleep(s.ctx, localStateCheckInterval) {
		unusedSince = s.discardLocalState(unusedSince, time.Now())
		folders, _ := os.ReadDir(s.path(localStateFolder))
		for _, folder := range folders {
			if strings.HasPrefix(folder.Name(), discardedPrefix) {
				_ = os.RemoveAll(s.path(localStateFolder, folder.Name())) // The next check tries again.
			}
		}
	}
}

// discardLocalState renames the folders that are to be deleted, so that a new worker cannot start in one of them. It
// takes and returns the times since which the other folders have had no worker.
func (s *supervisor) discardLocalState(unusedSince map[string]time.Time, now time.Time) map[string]time.Time {
	folders, _ := os.ReadDir(s.path(localStateFolder)) // It is made for the first worker.
	s.mu.Lock()
	defer s.mu.Unlock()
	inUse := map[string]bool{}
	for _, k := range s.monitors {
		inUse[k.published.Load().Topology] = true
	}

	stillUnused := map[string]time.Time{}
	for _, folder := range folders {
		name := folder.Name()
		if inUse[name] || strings.HasPrefix(name, discardedPrefix) {
			continue
		}
		since, wasUnused := unusedSince[name]
		if !wasUnused {
			since = now
		}
		isDue := s.killed[name] || s.space.problem.Load() != nil || now.Sub(since) >= localStateRetention
		discarded := s.path(localStateFolder, discardedPrefix+rand.Text())
		if !isDue || os.Rename(s.path(localStateFolder, name), discarded) != nil {
			stillUnused[name] = since
		}
	}
	for name := range s.killed {
		if !inUse[name] {
			delete(s.killed, name)
		}
	}
	return stillUnused
}
