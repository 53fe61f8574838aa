package topology

import (
	"fmt"

	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file takes a journal's records to its dead letters.

// letterTree is added to a record's id for the tree of its letter, if the record has had a tree of its own.
const letterTree = 1 << 63

// divert makes a dead letter of a record that is malformed or has been given up, and reports whether it did.
func (j *journal[T, P]) divert(id uint64, record T, rare *rareParts[T]) bool {
	found := j.register.Find(id, j.key(id))
	if found != nil && found.GivenUp {
		rare = j.rareOf(id)
		rare.letter = &DeadLetter[T]{Record: record, Failure: failureOf(&found.Failure), Tries: found.Tries}
	}
	if rare == nil || rare.letter == nil {
		if found != nil && found.Suspect() {
			j.task.spout.markSuspect()
		}
		return false
	}
	rare.placeLetter(j.positions.at(id))
	rare.filed = false
	j.task.intake.Tally.CountGivenUp(rare.letter.Failure.Cause == CauseLate)
	if j.hasLetterStream() && (found == nil || !found.LetterGivenUp) {
		if found != nil && found.LetterIsSuspect() {
			j.task.spout.markSuspect()
		}
		j.emitLetter(rare.letter, id)
		return true
	}
	j.file(id, rare)
	j.task.spout.progressed = true
	j.task.intake.TrackWithoutTree(id, len(rare.letter.Raw)+j.sizer.Size(&record))
	return true
}

// rareOf returns a record's rare parts, which it is given if it has none.
func (j *journal[T, P]) rareOf(id uint64) *rareParts[T] {
	if j.rare[id] == nil {
		j.rare[id] = &rareParts[T]{}
	}
	return j.rare[id]
}

// file sends a letter to the dead-letter store, by way of the next checkpoint.
func (j *journal[T, P]) file(id uint64, rare *rareParts[T]) {
	rare.filed = true
	if !keepsLetters(j.task.host) {
		return
	}
	if full := j.letters.add(id, *rare.letter, rare.route); full {
		j.task.host.Hurry()
	}
}

// setAside gives up a record or its letter without a rollback, if it has left no trace, and reports whether it did.
func (j *journal[T, P]) setAside(id uint64, f *ledger.Failure) bool {
	if !f.GivenUp || !f.NoEffects || j.hasCopiesWithEffects(f.Component) {
		return false
	}
	id &^= letterTree
	rare := j.rareOf(id)
	if rare.letter != nil {
		j.file(id, rare)
		return true
	}
	rare.letter, rare.aside = &DeadLetter[T]{Record: j.records.at(id), Failure: failureOf(f), Tries: f.Tries}, f
	rare.placeLetter(j.positions.at(id))
	if j.hasLetterStream() {
		j.lettersDue = append(j.lettersDue, id)
	} else {
		j.file(id, rare)
	}
	return true
}

func (j *journal[T, P]) hasCopiesWithEffects(component string) bool {
	reach, known := j.copiesReachEffects[component]
	if !known {
		reach = driver.CopiesReachEffects(j.task.host.Component(), component)
		j.copiesReachEffects[component] = reach
	}
	return reach
}

// reconsider looks for records that were set aside, but whose event time has moved the watermark in a way that shows.
// The next reading leaves those out.
func (j *journal[T, P]) reconsider() (failure *ledger.Failure) {
	if j.clock == nil {
		return nil
	}
	isAside := func(id uint64) bool { // a late record's time counts like any other
		return j.rare[id] != nil && j.rare[id].aside != nil && Cause(j.rare[id].aside.Cause) != CauseLate
	}
	for _, latest := range j.clock.decisive {
		if !isAside(latest.First) || !isAside(latest.Last) {
			continue
		}
		for _, id := range []uint64{latest.First, latest.Last} {
			failure = j.rare[id].aside
			j.register.GiveUp(j.key(id), failure)
		}
	}
	return failure
}

func (j *journal[T, P]) hasLetterStream() bool { return j.dead.output.Subscribed() }

func (j *journal[T, P]) emitLetters() {
	for _, id := range j.lettersDue {
		j.emitLetter(j.rare[id].letter, id|letterTree)
	}
	j.lettersDue = j.lettersDue[:0]
}

func (j *journal[T, P]) takeLetters() []deadletter.Letter { return j.letters.takeBefore(j.cut) }

func (j *journal[T, P]) ackRare(id uint64, rare *rareParts[T]) {
	delete(j.rare, id)
	host := j.task.host
	position, safe := j.positions.at(id), !rare.filed || keepsLetters(host)
	if l := rare.letter; l != nil {
		j.noteDeadLetter(id, position, rare)
		if !safe {
			host.Defect(fmt.Errorf("the record at %s is left out: it failed with %v, "+
				"and there is no dead-letter folder or bolt to take it", l.Position, l.Failure))
		} else if rare.filed {
			host.Defect(fmt.Errorf("the record at %s is a dead letter in %s: %v", l.Position, letterPlace(host), l.Failure))
		}
	}
	switch {
	case rare.replay != nil:
		j.letters.settle(rare.replay, safe)
	case !safe || j.acks == nil:
	case rare.filed && j.task.state.letters.unpublished.Load():
		j.unacked = append(j.unacked, position)
	default:
		j.acks.Ack(position)
	}
}

// ackPublished tells the source of the records that waited for their letters to be published.
func (j *journal[T, P]) ackPublished() {
	for len(j.unacked) > 0 && !j.task.state.letters.unpublished.Load() {
		position := j.unacked[0]
		j.unacked = j.unacked[1:]
		j.acks.Ack(position)
	}
}
