package topology

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/internal/retry"
)

// Source is a spout without the bookkeeping. The engine keeps each record until
// its tree is acked, emits it again with backoff when it fails, and after
// config.MaxTries sends it to the dead-letter stream.
//
// P is the source's own name for a record's position, such as an offset. A
// source may also have Open, Activate, Deactivate, Close and Config, as a [Spout]
// may, and
//
//	Ack(position P) // the record, or else its dead letter, was processed; in any order
type Source[T, P any] interface {
	// Read returns the next record and must not block. With none it returns
	// [ErrIdle] or, at the end, [ErrFinished]. Any other error is logged and Read
	// is called again after a backoff, unless the error is [Permanent].
	Read() (record T, position P, err error)
}

// DeadLetter is a record that its source has given up on.
type DeadLetter[T any] struct {
	Record T
	// Position is the record's position, as fmt prints it.
	Position string
	// Failure is that of the last try.
	Failure Failure
	Tries   int
}

// DeadLetterStream is the name of every source's dead-letter stream.
const DeadLetterStream = "dead-letters"

// AddSource adds a source. Each task, and each restart of one, gets a new instance from newSource.
func AddSource[T, P any, S Source[T, P]](b *Builder, name string, newSource func() S) *Component[T] {
	c := addSpout(b, name, func() Spout[T] { return &replayer[T, P]{source: newSource()} })
	inspect(c.node, newSource, sourceHooks[P]())
	declare[DeadLetter[T]](c.node, DeadLetterStream)
	return c
}

// DeadLetters returns the dead-letter stream of a source. Dead letters are
// tracked, and the source hears Ack only once they are processed. If nothing
// subscribes, the record is never acked and the run ends with an error.
func DeadLetters[T any](source *Component[T]) Stream[DeadLetter[T]] {
	return FindStream(source.node.builder, source.node.name, deadLetters[T]())
}

func deadLetters[T any]() Output[DeadLetter[T]] { return Output[DeadLetter[T]]{Name: DeadLetterStream} }

// replayer is the spout around a source.
type replayer[T, P any] struct {
	source Source[T, P]
	acks   acker[P]
	task   *Task
	dead   *SpoutEmitter[DeadLetter[T]]
	sizer  serialization.Sizer[T]

	book      retry.Book[pendingRecord[T, P]]
	exhausted bool
	// flushed says that bolts have been asked to settle what is in flight.
	flushed bool
}

type pendingRecord[T, P any] struct {
	record   T
	position P
	// letter is set once the record is given up.
	letter *DeadLetter[T]
}

func (r *replayer[T, P]) Open(task *Task) error {
	c := task.Config()
	r.task, r.dead, r.sizer = task, deadLetters[T]().OfSpout(task), serialization.NewSizer[T]()
	r.book.Policy = retry.Policy{
		MaxTries: c.MaxTries, Backoff: c.RetryBackoff, MaxBackoff: c.MaxRetryBackoff,
		MaxWaitingBytes: c.MaxSpoutWaitingBytes,
	}
	r.acks, _ = r.source.(acker[P])
	return callOpen(r.source, task)
}

func (r *replayer[T, P]) Close() error { return callClose(r.source) }
func (r *replayer[T, P]) Activate()    { callSetActive(r.source, true) }
func (r *replayer[T, P]) Deactivate()  { callSetActive(r.source, false) }

func (r *replayer[T, P]) Drain(out *SpoutEmitter[T]) error {
	r.exhausted = true
	return r.Next(out)
}

func (r *replayer[T, P]) Next(out *SpoutEmitter[T]) error {
	if r.book.Waiting() && r.emitRetry(out) {
		return nil
	}
	if !r.exhausted && r.book.HasRoom() {
		record, position, err := r.source.Read()
		if err == nil {
			r.flushed = false
			out.EmitTracked(record, r.book.Add(pendingRecord[T, P]{record: record, position: position}))
			return nil
		}
		if r.exhausted = errors.Is(err, ErrFinished); !r.exhausted && !errors.Is(err, ErrIdle) {
			return err
		}
	}
	if r.book.Sifting() && !r.flushed { // nothing more is coming until what is in flight has settled
		r.flushed = true
		out.Flush()
	}
	if at, ok := r.book.NextDue(); ok {
		r.task.WakeAfter(time.Until(at))
	}
	if r.exhausted && !r.book.Waiting() {
		return ErrFinished
	}
	return ErrIdle
}

func (r *replayer[T, P]) emitRetry(out *SpoutEmitter[T]) bool {
	id, ok := r.book.Due(time.Now())
	if !ok {
		return false
	}
	r.flushed = false
	if p := r.book.Record(id); p.letter != nil {
		r.dead.EmitTracked(*p.letter, id)
	} else {
		out.EmitTracked(p.record, id)
	}
	return true
}

func (r *replayer[T, P]) Ack(id uint64) {
	position := r.book.Record(id).position
	r.book.Remove(id)
	if r.acks != nil {
		r.acks.Ack(position)
	}
}

func (r *replayer[T, P]) Fail(id uint64, f Failure) {
	if r.task.ctx.Err() != nil { // the instance is ending, and its successor reads the record again
		return
	}
	p, now := r.book.Record(id), time.Now()
	size := r.sizer.Size(&p.record)
	tries, givenUp := r.book.Fail(id, blameFor(f), size, now)
	switch {
	case !givenUp:
	case p.letter != nil:
		r.abandon(id, fmt.Sprintf("%v, and so did its dead letter (%v)", p.letter.Failure, f))
	case !r.dead.output.Subscribed():
		r.abandon(id, fmt.Sprintf("%v, and nothing subscribes to topology.DeadLetters", f))
	default:
		p.letter = &DeadLetter[T]{p.record, fmt.Sprint(p.position), f, tries}
		r.book.Restart(id, size, now)
	}
}

// abandon drops a record without acking it, so that the source still has it.
func (r *replayer[T, P]) abandon(id uint64, why string) {
	r.task.host.Defect(fmt.Errorf("the record at %v is not acked: it failed with %s", r.book.Record(id).position, why))
	r.book.Remove(id)
}

func blameFor(f Failure) retry.Blame {
	switch {
	case f.Permanent:
		return retry.Hopeless
	case f.Cause != CauseTaskLost:
		return retry.Guilty
	case f.blameless:
		return retry.Blameless
	}
	return retry.Suspect
}
