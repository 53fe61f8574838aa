package spouttask

import (
	"context"
	"math"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// CheckpointedSource is the spout around a source in a topology with checkpoints. Except for TakeLetters, the task
// passes on to it the methods of [driver.Spout] with the same names. A plain spout has none of them.
type CheckpointedSource interface {
	TryDeadLetter(id uint64, f *ledger.Failure) bool
	FailureNeedingRollback() *ledger.Failure
	HasDeadLetterStream() bool
	EmitDeadLetters()
	Release(id uint64)
	Commit()
	RollBack()
	// TakeLetters returns the dead letters of the records before the last barrier.
	TakeLetters() []deadletter.Letter
}

func (t *task[E]) Restore(from *wirepb.Manifest, blobs driver.Blobs) {
	t.State.Restore(from, blobs)
	t.handover.RollBack()
	t.countedEmits = t.core.Intake.Emitted()
	t.watermark = math.MinInt64
	t.watermarkDue, t.Idle = false, false
	t.core.Host.Counters().Idle.Store(false)
	t.core.Host.Counters().Ended.Store(false)
}

func (t *task[E]) Freeze(checkpoint uint64) error {
	if err := t.State.Freeze(t.spout.Impl, checkpoint); err != nil {
		return err
	}
	return t.handover.Freeze(t.core, t.State)
}

// Capture is called once the trees before the barrier are closed. Only then are all of their dead letters known.
func (t *task[E]) Capture() (driver.Save, error) {
	if source := t.spout.Checkpointed; source != nil {
		t.State.StageDeadLetters(source.TakeLetters())
	}
	return t.State.Capture()
}

func (t *task[E]) TakeDeadLetters() func(context.Context) error { return t.State.TakeDeadLetters() }

func (t *task[E]) StateUsage() driver.StateUsage { return t.State.StateUsage() }

func (t *task[E]) CommitCounts() { t.State.CommitCounts() }

func (t *task[E]) Commit(published func()) {
	if source := t.spout.Checkpointed; source != nil {
		source.Commit()
	}
	t.handover.Commit()
	published()
}

func (t *task[E]) RollBack() {
	if source := t.spout.Checkpointed; source != nil {
		source.RollBack()
	}
}

func (t *task[E]) Release(id uint64) {
	if source := t.spout.Checkpointed; source != nil {
		source.Release(id)
	}
}

func (t *task[E]) TryDeadLetter(id uint64, f *ledger.Failure) bool {
	source := t.spout.Checkpointed
	return source != nil && source.TryDeadLetter(id, f)
}

func (t *task[E]) FailureNeedingRollback() *ledger.Failure {
	if source := t.spout.Checkpointed; source != nil {
		return source.FailureNeedingRollback()
	}
	return nil
}

func (t *task[E]) HasDeadLetterStream() bool {
	source := t.spout.Checkpointed
	return source != nil && source.HasDeadLetterStream()
}

func (t *task[E]) EmitDeadLetters() {
	if source := t.spout.Checkpointed; source != nil {
		source.EmitDeadLetters()
	}
}
