package table

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// commitEvery is how often a long run of passes records its progress.
const commitEvery = 5 * time.Second

const disownTries = 10

// Outcome is what Publish has to tell.
type Outcome struct {
	// NextSnapshot is when the clock makes another snapshot due, and zero if it does not.
	NextSnapshot time.Time
	// Incomplete counts the rows written that lack an unchanged value.
	Incomplete int64
}

// Publish brings the snapshots and every Parquet file up to date with the deltas. It leaves those of a table with a gap as they are.
func (t *Table) Publish(ctx context.Context, now time.Time) (Outcome, error) {
	for { // a column becomes a string only once
		o, err := t.publish(ctx, now)
		outOfRange, ok := errors.AsType[outOfRangeError](err)
		if !ok {
			return o, err
		}
		if err := t.writeAsText(ctx, outOfRange.column); err != nil {
			return o, err
		}
	}
}

func (t *Table) publish(ctx context.Context, now time.Time) (o Outcome, err error) {
	if err := t.disown(ctx); err != nil {
		return o, err
	}
	d, err := t.begin(ctx)
	if err != nil || d.Gap != nil {
		return o, err
	}
	p := &publishing{draft: d}
	if err = p.run(now); err != nil {
		_ = t.disown(ctx) // or else the next call does
		if paused, ok := errors.AsType[Paused](err); ok {
			err = t.Pause(ctx, paused.Reason)
		}
		return o, err
	}
	if i := slices.IndexFunc(d.Deltas, func(delta lake.Delta) bool { return t.boundary(delta).After(now) }); i >= 0 {
		o.NextSnapshot = t.boundary(d.Deltas[i])
	}
	o.Incomplete = p.incomplete
	return o, nil
}

type publishing struct {
	*draft
	digests    map[string]string
	incomplete int64
}

func (p *publishing) run(now time.Time) error {
	committed := time.Now()
	spans := p.plan(&p.Manifest, now)
	if err := p.forgetDigests(spans); err != nil {
		return err
	}
	for i := range spans {
		s := &spans[i]
		if i > 0 { // it may be new
			s.base = snapshotAt(&p.Manifest, spans[i-1].at)
		}
		if !s.hasWork() {
			continue
		}
		if err := p.span(s); err != nil {
			return err
		}
		if time.Since(committed) > commitEvery {
			if err := p.commit(); err != nil {
				return err
			}
			committed, p.replaced = time.Now(), nil
		}
	}
	p.expire()
	p.trimJournal()
	err := p.commit()
	if err == nil {
		p.replaced = nil
	}
	return err
}

// forgetDigests is committed before any file is replaced. If this process is killed, the next must not believe that a file
// still has its old content. This one remembers the digests.
func (p *publishing) forgetDigests(spans []span) error {
	known := p.Clone()
	for _, s := range spans {
		for _, d := range s.deltas {
			if d.stale {
				p.Deltas[d.index].File.Digest = ""
			}
		}
		if i := snapshotAt(&p.Manifest, s.at); s.stale && i >= 0 {
			p.Snapshots[i].File.Digest = ""
		}
	}
	p.digests = map[string]string{}
	for _, d := range known.Deltas {
		p.digests[p.DeltaKey(d.Start)] = d.File.Digest
	}
	for _, s := range known.Snapshots {
		p.digests[p.SnapshotKey(s.At)] = s.File.Digest
	}
	return p.commit()
}

// span takes as few passes as the limits allow. Each but the last leaves a run for the next to begin from.
func (p *publishing) span(s *span) (err error) {
	var state lake.State
	if s.base >= 0 {
		state = p.Snapshots[s.base].State
	}
	deltas := s.deltas
	for !s.stale && !deltas[len(deltas)-1].stale {
		deltas = deltas[:len(deltas)-1]
	}
	for last := false; !last; {
		count := 0
		for files := 0; count < len(deltas) && count < p.Limits.FanIn && files < p.Limits.Files; count++ {
			if deltas[count].stale {
				files++
			}
		}
		last = count == len(deltas)
		pass := &pass{publishing: p, base: state, keep: !last || s.stale}
		if last && s.stale {
			pass.snapshot = s
		}
		if state, err = pass.run(deltas[:count]); err != nil {
			return err
		}
		deltas = deltas[count:]
	}
	return nil
}

// expire drops the snapshots beyond those that are kept, and the deltas that the oldest kept has in it. All are up to date.
func (p *publishing) expire() {
	if extra := len(p.Snapshots) - p.KeepSnapshots; p.KeepSnapshots > 0 && extra >= 0 {
		// With none extra, a delta from before the last period of the oldest shows that its own snapshot was never made.
		if oldest := p.Snapshots[extra].At; extra > 0 || len(p.Deltas) > 0 && p.boundary(p.Deltas[0]).Before(oldest) {
			p.Snapshots, p.Floor = p.Snapshots[extra:], oldest
		}
	}
	for len(p.Deltas) > 0 && !p.Deltas[0].End.After(p.Floor) {
		p.Expired, p.Deltas = max(p.Expired, p.Deltas[0].Version), p.Deltas[1:]
	}
}

// disown has files written again, because this writer failed, and if it was superseded it may have put older ones over its successor's.
func (t *Table) disown(ctx context.Context) (err error) {
	keys := t.replaced
	for try := 0; try < disownTries && len(keys) > 0; try++ {
		var d *draft
		if d, err = t.begin(ctx); err != nil {
			return err
		}
		for i, delta := range d.Deltas {
			if slices.Contains(keys, t.DeltaKey(delta.Start)) {
				d.Deltas[i].File = lake.File{}
			}
		}
		for i, snapshot := range d.Snapshots {
			if slices.Contains(keys, t.SnapshotKey(snapshot.At)) {
				d.Snapshots[i].File = lake.File{}
			}
		}
		d.stored = lake.Manifest{} // even with no change, so that a successor that is writing them now begins again
		if err = d.commit(); !errors.Is(err, lake.ErrSuperseded) {
			break
		}
	}
	if err == nil {
		t.replaced = nil
	}
	return err
}
