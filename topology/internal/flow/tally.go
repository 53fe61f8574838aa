package flow

import "github.com/gale-stream/gale/topology/driver"

// This file keeps a task's driver.Tally. Tuples are counted by the batch, and the counts are published at each
// shipment, or with checkpoints, once the checkpoint that holds their work is committed.

type tallying struct {
	// Tally has what is not yet published or frozen.
	Tally driver.Tally
	// frozen has what came before the barrier of checkpoint frozenFor.
	frozen    driver.Tally
	frozenFor uint64
	// executed counts the tuples of finished batches.
	executed uint64
	// These are the parts of the task's running totals that have gone into a tally.
	talliedIn, talliedOut, talliedFailed uint64
}

// CountBatch follows the last call for a batch. The caller has the lock.
func (x *Outbox) CountBatch(b *driver.Batch) { x.executed += uint64(b.Len) }

func (x *Outbox) updateTally() {
	if done := x.executed - min(uint64(x.Held.count), x.executed); done > x.talliedIn {
		x.Tally.In += done - x.talliedIn
		x.talliedIn = done
	}
	x.Tally.Out += x.emitted - x.talliedOut
	x.talliedOut = x.emitted
	if x.isBolt { // a spout's count is of trees, which fail in bolts
		var failed uint64
		for _, cause := range driver.Causes {
			failed += x.counters.Failed(cause).Load()
		}
		x.Tally.Failed += failed - x.talliedFailed
		x.talliedFailed = failed
	}
}

// shipTally follows each shipment.
func (x *Outbox) shipTally() {
	if x.checkpointed {
		return
	}
	x.updateTally()
	if x.Tally != (driver.Tally{}) {
		x.counters.Tally.Add(&x.Tally)
		x.Tally = driver.Tally{}
	}
}

func (x *Outbox) freezeTally(checkpoint uint64) {
	x.CommitTally() // the previous checkpoint is committed, even if the task has not heard of it
	x.updateTally()
	x.frozen, x.frozenFor, x.Tally = x.Tally, checkpoint, driver.Tally{}
}

// CommitTally publishes what came before the last barrier. Only the task's goroutine calls it.
func (x *Outbox) CommitTally() {
	x.counters.Tally.Add(&x.frozen)
	x.frozen = driver.Tally{}
}

// RestoreTally forgets what came after a checkpoint. The caller has the lock.
func (x *Outbox) RestoreTally(checkpoint uint64) {
	if x.frozenFor <= checkpoint { // the rollback may have overtaken the news of the commit
		x.CommitTally()
	}
	x.updateTally()
	x.Tally, x.frozen, x.talliedIn = driver.Tally{}, driver.Tally{}, x.executed
}
