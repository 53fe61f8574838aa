package topology

import (
	"context"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
)

// This file takes a journal's records to its dead letters.

// divert makes a dead letter of a record that is malformed or has been given up, and reports whether it did.
func (j *journal[T, P]) divert(id uint64, record T, rare *rareParts[T]) bool {
	found := j.inquest.Find(j.key(id))
	if found != nil && found.GivenUp {
		rare = j.rareOf(id)
		rare.letter = &DeadLetter[T]{Record: record, Failure: found.Failure, Tries: found.Tries}
	}
	if rare == nil || rare.letter == nil {
		return false
	}
	rare.placeLetter(j.positions.at(id))
	if rare.filed = !j.dead.output.Subscribed() || found != nil && found.LetterGivenUp; !rare.filed {
		j.dead.EmitTracked(*rare.letter, id)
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

func (j *journal[T, P]) file(id uint64, rare *rareParts[T]) {
	if !j.letters.enabled {
		return
	}
	if j.letters.add(id, *rare.letter, rare.route); j.letters.bytes >= letterBatchBytes {
		j.task.host.Hurry()
	}
}

// setAside files a record that has failed for good, and reports whether it could. That spares a rollback, which
// would repeat the output of its good neighbours, but leaves whatever the rest of its tree has done.
func (j *journal[T, P]) setAside(id uint64, f Failure) bool {
	if !j.setsAside || !f.Permanent || f.Cause != CauseError || followsState(j.task.host.Plan(), f.Component) {
		return false
	}
	rare := j.rareOf(id)
	rare.letter, rare.filed, rare.aside = &DeadLetter[T]{Record: j.records.at(id), Failure: f, Tries: 1}, true, true
	rare.placeLetter(j.positions.at(id))
	j.file(id, rare)
	return true
}

// followsState reports whether a bolt with state comes before a component. It would take a replayed letter for a repeat.
func followsState(plan *driver.Plan, component string) bool {
	after := map[*driver.Component]bool{}
	for grew := true; grew; {
		grew = false
		for _, e := range plan.Edges {
			if !after[e.To] && (after[e.From] || e.From.NewBolt != nil && len(e.From.State) > 0) {
				after[e.To], grew = true, true
			}
		}
	}
	return slices.ContainsFunc(plan.Components, func(c *driver.Component) bool { return c.Name == component && after[c] })
}

// takeLetters returns what stores the letters before the barrier, once all of their trees are settled.
// So those of a run that is rolled back are not stored twice.
func (j *journal[T, P]) takeLetters() func(context.Context) error {
	letters := j.letters.takeBefore(j.cut)
	if len(letters) == 0 {
		return func(context.Context) error { return nil }
	}
	files, task := j.letters.files, j.task
	return func(ctx context.Context) error {
		return persist(ctx, task.host, "storing dead letters", func() error {
			return files.Add(task.Component(), letters, task.Config().MaxDeadLetterBytes)
		})
	}
}

func (j *journal[T, P]) ackRare(id uint64, rare *rareParts[T]) {
	delete(j.rare, id)
	position, safe := j.positions.at(id), !rare.filed || j.letters.enabled
	if l := rare.letter; l != nil {
		j.noteDeadLetter(id, position, rare)
		if !safe {
			j.task.host.Defect(fmt.Errorf("the record at %s is left out: it failed with %v, and there is no dead-letter folder or bolt to take it", l.Position, l.Failure))
		} else if rare.filed {
			j.task.host.Defect(fmt.Errorf("the record at %s is a dead letter in %s: %v", l.Position, j.letters.files.Path(j.task.Component()), l.Failure))
		}
	}
	if rare.replay != nil {
		j.letters.settle(rare.replay, safe)
	} else if safe && j.acks != nil {
		j.acks.Ack(position)
	}
}
