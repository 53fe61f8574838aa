package driver

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/ledger"
)

// Task is the SDK's half of a task. The runtime never calls two methods at
// once. Any that runs the user's code may panic; the instance is then closed.
type Task interface {
	Checkpointer
	// Open makes and opens a new instance of the user's component. The context ends with that instance.
	Open(ctx context.Context) error
	// Close closes the instance and drops it.
	Close() error
	// Ship sends the buffered tuples and acks. It never waits for credit.
	Ship()
	// SendMark ships, then sends the mark to every task downstream.
	SendMark(Mark)
}

// Spout is a task that begins trees.
type Spout interface {
	Task
	// Next calls the spout, for new tuples or, when draining, for retries only. It calls again while the
	// spout emits, until that many trees are begun, a family or a batch is full, or interrupt is set.
	Next(draining bool, trees int, interrupt *atomic.Bool) (emitted bool, err error)
	Ack(id uint64)
	// Fail is also given the tree's span, which is zero if it was not traced.
	Fail(id uint64, f *ledger.Failure, span trace.SpanContext)
	SetActive(active bool)
	// SendFlush sends a flush mark.
	SendFlush()
	// SetAside reports whether the spout has made a dead letter of a failed tree, so that no rollback is needed.
	SetAside(id uint64, f *ledger.Failure) bool
	// Reconsider comes once every tree before the barrier is closed. It returns the failure
	// of a record that was set aside and has turned out to need a rollback after all, or nil.
	Reconsider() *ledger.Failure
	// HasLetterStream reports whether a bolt takes the spout's dead letters. If so, EmitLetters emits
	// those of the records that were set aside, which must come before the same barrier as their records.
	HasLetterStream() bool
	EmitLetters()
	// Release says that every tree with a lower id is closed, in a topology with checkpoints.
	Release(id uint64)
	// RollBack comes once every tree since the last checkpoint has had its Fail.
	RollBack()
}

// What Spout.Next returns when there is nothing to emit.
var (
	ErrIdle     = errors.New("the spout waits to be woken")
	ErrFinished = errors.New("the spout has finished")
)

// Bolt is a task that takes tuples.
type Bolt interface {
	Task
	// Execute runs tuples from the batch's cursor on. It returns when the batch is done or,
	// after at least one call, when interrupt is set, the bolt holds all that it may, or it is retrying.
	Execute(b *Batch, interrupt *atomic.Bool)
	// Retrying reports whether Retry must be called before Execute, any mark or a checkpoint.
	Retrying() bool
	// Retry does the next step of retrying the tuples that failed, and may run the user's code.
	Retry() RetryStep
	// Recover comes after a crash, once the instance's context has ended. It reports whether the next instance can take
	// over the state and try the tuples again. If not, Abandon follows. Requested says that the bolt called Crash.
	Recover(why ledger.Failure, requested bool) bool
	// Abandon fails the tuple in hand and those held. The instance's context must have ended.
	Abandon(inHand ledger.Failure) (hadTuple bool)
	// InHand describes the tuple whose call has not returned, if there is one.
	InHand() string
	// Ticks reports whether the open instance has a Tick method.
	Ticks() bool
	Tick() error
	Flush() error
	Watermark(Mark) error
	Finish() error
	// Full reports whether the bolt holds all that it may.
	Full() bool
	Holding() Holding
}

// AfterEachCall is an interrupt that is always set.
var AfterEachCall = func() *atomic.Bool {
	var set atomic.Bool
	set.Store(true)
	return &set
}()

// RetryStep is what a bolt that is retrying needs from the runtime. The zero step needs nothing.
type RetryStep struct {
	// Wait is how long until the next step, unless the bolt settles a tuple first.
	Wait time.Duration
	// Flush says that the bolt waits for the tuples that it holds, and Ran that it was given a tuple again.
	Flush, Ran bool
	// Restart says that the instance must be replaced by one that takes over its state.
	Restart bool
}

// Holding describes the tuples that a bolt holds.
type Holding struct {
	// Async says that other goroutines can settle them.
	Async bool
	// Untracked counts those in no tree, and Durable those that wait for durability.
	All, Untracked, Durable int
}

// Host is the runtime's half of a task. Unless noted, its methods are safe from any goroutine.
type Host interface {
	Plan() *Plan
	Component() *Component
	TaskID() int
	Logger() *slog.Logger
	Counters() *Counters
	Tracer() trace.Tracer
	// NoteIncident keeps a failure for people to look at.
	NoteIncident(Incident)

	// Lanes returns the ways to the tasks at the end of an edge, in task order.
	Lanes(*Edge) []Lane
	// SendReport takes over a report for one acker and returns an empty one.
	SendReport(shard int, r *ledger.Report) *ledger.Report
	// HasAcker reports whether a shard is in this worker. At least one is.
	HasAcker(shard int) bool
	// Track notes a new family, with its members' ids and sizes, and reports whether an acker should hear
	// of it. Family zero stands for trees that are not tracked and count as acked. Only a spout's goroutine calls it.
	Track(family uint64, ids []uint64, sizes []uint32) bool
	// TrackSpan has the span ended when a tree that has just been begun is done.
	TrackSpan(tree ledger.Trees, span trace.Span)
	// LeaveExecutor lets the executor run its other tasks until RejoinExecutor.
	// Only the task's own goroutine calls them.
	LeaveExecutor()
	RejoinExecutor()
	// WorksInBackground reports whether a bolt that has an async emitter can
	// settle what it holds without another call from the runtime.
	WorksInBackground() bool

	// Wake makes the runtime look at the task again: a spout has input, or a bolt holds less.
	Wake()
	// Crash restarts the task, or stops the topology if err is permanent,
	// unless the instance with this context has already ended.
	Crash(instance context.Context, err error)
	// Warn logs a failure, at a bounded rate.
	Warn(message string, args ...any)
	// Defect logs a fault that no replay will mend, and makes the run end with an error.
	Defect(err error)

	// Hurry asks for a checkpoint now, and from a bolt holds the spouts back until that is committed.
	// A spout calls it only on its own goroutine.
	Hurry()
	// HoldBack reports an outage, and stops the spouts until the next checkpoint is durable.
	HoldBack(err error)
	// RollBack rolls the topology back because of a tuple that is in no tree.
	RollBack(*ledger.Failure)
}

// Lane is the FIFO way from one task to another along one edge.
type Lane interface {
	// Credit returns how much may go into a new batch whose first tuple has the
	// given size. Zero tuples means that the sender must wait.
	Credit(firstBytes int) (tuples, bytes int)
	// AwaitCredit returns true once Credit would grant something, or false if ctx ends first.
	// During a long wait it calls meanwhile several times in each message timeout.
	AwaitCredit(ctx context.Context, firstBytes int, meanwhile func()) bool
	// Send takes over the batch.
	Send(*Batch)
	SendMark(Mark)
	// Local reports whether the receiver is in this process.
	Local() bool
	// Encoded reports whether batches must carry Encoded in place of Rows.
	Encoded() bool
}
