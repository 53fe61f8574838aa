package pgsource

import (
	"context"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// repairPlace follows the LSN in the position of a repair. It is above a snapshot's 1, and below any change's.
	repairPlace = 2
	// settleWithin is how long a scan waits for the transactions that were writing to its table at its point.
	settleWithin = 5 * time.Second
	shortPoll    = 20 * time.Millisecond
)

// listWriters returns the transactions that may have changed some tables, but for those that wait for their client,
// and so have not begun to commit. It is limited to some transactions unless that list is null.
const listWriters = `SELECT coalesce(array_agg(DISTINCT virtualtransaction), '{}'),
		current_setting('synchronous_standby_names') <> ''
	FROM pg_locks l WHERE locktype = 'relation' AND relation = ANY ($1) AND granted
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
		AND ($2::text[] IS NULL OR virtualtransaction = ANY ($2))
		AND NOT EXISTS (SELECT FROM pg_stat_activity a WHERE a.pid = l.pid AND state LIKE 'idle in transaction%')`

// takePoint finds a position before which all commits are visible, and needs no slot for that. A commit is in the log
// a moment before other sessions see it, and keeps its locks until they do. So it waits for the table's writers.
func (s *Scan) takePoint(ctx context.Context) error {
	err := s.conn.QueryRow(ctx, `SELECT pg_current_wal_flush_lsn()::text, (extract(epoch FROM now()) * 1000)::int8`).
		Scan(&s.point, &s.millis)
	if err != nil {
		return err
	}
	oids := []uint32{s.layout.OID}
	for _, p := range s.layout.partitions {
		oids = append(oids, p.OID)
	}
	var writers []string
	for deadline := time.Now().Add(settleWithin); ; wait.For(ctx, shortPoll) {
		var synchronous bool
		err := s.conn.QueryRow(ctx, listWriters, oids, writers).Scan(&writers, &synchronous)
		if err != nil || len(writers) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			// Only the wait for a standby keeps a flushed commit hidden this long. Otherwise they are still at work.
			s.Unsettled = synchronous
			return nil
		}
	}
}

func (s *Scan) position(at lsn) []uint64 { return []uint64{s.stored.Epoch, uint64(at), repairPlace} }

// Since is the scan's point as a position.
func (s *Scan) Since() []uint64 { return s.position(s.point) }

// Ceiling returns a position that no change which the source has sent so far is above.
func (s *Scan) Ceiling(ctx context.Context) ([]uint64, error) {
	slot, err := describeSlot(ctx, s.conn, s.names.Slot)
	if err != nil {
		return nil, err
	}
	now, err := loadRecord(ctx, s.lake, s.Source)
	if err == nil && now.Epoch != s.stored.Epoch {
		err = ErrAltered
	}
	return s.position(slot.end), err
}

// Running reports whether the source's reader has its slot.
func (s *Scan) Running(ctx context.Context) (bool, error) {
	slot, err := describeSlot(ctx, s.conn, s.names.Slot)
	return slot.holder != 0, err
}

// flushedEnd returns an LSN that is above every commit that the scan has seen. An asynchronous commit is visible
// before it is flushed, which takes up to three times wal_writer_delay.
func (s *Scan) flushedEnd(ctx context.Context) (lsn, error) {
	var delay int64
	err := s.conn.QueryRow(ctx, `SELECT setting::int8 FROM pg_settings WHERE name = 'wal_writer_delay'`).Scan(&delay)
	if err != nil {
		return 0, err
	}
	slot, err := describeSlot(ctx, s.conn, s.names.Slot)
	written, deadline := slot.written, time.Now().Add(flushWait+3*time.Duration(delay)*time.Millisecond)
	for err == nil && slot.end < written && time.Now().Before(deadline) {
		wait.For(ctx, shortPoll)
		slot, err = describeSlot(ctx, s.conn, s.names.Slot)
	}
	return slot.end, err
}
