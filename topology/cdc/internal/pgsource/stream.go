package pgsource

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

// follower is the stream's loop, and the surroundings of its decoder.
type follower struct {
	*Reader
	ctx context.Context
	// aside is for questions to the database, and is made for the first.
	aside *pgx.Conn
	// visible is the last transaction that other sessions were found to see.
	visible uint32
	// last is the latest transaction, and described has the relations that the server has described since the last change.
	last      landmark
	described []uint32
	// silence is how long it has waited for the next message.
	silence time.Duration
	holding
}

func (r *Reader) stream(ctx context.Context) error {
	f := &follower{Reader: r, ctx: ctx, holding: holding{held: map[uint32]*held{}}}
	defer f.stopHolding()
	interrupted := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		_ = r.link.Conn.SetReadDeadline(time.Now()) // it fails only if there is no read to end
		close(interrupted)
	})
	defer func() {
		if !disarm() {
			<-interrupted
		}
		if f.aside != nil {
			hangUp(f.aside)
		}
	}()
	d := &decoder{surroundings: f, relations: map[uint32]*relation{}}
	for {
		if err := f.receive(d); err != nil {
			return err
		}
		if err := f.sendHeld(ctx, d); err != nil {
			return err
		}
		r.mu.Lock()
		ended := d.commit == 0 && r.until != 0 && max(f.settled(d), r.received) >= r.until && !r.hasSnapshotToSend()
		r.mu.Unlock()
		if ended || d.size == 0 || d.size >= feed.ChunkBytes || d.commit == 0 && r.link.Frontend.ReadBufferLen() == 0 {
			if err := f.send(d); err != nil {
				return err
			}
		}
		if ended {
			return errEnded
		}
	}
}

func (f *follower) receive(d *decoder) error {
	patience := maxSilence
	if f.heldChanges > 0 {
		patience = heldPoll
	}
	if err := errors.Join(f.link.Conn.SetReadDeadline(time.Now().Add(patience)), f.ctx.Err()); err != nil {
		return err
	}
	message, err := f.link.Frontend.Receive()
	if err == nil {
		f.silence = 0
	} else if errors.Is(err, os.ErrDeadlineExceeded) && f.silence+patience < maxSilence {
		f.silence += patience
		return nil // the next call goes on with a message that has come in part
	}
	switch m := message.(type) {
	case *pgproto3.CopyData:
		return f.take(d, &wire{rest: m.Data})
	case *pgproto3.ErrorResponse:
		err = pgconn.ErrorResponseToPgError(m)
		if isUnreadable(err) {
			return f.giveUpSlot(f.ctx, err)
		}
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		err = errors.New("the server has ended it")
	}
	if err != nil {
		return fmt.Errorf("following the log: %w", err)
	}
	return nil
}

func (f *follower) take(d *decoder, w *wire) error {
	kind, at := w.byte(), lsn(w.number(8))
	switch {
	case kind == 'w' && w.take(8+8) != nil:
		err := d.decode(at, w.rest)
		if err == nil {
			f.observe(d, w.rest)
		}
		return err
	case kind == 'k' && w.take(8) != nil:
		if d.commit == 0 { // every transaction that was committed before it has come
			d.reached = max(d.reached, at)
		}
		if w.byte() != 0 { // as by a server that cannot shut down before all is confirmed
			f.confirmNow.Ring()
		}
		return nil
	}
	return fmt.Errorf("following the log: a message of the kind %q is malformed", kind)
}

// send moves the position on at once if nothing is on its way, which keeps the slot going while the tables are idle.
func (f *follower) send(d *decoder) error {
	chunk, hasAny := d.chunk, d.size > 0
	d.chunk, d.size = feed.Chunk{}, 0
	if hasAny {
		if err := f.beforeSending(f.ctx, f.last); err != nil {
			return err
		}
	}
	f.mu.Lock()
	reached := max(f.received, f.settled(d))
	if f.received = reached; hasAny {
		f.unstored++
	} else if f.unstored == 0 {
		f.stored = reached
	}
	if f.mu.Unlock(); !hasAny {
		return nil
	}
	return f.out.Send(f.ctx, chunk, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.stored, f.unsaved, f.unstored = reached, true, f.unstored-1; f.unstored == 0 {
			f.stored = f.received
		}
	})
}

func (f *follower) captured(oid uint32) *table { return (*f.tables.Load())[oid] }

func (f *follower) connectAside() (err error) {
	if f.aside == nil {
		f.aside, err = f.reconnect(f.ctx)
	}
	return err
}

// layOut goes by the columns that the table had at the time, which may be more or fewer than the watch has seen.
func (f *follower) layOut(t *table, columns []sentColumn, commit lsn) (*layout, error) {
	var fields []field
	known, retyped := 0, false
	for at, c := range columns {
		c.name = f.charset.decodeName([]byte(c.name))
		if t.excludes(c.name) {
			continue
		}
		if _, cached := f.types.known.Load(c.oid); !cached {
			if err := f.connectAside(); err != nil {
				return nil, err
			}
		}
		typ, err := f.types.resolve(f.ctx, f.aside, c.oid)
		if errors.Is(err, errNoType) { // so the column has been dropped or changed since
			continue
		} else if err != nil {
			return nil, err
		}
		if now, ok := t.column(c.name); ok {
			known++
			retyped = retyped || now.Type != c.oid
		}
		sent := t.field(c.name, typ, c.modifier, at)
		sent.identifies = c.identifies
		fields = append(fields, sent)
	}
	l := f.newLayout(t, fields)
	if l != nil && !l.isIdentified() {
		l = nil
	}
	if known < len(fields) || retyped || l == nil {
		f.lookNow.Ring()
	}
	// A rename, another type or another replica identity may have been taken back before the watch could see it.
	if renamed := known < len(fields) && known < len(t.fields); renamed || retyped || l == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.outdate(t, commit, "it had other columns, other types or another replica identity for a time")
	}
	return l, nil
}

func (r *Reader) newLayout(t *table, fields []field) *layout {
	return newLayout(t, fields, r.Database, r.record.Epoch, r.charset)
}
