package topology

import "github.com/gale-stream/gale/topology/internal/kept"

// Source is a spout without the bookkeeping. The engine keeps each record until
// its tree is acked, emits it again with backoff when it fails, and after
// config.MaxTries makes it a dead letter.
//
// P is the source's own name for a record's position, such as an offset. A
// source may also have Open, Activate, Deactivate, Close, Config, State and Snapshot,
// as a [Spout] may, the methods of [Relay] and [Partitioned], and
//
//	Ack(position P)                   // the record or its dead letter was processed or stored; in any order
//	DeadLetter(position P, f Failure) // the record is given up; Ack follows once its dead letter is safe
//	Drain()                           // a drain begins: take no more input; Read is called until ErrFinished
//	Ends() bool                       // the input will come to an end; see EventTime.WaitForEnd
//	TraceParent(position P) (traceparent, tracestate string) // the W3C headers that the record came with
//
// A source that has state rewinds by it: Snapshot sets the position after the last record
// that Read returned, and Open goes on from there. The engine knows a poison record again
// by how fmt prints its position. For any other source, it keeps the records since the last checkpoint.
// On a cluster the position is saved without checkpoints too, once the records before it have been acked.
type Source[T, P any] interface {
	// Read returns the next record and must not block. With none it returns
	// [ErrIdle] or, at the end, [ErrFinished]. For input that is no record it returns
	// the position and [Malformed]. Any other error is logged and Read is called
	// again after a backoff, unless the error is [Permanent].
	Read() (record T, position P, err error)
}

// Malformed is the error of a Read that met input which can never be a record.
// The raw text becomes a dead letter, and reading goes on at once.
func Malformed(raw string, why error) error { return &malformed{raw, orUnexplained(why)} }

type malformed struct {
	raw string
	error
}

// DeadLetter is a record that its source has given up on.
type DeadLetter[T any] struct {
	Record T
	// Position is the record's position, as fmt prints it.
	Position string
	// Failure is that of the last try.
	Failure Failure
	Tries   int
	// Raw is the input, in place of Record, if the cause is [CauseMalformed].
	Raw string
}

// DeadLetterStream is the name of every source's dead-letter stream.
const DeadLetterStream = "dead-letters"

// AddSource adds a source. Each task, and each restart of one, gets a new instance from newSource.
func AddSource[T, P any, S Source[T, P]](b *Builder, name string, newSource func() S) *Component[T] {
	var c *Component[T]
	c = addSpout(b, name, func(task *Task) Spout[T] {
		source, clock := newSource(), newSourceClock[T, P](c.node)
		if task.Checkpointed() {
			return &journal[T, P]{sourceShell: sourceShell[T, P]{source: source, clock: clock}, holder: source}
		}
		return &replayer[T, P]{sourceShell: sourceShell[T, P]{source: source, clock: clock}}
	})
	c.node.isSource = true
	inspect(c.node, newSource, sourceHooks[P]())
	if c.node.listsState {
		c.node.addPart(replaysPart, &kept.List[[]replayProgress]{})
	}
	declare[DeadLetter[T]](c.node, DeadLetterStream)
	return c
}

// DeadLetters returns the dead-letter stream of a source. Dead letters are
// tracked, and the source hears Ack only once they are processed.
//
// If nothing subscribes, or the dead letter fails too, it is written to the dead-letter
// store and the run ends with an error. Without such a store the record is never acked.
func DeadLetters[T any](source *Component[T]) Stream[DeadLetter[T]] {
	return FindStream(source.node.builder, source.node.name, deadLetters[T]())
}

func deadLetters[T any]() Output[DeadLetter[T]] { return Output[DeadLetter[T]]{Name: DeadLetterStream} }

// Relay is a [Source] that passes on the tuples of a spout which runs elsewhere and
// does its own replaying. Its positions must be comparable.
type Relay[P any] interface {
	// Route says where the record goes that Read has just returned.
	Route(position P) Route
	// Emitted then gives the ids of the tasks that got it.
	Emitted(position P, receivers []int)
	// Retry is called, after the backoff, in place of emitting a failed record again.
	// If Read returns that position again, its tries go on from where they were.
	Retry(position P, f Failure)
}

// Route is where a [Relay] sends a record. The zero Route is the default stream.
type Route struct {
	// Stream must have been declared with [AddOutput].
	Stream string
	// Task is the receiver, on a stream with the direct grouping.
	Task int
	// Untracked records get no Ack, Retry or DeadLetter.
	Untracked bool
}
