// Package taskstate is one task's share of checkpointing. It loads the state of each new instance from the restored
// checkpoint, freezes and captures it at a barrier, and publishes the checkpoint's dead letters after the commit.
// The parts of the state themselves are in package statebackend.
package taskstate

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/internal/taskcore"
	"github.com/gale-stream/gale/topology/ledger"
	"github.com/gale-stream/gale/topology/statedisk"
)

// State is the state of one task. It outlives the task's instances. Only the task's goroutine may call its methods,
// unless they say otherwise.
type State struct {
	core *taskcore.Core
	// instance is the context of the current instance.
	instance context.Context

	// restored is the checkpoint that the task last went back to, and blobs has the bulk of its data.
	restored *wirepb.Manifest
	blobs    driver.Blobs
	// parts are in the order of the component's State. They stay after their instance is closed, because the next
	// instance may be loaded from them.
	parts []statebackend.Part
	// takesOver is set if the next instance continues from the parts as they are, and not from the checkpoint.
	takesOver bool

	// frozenFor is the number of the checkpoint for which the parts were last frozen.
	frozenFor uint64
	// saves has an entry for each of the parts that have been captured since.
	saves []statebackend.Save

	letters stagedLetters
	// sourcesCanDeadLetter caches the result of canDeadLetterAtSource.
	sourcesCanDeadLetter *bool
}

// New returns the state of a task, which is empty until Restore and Load.
func New(core *taskcore.Core) *State {
	s := &State{core: core}
	s.letters.state = s
	if core.BoltsRetry() {
		core.Intake.Unanchored.DeadLetter = s.letters.addUnanchored
	}
	return s
}

// BeginInstance is called for each new instance, with its context, before its parts are loaded.
func (s *State) BeginInstance(ctx context.Context) { s.instance = ctx }

// Restore implements [driver.Checkpointer].
func (s *State) Restore(from *wirepb.Manifest, blobs driver.Blobs) {
	s.core.Intake.Lock()
	defer s.core.Intake.Unlock()
	s.restored, s.blobs = from, blobs
	s.saves = nil
	s.takesOver = false
	s.letters.rollBack()
	s.core.Intake.RestoreCounts(from.GetNumber())
	s.core.ResetWatermark()
}

// ID returns the random id that the topology's state has for life, or "" without checkpoints.
func (s *State) ID() string { return s.restored.GetStateId() }

// FrozenFor returns the number of the checkpoint for which the state was last frozen.
func (s *State) FrozenFor() uint64 { return s.frozenFor }

// LatestCheckpoint returns the highest checkpoint number that the task has frozen or restored.
func (s *State) LatestCheckpoint() uint64 { return max(s.frozenFor, s.restored.Number) }

// Parts returns the loaded parts, in the order of the component's State.
func (s *State) Parts() []statebackend.Part { return s.parts }

// SetTakeOver says whether the next instance continues from the current parts, and not from the checkpoint.
func (s *State) SetTakeOver(takesOver bool) { s.takesOver = takesOver }

// Stored returns a part as the restored checkpoint has it, or nil.
func (s *State) Stored(spec *wirepb.Part) *wirepb.Part {
	for _, part := range s.restored.Parts {
		if part.Component == spec.Component && part.Name == spec.Name {
			return part
		}
	}
	return nil
}

// AddStored makes Load treat more parts as if the restored checkpoint had them.
func (s *State) AddStored(parts []*wirepb.Part) {
	s.restored = proto.CloneOf(s.restored) // other tasks share the manifest
	s.restored.Parts = append(s.restored.Parts, parts...)
}

// SetStored gives LoadPart the parts to load, in a topology without checkpoints.
func (s *State) SetStored(parts []*wirepb.Part, blobs driver.Blobs) {
	s.restored, s.blobs = &wirepb.Manifest{Parts: parts}, blobs
}

// Load fills the parts of a new instance of the component, in a topology with checkpoints. Its errors are permanent.
func (s *State) Load(component any) error {
	if !s.core.Checkpointed() {
		return nil
	}
	parts := hooks.StateParts(component)
	parts[driver.DeadLettersPart] = &s.letters
	tableMarker := &statebackend.List[bool]{}
	parts[driver.TablePart] = tableMarker
	specs := s.core.Host.Component().State
	if s.parts == nil {
		s.parts = make([]statebackend.Part, len(specs))
	}

	for i, spec := range specs {
		part, previous := parts[spec.Name], s.parts[i]
		if part == nil {
			return MissingPartError(spec.Name)
		}
		s.parts[i] = nil // a half-loaded part is of no use to the next instance
		if err := s.LoadPart(part, previous, spec); err != nil {
			return taskcore.Permanent(
				fmt.Errorf("state %q of checkpoint %d cannot be restored: %w", spec.Name, s.restored.Number, err))
		}
		s.parts[i] = part
	}
	tableMarker.Own = []bool{true}
	return nil
}

// MissingPartError is the permanent error for an instance that lacks one of the component's parts.
func MissingPartError(name string) error {
	return taskcore.Permanent(
		fmt.Errorf("its State method listed %q when the topology was built, and does not now", name))
}

// LoadPart fills one part of a new instance. Previous is the same part of the last instance, or nil.
func (s *State) LoadPart(part, previous statebackend.Part, spec *wirepb.Part) error {
	if undoable, ok := part.(statebackend.Undoable); ok && s.takesOver {
		return undoable.TakeOver(previous)
	}
	home := s.homeOf(spec)
	home.Previous = previous
	return part.Restore(s.instance, home, s.Stored(spec))
}

// homeOf returns what a part needs to know about its task.
func (s *State) homeOf(spec *wirepb.Part) statebackend.Owner {
	host := s.core.Host
	folder := host.StateFolder().(*statedisk.Folder)
	return statebackend.Owner{
		Folder:             folder,
		Run:                folder.Context(),
		PauseSpouts:        host.PauseSpouts,
		DiskFailed:         s.diskFailed,
		FrozenFor:          s.FrozenFor,
		Blobs:              s.blobs,
		Task:               s.core.TaskIndex(),
		Tasks:              s.core.Host.Component().Tasks,
		Spec:               spec,
		CurrentKeyGroup:    s.core.Intake.CurrentKeyGroup,
		CurrentIsBroadcast: s.currentIsBroadcast,
		Calls:              &s.core.Intake.Calls,
		Stop:               func(err error) { s.core.Host.Crash(s.instance, taskcore.Permanent(err)) },
	}
}

// diskFailed rolls the topology back, which replaces the damaged files. It may be called on any goroutine.
func (s *State) diskFailed(err error) {
	s.core.Host.RollBack(&ledger.Failure{
		Cause:     ledger.CauseTaskLost,
		Component: s.core.Host.Component().Name,
		Text:      err.Error(),
		Permanent: errors.Is(err, statedisk.ErrStayedFull),
	})
}

// StateUsage implements [driver.Checkpointer].
func (s *State) StateUsage() (usage driver.StateUsage) {
	for _, part := range s.parts {
		if measured, ok := part.(statebackend.Measured); ok {
			measured.AddUsage(&usage)
		}
	}
	return usage
}

func (s *State) currentIsBroadcast() bool {
	batch := s.core.Intake.Batch
	return batch != nil && s.core.Host.Plan().Edges[batch.Stamp.Edge].Grouping == "all"
}

// Freeze calls the component's Snapshot method, and then fixes the content of every part for a checkpoint.
func (s *State) Freeze(component any, checkpoint uint64) error {
	s.frozenFor = checkpoint
	s.saves = nil
	if err := hooks.Snapshot(component); err != nil {
		return fmt.Errorf("in Snapshot: %w", err)
	}
	for _, part := range s.parts {
		part.Freeze()
	}
	return nil
}

// Capture implements [driver.Checkpointer]. It returns no Save while there is more to encode.
func (s *State) Capture() (driver.Save, error) {
	for len(s.saves) < len(s.parts) {
		save, err := s.parts[len(s.saves)].Capture()
		if save == nil || err != nil {
			return nil, taskcore.Permanent(err)
		}
		s.saves = append(s.saves, save)
	}

	saves, checkpoint, component := s.saves, s.frozenFor, s.core.Host.Component()
	s.saves = nil
	return func(ctx context.Context) (parts []*wirepb.Part, err error) {
		for i, save := range saves {
			share, err := save(ctx, checkpoint)
			if err != nil {
				return nil, err
			}
			if share != nil {
				parts = append(parts, WithShare(component.State[i], component.Tasks, share))
			}
		}
		return parts, nil
	}, nil
}

// WithShare returns a copy of a part's description that has the data of one of the component's tasks.
func WithShare(spec *wirepb.Part, tasks int, share *wirepb.Share) *wirepb.Part {
	part := proto.CloneOf(spec)
	part.Tasks = uint32(tasks)
	part.Shares = []*wirepb.Share{share}
	return part
}

// CommitCounts implements [driver.Checkpointer].
func (s *State) CommitCounts() { s.core.Intake.CommitCounts() }
