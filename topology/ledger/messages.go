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
)

// Failure describes the first thing that went wrong in a tree.
type Failure struct {
	Cause     Cause
	Component string
	Text      string
	Permanent bool
	// Blameless marks a loss whose culprit is known to be another tuple.
	Blameless bool
}

// Report is what one task tells one acker. Each entry stands alone: entries
// may be applied in any order, within a report and across reports.
type Report struct {
	Starts []Start
	Acks   []Ack
	Rests  []Rest
	Fails  []Fail
	// Extends lists roots whose timeouts should begin again.
	Extends []uint64
	// Forgets lists roots that their spout has given up on.
	Forgets []uint64

	_ cpu.CacheLinePad
}

// Start opens a tree. XOR combines the edges that the spout emitted, and Ticket is the spout's own.
type Start struct {
	Root, XOR uint64
	Ticket    uint32
}

// Ack combines the edges that a bolt finished with those that it emitted for them.
type Ack struct{ Root, XOR uint64 }

// Rest is an ack that also says which of the tree's open edges are merely held
// by a bolt, and which of those wait for durability.
type Rest struct{ Root, XOR, Held, Durable uint64 }

// Fail is an ack that also fails the tree.
type Fail struct {
	Root, XOR uint64
	Failure   *Failure
}

// Len returns the number of entries.
func (r *Report) Len() int {
	return len(r.Starts) + len(r.Acks) + len(r.Rests) + len(r.Fails) + len(r.Extends) + len(r.Forgets)
}

// Reset empties the report and keeps its storage. The task that will fill it
// should call it, since the wide writes also bring the storage to its core.
func (r *Report) Reset() {
	clear(r.Starts)
	clear(r.Acks)
	clear(r.Fails)
	r.Starts, r.Acks, r.Rests, r.Fails = r.Starts[:0], r.Acks[:0], r.Rests[:0], r.Fails[:0]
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

// Outcome tells a spout that one of its trees changed state.
type Outcome struct {
	Root   uint64
	Ticket uint32
	State  State
	// Failure is set when State is Failed.
	Failure *Failure
}

// RootFamily is how many roots a spout makes from one random draw, by XORing in
// 0, 1, 2 and so on. Each root is still uniform over 64 bits, and a family's
// trees lie side by side in a ledger, which saves a cache miss for each report.
const RootFamily = 64

// Shard returns which of n ackers tracks a root. It uses the root's high bits,
// which leaves the low ones random for the ledger's table.
func Shard(root uint64, n int) int { return int((root >> 32) * uint64(n) >> 32) }
