// Package ledger tracks tuple trees by XOR. It has no I/O, no clock and no locks.
//
// Every edge of a tree has a random 64-bit id, which is XORed into the tree's
// value twice: by the task that emitted it and by the task that finished it.
// The value is zero only when no edge is open, whatever order the reports take.
//
// The package serves the runtime. Programs that build topologies do not need it.
package ledger

import "golang.org/x/sys/cpu"

// Ledger is one acker's share of the open trees.
type Ledger struct {
	trees table
	// rests and failures hold what few trees have, which keeps the table's entries small.
	rests    map[uint64]rest
	failures map[uint64]*Failure
	notify   func(spout uint32, o Outcome)

	_ cpu.CacheLinePad
}

type tree struct {
	root, xor     uint64
	spout, ticket uint32
	flags         flags
	state         State
}

type flags uint8

const (
	started flags = 1 << iota
	// closed: the spout has its answer, and the entry remains only to absorb late acks.
	closed
	hasRest
	hasFailure
	swept
)

type rest struct{ held, durable uint64 }

// New returns an empty ledger that tells spouts about their trees through notify.
func New(notify func(spout uint32, o Outcome)) *Ledger {
	return &Ledger{rests: map[uint64]rest{}, failures: map[uint64]*Failure{}, notify: notify}
}

// Len returns the number of trees on record.
func (l *Ledger) Len() int { return l.trees.count }

// Apply records a report from the task with the id sender.
func (l *Ledger) Apply(sender uint32, r *Report) {
	l.trees.reserve(len(r.Starts) + len(r.Acks) + len(r.Rests) + len(r.Fails))
	for _, s := range r.Starts {
		t := l.trees.obtain(s.Root)
		t.spout, t.ticket = sender, s.Ticket
		t.flags |= started
		l.update(t, s.XOR)
	}
	for _, a := range r.Acks {
		l.update(l.trees.obtain(a.Root), a.XOR)
	}
	for _, change := range r.Rests {
		t := l.trees.obtain(change.Root)
		t.flags |= hasRest
		was := l.rests[t.root]
		l.rests[t.root] = rest{was.held ^ change.Held, was.durable ^ change.Durable}
		l.update(t, change.XOR)
	}
	for _, f := range r.Fails {
		t := l.trees.obtain(f.Root)
		// The tuple's own fault outranks the loss of its neighbours in the same crash.
		if first := l.failures[t.root]; first == nil || first.Cause == CauseTaskLost {
			l.failures[t.root] = f.Failure
		}
		t.flags |= hasFailure
		l.update(t, f.XOR)
	}
	for _, root := range r.Extends {
		if t := l.trees.find(root); t != nil && t.awaited() {
			l.notify(t.spout, Outcome{Root: root, Ticket: t.ticket, State: Extended})
		}
	}
	for _, root := range r.Forgets {
		if t := l.trees.find(root); t != nil {
			t.flags |= closed
		}
	}
}

func (t *tree) awaited() bool { return t.flags&(started|closed) == started }

func (l *Ledger) update(t *tree, xor uint64) {
	t.xor ^= xor
	switch {
	case t.flags&^started != 0:
		l.updateUnusual(t)
	case t.xor == 0 && t.flags != 0:
		l.notify(t.spout, Outcome{Root: t.root, Ticket: t.ticket, State: Acked})
		l.trees.remove(t)
	}
}

func (l *Ledger) updateUnusual(t *tree) {
	t.flags &^= swept
	if state := l.stateOf(t); t.awaited() && state != t.state {
		t.state = state
		outcome := Outcome{Root: t.root, Ticket: t.ticket, State: state}
		if state == Failed {
			outcome.Failure = l.failures[t.root]
			t.flags |= closed
		}
		l.notify(t.spout, outcome)
	}
	if t.xor == 0 && t.flags&started != 0 {
		l.remove(t)
	}
}

func (l *Ledger) stateOf(t *tree) State {
	switch {
	case t.flags&hasFailure != 0:
		return Failed
	case t.xor == 0:
		return Acked
	case t.flags&hasRest == 0:
		return Active
	}
	switch r := l.rests[t.root]; t.xor {
	case r.durable:
		return Durable
	case r.held:
		return Held
	}
	return Active
}

func (l *Ledger) remove(t *tree) {
	delete(l.rests, t.root)
	delete(l.failures, t.root)
	l.trees.remove(t)
}

// Sweep drops the trees that no spout awaits and that have not changed since
// the sweep before. Calling it once per message timeout bounds the ledger.
func (l *Ledger) Sweep() {
	var stale []uint64
	for i := range l.trees.slots {
		if t := &l.trees.slots[i]; t.root != 0 && !t.awaited() {
			if t.flags&swept != 0 {
				stale = append(stale, t.root)
			}
			t.flags |= swept
		}
	}
	for _, root := range stale {
		l.remove(l.trees.find(root))
	}
	l.trees.shrink()
}
