package engine

import (
	"slices"

	"github.com/gale-stream/gale/topology/config"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file is a spout's part in checkpoints. It saves its state only once every tree before
// the barrier is acked, so a checkpoint never holds the work of a tree that failed.

const (
	// ackedPerTurn bounds the pause in which a spout hears of a checkpoint.
	ackedPerTurn = 8192
	// entryBytes is what it costs to remember a record until its checkpoint, without the record.
	entryBytes = 16
	// releaseBytes is how much a source emits before it is told which records it need no longer keep.
	releaseBytes = 1 << 20
)

// uncommitted is the trees that a spout has begun since its last durable checkpoint.
type uncommitted struct {
	// ids is in the order of emits. Those before durable may have their Ack, and cut is the barrier's place.
	ids             idRuns
	durable, cut    int
	bytes, cutBytes int
	// weighsTuples says that the source or a sink may keep the tuples until then.
	weighsTuples    bool
	unreleasedBytes int
	// barrier is an order that waits until no tree is open, and lettersDue says that a record has been set aside.
	barrier    *wirepb.Order
	lettersDue bool
	// reconsidered says that the spout has looked again at the records that it set aside before the barrier.
	reconsidered bool

	hurried, held, hadInput bool
	// failing is set while a rollback gives the ids their Fail.
	failing bool

	failures
}

func newUncommitted(t *task) *uncommitted {
	stages := func(c *driver.Component) bool {
		return slices.ContainsFunc(c.State, func(p *wirepb.Part) bool {
			return p.Kind == wirepb.Part_STAGED && p.Name != driver.LettersPart
		})
	}
	return &uncommitted{
		weighsTuples: t.component.Config.Guarantee != config.ExactlyOnce || slices.ContainsFunc(t.worker.plan.Components, stages),
		failures:     failures{alarm: newAlarm(t.mailbox, signalWork)},
	}
}

func (s *spout) remember(ids []uint64, sizes []uint32) {
	u := s.uncommitted
	u.ids.push(ids)
	bytes := 0
	for _, size := range sizes {
		bytes += int(size)
	}
	u.bytes += entryBytes * len(ids)
	u.unreleasedBytes += entryBytes*len(ids) + bytes
	if u.weighsTuples {
		u.bytes += bytes
	}
}

// mayGoOn says whether checkpoints let the spout emit.
func (s *spout) mayGoOn() bool {
	u := s.uncommitted
	rollbackIsDue := u.report != nil && s.worker.now() >= u.stopAt
	if !s.live || u.held || s.generation.Load().ctx.Err() != nil || u.barrier != nil || rollbackIsDue {
		return false
	}
	return s.hasRoom()
}

// hasRoom asks for a checkpoint when half of the room is used.
func (s *spout) hasRoom() bool {
	u, room := s.uncommitted, s.component.Config.MaxSpoutWaitingBytes
	if u == nil || u.bytes < room/2 {
		return true
	}
	if u.bytes-u.cutBytes >= room/2 {
		s.Hurry()
	}
	return u.bytes < room
}

func (s *spout) Hurry() {
	if u := s.uncommitted; !u.hurried {
		u.hurried = true
		s.tell(wirepb.Answer_HURRY)
	}
}

func (s *spout) obey(o *wirepb.Order) {
	switch u := s.uncommitted; o.Kind {
	case wirepb.Order_RUN:
		s.mailbox.Signal(signalMode)
	case wirepb.Order_HOLD:
		u.held = true
	case wirepb.Order_BARRIER:
		s.ackDurable(u.ids.len)
		switch {
		case u.report != nil:
			s.stopGathering()
		case s.user.HasLetterStream(): // a record and its dead letter must be in the same checkpoint
			u.barrier = o
			s.flush()
		default:
			s.sendBarrier(o)
		}
	case wirepb.Order_COMMIT:
		u.durable, u.bytes, u.cutBytes = u.cut, u.bytes-u.cutBytes, 0
		u.hurried, u.held = false, false
	}
}

func (s *spout) sendBarrier(o *wirepb.Order) {
	u := s.uncommitted
	u.cut, u.cutBytes, u.barrier, u.reconsidered = u.ids.len, u.bytes, nil, false
	s.trees.Cut()
	if s.freeze(o.Checkpoint) {
		s.user.SendMark(driver.Mark{Kind: driver.MarkBarrier, Value: int64(o.Checkpoint), Ending: driver.Ending(o.Ending)})
	}
}

func (s *spout) ackDurable(most int) {
	u := s.uncommitted
	for range min(u.durable, most) {
		u.durable, u.cut = u.durable-1, u.cut-1 // ahead of the call, which may panic
		s.user.Ack(u.ids.pop())
	}
}

// attendToCheckpoints comes at the start of each turn of work.
func (s *spout) attendToCheckpoints() {
	u := s.uncommitted
	if u.durable > 0 && s.published.Load() {
		s.ackDurable(ackedPerTurn)
		s.mailbox.Signal(signalWork)
	}
	if u.unreleasedBytes >= releaseBytes {
		u.unreleasedBytes = 0
		s.user.Release(s.trees.LeastID())
	}
	if u.report != nil || s.generation.Load().ctx.Err() != nil {
		return
	}
	if u.lettersDue {
		u.lettersDue = false
		s.user.EmitLetters()
		s.user.Ship()
	}
	if u.barrier != nil && s.trees.Open() == 0 {
		s.sendBarrier(u.barrier)
	}
	if !s.capturing || s.trees.BeforeCut() > 0 {
		return
	}
	if !u.reconsidered {
		u.reconsidered = true
		if f := s.user.Reconsider(); f != nil {
			s.beginReport(f)
			return
		}
	}
	for s.capturing && s.phase == open {
		s.captureSome(u.hadInput)
	}
}

// exhaust says that the spout has no more input. If a later run will go on from here, time has not ended.
func (s *spout) exhaust() {
	suspended := s.worker.rounds.durable && (s.mode == draining || s.component.Config.DeadLettersOnly)
	if !suspended {
		s.announceEnd()
	}
	s.answer(s.generation.Load(), &wirepb.Answer{Kind: wirepb.Answer_EXHAUSTED, Suspended: suspended, HadInput: s.uncommitted.hadInput})
}

func (s *spout) join(uint64) {
	if s.phase == open {
		s.rollBack(rolledBack)
	}
}

// rollBack gives each tree since the last checkpoint its Fail.
func (s *spout) rollBack(why *ledger.Failure) {
	u := s.uncommitted
	for u.durable > 0 {
		s.tellSafely(func() { s.ackDurable(u.durable) })
	}
	s.drop(func(uint64) bool { return true }, func(_ uint64, tree ledger.Trees) { s.endSpan(tree, why) })
	u.failing = true
	for u.ids.len > 0 {
		s.tellSafely(func() {
			for u.ids.len > 0 {
				id := u.ids.pop()
				f, own := u.failed[id]
				if !own {
					f.why = why
				}
				s.user.Fail(id, f.why, f.span)
			}
		})
	}
	s.user.RollBack()
	u.alarm.stop()
	*u = uncommitted{ids: u.ids, weighsTuples: u.weighsTuples, failures: failures{alarm: u.alarm}}
	s.finished, s.notBefore = false, 0
	s.publish()
}
