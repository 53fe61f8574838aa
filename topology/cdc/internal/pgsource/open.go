package pgsource

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// open takes hold of the slot, which is also the lock on the source's record and publication.
func (r *Reader) open(ctx context.Context) (err error) {
	r.out.Affect([]progress.Effect{{State: progress.Behind}}) // until the first look
	if r.conn, err = r.connect(ctx); err != nil {
		return err
	}
	if r.server, err = describeServer(ctx, r.conn); err != nil {
		return err
	}
	if f := r.judgeServer(); f != nil {
		return errors.New(f.about("server", Problem).String())
	}
	return whileBusy(ctx, func() error { return r.acquire(ctx) })
}

func (r *Reader) acquire(ctx context.Context) error {
	s, stored, err := r.standing(ctx, r.conn, r.lake)
	if r.showRetention(s); err != nil {
		return err
	} else if s.holder != 0 {
		return fmt.Errorf("%w: %s, by the server's process %d", errBusy, r.names.Slot, s.holder)
	}
	lost, err := r.findAnyLoss(ctx, r.conn, r.lake, &stored, s)
	if err == nil && lost != nil {
		err = r.acceptLoss(ctx, &stored, s, lost)
	}
	if err != nil {
		return err
	}
	if f := r.judgeSlot(s); f != nil {
		return errors.New(f.about("slot", Problem).String())
	}
	conn, err := r.replicate(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if err := r.checkSameStart(ctx, conn); err != nil {
		return err
	}
	r.record = stored
	if stored.Confirmed == 0 || lost != nil {
		err = r.beginAfresh(ctx, conn)
	} else {
		r.record.Landmark = stored.landmark()
		err = r.start(ctx, conn, stored.resumeAt(s))
	}
	if err != nil {
		return err
	}
	r.stored, r.confirmed, r.received = r.record.Confirmed, r.record.Confirmed, r.record.Confirmed
	r.link, err = conn.Hijack()
	return err
}

// showRetention is for a reader that may get no further.
func (r *Reader) showRetention(s slot) {
	var warnings []lake.Warning
	if f := r.judgeRetention(s); f != nil {
		if warnings = []lake.Warning{{Text: f.about("slot", Warning).String()}}; r.warned == nil {
			r.task.Warn(warnings[0].Text, "source", r.Source)
		}
	}
	r.warned = warnings
	r.out.Warn(warnings)
	r.out.Note(func(shown *progress.Source) { shown.RetainedWALBytes = s.retained })
}

// beginAfresh records the slot before it makes it, so that there is never one which the lake does not know of.
func (r *Reader) beginAfresh(ctx context.Context, conn *pgconn.PgConn) error {
	if err := r.dropFormer(ctx); err != nil {
		return err
	}
	r.record.Confirmed, r.record.Epoch = 0, max(r.record.Epoch+1, uint64(time.Now().UnixMicro()))
	r.record.lineage = lineage{}
	for name, t := range r.record.Tables {
		r.record.Tables[name] = &tableRecord{Absence: t.Absence}
	}
	if err := r.claim(ctx); err != nil {
		return err
	}
	// Before version 18, a slot cannot be read from before its publication was made.
	if _, _, err := r.maintain(ctx, r.conn); err != nil {
		return err
	}
	made, err := r.firstPoint(ctx, conn)
	if err != nil {
		return err
	}
	r.record.Landmark = landmark{From: made.point, To: made.point}
	return r.start(ctx, conn, made.point)
}

// firstPoint skips what a user's own slot has from before, which the snapshots will show.
func (r *Reader) firstPoint(ctx context.Context, conn *pgconn.PgConn) (madeSlot, error) {
	if !r.OwnsSlot {
		made, release, err := r.exportView(ctx)
		release()
		return made, err
	}
	if err := dropSlot(ctx, r.conn, r.names.Slot); err != nil {
		return madeSlot{}, err
	}
	options := "NOEXPORT_SNAPSHOT"
	if r.Version >= 170000 { // a standby that synchronizes slots then keeps a copy, which can be read on after a failover
		options = "(SNAPSHOT 'nothing', FAILOVER true)"
	}
	return r.makeSlot(ctx, conn, r.names.Slot, pglogrepl.CreateReplicationSlotOptions{SnapshotAction: options})
}

// exportView makes a slot only for the view and the point that come with it. The slot goes with its connection, which release closes.
func (r *Reader) exportView(ctx context.Context) (_ madeSlot, release func(), _ error) {
	conn, err := r.replicate(ctx)
	if err != nil {
		return madeSlot{}, func() {}, err
	}
	made, err := r.makeSlot(ctx, conn, "gale_snapshot_"+strings.ToLower(rand.Text()), pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	return made, func() { hangUp(conn) }, err
}

// dropFormer clears away what Gale made for the source under other options.
func (r *Reader) dropFormer(ctx context.Context) error {
	former := r.record.names
	if r.record.System != r.System {
		if former.OwnsSlot {
			r.task.Warn("the source's former server may still have its slot, which keeps its log for ever", "source", r.Source, "url", r.record.URL, "sql", former.dropSQL())
		}
		return nil
	}
	former.OwnsSlot = former.OwnsSlot && former.Slot != r.names.Slot
	former.OwnsPublication = former.OwnsPublication && former.Publication != r.names.Publication
	return former.drop(ctx, r.conn)
}

func (c *catalogue) streamOptions() pglogrepl.StartReplicationOptions {
	publication := string(c.charset.encode(literal(quote(c.names.Publication))))
	return pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names " + publication}}
}

func (r *Reader) start(ctx context.Context, conn *pgconn.PgConn, from lsn) error {
	if err := pglogrepl.StartReplication(ctx, conn, quote(r.names.Slot), from, r.streamOptions()); err != nil {
		return err
	}
	// Another may have come and gone since the slot was looked at.
	s, latest, err := r.standing(ctx, r.conn, r.lake)
	if err != nil {
		return err
	} else if s.confirmed > from || latest.generation != r.record.generation || latest.Confirmed != r.record.Confirmed {
		return errBusy
	}
	if r.record.RawAhead {
		r.aheadUntil = s.end
	}
	r.record.confirm(from)
	return r.claim(ctx)
}

func (r *Reader) claim(ctx context.Context) error {
	to := &r.record
	to.Pipeline, to.Pool, to.Revision = r.Pipeline, r.Pool, r.Revision
	to.URL, to.Database, to.System, to.names = withoutSecrets(r.URL), r.Database, r.System, r.names
	to.Timeline, to.Started = r.Timeline, r.Started
	return to.claim(ctx, r.lake, r.Source)
}

type madeSlot struct {
	point    lsn
	snapshot string
}

// slowSlot is how long making a slot takes before the user is told why.
const slowSlot = 10 * time.Second

func (r *Reader) makeSlot(ctx context.Context, conn *pgconn.PgConn, name string, options pglogrepl.CreateReplicationSlotOptions) (made madeSlot, err error) {
	slow := time.AfterFunc(slowSlot, func() {
		r.task.Warn("a snapshot waits for the transactions that were under way on the server when it began", "source", r.Source)
	})
	defer slow.Stop()
	result, err := pglogrepl.CreateReplicationSlot(ctx, conn, quote(name), "pgoutput", options)
	if err != nil {
		return made, fmt.Errorf("making a slot: %w", err)
	}
	made.snapshot = result.SnapshotName
	made.point, err = pglogrepl.ParseLSN(result.ConsistentPoint)
	return made, err
}
