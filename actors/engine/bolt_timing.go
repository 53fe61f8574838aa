package engine

import (
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

const (
	// slowCall is the mean from which each call is timed alone. Faster ones are timed a run at a time, and count as its mean.
	slowCall = 20 * time.Microsecond
	// longPause is an excess over the flush interval that the scheduler does not explain.
	longPause = 25 * time.Millisecond
)

// runTimed runs some of a batch, and adds the calls to the latency. Time blocked on credit is not in it.
func (b *bolt) runTimed(batch *driver.Batch) {
	interrupt := &b.mailbox.Interrupt
	isolating := b.backlog.isolating()
	if b.meanCall >= slowCall || isolating {
		interrupt = driver.AfterEachCall
	}
	if isolating {
		b.backlog.inHand.Store(new(batch.TreesAtCursor()))
		defer b.backlog.inHand.Store(nil)
	}
	began := b.busy.read(b.worker.now())
	b.user.Execute(batch, interrupt)
	took, calls := b.busy.read(b.worker.now())-began, batch.Cursor-b.firstRow
	b.counters.Executed.Add(uint64(calls))

	// A run is interrupted after the flush interval, so what it took beyond that was in its last call.
	if interval := b.component.Config.FlushInterval; calls > 1 && took > interval+longPause {
		rest := min(b.meanCall*time.Duration(calls-1), interval)
		b.latency.Add(rest/time.Duration(calls-1), calls-1)
		b.latency.Add(took-rest, 1)
	} else if calls > 0 {
		b.latency.Add(took/time.Duration(calls), calls)
	}
	b.meanCall += (min(took/time.Duration(max(calls, 1)), 8*slowCall) - b.meanCall) / 4
}
