package statedisk

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/support/wait"
)

func TestCompactionsBeginOnlyAfterADatabaseHasOpened(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	settings := config.Defaults()
	folder := NewFolder(t.Context(), "", &settings)
	defer folder.Close()
	s, err := folder.newStore(Spec{Groups: AllGroups})
	check(err)

	// The last write is only in the log, so opening flushes it, and finds a compaction due.
	dir, options := s.newDir(), s.options()
	options.DisableAutomaticCompactions = true
	db, err := pebble.Open(dir, options)
	check(err)
	for n := range 2 * options.L0CompactionThreshold {
		check(db.Flush())
		check(db.Set([]byte("key"), fmt.Append(nil, n), pebble.NoSync))
	}
	check(db.Close())

	held, ended := newCompactions(), make(chan struct{}, 1)
	options = s.options()
	options.Experimental.CompactionScheduler = held
	options.EventListener.CompactionEnd = func(pebble.CompactionInfo) { wait.Notify(ended) }
	db, err = pebble.Open(dir, options)
	check(err)
	if m := db.Metrics().Compact; m.Count+m.NumInProgress > 0 {
		t.Errorf("it has compacted while it opened: %+v", m)
	}
	held.start(t.Context())
	for db.Metrics().Levels[0].TablesCount > 0 {
		<-ended
	}
	check(db.Close())
	check(s.Err())
}
