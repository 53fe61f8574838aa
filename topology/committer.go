package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// Committer is a sink whose output is exactly-once. What it stages is stored in the next checkpoint
// and published once that is durable, so a rollback leaves no trace. It may also have Open and Close.
type Committer[T any] interface {
	// Stage adds a record, in memory. An error fails its tuple, so this is the place to refuse what Publish never could take.
	Stage(record T) error
	// Seal returns all that was staged since the last Seal, or nil for nothing, and must not change it afterwards.
	// Every task of the sink has by then published all that was sealed before.
	Seal() ([]byte, error)
	// Publish makes sealed output visible. It runs on a goroutine of its own, beside Stage, and should return when ctx ends.
	//
	// It must be idempotent: it is repeated after any restart, perhaps by another task, and perhaps by a
	// paused worker long after. An error is an outage, as it is from the Write of a [Sink].
	Publish(ctx context.Context, output Staged) error
}

// PartSealer is a [Committer] whose output for one checkpoint may be larger than memory. Without these methods, Gale
// can only ask for an early checkpoint, and the committer must keep all that is on its way to it by then.
type PartSealer interface {
	// StagedBytes estimates the memory that is needed for what was staged since the last Seal or SealPart.
	StagedBytes() int
	// SealPart is like Seal, but comes between barriers, when StagedBytes reaches half of topology.max.held.bytes.
	// A Publish may be running. The result goes to the store, and is later published as a part of its own.
	// It must not be changed afterwards. An error rolls the topology back.
	SealPart() ([]byte, error)
}

// Staged is what one task sealed for one checkpoint. StateID, Checkpoint, Task and Part name it.
type Staged struct {
	// StateID is random, and the same for the life of the topology's state.
	StateID string
	// Checkpoint only grows, unless an older copy of the state's files is put back.
	Checkpoint uint64
	// Task is the index of the task that sealed it.
	Task int
	// Data must not be changed.
	Data []byte
	// Part counts from 0 in the order of sealing, which is also that of publishing. Only a [PartSealer] has several.
	Part int
	// Time is about when the checkpoint was taken.
	Time time.Time
	// Published says that an earlier Publish of it is known to have succeeded. If it is false, one may still have.
	Published bool
}

// StateID returns what [Staged] will have as its StateID, or "" if the topology takes no checkpoints.
func (t *Task) StateID() string { return t.state.from.GetStateId() }

const (
	// partsBeforeHurry is how many parts a task stores before it asks for a checkpoint.
	partsBeforeHurry = 16
	// spillLead numbers a part's blob ahead of its checkpoint, since strays are removed up to the latest number.
	spillLead = 16
)

const stagedPart = "@staged"

// AddCommitter gives a sink a second form, which takes its place when the guarantee is exactly-once.
func AddCommitter[T any, C Committer[T]](sink *Component[None], newCommitter func() C) {
	n := sink.node
	switch {
	case newCommitter == nil:
		n.mistake("its committer's factory is nil")
	case n.newBolt == nil || n.listsState || n.instanceType != nil && !n.instanceType.Implements(reflect.TypeFor[Bolt[T, None]]()):
		n.mistake("a committer of %s can stand in only for a sink of that type, which has no state", reflect.TypeFor[T]())
	default:
		n.newCommitter = func() any {
			return &committing[T]{user: newCommitter(), sizer: serialization.NewSizer[T]()}
		}
	}
}

func (n *node) commits(settings config.Config) bool {
	return n.newCommitter != nil && settings.Guarantee == config.ExactlyOnce
}

// committing is the bolt around a committer.
type committing[T any] struct {
	user       Committer[T]
	task       *Task
	staging    kept.Staging
	publishing sync.WaitGroup

	// partSealer is user, if it is one.
	partSealer PartSealer
	sizer      serialization.Sizer[T]
	// record is measured here, where taking its address allocates nothing.
	record T
	// mostBytes leaves room for as much again, which is being stored or published.
	mostBytes int
	// These count from the last barrier.
	bytes, parts int
	hurried      bool
	// lost is why a part could not be stored. This instance must then complete no checkpoint.
	lost error
}

func (c *committing[T]) ownParts() map[string]kept.Part {
	return map[string]kept.Part{stagedPart: &c.staging}
}

func (c *committing[T]) Open(task *Task) error {
	c.task, c.mostBytes = task, max(task.Config().MaxHeldBytes/2, 1)
	c.partSealer, _ = c.user.(PartSealer)
	return callOpen(c.user, task)
}

func (c *committing[T]) Close() error {
	c.publishing.Wait()
	return callClose(c.user)
}

func (c *committing[T]) Execute(record T, _ *Emitter[None]) error {
	if c.lost == nil {
		c.lost = c.makeRoom()
	}
	if c.lost != nil {
		c.task.Crash(c.lost)
		return nil //nolint:nilerr // the tuple is not at fault, and the rollback brings it again
	}
	if c.partSealer == nil {
		c.record = record
		c.bytes += c.sizer.Size(&c.record)
	}
	return c.user.Stage(record)
}

// makeRoom keeps what is staged in memory within its bound.
func (c *committing[T]) makeRoom() error {
	if !c.hurried && (c.bytes >= c.mostBytes || c.parts >= partsBeforeHurry) {
		c.hurried = true
		c.task.host.Hurry()
	}
	if c.partSealer == nil || c.partSealer.StagedBytes() < c.mostBytes {
		return nil
	}
	data, err := c.partSealer.SealPart()
	if err != nil {
		return fmt.Errorf("in SealPart: %w", err)
	}
	if len(data) == 0 {
		return nil
	}
	c.parts++
	s := &c.task.state
	return c.staging.Spill(c.task.ctx, max(s.checkpoint, s.from.Number)+spillLead, data)
}

func (c *committing[T]) Snapshot() error {
	if c.lost != nil {
		return c.lost
	}
	data, err := c.user.Seal()
	c.bytes, c.parts, c.hurried = 0, 0, false
	c.staging.Add(&wirepb.Staged{
		StateId: c.task.StateID(), Checkpoint: c.task.state.checkpoint, Task: uint32(c.task.Index()), Data: data,
	})
	return err
}

func (c *committing[T]) publish(published func()) {
	pending := c.staging.Take()
	c.publishing.Go(func() {
		err := errors.New("runtime.Goexit was called in Publish")
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("panic in Publish: %v", r)
				c.task.Warn("the sink panicked", "error", r, "stack", string(debug.Stack()))
			}
			if err != nil {
				c.task.Crash(err)
			} else {
				published()
			}
		}()
		err = c.publishAll(c.task.ctx, pending)
	})
}

func (c *committing[T]) publishAll(ctx context.Context, pending []*kept.Output) error {
	for _, o := range pending {
		what := fmt.Sprintf("publishing the output of checkpoint %d", o.Checkpoint)
		err := o.EachPart(ctx, func(part int, data []byte) error {
			staged := Staged{
				StateID: o.StateId, Checkpoint: o.Checkpoint, Task: int(o.Task), Data: data,
				Part: part, Time: o.Time, Published: o.Published,
			}
			return persist(ctx, c.task.host, what, func() error { return c.user.Publish(ctx, staged) })
		})
		if err != nil {
			return err
		}
		if err := o.NotePublished(ctx); err != nil && ctx.Err() == nil { // the destination's own record still stands
			c.task.Warn("the store cannot note that a checkpoint's output is published", "error", err)
		}
	}
	return nil
}
