package topology

import (
	"fmt"
	"slices"
)

// This file emits the dead letters that are queued for replay, in a topology with checkpoints.

// replayLetter emits a letter that is queued for replay, if there is one.
func (j *journal[T, P]) replayLetter(out *SpoutEmitter[T]) bool {
	letter, replay := j.letters.nextReplay()
	for replay != nil && !j.noteReplay(replay.claim) {
		j.letters.settle(replay, true)
		letter, replay = j.letters.nextReplay()
	}
	if replay == nil {
		return false
	}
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
	// replaysKept is far more than the files that can be half replayed at once.
	replaysKept = 32
)

// replayProgress is how far a file of letters has been replayed. The file goes only when all of it is, so a rollback finds it whole.
type replayProgress struct {
	File    string
	Emitted int
}

// noteReplay reports whether a file's latest letter is one that no checkpoint covers.
func (j *journal[T, P]) noteReplay(c *openClaim) bool {
	file := fmt.Sprint(c.Letters[0].ID, "+", len(c.Letters))
	for _, restored := range j.replays.Restored {
		if slices.ContainsFunc(restored, func(p replayProgress) bool { return p.File == file && p.Emitted >= c.next }) {
			return false
		}
	}
	own := slices.DeleteFunc(slices.Concat(j.replays.Own...), func(p replayProgress) bool { return p.File == file })
	j.replays.Own = [][]replayProgress{append(own[max(len(own)+1-replaysKept, 0):], replayProgress{file, c.next})}
	return true
}
