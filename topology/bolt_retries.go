package topology

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file gives package flow, which retries a bolt's failed calls, what it needs of the bolt and its state.

// retriesCalls reports whether the task tries failed tuples again itself, in place of their source.
func (c *taskCore) retriesCalls() bool { return c.host.Plan().Checkpointed && c.host.Plan().Ackers > 0 }

func (t *boltTask[Out]) traitsOf(instance any) flow.Traits {
	component := t.host.Component()
	_, snapshots := instance.(snapshotter)
	_, flushes := instance.(flusher[Out])
	commits := t.node.commits(component.Config)
	isPerTask := func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_PER_TASK }
	return flow.Traits{
		HasState:       component.HasEffects(),
		FieldsAreState: snapshots || slices.ContainsFunc(component.State, isPerTask),
		Flushes:        flushes,
		ValidatesFirst: t.node.validatesFirst || commits,
		Commits:        commits,
	}
}

func (t *boltTask[Out]) Retrying() bool { return t.intake.Retrying() }

func (t *boltTask[Out]) Retry() driver.RetryStep {
	step := t.intake.Retry()
	t.state.takesOver = step.Restart
	return step
}

func (t *boltTask[Out]) Recover(why ledger.Failure, requested bool) bool {
	t.state.takesOver = t.intake.Recover(why, requested)
	return t.state.takesOver
}

func (t *boltTask[Out]) UndoCall() bool {
	for _, part := range t.state.parts {
		if undoable, ok := part.(kept.Undoable); ok && !undoable.UndoCall() {
			return false
		}
	}
	return true
}

// perTaskPart is a kept.List.
type perTaskPart interface {
	CanBeTakenOver() bool
	Remember() error
}

var errCannotTakeOver = errors.New("a new instance would need the other tasks' state")

func (t *boltTask[Out]) RememberFields() error {
	for _, part := range t.state.parts {
		if list, ok := part.(perTaskPart); ok && !list.CanBeTakenOver() {
			return errCannotTakeOver
		}
	}
	if err := callSnapshot(t.instance); err != nil {
		return err
	}
	for _, part := range t.state.parts {
		if list, ok := part.(perTaskPart); ok {
			if err := list.Remember(); err != nil {
				return err
			}
		}
	}
	return nil
}
