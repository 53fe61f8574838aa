package engine

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file is how a task, of either role, obeys the coordinator.

func (t *task) obey(o orderMessage) {
	if o.Kind == wirepb.Order_HALT {
		t.halt(o.generation)
		return
	}
	if o.Kind == wirepb.Order_COMMIT {
		t.sdk.CommitTally()
	}
	switch {
	// A spout must hear of a commit even if a rollback follows, or it would take those records for uncommitted.
	case o.generation.ctx.Err() != nil && (o.Kind != wirepb.Order_COMMIT || t.component.NewSpout == nil):
	case o.Kind == wirepb.Order_STOP:
		t.close("the task ended")
		t.self.Stop(t.self.Self())
	case o.Kind == wirepb.Order_RESTORE:
		t.sdk.Restore(o.Manifest, watchedStore{t.worker.rounds.store.Patient(t.HoldBack), &t.worker.rounds})
		if o.ShortQueuesMillis > 0 {
			t.shortUntil = t.worker.now() + time.Duration(o.ShortQueuesMillis)*time.Millisecond
			for _, l := range t.lanes {
				l.keepShort(t.shortUntil)
			}
		}
		if t.mayOpen = true; t.phase == open {
			t.tell(wirepb.Answer_OPENED)
		} else {
			t.start()
		}
	case t.phase == open:
		t.live = t.live || o.Kind == wirepb.Order_RUN
		t.role.obey(o.Order)
		if o.Kind == wirepb.Order_COMMIT {
			t.commit(o.generation)
		}
		t.mailbox.Signal(signalWork)
	}
}

// commit publishes the task's output, and then its dead letters.
func (t *task) commit(g *generation) {
	publishLetters, published := t.sdk.TakeLetters(), new(atomic.Bool)
	t.published = published
	done := func() {
		published.Store(true)
		if t.heldBack.Swap(false) {
			t.counters.EndOutage()
		}
		t.Wake()
		t.answer(g, &wirepb.Answer{Kind: wirepb.Answer_PUBLISHED})
	}
	if publishLetters == nil {
		t.sdk.Commit(done)
		return
	}
	t.sdk.Commit(func() {
		t.worker.rounds.background.Go(func() {
			err := publishLetters(g.ctx)
			switch {
			case g.ctx.Err() != nil:
			case err != nil:
				t.worker.stop(fmt.Errorf("%s cannot go on: %w", t, err))
			default:
				done()
			}
		})
	})
}

func (t *task) tell(kind wirepb.Answer_Kind) {
	t.answer(t.generation.Load(), &wirepb.Answer{Kind: kind})
}

// outlivesRollbacks is true of a spout that could not read its input again.
func (t *task) outlivesRollbacks() bool { return t.component.NewSpout != nil && !t.component.Rewinds }

func (t *task) halt(next *generation) {
	t.live, t.mayOpen, t.capturing = false, false, false
	replaced := t.phase == open && !t.outlivesRollbacks()
	if replaced {
		t.phase = crashed
		t.cancel()
		t.role.abandon(*rolledBack)
		t.closeForRestart("in a rollback")
		t.seat.vacate()
	}
	t.role.join(next.number)
	for _, l := range t.lanes {
		l.join(next.number)
	}
	t.generation.Store(next)
	if t.tell(wirepb.Answer_HALTED); replaced {
		escalate(t.self, crash{atOnce: true})
	}
}

// rolledBack is the failure of what was in flight, through no fault of its own.
var rolledBack = &ledger.Failure{Cause: ledger.CauseTaskLost, Text: "the topology rolled back to its last checkpoint", Blameless: true}

func failedAnswer(f *ledger.Failure) *wirepb.Answer {
	text := fmt.Sprintf("%s: %s", f.Cause, driver.Clip(f.Text, failureTextBytes))
	if f.Component != "" {
		text = fmt.Sprintf("in %s, %s", f.Component, text)
	}
	return &wirepb.Answer{Kind: wirepb.Answer_FAILED, Error: []byte(text), Permanent: f.Permanent || f.GivenUp}
}

// freeze reports whether the task is still open.
func (t *task) freeze(checkpoint uint64) bool {
	defer t.notePause(time.Now())
	if err := t.sdk.Freeze(checkpoint); err != nil {
		t.crash(err)
		return false
	}
	t.capturing = true
	return true
}

// captureSome does a slice of the capture, and after the last sets the writing off.
func (t *task) captureSome(hadInput bool) {
	defer t.notePause(time.Now())
	save, err := t.sdk.Capture()
	if err != nil {
		t.crash(err)
	}
	if save == nil {
		return
	}
	t.capturing = false
	g := t.generation.Load()
	t.worker.rounds.background.Go(func() {
		switch parts, err := save(g.ctx); {
		case g.ctx.Err() != nil:
		case err != nil:
			t.worker.stop(fmt.Errorf("%s cannot save its state: %w", t, err))
		default:
			t.noteSize(parts)
			t.answer(g, &wirepb.Answer{Kind: wirepb.Answer_SAVED, Parts: parts, HadInput: hadInput})
		}
	})
}

func (t *task) hasKeyedState() bool {
	return slices.ContainsFunc(t.component.State, func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_KEYED })
}

func (t *task) notePause(began time.Time) {
	if t.hasKeyedState() {
		t.metric("gale_checkpoint_pause", driver.TimerMetric).Times.Add(time.Since(began), 1)
	}
}

func (t *task) noteSize(parts []*wirepb.Part) {
	var keys, bytes uint64
	for _, p := range parts {
		if p.Kind == wirepb.Part_KEYED {
			keys += p.Shares[0].Keys
			for _, b := range p.Shares[0].Blobs {
				bytes += b.Size
			}
		}
	}
	if t.hasKeyedState() {
		t.metric("gale_state_keys", driver.GaugeMetric).Value.Store(float64(keys))
		t.metric("gale_state_size_bytes", driver.GaugeMetric).Value.Store(float64(bytes))
	}
}

// metric returns one of the engine's figures, which travel with the component's own.
// Its name begins with gale_, which the SDK refuses in theirs.
func (t *task) metric(name string, kind driver.MetricKind) *driver.Metric {
	m, ok := t.counters.Own.Load(name)
	if !ok {
		m, _ = t.counters.Own.LoadOrStore(name, &driver.Metric{Kind: kind})
	}
	return m.(*driver.Metric)
}

func (t *task) noteOutage(err error) {
	t.NoteIncident(driver.Incident{Cause: driver.CauseOutage, Error: err.Error()})
	t.Warn("the topology is held back by an outage, and will try again", "error", err)
}

func (t *task) HoldBack(err error) {
	t.heldBack.Store(true)
	t.counters.NoteOutage(t.worker.plan.Redact(err.Error()))
	t.noteOutage(err)
	t.tell(wirepb.Answer_OUTAGE)
}

func (t *task) RollBack(f *ledger.Failure) { t.answer(t.generation.Load(), failedAnswer(f)) }
