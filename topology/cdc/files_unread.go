package cdc

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// Between two counts of the unread bytes, a reader rests unreadRest times as long as the last took, within bounds.
	unreadRest                      = 50
	leastUnreadRest, mostUnreadRest = 2 * time.Second, time.Minute
)

// watchUnread counts the unread bytes as the status does.
// The follower's own lag leaves out a last line that is not whole.
func (r *fileReader) watchUnread(ctx context.Context) {
	for rest := leastUnreadRest; wait.For(ctx, rest); {
		began := time.Now()
		unread := r.pipeline.lineReader(r.source, r.saver.reached()).Unread()
		r.out.Affect(effectsOf(lake.Health{}, unread))
		rest = min(max(unreadRest*time.Since(began), leastUnreadRest), mostUnreadRest)
	}
}

// reached returns the positions that raw has reached, whether or not they are saved.
func (s *positionSaver) reached() (positions lake.Positions) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		positions.Places = append(positions.Places, s.byID[id])
	}
	return positions
}
