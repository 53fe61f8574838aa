package deadletter

import (
	"context"
	"errors"
	"time"
)

// This file is for those who keep several copies of an archive.

// Merge adds to the archive what another copy of it knows: new letters, and which are queued or gone.
func (a *Archive) Merge(ctx context.Context, other *Archive) error {
	own, theirs := standings{}, standings{}
	if err := a.survey(ctx, own); err != nil {
		return err
	}
	for b := range own { // the other may have nothing left of a batch but its receipt
		theirs.of(b)
	}
	if err := other.survey(ctx, theirs); err != nil {
		return err
	}
	for b := range theirs {
		own.of(b)
	}
	if err := a.noteGone(ctx, own); err != nil {
		return err
	}
	return forEach(ctx, theirs.sorted(), func(ctx context.Context, _ int, there *standing) error {
		here := own[there.batch]
		if here.stored || there.present().without(here.gone).empty() {
			return a.mergeMarks(ctx, here, there)
		}
		lines, err := other.get(ctx, there.batch)
		if errors.Is(err, ErrNotFound) { // the next merge finds its receipt
			return nil
		} else if err != nil {
			return err
		}
		return a.adopt(ctx, there, lines)
	})
}

func (a *Archive) mergeMarks(ctx context.Context, here, there *standing) error {
	if err := a.retire(ctx, here, there.gone); err != nil {
		return err
	}
	if queued := there.queued.intersect(here.present()); !queued.without(here.queued).empty() {
		return a.put(ctx, here.queuedKey(queued), nil)
	}
	return nil
}

// Prune deletes the receipts that were written before a time. Their batches could then be stored again.
func (a *Archive) Prune(ctx context.Context, before time.Time) error {
	marks, err := a.list(ctx, gonePrefix)
	if err != nil {
		return err
	}
	all := standings{}
	if err := a.survey(ctx, all); err != nil {
		return err
	}
	return forEach(ctx, marks, func(ctx context.Context, _ int, o Object) error {
		if b, _, _ := parseKey(o.Key); all[b] != nil || !o.Modified.Before(before) {
			return nil
		}
		return a.remove(ctx, o.Key)
	})
}
