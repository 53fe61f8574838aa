package pgsource

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/zeebo/xxh3"
)

// A restored server has the same system identifier, and may have the same timeline, slot and positions, with other
// changes at those positions. So the record also names the last thing in the log that the lake depends on.
// This file keeps that landmark up to date, and loss.go judges a server by it.

// maxConfirmations bounds the positions that are remembered of a user's own slot.
const maxConfirmations = 64

// lineage is the part of the record that says which history of the server the lake has. Version 1 has none of it.
type lineage struct {
	Timeline int `json:"timeline,omitempty"`
	// Started is when the server was started, in microseconds. While that stays the same, its folder is the same.
	Started  int64    `json:"started,omitempty"`
	Landmark landmark `json:"landmark,omitzero"`
	// RawAhead says that raw may have changes from after the landmark. It is stored before any such change is sent.
	RawAhead bool `json:"raw_ahead,omitempty"`
	// Confirmations tell a user's own slot that a crash has moved back from one that was created again.
	Confirmations []lsn `json:"confirmations,omitempty"`
	// Loss keeps the source stopped until its tables can be read again.
	Loss *loss `json:"loss,omitempty"`
}

// landmark is a transaction's commit, or a message that Gale wrote after a snapshot's point.
// The lake depends on the log before From, and the landmark lies between From and To.
type landmark struct {
	From lsn `json:"from"`
	To   lsn `json:"to"`
	// Hash is that of the commit's position, time and transaction ID, or of the message. It is 0 if there is neither.
	Hash uint64 `json:"hash"`
}

// landmark takes a record of version 1 to depend on all the log that it has confirmed.
func (r *record) landmark() landmark {
	if r.Landmark.To == 0 {
		return landmark{From: r.Confirmed, To: r.Confirmed}
	}
	return r.Landmark
}

func (r *record) advanceLandmark(to landmark) {
	if to.From >= r.Landmark.From {
		r.Landmark = to
	}
}

// confirm sets the position that the server may be told once the record is stored.
func (r *record) confirm(at lsn) {
	r.Confirmed = at
	if !r.OwnsSlot && !slices.Contains(r.Confirmations, at) {
		r.Confirmations = append(r.Confirmations[max(len(r.Confirmations)+1-maxConfirmations, 0):], at)
	}
}

// commitLandmark returns the landmark of the transaction that a Begin message of pgoutput opens.
func commitLandmark(begin []byte) landmark {
	w := &wire{rest: begin}
	w.byte()
	commit := lsn(w.number(8))
	return landmark{From: commit, To: commit + 1, Hash: xxh3.Hash(begin)}
}

// beforeSending is called before changes up to a landmark go to raw. It writes to the lake only after a quiet time.
func (r *Reader) beforeSending(ctx context.Context, last landmark) error {
	r.mu.Lock()
	r.record.advanceLandmark(last)
	announced := r.record.RawAhead
	r.record.RawAhead, r.lastSent = true, time.Now()
	r.unsaved = r.unsaved || !announced
	r.mu.Unlock()
	if announced {
		return nil
	}
	return r.save(ctx)
}

// noteReadAhead follows a query whose result goes to raw, and may show commits that the stream has not reached.
func (f *follower) noteReadAhead() error {
	var end lsn
	err := f.aside.QueryRow(f.ctx, `SELECT pg_catalog.pg_current_wal_flush_lsn()::text`).Scan(&end)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.aheadUntil = max(f.aheadUntil, end)
	return err
}

// settleLandmark lets the next save say that raw has nothing after the landmark, if nothing was sent for a while.
func (r *Reader) settleLandmark(quiet time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.record.RawAhead && r.received >= r.aheadUntil && time.Since(r.lastSent) >= quiet {
		r.record.RawAhead, r.unsaved = false, true
	}
}

// markSnapshot stores a landmark for a snapshot's point, before any of its rows are sent.
func (r *Reader) markSnapshot(ctx context.Context, point lsn) error {
	conn, err := r.reconnect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	mark := landmark{From: point, To: point}
	if r.Version >= 140000 { // which lets pgoutput send messages
		if mark, err = writeMark(ctx, conn, point); err != nil {
			return err
		}
	}
	r.mu.Lock()
	r.record.advanceLandmark(mark)
	r.unsaved = true
	r.mu.Unlock()
	return r.save(ctx)
}

// writeMark writes a random message to the log. Taking a transaction ID makes the commit flush it.
func writeMark(ctx context.Context, conn *pgx.Conn, point lsn) (landmark, error) {
	content := rand.Text()
	mark := landmark{From: point, Hash: xxh3.HashString(content)}
	err := conn.QueryRow(ctx, `SELECT pg_logical_emit_message(false, 'gale', $1::text)::text,
		txid_current(), set_config('synchronous_commit', 'local', true)`, content).Scan(&mark.To, nil, nil)
	if codeOf(err) == insufficientPrivilege {
		return landmark{From: point, To: point}, nil
	}
	return mark, err
}

var errOtherServer = errors.New("the url has led to another server, or the server was restarted")

// checkSameStart is checkSameServer for a replication connection, which takes only simple queries.
func (r *Reader) checkSameStart(ctx context.Context, conn *pgconn.PgConn) error {
	query := fmt.Sprintf("SELECT WHERE (extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8 = %d",
		r.Started)
	results, err := conn.Exec(ctx, query).ReadAll()
	if err == nil && results[0].CommandTag.RowsAffected() == 0 {
		return errOtherServer
	}
	return err
}

// checkSameServer keeps a URL that has come to lead elsewhere, or to a restored server, from bringing its rows.
func (r *Reader) checkSameServer(ctx context.Context, conn *pgx.Conn) error {
	at, err := describeServer(ctx, conn)
	if err == nil && (at.System != r.System || at.Started != r.Started) {
		return errOtherServer
	}
	return err
}

// reconnect returns another connection to the server whose log is being read.
func (r *Reader) reconnect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := r.checkSameServer(ctx, conn); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}
