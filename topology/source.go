package topology

import (
	"reflect"

	"github.com/gale-stream/gale/topology/internal/dlq"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/sources"
	"github.com/gale-stream/gale/topology/internal/spouttask"
)

// Source is a spout for which the engine does the bookkeeping. The engine keeps each record until its tree is acked,
// emits it again with backoff if it fails, and after config.MaxTries makes it a dead letter. P is the source's own type
// for a record's position, such as an offset.
//
// A source may also have Config, Open, Close, Activate, Deactivate, State and Snapshot, as a [Spout] may, the methods
// of [Relay], [Partitioned] and [Requester], and any of the following.
//
//	Ack(position P)
//
// Ack is called once the record has been processed, or its dead letter has been processed or stored. Records are acked
// in any order.
//
//	AckSnapshot(except []P)
//
// AckSnapshot acks all the records between the last two Snapshots, apart from those at the given positions. If a source
// with State has it besides Ack, checkpoints call it in place of Ack, and the engine need not keep every position until
// the commit. Ack is still called for an excepted record, once its dead letter is safe.
//
//	DeadLetter(position P, f Failure)
//
// DeadLetter is called when the record becomes a dead letter. Ack follows once that letter is safe.
//
//	Drain()
//
// Drain is called when a drain begins. The source should take no more input, and Read is called until it returns
// [ErrFinished]. A source without this method is not read during a drain.
//
//	SnapshotCommitted()
//
// SnapshotCommitted is called when the checkpoint of the last Snapshot is durable, even if it has no records. The
// source may then let its server discard the input before that position. A call may also precede the first Snapshot.
//
//	Ends() bool
//
// Ends reports whether the input will come to an end. See the field WaitForEnd of [EventTime].
//
//	CaughtUp() bool
//
// CaughtUp reports whether Read has returned every record that the input held when this instance was opened. If the
// source feeds a table, the stream that is joined with the table waits until then. It is called between calls of Read,
// so the source must call [Task.Wake] if the answer changes while it is idle. Without this method, the stream waits
// for [ErrFinished].
//
//	TraceParent(position P) (traceparent, tracestate string)
//
// TraceParent returns the W3C headers that the record came with, so that its tree continues that trace.
//
// A source that has state can rewind: Snapshot sets the position after the last record that Read returned, and Open
// continues from there. After a rollback, the engine recognizes a poison record by how fmt prints its position. For a
// source without state, the engine keeps the records since the last checkpoint in memory.
//
// On a cluster, the position is saved without checkpoints too, once the records before it have been acked.
type Source[T, P any] interface {
	// Read returns the next record, and must not block. If there is none, it returns [ErrIdle], or at the end
	// [ErrFinished]. For input that cannot be parsed, it returns the position and [Malformed].
	//
	// Any other error is logged, and Read is called again after a backoff. A [Permanent] error stops the topology.
	Read() (record T, position P, err error)
}

// Malformed returns the error for a Read that has met input which can never be a record. The raw text becomes a dead
// letter, and reading continues at once.
func Malformed(raw string, why error) error {
	return &sources.MalformedError{Raw: raw, Cause: nonNilError(why)}
}

// AddSource adds a source. Each task, and each restart of one, gets a new instance from newSource.
func AddSource[T, P any, S Source[T, P]](b *Builder, name string, newSource func() S) *Component[T] {
	c := addComponent[T](b, name)
	c.node.IsSource = true
	setSpoutFactory(c.node, func(task *Task) spouttask.Spout[*spouttask.Emitter[T]] {
		source := adaptSource[T, P](newSource(), task)
		source.EventTime, _ = c.node.EventTime.(*sources.EventTime[T])
		return sources.NewSpout(task.instance, task.spout, source)
	})
	inspect(c.node, newSource, sourceHooks[P]())
	c.node.TakesResults = c.node.InstanceType != nil && c.node.InstanceType.Implements(reflect.TypeFor[Requester[P]]())
	if c.node.HasUserState {
		sources.AddReplaysPart(c.node)
	}
	graph.DeclareStream[DeadLetter[T]](c.node, DeadLetterStream)
	return c
}

// adaptSource binds those of a source's methods that take this package's types, and its dead-letter stream.
func adaptSource[T, P any](source Source[T, P], task *Task) sources.Source[T, P] {
	adapted := sources.Source[T, P]{Impl: source, Open: func() error { return hooks.Open(source, task) }}
	if relay, ok := source.(Relay[P]); ok {
		adapted.Relay = relayAdapter[P]{relay}
	}
	if hook, ok := source.(hooks.DeadLetterer[P, Failure]); ok {
		adapted.OnDeadLetter = func(position P, f dlq.Failure) { hook.DeadLetter(position, publicFailure(f)) }
	}
	if out := spouttask.NewEmitter[DeadLetter[T]](task.spout, DeadLetterStream); out.Output.Subscribed() {
		adapted.EmitDeadLetter = func(letter *dlq.Letter[T], id uint64) { out.EmitTracked(publicLetter(letter), id) }
	}
	return adapted
}

// DeadLetter is a record that has used its tries or failed permanently, or input that could not be parsed.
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

func publicLetter[T any](letter *dlq.Letter[T]) DeadLetter[T] {
	return DeadLetter[T]{
		Record:   letter.Record,
		Position: letter.Position,
		Failure:  publicFailure(letter.Failure),
		Tries:    letter.Tries,
		Raw:      letter.Raw,
	}
}

// DeadLetterStream is the name of every source's dead-letter stream.
const DeadLetterStream = "dead-letters"

// DeadLetters returns the dead-letter stream of a source. Dead letters are tracked, and the source's Ack is called only
// once they have been processed.
//
// If no bolt subscribes, or the dead letter fails too, it is written to the dead-letter store, and the run ends with an
// error. Without such a store the record is never acked.
func DeadLetters[T any](source *Component[T]) Stream[DeadLetter[T]] {
	node := source.node
	return Stream[DeadLetter[T]]{node.Graph.FindStream(node.Name, DeadLetterStream, reflect.TypeFor[DeadLetter[T]]())}
}

// Relay is a [Source] that passes on the tuples of a spout which runs elsewhere, such as in a subprocess, and does its
// own retrying. Its positions must be comparable.
type Relay[P any] interface {
	// Route is called after each Read that has returned a record, and says where the record goes.
	Route(position P) Route
	// Emitted is called next, with the ids of the tasks that received the record.
	Emitted(position P, receivers []int)
	// Retry is called after the backoff, in place of emitting a failed record again. If Read returns that position
	// again, the count of its tries continues.
	Retry(position P, f Failure)
}

// Route is where a [Relay] sends a record. The zero Route is the default stream.
type Route struct {
	// Stream must have been declared with [AddOutput].
	Stream string
	// Task is the receiver, on a stream with the direct grouping.
	Task int
	// Untracked is set for a record that gets no Ack, Retry or DeadLetter.
	Untracked bool
}

// relayAdapter converts between this package's types and those of package sources.
type relayAdapter[P any] struct{ Relay[P] }

func (r relayAdapter[P]) Route(position P) sources.Route {
	return sources.Route(r.Relay.Route(position))
}

func (r relayAdapter[P]) Retry(position P, f dlq.Failure) { r.Relay.Retry(position, publicFailure(f)) }
