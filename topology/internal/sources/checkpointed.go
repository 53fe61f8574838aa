package sources

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/dlq"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/internal/spouttask"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/ledger"
)

// checkpointedSpout is the spout around a source in a topology with checkpoints. A record's id is its sequence number.
// The runtime acks the records in order, once a checkpoint that covers them is durable.
//
// After a rollback, a source that can rewind gets a new instance, which reads from the checkpoint's position. Any other
// source keeps its instance, and this spout emits the records since the checkpoint again from memory.
type checkpointedSpout[T, P any] struct {
	base[T, P]
	// stateOwner is the source. It has the state even in a run that does not open it.
	stateOwner any
	canRewind  bool
	// failed has the records that failed before a rollback. It outlives this instance.
	failed   *retry.FailureLog
	replayed replayedLetters
	// snapshotAcker is the source, if it can rewind and has that method. withheld has the argument of its next call.
	snapshotAcker hooks.SnapshotAcker[P]
	withheld      []P

	// These have the pending records by id. If the source can rewind, records has only those that may still fail.
	positions pagedLog[P]
	records   pagedLog[T]
	extras    map[uint64]*extras[T]
	// The records before firstUnacked are done. The last barrier came before the id barrier, and next is the id of
	// the record to emit next.
	firstUnacked, barrier, next uint64

	// awaitsRollback is set once a record has failed in a way that only a rollback mends.
	awaitsRollback bool
	// lettersToEmit has the ids of the records whose letters have yet to go on the dead-letter stream.
	lettersToEmit []uint64
	// awaitingPublish has the positions of committed records whose letters were unpublished at a rollback.
	awaitingPublish []P
	// copiesReachEffects caches driver.CopiesReachEffects by component.
	copiesReachEffects map[string]bool
}

// StateParts returns the source's parts and the spout's own.
func (s *checkpointedSpout[T, P]) StateParts() map[string]statebackend.Part {
	parts := hooks.StateParts(s.stateOwner)
	parts[replaysPart] = &s.replayed.part
	if s.watermarks != nil {
		parts[eventTimePart] = &s.watermarks.part
	}
	return parts
}

func (s *checkpointedSpout[T, P]) open() error {
	s.canRewind = s.task.Host.Component().Rewinds
	s.failed = &s.shared.FailedRecords
	if !s.canRewind { // a new instance may return other records, so the old ids mean nothing
		*s.failed = retry.FailureLog{}
	}
	s.extras = map[uint64]*extras[T]{}
	s.copiesReachEffects = map[string]bool{}

	first := s.failed.Committed
	s.firstUnacked, s.barrier, s.next = first, first, first
	s.positions = pagedLog[P]{first: first, end: first}
	s.records = pagedLog[T]{first: first, end: first}
	if err := s.openSource(); err != nil {
		return err
	}
	if s.canRewind && s.acker != nil {
		s.snapshotAcker, _ = s.source.Impl.(hooks.SnapshotAcker[P])
	}
	return nil
}

func (s *checkpointedSpout[T, P]) acksEachRecord() bool {
	return s.acker != nil && s.snapshotAcker == nil
}

func (s *checkpointedSpout[T, P]) Close() error {
	s.ackPublished()
	return s.closeSource()
}

func (s *checkpointedSpout[T, P]) Activate()   { s.setActive(true) }
func (s *checkpointedSpout[T, P]) Deactivate() { s.setActive(false) }

func (s *checkpointedSpout[T, P]) Drain(out *spouttask.Emitter[T]) error {
	s.beginDrain()
	return s.Next(out)
}

// CaughtUp asks the source, once the records that were rolled back have been emitted again.
func (s *checkpointedSpout[T, P]) CaughtUp() bool {
	hook, ok := s.source.Impl.(hooks.CatchUpper)
	return ok && s.next >= s.positions.end && hook.CaughtUp() && s.watermarks.releasesTable()
}

// Next handles at most one record: one that was rolled back, or else a replayed dead letter, or else a new one.
func (s *checkpointedSpout[T, P]) Next(out *spouttask.Emitter[T]) error {
	switch {
	case !s.failed.MayRead(s.next):
		s.task.Host.RequestCheckpoint()
		return driver.ErrIdle
	case s.next < s.positions.end:
		s.emit(out, s.records.at(s.next), s.positions.at(s.next), s.extras[s.next])
		return nil
	case s.lettersNeedAttention.Load() && !s.isDraining && s.emitReplay(out):
		return nil
	case s.inputEnded:
		return driver.ErrFinished
	}

	record, position, err := s.source.Impl.Read()
	s.watermarks.afterRead(err != nil && errors.Is(err, driver.ErrIdle))
	var extra *extras[T]
	if err != nil {
		malformed, isMalformed := errors.AsType[*MalformedError](err)
		if !isMalformed {
			s.inputEnded = errors.Is(err, driver.ErrFinished)
			return err
		}
		extra = &extras[T]{letter: dlq.MalformedLetter[T](malformed.Raw, malformed)}
	} else if s.source.Relay != nil {
		s.emitRelayed(out, record, position)
		return nil
	}
	s.add(record, position, extra)
	s.emit(out, record, position, extra)
	return nil
}

// add keeps a new record under the id s.next.
func (s *checkpointedSpout[T, P]) add(record T, position P, extra *extras[T]) {
	s.positions.add(position)
	s.records.add(record)
	if extra != nil {
		s.extras[s.next] = extra
	}
}

// emitRelayed emits a record where the relay routes it, and tells the relay which tasks received it.
func (s *checkpointedSpout[T, P]) emitRelayed(out *spouttask.Emitter[T], record T, position P) {
	extra := &extras[T]{route: s.source.Relay.Route(position)}
	routed := s.emitterFor(extra.route)
	receivers := routed.Output.Receivers(func() {
		if extra.route.Untracked {
			s.task.Intake.Counts.Read++
			routed.Emit(record)
			return
		}
		s.add(record, position, extra)
		s.emit(out, record, position, extra)
	})
	s.source.Relay.Emitted(position, receivers)
}

// emit sends the record with the id s.next, or its dead letter. Out is the default stream, and extra may be nil.
func (s *checkpointedSpout[T, P]) emit(out *spouttask.Emitter[T], record T, position P, extra *extras[T]) {
	id := s.next
	s.next++
	if (!s.failed.Empty() || extra != nil) && s.divertIfDead(id, record, extra) {
		return
	}

	if extra == nil || extra.replay == nil {
		record = s.beforeEmit(id, record, position)
	} else {
		record = s.watermarks.prepareReplay(record)
	}
	if extra == nil {
		out.EmitTracked(record, id)
	} else {
		routed := s.emitterFor(extra.route)
		routed.EmitTracked(record, id)
	}
}

// stableKey names a record in a way that survives a rollback.
func (s *checkpointedSpout[T, P]) stableKey(id uint64) string {
	if !s.canRewind {
		return strconv.FormatUint(id, 10)
	}
	if extra := s.extras[id]; extra != nil && extra.replay != nil {
		return "dead letter " + extra.replay.ID
	}
	return fmt.Sprint(s.positions.at(id))
}

// Ack is called for each record in order, once its checkpoint is durable.
func (s *checkpointedSpout[T, P]) Ack(id uint64) {
	switch {
	case id&letterTreeBit != 0:
		return
	case len(s.extras) > 0 && s.extras[id] != nil:
		s.ackWithExtras(id, s.extras[id])
	case s.acksEachRecord():
		s.acker.Ack(s.positions.at(id))
	}

	s.firstUnacked = id + 1
	if s.firstUnacked == s.barrier && s.snapshotAcker != nil {
		s.snapshotAcker.AckSnapshot(s.withheld)
		s.withheld = nil
	}
	if s.firstUnacked == s.barrier || (s.firstUnacked > s.barrier && s.firstUnacked%itemsPerPage == 0) {
		s.positions.dropBefore(s.firstUnacked)
		s.records.dropBefore(s.firstUnacked)
	}
}

// Release frees the records before id, whose trees are closed, if the source can read them again.
func (s *checkpointedSpout[T, P]) Release(id uint64) {
	if !s.canRewind {
		return
	}
	s.records.dropBefore(id)
	positionsAreNeeded := s.acksEachRecord() || len(s.extras) > 0 || s.awaitsRollback
	if !positionsAreNeeded {
		s.positions.dropBefore(id)
	}
}

// fail is called for every record since the last checkpoint, as the topology rolls back. It counts a try against those
// that may have caused the rollback.
func (s *checkpointedSpout[T, P]) fail(id uint64, f *ledger.Failure) {
	// The loss of a whole worker says nothing about the records of any one source.
	isWorkerLost := f.Cause == ledger.CauseTaskLost && f.Component == ""
	if f.Collateral || isWorkerLost {
		return
	}
	id &^= letterTreeBit
	maxTries := s.task.Config().MaxTries
	if extra := s.extras[id]; extra != nil && extra.letter != nil {
		s.failed.FailLetter(id, s.stableKey(id), f, maxTries)
	} else {
		s.failed.Fail(id, s.stableKey(id), f, maxTries)
	}
}

// RollBack goes back to the first record that no durable checkpoint covers.
func (s *checkpointedSpout[T, P]) RollBack() {
	s.task.Host.Counters().Replayed.Add(s.next - s.firstUnacked)
	// A record that became a dead letter without a rollback is tried again, because it may have failed only through the
	// effects of another record, which are now undone.
	for _, extra := range s.extras {
		if extra.skippedRollback != nil {
			extra.letter = nil
			extra.skippedRollback = nil
			extra.sentToStore = false
		}
	}
	s.failed.RollBack(s.next)
	s.letterWriter.Discard() // their records are emitted again
	s.lettersToEmit = nil
	s.next, s.barrier = s.firstUnacked, s.firstUnacked
	s.watermarks.rollBack()
}

// Snapshot is called at a barrier.
func (s *checkpointedSpout[T, P]) Snapshot() error {
	s.ackPublished()
	s.task.Intake.Counts.Read += s.next - s.barrier
	s.barrier = s.next
	s.watermarks.freeze()
	return hooks.Snapshot(s.source.Impl)
}

// Commit is called when the checkpoint of the last barrier is durable.
func (s *checkpointedSpout[T, P]) Commit() {
	s.failed.Commit(s.barrier)
	s.watermarks.commit()
	if hook, ok := s.source.Impl.(hooks.CommitListener); ok {
		hook.SnapshotCommitted()
	}
}
