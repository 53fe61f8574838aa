package topology

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/sinks"
)

// Committer is a sink whose output is exactly-once. What it stages is stored in the next checkpoint, and is published
// once that checkpoint is durable, so a rollback leaves no trace. It may also have Open and Close, as a [Bolt] may.
type Committer[T any] interface {
	// Stage is called for each record, and adds it to the output in memory. An error fails the record's tuple, so this
	// is the place to refuse a record that Publish could never write. A change with a [Permanent] error becomes a dead
	// letter of the sink, and Stage may have staged the removal of its old row.
	Stage(record T) error
	// Seal is called at each checkpoint. It returns all that was staged since the last Seal, or nil for nothing, and
	// must not change it afterwards. Every task of the sink has by then published all that was sealed before.
	Seal() ([]byte, error)
	// Publish makes sealed output visible, once its checkpoint is durable. It runs on its own goroutine, concurrently
	// with Stage, and should return when ctx ends. An error is an outage, as it is from the Write of a [Sink].
	//
	// Publish must be idempotent. It is repeated after any restart, perhaps by another task, and perhaps much later by
	// a worker that was paused.
	//
	// A [Rejections] result says that the output is published, except for some records, which become dead letters.
	Publish(ctx context.Context, output Staged) error
}

// Rejections is the result of a Publish whose server has refused records that Stage could not check, as a database's
// constraint does. Their dead letters are stored under the sink's name, and cannot be replayed.
//
// A repeated Publish must return equal Rejections, so that each letter is stored once whenever the process dies. It
// need not if its output is Published, or if a later part has been given to Publish.
type Rejections []Rejection

// Rejection is one record that a Publish has left out.
type Rejection struct {
	// Record is the record as text, such as JSON, and Reason says why it was refused.
	Record, Reason string
	Time           time.Time
}

func (r Rejections) Error() string {
	if len(r) == 0 {
		return "no record was rejected"
	}
	return fmt.Sprintf("%d records were rejected; the first: %s", len(r), r[0].Reason)
}

// PartSealer is a [Committer] whose output for one checkpoint may be larger than memory. Without these methods, the
// engine can only request an early checkpoint, and the committer must keep all the records that arrive until then.
type PartSealer interface {
	// StagedBytes is called before each Stage. It estimates the memory that is needed for what was staged since the
	// last Seal or SealPart.
	StagedBytes() int
	// SealPart is like Seal, but is called between checkpoints, when StagedBytes reaches half of
	// topology.max.held.bytes. A Publish may be running. The result must not be changed afterwards: it goes to the
	// state store, and is later published as a part of its own. An error rolls the topology back.
	SealPart() ([]byte, error)
}

// Auditor is a [Committer] whose destination can lose what was published, as a database does in a failover. The state
// keeps a summary of each task's output, also after a clean stop and in a savepoint, so that a later run can notice.
type Auditor interface {
	// Summarize is called after each Seal. It returns a few bytes that describe all that the task has sealed, and the
	// summaries that it has inherited. They should not change while nothing is staged.
	Summarize(checkpoint uint64) ([]byte, error)
	// Audit is called before the first Stage, once the output of the restored checkpoint is published. It gets the
	// summaries that this task inherits, and those of all tasks. Its errors are treated as those of Publish.
	Audit(ctx context.Context, inherited, all [][]byte) error
}

// Staged is what one task sealed for one checkpoint. StateID, Checkpoint, Task and Part together identify it.
type Staged struct {
	// StateID is random, and stays the same for the life of the topology's state.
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
	// Published is set if an earlier Publish of it is known to have succeeded. If it is not set, one still may have.
	Published bool
	// File, unless it is empty, is a local file that has exactly Data. It never changes, but may be deleted once
	// Publish has returned. A hard link to it keeps Data durably without writing it again.
	File string
}

// AddCommitter gives a sink a second implementation, which replaces it when the guarantee is exactly-once or
// an input is updating.
func AddCommitter[T any, C Committer[T]](sink *Component[None], newCommitter func() C) {
	node := sink.node
	takesT := node.InstanceType == nil || node.InstanceType.Implements(reflect.TypeFor[Bolt[T, None]]())
	switch {
	case newCommitter == nil:
		node.Mistakef("its committer's factory is nil")
	case node.NewBolt == nil || node.HasUserState || !takesT:
		node.Mistakef("a committer of %s can stand in only for a sink of that type, which has no state",
			reflect.TypeFor[T]())
	default:
		node.NewCommitter = func(task any) any {
			bolt := newCommittingBolt[T](newCommitter(), task.(*Task))
			bolt.readsUpdates = node.ReadsUpdates()
			return bolt
		}
		node.Audits = reflect.TypeFor[C]().Implements(reflect.TypeFor[Auditor]())
		node.SealsParts = reflect.TypeFor[C]().Implements(reflect.TypeFor[PartSealer]())
	}
}

// committingBolt is the bolt around a committer. The methods for checkpoints are promoted from the embedded field.
type committingBolt[T any] struct {
	*sinks.Committer[T]
	user         Committer[T]
	readsUpdates bool
}

func newCommittingBolt[T any](user Committer[T], task *Task) *committingBolt[T] {
	publish := func(ctx context.Context, output sinks.Staged) (rejected []sinks.Rejection, _ error) {
		err := user.Publish(ctx, Staged(output))
		rejections, ok := errors.AsType[Rejections](err)
		if !ok {
			return nil, err
		}
		for _, r := range rejections {
			rejected = append(rejected, sinks.Rejection(r))
		}
		return rejected, nil
	}
	return &committingBolt[T]{Committer: sinks.NewCommitter[T](task.instance, task.state, user, publish), user: user}
}

func (b *committingBolt[T]) Open(task *Task) error { return hooks.Open(b.user, task) }

func (b *committingBolt[T]) Execute(record T, out *Emitter[None]) error {
	err := b.Stage(record)
	if b.readsUpdates && driver.IsPermanent(err) { // Replaying a change later would reorder those of its row.
		out.RejectStored(record, CauseError, err)
		return nil
	}
	return err
}

func (b *committingBolt[T]) Close() error {
	b.Wait()
	return hooks.Close(b.user)
}
