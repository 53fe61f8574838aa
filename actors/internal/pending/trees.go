// Package pending keeps a spout task's open trees, times them out, and decides
// how many there may be. It has no I/O and no clock: times are durations since
// any fixed moment.
package pending

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/topology/ledger"
)

const (
	// treeBytes is what a waiting tree costs beside its tuple, so that empty tuples are capped too.
	treeBytes = 128
	// spareFamilies is how many closed families are kept for their storage.
	spareFamilies = 1024
)

// Limits bounds the open trees.
type Limits struct {
	Timeout time.Duration
	// Fixed is the most open trees, or zero to adapt.
	Fixed int
	// WaitingBytes caps the trees that are held or wait for durability.
	WaitingBytes int
}

// Trees is the table of open trees.
type Trees struct {
	limits   Limits
	limiter  limiter
	families map[uint64]*family
	spare    []*family

	open, active, waitingBytes int
	// added counts the families. Those up to cut came before the last cut, and beforeCut counts their open trees.
	added, cut uint64
	beforeCut  int

	_ cpu.CacheLinePad
}

type family struct {
	open   ledger.Trees
	serial uint64
	// stored are the members that have places in ids, sizes and own.
	stored ledger.Trees
	ids    []uint64
	sizes  []uint32
	born   time.Duration
	// shared is the course of every member until there is other news of one than its ack. From then on each has its own.
	shared course
	own    []course
}

// course has no deadline until the tree is sent.
type course struct {
	since, deadline time.Duration
	state           ledger.State
}

// Closed is called for a tree as it leaves the table. It may add trees.
type Closed func(id uint64, tree ledger.Trees)

// New returns an empty table.
func New(limits Limits) *Trees {
	return &Trees{limits: limits, limiter: newLimiter(limits.Timeout), families: map[uint64]*family{}}
}

// Open returns the number of open trees.
func (t *Trees) Open() int { return t.open }

// Active returns the number of open trees that are queued or being worked on.
func (t *Trees) Active() int { return t.active }

// Room returns how many trees the spout may begin before it must wait.
func (t *Trees) Room() int {
	switch {
	case t.waitingBytes >= t.limits.WaitingBytes:
		return 0
	case t.limits.Fixed > 0:
		return max(t.limits.Fixed-t.open, 0)
	case t.active < t.limiter.limit:
		return t.limiter.limit - t.active
	}
	t.limiter.reached = true
	return 0
}

// Add opens a family's trees. Their timeouts do not run until Sent is called.
func (t *Trees) Add(id uint64, ids []uint64, sizes []uint32) {
	var f *family
	if last := len(t.spare) - 1; last >= 0 {
		f, t.spare = t.spare[last], t.spare[:last]
	} else {
		f = &family{}
	}
	t.added++
	all := ledger.FirstTrees(id, len(ids))
	*f = family{open: all, stored: all, serial: t.added, ids: append(f.ids[:0], ids...), sizes: append(f.sizes[:0], sizes...), own: f.own[:0]}
	t.families[id] = f
	t.open += len(ids)
	t.active += len(ids)
}

// Sent starts the timeouts of new families.
func (t *Trees) Sent(starts []ledger.Trees, now time.Duration) {
	for _, trees := range starts {
		if f := t.families[trees.Family]; f != nil {
			f.born, f.shared = now, course{since: now, deadline: now + t.limits.Timeout}
		}
	}
}

func (f *family) course(member int) *course {
	if len(f.own) == 0 {
		return &f.shared
	}
	return &f.own[f.stored.Place(member)]
}

// shrink lets go of closed members' storage, in a family whose others may wait for long.
func (f *family) shrink() {
	if all := f.stored; len(f.own) > 0 && f.open.Sparse(cap(f.ids)) {
		f.ids, f.sizes, f.own = ledger.Narrow(f.ids, all, f.open), ledger.Narrow(f.sizes, all, f.open), ledger.Narrow(f.own, all, f.open)
		f.stored = f.open
	}
}

// Ack closes trees that an acker has found complete, appends their ids, and returns when they were
// sent. As with Fail and Note, news of a tree that is no longer open is ignored.
func (t *Trees) Ack(trees ledger.Trees, now time.Duration, ids []uint64) (_ []uint64, born time.Duration) {
	f := t.families[trees.Family]
	if f == nil {
		return ids, 0
	}
	if trees.Members &= f.open.Members; len(f.own) > 0 {
		t.follow(f, trees, ledger.Acked, now)
	} else {
		t.limiter.observe(f.shared.since, now, trees.Len())
	}
	if trees.Len() == len(f.ids) {
		ids = append(ids, f.ids...)
	} else {
		for i := range trees.Each {
			ids = append(ids, f.ids[f.stored.Place(i)])
		}
	}
	if t.remove(f, trees); f.open.Members == 0 && len(t.spare) < spareFamilies {
		t.spare = append(t.spare, f)
	}
	f.shrink()
	return ids, f.born
}

// Fail closes trees that an acker has found to have failed.
func (t *Trees) Fail(trees ledger.Trees, now time.Duration, closed Closed) {
	if f := t.families[trees.Family]; f != nil {
		trees.Members &= f.open.Members
		t.follow(f, trees, ledger.Failed, now)
		t.close(f, trees, closed)
	}
}

// Note records an acker's news of trees that stay open.
func (t *Trees) Note(trees ledger.Trees, state ledger.State, now time.Duration) {
	if f := t.families[trees.Family]; f != nil {
		trees.Members &= f.open.Members
		t.follow(f, trees, state, now)
		f.shrink()
	}
}

func (t *Trees) follow(f *family, trees ledger.Trees, state ledger.State, now time.Duration) {
	for f.own = slices.Grow(f.own, len(f.ids)-len(f.own)); len(f.own) < len(f.ids); {
		f.own = append(f.own, f.shared)
	}
	for i := range trees.Each {
		c := f.course(i)
		if state == ledger.Extended || c.state == ledger.Durable {
			c.deadline = now + t.limits.Timeout
		} else if c.state == ledger.Active {
			t.limiter.observe(c.since, now, 1)
		}
		if state <= ledger.Durable {
			t.count(f, i, -1)
			c.state, c.since = state, now
			t.count(f, i, +1)
		}
	}
}

func (t *Trees) count(f *family, member, sign int) {
	if at := f.stored.Place(member); f.own[at].state == ledger.Active {
		t.active += sign
	} else {
		t.waitingBytes += sign * (int(f.sizes[at]) + treeBytes)
	}
}

func (t *Trees) remove(f *family, trees ledger.Trees) {
	n := trees.Len()
	if len(f.own) == 0 {
		t.active -= n
	} else {
		for i := range trees.Each {
			t.count(f, i, -1)
		}
	}
	if t.open -= n; f.serial <= t.cut {
		t.beforeCut -= n
	}
	if f.open.Members &^= trees.Members; f.open.Members == 0 {
		delete(t.families, trees.Family)
	}
}

// close takes each tree out just before its call, so that a panic in that leaves the others open.
func (t *Trees) close(f *family, trees ledger.Trees, closed Closed) {
	for i := range trees.Each {
		tree := ledger.Trees{Family: trees.Family, Members: 1 << i}
		t.remove(f, tree)
		closed(f.ids[f.stored.Place(i)], tree)
	}
	f.shrink()
}

// Cut sets the open trees apart from those to come.
func (t *Trees) Cut() { t.cut, t.beforeCut = t.added, t.open }

// BeforeCut returns how many of those are still open.
func (t *Trees) BeforeCut() int { return t.beforeCut }

// LeastID returns a lower bound on the ids of the open trees.
func (t *Trees) LeastID() uint64 {
	least := uint64(math.MaxUint64)
	for _, f := range t.families {
		least = min(least, slices.Min(f.ids))
	}
	return least
}

func (t *Trees) oldestFirst(keep func(*family) bool) []*family {
	kept := slices.DeleteFunc(slices.Collect(maps.Values(t.families)), func(f *family) bool { return !keep(f) })
	slices.SortFunc(kept, func(a, b *family) int { return cmp.Compare(a.serial, b.serial) })
	return kept
}

// Drop closes the trees of the families that match.
func (t *Trees) Drop(match func(family uint64) bool, closed Closed) {
	for _, f := range t.oldestFirst(func(f *family) bool { return match(f.open.Family) }) {
		t.close(f, f.open, closed)
	}
}
