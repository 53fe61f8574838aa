package pgsource

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// The log does not say how many equal rows a table with no key has, so the server is asked, for many changes at once.
// It counts them as they are now. Once the stream has come that far, taking back the changes in between gives the
// number before each change. An insert then sets the next copy and a delete removes the last. These events are the
// same however the changes are batched, so they may be sent twice like any other.

const (
	// minCountRest and restPerCount times the duration of a table's count pass before its next.
	minCountRest = 200 * time.Millisecond
	restPerCount = 9
)

// counter is a count that runs beside the stream, on a connection of its own.
type counter struct {
	held    *held
	changes *spool
	began   time.Time
	cancel  context.CancelFunc
	// done is closed when count, err and took are set.
	done  chan struct{}
	count *count
	err   error
	took  time.Duration
}

// startCount begins that of the table which has waited longest, unless one is under way.
func (f *follower) startCount(ctx context.Context) {
	if f.counter != nil {
		return
	}
	var due *held
	var oid uint32
	hurried := f.heldChanges > maxHeldChanges/4 || f.heldBytes > maxHeldBytes/4
	for candidate, h := range f.held {
		waits := h.count == nil && (h.counting != nil || h.uncounted != nil)
		rested := time.Now().After(h.nextCount) || hurried && h.counting == nil
		if waits && rested && (due == nil || h.nextCount.Before(due.nextCount)) {
			due, oid = h, candidate
		}
	}
	t := f.captured(oid)
	if due == nil || t == nil {
		return
	}
	if due.counting == nil { // otherwise its count is tried again
		due.counting, due.uncounted = due.uncounted, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	c := &counter{held: due, changes: due.counting, began: time.Now(), cancel: cancel, done: make(chan struct{})}
	f.counter = c
	go func() {
		defer close(c.done)
		c.count, c.err = f.countRows(ctx, t, c.changes)
		c.took = time.Since(c.began)
	}()
}

func (f *follower) stopCounter() {
	if f.counter != nil {
		f.counter.cancel()
		<-f.counter.done
		f.counter = nil
	}
}

// collectCount takes the result of the count under way, if that has ended.
func (f *follower) collectCount() error {
	c := f.counter
	if c == nil {
		return nil
	}
	select {
	case <-c.done:
	default:
		return nil
	}
	f.stopCounter()
	h := c.held
	h.nextCount = time.Now().Add(minCountRest)
	switch code := codeOf(c.err); {
	case c.err == nil:
		h.count = c.count
		if !f.Once {
			h.nextCount = h.nextCount.Add(restPerCount * c.took)
		}
	case errors.Is(c.err, errOutdated), code == lockNotAvailable:
		f.lookNow.Ring()
	case errors.Is(c.err, errUncountable), code != "" && !isOutage(c.err):
		// If the snapshot fails too, that is reported of this table alone.
		f.replaceBySnapshot(h, 0, fmt.Sprintf("its rows could not be counted: %v", c.err))
	default:
		return fmt.Errorf("counting rows of %s: %w", h.name, c.err)
	}
	return nil
}

// isOutage tells the server's errors that concern every table from those of one query.
func isOutage(err error) bool {
	_, refused := errors.AsType[oneLine](err)
	return refused || strings.HasPrefix(codeOf(err), "08") || strings.HasPrefix(codeOf(err), "57P")
}

// applyCount sends the changes whose rows were counted. The stream has passed all that the count has seen.
func (f *follower) applyCount(d *decoder, h *held) error {
	rows, since := h.count.rows, f.snapshotPoint(h.name)
	for _, s := range []*spool{h.counting, h.uncounted} {
		for _, entry := range s.all() {
			if _, counted := rows[entry.id]; counted && entry.commit >= since && h.count.view.sees(entry.xid) {
				rows[entry.id] -= int64(entry.delta)
			}
		}
	}
	var err error
	if h.counting.layouts[0].keyless {
		err = f.sendCopies(d, h, rows, since)
	} else {
		err = f.sendChecked(d, h, rows, since)
	}
	f.release(&h.counting)
	h.count = nil
	return err
}

// sendCopies takes the number of each row's copies before the first change. What a snapshot shows is not sent.
func (f *follower) sendCopies(d *decoder, h *held, copies map[identity]int64, since lsn) error {
	err := h.counting.each(func(entry spooled, l *layout, c change) error {
		if entry.commit < since {
			return nil
		}
		before := copies[entry.id]
		after := before + int64(entry.delta)
		if min(before, after) < 0 {
			return errUncountable
		}
		copies[entry.id], c.copy = after, max(before, after)
		return f.emitHeld(d, l, c)
	})
	if errors.Is(err, errUncountable) {
		f.replaceBySnapshot(h, 0, "its rows have changed in a way that the log does not show")
		return nil
	}
	return err
}

// transactionView says which transactions a query has seen.
type transactionView struct {
	horizon int64
	running []int64
}

func currentView(ctx context.Context, conn *pgx.Conn) (v transactionView, err error) {
	err = conn.QueryRow(ctx, `SELECT txid_snapshot_xmax(s), ARRAY(SELECT txid_snapshot_xip(s))
		FROM txid_current_snapshot() s`).Scan(&v.horizon, &v.running)
	return v, err
}

// sees takes the id of a committed transaction as the log has it, in 32 bits that wrap around.
func (v transactionView) sees(xid uint32) bool {
	isRunning := slices.ContainsFunc(v.running, func(other int64) bool { return uint32(other) == xid })
	return int32(uint32(v.horizon)-xid) > 0 && !isRunning
}
