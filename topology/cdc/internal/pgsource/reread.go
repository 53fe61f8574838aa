package pgsource

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/zeebo/xxh3"
)

// This file asks a server about the past of its log.

// askPositionAfter is the silence after which a server that reads its log again is asked how far it has come.
const askPositionAfter = time.Second

// endOfTimeline returns where the server's history left an earlier timeline, or 0 if it was never on it.
func (c *catalogue) endOfTimeline(ctx context.Context, timeline int) (lsn, error) {
	if timeline > c.Timeline {
		return 0, nil
	}
	conn, err := c.replicate(ctx)
	if err != nil {
		return 0, err
	}
	defer hangUp(conn)
	history, err := pglogrepl.TimelineHistory(ctx, conn, int32(c.Timeline))
	if codeOf(err) == undefinedFile {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("reading the history of timeline %d: %w", c.Timeline, err)
	}
	for line := range strings.Lines(string(history.Content)) { // each has a timeline, its end and a reason
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == strconv.Itoa(timeline) {
			return pglogrepl.ParseLSN(fields[1])
		}
	}
	return 0, nil
}

// logHas reads the slot again from a landmark's position, and confirms nothing. It returns once it has let go.
func (c *catalogue) logHas(ctx context.Context, asking *pgx.Conn, mark landmark) (bool, error) {
	conn, err := c.replicate(ctx)
	if err != nil {
		return false, err
	}
	found, err := c.search(ctx, conn, mark)
	hangUp(conn)
	if err != nil && !isUnreadable(err) {
		return false, fmt.Errorf("reading the log again at %s: %w", mark.From, err)
	}
	return found, whileBusy(ctx, func() error {
		s, err := describeSlot(ctx, asking, c.names.Slot)
		if err == nil && s.holder == int(conn.PID()) {
			return errBusy
		}
		return err
	})
}

func (c *catalogue) search(ctx context.Context, conn *pgconn.PgConn, mark landmark) (bool, error) {
	options := c.streamOptions()
	if c.Version >= 140000 {
		options.PluginArgs = append(options.PluginArgs, "messages 'true'")
	}
	if err := pglogrepl.StartReplication(ctx, conn, quote(c.names.Slot), mark.From, options); err != nil {
		return false, err
	}
	for heard := time.Now(); time.Since(heard) < maxSilence; {
		waiting, cancel := context.WithTimeout(ctx, askPositionAfter)
		message, err := conn.ReceiveMessage(waiting)
		cancel()
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			return false, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyData:
			heard = time.Now()
			found, passed, wantsReply := mark.compare(m.Data)
			if found || passed {
				return found, nil
			} else if wantsReply {
				err = pglogrepl.SendStandbyStatusUpdate(ctx, conn, pglogrepl.StandbyStatusUpdate{})
			}
		}
		if pgconn.Timeout(err) && ctx.Err() == nil {
			err = pglogrepl.SendStandbyStatusUpdate(ctx, conn, pglogrepl.StandbyStatusUpdate{ReplyRequested: true})
		}
		if err != nil {
			return false, err
		}
	}
	return false, fmt.Errorf("the server has sent nothing for %v", maxSilence)
}

// compare says whether a message of the replication protocol is the landmark, or shows that the server is past it.
func (m landmark) compare(message []byte) (found, passed, wantsReply bool) {
	w := &wire{rest: message}
	kind, at := w.byte(), lsn(w.number(8))
	w.take(8)
	if kind == 'k' {
		return false, at >= m.To, w.byte() != 0
	}
	w.take(8)
	payload := w.rest
	switch w.byte() {
	case 'B':
		commit := commitLandmark(payload)
		return commit == m, commit.From >= m.To, false
	case 'M':
		w.take(1 + 8) // its flags and position
		w.name()
		return xxh3.Hash(w.take(w.number(4))) == m.Hash, false, false
	}
	return false, false, false
}
