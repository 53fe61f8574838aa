// Package applying writes an updating stream to a store that has no transactions.
//
// Changes are staged in the checkpoint, and are written once that is durable. Doing so again after a crash does no
// harm: [AddSink] writes and deletes by key, and [AddAppender] gives each change a position that the store remembers.
package applying

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/tuple"
)

// Sink is an ordinary sink of the store. After an error, its Write may be given any other batch.
type Sink interface {
	topology.Sink[tuple.Tuple]
	Open(*topology.Task) error
	Close() error
}

// Store describes where the rows go.
type Store struct {
	Applier change.Applier
	// NewWriter returns a sink that writes each row, and NewRemover one that deletes each row's key.
	NewWriter, NewRemover func() Sink
	// Locate returns the parts of a row's key in the store. It must be safe for concurrent use.
	Locate func(row tuple.Tuple) ([2]string, error)
	// IsForeign, if set, reports whether a write was refused because its key holds something other than a row.
	IsForeign func(error) bool
}

// AddSink adds the sink. Its inputs are those that change.ByKey has returned with the store's Applier. If a new row is
// refused, the sink deletes the old one.
func AddSink[T any](
	b *topology.Builder, name string, store Store, convert Convert[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	c := addConverting(b, name, store.NewWriter, convert, inputs)
	topology.AddCommitter(c, func() *committer[T] {
		return &committer[T]{Store: store, convert: convert, writer: store.NewWriter(), remover: store.NewRemover()}
	})
	return c
}

// stagedVersion is the first byte of staged data. Rows of the type staged follow.
const stagedVersion = 1

// staged is stored in checkpoints, so its fields must keep their order.
type staged struct {
	IsRemoved bool
	Row       tuple.Tuple
}

type committer[T any] struct {
	Store
	convert         Convert[T]
	task            *topology.Task
	writer, remover Sink
	codec           *serialization.Codec[staged]

	// changes has the encoding of each key's last change, and index finds it by the key.
	changes [][]byte
	index   map[[2]string]int
}

func (c *committer[T]) Open(task *topology.Task) (err error) {
	c.task, c.index = task, map[[2]string]int{}
	if c.codec, err = serialization.For[staged](); err != nil {
		return topology.Permanent(err)
	}
	if err := c.writer.Open(task); err != nil {
		return err
	}
	if err := c.remover.Open(task); err != nil {
		return errors.Join(err, c.writer.Close())
	}
	return nil
}

func (c *committer[T]) Close() error { return errors.Join(c.writer.Close(), c.remover.Close()) }

func (c *committer[T]) Stage(record T) error {
	t, convertErr := c.convert(c.task.Context(), &record)
	if structs.IsOutage(c.task.Context(), convertErr) {
		return convertErr
	}
	action, row, err := c.Applier.Read(t)
	if err != nil || action == change.Skip {
		return err
	}
	err = c.stage(staged{IsRemoved: action == change.Remove || convertErr != nil, Row: row})
	return topology.Permanent(cmp.Or(convertErr, err))
}

func (c *committer[T]) stage(s staged) error {
	key, err := c.Locate(s.Row)
	if err != nil {
		return err
	}
	encoded, err := c.codec.AppendRow(nil, &s)
	if err != nil {
		return err
	}
	if i, isStaged := c.index[key]; isStaged {
		c.changes[i] = encoded
	} else {
		c.index[key] = len(c.changes)
		c.changes = append(c.changes, encoded)
	}
	return nil
}

func (c *committer[T]) Seal() ([]byte, error) {
	if len(c.changes) == 0 {
		return nil, nil
	}
	sealed := slices.Concat(slices.Insert(c.changes, 0, []byte{stagedVersion})...)
	c.changes = nil
	clear(c.index)
	return sealed, nil
}

func (c *committer[T]) Publish(ctx context.Context, output topology.Staged) error {
	if output.Published || len(output.Data) == 0 {
		return nil
	}
	written, removed, err := c.decode(output.Data)
	if err != nil {
		return topology.Permanent(fmt.Errorf("the changes of checkpoint %d cannot be read: %w", output.Checkpoint, err))
	}
	var rejections topology.Rejections
	var stale []tuple.Tuple
	reject := func(row tuple.Tuple, why error) { rejections = append(rejections, rejectionOf(row, why, output)) }
	err = c.write(ctx, c.writer, written, func(row tuple.Tuple, why error) {
		reject(row, why)
		if c.IsForeign == nil || !c.IsForeign(why) {
			stale = append(stale, row)
		}
	})
	if err != nil {
		return err
	}
	// These rows have their dead letters already. A key that cannot be deleted could not be written either.
	if err := c.write(ctx, c.remover, stale, func(tuple.Tuple, error) {}); err != nil {
		return err
	}
	if err := c.write(ctx, c.remover, removed, reject); err != nil || len(rejections) == 0 {
		return err
	}
	return rejections
}

func (c *committer[T]) decode(data []byte) (written, removed []tuple.Tuple, _ error) {
	if data[0] != stagedVersion {
		return nil, nil, fmt.Errorf("they have the version %d, which is newer than this program", data[0])
	}
	for rest := data[1:]; len(rest) > 0; {
		var s staged
		encoded, after, err := serialization.CutRow(rest)
		if err == nil {
			err = c.codec.Decode(encoded, &s, nil)
		}
		switch {
		case err != nil:
			return nil, nil, err
		case s.IsRemoved:
			removed = append(removed, s.Row)
		default:
			written = append(written, s.Row)
		}
		rest = after
	}
	return written, removed, nil
}

// write returns an outage, and passes the rows that the store refuses to reject.
func (c *committer[T]) write(ctx context.Context, to Sink, rows []tuple.Tuple, reject func(tuple.Tuple, error)) error {
	for batch := range slices.Chunk(rows, c.task.Config().SinkBatchSize) {
		if err := eachRefusal(to.Write(ctx, batch), func(i int, why error) { reject(batch[i], why) }); err != nil {
			return err
		}
	}
	return nil
}
