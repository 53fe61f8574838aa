package statebackend

import (
	"context"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// concurrentUploads is how many blobs a capture has on their way to the store before it waits.
const concurrentUploads = 3

// uploads are the blobs that a capture has filled, in order. Each is written at once, so that a checkpoint never has a
// second copy of the state in memory.
type uploads []*upload

type upload struct {
	done chan struct{}
	blob *wirepb.Blob
	err  error
}

func (u *uploads) add(owner Owner, data []byte) {
	next := &upload{done: make(chan struct{})}
	*u = append(*u, next)
	checkpoint := owner.FrozenFor()
	go func() {
		defer close(next.done)
		next.blob, next.err = owner.Blobs.WriteBlob(owner.Run, checkpoint, data)
	}()
}

// awaitRoom reports whether another blob may be started, after waiting for that for a short while.
func (u uploads) awaitRoom(patience time.Duration) bool {
	if len(u) < concurrentUploads {
		return true
	}
	select {
	case <-u[len(u)-concurrentUploads].done:
		return true
	case <-time.After(patience):
		return false
	}
}

func (u *upload) wait(ctx context.Context) (*wirepb.Blob, error) {
	select {
	case <-u.done:
		return u.blob, u.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
