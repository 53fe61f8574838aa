package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// This file makes an Archive a Box.

// selection is the lines of a batch that a command concerns.
type selection struct {
	*standing
	lines set
}

func (s selection) tally() Tally {
	t := Tally{Total: s.lines.size(), Oldest: s.time(), Queued: s.lines.intersect(s.queued).size()}
	if s.replayable {
		t.Replayable = t.Total
	}
	return t
}

// selectLetters has an entry for each batch of the filter's spouts, even if none of its letters match.
func (a *Archive) selectLetters(ctx context.Context, f Filter) (selected []selection, err error) {
	all, wanted := standings{}, f.matcher()
	if err := a.survey(ctx, all); err != nil {
		return nil, err
	}
	for _, s := range all.sorted() {
		if !f.hasSpout(s.spout) {
			continue
		}
		lines := s.present()
		if len(f.IDs) > 0 {
			lines = lines.intersect(setOf(s.count, func(line int) bool { return wanted(s.spout, s.id(line)) }))
		}
		selected = append(selected, selection{s, lines})
	}
	return selected, nil
}

// batchesPerPage keeps the time for a page short when batches are small.
const batchesPerPage = 1000

// Page implements [Box].
func (a *Archive) Page(ctx context.Context, f Filter, skip, limit int) (page []Letter, all Tally, err error) {
	selected, err := a.selectLetters(ctx, f)
	var shown []selection
	size := 0
	for _, s := range selected {
		place := all.Total
		all.add(s.tally())
		if all.Total <= skip || place-skip >= limit || size >= pageBytes || len(shown) == batchesPerPage {
			continue
		}
		lines := setOf(s.count, func(line int) bool {
			if s.lines.has(line) {
				place++
			}
			return s.lines.has(line) && place > skip && place-skip <= limit
		})
		if !lines.empty() {
			shown, size = append(shown, selection{s.standing, lines}), size+s.bytes
		}
	}
	if err != nil {
		return nil, all, err
	}
	read := make([][]Letter, len(shown))
	err = forEach(ctx, shown, func(ctx context.Context, i int, s selection) error {
		letters, err := a.read(ctx, s.batch)
		if errors.Is(err, ErrNotFound) { // it has just been replayed or discarded
			return nil
		}
		for line, l := range letters {
			if s.lines.has(line) {
				l.ID, l.Queued = s.id(line), s.queued.has(line)
				read[i] = append(read[i], l)
			}
		}
		return err
	})
	return slices.Concat(read...), all, err
}

// Requeue implements [Box].
func (a *Archive) Requeue(ctx context.Context, f Filter) (all Tally, err error) {
	return a.changeEach(ctx, f, func(ctx context.Context, s selection) error {
		if !s.replayable || s.lines.without(s.queued).empty() {
			return nil
		}
		s.queued = s.queued.union(s.lines)
		return a.put(ctx, s.queuedKey(s.lines), nil)
	})
}

// Discard implements [Box].
func (a *Archive) Discard(ctx context.Context, f Filter) (int, error) {
	all, err := a.changeEach(ctx, f, func(ctx context.Context, s selection) error {
		return a.retire(ctx, s.standing, s.lines)
	})
	return all.Total, err
}

// changeEach counts the letters of the batches that it has changed, also if it then fails.
func (a *Archive) changeEach(ctx context.Context, f Filter, change func(context.Context, selection) error) (Tally, error) {
	selected, err := a.selectLetters(ctx, f)
	if err != nil {
		return Tally{}, err
	}
	var all Tally
	var counting sync.Mutex
	err = forEach(ctx, selected, func(ctx context.Context, _ int, s selection) error {
		if err := change(ctx, s); err != nil {
			return err
		}
		counting.Lock()
		defer counting.Unlock()
		all.add(s.tally())
		return nil
	})
	return all, err
}

// Export implements [Box].
func (a *Archive) Export(ctx context.Context, spouts []string) (parcels []Parcel, err error) {
	selected, err := a.selectLetters(ctx, Filter{Spouts: append([]string{}, spouts...)})
	if err != nil {
		return nil, err
	}
	size := 0
	for _, s := range selected {
		waiting := s.lines.intersect(s.queued)
		if waiting.empty() || size >= pageBytes || len(parcels) == 4*requestsAtOnce {
			continue
		}
		p := Parcel{Spout: s.spout, Name: s.key(), Key: s.key()}
		p.Letters, err = a.read(ctx, s.batch)
		if errors.Is(err, ErrNotFound) { // another command has just moved it
			continue
		} else if err != nil {
			return nil, err
		}
		for line := range p.Letters {
			p.Letters[line].Queued = waiting.has(line)
			if s.gone.has(line) {
				p.Letters[line] = Letter{Version: version, ID: p.Letters[line].ID, Time: p.Letters[line].Time}
				p.Gone = append(p.Gone, line)
			}
		}
		parcels, size = append(parcels, p), size+s.bytes
	}
	return parcels, nil
}

// Import implements [Box]. The letters were stored once, so they are not refused for their size.
func (a *Archive) Import(ctx context.Context, p Parcel) error {
	if err := checkSpout(p.Spout); err != nil {
		return err
	}
	// A queued file that was put together by hand may be longer than a batch.
	for start := 0; start < len(p.Letters); start += batchLetters {
		letters := p.Letters[start:min(start+batchLetters, len(p.Letters))]
		b, err := a.nameImport(ctx, p, letters, start)
		if err != nil {
			return err
		}
		gone := setOf(b.count, func(line int) bool { return slices.Contains(p.Gone, start+line) })
		queued := setOf(b.count, func(line int) bool { return letters[line].Queued })
		lines, err := toLines(withQueued(letters, false))
		if err != nil {
			return err
		}
		if err := a.adopt(ctx, &standing{batch: b, queued: queued, gone: gone}, lines); err != nil {
			return err
		}
	}
	return nil
}

// nameImport gives a batch a new name, so that it can come back to an archive that has its receipt. But the letters of
// a checkpoint are published to both archives if the place changes just then, and those must not become two.
func (a *Archive) nameImport(ctx context.Context, p Parcel, letters []Letter, start int) (batch, error) {
	if original, _, ok := parseKey(p.Name); ok && original.spout == p.Spout && original.count == len(p.Letters) {
		known, err := a.knows(ctx, original)
		if known || err != nil {
			return original, err
		}
	}
	b := newBatch(p.Spout, letters, fmt.Sprint(p.Key, " ", start))
	b.replayable = true
	return b, nil
}

// adopt adds a batch from elsewhere, with its marks, to what the archive has of it.
func (a *Archive) adopt(ctx context.Context, s *standing, lines []byte) error {
	if !s.gone.empty() {
		if err := a.put(ctx, s.goneKey(s.gone), nil); err != nil {
			return err
		}
	}
	known, err := a.knows(ctx, s.batch)
	if err == nil && !known {
		err = a.put(ctx, s.key(), lines)
	}
	if err != nil || s.queued.empty() {
		return err
	}
	return a.put(ctx, s.queuedKey(s.queued), nil)
}

// Forget implements [Box].
func (a *Archive) Forget(ctx context.Context, p Parcel) error {
	b, _, ok := parseKey(p.Name)
	if !ok {
		return fmt.Errorf("%q is not a batch of %s", p.Name, a)
	}
	all := standings{}
	if err := a.noteQueued(ctx, all, queuedPrefix+b.spout+"/"+b.name()+"_"); err != nil {
		return err
	}
	all.of(b).stored = true
	return a.retire(ctx, all.of(b), b.all())
}
