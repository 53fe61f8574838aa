package engine

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors/internal/mailbox"
	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

const (
	signalWork = mailbox.Work + iota
	signalShip
	signalTick
	signalScan
	signalMode
	signalFlush
	signalStalled
)

// task is the actor of a spout or bolt task. The one value serves every restart:
// only the user's instance is replaced, so no queue, credit or ack is lost with it.
type task struct {
	worker    *Worker
	component *driver.Component
	id        int
	log       *slog.Logger
	warnings  throttle
	mailbox   *mailbox.Mailbox
	executor  *mailbox.Executor
	self      actor.Context

	role role
	sdk  driver.Task

	phase     phase
	instance  context.Context
	cancel    context.CancelFunc
	openedAt  time.Time
	hasOpened bool
	// endedEarlier says that another process has ended the task, and inputEnded that a spout needed no drain to finish.
	endedEarlier bool
	inputEnded   atomic.Bool

	shipAlarm alarm
	shipDue   bool
	// credit is nudged when a lane that the task is parked on has room again.
	credit chan struct{}
	parked atomic.Bool
	// turns is odd while the actor handles a message.
	turns atomic.Uint64

	counters driver.Counters
	// latency is of a bolt's calls or a spout's trees, and sent counts the tuples on each output edge.
	latency             driver.Histogram
	sent                []atomic.Uint64
	busy, blocked, full stopwatch
	restarts            atomic.Uint64
	pending             atomic.Int64

	seat  Seat
	lanes []*lane

	// generation is nil without checkpoints. With them, the coordinator says when the task may open, and when it is live.
	generation               atomic.Pointer[generation]
	mayOpen, live, capturing bool
	// shortUntil ends the period of short queues after a rollback for congestion.
	shortUntil time.Duration
	// published is set once the output and the dead letters of the last commit are out.
	published *atomic.Bool
	// heldBack says that the task's outage is one of the store or of publishing, which ends with the next commit.
	heldBack atomic.Bool
}

type phase uint8

const (
	opening phase = iota
	open
	crashed
	// waiting is for the order to restore.
	waiting
	ended
)

// role is what differs between spouts and bolts.
type role interface {
	// connect makes the SDK's half, once every task has a mailbox.
	connect()
	opened()
	// receive handles a message, and reports whether it was one of the role's.
	receive(message any) bool
	// work runs until there is nothing to do or the mailbox interrupts.
	work()
	// abandon fails the trees that the instance touched, and stops its timers.
	abandon(why ledger.Failure) (onTuple, didWork bool)
	// join drops what is left of the last generation, and obey is the role's part in the other orders.
	join(generation uint64)
	obey(*wirepb.Order)
}

// crashRequest comes from a component's own goroutine or, with no instance, from a test.
type crashRequest struct {
	instance context.Context
	err      error
}

func newTask(w *Worker, c *driver.Component, id int, executor *mailbox.Executor) *task {
	t := &task{
		worker: w, component: c, id: id, executor: executor,
		credit: make(chan struct{}, 1), sent: make([]atomic.Uint64, len(c.Outputs)),
		mayOpen: !w.plan.Checkpointed, live: !w.plan.Checkpointed, cancel: func() {},
	}
	t.log = telemetry.WithTraces(w.log.With("component", c.Name, "task", id), &t.counters)
	t.mailbox = mailbox.New(func(p *mailbox.Panic) {
		t.beginTurn()
		t.crash(p)
		t.endTurn()
	})
	t.shipAlarm = newAlarm(t.mailbox, signalShip)
	t.seat.task = t
	return t
}

func (t *task) String() string { return fmt.Sprintf("component %q (task %d)", t.component.Name, t.id) }

func (t *task) beginTurn() {
	t.turns.Store((t.turns.Load() + 1) | 1)
	t.busy.set(true, t.worker.now())
}

func (t *task) endTurn() {
	t.turns.Add(1)
	t.busy.set(false, t.worker.now())
}

func (t *task) Receive(ctx actor.Context) {
	if t.seat.takeDelivery(ctx) {
		return
	}
	t.beginTurn()
	switch message := ctx.Message().(type) {
	case *actor.Started:
		t.self = ctx
		t.start()
	case *actor.Stopping:
		t.stop()
	case *actor.Restarting, *actor.Stopped:
	case orderMessage:
		if t.phase != ended {
			t.obey(message)
		}
	default:
		if t.phase == open {
			t.handle(ctx, message)
		}
	}
	t.endTurn()
}

func (t *task) handle(ctx actor.Context, message any) {
	switch m := message.(type) {
	case crashRequest:
		if m.instance == t.instance || m.instance == nil {
			t.crashOn(m.err, m.instance != nil)
		}
		return
	case mailbox.Signal:
		switch m {
		case signalWork:
			t.role.work()
			return
		case signalShip:
			t.shipDue = false
			t.sdk.Ship()
			return
		}
	}
	if !t.role.receive(message) {
		t.seat.pass(ctx)
	}
}

// shipSoon bounds how long output and acks wait in a task whose input never runs dry.
func (t *task) shipSoon() {
	if !t.shipDue {
		t.shipDue = true
		t.shipAlarm.set(t.component.Config.FlushInterval)
	}
}

// interrupted reports whether work should give way to other messages. If so, it will be resumed after them.
func (t *task) interrupted() bool {
	if !t.mailbox.Interrupt.Load() {
		return false
	}
	t.mailbox.Signal(signalWork)
	return true
}

func (t *task) start() {
	if t.phase == ended {
		return
	}
	if t.endedEarlier {
		t.stayEnded()
		return
	}
	if t.phase = waiting; !t.mayOpen {
		return
	}
	t.phase, t.shipDue = opening, false
	parent, g := t.worker.ctx, t.generation.Load()
	if g != nil && !t.outlivesRollbacks() {
		parent = g.ctx
	}
	t.instance, t.cancel = context.WithCancel(context.WithValue(parent, seatKey{}, &t.seat))
	if err := t.sdk.Open(t.instance); err != nil {
		t.crash(err)
		return
	}
	t.phase, t.openedAt = open, time.Now()
	t.role.opened()
	if !t.hasOpened {
		t.hasOpened = true
		t.worker.taskOpened()
	}
	if g != nil {
		t.tell(wirepb.Answer_OPENED)
	}
	t.mailbox.Signal(signalWork)
}

// end closes a task whose work is done, and tells the tasks downstream.
func (t *task) end() {
	t.close("the task ended")
	t.noteEnd()
	t.sdk.SendMark(driver.Mark{Kind: driver.MarkEnd})
	t.self.Stop(t.self.Self())
}

// stop handles being stopped from outside.
func (t *task) stop() {
	if t.phase != ended {
		t.worker.stop(fmt.Errorf("%s stopped its own actor; a bolt runs until its input ends", t))
		t.close("the topology was stopped")
	}
}

func (t *task) close(why string) {
	wasOpen := t.phase == open
	t.phase = ended
	t.cancel()
	t.shipAlarm.stop()
	t.blocked.set(false, t.worker.now())
	t.full.set(false, t.worker.now())
	if wasOpen {
		t.role.abandon(ledger.Failure{Cause: ledger.CauseTaskLost, Component: t.component.Name, Text: why})
		if err := guard(t.sdk.Close); err != nil {
			t.Defect(fmt.Errorf("as it closed: %w", err))
		}
	}
}
