package topology

import (
	"context"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// Retry calls try until it returns nil, by the rules that the task has for a failed tuple. It is for a bolt whose own
// goroutines work on held tuples, so that one tuple's waits do not hold up the others.
//
// The error is that of ctx, or one that gives the tuple up when it is passed to Fail: try has returned a [Permanent]
// error, or has used config.MaxTries. An [Outage] uses no try, and stops the topology after config.MaxOutage.
// The tuple can time out meanwhile, unless the bolt has called AwaitDurable for it.
func (t *Task) Retry(ctx context.Context, try func() error) error {
	var attempts retry.Attempts
	var last error
	policy := &t.intake.Policy
	verdict := policy.Run(ctx, &attempts, func() error {
		last = try()
		return last
	}, t.noteRetry)
	if attempts.InOutage() {
		t.host.Counters().EndOutage()
	}
	switch {
	case last == nil:
		policy.Succeeded()
		return nil
	case verdict == retry.Done:
		return ctx.Err()
	case verdict == retry.Stop:
		t.Crash(Permanent(fmt.Errorf("an outage has lasted for %v: %w", policy.Settings.MaxOutage, last)))
		return last
	}
	return &driver.ExhaustedError{Err: last, Tries: attempts.Tries}
}

// noteRetry reports a failure that a goroutine of the task will try again after a wait.
func (t *Task) noteRetry(err error, wait time.Duration) {
	counters := t.host.Counters()
	counters.Retried.Add(1)
	if driver.IsOutage(err) {
		counters.NoteOutage(t.host.Plan().Redact(err.Error()))
		t.Report(err, "after", wait)
		return
	}
	counters.EndOutage()
	t.host.NoteIncident(driver.Incident{Cause: ledger.CauseError, Error: err.Error()})
	t.Warn("a tuple failed and will be tried again", "error", err)
}
