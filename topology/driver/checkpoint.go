package driver

import (
	"context"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// Checkpointer is the part of a [Task] that is used only if the plan is checkpointed.
type Checkpointer interface {
	// Restore begins a generation, and says what the next Open starts from.
	Restore(from *wirepb.Manifest, blobs Blobs)
	// Freeze fixes the task's state for a checkpoint.
	Freeze(checkpoint uint64) error
	// Capture encodes some of the frozen state, and returns a Save once all is. Tuples may run in between.
	Capture() (Save, error)
	// Commit says that the last checkpoint is durable. Published is called, on any goroutine, once
	// the task's output is out.
	Commit(published func())
	// TakeLetters comes before Commit. It returns what publishes the checkpoint's dead letters, or
	// nil if there are none.
	TakeLetters() func(context.Context) error
	// CommitTally comes with every commit, even if a rollback follows: a checkpoint that changed no state has no
	// manifest, so Restore cannot tell that it was committed.
	CommitTally()
}

// Save stores what a task captured. It runs on a goroutine of its own.
type Save func(ctx context.Context) ([]*wirepb.Part, error)

// Blobs holds the bulk of checkpoints. It rides out outages by itself.
type Blobs interface {
	ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error)
	WriteBlob(ctx context.Context, checkpoint uint64, data []byte) (*wirepb.Blob, error)
}

// Ending says whether a barrier is the last. Its numbers are part of the wire format.
type Ending uint8

// The endings.
const (
	GoingOn Ending = iota
	// Suspending leaves the state as it is, for a later run.
	Suspending
	// Finishing has bolts finish first.
	Finishing
)
