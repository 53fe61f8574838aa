package driver

import (
	"context"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// Save stores what a task captured. It runs on a goroutine of its own.
type Save func(ctx context.Context) ([]*wirepb.Part, error)

// Blobs stores the data of checkpoints. Its methods retry during an outage.
type Blobs interface {
	ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error)
	WriteBlob(ctx context.Context, checkpoint uint64, data []byte) (*wirepb.Blob, error)
}

// Ending says whether a barrier is the last of a run. Its numbers are part of the wire format.
type Ending uint8

// The endings.
const (
	NotEnding Ending = iota
	// Suspending leaves the state as it is, for a later run.
	Suspending
	// Finishing calls the bolts' Finish methods before the checkpoint is taken.
	Finishing
)

// StateUsage is what a task's keyed state takes of memory, and how often keys were found there since the last report.
// Only state that is partly on disk counts hits and misses.
type StateUsage struct {
	MemoryBytes            int64
	CacheHits, CacheMisses uint64
}
