// Package kept holds a task's state in memory, captures it at a barrier without
// stopping the task for long, loads it again, and takes changes back.
package kept

import (
	"context"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// Part is one named piece of an instance's state. Only the task's goroutine calls it.
type Part interface {
	// Describe returns its kind, shapes and layout, or why it cannot be stored.
	Describe() (*wirepb.Part, error)
	// Restore comes first, and stored may be nil.
	Restore(ctx context.Context, home Home, stored *wirepb.Part) error
	// Freeze fixes what the next checkpoint will have. The part may be used as ever meanwhile.
	Freeze()
	// Capture encodes for about a millisecond. It returns a Save once all is encoded.
	Capture() (Save, error)
}

// Undoable is a part of a bolt that can go on after a failed call without a rollback.
type Undoable interface {
	// UndoCall takes back the changes of the latest call, and reports whether it could.
	UndoCall() bool
	// TakeOver comes in place of Restore, and moves the same part of the instance before into this one.
	TakeOver(previous Part) error
}

// Of returns the inside of a state.Part, which that package does not export.
var Of func(part any) Part

// Save writes what was captured, on any goroutine. It ends before the next Freeze, and returns nil for an empty part.
type Save func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error)

// Home is the task that a part lives in.
type Home struct {
	Blobs       driver.Blobs
	Task, Tasks int
	// Spec is the part's description, with its name.
	Spec *wirepb.Part
	// GroupInHand returns the key group of the tuple in hand, if it came by a fields grouping.
	GroupInHand func() (group int, ok bool)
	// Stop ends the topology.
	Stop  func(error)
	Calls *Calls
	// Previous is the same part of the task's last instance, or nil. Restore takes from it what it need not read again.
	Previous Part
}

const unbound = "state: this part is not listed by its component's State method, or is used before Open"

// readAhead is how many blobs are fetched beside the one that is being decoded.
const readAhead = 3

// eachBlob reads blobs at once, and visits them in order.
func eachBlob(ctx context.Context, store driver.Blobs, blobs []*wirepb.Blob, visit func([]byte) error) error {
	type result struct {
		data []byte
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var reads []chan result
	for i := range blobs {
		for len(reads) < min(i+1+readAhead, len(blobs)) {
			read, blob := make(chan result, 1), blobs[len(reads)]
			reads = append(reads, read)
			go func() {
				data, err := store.ReadBlob(ctx, blob)
				read <- result{data, err}
			}()
		}
		r := <-reads[i]
		if r.err == nil {
			r.err = visit(r.data)
		}
		if r.err != nil {
			return r.err
		}
	}
	return nil
}
