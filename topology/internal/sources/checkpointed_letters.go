package sources

import (
	"fmt"

	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/dlq"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file makes dead letters of a checkpointedSpout's records. That happens in one of two ways. A record that has
// failed without any effect becomes a dead letter at once, in TryDeadLetter. Any other causes a rollback, and becomes a
// dead letter in divertIfDead when it is read again.

// letterTreeBit is set in the id of a dead letter's tree, if the record has already had a tree under its own id.
const letterTreeBit = 1 << 63

// divertIfDead makes a dead letter of a record that is about to be emitted, if it is malformed or has used its tries,
// and reports whether it did. A record that is suspected of crashing a task is marked to run alone.
func (s *checkpointedSpout[T, P]) divertIfDead(id uint64, record T, extra *extras[T]) bool {
	history := s.failed.Find(id, s.stableKey(id))
	if history != nil && history.IsDeadLetter {
		extra = s.ensureExtras(id)
		extra.letter = &dlq.Letter[T]{Record: record, Failure: dlq.FailureOf(&history.Failure), Tries: history.Tries}
	}
	if extra == nil || extra.letter == nil {
		if history != nil && history.IsPoisonCandidate() {
			s.shared.IsolateNext()
		}
		return false
	}

	extra.setLetter(extra.letter, s.positions.at(id))
	extra.sentToStore = false
	s.task.Intake.Counts.CountRejected(extra.letter.IsLate())
	if s.HasDeadLetterStream() && (history == nil || !history.LetterExhausted) {
		if history != nil && history.LetterIsPoisonCandidate() {
			s.shared.IsolateNext()
		}
		s.emitLetter(extra.letter, id)
		return true
	}

	s.sendToStore(id, extra)
	s.shared.MadeProgress = true
	s.task.Intake.TrackWithoutTree(id, len(extra.letter.Raw)+s.sizer.Size(&record))
	return true
}

func (s *checkpointedSpout[T, P]) ensureExtras(id uint64) *extras[T] {
	if s.extras[id] == nil {
		s.extras[id] = &extras[T]{}
	}
	return s.extras[id]
}

// sendToStore buffers a letter for the next checkpoint, from which it is published to the dead-letter store.
func (s *checkpointedSpout[T, P]) sendToStore(id uint64, extra *extras[T]) {
	extra.sentToStore = true
	if !s.task.DeadLetters.Enabled() {
		return
	}
	isFull := s.bufferLetter(id, extra)
	if isFull {
		s.task.Host.RequestCheckpoint()
	}
}

// TryDeadLetter handles a tree's final failure without a rollback, if the tree has had no effects, and reports whether
// it did. A failed record becomes a dead letter, and a failed dead letter goes to the store.
func (s *checkpointedSpout[T, P]) TryDeadLetter(id uint64, f *ledger.Failure) bool {
	if !f.Final || !f.NoEffects || s.hasCopiesWithEffects(f.Component) {
		s.awaitsRollback = true
		return false
	}
	id &^= letterTreeBit
	extra := s.ensureExtras(id)
	if extra.letter != nil {
		s.sendToStore(id, extra)
		return true
	}

	letter := &dlq.Letter[T]{Record: s.records.at(id), Failure: dlq.FailureOf(f), Tries: f.Tries}
	extra.setLetter(letter, s.positions.at(id))
	extra.skippedRollback = f
	if s.HasDeadLetterStream() {
		s.lettersToEmit = append(s.lettersToEmit, id)
	} else {
		s.sendToStore(id, extra)
	}
	return true
}

// hasCopiesWithEffects reports whether a record that failed in the component may also have reached another that has
// state or commits output.
func (s *checkpointedSpout[T, P]) hasCopiesWithEffects(component string) bool {
	result, known := s.copiesReachEffects[component]
	if !known {
		result = driver.CopiesReachEffects(s.task.Host.Component(), component)
		s.copiesReachEffects[component] = result
	}
	return result
}

// FailureNeedingRollback finds records that became dead letters without a rollback, but did have an effect: their event
// time moved the watermark in a way that can make other records late. It returns the failure of one, or nil. After the
// rollback they are not emitted, so their time does not count.
func (s *checkpointedSpout[T, P]) FailureNeedingRollback() (failure *ledger.Failure) {
	if s.watermarks == nil {
		return nil
	}
	hasFailed := func(id uint64) bool { // a late record has not failed, and its time counts like any other
		extra := s.extras[id]
		return extra != nil && extra.skippedRollback != nil && extra.skippedRollback.Cause != ledger.CauseLate
	}
	for _, records := range s.watermarks.decisive {
		if !hasFailed(records.First) || !hasFailed(records.Last) {
			continue
		}
		for _, id := range []uint64{records.First, records.Last} {
			failure = s.extras[id].skippedRollback
			s.failed.MarkDeadLetter(s.stableKey(id), failure)
		}
	}
	return failure
}

// EmitDeadLetters emits the letters that TryDeadLetter has made.
func (s *checkpointedSpout[T, P]) EmitDeadLetters() {
	for _, id := range s.lettersToEmit {
		s.emitLetter(s.extras[id].letter, id|letterTreeBit)
	}
	s.lettersToEmit = s.lettersToEmit[:0]
}

// TakeLetters returns the letters that belong to the checkpoint of the last barrier.
func (s *checkpointedSpout[T, P]) TakeLetters() []deadletter.Letter {
	return s.letterWriter.TakeBefore(s.barrier)
}

// ackWithExtras is Ack for a record that was routed, replayed or made a dead letter. The source's own Ack is withheld
// while the record's letter is not safe anywhere.
func (s *checkpointedSpout[T, P]) ackWithExtras(id uint64, extra *extras[T]) {
	delete(s.extras, id)
	position := s.positions.at(id)
	isLost := extra.sentToStore && !s.task.DeadLetters.Enabled()
	if letter := extra.letter; letter != nil {
		s.reportDeadLetter(id, position, extra)
		if isLost {
			s.task.Host.ReportDefect(fmt.Errorf("the record at %s is left out: it failed with %v, "+
				"and there is no dead-letter folder or bolt to take it", letter.Position, letter.Failure))
		} else if extra.sentToStore {
			s.reportStored(letter)
		}
	}

	switch {
	case extra.replay != nil:
		s.replayQueue.Finish(extra.replay, !isLost)
	case s.acker == nil:
	case isLost:
		s.withhold(position)
	case extra.sentToStore && s.shared.State.HasUnpublishedLetters():
		s.withhold(position)
		s.awaitingPublish = append(s.awaitingPublish, position)
	case s.acksEachRecord():
		s.acker.Ack(position)
	}
}

// withhold leaves a record out of the source's next AckSnapshot.
func (s *checkpointedSpout[T, P]) withhold(position P) {
	if s.snapshotAcker != nil {
		s.withheld = append(s.withheld, position)
	}
}

// ackPublished acks the records that have waited for their letters to be published.
func (s *checkpointedSpout[T, P]) ackPublished() {
	for len(s.awaitingPublish) > 0 && !s.shared.State.HasUnpublishedLetters() {
		position := s.awaitingPublish[0]
		s.awaitingPublish = s.awaitingPublish[1:]
		s.acker.Ack(position)
	}
}
