package driver

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/ledger"
)

// Counters are what the SDK and the runtime measure of a task. They outlive its
// instances and are safe from any goroutine. The totals are exact, and are added to once a batch.
type Counters struct {
	Emitted, Executed atomic.Uint64
	// Acked counts a spout's trees.
	Acked atomic.Uint64
	// Replayed counts a source's repeated emits, and DeadLettered the records that it gave up.
	Replayed, DeadLettered atomic.Uint64
	failed                 [len(Causes)]atomic.Uint64
	// Retried counts the failed tries that a bolt repeated itself. They are not among the failed.
	Retried atomic.Uint64
	Tally   SharedTally
	// LetterBytes is the size of the component's stored dead letters, when the task last measured it.
	LetterBytes atomic.Int64

	// Watermark is the task's latest, in Unix nanoseconds, and math.MinInt64 until it has one.
	Watermark atomic.Int64
	// Laggard says what a source's watermark waits for: one of its partitions, or EndOfInput.
	Laggard atomic.Pointer[string]
	// Idle says that a spout does not hold the watermark back, and Ended that its input has ended.
	Idle, Ended atomic.Bool
	// Outage is set while the task waits for a service or a store to come back.
	Outage atomic.Pointer[Outage]
	// AtBarrier is set while a checkpoint waits for the bolt to settle the tuples that it holds.
	AtBarrier atomic.Bool

	// Held counts the tuples that a bolt holds, and Working those of them on which its own goroutines are at work.
	Held, Working atomic.Int64
	// Lag is nil until the source reports one.
	Lag atomic.Pointer[int64]
	// Reported is the latest error that the component gave to Task.Report, with secrets redacted.
	Reported atomic.Pointer[string]
	// Own maps a name to the component's own *Metric.
	Own sync.Map

	// InHand is the span of the tuple that is being executed, if that is sampled.
	InHand atomic.Pointer[trace.SpanContext]
	// Taps is nil unless somebody is watching the tuples.
	Taps atomic.Pointer[[]*Tap]
}

// EndOfInput is the Laggard of a source that sends no watermark until its input ends.
const EndOfInput = "the end of its input"

// UntimedMetric is a source's own counter of the records whose event time it could not read.
const UntimedMetric = "records_without_time"

// LettersNeedSpace reports whether a component's dead letters take enough of their limit for a warning.
func LettersNeedSpace(bytes, limit int64) bool { return limit > 0 && 2*bytes >= limit }

// Outage describes a failure that a task is waiting out. Error is the latest, with secrets redacted.
type Outage struct {
	Since time.Time
	Error string
}

// NoteOutage sets the error of the task's outage, which goes on if there is one.
func (c *Counters) NoteOutage(redacted string) {
	outage := &Outage{Since: time.Now(), Error: redacted}
	if before := c.Outage.Load(); before != nil {
		outage.Since = before.Since
	}
	c.Outage.Store(outage)
}

// NoteLaggard allocates only if the laggard has changed.
func (c *Counters) NoteLaggard(laggard string) {
	if before := c.Laggard.Load(); before == nil || *before != laggard {
		c.Laggard.Store(new(laggard))
	}
}

// EndOutage costs one load if there is none.
func (c *Counters) EndOutage() {
	if c.Outage.Load() != nil {
		c.Outage.Store(nil)
	}
}

// Causes lists the causes of failure.
var Causes = [...]ledger.Cause{ledger.CauseError, ledger.CausePanic, ledger.CauseTimeout, ledger.CauseTaskLost}

// Failed returns the count of a spout's trees, or of a bolt's tuples, that failed of a cause.
func (c *Counters) Failed(cause ledger.Cause) *atomic.Uint64 {
	for i := range Causes {
		if Causes[i] == cause {
			return &c.failed[i]
		}
	}
	return &c.failed[0] // a later release's cause
}

// CauseOutage is that of an incident that fails no tuple: a read, a write or a Flush that will be tried again.
const CauseOutage ledger.Cause = "outage"

// Incident is a failure as a person wants to see it.
type Incident struct {
	Cause        ledger.Cause
	Error, Stack string
	// Position is set for a dead letter, and Culprit if it failed in another component.
	Position, Culprit string
	Span              trace.SpanContext
	// Tuple may be nil. It is called before NoteIncident returns, or never.
	Tuple func() string
}

// Tap takes copies of a task's tuples while it has room, and never makes the task wait.
type Tap struct {
	// Input says to take what the task receives, and not what it emits.
	Input  bool
	Tuples chan Tapped
}

// Tapped is one tuple. Its Text is JSON, and is made on the reader's goroutine.
type Tapped struct {
	Task   int
	Stream string
	Text   func() string
}
