package engine

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/actors/internal/pending"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// A spout that has nothing and does not ask to be woken is polled less and less often.
const (
	firstPollPause = time.Millisecond
	mostPollPause  = 100 * time.Millisecond
)

// longCall is how long a call to a spout may take before it is reported.
const longCall = 5 * time.Second

// spout is the role of a task that calls Next and hears from the ackers.
type spout struct {
	*task
	user  driver.Spout
	trees *pending.Trees
	// due has the ids of trees that are complete or are not tracked. The spout has had Ack for those before told.
	due   []uint64
	told  int
	dry   []*lane
	acked uint64
	// spans has those of the open trees that are traced.
	spans map[ledger.Trees]trace.Span

	mode             mode
	active, finished bool

	// view is the set of workers under which the open trees began, and cutOff says that it is not whole.
	view   uint64
	cutOff bool

	pause               alarm
	emptyPolls, errored int
	notBefore           time.Duration

	scan     alarm
	scanAt   time.Duration
	scanning bool

	// news says that trees were begun or came to rest since the last flush mark.
	news bool
	// quietScans counts the scans since an acker last answered.
	quietScans int
	watchdog   alarm

	// uncommitted is nil without checkpoints.
	uncommitted *uncommitted
}

func newSpout(t *task) *spout {
	c := t.component.Config
	s := &spout{
		task: t, spans: map[ledger.Trees]trace.Span{},
		trees: pending.New(pending.Limits{Timeout: c.MessageTimeout, Fixed: c.MaxSpoutPending, WaitingBytes: c.MaxSpoutWaitingBytes}),
		pause: newAlarm(t.mailbox, signalWork), scan: newAlarm(t.mailbox, signalScan),
	}
	s.watchdog = newFuncAlarm(func() {
		if t.turns.Load()%2 == 1 && !t.parked.Load() {
			t.Warn("the spout is blocked in a call, which holds up its output and acks; return topology.ErrIdle and call Wake instead")
		}
	})
	if t.role = s; t.worker.plan.Checkpointed {
		s.uncommitted = newUncommitted(t)
	}
	return s
}

func (s *spout) connect() {
	s.user = s.component.NewSpout(s)
	s.sdk = s.user
}

func (s *spout) opened() {
	s.active, s.finished, s.emptyPolls, s.errored, s.notBefore = false, false, 0, 0, 0
	s.inputEnded.Store(false)
	s.mailbox.Signal(signalMode)
}

func (s *spout) receive(message any) bool {
	switch m := message.(type) {
	case *outcomesMessage:
		s.hear(m)
	case ackerLost:
		s.failShard(m)
	default:
		switch message {
		case signalMode:
			s.changeMode()
		case signalScan:
			s.timeOut()
		default:
			return false
		}
	}
	s.mailbox.Signal(signalWork)
	return true
}

func (s *spout) changeMode() {
	if s.followView(); s.worker.unopened.Load() > 0 || s.view == 0 || !s.live {
		return
	}
	was := s.mode
	s.mode = mode(s.worker.wanted.Load())
	s.setActive(s.mode == emitting)
	if s.mode == draining && was != draining {
		if s.notBefore = 0; s.uncommitted == nil {
			s.announceEnd()
		}
	}
}

func (s *spout) setActive(active bool) {
	if s.active != active {
		s.active = active
		s.user.SetActive(active)
	}
}

func (s *spout) work() {
	defer s.publish()
	if s.blocked.running() {
		s.blocked.set(false, s.worker.now())
	}
	if s.uncommitted != nil {
		s.attendToCheckpoints()
	}
	if s.mayCall() {
		s.watchdog.set(longCall)
		s.shipSoon()
		for s.trees.Room() > 0 && (len(s.dry) == 0 || s.hasCredit()) && s.hasRoom() && s.next() {
			if s.interrupted() {
				return
			}
		}
	}
	if s.watchdog.stop(); s.phase != open {
		return
	}
	s.user.Ship()
	if s.mayCall() && (len(s.dry) > 0 || s.trees.Room() == 0) {
		s.blocked.set(true, s.worker.now())
	}
	if s.uncommitted != nil {
		s.reportFailures()
	}
	switch {
	case s.finished && s.trees.Open() == 0 && s.uncommitted == nil:
		s.end()
	case s.news && s.trees.Active() == 0 && s.waitsForBolts():
		s.flush()
	}
}

func (s *spout) mayCall() bool {
	ready := !s.cutOff && (s.active || s.mode == draining) && !s.finished && (s.uncommitted == nil || s.mayGoOn())
	return ready && (s.notBefore == 0 || s.worker.now() >= s.notBefore)
}

// hasCredit is checked before Next, so that a spout never parks and always hears its acks.
func (s *spout) hasCredit() bool {
	for last := len(s.dry) - 1; last >= 0; last-- {
		l := s.dry[last]
		if l.awaited.Store(true); l.exhausted() {
			return false
		}
		l.dry, s.dry = false, s.dry[:last]
	}
	return true
}

// next calls the spout for a burst of tuples, and reports whether to call it again straight away.
func (s *spout) next() bool {
	emitted, err := s.user.Next(s.mode == draining, s.trees.Room(), &s.mailbox.Interrupt)
	if emitted && s.uncommitted != nil {
		s.uncommitted.hadInput = true
	}
	acked := len(s.due) > 0
	s.ackDue()
	if s.errored > 0 && (emitted || err == nil || errors.Is(err, driver.ErrIdle) || errors.Is(err, driver.ErrFinished)) {
		s.counters.EndOutage()
	}
	if emitted {
		s.emptyPolls, s.errored, s.notBefore = 0, 0, 0
		if err == nil {
			return true
		}
	}
	switch settings := &s.component.Config; {
	case err == nil:
		s.errored = 0
		s.emptyPolls++
		s.pause.set(driver.Backoff(s.emptyPolls, firstPollPause, mostPollPause))
	case errors.Is(err, driver.ErrIdle):
		s.errored = 0
		return acked
	case errors.Is(err, driver.ErrFinished):
		if s.mode != draining {
			s.inputEnded.Store(true)
		}
		if s.finished = true; s.uncommitted != nil {
			s.exhaust()
		} else {
			s.announceEnd()
		}
	case driver.IsPermanent(err):
		s.crash(err)
	default:
		s.errored++
		delay := driver.RetryWait(s.errored, settings)
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%w (at the end of the input, return topology.ErrFinished)", err)
		}
		s.counters.NoteOutage(s.worker.plan.Redact(err.Error()))
		s.NoteIncident(driver.Incident{Cause: driver.CauseOutage, Error: err.Error()})
		s.Warn("the spout failed to read and will try again", "error", err, "after", delay)
		s.notBefore = s.worker.now() + delay
		s.pause.set(delay)
	}
	return false
}

// waitsForBolts reports whether the spout can do nothing until open trees close.
func (s *spout) waitsForBolts() bool {
	drains := s.uncommitted != nil && s.uncommitted.barrier != nil
	return s.finished || s.mode != emitting || s.trees.Room() == 0 || drains
}

// announceEnd tells the bolts that only retries follow, so that they let go of what they hold.
func (s *spout) announceEnd() {
	s.user.SendMark(driver.Mark{Kind: driver.MarkWatermark, Value: math.MaxInt64})
	s.flush()
}

func (s *spout) flush() {
	if s.trees.Open() > 0 {
		s.news = false
		s.user.SendFlush()
	}
}

func (s *spout) abandon(why ledger.Failure) (onTuple, didWork bool) {
	if s.phase == crashed && s.mode == draining && s.uncommitted == nil {
		s.Defect(fmt.Errorf("it crashed during the drain, so what it had open is not acked: %s", why.Text))
	}
	s.counters.EndOutage()
	s.pause.stop()
	s.watchdog.stop()
	s.scan.stop()
	s.scanning = false
	s.user.Ship()
	why.Cause = ledger.CauseTaskLost
	for len(s.due) > 0 {
		s.tellSafely(s.ackDue)
	}
	if s.uncommitted != nil {
		why.Blameless = true
		s.rollBack(&why)
	}
	for s.trees.Open() > 0 {
		s.tellSafely(func() { s.giveUp(&why, func(uint64) bool { return true }) })
	}
	s.tellSafely(func() { s.setActive(false) })
	s.publish()
	return false, false
}

// tellSafely guards each call by itself, so that one panic does not leave the other trees unanswered.
func (s *spout) tellSafely(call func()) {
	if err := guard(func() error { call(); return nil }); err != nil {
		s.Warn("the spout failed while its trees were being failed", "error", err)
	}
}
