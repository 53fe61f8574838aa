package topology

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// journal is the spout around a source in a checkpointed topology, where the bolts retry failed tuples.
// A record's id is its number. The engine acks in order, once a checkpoint is durable.
type journal[T, P any] struct {
	sourceShell[T, P]
	// holder has the source's state, even in a run that does not open it.
	holder   Source[T, P]
	register *retry.Register
	rewinds  bool
	replays  kept.List[[]replayProgress]

	// records is beside positions. If the source rewinds, it has only those whose trees may yet fail.
	positions numbered[P]
	records   numbered[T]
	rare      map[uint64]*rareParts[T]
	// The records before acked are done with, cut is where the last barrier went, and next is emitted next.
	acked, cut, next uint64

	// lettersDue lists the records that were set aside and have yet to go on the dead-letter stream.
	lettersDue []uint64
	// unacked has the positions of committed records whose letters were not published when the topology rolled back.
	unacked []P
	// copiesReachEffects caches driver.CopiesReachEffects by component.
	copiesReachEffects map[string]bool
}

func (j *journal[T, P]) ownParts() map[string]kept.Part {
	parts := partsOf(j.holder)
	parts[replaysPart] = &j.replays
	if j.clock != nil {
		parts[eventTimePart] = &j.clock.saved
	}
	return parts
}

func (j *journal[T, P]) Open(task *Task) error {
	j.rewinds, j.register = task.host.Component().Rewinds, &task.spout.register
	if !j.rewinds { // it may now give other records, so their numbers mean nothing
		*j.register = retry.Register{}
	}
	j.rare, j.copiesReachEffects = map[uint64]*rareParts[T]{}, map[string]bool{}
	first := j.register.Committed
	j.acked, j.cut, j.next = first, first, first
	j.positions, j.records = numbered[P]{first: first, end: first}, numbered[T]{first: first, end: first}
	return j.open(task)
}

func (j *journal[T, P]) Close() error {
	j.ackPublished()
	return j.close()
}

func (j *journal[T, P]) Activate()   { j.setActive(true) }
func (j *journal[T, P]) Deactivate() { j.setActive(false) }

func (j *journal[T, P]) Drain(out *SpoutEmitter[T]) error {
	j.beginDrain()
	return j.Next(out)
}

func (j *journal[T, P]) Next(out *SpoutEmitter[T]) error {
	switch {
	case !j.register.MayRead(j.next):
		j.task.host.Hurry()
		return ErrIdle
	case j.next < j.positions.end:
		j.emit(out, j.records.at(j.next), j.positions.at(j.next), j.rare[j.next])
		return nil
	case j.letters.pending.Load() && !j.draining && j.replayLetter(out):
		return nil
	case j.exhausted:
		return ErrFinished
	}
	record, position, err := j.source.Read()
	j.clock.noteRead(err != nil && errors.Is(err, ErrIdle))
	var rare *rareParts[T]
	if err != nil {
		bad, ok := errors.AsType[*malformed](err)
		if !ok {
			j.exhausted = errors.Is(err, ErrFinished)
			return err
		}
		rare = &rareParts[T]{letter: malformedLetter[T](bad.raw, bad)}
	} else if j.relay != nil {
		j.passOn(out, record, position)
		return nil
	}
	j.add(record, position, rare)
	j.emit(out, record, position, rare)
	return nil
}

func (j *journal[T, P]) add(record T, position P, rare *rareParts[T]) {
	j.positions.add(position)
	j.records.add(record)
	if rare != nil {
		j.rare[j.next] = rare
	}
}

func (j *journal[T, P]) passOn(out *SpoutEmitter[T], record T, position P) {
	rare := &rareParts[T]{route: j.relay.Route(position)}
	to := routed[T](j.task, rare.route)
	j.relay.Emitted(position, to.output.Receivers(func() {
		if rare.route.Untracked {
			j.task.intake.Tally.Read++
			to.Emit(record)
			return
		}
		j.add(record, position, rare)
		j.emit(out, record, position, rare)
	}))
}

func (j *journal[T, P]) emit(out *SpoutEmitter[T], record T, position P, rare *rareParts[T]) {
	id := j.next
	j.next++
	if (!j.register.Empty() || rare != nil) && j.divert(id, record, rare) {
		return
	}
	if rare != nil {
		out = routed[T](j.task, rare.route)
	}
	if rare == nil || rare.replay == nil {
		record = j.introduce(out, id, record, position)
	} else {
		record = j.clock.prepare(record)
	}
	out.EmitTracked(record, id)
}

// key names a record in a way that holds after a rollback.
func (j *journal[T, P]) key(id uint64) string {
	if !j.rewinds {
		return strconv.FormatUint(id, 10)
	}
	if rare := j.rare[id]; rare != nil && rare.replay != nil {
		return "dead letter " + rare.replay.id
	}
	return fmt.Sprint(j.positions.at(id))
}

func (j *journal[T, P]) Ack(id uint64) {
	switch {
	case id&letterTree != 0:
		return
	case len(j.rare) > 0 && j.rare[id] != nil:
		j.ackRare(id, j.rare[id])
	case j.acks != nil:
		j.acks.Ack(j.positions.at(id))
	}
	j.acked = id + 1
	if j.acked == j.cut || j.acked > j.cut && j.acked%pageItems == 0 {
		j.positions.dropBefore(j.acked)
		j.records.dropBefore(j.acked)
	}
}

func (j *journal[T, P]) release(id uint64) {
	if j.rewinds {
		j.records.dropBefore(id)
	}
}

// failTree comes for every record since the last checkpoint, as the topology rolls back.
func (j *journal[T, P]) failTree(id uint64, f *ledger.Failure) {
	// The loss of a whole worker says nothing about any one source's records.
	if f.Blameless || f.Cause == ledger.CauseTaskLost && f.Component == "" {
		return
	}
	id &^= letterTree
	maxTries := j.task.Config().MaxTries
	if rare := j.rare[id]; rare != nil && rare.letter != nil {
		j.register.FailLetter(id, j.key(id), f, maxTries)
	} else {
		j.register.Fail(id, j.key(id), f, maxTries)
	}
}

func (j *journal[T, P]) rollBack() {
	j.task.host.Counters().Replayed.Add(j.next - j.acked)
	// A record that was set aside is tried again, since it may have failed only through another that is now taken back.
	for _, rare := range j.rare {
		if rare.aside != nil {
			rare.letter, rare.aside, rare.filed = nil, nil, false
		}
	}
	j.register.RollBack(j.next)
	j.letters.take() // their records come again
	j.next, j.cut, j.lettersDue = j.acked, j.acked, nil
	j.clock.rollBack()
}

func (j *journal[T, P]) Snapshot() error {
	j.ackPublished()
	j.task.intake.Tally.Read += j.next - j.cut
	j.cut = j.next
	j.clock.freeze()
	return callSnapshot(j.source)
}

func (j *journal[T, P]) commit() {
	j.register.Commit(j.cut)
	j.clock.commit()
}
