package engine

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/actors/internal/inbox"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// bolt is the role of a task that runs batches.
type bolt struct {
	*task
	user    driver.Bolt
	inbox   inbox.Inbox
	backlog backlogWatch

	tick     alarm
	nextTick time.Time

	// running is the batch in hand and firstRow its cursor when it was taken up.
	running  *driver.Batch
	firstRow int
	didWork  bool
	meanCall time.Duration

	// These say that tuples have come since Flush was last called, and since a flush mark was last passed on.
	unflushed, unforwarded bool
	// flushes has the latest flush mark from each spout task.
	flushes map[uint32]int64

	// A Flush that failed is tried again, since nothing else may come to settle what the bolt holds.
	flushAgain  alarm
	flushOutage driver.OutageBackoff
	// retryDue ends the wait between two tries of a tuple.
	retryDue   alarm
	congestion congestionWatch
	// hurried says that the bolt has asked for a checkpoint since the last commit.
	hurried atomic.Bool

	ending    ending
	watermark int64
	// barrier is the one at which the bolt waits, if any.
	barrier      driver.Mark
	finishCalled bool
}

func newBolt(t *task) *bolt {
	b := &bolt{task: t, tick: newAlarm(t.mailbox, signalTick), flushes: map[uint32]int64{}, watermark: math.MinInt64}
	b.flushAgain = newAlarm(t.mailbox, signalFlush)
	b.retryDue = newAlarm(t.mailbox, signalWork)
	b.backlog.init(b)
	b.ending.patience = newAlarm(t.mailbox, signalWork)
	t.role = b
	return b
}

func (b *bolt) connect() {
	b.user = b.component.NewBolt(b)
	b.sdk = b.user
}

// Track and TrackSpan are for spouts; the SDK gives a bolt no way to call them.
func (b *bolt) Track(uint64, []uint64, []uint32) bool { panic("engine: a bolt cannot begin a tree") }
func (b *bolt) TrackSpan(ledger.Trees, trace.Span)    { panic("engine: a bolt cannot begin a tree") }

func (b *bolt) opened() {
	b.didWork, b.flushOutage = false, driver.OutageBackoff{}
	switch every := b.component.Config.TickEvery; {
	case !b.user.Ticks():
	case every > 0:
		if b.nextTick.IsZero() { // otherwise frequent restarts would put the tick off for ever
			b.nextTick = time.Now().Add(every)
		}
		b.tick.set(time.Until(b.nextTick))
	case b.seat.guest == nil && !b.hasOpened && b.id == b.component.FirstTask:
		b.Warn("the bolt has a Tick method that is never called; set config.TickEvery")
	}
}

// arrived is called by senders after each push to the inbox.
func (b *bolt) arrived() {
	b.backlog.watch()
	b.mailbox.Signal(signalWork)
}

// SendReport also shows that the bolt is alive, even during one long call.
func (b *bolt) SendReport(shard int, r *ledger.Report) *ledger.Report {
	b.backlog.reports.Add(1)
	return b.task.SendReport(shard, r)
}

func (b *bolt) receive(message any) bool {
	switch message {
	case signalTick:
		b.onTick()
	case signalFlush:
		b.flush()
	case signalStalled:
		b.onStall()
	default:
		return false
	}
	b.user.Ship()
	b.mailbox.Signal(signalWork)
	return true
}

// onStall follows a whole timeout in which the bolt was full and settled nothing.
// Unless they wait for durability, its tuples have timed out, and only a restart frees their places.
func (b *bolt) onStall() {
	const problem = "the bolt holds all the tuples it may and settles none"
	switch h := b.user.Holding(); {
	case !b.user.Full():
	case h.Durable+h.Untracked > 0:
		b.Warn(problem + ", so it is given no input")
	default:
		b.crash(errors.New(problem + "; every anchor needs an Ack or a Fail"))
	}
}

func (b *bolt) onTick() {
	if !b.live || time.Now().Before(b.nextTick) { // left over from an earlier instance
		return
	}
	every := b.component.Config.TickEvery
	b.nextTick = b.nextTick.Add(every)
	b.warnOf("Tick", b.user.Tick())
	if now := time.Now(); !b.nextTick.After(now) { // missed ticks are dropped
		b.nextTick = now.Add(every)
	}
	b.tick.set(time.Until(b.nextTick))
}

func (b *bolt) work() {
	for b.phase == open {
		b.watchCongestion()
		if b.user.Retrying() && !b.retry() {
			return
		}
		if b.barrier.Kind != 0 && !b.passBarrier() {
			b.user.Ship()
			b.wakeIfRetrying()
			return
		}
		if b.capturing {
			b.user.Ship()
			b.captureSome(false)
		}
		batch, mark := b.inbox.Next()
		switch {
		case b.phase != open:
		case mark.Kind != 0:
			b.onMark(mark)
		case batch == nil && b.capturing:
		case batch == nil || b.holdsTooMuch():
			b.user.Ship()
			b.windDown()
			b.wakeIfRetrying()
			return
		default:
			b.execute(batch)
			if b.user.Retrying() && !b.retry() { // an instance that must be replaced gets no other message first
				return
			}
		}
		if b.interrupted() {
			return
		}
	}
}

func (b *bolt) execute(batch *driver.Batch) {
	b.shipSoon()
	b.running, b.firstRow = batch, batch.Cursor
	b.unflushed, b.unforwarded = true, true
	b.runTimed(batch)
	b.running, b.didWork = nil, b.didWork || batch.Cursor > b.firstRow
	if batch.Done() {
		b.inbox.Finish()
	}
}

// holdsTooMuch reports whether input must wait, after asking the bolt to let go.
func (b *bolt) holdsTooMuch() bool {
	if b.unflushed && (b.user.Full() || b.holdsTooLong()) {
		b.flush()
	}
	full := b.user.Full()
	if !full && b.holdsTooLong() {
		return true
	}
	if b.backlog.setFull(full); full != b.full.running() {
		b.full.set(full, b.worker.now())
	}
	return full
}

func (b *bolt) flush() {
	b.unflushed = false
	err := b.user.Flush()
	if err == nil {
		if b.flushOutage.Failing() {
			b.counters.EndOutage()
		}
		b.flushOutage = driver.OutageBackoff{}
		b.flushAgain.stop()
		return
	}
	wait, ok := b.flushOutage.Next(&b.component.Config, 0)
	if driver.IsPermanent(err) || !ok {
		b.Crash(b.instance, &driver.PermanentError{Err: fmt.Errorf("in Flush: %w", err)})
		return
	}
	b.counters.NoteOutage(b.worker.plan.Redact("in Flush: " + err.Error()))
	b.NoteIncident(driver.Incident{Cause: driver.CauseOutage, Error: "in Flush: " + err.Error()})
	b.Warn("Flush failed and will be tried again", "error", err)
	b.flushAgain.set(wait)
}

func (b *bolt) onMark(m driver.Mark) {
	switch m.Kind {
	case driver.MarkFlush:
		// One flush reaches a task by many paths. A repeat matters only if tuples came in between.
		if m.Value <= b.flushes[m.Origin] && !b.unforwarded {
			return
		}
		b.flushes[m.Origin], b.unforwarded = max(m.Value, b.flushes[m.Origin]), false
		defer b.user.SendMark(m) // even if the hook panics
		b.flush()
	case driver.MarkWatermark:
		defer b.user.SendMark(m)
		if m.Value > b.watermark {
			b.watermark = m.Value
			b.warnOf("Watermark", b.user.Watermark(m))
		}
	case driver.MarkBarrier:
		b.barrier = m
		b.flush()
	case driver.MarkEnd:
		b.ending.step = inputEnded
	}
}

func (b *bolt) warnOf(hook string, err error) {
	if err != nil {
		b.Warn(hook+" failed", "error", err)
		b.NoteIncident(driver.Incident{Cause: ledger.CauseError, Error: "in " + hook + ": " + err.Error()})
	}
}

func (b *bolt) abandon(why ledger.Failure) (onTuple, didWork bool) {
	if b.phase == ended {
		b.backlog.alarm.stop()
	} else if b.ending.step == finished {
		b.Defect(fmt.Errorf("it crashed as it finished: %s", why.Text))
	}
	didWork = b.leaveInstance()
	return b.user.Abandon(why), didWork
}

// leaveInstance stops the timers of an instance that is ending, and reports whether that did any work.
func (b *bolt) leaveInstance() (didWork bool) {
	b.tick.stop()
	b.flushAgain.stop()
	b.retryDue.stop()
	b.ending.patience.stop()
	didWork = b.didWork || b.running != nil && b.running.Cursor > b.firstRow+1
	if b.running != nil {
		b.counters.Executed.Add(uint64(b.running.Cursor - b.firstRow))
	}
	b.running = nil
	return didWork
}
