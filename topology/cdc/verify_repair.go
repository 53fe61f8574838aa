package cdc

import (
	"context"
	"errors"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const (
	// maxWantedKeys are picked from the ranges that are read again. With more, the whole ranges are sent.
	maxWantedKeys = 1_000_000
	// foldTries is how often a repair's fold follows a running pipeline that overtakes it.
	foldTries = 10
)

// mend does the next step of a repair.
func (r *round) mend(ctx context.Context) error {
	scan := r.scan
	switch {
	case scan.OtherServer: // a mistake in the url must not replace the lake's rows
		return errors.New("the lake is from another database")
	case scan.Retyped:
		return errors.New("its columns have changed, and the pipeline has to read it again")
	case scan.MayBeRestored, scan.Lost != "" && r.joined.AboveCeiling:
		// The lake's history may be the only copy of what a restore has lost.
		return errors.New("the source may have gone back in time, and the pipeline has to read all its tables again")
	case r.undecided != nil:
		return r.undecided
	}
	if r.joined.AboveCeiling {
		r.changedLake = true
		if err := r.fold(ctx); err != nil {
			return err
		}
		r.actions = append(r.actions, "changes at positions that the source has not reached were removed")
		return r.table.DiscardAbove(ctx, r.ceiling(ctx))
	}
	if err := r.readAgain(ctx); err != nil {
		return err
	}
	if r.job != nil || r.repaired == 0 && !r.isUnfolded() {
		return nil
	}
	r.changedLake = true
	if err := r.fold(ctx); err != nil || r.running {
		return errors.Join(err, r.lake.Nudge(ctx, r.pipeline.Name))
	}
	_, err := r.table.Publish(ctx, time.Now())
	return err
}

// fold takes all that is in raw into the deltas, as the pipeline would.
func (r *round) fold(ctx context.Context) (err error) {
	r.table.Journaled, r.table.NamesATable = r.pipeline.isLoaded(r.table.Spec), r.source.namesATable
	r.table.Rejected = func(*event.Message, error) {} // the quarantine has them
	if r.table.Matched {
		if err := r.lake.Register(ctx, r.table.TableID); err != nil {
			return err
		}
	}
	for range foldTries {
		err = r.table.Fold(ctx, func(time.Time) bool { return true })
		if !errors.Is(err, lake.ErrSuperseded) && !errors.Is(err, bucket.ErrNotFound) {
			return err
		}
	}
	return nil // the pipeline is folding the table, and will take these batches too
}

// readAgain writes to raw a delete for each row that the source lacks, and the source's row for each other key that
// differs. It leaves the keys that are only behind to the pipeline, if that is running.
func (r *round) readAgain(ctx context.Context) error {
	if r.verdict.Wrong+r.verdict.Behind == 0 {
		return nil
	}
	w := &repairWriter{round: r, ctx: ctx}
	wanted, nameless := map[uint64]struct{}{}, false
	err := r.join(ctx, func(d *table.Difference) error {
		if r.running && r.isBehind(d) || d.Kind == table.Unfit || d.Kind == table.Duplicate {
			return nil
		}
		if d.Kind != table.Extra {
			r.noteRepair(d)
			r.scan.Mark(d.Number)
			if len(wanted) < maxWantedKeys {
				wanted[xxh3.Hash(d.Key)] = struct{}{}
			}
			return nil
		}
		deletion := r.scan.Deletion(keyObject(d))
		if string(r.rows.KeyOf(messageOf(deletion))) != string(d.Key) {
			nameless = true
			return nil
		}
		r.noteRepair(d)
		return w.add(deletion)
	})
	if err != nil {
		return err
	}
	err = r.scan.ReadMarked(ctx, r.rate, func(row *feed.Record) error {
		key := r.rows.KeyOf(messageOf(row))
		if _, differs := wanted[xxh3.Hash(key)]; key == nil || !differs && len(wanted) < maxWantedKeys {
			return nil
		}
		return w.add(row)
	})
	if err == nil {
		err = w.flush()
	}
	if err == nil && nameless { // no event of the table as it is now can have that key, but a truncate removes the row
		r.actions = append(r.actions, "the pipeline has been asked to read the whole table again")
		err = r.lake.RequestSnapshot(ctx, r.table.TableID)
	}
	if err != nil || r.repaired == 0 {
		r.repaired, r.repairs = 0, nil
		return err
	}
	r.changedLake = true
	if r.job != nil {
		r.job.noteRepair(r.repaired)
	}
	return r.updateRecord(ctx, r.table.TableID, func(record *lake.Verification) { record.Repaired += r.repaired })
}

func (r *round) noteRepair(d *table.Difference) {
	r.repaired++
	r.repairs = addNamed(r.repairs, d, false)
}

// keyObject returns a key as an event has it.
func keyObject(d *table.Difference) []byte {
	var object []byte
	for i, name := range d.Names {
		cell := d.Values[i]
		if cell.Kind == value.JSON { // the reader sends it in a string
			cell.Kind = value.String
		}
		object = value.AppendJSON(append(object, ','), value.Value{Kind: value.String, Bytes: []byte(name)})
		object = value.AppendJSON(append(object, ':'), cell)
	}
	object[0] = '{'
	return append(object, '}')
}

// repairWriter writes the events of one repair, which all have the same time, to raw.
type repairWriter struct {
	*round
	ctx   context.Context
	at    time.Time
	lines []byte
}

func (w *repairWriter) add(r *feed.Record) error {
	m := messageOf(r)
	// The source may not have moved since an earlier repair, and the later one must win.
	m.Arrival[1] = uint64(time.Now().UnixMicro())
	w.at, w.lines = m.Time, lake.AppendLine(w.lines, m, false)
	if len(w.lines) < stripeBytes {
		return nil
	}
	return w.flush()
}

func (w *repairWriter) flush() error {
	if len(w.lines) == 0 {
		return nil
	}
	if err := w.scan.Check(w.ctx); err != nil {
		return err
	}
	if err := w.scan.MarkRepair(w.ctx); err != nil {
		return err
	}
	start := lake.Floor(w.at, w.table.Interval)
	folder := lake.Folder{TableID: w.table.TableID, Start: start, End: start.Add(w.table.Interval)}
	if err := w.lake.WriteBatch(w.ctx, folder, w.lines); err != nil {
		return err
	}
	if w.job != nil {
		w.job.noteWrite(start.Unix(), time.Now(), int64(len(w.lines)))
	}
	w.lines = w.lines[:0]
	return nil
}
