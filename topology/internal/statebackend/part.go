// Package statebackend keeps a task's state in memory, and moves keys to disk when it no longer fits. It captures the
// state at a barrier without stopping the task for long, restores it from a checkpoint, and undoes changes after a
// failed call or a rollback.
//
// The state is made of parts: a [Table] is keyed state, a [List] is per-task state, and a [Staging] is a sink's
// uncommitted output. What one task stores of one part is called its share.
package statebackend

import (
	"context"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/statedisk"
)

// Part is one named piece of an instance's state. Only the task's goroutine calls it.
type Part interface {
	// Describe returns the part's kind, shapes and layout, or an error if its types cannot be stored.
	Describe() (*wirepb.Part, error)
	// Restore loads the part before its first use. stored is nil if no checkpoint has the part.
	Restore(ctx context.Context, owner Owner, stored *wirepb.Part) error
	// Freeze fixes what the next checkpoint will contain. The part can still be read and changed afterwards.
	Freeze()
	// Capture encodes the frozen state for about a millisecond. It returns nil until all is encoded.
	Capture() (Save, error)
}

// Undoable is a part that lets its bolt continue after a failed call without a rollback.
type Undoable interface {
	// UndoCall reverts the changes of the latest call, and reports whether it could.
	UndoCall() bool
	// TakeOver is called instead of Restore. It moves the contents of the previous instance's part into this one.
	TakeOver(previous Part) error
}

// Of returns the implementation of a state.Part. Package state sets it, so that it need not export a method for this.
var Of func(part any) Part

// Save writes what was captured, on any goroutine. It must return before the next Freeze. The share is nil for an empty
// part.
type Save func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error)

// Owner describes the task that a part belongs to.
type Owner struct {
	Blobs driver.Blobs
	// Task is the task's index among the Tasks tasks of its component.
	Task, Tasks int
	// Spec is the part's description, with its name.
	Spec *wirepb.Part
	// CurrentKeyGroup returns the key group of the current tuple, if it came by a fields grouping.
	CurrentKeyGroup func() (group int, ok bool)
	// CurrentIsBroadcast reports whether there is a current tuple, and it came by the all grouping.
	CurrentIsBroadcast func() bool
	// Stop ends the topology with an error.
	Stop  func(error)
	Calls *Calls
	// Folder is where keyed state goes that does not fit in memory. If it is nil, all stays in memory.
	Folder *statedisk.Folder
	// PauseSpouts reports a full disk, and DiskFailed any other error of the disk. Any goroutine may call them.
	PauseSpouts, DiskFailed func(error)
	// Run ends when the worker stops.
	Run context.Context
	// FrozenFor returns the number of the checkpoint that is being captured.
	FrozenFor func() uint64
	// Previous is the same part of the task's last instance, or nil. Restore reuses its contents where it can.
	Previous Part
}

// usedBeforeRestore is the panic of a part that is used before Restore.
const usedBeforeRestore = "state: this part is not listed by its component's State method, or is used before Open"

// readAhead is how many blobs are fetched while one is being decoded.
const readAhead = 3

// eachBlob reads blobs concurrently, and visits them in order.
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
			read := make(chan result, 1)
			blob := blobs[len(reads)]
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
