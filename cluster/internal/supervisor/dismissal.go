package supervisor

import (
	"os"
	"path/filepath"

	"github.com/gale-stream/gale/cluster/internal/worker"
)

// dismissedByNimbus reports whether the worker has heard from nimbus itself that it must end, which outdates its orders.
func (k *keeper) dismissedByNimbus() bool {
	_, err := os.Lstat(filepath.Join(k.dir, worker.DismissedFile))
	return err == nil
}

// forgetDismissals lets metadata that has just come from nimbus decide which workers run.
func (s *supervisor) forgetDismissals() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.keepers {
		_ = os.Remove(filepath.Join(k.dir, worker.DismissedFile)) // nearly always there is none
	}
}
