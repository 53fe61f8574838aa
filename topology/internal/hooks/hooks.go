// Package hooks finds and calls the optional methods of a user's component, such as Open, Tick and State. It also
// detects methods that were meant as hooks but would never be called.
//
// This package cannot import package topology, so a hook that takes one of its types has a type parameter for it.
package hooks

import (
	"reflect"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/state"
)

// The optional methods. They are documented on topology.Bolt, topology.Spout and topology.Source.
type (
	// Configurer has settings of its own.
	Configurer interface{ Config() []config.Option }
	// Opener is opened before any other call.
	Opener[Task any] interface{ Open(Task) error }
	// Closer is closed after all other calls.
	Closer interface{ Close() error }
	// Stateful has state that is checkpointed.
	Stateful interface{ State() state.Parts }
	// Snapshotter updates its state just before that is saved.
	Snapshotter interface{ Snapshot() error }

	// Activator is a spout or source that is notified when reading starts.
	Activator interface{ Activate() }
	// Deactivator is a spout or source that is notified when reading stops.
	Deactivator interface{ Deactivate() }
	// Acker is a spout that receives acks by id, or a source that receives them by position.
	Acker[ID any] interface{ Ack(ID) }
	// Failer is a spout that is notified of failed trees.
	Failer[Failure any] interface{ Fail(uint64, Failure) }
	// SpoutDrainer is a spout that emits its retries during a drain.
	SpoutDrainer[Emitter any] interface{ Drain(Emitter) error }
	// CatchUpper is a spout or source that knows when it has read what its input held at the start.
	CatchUpper interface{ CaughtUp() bool }

	// SourceDrainer is a source that is still read during a drain.
	SourceDrainer interface{ Drain() }
	// CommitListener is a source that is notified when the state of its last Snapshot is in a durable checkpoint.
	CommitListener interface{ SnapshotCommitted() }
	// SnapshotAcker is a source that takes the acks of a whole checkpoint in one call.
	SnapshotAcker[P any] interface{ AckSnapshot(except []P) }
	// Ender is a source that knows whether its input is finite.
	Ender interface{ Ends() bool }
	// DeadLetterer is a source that is notified when a record becomes a dead letter.
	DeadLetterer[P, Failure any] interface{ DeadLetter(P, Failure) }
	// TraceParenter is a source whose records come with W3C trace headers.
	TraceParenter[P any] interface{ TraceParent(P) (string, string) }

	// Ticker is a bolt that is called periodically.
	Ticker[Emitter any] interface{ Tick(Emitter) error }
	// Flusher is a bolt that can be asked to commit what it holds.
	Flusher[Emitter any] interface{ Flush(Emitter) error }
	// Finisher is a bolt that is called when its inputs have ended.
	Finisher[Emitter any] interface{ Finish(Emitter) error }
	// Watermarker is a bolt that receives watermarks.
	Watermarker[Emitter any] interface {
		Watermark(time.Time, Emitter) error
	}
)

// Open calls the component's Open method, if it has one.
func Open[Task any](component any, task Task) error {
	if hook, ok := component.(Opener[Task]); ok {
		return hook.Open(task)
	}
	return nil
}

// Close calls the component's Close method, if it has one.
func Close(component any) error {
	if hook, ok := component.(Closer); ok {
		return hook.Close()
	}
	return nil
}

// Snapshot calls the component's Snapshot method, if it has one.
func Snapshot(component any) error {
	if hook, ok := component.(Snapshotter); ok {
		return hook.Snapshot()
	}
	return nil
}

// SetActive calls the component's Activate or Deactivate method, if it has that one.
func SetActive(component any, active bool) {
	if hook, ok := component.(Activator); ok && active {
		hook.Activate()
	}
	if hook, ok := component.(Deactivator); ok && !active {
		hook.Deactivate()
	}
}

// partsLister is one of the engine's own wrappers around a component, which has state parts of its own.
type partsLister interface {
	StateParts() map[string]statebackend.Part
}

// StateParts returns the state of a user's component or of an engine's wrapper, by name. A part that the State method
// lists as nil is nil in the result too. The map is never nil, and the caller may add to it.
func StateParts(component any) map[string]statebackend.Part {
	if wrapper, ok := component.(partsLister); ok {
		return wrapper.StateParts()
	}
	parts := map[string]statebackend.Part{}
	if hook, ok := component.(Stateful); ok {
		for name, part := range hook.State() {
			parts[name] = nil
			if part != nil && !reflect.ValueOf(part).IsNil() {
				parts[name] = statebackend.Of(part)
			}
		}
	}
	return parts
}
