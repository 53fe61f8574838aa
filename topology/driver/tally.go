package driver

import "sync"

// Tally counts what became of a task's tuples. Unlike the other counters, it leaves out the work that a rollback has
// undone: in a topology with checkpoints it grows only when one is committed.
type Tally struct {
	// Read counts a spout's records, malformed ones included. In counts the tuples that a bolt is done with.
	Read uint64 `json:"read,omitempty"`
	In   uint64 `json:"in,omitempty"`
	// Out counts emits, and Sent the tuples that they put on edges.
	Out  uint64 `json:"out,omitempty"`
	Sent uint64 `json:"sent,omitempty"`
	// Failed counts a bolt's failed tuples, or the records that a source gave up in place of emitting them.
	Failed uint64 `json:"failed,omitempty"`
	// These count late tuples by what was done with them. They are not among the failed.
	LateRejected uint64 `json:"late_rejected,omitempty"`
	LateDropped  uint64 `json:"late_dropped,omitempty"`
	LateEmitted  uint64 `json:"late_emitted,omitempty"`
	// Letters counts the dead letters that the task made, and LateLetters those of them with the cause late.
	Letters     uint64 `json:"letters,omitempty"`
	LateLetters uint64 `json:"late_letters,omitempty"`
	// LettersEmitted counts a source's emits on its dead-letter stream.
	LettersEmitted uint64 `json:"letters_emitted,omitempty"`
}

// AddGrowth adds what was counted between two readings.
func (t *Tally) AddGrowth(from, to *Tally) {
	t.Read += to.Read - from.Read
	t.In += to.In - from.In
	t.Out += to.Out - from.Out
	t.Sent += to.Sent - from.Sent
	t.Failed += to.Failed - from.Failed
	t.LateRejected += to.LateRejected - from.LateRejected
	t.LateDropped += to.LateDropped - from.LateDropped
	t.LateEmitted += to.LateEmitted - from.LateEmitted
	t.Letters += to.Letters - from.Letters
	t.LateLetters += to.LateLetters - from.LateLetters
	t.LettersEmitted += to.LettersEmitted - from.LettersEmitted
}

// CountLetter counts one dead letter.
func (t *Tally) CountLetter(late bool) {
	t.Letters++
	if late {
		t.LateLetters++
	}
}

// CountGivenUp counts a tuple that goes no further, because it is late or has failed.
func (t *Tally) CountGivenUp(late bool) {
	if late {
		t.LateRejected++
	} else {
		t.Failed++
	}
}

// SharedTally is a tally that is safe from any goroutine. It has a lock so that the figures of a reading agree.
type SharedTally struct {
	mu    sync.Mutex
	tally Tally
}

// Add adds to the tally.
func (s *SharedTally) Add(more *Tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally.AddGrowth(&Tally{}, more)
}

// Load returns the tally.
func (s *SharedTally) Load() Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tally
}
