package pgsource

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

// The bounds on the changes that a source holds back. Beyond them, the table that has most gets a snapshot instead.
// An update counts as two changes.
const (
	maxHeldChanges = 2_000_000
	maxHeldBytes   = 2 << 30
)

// maxDelay is how long a table's changes are held back before it counts as behind.
const maxDelay = 10 * time.Second

// heldPoll is how often an idle stream looks whether a count has ended or is due.
const heldPoll = 25 * time.Millisecond

// held has the changes of a table that are not sent as they arrive, because what one means depends on the others:
// those of a table with no key, which wait for a count of their rows, and those of a table whose key may be repeated
// within a transaction, which wait for the commit, and then for a count if the key has no unique index.
type held struct {
	name string
	// transaction has the changes of the transaction under way, if the table has a key.
	transaction *spool
	// uncounted has those that wait for a count, and counting the earlier ones whose count has begun.
	uncounted, counting *spool
	// count is that of counting, and is nil until the server has answered. The next may begin at nextCount.
	count     *count
	nextCount time.Time
	// skipped is the commit of a transaction whose further changes are left to a snapshot.
	skipped lsn
	// delayed is what the table's record says.
	delayed bool
}

func (h *held) spools() []*spool { return []*spool{h.transaction, h.counting, h.uncounted} }

// holding is the part of a follower that has the held changes.
type holding struct {
	held map[uint32]*held
	// heldChanges and heldBytes are the sums over all tables.
	heldChanges int
	heldBytes   int64
	// counter is the count that the server is busy with, if any.
	counter *counter
	// countConn is the counter's connection, and is made for the first.
	countConn *pgx.Conn
}

// stopHolding frees all. The slot has not been confirmed beyond what is lost by that.
func (f *follower) stopHolding() {
	f.stopCounter()
	for _, h := range f.held {
		for _, s := range h.spools() {
			s.close()
		}
	}
	if f.countConn != nil {
		hangUp(f.countConn)
	}
}

// deliver takes a change from the decoder.
func (f *follower) deliver(d *decoder, l *layout, c change) error {
	if !l.keyless && !l.looseKey {
		return f.emit(d, l, c)
	}
	h := f.held[l.OID]
	if h == nil {
		h = &held{name: l.Name}
		f.held[l.OID] = h
	}
	if c.op == 't' { // which outranks all that is held
		f.dropHeld(h)
		return f.emit(d, l, c)
	}
	if c.commit == h.skipped || l.keyless && c.commit < f.snapshotPoint(l.Name) {
		return nil
	}
	if c.op == 'u' && c.before == nil {
		f.replaceBySnapshot(h, c.commit, "a partition has had another replica identity")
		return nil
	}
	to := &h.transaction
	if l.keyless {
		to = &h.uncounted
	}
	var oldID, newID identity
	if c.before != nil {
		oldID = identityOf(l.fields, c.before)
	}
	if c.after != nil {
		newID = identityOf(l.fields, c.after)
	}
	if oldID == newID { // an update that changes nothing
		return nil
	}
	removed, added := c, c
	removed.op, removed.after, added.before = 'd', nil, nil
	if l.keyless {
		added.op = 'c'
	}
	if err := f.hold(d, to, l, removed, oldID); err != nil {
		return err
	}
	if err := f.hold(d, to, l, added, newID); err != nil {
		return err
	}
	f.boundHeld(c.commit)
	return nil
}

// hold adds an insert or a delete to a spool. It ignores a change that has no row.
func (f *follower) hold(d *decoder, to **spool, l *layout, c change, id identity) error {
	if c.row() == nil {
		return nil
	}
	if *to == nil {
		*to = &spool{from: d.reached, began: time.Now()}
	}
	before := (*to).bytes()
	err := (*to).add(l, c, id)
	f.heldChanges, f.heldBytes = f.heldChanges+1, f.heldBytes+(*to).bytes()-before
	return err
}

func (f *follower) release(s **spool) {
	f.heldChanges, f.heldBytes = f.heldChanges-len((*s).all()), f.heldBytes-(*s).bytes()
	(*s).close()
	*s = nil
}

func (f *follower) dropHeld(h *held) {
	if f.counter != nil && f.counter.changes == h.counting {
		f.stopCounter()
	}
	f.release(&h.transaction)
	f.release(&h.counting)
	f.release(&h.uncounted)
	h.count = nil
	f.noteDelay(h)
}

// noteDelay keeps a table whose changes wait for long from being shown as current.
func (f *follower) noteDelay(h *held) {
	delayed := slices.ContainsFunc(h.spools(), func(s *spool) bool { return s != nil && time.Since(s.began) > maxDelay })
	if delayed == h.delayed {
		return
	}
	h.delayed = delayed
	f.mu.Lock()
	defer f.mu.Unlock()
	f.record.Tables[h.name].Delayed, f.unsaved = delayed, true
}

func (f *follower) boundHeld(commit lsn) {
	if f.heldChanges <= maxHeldChanges && f.heldBytes <= maxHeldBytes {
		return
	}
	share := func(h *held) (sum int64) {
		for _, s := range h.spools() {
			sum += max(s.bytes(), int64(len(s.all()))*(maxHeldBytes/maxHeldChanges))
		}
		return sum
	}
	all := slices.Collect(maps.Values(f.held))
	largest := slices.MaxFunc(all, func(a, b *held) int { return cmp.Compare(share(a), share(b)) })
	f.replaceBySnapshot(largest, commit, fmt.Sprintf("the source would hold back more than %d changes or %d GiB",
		maxHeldChanges, maxHeldBytes>>30))
}

// replaceBySnapshot drops a table's held changes and the rest of a transaction, all of which a new snapshot shows.
func (f *follower) replaceBySnapshot(h *held, commit lsn, reason string) {
	f.dropHeld(h)
	h.skipped = commit
	f.task.Logger().Info("a table gets a snapshot", "source", f.Source, "table", h.name, "reason", reason)
	f.mu.Lock()
	defer f.mu.Unlock()
	if stored := f.record.Tables[h.name]; stored.Shape.OID != 0 { // otherwise it gets one when it is captured again
		stored.readAgain()
		f.unsaved = true
		f.snapshotNow.Ring()
	}
}

// snapshotPoint returns the position before which a table's latest snapshot shows every change, or 0.
func (r *Reader) snapshotPoint(name string) lsn {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.record.Tables[name].Since
}

// settled returns the position before which every change is in the decoder's chunk or has been sent.
func (f *follower) settled(d *decoder) lsn {
	reached := d.reached
	if f.heldChanges == 0 {
		return reached
	}
	for _, h := range f.held {
		for _, s := range h.spools() {
			if s != nil {
				reached = min(reached, s.from)
			}
		}
	}
	return reached
}

// sendHeld sends the held changes that are ready, and has the rows of others counted. It does so between transactions.
func (f *follower) sendHeld(ctx context.Context, d *decoder) error {
	if f.heldChanges == 0 || d.commit != 0 {
		return nil
	}
	if err := f.collectCount(); err != nil {
		return err
	}
	for oid, h := range f.held {
		if h.transaction != nil {
			if err := f.sendNetEffect(d, h); err != nil {
				return err
			}
		}
		if f.captured(oid) == nil { // it gets a snapshot when it is captured again
			f.dropHeld(h)
			delete(f.held, oid)
		} else if h.count != nil && d.reached >= h.count.until {
			if err := f.applyCount(d, h); err != nil {
				return err
			}
		}
		f.noteDelay(h)
	}
	f.startCount(ctx)
	return nil
}

// emitHeld is emit for the many changes of a spool, which must not all gather in one chunk.
func (f *follower) emitHeld(d *decoder, l *layout, c change) error {
	if err := f.emit(d, l, c); err != nil || d.size < feed.ChunkBytes {
		return err
	}
	return f.send(d)
}
