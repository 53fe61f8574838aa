package engine

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// Queues are bounded by time, but only by the pace that their bolt had when they were filled. If a fast bolt turns
// slow, a barrier could wait behind its queue for minutes. Under exactly-once no output would appear meanwhile, so the
// topology rolls back, which empties the queues, and goes on with short ones.
const (
	// A bolt is congested if, in two samples in a row, its pace is under its best divided by slowdown,
	// and what it has queued and holds would take longer than longestDrain.
	congestionSample = 500 * time.Millisecond
	longestDrain     = 3 * time.Second
	slowdown         = 10
	// A bolt that was congested by tuples that it holds may hold only heldTime of work, for boundHeldFor.
	heldTime, boundHeldFor = time.Second, 10 * time.Minute
)

// congestionWatch samples the pace at which a bolt settles tuples.
type congestionWatch struct {
	// The sample began at began, or is not running. Blocked and settled are the task's totals then.
	running        bool
	began, blocked time.Duration
	settled        int64
	wasLong        bool
	// bestPace is in tuples a second.
	bestPace float64
	// mostHeld applies until boundUntil.
	mostHeld   int
	boundUntil time.Duration
}

// pause ends the sample, because the bolt waits for something other than its own work.
func (w *congestionWatch) pause() { w.running, w.wasLong = false, false }

// watchCongestion comes at each step of the bolt's work.
func (b *bolt) watchCongestion() {
	if b.component.Config.Guarantee != config.ExactlyOnce {
		return
	}
	w, now := &b.congestion, b.worker.now()
	if w.running && now-w.began < congestionSample {
		return
	}
	holding, blocked := b.user.Holding(), b.blocked.read(now)
	settled := int64(b.counters.Executed.Load()) - int64(holding.All)
	took, count := now-w.began-(blocked-w.blocked), settled-w.settled
	switch {
	case !w.running:
	case count < 2:
		return
	case b.counters.Outage.Load() != nil || took <= 0:
		w.wasLong = false
	default:
		b.judgePace(float64(count)/took.Seconds(), holding)
	}
	w.running, w.began, w.blocked, w.settled = true, now, blocked, settled
}

func (b *bolt) judgePace(pace float64, holding driver.Holding) {
	w, now := &b.congestion, b.worker.now()
	w.bestPace = max(w.bestPace, pace)
	w.mostHeld = max(int(pace*heldTime.Seconds()), shortQueue)
	backlog := b.inbox.Queued()
	if holding.Async {
		backlog += holding.All
	}
	drain := time.Duration(float64(backlog) / pace * float64(time.Second))
	// Queues that are short already would be no shorter after a rollback.
	isLong := pace < w.bestPace/slowdown && drain > max(longestDrain, b.component.Config.CheckpointEvery) &&
		backlog > 2*shortQueue*(b.inbox.Inlets()+1)
	if isLong && w.wasLong {
		if holding.Async {
			w.boundUntil = now + boundHeldFor
		}
		why := fmt.Sprintf("%s has turned slow, and its queue would hold up the checkpoint for %v",
			b.component.Name, drain.Round(time.Second))
		b.answer(b.generation.Load(), &wirepb.Answer{Kind: wirepb.Answer_FAILED, Congested: true, Error: []byte(why)})
	}
	w.wasLong = isLong
}

// holdsTooLong reports whether a bolt that was congested lately has all the work in hand that it may.
func (b *bolt) holdsTooLong() bool {
	w := &b.congestion
	if w.boundUntil == 0 {
		return false
	}
	now, most := b.worker.now(), w.mostHeld
	if now < b.shortUntil {
		most = shortQueue
	}
	return now < w.boundUntil && b.user.Holding().All >= most
}
