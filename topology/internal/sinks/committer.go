package sinks

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/graph"
	"github.com/gale-stream/gale/topology/internal/statebackend"
	"github.com/gale-stream/gale/topology/internal/taskcore"
	"github.com/gale-stream/gale/topology/internal/taskstate"
)

const (
	// partsBeforeCheckpoint is how many parts a task stores before it requests a checkpoint.
	partsBeforeCheckpoint = 64
	// spillCheckpointLead is how far ahead of the latest checkpoint a part's blob is numbered. Blobs that no manifest
	// refers to are deleted up to the latest checkpoint's number, and this part is not in a manifest yet.
	spillCheckpointLead = 16
)

// Stager has the methods of topology.Committer other than Publish.
type Stager[T any] interface {
	Stage(record T) error
	Seal() ([]byte, error)
}

// partSealer has the methods of topology.PartSealer.
type partSealer interface {
	StagedBytes() int
	SealPart() ([]byte, error)
}

// auditor has the methods of topology.Auditor.
type auditor interface {
	Summarize(checkpoint uint64) ([]byte, error)
	Audit(ctx context.Context, inherited, all [][]byte) error
}

// Staged has the fields of topology.Staged.
type Staged struct {
	StateID    string
	Checkpoint uint64
	Task       int
	Data       []byte
	Part       int
	Time       time.Time
	Published  bool
	File       string
}

// PublishFunc is a committer's Publish, with the records that it has rejected apart from its error.
type PublishFunc func(context.Context, Staged) ([]Rejection, error)

// Committer drives one instance of a user's committer through a two-phase commit. The output that is sealed at a
// barrier becomes part of the checkpoint, and is published once the checkpoint is durable.
type Committer[T any] struct {
	task  *taskcore.Instance
	state *taskstate.State

	stager Stager[T]
	// partSealer is stager, if that can seal between barriers.
	partSealer partSealer
	publish    PublishFunc

	// auditor is stager, if that keeps summaries. isAudited is set once the restored ones have been passed on.
	auditor   auditor
	summaries statebackend.List[[]byte]
	isAudited bool

	staging    statebackend.Staging
	publishing sync.WaitGroup

	sizer serialization.Sizer[T]
	// measured is a copy of the record being measured. Taking its address here allocates nothing.
	measured T
	// maxStagedBytes is half of the task's memory. The other half is for output that is being stored or published.
	maxStagedBytes int
	// These count from the last barrier.
	stagedBytes, spilledParts int
	checkpointRequested       bool
	// spillErr is why a part could not be stored. This instance must then complete no checkpoint.
	spillErr error
}

// NewCommitter wraps a user's committer, which the caller opens and closes.
func NewCommitter[T any](
	task *taskcore.Instance, taskState *taskstate.State, stager Stager[T], publish PublishFunc,
) *Committer[T] {
	c := &Committer[T]{
		task:           task,
		state:          taskState,
		stager:         stager,
		publish:        publish,
		sizer:          serialization.NewSizer[T](),
		maxStagedBytes: max(task.Config().MaxHeldBytes/2, 1),
	}
	c.partSealer, _ = stager.(partSealer)
	c.auditor, _ = stager.(auditor)
	return c
}

// StateParts returns the parts that hold the sealed output and its summary.
func (c *Committer[T]) StateParts() map[string]statebackend.Part {
	return map[string]statebackend.Part{graph.StagedPart: &c.staging, graph.SummaryPart: &c.summaries}
}

// Wait blocks until no part is being stored and no Publish is running. The instance's context must have ended.
func (c *Committer[T]) Wait() {
	_ = c.staging.FinishSpill() // No checkpoint will have the part.
	c.publishing.Wait()
}

// Stage gives the record of the current tuple to the committer. An error fails the tuple.
func (c *Committer[T]) Stage(record T) error {
	if c.spillErr == nil {
		c.spillErr = c.limitMemory()
	}
	if c.spillErr != nil {
		c.task.Crash(c.spillErr)
		return nil //nolint:nilerr // the tuple is not at fault, and the rollback brings it again
	}
	if c.partSealer == nil {
		c.measured = record
		c.stagedBytes += c.sizer.Size(&c.measured)
	}
	return c.stager.Stage(record)
}

// limitMemory requests an early checkpoint once much is staged. If the committer can seal a part, it also moves the
// staged output from memory to the store.
func (c *Committer[T]) limitMemory() error {
	if !c.checkpointRequested && (c.stagedBytes >= c.maxStagedBytes || c.spilledParts >= partsBeforeCheckpoint) {
		c.checkpointRequested = true
		c.task.Host.RequestCheckpoint()
	}
	if c.partSealer == nil || c.partSealer.StagedBytes() < c.maxStagedBytes {
		return nil
	}

	data, err := c.partSealer.SealPart()
	if err != nil {
		return fmt.Errorf("in SealPart: %w", err)
	}
	if len(data) == 0 {
		return nil
	}
	c.spilledParts++
	return c.staging.Spill(c.task.Ctx, c.state.LatestCheckpoint()+spillCheckpointLead, data)
}

// Snapshot seals the staged output at a barrier. An error fails the checkpoint.
func (c *Committer[T]) Snapshot() error {
	if c.spillErr == nil {
		c.spillErr = c.staging.FinishSpill()
	}
	if c.spillErr != nil {
		return c.spillErr
	}
	data, err := c.stager.Seal()
	c.stagedBytes, c.spilledParts = 0, 0
	c.checkpointRequested = false
	c.staging.Add(&wirepb.Staged{
		StateId:    c.state.ID(),
		Checkpoint: c.state.FrozenFor(),
		Task:       uint32(c.task.Index()),
		Data:       data,
	})
	if err != nil || c.auditor == nil {
		return err
	}

	summary, err := c.auditor.Summarize(c.state.FrozenFor())
	c.summaries.Own = nil
	if len(summary) > 0 {
		c.summaries.Own = [][]byte{summary}
	}
	return err
}

// PublishSealed publishes the sealed output in the background, once its checkpoint is durable, and then calls done.
// A failure crashes the instance instead, and the next instance publishes the same output.
func (c *Committer[T]) PublishSealed(done func()) {
	outputs := c.staging.Take()
	audits, inherited := c.auditor != nil && !c.isAudited, c.summaries.Own
	c.isAudited = true
	c.publishing.Go(func() {
		err := errors.New("runtime.Goexit was called in Publish")
		defer func() {
			if r := recover(); r != nil {
				err = fmt.Errorf("panic in Publish: %v", r)
				c.task.Host.Warn("the sink panicked", "error", r, "stack", string(debug.Stack()))
			}
			if err != nil {
				c.task.Crash(err)
			} else {
				done()
			}
		}()
		err = c.publishAll(c.task.Ctx, outputs)
		if err == nil && audits {
			err = c.task.RetryPublish(c.task.Ctx, "checking the output of earlier checkpoints", func() error {
				return c.auditor.Audit(c.task.Ctx, inherited, c.summaries.Restored)
			})
		}
	})
}

func (c *Committer[T]) publishAll(ctx context.Context, outputs []*statebackend.Output) error {
	for _, output := range outputs {
		what := fmt.Sprintf("publishing the output of checkpoint %d", output.Checkpoint)
		publishPart := func(part int, data []byte, file string) error {
			staged := Staged{
				StateID:    output.StateId,
				Checkpoint: output.Checkpoint,
				Task:       int(output.Task),
				Data:       data,
				Part:       part,
				Time:       output.Time,
				Published:  output.Published,
				File:       file,
			}
			var rejected []Rejection
			err := c.task.RetryPublish(ctx, what, func() (err error) {
				rejected, err = c.publish(ctx, staged)
				return err
			})
			if err != nil {
				return err
			}
			return c.storeRejections(ctx, staged, rejected)
		}
		if err := output.EachPart(ctx, publishPart); err != nil {
			return err
		}
		// The receipt is only a hint, because Publish is idempotent.
		if err := output.RecordPublished(ctx); err != nil && ctx.Err() == nil {
			c.task.Host.Warn("the store cannot note that a checkpoint's output is published", "error", err)
		}
	}
	return nil
}
