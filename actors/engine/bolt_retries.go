package engine

import (
	"github.com/gale-stream/gale/topology/ledger"
)

// This file schedules the tries that a bolt gives its own failed tuples.

// retry runs the steps that are due, and reports whether the bolt may go on with its input.
func (b *bolt) retry() bool {
	for b.phase == open && b.user.Retrying() {
		step := b.user.Retry()
		switch {
		case step.Restart:
			b.phase = crashed
			b.cancel()
			b.leaveInstance()
			b.restartAtOnce("before a retry")
			return false
		case step.Ran:
			b.unflushed, b.unforwarded, b.didWork = true, true, true
			b.shipSoon()
		case step.Flush && b.unflushed:
			b.flush()
		case step.Wait > 0 && b.capturing:
			b.captureSome(false)
		case step.Wait > 0:
			if step.Wait > congestionSample/10 {
				b.congestion.pause()
			}
			b.user.Ship()
			b.retryDue.set(step.Wait)
			return false
		}
		if b.interrupted() {
			return false
		}
	}
	return b.phase == open
}

// wakeIfRetrying covers a held tuple that failed in Flush or Finish.
func (b *bolt) wakeIfRetrying() {
	if b.phase == open && b.user.Retrying() {
		b.Wake()
	}
}

// recoverLocally follows a crash, and reports whether a new instance can go on without a rollback.
// If so, it also says whether a tuple was in hand, and whether the old instance did any work.
func (b *bolt) recoverLocally(why ledger.Failure, requested bool) (recovered, onTuple, didWork bool) {
	onTuple = b.running != nil
	if b.finishCalled || !b.user.Recover(why, requested) {
		return false, false, false
	}
	return true, onTuple, b.leaveInstance()
}

// restartAtOnce replaces an instance that has ended through no fault of its own.
func (t *task) restartAtOnce(when string) {
	t.closeForRestart(when)
	t.seat.vacate()
	escalate(t.self, crash{atOnce: true})
}
