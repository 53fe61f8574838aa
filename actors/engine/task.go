package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors/internal/mailbox"
	"github.com/gale-stream/gale/actors/internal/recorder"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// The wakeups of a task.
const (
	wakeWork    = mailbox.Work + iota // Run the role's main loop.
	wakeSend                          // Send buffered tuples and acks.
	wakeTick                          // Call the bolt's Tick.
	wakeScan                          // Look for trees that have timed out.
	wakeMode                          // The spouts' wanted mode or the view has changed.
	wakeFlush                         // Retry the bolt's Flush.
	wakeStalled                       // The bolt is full and makes no progress.
	wakeAlarm                         // A timer in the bolt's state may be due.
	wakeQuery                         // A query waits for the bolt.
)

// task is the actor of a spout or bolt task. The same value serves every restart. Only the user's instance is
// replaced, so no queue, credit or ack is lost.
type task struct {
	worker      *Worker
	component   *driver.Component
	id          int
	log         *slog.Logger
	logThrottle throttle
	mailbox     *mailbox.Mailbox
	executor    *mailbox.Executor
	self        actor.Context

	role role
	// sdk is the SDK's half of the task, which calls the user's code.
	sdk driver.Task

	phase phase
	// instance is the context of the user's current instance, and cancel ends it.
	instance  context.Context
	cancel    context.CancelFunc
	openedAt  time.Time
	hasOpened bool
	// endedEarlier is set if the task ended in an earlier process of this worker.
	endedEarlier bool
	// inputEnded is set if a spout finished without a drain.
	inputEnded atomic.Bool

	sendTimer     timer
	sendScheduled bool
	// creditReturned wakes the task while it is parked, which is when it waits for credit in the middle of a call.
	creditReturned chan struct{}
	parked         atomic.Bool
	// turns is incremented before and after each message, so it is odd while the actor handles one.
	turns atomic.Uint64
	// busyAtYield is the total of busy when the task last yielded to queries.
	busyAtYield time.Duration

	counters driver.Counters
	// latency measures a bolt's calls or a spout's trees.
	latency driver.Histogram
	// sent counts the tuples on each output edge.
	sent                []atomic.Uint64
	busy, blocked, full timeCounter
	restarts            atomic.Uint64
	pending             atomic.Int64

	actorHost ActorHost
	lanes     []*lane
	queries   queryQueue

	// generation is nil without checkpoints.
	generation atomic.Pointer[generation]
	// With checkpoints, the order RESTORE sets mayOpen and RUN sets live. Without them, both are always set.
	mayOpen, live bool
	// capturing is set while frozen state is being encoded for a checkpoint.
	capturing bool
	// shortQueuesUntil ends the period of short queues after a rollback for congestion.
	shortQueuesUntil time.Duration
	// published is set once the output and the dead letters of the last commit are published.
	published *atomic.Bool
	// pausedSpouts is set if the task reported an outage of the store or of publishing. The next commit ends it.
	pausedSpouts atomic.Bool
	// hasStateOnDisk is set if the task's last checkpoint was of state on disk.
	hasStateOnDisk atomic.Bool
}

// phase is the state of a task's instance. In crashed and the phases after it, no instance is running.
type phase uint8

const (
	opening phase = iota
	open
	crashed
	waiting // The task waits for the order to restore.
	ended
)

// role is the behavior that differs between spouts and bolts.
type role interface {
	// connect creates the SDK's half of the task. It is called once every task has a mailbox.
	connect()
	// onOpened is called after each instance has opened.
	onOpened()
	// receive handles a message, and reports whether it was one of the role's.
	receive(message any) bool
	// work runs until there is nothing to do or the mailbox interrupts it.
	work()
	// abandon fails the trees that the instance touched, and stops its timers. It reports whether the instance was
	// executing a tuple, and whether it had processed any.
	abandon(why ledger.Failure) (onTuple, didWork bool)
	// joinGeneration handles the order HALT, by dropping what is left of the previous generation.
	joinGeneration(generation uint64)
	// handleOrder does the role's part of the orders RUN, HOLD, BARRIER and COMMIT.
	handleOrder(*wirepb.Order)
}

// crashRequest asks a task to crash. It comes from a component's own goroutine or, with no instance, from a test.
type crashRequest struct {
	instance context.Context
	err      error
}

func newTask(w *Worker, c *driver.Component, id int, executor *mailbox.Executor) *task {
	t := &task{
		worker:         w,
		component:      c,
		id:             id,
		executor:       executor,
		cancel:         func() {},
		creditReturned: make(chan struct{}, 1),
		queries:        queryQueue{arrived: make(chan struct{}, 1)},
		sent:           make([]atomic.Uint64, len(c.Outputs)),
		mayOpen:        !w.plan.Checkpointed,
		live:           !w.plan.Checkpointed,
	}
	t.log = recorder.WithTraces(w.log.With("component", c.Name, "task", id), &t.counters)
	t.mailbox = mailbox.New(func(p *mailbox.Panic) {
		t.beginTurn()
		t.crash(p)
		t.endTurn()
	})
	t.sendTimer = newWakeupTimer(t.mailbox, wakeSend)
	t.actorHost.task = t
	return t
}

func (t *task) String() string { return fmt.Sprintf("component %q (task %d)", t.component.Name, t.id) }

func (t *task) beginTurn() {
	t.turns.Store((t.turns.Load() + 1) | 1) // The count is odd already if the last turn ended in a panic.
	t.busy.set(true, t.worker.now())
}

func (t *task) endTurn() {
	t.turns.Add(1)
	t.busy.set(false, t.worker.now())
}

// Receive implements actor.Actor.
func (t *task) Receive(ctx actor.Context) {
	if t.actorHost.receiveDelivery(ctx) {
		return
	}
	t.beginTurn()
	t.actorHost.refuseStateChanges(nil)
	switch message := ctx.Message().(type) {
	case *actor.Started:
		t.self = ctx
		t.start()
	case *actor.Stopping:
		t.stop()
	case *actor.Restarting, *actor.Stopped:
	case orderMessage:
		if t.phase != ended {
			t.handleOrder(message)
		}
	default:
		if t.phase == open {
			t.handle(ctx, message)
		}
	}
	if b, ok := t.role.(*bolt); ok {
		b.setAlarm()
	}
	t.actorHost.acceptStateChanges()
	t.endTurn()
}

// handle dispatches a message to an open task. One that is not the engine's goes to the user's actor, if there is one.
func (t *task) handle(ctx actor.Context, message any) {
	switch m := message.(type) {
	case crashRequest:
		if m.instance == t.instance || m.instance == nil {
			t.handleCrash(m.err, m.instance != nil)
		}
		return
	case mailbox.Wakeup:
		switch m {
		case wakeWork:
			t.role.work()
			return
		case wakeQuery:
			t.AnswerQueries()
			return
		case wakeSend:
			t.sendScheduled = false
			t.sdk.SendBuffered()
			return
		}
	}
	if !t.role.receive(message) {
		t.actorHost.receiveOther(ctx)
	}
}

// scheduleSend bounds how long output and acks stay buffered in a task that always has more input.
func (t *task) scheduleSend() {
	if !t.sendScheduled {
		t.sendScheduled = true
		t.sendTimer.set(t.component.Config.FlushInterval)
	}
}

// interrupted reports whether work should yield to other messages. If so, it schedules the work to resume after them.
func (t *task) interrupted() bool {
	t.yieldIfQueried()
	if !t.mailbox.Interrupt.Load() {
		return false
	}
	t.mailbox.Wake(wakeWork)
	return true
}

// start opens a new instance, unless the task has ended or must wait for the order to restore.
func (t *task) start() {
	if t.phase == ended {
		return
	}
	if t.endedEarlier {
		t.skipEnded()
		return
	}
	t.phase = waiting
	if !t.mayOpen {
		return
	}

	t.phase = opening
	t.sendScheduled = false
	parent, g := t.worker.ctx, t.generation.Load()
	if g != nil && !t.survivesRollbacks() {
		parent = g.ctx
	}
	t.instance, t.cancel = context.WithCancel(context.WithValue(parent, actorHostKey{}, &t.actorHost))
	if err := t.sdk.Open(t.instance); err != nil {
		t.crash(err)
		return
	}

	t.phase = open
	t.openedAt = time.Now()
	t.role.onOpened()
	t.AnswerQueries()
	if !t.hasOpened {
		t.hasOpened = true
		t.worker.taskOpened()
	}
	if g != nil {
		t.answerWith(wirepb.Answer_OPENED)
	}
	t.mailbox.Wake(wakeWork)
}

// end closes a task whose work is done, and sends the end signal downstream.
func (t *task) end() {
	t.close("the task ended")
	t.recordEnd()
	t.sdk.SendSignal(driver.Signal{Kind: driver.SignalEnd})
	t.self.Stop(t.self.Self())
}

// stop is called when the actor is stopped. If the worker is not stopping already, the user's actor has stopped
// itself, and the run ends with an error.
func (t *task) stop() {
	if t.phase != ended {
		t.worker.stop(fmt.Errorf("%s stopped its own actor; a bolt runs until its input ends", t))
		t.close("the topology was stopped")
	}
}

// close ends the task for good. Its open trees fail with the text why.
func (t *task) close(why string) {
	wasOpen := t.phase == open
	t.phase = ended
	t.cancel()
	t.sendTimer.stop()
	t.blocked.set(false, t.worker.now())
	t.full.set(false, t.worker.now())
	if wasOpen {
		t.role.abandon(ledger.Failure{Cause: ledger.CauseTaskLost, Component: t.component.Name, Text: why})
		if err := callGuarded(t.sdk.Close); err != nil {
			t.ReportDefect(fmt.Errorf("as it closed: %w", err))
		}
	}
}
