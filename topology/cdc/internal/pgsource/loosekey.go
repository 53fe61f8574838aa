package pgsource

import (
	"cmp"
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
	var first lsn
	err := s.each(func(entry spooled, l *layout, c change) error {
		first = cmp.Or(first, c.at)
		if entry.delta > 0 && net[entry.id] > 0 {
			setKeys[l.keyIdentity(c.after)] = true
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
		key := l.keyIdentity(c.row())
		if entry.delta < 0 {
			// The row is older than the transaction, so its delete ranks below every new row. That keeps a new row
			// whose key has another text and is the same in the lake, whatever its type.
			c.at = first - 1
			if setKeys[key] {
				c.op = replaced
			}
		}
		if !l.unenforcedKey {
			return f.emitNet(d, l, c)
		}
		// It waits for a count, since a delete by a key that was repeated would remove a row that the source has.
		if err := f.hold(d, &h.uncounted, l, c, key); err != nil {
			return err
		}
		h.uncounted.from = min(h.uncounted.from, s.from)
		return nil
	})
	f.release(&h.transaction)
	return err
}

// replaced is the operation of a delete that is counted and not sent, since its transaction sets the same key.
const replaced = 'x'

func (f *follower) emitNet(d *decoder, l *layout, c change) error {
	if c.op == replaced {
		return nil
	}
	return f.emitHeld(d, l, c)
}

// sendChecked sends the counted changes of a table whose key has no unique index, unless it must be read again.
func (f *follower) sendChecked(d *decoder, h *held, rows map[identity]int64, since lsn) error {
	f.checkKeys(h, rows, since)
	if h.counting == nil {
		return nil
	}
	return h.counting.each(func(_ spooled, l *layout, c change) error { return f.emitNet(d, l, c) })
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

// checkKeys follows the number of rows that have each key through the counted changes.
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
