package topology

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// spoutState is what the emitters of a spout task share.
type spoutState struct {
	// progressed says that Next dealt with a record, though it emitted nothing.
	progressed         bool
	watermarkDue, idle bool
	watermark, flushes int64
	sampler            sampler

	// reviewTime is set for a source with an event time, and behind for its next emit if that is late.
	reviewTime   func()
	believedTime func() int64
	behind       *int64
	// suspect says that the next emit must run alone in each bolt.
	suspect  bool
	register retry.Register

	// position is nil unless the instance saves its state outside checkpoints, and unacked also if it is a source.
	position     *positionSaver
	unacked      *unackedIDs
	checkpointed checkpointedPosition
}

func (s *spoutState) advance(watermark int64) {
	if watermark > s.watermark {
		s.watermark, s.watermarkDue = watermark, true
	}
}

func (c *taskCore) sendWatermark() {
	c.spout.watermarkDue = false
	c.host.Counters().Watermark.Store(c.spout.watermark)
	c.host.Counters().Idle.Store(c.spout.idle)
	c.intake.SendMark(driver.Mark{Kind: driver.MarkWatermark, Value: c.spout.watermark, Idle: c.spout.idle})
}

// markSuspect makes every bolt run the next emit's tree alone, so that a crash can be traced to it.
func (s *spoutState) markSuspect() {
	s.suspect = true
	s.sampler.alert()
}

func (s *spoutState) emitsPlainly() bool {
	if s.sampler.plain == 0 {
		return false
	}
	s.sampler.plain--
	return true
}

func (c *taskCore) sendFlush() {
	c.spout.flushes++
	c.intake.SendMark(driver.Mark{Kind: driver.MarkFlush, Origin: uint32(c.host.TaskID()), Value: c.spout.flushes})
}

// spoutTask drives a user's spout for the runtime.
type spoutTask[T any] struct {
	*taskCore
	newSpout func(*Task) Spout[T]
	// tallied is how many of a plain spout's emits have been counted as read.
	tallied uint64

	instance Spout[T]
	acks     acker[uint64]
	out      *SpoutEmitter[T]
}

// finishedSpout stands in for a spout in a run that only replays dead letters.
type finishedSpout[T any] struct{}

func (finishedSpout[T]) Next(*SpoutEmitter[T]) error { return ErrFinished }

// drainingSpout is a spout that is asked only for its retries.
type drainingSpout[T any] struct{ Spout[T] }

func (s drainingSpout[T]) Next(out *SpoutEmitter[T]) error {
	if d, ok := s.Spout.(drainer[T]); ok {
		return d.Drain(out)
	}
	return ErrFinished
}

func (s *spoutTask[T]) Open(ctx context.Context) error {
	task := s.newInstance(ctx)
	s.spout.sampler.init(task.Config(), task.Count())
	instance := s.newSpout(task)
	if err := s.loadSpoutState(task, instance); err != nil {
		return err
	}
	if task.Config().DeadLettersOnly && !s.host.Component().IsSource {
		instance = finishedSpout[T]{}
	}
	if err := callOpen(instance, task); err != nil {
		return err
	}
	s.instance, s.out = instance, Output[T]{}.OfSpout(task)
	s.acks, _ = instance.(acker[uint64])
	s.spout.position.start()
	return nil
}

func (s *spoutTask[T]) loadSpoutState(task *Task, instance Spout[T]) (err error) {
	if task.Checkpointed() {
		if err := task.inheritPosition(); err != nil {
			return err
		}
		return task.loadState(instance)
	}
	if r, ok := instance.(interface{ stateHolder() any }); ok {
		s.spout.position, err = task.loadPosition(r.stateHolder())
		return err
	}
	s.spout.position, err = task.loadPosition(instance)
	if s.spout.position != nil {
		s.spout.unacked = &unackedIDs{saver: s.spout.position, ids: map[uint64]unackedID{}}
	}
	return err
}

func (s *spoutTask[T]) Close() error {
	instance := s.instance
	s.instance, s.acks, s.spout.reviewTime = nil, nil, nil
	s.spout.position, s.spout.unacked = nil, nil
	s.handOverPosition()
	return callClose(instance)
}

func (s *spoutTask[T]) Next(draining bool, trees int, interrupt *atomic.Bool) (emitted bool, err error) {
	if p := s.spout.position; p != nil {
		defer func() { p.called(errors.Is(err, ErrFinished)) }()
	}
	spout, out, box := s.instance, s.out, s.intake.Outbox
	if draining {
		spout = drainingSpout[T]{spout}
	}
	s.spout.progressed = false
	box.BeginBurst(trees)
	defer box.EndBurst() // even after a panic, so that each tracked emit gets its answer
	for {
		before := box.Emitted()
		if err = spout.Next(out); box.Emitted() == before {
			return emitted || s.spout.progressed, err
		}
		if emitted = true; err != nil || box.BurstIsOver() || interrupt.Load() {
			return true, err
		}
	}
}

func (s *spoutTask[T]) Ack(id uint64) {
	s.spout.unacked.acked(id)
	if s.acks != nil {
		s.acks.Ack(id)
	}
}

func (s *spoutTask[T]) Fail(id uint64, f *ledger.Failure, span trace.SpanContext) {
	s.spout.sampler.noteFailure(id, span)
	s.spout.unacked.failed(id)
	switch hook := s.instance.(type) {
	case interface{ failTree(uint64, *ledger.Failure) }:
		hook.failTree(id, f)
	case failer:
		hook.Fail(id, failureOf(f))
	}
}

func (s *spoutTask[T]) SetActive(active bool) { callSetActive(s.instance, active) }

func (s *spoutTask[T]) SendFlush() { s.sendFlush() }

// Ship sends a watermark only now, so that one for each tuple does not break up the batches.
func (s *spoutTask[T]) Ship() {
	if emitted := s.intake.Emitted(); !s.host.Component().IsSource { // every emit of a plain spout is taken for a new record
		s.intake.Tally.Read += emitted - s.tallied
		s.tallied = emitted
	}
	s.intake.Ship()
	s.spout.position.review()
	s.spout.sampler.review()
	if s.spout.reviewTime != nil {
		s.spout.reviewTime()
	}
	if s.spout.watermarkDue {
		s.sendWatermark()
	}
}

func (s *spoutTask[T]) SendMark(m driver.Mark) {
	s.Ship()
	if m.Kind == driver.MarkWatermark && m.Value == math.MaxInt64 {
		s.host.Counters().Ended.Store(true)
		if s.spout.believedTime != nil {
			m.Believed = s.spout.believedTime()
		}
	}
	s.intake.SendMark(m)
}
