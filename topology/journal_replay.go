package topology

import (
	"fmt"
	"slices"
)

// This file emits the dead letters that are queued for replay, in a topology with checkpoints.
//
// A letter stays queued until the checkpoint that holds its effects is durable, so a crash can come between the two.
// That checkpoint therefore also holds the letter's id, and a task that restores it does not emit the letter again.

// replayLetter emits a letter that is queued for replay, if there is one.
func (j *journal[T, P]) replayLetter(out *SpoutEmitter[T]) bool {
	letter, replay := j.letters.nextReplay()
	for replay != nil && j.wasReplayed(replay) {
		j.letters.settle(replay, true)
		letter, replay = j.letters.nextReplay()
	}
	j.forgetRemoved()
	if replay == nil {
		return false
	}
	j.noteReplay(replay)
	rare := &rareParts[T]{route: Route{Stream: letter.Stream, Task: letter.Task}, replay: replay}
	record, err := j.letters.recordOf(letter)
	if err != nil {
		rare.letter = malformedLetter[T](letter.Raw+string(letter.Record), err)
	}
	var nowhere P
	j.task.host.Counters().Replayed.Add(1)
	j.add(record, nowhere, rare)
	j.emit(out, record, nowhere, rare)
	return true
}

const (
	replaysPart = "@replays"
	// replaysPerCheckpoint is how many letters are replayed before a checkpoint is asked for.
	replaysPerCheckpoint = 10_000
)

// replayProgress notes a letter that was emitted and may still be queued. File is its id, and Emitted is zero.
//
// Older checkpoints have notes of whole files instead: the id of the first letter, a plus sign and the number of
// letters, with how many of them were emitted.
type replayProgress struct {
	File    string
	Emitted int
}

// wasReplayed reports whether the checkpoint that this instance began from holds the effects of a letter.
func (j *journal[T, P]) wasReplayed(replay *replayedLetter) bool {
	q := &j.letters
	if q.restored == nil {
		q.restored = map[string]int{}
		for _, p := range slices.Concat(j.replays.Restored...) {
			if p.Emitted == 0 {
				q.restored[p.File]++ // a line that was copied by hand has the id of its original
			} else {
				q.restored[p.File] = max(q.restored[p.File], p.Emitted)
			}
		}
	}
	if q.restored[replay.id] > 0 {
		q.restored[replay.id]--
		return true
	}
	c := replay.claim
	return q.restored[fmt.Sprint(c.letters[0].ID, "+", len(c.letters))] >= c.next
}

func (j *journal[T, P]) noteReplay(replay *replayedLetter) {
	// Such a source emits its records again from memory after a rollback, so a note could get ahead of its emit.
	if !j.task.host.Component().Rewinds {
		return
	}
	if len(j.replays.Own) != 1 {
		j.replays.Own = [][]replayProgress{slices.Concat(j.replays.Own...)}
	}
	j.replays.Own[0] = append(j.replays.Own[0], replayProgress{File: replay.id})
	if len(j.replays.Own[0])%replaysPerCheckpoint == 0 {
		j.task.host.Hurry()
	}
}

// forgetRemoved drops the notes of letters that are known to have left the queue.
func (j *journal[T, P]) forgetRemoved() {
	removed, all := j.letters.takeRemoved()
	if len(removed) == 0 && !all {
		return
	}
	notes := slices.DeleteFunc(slices.Concat(j.replays.Own...), func(p replayProgress) bool {
		return p.Emitted == 0 && (all || removed[p.File])
	})
	j.replays.Own = nil
	if len(notes) > 0 {
		j.replays.Own = [][]replayProgress{notes}
	}
}
