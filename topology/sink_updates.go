package topology

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/hooks"
)

// The changes after a rollback may differ from those before it, so a sink that wrote them at once could be left with
// rows that nothing takes back. A sink with an updating input therefore gets its records only once they are in a
// durable checkpoint. This file has the committer that does so for a sink that has none of its own.

// deferredVersion is the first byte of staged data. The type's shape follows, and then the records, each as a row.
const deferredVersion = 1

// deferWrites gives a sink a committer that calls its Write.
func deferWrites[T any, S Sink[T]](c *Component[None], newSink func() S) {
	progress := new(sync.Map)
	AddCommitter(c, func() *deferredSink[T] { return &deferredSink[T]{sink: newSink(), progress: progress} })
}

type deferredSink[T any] struct {
	sink Sink[T]
	task *Task
	// progress has a *writeProgress for each task index. It outlives the instances, so that a rollback during a
	// Publish repeats nothing.
	progress *sync.Map
	codec    *serialization.Codec[T]
	staged   []byte
}

// writeProgress says how much of one part has been written.
type writeProgress struct {
	stateID    string
	checkpoint uint64
	part       int
	// next is the first record that has been in no batch, and batch has the earlier ones that are still to be written.
	next  int
	batch []int
	// tries counts the failures of the records in batch.
	tries    map[int]int
	rejected Rejections
}

func (d *deferredSink[T]) Open(task *Task) (err error) {
	d.task = task
	if d.codec, err = serialization.For[T](); err != nil {
		return Permanent(fmt.Errorf("its input updates its rows, so they must be kept in checkpoints: %w", err))
	}
	return hooks.Open(d.sink, task)
}

func (d *deferredSink[T]) Close() error { return hooks.Close(d.sink) }

func (d *deferredSink[T]) Stage(record T) (err error) {
	d.staged, err = d.codec.AppendRow(d.staged, &record)
	return Permanent(err)
}

func (d *deferredSink[T]) StagedBytes() int { return len(d.staged) }

func (d *deferredSink[T]) SealPart() ([]byte, error) { return d.Seal() }

func (d *deferredSink[T]) Seal() ([]byte, error) {
	if len(d.staged) == 0 {
		return nil, nil
	}
	shape := serialization.ShapeOf[T]()
	sealed := slices.Concat(binary.AppendUvarint([]byte{deferredVersion}, uint64(len(shape))), []byte(shape), d.staged)
	d.staged = d.staged[:0]
	return sealed, nil
}

func (d *deferredSink[T]) Publish(ctx context.Context, output Staged) error {
	p := d.progressOf(output)
	if output.Published || output.Part < p.part {
		return nil
	}
	rows, err := splitDeferred[T](output.Data)
	if err != nil {
		return Permanent(fmt.Errorf("the changes of checkpoint %d cannot be read: %w", output.Checkpoint, err))
	}
	for len(p.batch) > 0 || p.next < len(rows) {
		if len(p.batch) == 0 {
			clear(p.tries)
			for ; p.next < len(rows) && len(p.batch) < d.task.Config().SinkBatchSize; p.next++ {
				p.batch = append(p.batch, p.next)
			}
		}
		if err := d.writeBatch(ctx, output, rows, p); err != nil {
			return err
		}
	}
	if len(p.rejected) > 0 {
		return p.rejected
	}
	return nil
}

// progressOf returns the progress of a part, or of a later part of the same output.
func (d *deferredSink[T]) progressOf(output Staged) *writeProgress {
	stored, _ := d.progress.Load(output.Task)
	p, ok := stored.(*writeProgress)
	if !ok || p.stateID != output.StateID || p.checkpoint != output.Checkpoint || p.part < output.Part {
		p = &writeProgress{
			stateID: output.StateID, checkpoint: output.Checkpoint, part: output.Part, tries: map[int]int{},
		}
		d.progress.Store(output.Task, p)
	}
	return p
}

// writeBatch makes one try. It leaves in the batch the records that need another, and returns the error of one.
func (d *deferredSink[T]) writeBatch(ctx context.Context, output Staged, rows [][]byte, p *writeProgress) error {
	var slab serialization.Slab
	records := make([]T, len(p.batch))
	for i, row := range p.batch {
		if err := d.codec.Decode(rows[row], &records[i], &slab); err != nil {
			return Permanent(fmt.Errorf("the changes of checkpoint %d cannot be read: %w", output.Checkpoint, err))
		}
	}
	err := d.sink.Write(ctx, records)
	failed, isPartial := errors.AsType[RecordErrors](err)
	if err != nil && !isPartial {
		return err
	}

	var again []int
	var retryErr error
	for i, row := range p.batch {
		err := failed[i]
		if err == nil {
			continue
		}
		if !IsOutage(err) {
			p.tries[row]++
		}
		if IsOutage(err) || !driver.IsPermanent(err) && p.tries[row] < d.task.Config().MaxTries {
			again, retryErr = append(again, row), err
			continue
		}
		text, jsonErr := json.Marshal(&records[i])
		if jsonErr != nil {
			text = fmt.Append(nil, records[i])
		}
		p.rejected = append(p.rejected, Rejection{Record: string(text), Reason: err.Error(), Time: output.Time})
	}
	p.batch = again
	return retryErr
}

// splitDeferred returns the encoded records of staged data, which is never empty.
func splitDeferred[T any](data []byte) (rows [][]byte, _ error) {
	if data[0] != deferredVersion {
		return nil, fmt.Errorf("they have the version %d, which is newer than this program", data[0])
	}
	shape, rest, err := serialization.CutRow(data[1:])
	if err == nil && string(shape) != string(serialization.ShapeOf[T]()) {
		return nil, errors.New("their type has changed; run the old version once more and stop it cleanly")
	}
	for err == nil && len(rest) > 0 {
		var row []byte
		row, rest, err = serialization.CutRow(rest)
		rows = append(rows, row)
	}
	return rows, err
}
