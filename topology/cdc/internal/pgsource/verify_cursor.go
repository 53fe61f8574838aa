package pgsource

import (
	"context"
	"fmt"
)

// A table with no unique index cannot be read by ranges of keys without a scan for each. So the server reads it once
// into a cursor that outlives its transaction, and thus holds neither a lock nor a view.

// cursorRows is how far that cursor has been read.
type cursorRows struct {
	taken int64
	// last is the identity of the last row of a table with no key, and copies is how many rows have had it.
	last   identity
	copies int64
}

func (s *Scan) usesCursor() bool { return s.layout.keyless || s.layout.unenforcedKey }

// declareCursor brings the equal rows of a table with no key together, so that they can be numbered.
func (s *Scan) declareCursor(ctx context.Context) error {
	l := s.layout
	query := fmt.Sprintf("DECLARE verified SCROLL CURSOR WITH HOLD FOR SELECT %s FROM %s WHERE %s",
		selectList(l.fields), l.from(), l.published())
	if l.keyless {
		query += " ORDER BY " + identitySQL(l.fields)
	}
	s.hasCursor = true
	return whileLocked(func() error { return l.query(ctx, s.conn, query, nil, nil) })
}

// readCursor reads all of its rows, from the first.
func (s *Scan) readCursor(ctx context.Context, rate int, visit func(*scanPage) error) error {
	var at cursorRows
	return readPaced(ctx, rate, visit, func(limit int) (*scanPage, error) {
		l, p := s.layout, new(scanPage)
		if _, err := s.conn.Exec(ctx, fmt.Sprintf("MOVE ABSOLUTE %d IN verified", at.taken)); err != nil {
			return nil, err
		}
		err := l.query(ctx, s.conn, fmt.Sprintf("FETCH %d FROM verified", limit), nil, func(row []cell) bool {
			c := s.change('r', row)
			if l.keyless {
				c.copy = at.number(identityOf(l.fields, row))
			}
			at.taken++
			return p.add(l, c)
		})
		return p, err
	})
}

func (r *cursorRows) number(id identity) int64 {
	if id != r.last {
		r.last, r.copies = id, 0
	}
	r.copies++
	return r.copies
}

// Close frees what the server keeps for the scan.
func (s *Scan) Close() {
	if s.hasCursor {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		_, _ = s.conn.Exec(ctx, "CLOSE ALL") // it fails only with the connection, which takes the cursor with it
	}
}
