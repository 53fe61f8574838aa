package table

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// foldersPerCommit bounds the work that a crash undoes, while a backfill of many folders does not rewrite the manifest for each.
const foldersPerCommit = 64

// Fold merges the waiting batches of the folders that are ready into their deltas. It goes as far as it can before a [Paused].
func (t *Table) Fold(ctx context.Context, ready func(start time.Time) bool) error {
	batches, err := t.Lake.Inbox(ctx, t.TableID)
	if batches = slices.DeleteFunc(batches, func(b lake.Batch) bool { return !ready(b.Start) }); err != nil || len(batches) == 0 {
		return err
	}
	d, err := t.begin(ctx)
	if err != nil {
		return err
	}
	d.upgrade()
	if err := d.adopt(); err != nil {
		return d.pauseOn(err)
	}
	// A reader stores a break before any batch that follows it, so these are read after the inbox.
	if err := d.heedBreaks(); err != nil {
		return err
	}
	f := &folding{converter: newConverter(d, new(fold.Sorter)), ahead: t.readAhead(ctx, batches)}
	defer f.ahead.close()
	for len(batches) > 0 && f.paused == nil && err == nil {
		count := 1
		for count < len(batches) && batches[count].Start.Equal(batches[0].Start) {
			count++
		}
		err, batches = f.folder(batches[:count]), batches[count:]
		if f.folders++; err == nil && (len(batches) == 0 || f.paused != nil || f.folders%foldersPerCommit == 0) {
			err = f.settle()
		}
	}
	return cmp.Or(err, f.paused)
}

// folding is one call of Fold.
type folding struct {
	*converter
	ahead   *ahead
	folders int
	paused  error
	// rejected has the lines of the batch in hand for the quarantine.
	rejected []byte
	// done has the batches whose markers go once the draft is committed.
	done []lake.Batch
	// runs are those of the folder in hand, the largest first.
	runs []spilled
}

// spilled is a run that has been through so many merges. Only those of one level are merged, so the work stays near linear.
type spilled struct {
	lake.Run
	level int
}

func (f *folding) folder(batches []lake.Batch) error {
	f.runs, f.truncate, f.schema.described = nil, nil, false
	first, end := f.Beginning.FirstSnapshot(), batches[0].End
	for _, b := range batches {
		if err := f.batch(b); err != nil {
			return err
		}
		if b.End.After(end) {
			end = b.End
		}
		if f.paused != nil {
			break
		}
	}
	if f.holdsRows() && !bytes.Equal(first, f.Beginning.FirstSnapshot()) {
		f.Edition++
	}
	f.Changed = f.Changed || f.sorter.Size() > 0 || f.runs != nil
	if f.sorter.Size() == 0 && f.runs == nil && f.truncate == nil && !f.schema.described {
		return nil
	}
	return f.update(batches[0].Start, end)
}

func (f *folding) batch(b lake.Batch) (err error) {
	f.rejected = f.rejected[:0]
	for last := false; !last && err == nil; {
		f.yield()
		p := f.ahead.next()
		if errors.Is(p.err, bucket.ErrNotFound) { // its writer is not done, or was killed before it acked
			if time.Since(b.Written) > lake.MarkerLease {
				f.done = append(f.done, b)
			}
			return nil
		}
		last, err = p.last, p.err
		for i := 0; i < len(p.messages) && err == nil; i++ {
			err = f.message(&p.messages[i])
		}
	}
	if paused, ok := errors.AsType[Paused](err); ok {
		f.paused, f.Paused, err = paused, paused.Reason, nil
	} else {
		f.done = append(f.done, b)
	}
	if err == nil && len(f.rejected) > 0 {
		err = f.Lake.Quarantine(f.ctx, f.TableID, b.Name, f.rejected)
	}
	return err
}

func (f *folding) message(m *decoded) error {
	err := m.err
	for i := 0; i < len(m.events) && err == nil; i++ {
		err = f.convert(&m.Message, i, &m.events[i])
	}
	if _, paused := errors.AsType[Paused](err); paused {
		return err
	} else if err != nil {
		f.rejected = lake.AppendRejected(f.rejected, &m.Message, err)
		f.Rejected(&m.Message, err)
	}
	if f.sorter.Size() >= f.Limits.SortBytes {
		return f.spill()
	}
	return nil
}

func (f *folding) spill() error {
	run, err := f.merge(nil, f.sorter.Sorted())
	f.sorter.Reset()
	f.runs = append(f.runs, spilled{Run: run})
	for n := f.Limits.FanIn; err == nil && len(f.runs) >= n && f.runs[len(f.runs)-n].level == f.runs[len(f.runs)-1].level; {
		err = f.compact()
	}
	return err
}

// compact merges the smallest runs into one.
func (f *folding) compact() error {
	from := len(f.runs) - f.Limits.FanIn
	run, err := f.merge(nil, f.blocksOf(f.runs[from:])...)
	f.runs = append(f.runs[:from], spilled{run, f.runs[from].level + 1})
	return err
}

func (f *folding) blocksOf(runs []spilled) (inputs []fold.Blocks) {
	for _, r := range runs {
		inputs = append(inputs, f.blocks(r.Run))
	}
	return inputs
}

// update merges what has been gathered into the delta of an interval.
func (f *folding) update(start, end time.Time) (err error) {
	for len(f.runs) > f.Limits.FanIn {
		if err := f.compact(); err != nil {
			return err
		}
	}
	i := slices.IndexFunc(f.Deltas, func(d lake.Delta) bool { return d.Start.Equal(start) })
	if i < 0 {
		i, f.Deltas = len(f.Deltas), append(f.Deltas, lake.Delta{Start: start})
	}
	delta := &f.Deltas[i]
	if end.After(delta.End) {
		delta.End = end
	}
	delta.Version, delta.Truncate = f.next(), fold.Later(delta.Truncate, f.truncate)
	err = f.extend(&delta.State, append(f.blocksOf(f.runs), f.sorter.Sorted()))
	f.Highest = fold.Later(f.Highest, bytes.Clone(f.highest))
	f.Tombstone = fold.Later(f.Tombstone, bytes.Clone(f.lastTombstone))
	f.sorter.Reset()
	slices.SortFunc(f.Deltas, func(a, b lake.Delta) int { return cmp.Or(a.End.Compare(b.End), a.Start.Compare(b.Start)) })
	return err
}

func (d *draft) merge(truncate fold.Rank, inputs ...fold.Blocks) (lake.Run, error) {
	w := d.Lake.NewRun(d.ctx, d.TableID, d.next())
	keys := 0
	err := fold.Merge(inputs, truncate, func(key []byte, versions []fold.Version) error {
		if keys++; keys%keysPerTurn == 0 {
			d.yield()
		}
		return w.Add(key, versions)
	})
	if err != nil {
		return lake.Run{}, err
	}
	return w.Close()
}

// settle commits, and then drops the markers. A crash between the two only makes the batches be folded again.
func (f *folding) settle() error {
	err := f.commit()
	for i := 0; i < len(f.done) && err == nil; i++ {
		err = f.Lake.Delete(f.ctx, f.done[i].MarkerKey())
	}
	f.done = nil
	return err
}
