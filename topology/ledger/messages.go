package ledger

import "golang.org/x/sys/cpu"

// Cause says why a tree failed.
type Cause string

// The causes of failure.
const (
	CauseError    Cause = "error"
	CausePanic    Cause = "panic"
	CauseTimeout  Cause = "timeout"
	CauseTaskLost Cause = "task lost"
	CauseLate     Cause = "late"
)

// Failure describes the first thing that went wrong in a tree.
type Failure struct {
	Cause     Cause
	Component string
	Text      string
	Permanent bool
	// Blameless marks a failure that says nothing about the tuple: an outage, or a crash that another tuple caused.
	Blameless bool
	Outage    bool
	// Alone marks a loss in a task that had no tuple of another tree.
	Alone bool

	// Tries is how many the bolt has used itself, and GivenUp says that the tuple is to have no more.
	Tries   int
	GivenUp bool
	// NoEffects says that nothing on the way to this tuple changed state or had other tuples, and
	// that its own calls were undone.
	NoEffects bool
}

// Report is what one task tells one acker. A task's reports must be applied in
// order, and each has every edge that was opened for the edges that it closes.
type Report struct {
	// Starts lists new families, each as [FirstTrees] gives it. A spout reports one before it sends any of its tuples.
	Starts  []Trees
	Toggles []Toggle
	Rests   []Rest
	Fails   []Fail
	// Extends lists trees whose timeouts should begin again.
	Extends []Trees
	// Forgets lists trees that their spout has given up on.
	Forgets []Trees

	_ cpu.CacheLinePad
}

// Toggle opens an edge in each of the trees, or closes it. They are independent, so they can share its id.
type Toggle struct {
	Trees
	Edge uint64
}

// Rest is a toggle that also changes which of the trees' open edges are merely
// held by a bolt, and which of those wait for durability. Its Edge may be zero.
type Rest struct {
	Trees
	Edge, Held, Durable uint64
}

// Fail fails trees.
type Fail struct {
	Trees
	Failure *Failure
}

// Len returns the number of entries.
func (r *Report) Len() int {
	return len(r.Starts) + len(r.Toggles) + len(r.Rests) + len(r.Fails) + len(r.Extends) + len(r.Forgets)
}

// Reset empties the report and keeps its storage.
func (r *Report) Reset() {
	clear(r.Fails)
	r.Starts, r.Toggles, r.Rests, r.Fails = r.Starts[:0], r.Toggles[:0], r.Rests[:0], r.Fails[:0]
	r.Extends, r.Forgets = r.Extends[:0], r.Forgets[:0]
}

// State is where a tree stands.
type State uint8

// The states of a tree. Extended is news about a tree and leaves its state as it was.
const (
	// Active: part of the tree is queued or being worked on.
	Active State = iota
	// Held: bolts hold all that is open, waiting for more input or a tick.
	Held
	// Durable: all that is open waits for durability, so the tree does not time out.
	Durable
	Acked
	Failed
	Extended
)

// Outcome tells a spout that some of its trees changed state.
type Outcome struct {
	Trees
	State State
	// Failure is set when State is Failed.
	Failure *Failure
}
