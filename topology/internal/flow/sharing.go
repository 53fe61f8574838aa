package flow

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/gale-stream/gale/topology/ledger"
)

// sharing lets other goroutines use an outbox. They work on it directly and
// not through the task's mailbox, so they go on while the task's own goroutine
// is blocked on them, as it is when it feeds a pool of workers.
type sharing struct {
	shared       atomic.Bool
	gate         gate
	inBackground bool
	shipDue      bool
	// away says that the task has left its executor. It rejoins only after it has let go
	// of the gate, since the executor's holder may be waiting for a goroutine that needs the gate.
	away bool
}

// Share makes the outbox usable by other goroutines. The task's goroutine must call it first.
func (x *Outbox) Share() { x.shared.Store(true) }

// Shared reports whether Share has been called.
func (x *Outbox) Shared() bool { return x.shared.Load() }

// Lock gives the task's goroutine the outbox. It costs one load until Share is called.
func (x *Outbox) Lock() {
	if x.shared.Load() {
		x.enter()
	}
}

// Unlock ends what Lock began.
func (x *Outbox) Unlock() {
	if x.shared.Load() {
		x.gate.leave()
		x.rejoin()
	}
}

func (x *Outbox) leave() {
	if !x.away {
		x.away = true
		x.host.LeaveExecutor()
	}
}

func (x *Outbox) rejoin() {
	if x.away {
		x.away = false
		x.host.RejoinExecutor()
	}
}

func (x *Outbox) enter() {
	if !x.gate.tryEnter() {
		x.leave()
		x.gate.enter()
	}
}

// FromBackground runs use on behalf of another goroutine, unless the instance
// has ended, and sees that the result is shipped soon.
func (x *Outbox) FromBackground(instance context.Context, use func()) {
	x.gate.enter()
	x.inBackground, x.Held.parents = true, x.Held.parents[:0]
	inUse := false
	defer func() {
		if inUse {
			x.breakOff(instance, recover())
		}
		x.inBackground = false
		x.gate.leave()
	}()
	if instance.Err() != nil {
		return
	}
	inUse = true
	use()
	if inUse = false; !x.shipDue {
		x.shipDue = true
		go x.shipFromBackground() // whatever arrives before it runs shares the batch
	}
}

// breakOff follows a panic in a user's codec or grouping. It fails the emit's
// trees at once, since their anchors may be acked before the task hears of the crash.
func (x *Outbox) breakOff(instance context.Context, recovered any) {
	if recovered == nil {
		recovered = "runtime.Goexit was called"
	}
	err := fmt.Errorf("panic in an async emit: %v", recovered)
	f := x.FailureOf(err)
	f.Cause, f.Alone, x.interrupted = ledger.CauseTaskLost, true, true
	for _, trees := range x.Held.parents {
		x.fail(trees, f)
	}
	x.host.Crash(instance, err)
}

func (x *Outbox) shipFromBackground() {
	x.gate.enter()
	x.shipDue, x.inBackground = false, true
	x.Ship()
	x.inBackground = false
	x.gate.leave()
	x.host.Wake()
}

// gate is a fair lock whose waiters block on a channel. Its holder may park for
// credit, and a fake clock does not advance past goroutines that wait for a mutex.
type gate struct {
	// callers counts the holder and those who wait.
	callers atomic.Int32
	turn    chan struct{}
}

func (g *gate) init()          { g.turn = make(chan struct{}, 1) }
func (g *gate) tryEnter() bool { return g.callers.CompareAndSwap(0, 1) }

func (g *gate) enter() {
	if g.callers.Add(1) > 1 {
		<-g.turn
	}
}

func (g *gate) leave() {
	if g.callers.Add(-1) > 0 {
		g.turn <- struct{}{}
	}
}
