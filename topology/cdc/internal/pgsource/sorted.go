package pgsource

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// A table with no key is read in the order of its rows' identities, which brings equal rows together.
// No index has that order, so the server sorts the table once and keeps the result, with no lock and no view.

// sort ends the sitting's transaction. The snapshot goes on from the first copy of the last row that it had sent,
// so that all copies of a row are always from one view.
func (s *sitting) sort(ctx context.Context, l *layout, from cursor) error {
	id, condition := identitySQL(l.fields), l.published()
	if from.After != nil {
		condition += fmt.Sprintf(" AND %s >= decode(%s, 'hex')", id, literal(from.After[0]))
	}
	// An earlier table's key may have changed the path, and with it the text of types such as regclass.
	if err := findOperators(ctx, s.conn, nil); err != nil {
		return err
	}
	query := fmt.Sprintf("DECLARE sorted SCROLL CURSOR WITH HOLD FOR SELECT %s, %s FROM %s WHERE %s ORDER BY %d",
		selectList(l.fields), id, l.from(), condition, len(l.fields)+1)
	if err := l.exec(ctx, s.conn, query); err != nil {
		return err
	}
	if err := s.checkStorage(ctx, l.table); err != nil {
		return err
	}
	_, err := s.conn.Exec(ctx, "COMMIT")
	return err
}

func (s *sitting) readSorted(ctx context.Context, r *cursorRows, l *layout, from cursor, limit int) (page, error) {
	p := page{at: from}
	if _, err := s.conn.Exec(ctx, fmt.Sprintf("MOVE ABSOLUTE %d IN sorted", r.taken)); err != nil {
		return p, err
	}
	var differs error
	err := l.query(ctx, s.conn, fmt.Sprintf("FETCH %d FROM sorted", limit), nil, func(row []cell) bool {
		id := identityOf(l.fields, row)
		if sorted, _ := parseIdentity(row[len(l.fields)].text); sorted != id {
			differs = fmt.Errorf("the server's digest of a row is %s, and Gale's is %s; give the table a key", sorted, id)
			return false
		}
		r.taken++
		p.at.After = []string{id.String()}
		return s.addRow(&p, l, row, r.number(id))
	})
	p.end(limit, s.millis)
	return p, cmp.Or(err, differs)
}

// yields reports whether a sorted table should give way to a smaller one. It then has to be sorted again.
func (s *sitting) yields(j job) bool {
	if time.Now().Before(s.ends) {
		return false
	}
	toRead, _, _ := s.jobs()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range toRead {
		if other.snapshot == j.snapshot {
			return false
		} else if other.failures == 0 {
			return true
		}
	}
	return true
}
