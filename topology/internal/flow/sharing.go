package flow

import (
	"context"
	"fmt"
	"sync/atomic"
)

// sharing lets other goroutines use an outbox. They work on it directly and
// not through the task's mailbox, so they go on while the task's own goroutine
// is blocked on them, as it is when it feeds a pool of workers.
type sharing struct {
	shared atomic.Bool
	// gate is a channel and not a mutex because its holder may park for credit,
	// and a fake clock advances only past goroutines that are blocked on channels.
	gate         chan struct{}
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
		<-x.gate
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
	select {
	case x.gate <- struct{}{}:
	default:
		x.leave()
		x.gate <- struct{}{}
	}
}

// FromBackground runs use on behalf of another goroutine, unless the instance
// has ended, and sees that the result is shipped soon.
func (x *Outbox) FromBackground(instance context.Context, use func()) {
	x.gate <- struct{}{}
	x.inBackground = true
	defer func() {
		x.inBackground = false
		<-x.gate
		if r := recover(); r != nil { // from a user's codec or grouping
			x.host.Crash(instance, fmt.Errorf("panic in an async emit: %v", r))
		}
	}()
	if instance.Err() != nil {
		return
	}
	use()
	if !x.shipDue {
		x.shipDue = true
		go x.shipFromBackground() // whatever arrives before it runs shares the batch
	}
}

func (x *Outbox) shipFromBackground() {
	x.gate <- struct{}{}
	x.shipDue, x.inBackground = false, true
	x.Ship()
	x.inBackground = false
	<-x.gate
	x.host.Wake()
}
