package engine

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
)

// Queues are bounded by time, but only by the pace that their bolt had when they were filled. If a fast bolt turns
// slow, a barrier could wait behind its queue for minutes. Under exactly-once no output would appear meanwhile, so the
// topology rolls back, which empties the queues, and goes on with short ones.
const (
	// A bolt is congested if, in two samples in a row, its queue would take longer than longestDrain.
	congestionSample = 500 * time.Millisecond
	longestDrain     = 3 * time.Second
)

// congestionWatch adds up a bolt's calls for one sample.
type congestionWatch struct {
	took    time.Duration
	calls   int
	wasLong bool
}

func (b *bolt) watchCongestion(took time.Duration, calls int) {
	w, settings := &b.congestion, &b.component.Config
	w.took, w.calls = w.took+took, w.calls+calls
	if w.took < congestionSample || w.calls < 2 || settings.Guarantee != config.ExactlyOnce {
		return
	}
	queued := b.inbox.Queued()
	drain := time.Duration(queued) * (w.took / time.Duration(w.calls))
	// Queues that are short already would be no shorter after a rollback.
	isLong := drain > max(longestDrain, settings.CheckpointEvery) && queued > 2*shortQueue*b.inbox.Inlets()
	if isLong && w.wasLong {
		why := fmt.Sprintf("%s has turned slow, and its queue would hold up the checkpoint for %v",
			b.component.Name, drain.Round(time.Second))
		b.answer(b.generation.Load(), &wirepb.Answer{Kind: wirepb.Answer_FAILED, Congested: true, Error: []byte(why)})
	}
	*w = congestionWatch{wasLong: isLong}
}
