package supervisor

import (
	"os"
	"strings"
	"testing"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

func TestLocalStateStaysOnlyWhileItMayBeUsed(t *testing.T) {
	s := &supervisor{Options: Options{Data: t.TempDir()}, monitors: map[string]*monitor{}, killed: map[string]bool{}}
	for _, name := range []string{"killed", "moved", "moves-later", "running"} {
		s.monitors[name] = &monitor{}
		s.monitors[name].published.Store(&pb.WorkerReport{Topology: name})
		if err := os.MkdirAll(s.path(localStateFolder, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	now := time.Now()
	var unusedSince map[string]time.Time
	wantAfter := func(d time.Duration, want string) {
		t.Helper()
		now = now.Add(d)
		unusedSince = s.discardLocalState(unusedSince, now)
		var kept []string
		folders, _ := os.ReadDir(s.path(localStateFolder))
		for _, folder := range folders {
			if !strings.HasPrefix(folder.Name(), discardedPrefix) {
				kept = append(kept, folder.Name())
			}
		}
		if got := strings.Join(kept, " "); got != want {
			t.Fatalf("%q are kept, and %q should be", got, want)
		}
	}

	s.noteKills(&pb.State{Topologies: map[string]*pb.Topology{"killed": {Killed: true}, "running": {}}})
	wantAfter(time.Hour, "killed moved moves-later running")
	delete(s.monitors, "killed")
	delete(s.monitors, "moved")
	wantAfter(time.Second, "moved moves-later running")
	wantAfter(localStateRetention-time.Second, "moved moves-later running")
	delete(s.monitors, "moves-later")
	wantAfter(time.Second, "moves-later running")
	s.space.problem.Store(new("the disk is full"))
	wantAfter(time.Second, "running")
}
