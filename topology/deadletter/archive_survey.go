package deadletter

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// requestsAtOnce bounds the requests that one call has in flight.
const requestsAtOnce = 16

// standing is what an archive's objects say of one batch.
type standing struct {
	batch
	// stored says that the batch's own object is there, and bytes is its size.
	stored bool
	bytes  int
	// marks has the sets of its queued marks, and queued their union.
	marks        []set
	queued, gone set
}

// present returns the lines that are still letters.
func (s *standing) present() set {
	if !s.stored {
		return set{}
	}
	return s.all().without(s.gone)
}

// standings collects what listings say.
type standings map[batch]*standing

func (all standings) of(b batch) *standing {
	if all[b] == nil {
		all[b] = &standing{batch: b}
	}
	return all[b]
}

// sorted returns them spout by spout and oldest first.
func (all standings) sorted() []*standing {
	return slices.SortedFunc(maps.Values(all), func(x, y *standing) int {
		return cmp.Or(cmp.Compare(x.spout, y.spout), cmp.Compare(x.stamp, y.stamp), cmp.Compare(x.digest, y.digest))
	})
}

func (a *Archive) noteQueued(ctx context.Context, all standings, prefix string) error {
	marks, err := a.list(ctx, prefix)
	for _, o := range marks {
		b, lines, _ := parseKey(o.Key)
		s := all.of(b)
		s.marks, s.queued = append(s.marks, lines), s.queued.union(lines)
	}
	return err
}

// survey adds to all what the archive has. A batch is written before it is marked as queued, and is marked as gone
// before it is deleted, so listings in this order never make a letter seem lost or new.
func (a *Archive) survey(ctx context.Context, all standings) error {
	if err := a.noteQueued(ctx, all, queuedPrefix); err != nil {
		return err
	}
	stored, err := a.list(ctx, lettersPrefix)
	if err != nil {
		return err
	}
	for _, o := range stored {
		b, _, _ := parseKey(o.Key)
		all.of(b).stored, all.of(b).bytes = true, int(o.Size)
	}
	return a.noteGone(ctx, all)
}

// noteGone lists only the days of the given batches, since receipts pile up.
func (a *Archive) noteGone(ctx context.Context, all standings) error {
	days := map[string]bool{}
	for b := range all {
		days[b.dayPrefix()] = true
	}
	for day := range days {
		marks, err := a.list(ctx, day)
		if err != nil {
			return err
		}
		for _, o := range marks {
			if b, lines, _ := parseKey(o.Key); all[b] != nil {
				all[b].gone = all[b].gone.union(lines)
			}
		}
	}
	return nil
}

// retire marks lines as gone, if they are not yet, and deletes the objects that are then of no use.
func (a *Archive) retire(ctx context.Context, s *standing, lines set) error {
	if !lines.without(s.gone).empty() {
		if err := a.put(ctx, s.goneKey(lines), nil); err != nil {
			return err
		}
		s.gone = s.gone.union(lines)
	}
	if s.stored && s.present().empty() {
		if err := a.remove(ctx, s.key()); err != nil {
			return err
		}
	}
	for _, mark := range s.marks {
		if mark.intersect(s.present()).empty() {
			if err := a.remove(ctx, s.queuedKey(mark)); err != nil {
				return err
			}
		}
	}
	return nil
}

// forEach visits items in parallel, and stops at the first error.
func forEach[T any](ctx context.Context, items []T, visit func(ctx context.Context, i int, item T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(requestsAtOnce)
	for i, item := range items {
		group.Go(func() error {
			if err := groupCtx.Err(); err != nil {
				return err
			}
			return visit(groupCtx, i, item)
		})
	}
	return group.Wait()
}
