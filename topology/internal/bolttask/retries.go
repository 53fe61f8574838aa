package bolttask

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/ledger"
)

// In a topology with checkpoints, package flow retries a bolt's failed calls. This file gives it access to the bolt
// and its state, so that it can undo a call or have a new instance take the state over.

// traitsOf says where the bolt may keep changes that the task cannot see.
func (t *task[E]) traitsOf(bolt any) flow.Traits {
	component := t.Host.Component()
	_, hasSnapshot := bolt.(hooks.Snapshotter)
	_, hasFlush := bolt.(hooks.Flusher[E])
	isCommitter := t.node.UsesCommitter(component.Config)
	isPerTask := func(p *wirepb.Part) bool {
		return p.Kind == wirepb.Part_PER_TASK && p.Name != driver.TablePart && p.Name != graph.SummaryPart
	}
	return flow.Traits{
		HasState:       component.HasEffects(),
		FieldsAreState: hasSnapshot || slices.ContainsFunc(component.State, isPerTask),
		Flushes:        hasFlush,
		ValidatesFirst: t.node.ValidatesFirst || isCommitter,
		Commits:        isCommitter,
	}
}

func (t *task[E]) Retrying() bool { return t.Intake.Retrying() }

func (t *task[E]) Retry() driver.RetryStep {
	step := t.Intake.Retry()
	t.state.SetTakeOver(step.Restart)
	return step
}

func (t *task[E]) Recover(why ledger.Failure, requested bool) bool {
	canTakeOver := t.Intake.Recover(why, requested)
	t.state.SetTakeOver(canTakeOver)
	return canTakeOver
}

// UndoCall implements [flow.Instance].
func (t *task[E]) UndoCall() bool {
	for _, part := range t.state.Parts() {
		if undoable, ok := part.(statebackend.Undoable); ok && !undoable.UndoCall() {
			return false
		}
	}
	return true
}

// perTaskPart is a [statebackend.List] of any type.
type perTaskPart interface {
	CanBeTakenOver() bool
	Remember() error
}

var errCannotTakeOver = errors.New("a new instance would need the other tasks' state")

// RememberFields implements [flow.Instance].
func (t *task[E]) RememberFields() error {
	for _, part := range t.state.Parts() {
		if list, ok := part.(perTaskPart); ok && !list.CanBeTakenOver() {
			return errCannotTakeOver
		}
	}
	if err := hooks.Snapshot(t.bolt); err != nil {
		return err
	}
	for _, part := range t.state.Parts() {
		if list, ok := part.(perTaskPart); ok {
			if err := list.Remember(); err != nil {
				return err
			}
		}
	}
	return nil
}
