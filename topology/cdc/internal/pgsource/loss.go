package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// loss says why the slot cannot be read on from where the lake ends.
type loss struct {
	Reason string `json:"reason"`
	// OtherReader says that someone else may depend on the slot, so that Gale replaces it only when it is asked to.
	OtherReader bool `json:"other_reader,omitempty"`
	// Recorded says that the lake has it. Until then, a slot that is created again looks as if another had read it.
	Recorded bool `json:"recorded"`
}

func lostSince(format string, args ...any) *loss { return &loss{Reason: fmt.Sprintf(format, args...)} }

// finding is for a loss that needs nothing from the user.
func (l *loss) finding() *Finding {
	return mend("", "it is lost, so the pipeline reads all tables again: %s", l.Reason)
}

// evidentLoss goes by the record and the slot alone. The slot was looked at before the record was read.
func (c *catalogue) evidentLoss(r *record, s slot) *loss {
	mark, restarted := r.landmark(), r.Started != c.Started
	switch {
	case r.Confirmed == 0:
	case r.Loss != nil:
		return r.Loss
	case r.System != c.System:
		return lostSince("the lake was filled from another server or database, %s", r.URL)
	case r.Slot != c.names.Slot || r.Publication != c.names.Publication:
		return lostSince("the lake was filled through the slot %s and the publication %s", r.Slot, r.Publication)
	case !s.exists:
		return lostSince("the slot %s is gone, as after a drop, a failover or a restore", r.Slot)
	case s.invalid:
		return lostSince("the server has invalidated the slot %s, as it does beyond max_slot_wal_keep_size", r.Slot)
	case s.confirmed > r.Confirmed:
		return &loss{OtherReader: true, Reason: fmt.Sprintf("the slot %s is at %s and the lake only at %s, "+
			"so another has read it, it was created again, or the lake is an old copy",
			r.Slot, s.confirmed, r.Confirmed)}
	case s.holder != 0: // the record may be newer than what is known of the log
	case s.end < mark.To:
		return lostSince("the server's log ends at %s and the lake is at %s, so the server was restored or was behind",
			s.end, mark.To)
	case !restarted:
	case r.RawAhead:
		return lostSince("the pipeline was killed while it stored changes and the server has restarted since, " +
			"so a restore cannot be ruled out")
	case !mark.isPassedBy(s) && mark.Hash == 0:
		return lostSince("the server has restarted and its slot is back at %s, before the lake's %s, "+
			"so a restore cannot be ruled out", s.confirmed, mark.To)
	case mark.isPassedBy(s) && !r.OwnsSlot &&
		s.confirmed != r.Confirmed && !slices.Contains(r.Confirmations, s.confirmed):
		return lostSince("the server has restarted and the slot %s is at %s, where Gale did not leave it",
			r.Slot, s.confirmed)
	}
	return nil
}

// isPassedBy proves that the server has the landmark: only Gale confirms the slot, and only for log that it has read.
func (m landmark) isPassedBy(s slot) bool { return s.confirmed > m.From || s.confirmed >= m.To }

// resumeAt leaves out no log after the landmark, where a restored server may have other changes than Gale has seen.
func (r *record) resumeAt(s slot) lsn { return min(r.Confirmed, max(s.confirmed, r.landmark().From)) }

// findAnyLoss returns nil only if the server has all the history that the lake has, and the slot has all that follows.
// It may read the slot, which must be free.
func (c *catalogue) findAnyLoss(ctx context.Context, conn *pgx.Conn, l lake.Lake, r *record, s slot) (*loss, error) {
	lost, err := c.findLoss(ctx, conn, r, s)
	if err != nil || lost != nil || r.Confirmed == 0 {
		return lost, err
	}
	return c.findLostRepair(ctx, conn, l, r, s)
}

// findLoss looks for the history that the reader has put into the lake.
func (c *catalogue) findLoss(ctx context.Context, conn *pgx.Conn, stored *record, s slot) (*loss, error) {
	if lost := c.evidentLoss(stored, s); lost != nil || stored.Confirmed == 0 {
		return lost, nil
	}
	mark := stored.landmark()
	if stored.Timeline != 0 && stored.Timeline != c.Timeline {
		fork, err := c.endOfTimeline(ctx, stored.Timeline)
		switch {
		case err != nil:
			return nil, err
		case fork == 0:
			return lostSince("the server's timeline %d does not descend from the lake's timeline %d",
				c.Timeline, stored.Timeline), nil
		case fork < max(mark.To, s.confirmed):
			return lostSince("the server's timeline %d left timeline %d at %s, before %s, "+
				"as after a failover or a recovery",
				c.Timeline, stored.Timeline, fork, max(mark.To, s.confirmed)), nil
		}
	}
	undisturbed := stored.Started == c.Started && s.confirmed == stored.Confirmed
	if undisturbed || mark.isPassedBy(s) || mark.Hash == 0 {
		return nil, nil
	}
	if found, err := c.logHas(ctx, conn, mark); err != nil || found {
		return nil, err
	}
	return lostSince("the server's log no longer has the last change that the lake has, at %s, so the server was restored",
		mark.From), nil
}

// obstacle returns what keeps Gale from reading all tables again by itself after a loss, or nil.
func (c *catalogue) obstacle(lost *loss, s slot, requests []lake.SnapshotRequest) *Finding {
	const text = "it is lost, and changes may be missing: %s; %s"
	asked := slices.ContainsFunc(requests, func(q lake.SnapshotRequest) bool { return q.Table == "" })
	request := "to read all tables again, run gale cdc snapshot FILE " + c.Source
	unusable := c.judgeSlot(s)
	switch {
	case unusable != nil && unusable.Fix == "":
		return unusable
	case unusable != nil && (asked || lost.Recorded && !lost.OtherReader):
		return mend(unusable.Fix, text, lost.Reason, "Gale reads all tables again once it is created anew")
	case unusable != nil:
		return mend(unusable.Fix, text, lost.Reason, "create it anew, and then, "+request)
	case lost.OtherReader && !asked:
		return mend("", text, lost.Reason, "make sure that nothing else needs the slot, and then, "+request)
	}
	return nil
}

// acceptLoss stores the break if all tables may be read again now. Otherwise it stores the loss, and returns an error.
func (r *Reader) acceptLoss(ctx context.Context, stored *record, s slot, lost *loss) error {
	requests, err := r.lake.SnapshotRequests(ctx, r.Source)
	if err != nil {
		return err
	}
	lost.Recorded = true
	f := r.obstacle(lost, s, requests)
	if f == nil {
		r.task.Warn("the slot cannot be read on, so all tables are read again",
			"source", r.Source, "cause", lost.Reason)
		id := fmt.Sprintf("postgres-%d", stored.Epoch) // the epoch that it ends
		found := lake.Break{ID: id, Found: time.Now().UTC(), Reason: lost.Reason, ReadAgain: true}
		return r.lake.RecordBreak(ctx, r.Pipeline, r.Source, found)
	}
	if stored.Loss == nil {
		stored.Loss = lost
		err = stored.claim(ctx, r.lake, r.Source)
	}
	return cmp.Or(err, errors.New(f.about("slot", Problem).String()))
}

// undefinedFile is the SQLSTATE of a segment of the log that has been removed.
const undefinedFile = "58P01"

// isUnreadable reports an error of the stream that every later try would meet at the same place.
// Before version 18, the server cannot decode log from a time at which the publication was missing.
func isUnreadable(err error) bool {
	return codeOf(err) == undefinedObject || codeOf(err) == undefinedFile
}

// giveUpSlot has the next reader begin afresh, and returns the error that ends this one.
func (r *Reader) giveUpSlot(ctx context.Context, cause error) error {
	lost := lostSince("the slot %s cannot be read any further: %v", r.names.Slot, cause)
	lost.Recorded = true
	r.mu.Lock()
	r.record.Loss, r.unsaved = lost, true
	r.mu.Unlock()
	return cmp.Or(r.save(ctx), errors.New(lost.Reason))
}
