package driver

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/ledger"
)

// Task is the SDK's half of a task. The runtime never calls two methods at once. Any method that runs the user's code
// may panic, and the runtime then closes the instance.
type Task interface {
	// Open creates and opens a new instance of the user's component. The context ends with that instance.
	Open(ctx context.Context) error
	// Close closes the instance and drops it.
	Close() error
	// SendBuffered sends the buffered tuples and acks. It never waits for credit.
	SendBuffered()
	// SendSignal sends what is buffered, and then the signal to every task downstream.
	SendSignal(Signal)

	// The methods below are called only if the plan is checkpointed.

	// Restore starts a generation, and names the checkpoint that the next Open starts from.
	Restore(from *wirepb.Manifest, blobs Blobs)
	// Freeze fixes the task's state for a checkpoint.
	Freeze(checkpoint uint64) error
	// Capture encodes some of the frozen state, and returns a Save once all is encoded. Tuples may run between calls.
	Capture() (Save, error)
	// TakeDeadLetters is called before Commit. It returns a function that publishes the checkpoint's dead letters, or
	// nil if there are none.
	TakeDeadLetters() func(context.Context) error
	// Commit is called once the last checkpoint is durable. The task calls published, on any goroutine, once it has
	// published its output.
	Commit(published func())
	// CommitCounts is called for every commit, even if a rollback follows. A checkpoint that changed no state has no
	// manifest, so Restore cannot tell that it was committed.
	CommitCounts()
	// StateUsage is called after each capture.
	StateUsage() StateUsage
}

// Spout is a task that starts tuple trees.
type Spout interface {
	Task
	// Next asks the spout for new tuples or, when draining, for retries only. It repeats that while the spout emits,
	// until the given number of trees are started, a family or a batch is full, or interrupt is set.
	Next(draining bool, trees int, interrupt *atomic.Bool) (emitted bool, err error)
	Ack(id uint64)
	// Fail is also given the tree's span, which is zero if it was not traced.
	Fail(id uint64, f *ledger.Failure, span trace.SpanContext)
	// Result is called with each result of an open tree, and Complete when no tuple of the tree is left. With
	// checkpoints, that is before Ack. They are called only if the component has AwaitsResults.
	Result(id uint64, data []byte)
	Complete(id uint64)
	SetActive(active bool)
	// CaughtUp reports whether the spout has emitted all that its input held when it opened.
	CaughtUp() bool
	// SendFlush sends a flush signal.
	SendFlush()
	// TryDeadLetter turns a failed tree's record into a dead letter if that needs no rollback, and reports whether it
	// did.
	TryDeadLetter(id uint64, f *ledger.Failure) bool
	// FailureNeedingRollback is called once every tree before the barrier is closed. It returns the failure of a
	// record that TryDeadLetter accepted and that needs a rollback after all, or nil.
	FailureNeedingRollback() *ledger.Failure
	// HasDeadLetterStream reports whether a bolt subscribes to the spout's dead letters.
	HasDeadLetterStream() bool
	// EmitDeadLetters emits the dead letters from TryDeadLetter on that stream. They must precede the same barrier as
	// their records.
	EmitDeadLetters()
	// Release is called, in a topology with checkpoints, once every tree with a lower id is closed.
	Release(id uint64)
	// RollBack is called after Fail has been called for every tree since the last checkpoint.
	RollBack()
}

// Spout.Next returns these errors when there is nothing to emit.
var (
	ErrIdle     = errors.New("the spout waits to be woken")
	ErrFinished = errors.New("the spout has finished")
)

// Bolt is a task that receives tuples.
type Bolt interface {
	Task
	// Execute runs tuples from the batch's cursor on. It returns when the batch is done or, after at least one call,
	// when interrupt is set, the bolt is full, or it is retrying.
	Execute(b *Batch, interrupt *atomic.Bool)
	// Retrying reports whether Retry must be called before Execute, any signal or a checkpoint.
	Retrying() bool
	// Retry does the next step of retrying the tuples that failed. It may run the user's code.
	Retry() RetryStep
	// Recover is called after a crash, once the instance's context has ended. It reports whether the next instance can
	// take over the state and retry the tuples. If not, Abandon follows. requested is set if the bolt called Crash.
	Recover(why ledger.Failure, requested bool) bool
	// Abandon fails the current tuple with why, and the held ones as lost. It reports whether there was a current
	// tuple. The instance's context must have ended.
	Abandon(why ledger.Failure) (hadTuple bool)
	// CurrentTuple describes the tuple whose call has not returned, if there is one.
	CurrentTuple() string
	// Ticks reports whether the open instance has a Tick method.
	Ticks() bool
	Tick() error
	Flush() error
	// AdvanceEventTime takes a new watermark, and fires the timers that it reaches. Watermark then calls the bolt's
	// method of that name.
	AdvanceEventTime(Signal) error
	Watermark() error
	// NextTimer returns when to call FireTimers, in Unix nanoseconds. It is math.MaxInt64 if there is no need, and
	// math.MinInt64 if a timer has been set behind the watermark.
	NextTimer() int64
	// FireTimers fires the timers that are due, or all of them if the input has ended.
	FireTimers(inputEnded bool) error
	Finish() error
	// Full reports whether the bolt has reached its limit of held tuples or bytes.
	Full() bool
	Holding() HeldTuples
	// Holds reports whether the open instance holds the tuple of a topology.Anchor.
	Holds(anchor any) bool
	// StateChanges counts the changes to keyed state that have not been undone.
	StateChanges() uint64
	// Query reads the open instance's state, and never panics. Unlike the other methods, it may be called inside
	// [Host.AnswerQueries]. Only then can it return [ErrKeyInUse].
	Query(Query) (QueryResult, error)
}

// AfterEachCall is an interrupt that is always set, so that a task returns to the runtime after one call.
var AfterEachCall = func() *atomic.Bool {
	var set atomic.Bool
	set.Store(true)
	return &set
}()

// RetryStep is what a retrying bolt needs from the runtime. The zero value needs nothing.
type RetryStep struct {
	// Wait is the time until the next step, unless the bolt acks or fails a tuple first.
	Wait time.Duration
	// Flush asks for the bolt to be flushed, because the task waits for the tuples that it holds.
	Flush bool
	// Ran is set if the step has redelivered a tuple to the bolt.
	Ran bool
	// Restart asks for the instance to be replaced by one that takes over its state.
	Restart bool
}

// HeldTuples counts the tuples that a bolt holds.
type HeldTuples struct {
	// Async is set if other goroutines can ack or fail them.
	Async bool
	// Untracked counts those in no tree, and Durable those that wait for a commit.
	All, Untracked, Durable int
}

// Host is the runtime's half of a task. Unless noted, its methods are safe for concurrent use.
type Host interface {
	Plan() *Plan
	Component() *Component
	TaskID() int
	Logger() *slog.Logger
	Counters() *Counters
	Tracer() trace.Tracer
	// RecordIncident keeps a failure for the UI and the command line.
	RecordIncident(Incident)

	// Lanes returns the lanes to the tasks at the end of an edge, in task order.
	Lanes(*Edge) []Lane
	// InputWatermark returns the watermark of one of a bolt's inputs, or math.MinInt64. It is never the final
	// watermark. Only the task's goroutine calls it.
	InputWatermark(input int) int64
	// InputProgress returns the least watermark of those lanes of an input that hold the bolt's watermark back, or
	// math.MaxInt64 if none does. Only the task's goroutine calls it.
	InputProgress(input int) int64
	// SendReport takes ownership of a report for one acker, and returns an empty one.
	SendReport(shard int, r *ledger.Report) *ledger.Report
	// HasAcker reports whether a shard is in this worker. At least one is.
	HasAcker(shard int) bool
	// Track registers a new family with its members' ids and sizes, and reports whether it must be reported to an
	// acker. Family zero stands for trees that are not tracked and count as acked. Only a spout's goroutine calls it.
	Track(family uint64, ids []uint64, sizes []uint32) bool
	// TrackSpan makes the runtime end a span when a tree that has just been started is acked or failed.
	TrackSpan(tree ledger.Trees, span trace.Span)
	// LeaveExecutor lets the executor run its other tasks until RejoinExecutor.
	// Only the task's own goroutine calls these two.
	LeaveExecutor()
	RejoinExecutor()
	// Queried receives a value when a query waits for the task. If the task is blocked in a call, or is in a long one,
	// its own goroutine then calls AnswerQueries.
	Queried() <-chan struct{}
	AnswerQueries()
	// WorksInBackground reports whether a bolt that has an async emitter can ack or fail its held tuples without
	// another call from the runtime.
	WorksInBackground() bool
	// HasDurableState reports whether the topology takes checkpoints that outlast the process.
	HasDurableState() bool
	// StateFolder returns the worker's *statedisk.Folder. That package imports this one.
	StateFolder() any

	// Wake makes the runtime check the task again, because a spout has input or a bolt holds fewer tuples.
	Wake()
	// Crash restarts the task, or stops the topology if err is permanent. It does nothing if the instance with this
	// context has already ended.
	Crash(instance context.Context, err error)
	// Warn logs a failure, at a bounded rate.
	Warn(message string, args ...any)
	// ReportDefect logs a fault that no replay will fix, and makes the run end with an error.
	ReportDefect(err error)

	// RequestCheckpoint asks for a checkpoint now. If a bolt asks, the spouts pause until it is committed. A spout
	// calls it only on its own goroutine.
	RequestCheckpoint()
	// PauseSpouts reports an outage, and stops the spouts until the next checkpoint is durable.
	PauseSpouts(err error)
	// RollBack rolls the topology back because a tuple that is in no tree has failed.
	RollBack(*ledger.Failure)
}

// Lane is the FIFO channel from one task to another along one edge.
type Lane interface {
	// Credit returns how much may go into a new batch whose first tuple has the given size. Zero tuples means that
	// the sender must wait.
	Credit(firstBytes int) (tuples, bytes int)
	// AwaitCredit returns true once Credit would grant something, or false if ctx ends first. During a long wait it
	// calls keepAlive several times in each message timeout. If the caller is the task's own goroutine, it also
	// answers queries.
	AwaitCredit(ctx context.Context, firstBytes int, ownGoroutine bool, keepAlive func()) bool
	// Send takes ownership of the batch.
	Send(*Batch)
	SendSignal(Signal)
	// Local reports whether the receiver is in this process.
	Local() bool
	// Encoded reports whether batches must carry Encoded instead of Rows.
	Encoded() bool
}
