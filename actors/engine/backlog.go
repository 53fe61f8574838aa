package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/ledger"
)

// checksPerTimeout is how often in one message timeout a queue is looked at.
const checksPerTimeout = 8

// backlogWatch keeps queued tuples from timing out while their bolt makes
// progress. They are not lost, and replaying them would only lengthen the queue.
// It runs on a timer of its own, since the task may be parked or in a long call.
type backlogWatch struct {
	bolt     *bolt
	alarm    alarm
	watching atomic.Bool

	// reports counts the bolt's own reports since the last check.
	reports atomic.Int64
	// fullChecks counts the checks since the bolt began to refuse input, from 1. It is 0 while it takes input.
	fullChecks atomic.Int64

	// stuckAt is when a call last took long enough for the queue behind it to time out, and zero if none has lately.
	// While it is set, inHand has the trees of the tuple that is being executed.
	stuckAt atomic.Int64
	inHand  atomic.Pointer[[]ledger.Trees]

	mu    sync.Mutex
	turns uint64
}

func (w *backlogWatch) init(b *bolt) { w.bolt, w.alarm = b, newFuncAlarm(w.check) }

func (w *backlogWatch) watch() {
	if !w.watching.Load() && !w.watching.Swap(true) {
		w.alarm.set(w.bolt.component.Config.MessageTimeout / checksPerTimeout)
	}
}

func (w *backlogWatch) setFull(full bool) {
	if full {
		w.fullChecks.CompareAndSwap(0, 1)
	} else if w.fullChecks.Load() != 0 {
		w.fullChecks.Store(0)
	}
}

func (w *backlogWatch) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	b := w.bolt
	turns := b.turns.Load()
	excused := w.reports.Swap(0) > 0 || b.parked.Load()
	stuck := turns%2 == 1 && turns == w.turns && !excused
	w.turns = turns

	var old []ledger.Trees
	w.watching.Store(false) // before looking, so that a push in between starts the watch again
	queued := b.inbox.Age(func(trees ledger.Trees) { old = append(old, trees) })
	if !queued || b.worker.ctx.Err() != nil {
		return
	}
	w.watch()
	if stuck && b.worker.plan.Checkpointed {
		w.stuckAt.Store(int64(b.worker.now()))
	}
	if culprits := w.inHand.Load(); stuck && culprits != nil {
		old, stuck = without(old, *culprits), false
	}
	if !stuck {
		b.reportTrees(old, func(r *ledger.Report) *[]ledger.Trees { return &r.Extends })
	}
	if n := w.fullChecks.Load(); n > 0 && excused {
		w.fullChecks.CompareAndSwap(n, 1)
	} else if n > 0 && w.fullChecks.CompareAndSwap(n, n+1) && n%(checksPerTimeout+1) == 0 {
		b.mailbox.Signal(signalStalled)
	}
}

// isolateFor is how long after a stuck call the bolt notes each tuple that it takes in hand.
const isolateFor = 10 * time.Minute

// isolating reports whether the next stuck call must time out alone, without the tuples that are queued behind it.
func (w *backlogWatch) isolating() bool {
	at := w.stuckAt.Load()
	if at != 0 && w.bolt.worker.now()-time.Duration(at) > isolateFor {
		w.stuckAt.CompareAndSwap(at, 0)
	}
	return at != 0
}

func without(all, unwanted []ledger.Trees) []ledger.Trees {
	for i := range all {
		for _, trees := range unwanted {
			if all[i].Family == trees.Family {
				all[i].Members &^= trees.Members
			}
		}
	}
	return all
}
