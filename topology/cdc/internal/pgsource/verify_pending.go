package pgsource

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// A running reader gets catchUpWithin to store what a scan has seen, and catchUpStall for each step towards that.
	catchUpWithin = 5 * time.Minute
	catchUpStall  = 45 * time.Second
	catchUpPoll   = 200 * time.Millisecond
	// maxPeeked bounds the messages that the server decodes and keeps for one look at a slot.
	maxPeeked = 1_000_000
)

// ErrUndecided says that the changes which the lake is yet to get could not be listed.
var ErrUndecided = errors.New("rows that are only behind cannot be told from wrong ones")

// Pending makes sure that each change which the scan has seen is either in raw or visited. It first waits for the
// source's reader if that is running. Then it reads what is left from the slot, without moving the slot.
func (s *Scan) Pending(ctx context.Context, visit func(*feed.Record) error) error {
	end, err := s.flushedEnd(ctx)
	if err != nil {
		return err
	}
	confirmed, err := s.awaitReader(ctx, end)
	if err != nil || confirmed >= end {
		return err
	}
	if err := s.peek(ctx, confirmed, end, visit); err != nil {
		return fmt.Errorf("%w: reading the slot: %w", ErrUndecided, err)
	}
	return nil
}

// awaitReader returns the LSN before which raw has every transaction.
func (s *Scan) awaitReader(ctx context.Context, end lsn) (confirmed lsn, _ error) {
	began, moved := time.Now(), time.Now()
	for {
		running, err := s.Running(ctx)
		if err != nil {
			return 0, err
		}
		now, err := loadRecord(ctx, s.lake, s.Source)
		if err != nil {
			return 0, err
		}
		if now.Confirmed != confirmed {
			confirmed, moved = now.Confirmed, time.Now()
		}
		if confirmed >= end || !running || time.Since(moved) > catchUpStall || time.Since(began) > catchUpWithin {
			return confirmed, nil
		}
		wait.For(ctx, min(catchUpPoll, s.PollEvery))
	}
}

// peek uses a temporary copy of the slot, so that the reader can take the slot at any time. If the server has no room
// for a copy it uses the slot itself, and a reader that begins meanwhile waits.
func (s *Scan) peek(ctx context.Context, from, end lsn, visit func(*feed.Record) error) error {
	conn, err := s.connect(ctx) // the copy goes with it at the latest
	if err != nil {
		return err
	}
	defer hangUp(conn)
	slot := "gale_verify_" + strings.ToLower(rand.Text())
	_, err = conn.Exec(ctx, `SELECT pg_copy_logical_replication_slot($1, $2, true)`, s.names.Slot, slot)
	if err != nil {
		slot = s.names.Slot
	} else {
		defer func() { _ = dropSlot(ctx, conn, slot) }()
	}
	d, count := &decoder{surroundings: &peeker{s, ctx}, relations: map[uint32]*relation{}}, 0
	take := func(text []byte) error {
		message, err := hex.AppendDecode(nil, text)
		if err == nil {
			err = d.decode(0, message)
		}
		for i := 0; i < len(d.chunk.Records) && d.commit >= from && err == nil; i++ {
			err = visit(&d.chunk.Records[i])
		}
		d.chunk, d.size = feed.Chunk{}, 0
		return err
	}
	query := fmt.Sprintf(`SELECT encode(data, 'hex') FROM pg_logical_slot_peek_binary_changes(%s, '%s', %d,
		'proto_version', '1', 'publication_names', %s)`,
		literal(slot), end, maxPeeked, literal(quote(s.names.Publication)))
	var refusal error
	err = s.charset.query(ctx, conn, query, nil, func(row []cell) bool {
		count++
		refusal = take(row[0].text)
		return refusal == nil
	})
	if err == nil && count >= maxPeeked {
		err = fmt.Errorf("it has more than %d changes", maxPeeked)
	}
	return cmp.Or(refusal, err)
}

// peeker is the surroundings of a decoder of which only the keys of one table's changes are wanted.
type peeker struct {
	*Scan
	ctx context.Context
}

func (p *peeker) captured(oid uint32) *table {
	if oid != p.layout.OID {
		return nil
	}
	return p.layout.table
}

func (p *peeker) layOut(t *table, columns []sentColumn, _ lsn) (*layout, error) {
	var fields []field
	for at, c := range columns {
		c.name = p.charset.decodeName([]byte(c.name))
		if t.excludes(c.name) {
			continue
		}
		typ, err := p.types.resolve(p.ctx, p.conn, c.oid)
		if errors.Is(err, errNoType) { // so the column has been dropped or changed since
			continue
		} else if err != nil {
			return nil, err
		}
		sent := t.field(c.name, typ, c.modifier, at)
		sent.identifies = c.identifies
		fields = append(fields, sent)
	}
	l := p.newLayout(t, fields)
	if l == nil {
		return nil, errors.New("some of its changes have another key")
	}
	return l, nil
}

// deliver sends the old row and the new one apart, each with its own key. In a table with no key they have the copy 0.
func (p *peeker) deliver(d *decoder, l *layout, c change) error {
	if c.before != nil && c.after != nil {
		old := c
		old.op, old.after, c.before = 'd', nil, nil
		d.add(l.record(old))
	}
	d.add(l.record(c))
	return nil
}
