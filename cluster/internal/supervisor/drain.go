package supervisor

import (
	"context"
	"fmt"
	"time"

	"github.com/gale-stream/gale/cluster/internal/pause"
)

// drainAfter waits for the order to stop, and then for nimbus to move the workers away. The request travels in the
// node's polls, so it can concern no other node, and it lapses when the supervisor starts again.
func (s *supervisor) drainAfter(order context.Context) error {
	select {
	case <-order.Done():
	case <-s.ctx.Done():
		return nil
	}
	if s.DrainWithin == 0 {
		return nil
	}
	s.Log.Info("the node is drained before the supervisor exits", "workers", len(s.reports()), "within", s.DrainWithin)
	s.stopping.Store(true)
	pause.End(s.news)
	for began := time.Now(); s.ctx.Err() == nil; pause.For(s.ctx, obeyedLook) {
		// Until nimbus has heard, it may still assign workers. An empty node does not wait for one that is down.
		closed := s.stoppingHeard.Load() || !s.polling.Load()
		left, overdue := len(s.reports()), time.Since(began) > s.DrainWithin
		if left == 0 && (closed || overdue) {
			s.Log.Info("the node is drained")
			return nil
		}
		if overdue {
			return fmt.Errorf("the node was not drained within %v, and %d of its workers did not move; "+
				"that needs a leading nimbus, and room on other nodes of pool %q", s.DrainWithin, left, s.Pool)
		}
	}
	return nil
}
