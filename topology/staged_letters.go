package topology

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/ledger"
)

// stagedLetters is the part of a task's state that has its dead letters. Like a sink's output, they are stored in a
// checkpoint and published once that is committed, so neither a rollback nor a crash gives a record two letters.
type stagedLetters struct {
	task *taskCore
	// orphans are the letters of tuples that have no source, since the last barrier. The task's lock guards them.
	orphans     []deadletter.Letter
	orphanBytes int
	// frozen are the letters of the next checkpoint, and captured is their stored form.
	frozen   []deadletter.Letter
	captured []*kept.Output
	// restored says that the letters to publish next are those of the checkpoint that the task went back to.
	restored bool
	// unpublished is set from a commit until its letters are in the dead-letter store.
	unpublished atomic.Bool
}

func (*stagedLetters) Describe() (*wirepb.Part, error) { return new(kept.Staging).Describe() }

// Restore leaves the reading to publication, since a source that cannot rewind is not opened again after a rollback.
func (*stagedLetters) Restore(context.Context, kept.Home, *wirepb.Part) error { return nil }

func (l *stagedLetters) rollBack() {
	l.orphans, l.orphanBytes, l.frozen, l.captured, l.restored = nil, 0, nil, nil, true
}

func (l *stagedLetters) Freeze() {
	l.task.intake.Lock()
	defer l.task.intake.Unlock()
	l.frozen, l.orphans, l.orphanBytes = l.orphans, nil, 0
}

func (l *stagedLetters) Capture() (kept.Save, error) {
	home, state := l.home(), &l.task.state
	var staging kept.Staging
	if err := staging.Restore(context.Background(), home, nil); err != nil {
		return nil, err
	}
	if len(l.frozen) > 0 {
		data, err := deadletter.Encode(l.frozen)
		if err != nil {
			return nil, err
		}
		staging.Add(&wirepb.Staged{
			StateId: state.from.StateId, Checkpoint: state.checkpoint, Task: uint32(home.Task), Data: data,
		})
	}
	save, err := staging.Capture()
	l.captured = staging.Take()
	return save, err
}

func (l *stagedLetters) home() kept.Home {
	specs := l.task.host.Component().State
	i := slices.IndexFunc(specs, func(p *wirepb.Part) bool { return p.Name == driver.LettersPart })
	return l.task.homeOf(specs[i])
}

// TakeLetters implements the method of driver.Checkpointer.
func (c *taskCore) TakeLetters() func(context.Context) error {
	l := &c.state.letters
	home, letters, batches := l.home(), l.frozen, l.captured
	var stored *wirepb.Part
	if l.restored {
		stored = c.state.stored(home.Spec)
	}
	l.frozen, l.captured, l.restored = nil, nil, false
	l.unpublished.Store(stored != nil || len(batches) > 0)
	if !l.unpublished.Load() {
		return nil
	}
	return func(ctx context.Context) error {
		var staging kept.Staging
		if err := staging.Restore(ctx, home, stored); err != nil {
			return err
		}
		for _, b := range slices.Concat(staging.Take(), batches) {
			batch := Staged{StateID: b.StateId, Checkpoint: b.Checkpoint, Task: int(b.Task), Data: b.Data}
			err := persist(
				ctx,
				c.host,
				"storing dead letters",
				func() error { return publishLetters(ctx, c.host, batch) },
			)
			if err != nil {
				return err
			}
			c.letterSpace.afterWrite()
		}
		l.unpublished.Store(false)
		l.reportOrphans(letters)
		return nil
	}
}

// orphanPosition stands in a letter whose tuple has no source.
const orphanPosition = "its input"

// addOrphan gives up a tuple that no source can make a letter of. The caller has the task's lock.
func (l *stagedLetters) addOrphan(f *ledger.Failure, tuple string) {
	host := l.task.host
	l.task.intake.Tally.CountLetter(f.Cause == ledger.CauseLate)
	if !keepsLetters(host) {
		host.Counters().DeadLettered.Add(1)
		host.Defect(fmt.Errorf("a tuple is dropped, since there is no dead-letter folder: %s", f.Text))
		return
	}
	name := host.Component().Name
	l.orphans = append(l.orphans, deadletter.Letter{
		Time: time.Now().UTC(), Spout: name, Position: orphanPosition,
		Cause: string(f.Cause), Component: name, Error: f.Text, Tries: f.Tries, Raw: tuple,
	})
	l.orphanBytes += len(tuple) + len(f.Text)
	if l.orphanBytes >= letterBatchBytes {
		host.Hurry()
	}
}

// reportOrphans follows publication. A source reports the letters of its own records as it acks them.
func (l *stagedLetters) reportOrphans(letters []deadletter.Letter) {
	host := l.task.host
	for _, letter := range letters {
		if letter.Position == orphanPosition {
			host.Counters().DeadLettered.Add(1)
			host.Defect(fmt.Errorf("a tuple is a dead letter in %s: %s", letterPlace(host), letter.Error))
		}
	}
}
