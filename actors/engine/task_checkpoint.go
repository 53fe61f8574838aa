package engine

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
	"github.com/gale-stream/gale/topology/statedisk"
)

// This file handles the coordinator's orders, for both spouts and bolts.

func (t *task) handleOrder(o orderMessage) {
	if o.Kind == wirepb.Order_HALT {
		t.halt(o.generation)
		return
	}
	if o.Kind == wirepb.Order_COMMIT {
		t.sdk.CommitCounts()
	}

	// Orders of a generation that has ended are ignored. The exception is a commit for a spout, which would otherwise
	// treat the committed records as uncommitted in the rollback.
	isSpoutCommit := o.Kind == wirepb.Order_COMMIT && t.component.NewSpout != nil
	switch {
	case o.generation.ctx.Err() != nil && !isSpoutCommit:
	case o.Kind == wirepb.Order_STOP:
		t.close("the task ended")
		t.self.Stop(t.self.Self())
	case o.Kind == wirepb.Order_RESTORE:
		t.restore(o.Order)
	case t.phase == open:
		t.live = t.live || o.Kind == wirepb.Order_RUN
		t.role.handleOrder(o.Order)
		if o.Kind == wirepb.Order_COMMIT {
			t.commit(o.generation)
		}
		t.mailbox.Wake(wakeWork)
	}
}

// restore points the SDK at the order's manifest, and opens a new instance unless the old one survived the rollback.
func (t *task) restore(o *wirepb.Order) {
	checkpoints := &t.worker.checkpoints
	t.sdk.Restore(o.Manifest, restoreStore{checkpoints.store.WithRetry(t.PauseSpouts), checkpoints})
	if o.ShortQueuesMillis > 0 {
		t.shortQueuesUntil = t.worker.now() + time.Duration(o.ShortQueuesMillis)*time.Millisecond
		for _, l := range t.lanes {
			l.keepShort(t.shortQueuesUntil)
		}
	}

	t.mayOpen = true
	if t.phase == open {
		t.answerWith(wirepb.Answer_OPENED)
	} else {
		t.start()
	}
}

// commit publishes the task's output, then its dead letters, and then answers the coordinator.
func (t *task) commit(g *generation) {
	publishLetters := t.sdk.TakeDeadLetters()
	published := new(atomic.Bool)
	t.published = published
	done := func() {
		published.Store(true)
		if t.pausedSpouts.Swap(false) {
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
		t.worker.checkpoints.background.Go(func() {
			err := publishLetters(g.ctx)
			switch {
			case g.ctx.Err() != nil:
			case err != nil:
				t.worker.stop(fmt.Errorf("%s cannot continue: %w", t, err))
			default:
				done()
			}
		})
	})
}

// answerWith sends the coordinator an answer that has only a kind.
func (t *task) answerWith(kind wirepb.Answer_Kind) {
	t.answer(t.generation.Load(), &wirepb.Answer{Kind: kind})
}

// survivesRollbacks reports whether the task keeps its instance in a rollback, as a spout does that cannot read its
// input again.
func (t *task) survivesRollbacks() bool { return t.component.NewSpout != nil && !t.component.Rewinds }

// halt closes the instance, drops everything in flight, and joins the next generation.
func (t *task) halt(next *generation) {
	t.live, t.mayOpen, t.capturing = false, false, false
	replaced := t.phase == open && !t.survivesRollbacks()
	if replaced {
		t.phase = crashed
		t.cancel()
		t.role.abandon(*rolledBack)
		t.closeForRestart("in a rollback")
		t.actorHost.detach()
	}

	t.role.joinGeneration(next.number)
	for _, l := range t.lanes {
		l.joinGeneration(next.number)
	}
	t.generation.Store(next)
	t.answerWith(wirepb.Answer_HALTED)
	if replaced {
		escalate(t.self, crashReport{immediate: true})
	}
}

// rolledBack is the failure of the trees that were in flight during a rollback and did not cause it.
var rolledBack = &ledger.Failure{
	Cause:      ledger.CauseTaskLost,
	Text:       "the topology rolled back to its last checkpoint",
	Collateral: true,
}

// failedAnswer returns the answer that requests a rollback. The coordinator reads the failed component's name from
// the prefix of its text.
func failedAnswer(f *ledger.Failure) *wirepb.Answer {
	text := fmt.Sprintf("%s: %s", f.Cause, driver.Truncate(f.Text, maxFailureTextBytes))
	if f.Component != "" {
		text = fmt.Sprintf("in %s, %s", f.Component, text)
	}
	return &wirepb.Answer{Kind: wirepb.Answer_FAILED, Error: []byte(text), Permanent: f.Permanent || f.Final}
}

// freeze fixes the state that belongs to a checkpoint, and reports whether it succeeded. An error crashes the task.
func (t *task) freeze(checkpoint uint64) bool {
	defer t.recordPause(time.Now())
	if err := t.sdk.Freeze(checkpoint); err != nil {
		t.crash(err)
		return false
	}
	t.capturing = true
	return true
}

// captureSome encodes one slice of the frozen state. After the last slice it starts the write in the background.
func (t *task) captureSome(hadInput bool) {
	defer t.recordPause(time.Now())
	save, err := t.sdk.Capture()
	if err != nil {
		t.crash(err)
	}
	if save == nil {
		return
	}

	t.capturing = false
	t.recordStateUsage()
	g := t.generation.Load()
	t.worker.checkpoints.background.Go(func() {
		parts, err := save(g.ctx)
		switch {
		case g.ctx.Err() != nil:
		case err != nil:
			t.worker.stop(fmt.Errorf("%s cannot save its state: %w", t, err))
		default:
			t.recordStateSize(parts)
			t.answer(g, &wirepb.Answer{Kind: wirepb.Answer_SAVED, Parts: parts, HadInput: hadInput})
		}
	})
}

func (t *task) hasKeyedState() bool {
	return slices.ContainsFunc(t.component.State, func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_KEYED })
}

func (t *task) recordPause(began time.Time) {
	if t.hasKeyedState() {
		t.metric("gale_checkpoint_pause", driver.TimerMetric).Times.Add(time.Since(began), 1)
	}
}

func (t *task) recordStateUsage() {
	if t.hasKeyedState() {
		usage := t.sdk.StateUsage()
		t.metric("gale_state_memory_bytes", driver.GaugeMetric).Value.Store(float64(usage.MemoryBytes))
		t.metric("gale_state_cache_hits", driver.CounterMetric).Value.Add(float64(usage.CacheHits))
		t.metric("gale_state_cache_misses", driver.CounterMetric).Value.Add(float64(usage.CacheMisses))
	}
}

func (t *task) recordStateSize(parts []*wirepb.Part) {
	var keys, bytes, diskBytes uint64
	for _, p := range parts {
		if p.Kind == wirepb.Part_KEYED {
			keys += p.Shares[0].Keys
			for _, b := range p.Shares[0].Blobs {
				bytes += b.Size
				if statedisk.IsOnDisk(p.Shares[0]) {
					diskBytes += b.Size
				}
			}
		}
	}
	t.hasStateOnDisk.Store(diskBytes > 0)
	if t.hasKeyedState() {
		t.metric("gale_state_keys", driver.GaugeMetric).Value.Store(float64(keys))
		t.metric("gale_state_size_bytes", driver.GaugeMetric).Value.Store(float64(bytes))
		t.metric("gale_state_disk_bytes", driver.GaugeMetric).Value.Store(float64(diskBytes))
	}
}

// metric returns one of the engine's metrics, which are stored with the component's own. Their names begin with
// gale_, a prefix that the SDK refuses to components.
func (t *task) metric(name string, kind driver.MetricKind) *driver.Metric {
	m, ok := t.counters.Own.Load(name)
	if !ok {
		m, _ = t.counters.Own.LoadOrStore(name, &driver.Metric{Kind: kind})
	}
	return m.(*driver.Metric)
}

func (t *task) recordOutage(err error) {
	t.RecordIncident(driver.Incident{Cause: driver.CauseOutage, Error: err.Error()})
	t.Warn("the topology is held back by an outage, and will try again", "error", err)
}

// PauseSpouts implements driver.Host.
func (t *task) PauseSpouts(err error) {
	t.pausedSpouts.Store(true)
	t.counters.SetOutage(t.worker.plan.Redact(err.Error()))
	t.recordOutage(err)
	t.answerWith(wirepb.Answer_OUTAGE)
}

// RollBack implements driver.Host.
func (t *task) RollBack(f *ledger.Failure) { t.answer(t.generation.Load(), failedAnswer(f)) }
