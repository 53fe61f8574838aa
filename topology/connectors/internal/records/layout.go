package records

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// layout is what the first lines of a CSV look like if they have a certain delimiter.
type layout struct {
	delimiter string
	// header is zero if the input has none.
	header sampleRow
	// width counts the columns, and support the rows after the header that have that many.
	width, support int
	body           []sampleRow
	titled         bool
	// doubt says why the header may be the wrong line.
	doubt error
}

type sampleRow struct {
	cells       []string
	first, last int64
	fault       error
	// gap says that a blank row follows.
	gap bool
}

func (r sampleRow) fits(header sampleRow) bool {
	return r.fault == nil && used(r.cells) <= len(header.cells) && len(r.cells) >= used(header.cells)
}

var numeric = regexp.MustCompile(`^\s*[-+]?\d+([.,]\d+)?\s*$`)

func (r sampleRow) numbers() int { return count(r.cells, numeric.MatchString) }

func count[T any](list []T, is func(T) bool) (n int) {
	for _, element := range list {
		if is(element) {
			n++
		}
	}
	return n
}

func sampleRows(sample []line, delimiter string, limit int) (rows []sampleRow) {
	r := rowReader{lines: &lineQueue{ahead: sample}, delimiter: delimiter, limit: limit}
	for r.next() == nil {
		if !r.blank() {
			row := sampleRow{cells: slices.Clone(r.cells), first: r.spans[0].number, last: r.spans[len(r.spans)-1].number, fault: r.fault}
			if r.fault != nil {
				row.cells = strings.Split(string(r.spans[0].text), delimiter)
			}
			rows = append(rows, row)
		} else if len(rows) > 0 {
			rows[len(rows)-1].gap = true
		}
	}
	return rows
}

func (d *decoder) layOut(sample []line, delimiter string) layout {
	l := layout{delimiter: delimiter, body: sampleRows(sample, delimiter, d.MaxRecordBytes)}
	model := sampleRow{cells: d.Columns}
	if len(l.body) > 0 && (d.HeaderLine > 0 || len(d.Columns) == 0) {
		at := 0
		if d.HeaderLine == 0 {
			at, l.doubt = findHeader(l.body)
		}
		l.header, l.body, l.titled = l.body[at], l.body[at+1:], at > 0
		if len(d.Columns) == 0 {
			model = l.header
		}
	}
	l.width = len(model.cells)
	l.support = count(l.body, func(r sampleRow) bool { return r.fits(model) })
	return l
}

// findHeader returns the first row that is no part of a title. A title is narrower than the table below it.
func findHeader(rows []sampleRow) (at int, doubt error) {
	for at < len(rows)-1 && isTitle(rows[at], rows[at+1:]) {
		at++
	}
	header, below := rows[at], rows[at+1:]
	if at > 0 && len(below) == 0 && !rows[at-1].gap {
		return 0, nil // one wide row is more likely a bad record than a table
	}
	// Only a blank row or a comment sign tells a title of several cells from a header that is too short.
	for i := at - 1; i >= 0 && !rows[i].gap; i-- {
		if used(rows[i].cells) > 1 && !strings.HasPrefix(rows[i].cells[0], "#") {
			return at, fmt.Errorf("line %d has %d cells and line %d has %d, so either may be the header; set header_line",
				rows[i].first, used(rows[i].cells), header.first, used(header.cells))
		}
	}
	switch {
	case header.numbers() > 0 && header.numbers() == used(header.cells):
		doubt = fmt.Errorf("line %d has only numbers, so it may not be a header; set columns if there is none, or else header_line", header.first)
	case len(below) > 0 && resemblesRecord(header, below[0]):
		doubt = fmt.Errorf("line %d has numbers or dates where the next row has, so it may not be a header; "+
			"set columns if there is none, or else header_line", header.first)
	case mayBeCaption(header, below, at == 0):
		doubt = fmt.Errorf("line %d may be the header, or a title above the one on line %d; set header_line", header.first, below[0].first)
	}
	return at, doubt
}

var (
	year = regexp.MustCompile(`^\s*(19|20)\d\d\s*$`)
	date = regexp.MustCompile(`^\s*\d{4}-\d\d-\d\d`)
)

// resemblesRecord reports whether a row has a number or a date in a column where the next row has one too.
// Years do not count, since they often name columns.
func resemblesRecord(row, next sampleRow) bool {
	for i, cell := range row.cells[:min(len(row.cells), len(next.cells))] {
		bothNumbers := numeric.MatchString(cell) && !year.MatchString(cell) && numeric.MatchString(next.cells[i])
		if bothNumbers || date.MatchString(cell) && date.MatchString(next.cells[i]) {
			return true
		}
	}
	return false
}

// mayBeCaption reports a row as wide as the table, above one that looks more like its header.
// Either a blank row sets it apart, or it has the holes that merged cells leave.
func mayBeCaption(row sampleRow, below []sampleRow, first bool) bool {
	if len(below) < 2 || !below[0].fits(row) || below[0].numbers() > 0 || slices.Contains(below[0].cells, "") {
		return false
	}
	apart, holed := first && row.gap && !below[0].gap, slices.Contains(row.cells[1:], "")
	return apart && len(row.cells) == 1 || (apart || holed) && below[1].numbers() > 0
}

func isTitle(row sampleRow, below []sampleRow) bool {
	filled := used(row.cells)
	wider := count(below, func(r sampleRow) bool { return r.fault == nil && used(r.cells) > filled })
	level := count(below, func(r sampleRow) bool { return r.fault == nil && used(r.cells) <= filled })
	if wider == 0 || wider < level || wider == level && filled > 1 {
		return false
	}
	if overflowing := count(below, func(r sampleRow) bool { return used(r.cells) > len(row.cells) }); 2*overflowing > wider {
		return true
	}
	// A spreadsheet pads a title with delimiters, which looks like a header whose last names are empty.
	if filled == 1 {
		return row.gap || len(row.cells) > 2 || below[0].numbers() == 0
	}
	return filled == 2 && (row.gap || used(below[0].cells) <= 2) && slices.ContainsFunc(below, func(r sampleRow) bool {
		return used(r.cells) > 2 && r.numbers() == 0
	})
}
