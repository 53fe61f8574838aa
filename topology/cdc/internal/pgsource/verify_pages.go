package pgsource

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	maxScanRows = 4096
	// bytesPerRow of wide rows count as one row against the rate.
	bytesPerRow = 1 << 10
	// maxLockWaits is how often a page waits for a lock, each time for as long as the connection allows.
	maxLockWaits = 10
	maxRanges    = 1 << 14
)

// keyRange has the rows from the one with a number, which follows a key, up to the next range.
type keyRange struct {
	number int64
	after  [][]byte
	marked bool
}

// ranges divide a table in the source's own order. They begin as its pages, and are joined in pairs when they are many.
type ranges []keyRange

func (r *ranges) add(number int64, after [][]byte) {
	all := *r
	if n := len(all); n > 1 && number-all[n-1].number < all[n-1].number/int64(2*n) {
		return // the last range is still far smaller than the others
	}
	if len(all) == maxRanges {
		for i := range maxRanges / 2 {
			all[i] = all[2*i]
		}
		all = all[:maxRanges/2]
	}
	all = append(all, keyRange{number: number, after: after})
	*r = all
}

// Read visits every row, at no more than so many in a second.
func (s *Scan) Read(ctx context.Context, rate int, visit func(*feed.Record) error) error {
	if err := findOperators(ctx, s.conn, s.layout.pick(s.layout.order)); err != nil {
		return err
	}
	if s.usesCursor() {
		s.ranges.add(0, nil)
		if err := s.declareCursor(ctx); err != nil {
			return err
		}
		return s.readCursor(ctx, rate, func(p *scanPage) error { return p.each(visit) })
	}
	var count int64
	return s.readRange(ctx, rate, nil, nil, func(p *scanPage) error {
		s.ranges.add(count, p.after)
		count += int64(len(p.records))
		return p.each(visit)
	})
}

// Mark notes that the range of the row with a number is to be read again. Rows are numbered from 0 as Read visits them.
func (s *Scan) Mark(number int64) {
	byNumber := func(r keyRange, n int64) int { return cmp.Compare(r.number, n) }
	i, found := slices.BinarySearchFunc(s.ranges, number, byNumber)
	if !found {
		i--
	}
	s.ranges[i].marked = true
}

// ReadMarked visits the rows of the marked ranges again.
func (s *Scan) ReadMarked(ctx context.Context, rate int, visit func(*feed.Record) error) error {
	for i, r := range s.ranges {
		if !r.marked {
			continue
		}
		if s.usesCursor() { // which is one range
			return s.readCursor(ctx, rate, func(p *scanPage) error { return p.each(visit) })
		}
		var last [][]byte
		if i+1 < len(s.ranges) {
			last = s.ranges[i+1].after
		}
		if err := s.readRange(ctx, rate, r.after, last, func(p *scanPage) error { return p.each(visit) }); err != nil {
			return err
		}
	}
	return nil
}

// Deletion returns the event that removes the row with a key, which is a JSON object, as of the scan's point.
func (s *Scan) Deletion(key []byte) *feed.Record {
	r := s.layout.record(s.change('d', nil))
	r.Key, r.NoKey = key, false
	return &r
}

func (s *Scan) change(op byte, row []cell) change {
	return change{op: op, after: row, commit: s.point, at: repairPlace, millis: s.millis, snapshot: true}
}

// scanPage has the rows that follow one key, up to another.
type scanPage struct {
	after, last [][]byte
	records     []feed.Record
	// size is that of the records, and read that of the server's text.
	size, read int
}

func (p *scanPage) each(visit func(*feed.Record) error) error {
	for i := range p.records {
		if err := visit(&p.records[i]); err != nil {
			return err
		}
	}
	return nil
}

// add reports whether the page has room for another row.
func (p *scanPage) add(l *layout, c change) bool {
	r := l.record(c)
	p.records, p.size = append(p.records, r), p.size+r.Size()
	for _, value := range c.after {
		p.read += len(value.text)
	}
	return p.size < maxPageBytes
}

// readPaced calls read with a limit of rows until a page is not full.
// It holds no lock while it visits a page or waits.
func readPaced(ctx context.Context, rate int, visit func(*scanPage) error, read func(int) (*scanPage, error)) error {
	most := min(maxScanRows, max(rate/4, 1))
	for limit := min(firstPageRows, most); ; {
		began := time.Now()
		p, err := read(limit)
		if err == nil {
			err = visit(p)
		}
		if err != nil {
			return err
		}
		rows := len(p.records)
		cost := time.Duration(max(rows, p.read/bytesPerRow)) * time.Second / time.Duration(rate)
		if !wait.For(ctx, cost-time.Since(began)) || rows < limit && p.size < maxPageBytes {
			return ctx.Err()
		}
		limit = max(min(4*rows, most, rows*(maxPageBytes/2)/p.size), 1)
	}
}

func whileLocked(try func() error) error {
	err := try()
	for waits := 1; codeOf(err) == lockNotAvailable && waits < maxLockWaits; waits++ {
		err = try()
	}
	return err
}

// readRange takes nil for the table's beginning or end.
func (s *Scan) readRange(ctx context.Context, rate int, after, last [][]byte, visit func(*scanPage) error) error {
	return readPaced(ctx, rate, visit, func(limit int) (p *scanPage, _ error) {
		err := whileLocked(func() (err error) {
			p, err = s.readPage(ctx, after, last, limit)
			return err
		})
		after = p.last
		return p, err
	})
}

func (s *Scan) readPage(ctx context.Context, after, last [][]byte, limit int) (*scanPage, error) {
	l := s.layout
	order, conditions := l.pick(l.order), []string{l.published()}
	if after != nil {
		conditions = append(conditions, comparison(order, ">"))
	}
	if last != nil {
		conditions = append(conditions, comparisonFrom(order, "<=", len(after)+1))
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s ORDER BY %s LIMIT %d",
		selectList(l.fields), l.from(), strings.Join(conditions, " AND "), selectList(order), limit)
	p := &scanPage{after: after, last: make([][]byte, len(order))}
	err := l.query(ctx, s.conn, query, slices.Concat(after, last), func(row []cell) bool {
		for i, f := range order {
			p.last[i] = append([]byte{}, row[f.at].text...)
		}
		return p.add(l, s.change('r', row))
	})
	return p, err
}

// comparisonFrom is [comparison] with parameters that are numbered from first.
func comparisonFrom(key []field, operator string, first int) string {
	var columns, parameters []string
	for i, f := range key {
		cast := "::" + quote(f.dataType.schema, f.dataType.name)
		columns, parameters = append(columns, quote(f.name)+cast), append(parameters, fmt.Sprint("$", first+i, cast))
	}
	return "(" + strings.Join(columns, ", ") + ") " + operator + " (" + strings.Join(parameters, ", ") + ")"
}
