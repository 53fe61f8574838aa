package topology

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Cause says why a tree failed.
type Cause string

// The causes of failure.
const (
	// CauseError: a bolt returned an error or called Fail.
	CauseError = Cause(ledger.CauseError)
	// CausePanic: a bolt panicked on a tuple of this tree.
	CausePanic = Cause(ledger.CausePanic)
	// CauseTimeout: the tree stayed open for longer than the message timeout.
	CauseTimeout = Cause(ledger.CauseTimeout)
	// CauseTaskLost: a task or acker that had part of the tree crashed or was stopped.
	CauseTaskLost = Cause(ledger.CauseTaskLost)
	// CauseMalformed: a source could not make a record of its input. Only dead letters have it.
	CauseMalformed = Cause("malformed")
	// CauseLate: a tuple came after its window had closed. Only dead letters have it.
	CauseLate = Cause(ledger.CauseLate)
)

// Failure says why and where a tree failed.
type Failure struct {
	Cause Cause
	// Component is where it failed. It is empty for a timeout or a lost worker.
	Component string
	// Text is the error or the panic's value.
	Text string
	// Permanent says that another try would fail too.
	Permanent bool
}

func (f Failure) String() string {
	if f.Component == "" {
		return fmt.Sprintf("%s: %s", f.Cause, f.Text)
	}
	return fmt.Sprintf("%s in %s: %s", f.Cause, f.Component, f.Text)
}

func failureOf(f *ledger.Failure) Failure {
	return Failure{Cause(f.Cause), f.Component, f.Text, f.Permanent}
}

// Permanent marks an error as one that another try cannot cure. A tuple that
// fails with it goes straight to its source's dead letters. From Open, Next,
// Read or a sink's whole Write, it stops the topology. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &driver.PermanentError{Err: err}
}

// Outage marks an error as the fault of a service and not of the tuple. The call is repeated with backoff and uses
// no try, while the topology is held back. After config.MaxOutage the topology stops. It may be returned from
// Execute, given to Fail, or be an entry of [RecordErrors], in which case that record alone is written again.
func Outage(err error) error { return OutageFor(err, 0) }

// OutageFor is [Outage] for a service that has said how long to wait before the next try.
func OutageFor(err error, wait time.Duration) error {
	return &driver.OutageError{Err: orUnexplained(err), RetryAfter: wait}
}
