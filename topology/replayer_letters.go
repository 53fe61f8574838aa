package topology

import (
	"fmt"
	"time"
)

// This file takes a source's records to the dead-letter store and back.

// fileLetter sends a dead letter that no bolt takes toward the store. Its record stays in flight until it is there.
func (r *replayer[T, P]) fileLetter(id uint64, why string) {
	p := r.queue.Record(id)
	if !r.letters.enabled {
		r.abandon(id, why)
		return
	}
	// In a pause, Next will not be called soon.
	if full := r.letters.add(id, *p.rare.letter, p.rare.route); full || !r.active && !r.draining {
		r.storeLetters()
	}
}

// storeLetters writes the letters that have gathered, acks the records of those that are stored,
// and reports whether that has settled any.
func (r *replayer[T, P]) storeLetters() bool {
	if w := r.letters.writer; w != nil {
		w.inputEnded.Store(r.exhausted)
	}
	return r.settleLetters(r.letters.store())
}

func (r *replayer[T, P]) settleLetters(outcomes []letterOutcome) bool {
	for _, outcome := range outcomes {
		for _, id := range outcome.ids {
			if outcome.err != nil {
				r.abandon(id, fmt.Sprintf("its dead letter cannot be stored: %v", outcome.err))
				continue
			}
			letter, place := r.queue.Record(id).rare.letter, letterPlace(r.task.host)
			r.task.host.Defect(fmt.Errorf("the record at %s is a dead letter in %s: %v", letter.Position, place, letter.Failure))
			r.Ack(id)
		}
	}
	return len(outcomes) > 0
}

// abandon drops a record without acking it, so that the source still has it.
func (r *replayer[T, P]) abandon(id uint64, why string) {
	rare := r.queue.Record(id).rare
	r.task.host.Defect(fmt.Errorf("the record at %s is not acked: it failed with %v, and %s", rare.letter.Position, rare.letter.Failure, why))
	r.queue.Remove(id)
	r.forgetTry(id)
	if rare.replay != nil {
		r.letters.settle(rare.replay, false)
	}
}

// attendToLetters stores letters that have waited long enough, and reports whether the source must not be read
// now, because a letter was emitted for replay or too many wait to be stored.
func (r *replayer[T, P]) attendToLetters() bool {
	if r.letters.overdue(time.Now()) {
		r.storeLetters()
	}
	r.settleLetters(r.letters.writer.outcomes())
	if !r.exhausted && r.letters.writer.unsettledBytes() >= r.task.host.Component().Config.MaxSpoutWaitingBytes {
		r.task.Warn("the source is not read until its dead letters can be stored", "place", letterPlace(r.task.host))
		return true
	}
	for !r.draining && r.queue.HasRoom() {
		letter, replay := r.letters.nextReplay()
		if replay == nil {
			break
		}
		record, err := r.letters.recordOf(letter)
		if err == nil {
			record = r.clock.prepare(record)
		}
		rare := &rareParts[T]{route: Route{Stream: letter.Stream, Task: letter.Task}, replay: replay}
		id := r.queue.Add(pendingRecord[T, P]{record: record, rare: rare})
		r.task.intake.Tally.Read++
		if err != nil {
			r.task.intake.Tally.Failed++
			r.giveUp(id, malformedLetter[T](letter.Raw+string(letter.Record), err))
			continue
		}
		r.flushed = false
		r.task.host.Counters().Replayed.Add(1)
		routed[T](r.task, rare.route).EmitTracked(record, id)
		return true
	}
	return false
}
