package topology

import (
	"fmt"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// sourceShell is what the two spouts around a source, the replayer and the journal, have in common.
type sourceShell[T, P any] struct {
	source  Source[T, P]
	acks    acker[P]
	relay   Relay[P]
	traces  continuer[P]
	clock   *sourceClock[T, P]
	task    *Task
	dead    *SpoutEmitter[DeadLetter[T]]
	sizer   serialization.Sizer[T]
	letters letterKeeper[T]

	active, exhausted, draining bool
}

// rareParts is what only some of a source's records have.
type rareParts[T any] struct {
	route   Route
	failure Failure
	// letter is set once the record is given up, and filed says that a journal has sent it to the file.
	letter *DeadLetter[T]
	filed  bool
	// aside is the failure of a record that was given up without a rollback.
	aside *ledger.Failure
	// replay is set if the record came from the dead-letter file, and not from the source.
	replay *replayedLetter
}

// placeLetter says in the letter where its record came from, which for a replay is not the source's position.
func (r *rareParts[T]) placeLetter(position any) {
	if r.replay != nil {
		r.letter.Position = r.replay.position
	} else {
		r.letter.Position = fmt.Sprint(position)
	}
}

func malformedLetter[T any](raw string, why error) *DeadLetter[T] {
	return &DeadLetter[T]{Failure: Failure{Cause: CauseMalformed, Text: why.Error(), Permanent: true}, Raw: raw}
}

func (s *sourceShell[T, P]) open(task *Task) error {
	s.task, s.dead, s.sizer = task, deadLetters[T]().OfSpout(task), serialization.NewSizer[T]()
	if task.Config().DeadLettersOnly {
		s.source, s.exhausted = nil, true
	}
	s.acks, _ = s.source.(acker[P])
	s.relay, _ = s.source.(Relay[P])
	s.traces, _ = s.source.(continuer[P])
	if err := callOpen(s.source, task); err != nil {
		return err
	}
	s.clock.open(task, s.source)
	s.letters.open(task)
	return nil
}

func (s *sourceShell[T, P]) close() error {
	s.letters.close()
	return callClose(s.source)
}

func (s *sourceShell[T, P]) setActive(active bool) {
	s.active = active
	s.clock.pause()
	callSetActive(s.source, active)
}

func (s *sourceShell[T, P]) beginDrain() {
	if hook, ok := s.source.(sourceDrainer); !ok {
		s.exhausted = true
	} else if !s.draining {
		hook.Drain()
	}
	s.draining = true
}

// introduce tells the next emit what the source knows of its record, and returns the record to emit.
func (s *sourceShell[T, P]) introduce(out *SpoutEmitter[T], id uint64, record T, position P) T {
	if s.traces != nil {
		out.Continue(s.traces.TraceParent(position))
	}
	if s.clock != nil {
		return s.clock.observe(id, record, position)
	}
	return record
}

func (s *sourceShell[T, P]) emitLetter(letter *DeadLetter[T], id uint64) {
	s.task.intake.Tally.LettersEmitted++
	s.dead.EmitTracked(*letter, id)
}

// noteDeadLetter comes when no rollback can take the letter back.
func (s *sourceShell[T, P]) noteDeadLetter(id uint64, position P, rare *rareParts[T]) {
	l := rare.letter
	s.task.host.Counters().DeadLettered.Add(1)
	var letter driver.Tally
	letter.CountLetter(l.Failure.Cause == CauseLate)
	s.task.host.Counters().Tally.Add(&letter)
	if hook, ok := s.source.(deadLetterer[P]); ok && rare.replay == nil {
		hook.DeadLetter(position, l.Failure)
	}
	if l.Failure.Cause == CauseLate { // nothing has failed
		return
	}
	s.task.host.NoteIncident(driver.Incident{
		Cause: ledger.Cause(l.Failure.Cause), Error: l.Failure.Text, Position: l.Position, Culprit: l.Failure.Component,
		Span: s.task.spout.sampler.failed[id],
		Tuple: func() string {
			if l.Failure.Cause == CauseMalformed {
				return s.task.host.Plan().Redact(l.Raw)
			}
			return Output[T]{}.OfSpout(s.task).output.Describe(l.Record)
		},
	})
}
