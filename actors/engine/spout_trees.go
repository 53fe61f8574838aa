package engine

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/actors/internal/pending"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file follows a spout's trees from their start to the one Ack or Fail that each gets.

func (s *spout) Track(family uint64, ids []uint64, sizes []uint32) bool {
	if s.phase != open { // emitted from the last calls of Fail; answering it could go on for ever
		return false
	}
	if s.uncommitted != nil && s.uncommitted.failing {
		s.Defect(errors.New("it emitted from Fail during a rollback, and that tuple gets no answer; emit only from Next"))
		return false
	}
	if s.uncommitted != nil && s.worker.plan.Ackers > 0 {
		s.remember(ids, sizes)
	} else if family == 0 {
		s.due, s.acked = append(s.due, ids...), s.acked+uint64(len(ids))
	}
	if family == 0 {
		return false
	}
	s.news = true
	s.trees.Add(family, ids, sizes)
	return true
}

func (s *spout) TrackSpan(tree ledger.Trees, span trace.Span) {
	if s.phase != open {
		span.End()
		return
	}
	s.spans[tree] = span
}

// endSpan returns the context of the span, which is zero if the tree has none.
func (s *spout) endSpan(tree ledger.Trees, f *ledger.Failure) trace.SpanContext {
	span := s.spans[tree]
	if span == nil {
		return trace.SpanContext{}
	}
	if delete(s.spans, tree); f != nil {
		driver.MarkFailed(span, f)
	}
	span.End()
	return span.SpanContext()
}

func (s *spout) SendReport(shard int, r *ledger.Report) *ledger.Report {
	now := s.worker.now()
	s.trees.Sent(r.Starts, now)
	if !s.scanning && s.phase == open {
		s.scanning, s.scanAt = true, now+s.trees.ScanEvery()
		s.scan.set(s.trees.ScanEvery())
	}
	return s.task.SendReport(shard, r)
}

// ackDue leaves what Ack emits for the next turn, or it could go on for ever.
func (s *spout) ackDue() {
	for end := len(s.due); s.told < end; {
		s.told++ // ahead of the call, which may panic
		s.user.Ack(s.due[s.told-1])
	}
	s.due, s.told = s.due[:copy(s.due, s.due[s.told:])], 0
}

func (s *spout) hear(m *outcomesMessage) {
	now := s.worker.now()
	for i := range m.outcomes {
		switch o := &m.outcomes[i]; o.State {
		case ledger.Acked:
			s.ack(o.Trees, now)
		case ledger.Failed:
			s.trees.Fail(o.Trees, now, func(id uint64, tree ledger.Trees) { s.fail(id, tree, o.Failure) })
		default:
			s.trees.Note(o.Trees, o.State, now)
			s.news = s.news || o.State == ledger.Held || o.State == ledger.Durable
		}
	}
	s.quietScans = 0
	outcomesPool.Put(m)
}

func (s *spout) ack(trees ledger.Trees, now time.Duration) {
	ids, born := s.trees.Ack(trees, now, s.due)
	if n := len(ids) - len(s.due); n > 0 {
		s.acked += uint64(n)
		s.latency.Add(now-born, n)
	}
	if len(s.spans) > 0 {
		for i := range trees.Each {
			s.endSpan(ledger.Trees{Family: trees.Family, Members: 1 << i}, nil)
		}
	}
	if s.due = ids; s.uncommitted != nil { // they wait for a checkpoint
		s.due = ids[:0]
	}
	s.ackDue()
}

func (s *spout) publish() {
	s.counters.Acked.Store(s.acked)
	s.pending.Store(int64(s.trees.Open()))
}

func (s *spout) fail(id uint64, tree ledger.Trees, f *ledger.Failure) {
	if f.Cause != ledger.CauseLate {
		s.counters.Failed(f.Cause).Add(1)
	}
	span := s.endSpan(tree, f)
	if f.Component == "" { // no task has reported it
		s.NoteIncident(driver.Incident{Cause: f.Cause, Error: f.Text, Span: span})
	}
	if s.uncommitted != nil {
		s.noteFailure(id, f, span)
		return
	}
	s.finished = false // it may want to retry
	s.user.Fail(id, f, span)
}

// timeOut judges by when the scan was due: if the spout was busy then, acks that came in time are still queued.
func (s *spout) timeOut() {
	if !s.scanning || s.scanAt > s.worker.now() { // left over from an earlier instance
		return
	}
	if s.cutOff {
		s.trees.Postpone(s.worker.now())
	}
	f := &ledger.Failure{Cause: ledger.CauseTimeout, Text: fmt.Sprintf("not acked within %v", s.component.Config.MessageTimeout)}
	var next time.Duration
	late := s.forget(func(each pending.Closed) { next = s.trees.Scan(s.scanAt, each) }, func(id uint64, tree ledger.Trees) { s.fail(id, tree, f) })
	if late > 0 {
		s.Warn("tuple trees timed out", "trees", late, "timeout", s.component.Config.MessageTimeout)
	}
	if s.quietScans++; s.quietScans > 1 && !s.cutOff && s.waitsForBolts() {
		s.flush()
		if s.quietScans%(2*checksPerTimeout) == 0 && s.trees.Active() == 0 {
			s.Warn("the spout waits for trees that a bolt has yet to commit; a bolt that calls AwaitDurable must ack in Flush", "trees", s.trees.Open())
		}
	}
	if s.scanning = s.trees.Open() > 0; s.scanning {
		now := s.worker.now()
		s.scanAt = max(next, now)
		s.scan.set(s.scanAt - now)
	}
}

// followView holds the spout still while a worker is out of reach: links lose
// nothing if the same process comes back, and a replay could not get through.
// If another process takes its place, every open tree may have lost a tuple.
func (s *spout) followView() {
	view := s.worker.view.Load()
	if s.cutOff {
		s.trees.Postpone(s.worker.now())
	}
	if s.cutOff = view == 0; !s.cutOff && view != s.view {
		s.view = view
		s.giveUp(&ledger.Failure{Cause: ledger.CauseTaskLost, Text: "a worker was lost"}, func(uint64) bool { return true })
	}
}

func (s *spout) failShard(lost ackerLost) {
	s.giveUp(lost.why, func(family uint64) bool { return ledger.Shard(family, s.worker.plan.Ackers) == lost.shard })
}

func (s *spout) giveUp(why *ledger.Failure, match func(family uint64) bool) {
	s.drop(match, func(id uint64, tree ledger.Trees) { s.fail(id, tree, why) })
}

// drop closes the trees of the families that match, here and at their ackers.
func (s *spout) drop(match func(family uint64) bool, closed pending.Closed) {
	s.user.Ship() // a tree must be started before it can be forgotten
	s.forget(func(each pending.Closed) { s.trees.Drop(match, each) }, closed)
}

// forget calls closed with each tree that closeTrees closes, and then tells their ackers, even if a call panics.
func (s *spout) forget(closeTrees func(pending.Closed), closed pending.Closed) int {
	var all []ledger.Trees
	defer func() { s.reportTrees(all, func(r *ledger.Report) *[]ledger.Trees { return &r.Forgets }) }()
	closeTrees(func(id uint64, tree ledger.Trees) {
		all = append(all, tree)
		closed(id, tree)
	})
	return len(all)
}

// reportTrees sends trees to their ackers, in the part of the report that list picks.
func (t *task) reportTrees(all []ledger.Trees, list func(*ledger.Report) *[]ledger.Trees) {
	reports := make([]ledger.Report, t.worker.plan.Ackers)
	for _, trees := range all {
		part := list(&reports[ledger.Shard(trees.Family, len(reports))])
		*part = append(*part, trees)
	}
	for shard := range reports {
		if reports[shard].Len() > 0 {
			t.SendReport(shard, &reports[shard])
		}
	}
}
