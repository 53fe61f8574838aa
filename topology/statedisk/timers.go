package statedisk

import (
	"bytes"
	"math"
	"slices"
)

// timerCursor reads the index of timers in order. The table orders the timers of its cached keys itself, so the cursor
// need only come to those of the other keys.
type timerCursor struct {
	// ahead has the next keys of the index, and from is where to read more. from is nil if there are no more.
	ahead [][]byte
	from  []byte
	// bound is at most the due time of any key that has yet to be read.
	bound int64
}

func (c *timerCursor) rewind() { *c = timerCursor{from: []byte{timerPrefix}, bound: math.MinInt64} }

// RewindTimers makes NextTimer begin again with the earliest timer.
func (s *Store) RewindTimers() { s.timers.rewind() }

// NextTimer returns the earliest timer that has not been skipped, as a record with no value. If there is none by now,
// the record has only a due time, which is after now and may be earlier than the true one.
func (s *Store) NextTimer(now int64) (Record, error) {
	c := &s.timers
	for len(c.ahead) == 0 {
		if c.from == nil || c.bound > now {
			return Record{Due: c.bound}, nil
		}
		if err := s.readTimers(); err != nil {
			return Record{}, err
		}
	}
	r, err := parseTimerKey(c.ahead[0])
	return r, s.check(err)
}

// SkipTimer moves past the timer that NextTimer has returned.
func (s *Store) SkipTimer() { s.timers.ahead = s.timers.ahead[1:] }

// RequeueTimer makes NextTimer come to the timer of a stored record that leaves the cache.
func (s *Store) RequeueTimer(r *Record) {
	c := &s.timers
	s.key = appendTimerKey(s.key[:0], r)
	if c.from == nil || bytes.Compare(s.key, c.from) < 0 {
		before, _ := slices.BinarySearchFunc(c.ahead, s.key, bytes.Compare)
		c.ahead = c.ahead[:before]
		c.from, c.bound = bytes.Clone(s.key), r.Due
	}
}

// readTimers fills the cursor. It deletes the timers that a rescale has left behind, whose keys are elsewhere.
func (s *Store) readTimers() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.timers
	var next []byte
	c.ahead = nil
	for _, d := range s.databases {
		var keys [][]byte
		s.visit(d, c.from, next, func(key, _ []byte) bool {
			if len(keys) == scanRecords {
				next = bytes.Clone(key)
				return false
			}
			keys = append(keys, bytes.Clone(key))
			return true
		})
		for _, key := range keys {
			r, err := parseTimerKey(key)
			if s.check(err) == nil && !d.groups.has(r.Group) {
				s.fail(d.current.Delete(key, nil))
				s.afterWrite(d.current, false)
			} else {
				c.ahead = append(c.ahead, key)
			}
		}
	}

	slices.SortFunc(c.ahead, bytes.Compare)
	c.from, c.bound = next, Never
	if next != nil {
		before, _ := slices.BinarySearchFunc(c.ahead, next, bytes.Compare)
		c.ahead = c.ahead[:before]
		r, err := parseTimerKey(next)
		s.fail(err)
		c.bound = r.Due
	}
	return s.Err()
}
