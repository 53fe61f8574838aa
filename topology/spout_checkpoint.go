package topology

import (
	"math"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// journaled is the spout around a source in a checkpointed topology. Its methods are those of driver.Spout.
type journaled interface {
	setAside(id uint64, f *ledger.Failure) bool
	reconsider() *ledger.Failure
	hasLetterStream() bool
	emitLetters()
	release(id uint64)
	takeLetters() []deadletter.Letter
	commit()
	rollBack()
}

func (s *spoutTask[T]) Restore(from *wirepb.Manifest, blobs driver.Blobs) {
	s.restore(from, blobs)
	s.spout.checkpointed.frozen = nil
	s.tallied = s.intake.Emitted()
	s.spout.watermark, s.spout.watermarkDue, s.spout.idle = math.MinInt64, false, false
	s.host.Counters().Idle.Store(false)
	s.host.Counters().Ended.Store(false)
}

func (s *spoutTask[T]) SetAside(id uint64, f *ledger.Failure) bool {
	j, ok := s.instance.(journaled)
	return ok && j.setAside(id, f)
}

func (s *spoutTask[T]) Reconsider() *ledger.Failure {
	if j, ok := s.instance.(journaled); ok {
		return j.reconsider()
	}
	return nil
}

func (s *spoutTask[T]) HasLetterStream() bool {
	j, ok := s.instance.(journaled)
	return ok && j.hasLetterStream()
}

func (s *spoutTask[T]) EmitLetters() {
	if j, ok := s.instance.(journaled); ok {
		j.emitLetters()
	}
}

func (s *spoutTask[T]) Release(id uint64) {
	if j, ok := s.instance.(journaled); ok {
		j.release(id)
	}
}

func (s *spoutTask[T]) Freeze(checkpoint uint64) error {
	if err := s.freeze(s.instance, checkpoint); err != nil {
		return err
	}
	return s.freezePosition()
}

// Capture comes once the trees before the barrier are closed, and only then are all of their letters known.
func (s *spoutTask[T]) Capture() (driver.Save, error) {
	if j, ok := s.instance.(journaled); ok {
		s.state.letters.frozen = append(s.state.letters.frozen, j.takeLetters()...)
	}
	return s.capture()
}

func (s *spoutTask[T]) Commit(published func()) {
	if j, ok := s.instance.(journaled); ok {
		j.commit()
	}
	s.spout.checkpointed.commit()
	published()
}

func (s *spoutTask[T]) RollBack() {
	if j, ok := s.instance.(journaled); ok {
		j.rollBack()
	}
}
