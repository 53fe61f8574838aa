package postgres

import (
	"bytes"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/tuple"
)

// writer is one task of the write bolt.
type writer struct {
	options  BoltOptions
	declared []string
	applier  change.Applier
	// updates is set if the input is updating, whether its changes are applied or appended.
	updates bool

	db database
	// tx is nil unless a committer writes in a transaction.
	tx            *transaction
	target        *target
	describedAt   time.Time
	alreadyStored topology.Counter

	// These survive an outage, after which the engine passes the same batch again, so that committed rows are not
	// written twice. done is true for each record that was written or has failed permanently.
	done   []bool
	failed topology.RecordErrors

	encoder  encoder
	grouper  grouper
	copyData []byte
}

func (w *writer) Open(task *topology.Task) error {
	w.alreadyStored = task.Counter("already_stored")
	return w.db.open(w.options.Connection, func() error {
		if err := w.describe(task.Context()); err != nil || w.declared == nil {
			return err
		}
		if _, err := w.target.newLayout(w.declared); err != nil {
			return setupError{err}
		}
		return nil
	})
}

func (w *writer) Close() error {
	w.db.close()
	return nil
}

func (w *writer) describe(ctx context.Context) error {
	return w.db.do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		t, err := describeTable(ctx, conn, w.options.Schema, w.options.Table)
		if err != nil {
			return err
		}
		resolved, err := newTarget(t, &w.options, w.applier.IsUpdating())
		if err == nil {
			w.target = resolved
			w.describedAt = time.Now()
		}
		return err
	})
}

// Write first tries the batch with the cached description of the table. If that fails in a way that a schema change
// could explain, it reads the catalog again before it fails any record.
func (w *writer) Write(ctx context.Context, records []tuple.Tuple) error {
	if len(w.done) != len(records) {
		w.beginBatch(len(records))
	}
	err := errStaleDescription
	if time.Since(w.describedAt) < catalogTTL {
		err = w.writeAll(ctx, records)
	}
	if mayBeSchemaChange(err) {
		err = w.describe(ctx)
		if err == nil {
			err = w.writeIsolatingErrors(ctx, records)
		}
	}
	if err != nil {
		return permanentIfSetupFault(err)
	}
	w.done = nil
	if len(w.failed) > 0 {
		return w.failed
	}
	return nil
}

func (w *writer) beginBatch(size int) {
	w.done = make([]bool, size)
	w.failed = topology.RecordErrors{}
}

func (w *writer) executor() executor {
	if w.tx != nil {
		return w.tx
	}
	return &w.db
}

// writeAll is the fast path. It stops at the first error, and fails no record.
func (w *writer) writeAll(ctx context.Context, records []tuple.Tuple) (err error) {
	groups := w.group(records, false, func(int, error) { err = errStaleDescription })
	for i := 0; i < len(groups) && err == nil; i++ {
		err = w.commit(ctx, groups[i].shape, groups[i].rows)
	}
	return err
}

// writeIsolatingErrors finds the bad records by bisection, fails them, and writes the others.
func (w *writer) writeIsolatingErrors(ctx context.Context, records []tuple.Tuple) error {
	fail := func(record int, err error) {
		w.done[record] = true
		w.failed[record] = rejection(err)
	}
	// An update may depend on an earlier delete of another key, which has freed a value of another unique index.
	for _, g := range w.group(records, w.applier.IsUpdating(), fail) {
		err := bisect(g.rows,
			func(rows []row) error { return w.commitNew(ctx, g.shape, rows) },
			func(r row, err error) { fail(r.record, withColumnName(ctx, w.executor(), g.shape.columns, r, err)) })
		if err != nil {
			return err
		}
	}
	return nil
}

// group encodes the records that are not done, and groups them into statements.
func (w *writer) group(records []tuple.Tuple, inOrder bool, onEncodeError func(record int, err error)) []group {
	w.encoder.reset()
	w.grouper.reset(inOrder || w.target.RefersToSelf)
	for i, t := range records {
		if w.done[i] {
			continue
		}
		if s, cells, err := w.encode(t); err != nil {
			onEncodeError(i, err)
		} else if s != nil {
			w.grouper.add(s, row{i, cells})
		}
	}
	return w.grouper.groups
}

// encode returns the shape that writes or deletes a tuple's row, and its cells. The shape is nil for a tuple to skip.
func (w *writer) encode(t tuple.Tuple) (*shape, [][]byte, error) {
	action, values, err := w.applier.Read(t)
	switch {
	case err != nil, action == change.Skip:
		return nil, nil, err
	case action == change.Remove:
		return w.target.encodeKey(&w.encoder, values)
	}
	return w.target.encode(&w.encoder, values)
}

// commit writes rows with one statement, so that either all or none are written.
func (w *writer) commit(ctx context.Context, s *shape, rows []row) error {
	err := w.executor().do(ctx, func(ctx context.Context, conn *pgx.Conn) (err error) {
		if !s.usesCopy {
			_, err = execBatch(ctx, conn, s.write, len(s.columns), rows).Close()
			return err
		}
		w.copyData = appendCopyData(w.copyData[:0], rows)
		if _, err = conn.PgConn().CopyFrom(ctx, bytes.NewReader(w.copyData), s.write); err != nil {
			w.copyData = nil // pgx may still be reading the buffer.
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, r := range rows {
		w.done[r.record] = true
	}
	return nil
}

// commitNew is commit for rows that may be replays. In insert mode, a row that is already stored counts as written.
func (w *writer) commitNew(ctx context.Context, s *shape, rows []row) error {
	rows = w.remaining(rows)
	if len(rows) == 0 {
		return nil
	}
	writeErr := w.commit(ctx, s, rows)
	if state := sqlState(writeErr); s.findStored == "" || state != uniqueViolation && state != exclusionViolation {
		return writeErr
	}
	// After an error that is not an outage, such as a missing SELECT privilege, the original error stands.
	if err := w.markStoredRows(ctx, s, rows); faultOf(err) == serverFault {
		return err
	}
	switch rest := w.remaining(rows); len(rest) {
	case 0:
		return nil
	case len(rows):
		return writeErr
	default:
		return w.commit(ctx, s, rest)
	}
}

func (w *writer) remaining(rows []row) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return w.done[r.record] })
}

// markStoredRows marks the rows that the table already has as done.
func (w *writer) markStoredRows(ctx context.Context, s *shape, rows []row) error {
	return w.executor().do(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		result := execBatch(ctx, conn, s.findStored, len(s.columns), rows).Read()
		for _, found := range result.Rows {
			ordinal, err := strconv.Atoi(string(found[0]))
			if err != nil {
				return err
			}
			w.done[rows[ordinal-1].record] = true
			w.alreadyStored.Add(1)
		}
		return result.Err
	})
}
