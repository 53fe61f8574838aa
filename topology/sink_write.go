package topology

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/retry"
)

// This file takes one batch of a sink through its tries.

// write settles every record of the batch, which it leaves empty, or returns why the task cannot go on.
func (s *batcher[T, Out]) write(batch *sinkBatch[T]) error {
	ctx, policy := s.task.ctx, &s.task.intake.Policy
	defer clear(batch.tries)
	for len(batch.records) > 0 {
		var attempts retry.Attempts
		var last, fatal error
		try := func() error {
			last, fatal = s.writeOnce(batch, &attempts)
			return last
		}
		verdict := policy.Run(ctx, &attempts, try, s.task.noteRetry)
		s.task.host.Counters().EndOutage()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case fatal != nil:
			return fatal
		case verdict == retry.Stop:
			return Permanent(fmt.Errorf("writes have failed for %v: %w", s.settings.MaxOutage, last))
		}
	}
	return nil
}

// writeOnce returns the error that paces the next try, or else one that ends the task.
func (s *batcher[T, Out]) writeOnce(batch *sinkBatch[T], attempts *retry.Attempts) (again, fatal error) {
	before := len(batch.records)
	if before == 0 {
		return nil, nil
	}
	err := s.call(batch)
	byRecord, partial := errors.AsType[RecordErrors](err)
	switch {
	case s.task.ctx.Err() != nil:
		return nil, s.task.ctx.Err()
	case err == nil, partial:
	case driver.IsPermanent(err):
		return nil, err
	case driver.IsOutage(err):
		return err, nil
	default:
		return Outage(err), nil
	}
	for i := range byRecord {
		if i < 0 || i >= before {
			return nil, Permanent(fmt.Errorf("the sink reported an error for record %d of %d", i, before))
		}
	}
	again = s.settle(batch, byRecord)
	if len(batch.records) < before { // a server that takes some is only busy
		attempts.EndOutage()
	}
	return again, nil
}

// settle acks or fails what it can, and leaves in the batch what is to be tried again.
// It returns the first error that used a try, or else the first outage.
func (s *batcher[T, Out]) settle(batch *sinkBatch[T], errs RecordErrors) error {
	policy := &s.task.intake.Policy
	if len(errs) == 0 {
		s.ack(batch.anchors...)
		batch.keep(0, 0)
		return nil
	}
	var usedTry, outage error
	again := 0
	for i, anchor := range batch.anchors {
		err := errs[i]
		switch {
		case err == nil:
			s.ack(anchor)
			continue
		case driver.IsOutage(err):
			outage = cmp.Or(outage, err)
		case driver.IsPermanent(err):
			s.giveUp(anchor, err, batch.countTry(anchor))
			continue
		default:
			usedTry = cmp.Or(usedTry, err)
			if tries := batch.countTry(anchor); tries >= policy.Settings.MaxTries {
				s.giveUp(anchor, err, tries)
				continue
			}
		}
		s.out.use(func(in *flow.Intake) { in.Held.KeepPlace(anchor) })
		batch.records[again], batch.anchors[again] = batch.records[i], anchor
		again++
	}
	batch.keep(0, again)
	return cmp.Or(usedTry, outage)
}

func (b *sinkBatch[T]) countTry(anchor Anchor) (tries int) {
	if b.tries == nil {
		b.tries = map[Anchor]int{}
	}
	b.tries[anchor]++
	return b.tries[anchor]
}

func (s *batcher[T, Out]) ack(anchors ...Anchor) {
	s.task.intake.Policy.Succeeded()
	s.forgetTraces(anchors...)
	s.out.Ack(anchors...)
}

func (s *batcher[T, Out]) giveUp(anchor Anchor, err error, tries int) {
	s.forgetTraces(anchor)
	s.out.Fail(Permanent(&driver.ExhaustedError{Err: err, Tries: tries}), anchor)
}
