package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// rowOverhead estimates the memory that a staged row needs beyond its data while it is published.
const rowOverhead = 256

// committer is the write bolt under exactly-once, or with an updating input. It stages tuples for the checkpoint, and
// writes each part of them in one transaction, which also records the part in the commit table.
type committer struct {
	task *topology.Task
	// checker belongs to Stage and publisher to Publish, which run concurrently. Each has a description of the table.
	checker, publisher writer
	// commits is nil if the user may not have a commit table.
	commits *commitTable
	// takesTurns is set once this task's transaction has deadlocked, probably with another task's.
	takesTurns bool

	// writerID is random for each instance.
	writerID int64
	// own is the mark of the last checkpoint's last part. inherited has those of earlier instances, until this one has
	// committed.
	own       mark
	inherited []mark

	// sealed is the header of the last part that was sealed.
	sealed partHeader
	staged []byte
	rows   int
}

func newCommitter(w writer) *committer { return &committer{checker: w, publisher: w} }

func (c *committer) Open(task *topology.Task) error {
	c.task = task
	if err := c.checker.Open(task); err != nil {
		return err
	}
	err := c.publisher.Open(task)
	if err == nil {
		err = permanentIfSetupFault(c.openCommitTable(task.Context()))
	}
	if err != nil {
		return errors.Join(err, c.Close())
	}
	c.writerID = rand.Int64()
	c.sealed = partHeader{Writer: c.writerID, IsRecorded: c.commits != nil}
	return nil
}

func (c *committer) Close() error { return errors.Join(c.checker.Close(), c.publisher.Close()) }

// Stage refuses what it can without the server, so that the source can make a dead letter that can be replayed.
func (c *committer) Stage(t tuple.Tuple) error {
	err := c.check(t)
	if err != nil {
		// The table may have been altered.
		if err := c.checker.describe(c.task.Context()); faultOf(err) == serverFault {
			return topology.Outage(err)
		} else if err != nil {
			return c.stop(err)
		}
		err = c.check(t)
	}
	if err == nil {
		err = c.stage(t)
	}
	if err != nil {
		return c.refuse(t, err)
	}
	return nil
}

// stop ends the topology. It returns the error for Stage, whose tuple is not at fault.
func (c *committer) stop(err error) error {
	c.task.Crash(topology.Permanent(err))
	return topology.Outage(err)
}

func (c *committer) stage(t tuple.Tuple) error {
	staged, err := appendStagedRow(c.staged, t)
	if err == nil {
		c.staged = staged
		c.rows++
	}
	return err
}

func (c *committer) check(t tuple.Tuple) error {
	c.checker.encoder.reset()
	_, _, err := c.checker.encode(t)
	return err
}

func (c *committer) StagedBytes() int { return len(c.staged) + rowOverhead*c.rows }

func (c *committer) SealPart() ([]byte, error) { return c.Seal() }

func (c *committer) Seal() ([]byte, error) {
	if c.rows == 0 {
		return nil, nil
	}
	c.sealed.Number++
	c.sealed.Time = time.UnixMicro(time.Now().UnixMicro()) // The header and the server keep microseconds.
	part := c.sealed.appendTo(c.staged)
	c.staged, c.rows = nil, 0
	return part, nil
}

// Publish writes a part unless the commit table says that it is there. It trusts that table and not the engine's
// receipt, so that it writes the part again if a failover has lost it.
func (c *committer) Publish(ctx context.Context, staged topology.Staged) error {
	p, err := decodePart(staged)
	if err != nil {
		return topology.Permanent(fmt.Errorf("the rows of checkpoint %d cannot be read: %w", staged.Checkpoint, err))
	}
	p.IsRecorded = p.IsRecorded && c.commits != nil
	if staged.Published && !p.IsRecorded {
		return nil
	}

	// As in Write, the first try is a fast one with the cached description.
	var rejected map[int]string
	err = errStaleDescription
	if time.Since(c.publisher.describedAt) < catalogTTL {
		rejected, err = c.transact(ctx, p, false)
	}
	if mayBeSchemaChange(err) {
		err = c.publisher.describe(ctx)
		if err == nil {
			rejected, err = c.transact(ctx, p, true)
		}
	}
	c.takesTurns = c.takesTurns || sqlState(err) == deadlock
	if err != nil {
		return permanentIfSetupFault(err)
	}
	if len(rejected) == 0 {
		return nil
	}
	return p.rejections(rejected)
}

// transact writes a part in one transaction. It returns the reason for each row that is rejected, by its index. Unless
// it isolates errors, any such row fails the transaction.
func (c *committer) transact(ctx context.Context, p *part, isolatesErrors bool) (rejected map[int]string, _ error) {
	tx, err := c.publisher.db.begin(ctx, c.publisher.target.name, c.takesTurns)
	if err != nil {
		return nil, err
	}
	defer tx.end()

	if p.IsRecorded {
		isWritten, rejected, err := c.claim(ctx, tx, p)
		if isWritten || err != nil {
			return rejected, err
		}
	}

	tx.usesSavepoints = isolatesErrors
	if rejected, err = c.writeRows(ctx, tx, p); err != nil {
		return nil, err
	}
	tx.usesSavepoints = false
	if p.IsRecorded {
		if err := c.commits.record(ctx, tx, p, rejected); err != nil {
			return nil, err
		}
	}
	if p.Writer != c.writerID {
		return rejected, tx.commit(ctx)
	}
	if err := c.replaceInherited(ctx, tx, p.Checkpoint); err != nil {
		return nil, err
	}
	if err := tx.commit(ctx); err != nil {
		return nil, err
	}
	c.inherited = nil
	return rejected, nil
}

// claim locks the row of a part's writer, and reports whether the part is written already. If so, it also returns the
// rejections that may still need their dead letters.
func (c *committer) claim(ctx context.Context, tx *transaction, p *part) (bool, map[int]string, error) {
	last, err := c.commits.lock(ctx, tx, p)
	if err != nil {
		return false, nil, err
	}
	if last.number == 0 { // A successor may have deleted the row.
		_, horizon, err := c.commits.read(ctx, tx, p.Writer, c.commits.lineage)
		if err != nil || horizon.covers(p.Checkpoint, p.Time) {
			return true, nil, err
		}
	}
	switch {
	case last.number == p.Number && !p.Published: // The process may have died before it had stored the letters.
		return true, last.rejected, nil
	case last.number >= p.Number:
		return true, nil, nil
	case last.number == p.Number-1, last.number == 0 && c.commits.mayHaveExpired():
		return false, nil, nil
	}
	return false, nil, c.atLoss(p.Checkpoint, last)
}

// writeRows writes a part in batches of the sink's usual size, so that no statement takes longer than in Write.
func (c *committer) writeRows(ctx context.Context, tx *transaction, p *part) (map[int]string, error) {
	w := &c.publisher
	w.tx = tx
	defer func() { w.tx = nil }()

	rejected := map[int]string{}
	first := 0
	for encoded := range slices.Chunk(p.rows, c.task.Config().SinkBatchSize) {
		records, err := decodeStagedRows(encoded)
		if err != nil {
			return nil, setupErrorf("the rows of checkpoint %d cannot be read: %w", p.Checkpoint, err)
		}
		w.beginBatch(len(records))
		if tx.usesSavepoints {
			err = w.writeIsolatingErrors(ctx, records)
		} else {
			err = w.writeAll(ctx, records)
		}
		if err == nil {
			err = w.deleteOutdated(ctx, records)
		}
		if err != nil {
			return nil, err
		}
		for i, err := range w.failed {
			rejected[first+i] = shorten(err.Error())
		}
		first += len(records)
	}
	return rejected, nil
}

// rejections returns the same result whenever a part is published, given the same reasons.
func (p *part) rejections(reasons map[int]string) error {
	var all topology.Rejections
	for _, i := range slices.Sorted(maps.Keys(reasons)) {
		if i < 0 || i >= len(p.rows) {
			return topology.Permanent(fmt.Errorf("the commit table lists a rejected row %d of %d", i, len(p.rows)))
		}
		records, err := decodeStagedRows(p.rows[i : i+1])
		if err != nil {
			return topology.Permanent(err)
		}
		all = append(all, topology.Rejection{Record: records[0].String(), Reason: reasons[i], Time: p.Time})
	}
	return all
}
