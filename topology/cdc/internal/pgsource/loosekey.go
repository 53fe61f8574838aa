package pgsource

import (
	"context"
	"fmt"
	"slices"
)

// sendNetEffect sends what a transaction has left of its changes to a table whose key is not checked at each row.
// After SET id = id + 1 the log has "1 becomes 2" and then "2 becomes 3", which by keys alone would delete the new
// row 2. The log has whole old rows, so a row that was both added and removed is known by its values.
func (f *follower) sendNetEffect(d *decoder, h *held) error {
	s := h.transaction
	if !s.keepsItsColumns() {
		f.replaceBySnapshot(h, 0, "its columns were altered between two changes of one transaction")
		return nil
	}
	net := map[identity]int32{}
	for _, entry := range s.entries {
		net[entry.id] += entry.delta
	}
	setKeys := map[identity]bool{}
	err := s.each(func(entry spooled, l *layout, c change) error {
		if entry.delta > 0 && net[entry.id] > 0 {
			setKeys[identityOf(l.key, c.after)] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	err = s.each(func(entry spooled, l *layout, c change) error {
		if net[entry.id]*entry.delta <= 0 {
			return nil
		}
		net[entry.id] -= entry.delta
		key := identityOf(l.key, c.row())
		if l.unenforcedKey { // a count tells whether the key is still unique
			if err := f.hold(d, &h.uncounted, l, c, key); err != nil {
				return err
			}
			h.uncounted.from = min(h.uncounted.from, s.from)
		}
		if entry.delta < 0 && setKeys[key] {
			return nil
		}
		return f.emitHeld(d, l, c)
	})
	f.release(&h.transaction)
	return err
}

// keepsItsColumns reports whether a row has the same identity throughout, which a new column does not change.
func (s *spool) keepsItsColumns() bool {
	for i := 1; i < len(s.layouts); i++ {
		if !s.layouts[i-1].isPartOf(s.layouts[i]) {
			return false
		}
	}
	return true
}

// checkKeys follows the number of rows that have each key through changes that were sent as if the key were unique.
// While it is above one the table is reported, and when it falls again a snapshot finds the row that is left.
func (f *follower) checkKeys(h *held, rows map[identity]int64, since lsn) {
	entries := slices.DeleteFunc(slices.Clone(h.counting.entries), func(e spooled) bool { return e.commit < since })
	repeated := map[identity]bool{}
	for len(entries) > 0 {
		end := 1
		for end < len(entries) && entries[end].commit == entries[0].commit {
			end++
		}
		for _, entry := range entries[:end] {
			if _, seen := repeated[entry.id]; !seen {
				repeated[entry.id] = rows[entry.id] > 1
			}
			rows[entry.id] += int64(entry.delta)
		}
		for _, entry := range entries[:end] {
			repeated[entry.id] = repeated[entry.id] || rows[entry.id] > 1
		}
		entries = entries[end:]
	}
	for key, was := range repeated {
		if was && rows[key] <= 1 {
			f.replaceBySnapshot(h, 0, "some of its rows have had equal keys")
			return
		}
	}
	for _, was := range repeated {
		if was {
			f.noteEqualKeys(h.name)
			return
		}
	}
}

func (r *Reader) noteEqualKeys(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Tables[name].EqualKeys, r.unsaved = true, true
}

// findEqualKeys is for a snapshot of a table whose key has no unique index.
func (s *sitting) findEqualKeys(ctx context.Context, l *layout) error {
	if err := findOperators(ctx, s.conn, l.key); err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT 1 FROM %s WHERE %s GROUP BY %s HAVING count(*) > 1 LIMIT 1",
		l.from(), l.published(), selectList(l.key))
	return l.query(ctx, s.conn, query, nil, func([]cell) bool {
		s.noteEqualKeys(l.Name)
		return false
	})
}
