package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

// A page is read whole before any of it is sent, so that no lock is held while the lake or the throttle makes it wait.
const (
	firstPageRows = 64
	maxPageRows   = 16 << 10
	maxPageBytes  = 8 << 20
)

// page is some rows in chunks, each with the cursor after it.
type page struct {
	chunks  []feed.Chunk
	cursors []cursor
	rows    int
	bytes   int
	// at is the cursor after the last row, and lastChunk the size of the last chunk.
	at        cursor
	lastChunk int
}

// read goes on from the job's cursor to the table's end, or the sitting's.
func (s *sitting) read(ctx context.Context, j job) error {
	l, err := s.layOut(ctx, j)
	if err == nil && l.unenforcedKey && j.sent.Rows == 0 {
		err = s.findEqualKeys(ctx, l)
	} else if err == nil && l.keyless {
		err = s.sort(ctx, l, j.sent)
	}
	if s.conn.PgConn().TxStatus() == 'I' { // the view has ended, so the next table needs another sitting
		defer hangUp(s.conn)
	}
	if err = errors.Join(err, s.unlock(ctx)); err != nil {
		return err
	}
	if err := s.sendDescription(ctx, j, l); err != nil {
		return err
	}
	if l.keyless {
		sorted := new(cursorRows)
		return s.readPages(ctx, j, func(limit int) (page, error) { return s.readSorted(ctx, sorted, l, j.sent, limit) })
	}
	sending, cancel := context.WithDeadline(ctx, s.ends)
	defer cancel()
	return s.readPages(sending, j, func(limit int) (page, error) {
		p, err := s.readPage(ctx, l, j.sent, limit)
		return p, errors.Join(err, s.unlock(ctx))
	})
}

// readPages sends pages at the rate that the source allows, and stops without an error when sending ends.
func (s *sitting) readPages(sending context.Context, j job, next func(limit int) (page, error)) error {
	most := maxPageRows
	if s.SnapshotRate > 0 {
		most = min(most, max(s.SnapshotRate/4, 1))
	}
	for limit, shown := min(firstPageRows, most), time.Now(); !j.sent.Ended && sending.Err() == nil; {
		began := time.Now()
		p, err := next(limit)
		if err != nil {
			return err
		}
		if err := s.send(sending, j, p); err != nil {
			return err
		}
		if s.SnapshotRate > 0 {
			wait.For(sending, time.Duration(p.rows)*time.Second/time.Duration(s.SnapshotRate)-time.Since(began))
		}
		if time.Since(shown) > min(time.Second, s.PollEvery) {
			_, toClose, _ := s.jobs()
			_ = s.finish(sending, toClose) // so that they do not wait for this one; it fails only when sending ends
			s.show()
			shown = time.Now()
			if s.yields(j) {
				break
			}
		}
		limit = max(min(4*p.rows, most, p.rows*(maxPageBytes/2)/max(p.bytes, 1)), 1)
	}
	return nil
}

// unlock keeps the view, and lets an ALTER TABLE through, behind which the application's queries would wait.
func (s *sitting) unlock(ctx context.Context) error {
	if s.conn.IsClosed() || s.conn.PgConn().TxStatus() == 'I' {
		return nil
	}
	_, err := s.conn.Exec(ctx, "ROLLBACK TO unlocked")
	return err
}

// currentLayout takes the columns that a table has in the sitting's view, whatever the watch has seen.
func (s *sitting) currentLayout(ctx context.Context, known *table) (*layout, error) {
	p, err := s.publication(ctx, s.conn)
	if err != nil {
		return nil, err
	}
	tables, err := s.describe(ctx, s.conn, p, map[uint32]Choice{known.OID: known.Choice})
	if err != nil {
		return nil, err
	} else if len(tables) == 0 || tables[0].problem != nil || tables[0].quoted() != known.quoted() {
		return nil, errOutdated
	}
	t, fields := tables[0], []field(nil)
	for at, c := range t.fields {
		typ, err := s.types.resolve(ctx, s.conn, c.Type)
		if err != nil {
			return nil, err
		}
		fields = append(fields, t.field(c.Name, typ, c.Modifier, at))
	}
	return s.newLayout(t, fields), nil
}

// layOut returns the layout of a job's table, and records the point at which its snapshot begins.
func (s *sitting) layOut(ctx context.Context, j job) (*layout, error) {
	l, err := s.currentLayout(ctx, j.table)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	isUnseen := l.keyless && !j.stored.Shape.hasColumnsOf(l.table)
	if j.stored.Snapshot != j.snapshot || j.stored.Shape.outdatedBy(l.table, nil) != "" || isUnseen {
		return nil, errOutdated
	}
	if j.stored.Since == 0 {
		j.stored.Since = s.point
	}
	// With no key, the stream drops the changes before the point, and may have sent some that they undo.
	j.Replaces = j.Replaces || l.keyless
	return l, nil
}

// published returns the condition that the publication has for the table's rows.
func (t *table) published() string { return "(" + cmp.Or(t.Filter, "true") + ")" }

func (s *sitting) readPage(ctx context.Context, l *layout, from cursor, limit int) (page, error) {
	p, order, condition := page{at: from}, l.pick(l.order), l.published()
	after := from.key(l.charset)
	if after != nil {
		condition += " AND " + comparison(order, ">")
	}
	if err := findOperators(ctx, s.conn, order); err != nil {
		return p, err
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d",
		selectList(l.fields), l.from(), condition, selectList(order), limit)
	err := l.query(ctx, s.conn, query, after, func(row []cell) bool {
		p.at.setKey(order, row)
		return s.addRow(&p, l, row, 0)
	})
	if err != nil {
		return p, err
	}
	p.end(limit, s.millis)
	return p, s.checkStorage(ctx, l.table)
}

// key returns the last key in the database's encoding, or nil before the first.
func (c cursor) key(encoding *charset) [][]byte {
	key := c.AfterBytes
	for _, text := range c.After {
		key = append(key, encoding.encode(text))
	}
	return key
}

func (c *cursor) setKey(order []field, row []cell) {
	c.After, c.AfterBytes = nil, nil
	plain := !slices.ContainsFunc(order, func(f field) bool { return !isASCII(row[f.at].text) })
	for i := range order {
		if text := row[order[i].at].text; plain {
			c.After = append(c.After, string(text))
		} else {
			c.AfterBytes = append(c.AfterBytes, append([]byte{}, text...))
		}
	}
}

// addRow reports whether the page has room for another. Rows that are larger than expected are left for the next.
func (s *sitting) addRow(p *page, l *layout, row []cell, number int64) bool {
	c := change{op: 'r', after: row, copy: number, commit: s.point, at: 1, millis: s.millis, snapshot: true}
	r, fits := l.envelope(c)
	if !fits {
		s.trackMissing(l, c, fits)
	}
	p.at.Rows, p.at.Millis = p.at.Rows+1, s.millis
	if p.chunks == nil || p.lastChunk >= feed.ChunkBytes {
		p.chunks, p.cursors, p.lastChunk = append(p.chunks, feed.Chunk{}), append(p.cursors, p.at), 0
	}
	last := len(p.chunks) - 1
	p.chunks[last].Records, p.cursors[last] = append(p.chunks[last].Records, r), p.at
	p.rows, p.bytes, p.lastChunk = p.rows+1, p.bytes+r.Size(), p.lastChunk+r.Size()
	return p.bytes < maxPageBytes
}

// end marks the end of the table, if the page has fewer rows than it could.
func (p *page) end(limit int, millis int64) {
	if p.rows < limit && p.bytes < maxPageBytes {
		p.at.Ended, p.at.Millis = true, millis
		p.chunks, p.cursors = append(p.chunks, feed.Chunk{}), append(p.cursors, p.at)
	}
}

// checkStorage is needed since a table that was rewritten after the point looks empty, and a partition that was attached
// after it shows its rows. It runs while the page's lock is held.
func (s *sitting) checkStorage(ctx context.Context, t *table) error {
	oids := []uint32{t.OID}
	for _, p := range t.partitions {
		oids = append(oids, p.OID)
	}
	var same bool
	err := s.conn.QueryRow(ctx, `SELECT bool_and(relfilenode = coalesce(pg_relation_filenode(oid), 0))
		AND to_regclass(convert_from($2, getdatabaseencoding()))::oid IS NOT DISTINCT FROM $3::oid
		AND NOT EXISTS (SELECT FROM pg_partition_tree($3::oid) WHERE isleaf AND relid <> ALL ($1::oid[]))
		FROM pg_class WHERE oid = ANY ($1)`, oids, s.charset.encode(t.quoted()), t.OID).Scan(&same)
	if err == nil && !same {
		return errOutdated
	}
	return err
}

// send stops without an error when the sitting's time is up.
func (s *sitting) send(ctx context.Context, j job, p page) error {
	for i, at := range p.cursors {
		sent := s.out.Send(ctx, p.chunks[i], func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if j.Stored, s.unsaved = at, true; at.Ended {
				s.snapshotNow.Ring()
			}
		}) == nil
		if !sent {
			break
		}
		s.mu.Lock()
		j.sent, j.failure = at, nil
		void := j.stored.Snapshot != j.snapshot
		if s.mu.Unlock(); void {
			return errOutdated
		}
	}
	return nil
}
