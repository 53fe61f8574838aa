package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// readsPerCall bounds one Next that meets nothing but malformed input.
const readsPerCall = 1024

// replayer is the spout around a source in a topology without checkpoints.
type replayer[T, P any] struct {
	sourceShell[T, P]

	queue retry.Queue[pendingRecord[T, P]]
	// handedBack has the records that a relay was asked to retry, by position.
	handedBack map[any]earlierTries
	// flushed says that bolts have been asked to settle what is in flight.
	flushed bool
}

type pendingRecord[T, P any] struct {
	record   T
	position P
	// rare is nil for a plain record until it fails.
	rare *rareParts[T]
	// round is what the task's positionSaver counts the record under.
	round uint8
}

// addRead keeps a record that the source has just returned, and gives it an id.
func (r *replayer[T, P]) addRead(record T, position P, rare *rareParts[T]) uint64 {
	return r.queue.Add(pendingRecord[T, P]{record, position, rare, r.task.spout.position.read()})
}

func (r *replayer[T, P]) stateHolder() any { return r.source }

func (r *replayer[T, P]) Open(task *Task) error {
	r.queue.Settings = &task.host.Component().Config
	for _, c := range task.host.Plan().Components {
		if c == task.host.Component() {
			r.queue.Task = r.queue.Tasks + task.Index()
		}
		if c.NewSpout != nil {
			r.queue.Tasks += c.Tasks
		}
	}
	return r.open(task)
}

func (r *replayer[T, P]) Close() error {
	r.storeLetters()
	return r.close()
}

func (r *replayer[T, P]) Activate() { r.setActive(true) }

func (r *replayer[T, P]) Deactivate() {
	r.storeLetters()
	r.setActive(false)
}

func (r *replayer[T, P]) Drain(out *SpoutEmitter[T]) error {
	r.beginDrain()
	return r.Next(out)
}

func (r *replayer[T, P]) Next(out *SpoutEmitter[T]) error {
	if r.letters.pending.Load() && r.attendToLetters() {
		return nil
	}
	for reads := 0; ; reads++ {
		if r.queue.Waiting() && r.emitRetry() {
			return nil
		}
		if r.exhausted || !r.queue.HasRoom() {
			return r.rest(out)
		}
		record, position, err := r.source.Read()
		if r.clock.noteRead(err != nil && errors.Is(err, ErrIdle)); err == nil {
			record = r.introduce(out, 0, record, position)
			if r.flushed = false; r.relay != nil {
				r.passOn(record, position)
			} else {
				r.task.intake.Tally.Read++
				out.EmitTracked(record, r.addRead(record, position, nil))
			}
			return nil
		}
		if bad, ok := errors.AsType[*malformed](err); ok {
			r.task.intake.Tally.Read++
			r.task.intake.Tally.Failed++
			var none T
			id := r.addRead(none, position, &rareParts[T]{})
			if r.giveUp(id, malformedLetter[T](bad.raw, bad)); reads < readsPerCall {
				continue
			}
			r.task.Wake()
		} else if r.exhausted = errors.Is(err, ErrFinished); !r.exhausted && !errors.Is(err, ErrIdle) {
			r.storeLetters()
			return err
		}
		return r.rest(out)
	}
}

// rest is the result of a Next that has nothing to emit.
func (r *replayer[T, P]) rest(out *SpoutEmitter[T]) error {
	if r.storeLetters() {
		r.task.Wake() // that may have made room
	}
	if r.queue.Isolating() && !r.flushed { // nothing more is coming until what is in flight has settled
		r.flushed = true
		out.Flush()
	}
	if at, ok := r.queue.NextDue(); ok {
		r.task.WakeAfter(time.Until(at))
	}
	if r.exhausted && !r.queue.Waiting() && (r.draining || !r.letters.replaying()) && !r.letters.storing() {
		return ErrFinished
	}
	return ErrIdle
}

func (r *replayer[T, P]) emitRetry() bool {
	for {
		id, ok := r.queue.Due(time.Now())
		if !ok {
			return false
		}
		r.flushed = false
		p := r.queue.Record(id)
		if r.queue.Attempts(id).Suspect() {
			r.task.spout.markSuspect()
		}
		if p.rare.letter != nil {
			r.emitLetter(p.rare.letter, id)
			return true
		}
		r.task.host.Counters().Replayed.Add(1)
		// A suspect must go alone, and a relay that is no longer read could not return the record.
		if r.relay == nil || r.exhausted || r.queue.Isolating() || p.rare.replay != nil {
			out := routed[T](r.task, p.rare.route)
			if r.traces != nil && p.rare.replay == nil {
				out.Continue(r.traces.TraceParent(p.position))
			}
			out.EmitTracked(p.record, id)
			return true
		}
		r.handBack(id)
	}
}

func (r *replayer[T, P]) Ack(id uint64) {
	p := r.queue.Record(id)
	position, rare, round := p.position, p.rare, p.round
	if r.queue.Remove(id); rare != nil {
		r.forgetTry(id)
	}
	if rare != nil && rare.replay != nil {
		r.letters.settle(rare.replay, true)
		return
	}
	r.task.spout.position.acked(round)
	if r.acks != nil {
		r.acks.Ack(position)
	}
}

func (r *replayer[T, P]) failTree(id uint64, f *ledger.Failure) {
	if r.task.ctx.Err() != nil { // the instance is ending, and its successor reads the record again
		return
	}
	p := r.queue.Record(id)
	if p.rare == nil {
		p.rare = &rareParts[T]{}
	}
	p.rare.failure = failureOf(f)
	verdict := r.queue.Fail(id, *f, r.sizeOf(p), time.Now())
	switch {
	case verdict == retry.TryAgain:
	case verdict == retry.Stop:
		r.task.Crash(Permanent(fmt.Errorf("an outage has lasted for %v: %v", r.queue.Settings.MaxOutage, p.rare.failure)))
	case p.rare.letter != nil:
		r.fileLetter(id, fmt.Sprintf("so did its dead letter (%v)", p.rare.failure))
	default:
		r.giveUp(id, &DeadLetter[T]{Record: p.record, Failure: p.rare.failure, Tries: r.queue.Attempts(id).Tries})
	}
}

// forgetTry keeps the next record that gets an id from being taken for a replay.
func (r *replayer[T, P]) forgetTry(id uint64) { delete(r.task.spout.sampler.failed, id) }

func (r *replayer[T, P]) sizeOf(p *pendingRecord[T, P]) int {
	if letter := p.rare.letter; letter != nil && letter.Raw != "" {
		return len(letter.Raw)
	}
	return r.sizer.Size(&p.record)
}

// giveUp makes a dead letter of a record in flight.
func (r *replayer[T, P]) giveUp(id uint64, letter *DeadLetter[T]) {
	p := r.queue.Record(id)
	p.rare.letter = letter
	p.rare.placeLetter(p.position)
	r.noteDeadLetter(id, p.position, p.rare)
	if r.dead.output.Subscribed() {
		r.queue.Restart(id, r.sizeOf(p), time.Now())
	} else {
		r.fileLetter(id, "nothing subscribes to topology.DeadLetters")
	}
}
