package pgsource

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// busyFor is how long a slot may be held by another. The server lets go of a silent one after 30 s.
	busyFor   = 45 * time.Second
	busyRetry = 100 * time.Millisecond
)

// slot is how one stands.
type slot struct {
	exists, fits, invalid bool
	// holder is the process that reads it, or 0.
	holder    int
	confirmed lsn
	retained  int64
	// end is how far the server's log is flushed, and written how far it goes.
	end, written lsn
}

func describeSlot(ctx context.Context, conn *pgx.Conn, name string) (s slot, err error) {
	var restart lsn
	err = conn.QueryRow(ctx, `SELECT slot_name IS NOT NULL, coalesce(plugin = 'pgoutput' AND database = current_database(), false),
		coalesce(wal_status = 'lost' OR to_jsonb(s) ->> 'invalidation_reason' IS NOT NULL, false), coalesce(active_pid, 0),
		coalesce(confirmed_flush_lsn, '0/0')::text, coalesce(restart_lsn, '0/0')::text, pg_current_wal_flush_lsn()::text, pg_current_wal_insert_lsn()::text
		FROM (SELECT) one LEFT JOIN pg_replication_slots s ON slot_name = $1`, name).
		Scan(&s.exists, &s.fits, &s.invalid, &s.holder, &s.confirmed, &restart, &s.end, &s.written)
	if restart != 0 && restart < s.end {
		s.retained = int64(s.end - restart)
	}
	return s, err
}

func dropSlotSQL(name string) string {
	return "SELECT pg_drop_replication_slot(" + literal(name) + ");"
}

func createSlotSQL(name string) string {
	return "SELECT pg_create_logical_replication_slot(" + literal(name) + ", 'pgoutput');"
}

func dropSlot(ctx context.Context, conn *pgx.Conn, name string) error {
	_, err := conn.Exec(ctx, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1 AND database = current_database()`, name)
	if codeOf(err) == undefinedObject {
		return nil
	}
	return err
}

// standing sets the names, and returns the slot and a record that is no older than what it says of the slot.
// It returns the slot also while the lake is down, when the log that it retains matters most.
func (c *catalogue) standing(ctx context.Context, conn *pgx.Conn, l lake.Lake) (s slot, r record, err error) {
	r, unread := loadRecord(ctx, l, c.Source)
	former := r.names
	if r.System != c.System { // slots are the whole server's, so another database's name may be taken
		former = names{}
	}
	c.names = c.Config.names(c.Database, former)
	if s, err = describeSlot(ctx, conn, c.names.Slot); err != nil || unread != nil {
		return s, r, cmp.Or(err, unread)
	}
	before := r.generation
	if r, err = loadRecord(ctx, l, c.Source); err == nil && r.generation != before {
		return c.standing(ctx, conn, l) // another reader has begun, perhaps with a new slot
	}
	for name, keyless := range r.Keyless {
		c.keyless.Store(name, keyless)
	}
	for name, key := range r.Keys {
		c.keys.Store(name, key)
	}
	return s, r, err
}

// judgeSlot returns what is wrong with a slot of the user's own.
func (c *catalogue) judgeSlot(s slot) *Finding {
	switch {
	case s.exists && !s.fits:
		return mend("", "%s is not a slot of this database with the plugin pgoutput", c.names.Slot)
	case c.OwnsSlot:
	case !s.exists:
		return mend(createSlotSQL(c.names.Slot), "%s does not exist", c.names.Slot)
	case s.invalid:
		return mend(dropSlotSQL(c.names.Slot)+"\n"+createSlotSQL(c.names.Slot), "the server has invalidated %s", c.names.Slot)
	}
	return nil
}

func (c *catalogue) judgeRetention(s slot) *Finding {
	if s.retained <= c.WALWarningBytes {
		return nil
	}
	return mend("", "%s makes the server keep more than %d MiB of its log, which can fill its disk; look for an outage of the lake or a long transaction",
		c.names.Slot, c.WALWarningBytes>>20)
}

var errBusy = errors.New("the slot is held by another process")

// whileBusy tries again for as long as a former reader may hold the slot.
func whileBusy(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(busyFor); ; {
		err := try()
		if busy := errors.Is(err, errBusy) || codeOf(err) == objectInUse || codeOf(err) == duplicateObject; !busy || time.Now().After(deadline) || !wait.For(ctx, busyRetry) {
			return err
		}
	}
}
