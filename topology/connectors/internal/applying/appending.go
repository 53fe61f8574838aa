package applying

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/tuple"
)

// Appender is a sink that can append a batch again without repeating its rows.
type Appender interface {
	Sink
	// Append is like Write, for rows of which the first has the given position.
	Append(ctx context.Context, first Position, rows []tuple.Tuple) error
}

// Position identifies a staged row, and is the same whenever that is published.
type Position struct {
	// Writer names the topology, the component and the task that staged the row.
	Writer     string
	StateID    string
	Checkpoint uint64
	// Sealed is when the row's part was sealed, in Unix microseconds. It grows within a checkpoint, and tells apart
	// the checkpoints that have one number because an older copy of the state was put back.
	Sealed int64
	// Index counts the part's rows from 0.
	Index int
}

// AddAppender adds a sink that appends each change of its updating inputs once.
func AddAppender[T any](
	b *topology.Builder, name string, newAppender func() Appender, convert Convert[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	c := addConverting(b, name, func() Sink { return newAppender() }, convert, change.InOrder(b, name, inputs...))
	topology.AddCommitter(c, func() *appendCommitter[T] {
		return &appendCommitter[T]{appender: newAppender(), convert: convert}
	})
	return c
}

// appendedHeaderBytes is the size of stagedVersion and a part's time. The tuples follow, each as a row.
const appendedHeaderBytes = 1 + 8

var tupleCodec, _ = serialization.For[tuple.Tuple]() // A tuple can always be serialized.

type appendCommitter[T any] struct {
	appender Appender
	convert  Convert[T]
	task     *topology.Task
	staged   []byte
	sealed   int64
}

func (c *appendCommitter[T]) Open(task *topology.Task) error {
	c.task = task
	return c.appender.Open(task)
}

func (c *appendCommitter[T]) Close() error { return c.appender.Close() }

func (c *appendCommitter[T]) Stage(record T) error {
	t, err := c.convert(c.task.Context(), &record)
	if structs.IsOutage(c.task.Context(), err) {
		return err
	}
	if err == nil {
		t = t.Expanded()
		c.staged, err = tupleCodec.AppendRow(c.staged, &t)
	}
	return topology.Permanent(err)
}

func (c *appendCommitter[T]) StagedBytes() int { return len(c.staged) }

func (c *appendCommitter[T]) SealPart() ([]byte, error) { return c.Seal() }

func (c *appendCommitter[T]) Seal() ([]byte, error) {
	if len(c.staged) == 0 {
		return nil, nil
	}
	c.sealed = max(time.Now().UnixMicro(), c.sealed+1)
	sealed := slices.Concat(binary.LittleEndian.AppendUint64([]byte{stagedVersion}, uint64(c.sealed)), c.staged)
	c.staged = c.staged[:0]
	return sealed, nil
}

func (c *appendCommitter[T]) Publish(ctx context.Context, output topology.Staged) error {
	if output.Published {
		return nil
	}
	unreadable := func(err error) error {
		return topology.Permanent(fmt.Errorf("the changes of checkpoint %d cannot be read: %w", output.Checkpoint, err))
	}
	if len(output.Data) < appendedHeaderBytes || output.Data[0] != stagedVersion {
		return unreadable(fmt.Errorf("they are not of version %d, which this program reads", stagedVersion))
	}
	at := Position{
		Writer:     fmt.Sprintf("%s/%s/%d", c.task.Topology(), c.task.Component(), output.Task),
		StateID:    output.StateID,
		Checkpoint: output.Checkpoint,
		Sealed:     int64(binary.LittleEndian.Uint64(output.Data[1:])),
	}

	var rejections topology.Rejections
	for data := output.Data[appendedHeaderBytes:]; len(data) > 0; {
		batch, rest, err := cutBatch(data, c.task.Config().SinkBatchSize)
		if err != nil {
			return unreadable(err)
		}
		err = eachRefusal(c.appender.Append(ctx, at, batch), func(i int, why error) {
			rejections = append(rejections, rejectionOf(batch[i], why, output))
		})
		if err != nil {
			return err
		}
		data = rest
		at.Index += len(batch)
	}
	if len(rejections) > 0 {
		return rejections
	}
	return nil
}

func cutBatch(data []byte, size int) (batch []tuple.Tuple, rest []byte, _ error) {
	for len(data) > 0 && len(batch) < size {
		var t tuple.Tuple
		encoded, after, err := serialization.CutRow(data)
		if err == nil {
			err = tupleCodec.Decode(encoded, &t, nil)
		}
		if err != nil {
			return nil, nil, err
		}
		batch, data = append(batch, t), after
	}
	return batch, data, nil
}

// eachRefusal takes the result of a Write. It returns an outage, and passes on the records that the store has refused.
func eachRefusal(result error, visit func(record int, why error)) error {
	failed, isPartial := errors.AsType[topology.RecordErrors](result)
	if !isPartial {
		return result
	}
	for _, i := range slices.Sorted(maps.Keys(failed)) {
		if topology.IsOutage(failed[i]) {
			return failed[i]
		}
		visit(i, failed[i])
	}
	return nil
}

func rejectionOf(row tuple.Tuple, why error, output topology.Staged) topology.Rejection {
	return topology.Rejection{Record: row.String(), Reason: why.Error(), Time: output.Time}
}
