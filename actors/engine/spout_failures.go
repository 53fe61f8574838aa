package engine

import (
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file decides when a spout in a topology with checkpoints asks for a rollback.

const (
	// After a record has been given up, a source reads on until the next barrier, or for at most gatherFor, so that
	// one rollback deals with many bad records. Then it waits up to drainFor to hear about those in flight.
	gatherFor, drainFor = time.Second, time.Second
	mostFailures        = 10_000
)

// failures is the trees that have failed since the last rollback. The spout hears of them in the next.
type failures struct {
	failed map[uint64]failedTree
	// report is what the coordinator will be told. The spout emits until stopAt, and tells it by reportAt.
	report           *wirepb.Answer
	stopAt, reportAt time.Duration
	reported         bool
	alarm            alarm
}

type failedTree struct {
	why  *ledger.Failure
	span trace.SpanContext
}

func (s *spout) noteFailure(id uint64, f *ledger.Failure, span trace.SpanContext) {
	u := s.uncommitted
	if s.generation.Load().ctx.Err() != nil { // it may have failed only because the rollback has begun
		return
	}
	if s.user.SetAside(id, f) {
		u.lettersDue = s.user.HasLetterStream()
		return
	}
	if u.report == nil {
		s.beginReport(f)
	}
	u.failed[id] = failedTree{f, span}
	needsNoWait := f.GivenUp || f.Permanent || f.Cause == ledger.CausePanic || f.Cause == ledger.CauseTaskLost
	u.report.Permanent = u.report.Permanent && needsNoWait
	switch {
	case !f.GivenUp || !s.component.IsSource: // only a source can leave out several bad records in one rollback
		u.stopAt, u.reportAt = 0, 0
	case len(u.failed) >= mostFailures:
		s.stopGathering()
	}
}

func (s *spout) beginReport(f *ledger.Failure) {
	u := s.uncommitted
	u.report, u.failed = failedAnswer(f), map[uint64]failedTree{}
	u.report.Permanent = true
	u.stopAt = s.worker.now() + gatherFor
	u.reportAt = u.stopAt + drainFor
	if s.capturing || u.barrier != nil {
		s.stopGathering()
	}
}

func (s *spout) stopGathering() {
	u, now := s.uncommitted, s.worker.now()
	u.stopAt, u.reportAt = min(u.stopAt, now), min(u.reportAt, now+drainFor)
}

// reportFailures comes when the spout can do no more for now.
func (s *spout) reportFailures() {
	u, now := s.uncommitted, s.worker.now()
	if u.report == nil || u.reported {
		return
	}
	switch {
	case now < u.stopAt && !s.finished:
		u.alarm.set(u.stopAt - now)
	case now < u.reportAt && s.trees.Active() > 0:
		u.alarm.set(u.reportAt - now)
	default:
		u.reported, u.stopAt = true, 0
		s.answer(s.generation.Load(), proto.CloneOf(u.report)) // later failures still change the report
	}
}
