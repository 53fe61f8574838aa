package topology

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/dlq"
	"github.com/gale-stream/gale/topology/internal/taskcore"
	"github.com/gale-stream/gale/topology/ledger"
)

// Cause says why a tree failed.
type Cause string

// The causes of failure.
const (
	// CauseError means that a bolt returned an error or called Fail.
	CauseError = Cause(ledger.CauseError)
	// CausePanic means that a bolt panicked on a tuple of this tree.
	CausePanic = Cause(ledger.CausePanic)
	// CauseTimeout means that the tree stayed open for longer than the message timeout.
	CauseTimeout = Cause(ledger.CauseTimeout)
	// CauseTaskLost means that a task or acker that had part of the tree crashed or was stopped.
	CauseTaskLost = Cause(ledger.CauseTaskLost)
	// CauseMalformed means that a source could not parse its input into a record. Only dead letters have it.
	CauseMalformed = Cause(dlq.CauseMalformed)
	// CauseLate means that a tuple came after its window had closed. Only dead letters have it.
	CauseLate = Cause(ledger.CauseLate)
)

// Failure says why and where a tree failed.
type Failure struct {
	Cause Cause
	// Component is where it failed. It is empty for a timeout or a lost worker.
	Component string
	// Text is the error or the panic's value.
	Text string
	// Permanent is set if another try would fail too.
	Permanent bool
}

func (f Failure) String() string {
	return dlq.Failure{Cause: ledger.Cause(f.Cause), Component: f.Component, Text: f.Text}.String()
}

func publicFailure(f dlq.Failure) Failure {
	return Failure{Cause: Cause(f.Cause), Component: f.Component, Text: f.Text, Permanent: f.Permanent}
}

// Permanent marks an error as one that a retry cannot fix. A tuple that fails with it becomes a dead letter of its
// source at once. From Open, Next, Read or a sink's whole Write, it stops the topology. Permanent(nil) is nil.
func Permanent(err error) error { return taskcore.Permanent(err) }

// Outage marks an error as the fault of a service, and not of the tuple. The engine holds the topology back and repeats
// the call with backoff, which uses none of the tuple's tries. After config.MaxOutage it stops the topology.
//
// The error may be returned from Execute or given to Fail. It may also be an entry of [RecordErrors], in which case
// only that record is written again.
func Outage(err error) error { return OutageFor(err, 0) }

// OutageFor is like [Outage], for a service that has said how long to wait before the next try.
func OutageFor(err error, wait time.Duration) error {
	return &driver.OutageError{Err: nonNilError(err), RetryAfter: wait}
}

// IsOutage reports whether err is or wraps an [Outage].
func IsOutage(err error) bool { return driver.IsOutage(err) }

// IsPermanent reports whether an error is marked with [Permanent].
func IsPermanent(err error) bool { return driver.IsPermanent(err) }

// Backoff returns the delay after the nth failure in a row, counted from 1, by the engine's own rule. The delay starts
// at first and doubles up to limit, and is then shortened at random by up to a quarter.
func Backoff(n int, first, limit time.Duration) time.Duration {
	return driver.Jitter(driver.Backoff(n, first, limit))
}

// nonNilError gives a failure a text, if the user has given none.
func nonNilError(err error) error {
	if err == nil {
		return errors.New("failed with no reason given")
	}
	return err
}
