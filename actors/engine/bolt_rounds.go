package engine

import (
	"fmt"
	"math"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// This file takes a bolt through a barrier.

func (b *bolt) obey(o *wirepb.Order) {
	if o.Kind == wirepb.Order_COMMIT {
		b.hurried.Store(false)
	}
	if o.Kind == wirepb.Order_RUN && b.user.Ticks() && b.component.Config.TickEvery > 0 {
		b.mailbox.Signal(signalTick) // one may have fallen due while it waited
	}
}

func (b *bolt) join(generation uint64) {
	b.user.Abandon(*rolledBack) // tuples may wait for an instance that has yet to open
	b.inbox.Reset(generation)
	b.congestion.pause()
	b.counters.AtBarrier.Store(false)
	b.barrier, b.finishCalled, b.watermark = driver.Mark{}, false, math.MinInt64
}

func (b *bolt) Hurry() {
	if b.generation.Load() != nil && !b.hurried.Swap(true) {
		b.tell(wirepb.Answer_OUTAGE)
	}
}

// passBarrier reports whether input may go on. It waits for what the bolt holds:
// anything emitted for that later would be behind the barrier, and lost in a rollback.
func (b *bolt) passBarrier() bool {
	m := b.barrier
	if b.unflushed { // a tuple has been tried again since the barrier came
		b.flush()
	}
	settled := func() bool { return !b.flushOutage.Failing() && b.user.Holding().All == 0 }
	if m.Ending == driver.Finishing && !b.finishCalled && settled() {
		b.finishCalled = true
		if err := b.user.Finish(); err != nil {
			b.Defect(fmt.Errorf("in Finish: %w", err))
		}
	}
	waits := !settled()
	b.counters.AtBarrier.Store(waits)
	if waits || !b.freeze(uint64(m.Value)) {
		return false
	}
	b.barrier = driver.Mark{}
	if b.user.SendMark(m); m.Ending != driver.GoingOn {
		b.live = false
	}
	return true
}
