package pgsource

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// maxSitting is how long one view of the database is held, during which VACUUM must keep the rows that it shows.
	maxSitting = 2 * time.Minute
	// triesOfOnce is how often a single run begins a snapshot that fails.
	triesOfOnce = 3
)

// errOutdated says that a table has changed in a way that the watch has yet to see, or that its snapshot was begun again.
var errOutdated = errors.New("the table was altered meanwhile")

// job is a snapshot of a table. It is void once the record has another.
type job struct {
	*table
	*snapshot
	stored *tableRecord
}

// takeSnapshots has the stream of a single run go on to where all that was read is consistent, and end there.
func (r *Reader) takeSnapshots(ctx context.Context, end lsn) error {
	for failures := 0; ctx.Err() == nil; {
		toRead, toClose, waiting := r.jobs()
		if err := r.finish(ctx, toClose); err != nil {
			return err
		}
		switch {
		case len(toRead) > 0:
			r.setUntil(0)
			point, failed := r.sit(ctx, toRead)
			if end = max(end, point); ctx.Err() != nil {
				return ctx.Err()
			}
			if r.show(); failed {
				failures++
				wait.For(ctx, topology.Backoff(failures, lookRest, r.PollEvery+lookRest))
			} else {
				failures = 0
			}
		case r.Once && !waiting:
			r.setUntil(end)
			r.confirmNow.Ring()                // the server's answer wakes the stream
			r.snapshotNow.Wait(ctx, time.Hour) // the rest of the log may show that another is due
		default:
			r.show()
			r.snapshotNow.Wait(ctx, time.Hour)
		}
	}
	return nil
}

func (r *Reader) setUntil(end lsn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.until = end
}

// hasSnapshotToSend keeps a single run from ending. It is called with the lock held.
func (r *Reader) hasSnapshotToSend() bool {
	for _, t := range r.record.Tables {
		if s := t.Snapshot; s != nil && !s.closing && s.failures < triesOfOnce {
			return true
		}
	}
	return false
}

// jobs puts the small tables first, so that they do not wait for a large one.
func (r *Reader) jobs() (toRead, toClose []job, waiting bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range *r.tables.Load() {
		stored := r.record.Tables[t.Name]
		switch s := stored.Snapshot; {
		case s == nil, s.closing, r.Once && s.failures >= triesOfOnce:
		case !s.sent.Ended:
			toRead = append(toRead, job{t, s, stored})
		case s.Stored.Ended || !s.Replaces: // the truncate waits for the rows, so that the table is never without them
			toClose = append(toClose, job{t, s, stored})
		default:
			waiting = true
		}
	}
	slices.SortFunc(toRead, func(a, b job) int {
		return cmp.Or(cmp.Compare(a.estimatedRows(), b.estimatedRows()), cmp.Compare(a.Name, b.Name))
	})
	return toRead, toClose, waiting
}

// finish fails only when ctx ends, and leaves the rest to be finished later.
func (r *Reader) finish(ctx context.Context, jobs []job) error {
	for _, j := range jobs {
		if err := r.sendEnd(ctx, j); err != nil {
			return err
		}
		r.mu.Lock()
		j.closing = true
		r.mu.Unlock()
	}
	return nil
}

// sendEnd sends the truncate that removes the rows which were not seen again. It ranks just below the first that were read.
func (r *Reader) sendEnd(ctx context.Context, j job) error {
	r.mu.Lock()
	since, void := j.stored.Since, j.stored.Snapshot != j.snapshot
	if r.mu.Unlock(); void {
		return nil
	}
	var chunk feed.Chunk
	if j.Replaces {
		l := &layout{table: j.table}
		l.describe(r.Database, r.record.Epoch)
		chunk.Records = []feed.Record{l.record(change{op: 't', commit: since, millis: j.sent.Millis, snapshot: true})}
	}
	return r.out.Send(ctx, chunk, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if j.stored.Snapshot == j.snapshot {
			j.stored.Snapshot, r.unsaved = nil, true
			r.snapshotNow.Ring()
		}
	})
}

// sitting is one view of the database, which shows the transactions that were committed before its point and no other.
type sitting struct {
	*Reader
	conn   *pgx.Conn
	point  lsn
	millis int64
	ends   time.Time
}

// sit reads for as long as one view may be held. A table that fails keeps no other from being read.
func (r *Reader) sit(ctx context.Context, jobs []job) (_ lsn, failed bool) {
	s := &sitting{Reader: r}
	shared := s.begin(ctx)
	if shared == nil {
		shared = r.markSnapshot(ctx, s.point)
	}
	if s.conn != nil {
		defer hangUp(s.conn)
	}
	for _, j := range jobs {
		err := shared
		if shared == nil && (s.conn.IsClosed() || time.Now().After(s.ends)) {
			break
		} else if shared == nil {
			err = s.read(ctx, j)
		}
		if ctx.Err() != nil {
			break
		}
		r.mu.Lock()
		if failed = failed || err != nil; errors.Is(err, errOutdated) {
			r.lookNow.Ring()
		} else if j.failure = err; err != nil {
			j.failures++
		}
		r.mu.Unlock()
	}
	return s.point, failed
}

func (s *sitting) begin(ctx context.Context) error {
	made, release, err := s.exportView(ctx)
	defer release()
	if err != nil {
		return err
	}
	if s.conn, err = s.connect(ctx); err != nil {
		return err
	}
	_, err = s.conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+literal(made.snapshot)+"; SAVEPOINT unlocked")
	if err != nil {
		return err
	}
	if err := s.checkSameServer(ctx, s.conn); err != nil {
		return err
	}
	s.point, s.ends = made.point, time.Now().Add(maxSitting)
	return s.conn.QueryRow(ctx, `SELECT (extract(epoch FROM now()) * 1000)::int8`).Scan(&s.millis)
}
