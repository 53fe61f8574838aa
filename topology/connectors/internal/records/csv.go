package records

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology/tuple"
)

// table makes tuples of rows.
type table struct {
	names []string
	// width leaves out the last columns if they have no names and seem to be only trailing delimiters.
	width   int
	header  []string
	output  []column
	numbers numberReader
}

type column struct {
	name    string
	cell    int
	convert func(string) (any, error)
	// spare columns are in a tuple only if they have a value.
	spare bool
	// numeric columns may have decimal commas and thousands separators.
	numeric bool
	// checked columns stay as they are written, but may be read as numbers downstream.
	checked bool
}

func (d *decoder) readCSV() error {
	t, err := d.openTable()
	if err != nil {
		return err
	}
	rows := rowReader{lines: d.lines, delimiter: d.text.dialect.Delimiter, limit: d.MaxRecordBytes, spaced: isSpaced(d.text.dialect.Header)}
	for {
		if err := rows.next(); err != nil {
			return err
		}
		if rows.blank() {
			continue
		}
		record, why := t.tupleOf(&rows)
		if d.endsWithTotals(&rows) {
			if d.Totals == "skip" {
				continue
			}
			why = errTotals
		}
		if first, last := &rows.spans[0], &rows.spans[len(rows.spans)-1]; why != nil {
			d.refuse(first, last, rows.raw(), why)
		} else {
			d.accept(first, last, record)
		}
	}
}

// openTable reads the header, unless decoding goes on from a mark.
func (d *decoder) openTable() (*table, error) {
	dialect := d.text.dialect
	if d.input.From.Dialect != nil {
		if dialect.Delimiter == "" || len(dialect.Header)+len(d.Columns) == 0 {
			return nil, errors.New("it was begun with other options, which gave it no header; restore them, or discard the spout's state")
		}
		return d.newTable(dialect)
	}
	l, err := d.sniff()
	if err != nil {
		return nil, err
	}
	if l.width == 0 { // there was nothing but delimiters
		if _, err := d.lines.source.next(); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the first %d rows are empty; set header_line", sampleLines)
	}
	dialect.Delimiter, dialect.Header, dialect.Width = l.delimiter, l.header.cells, used(l.header.cells)
	for _, row := range l.body {
		if row.fits(l.header) {
			dialect.Width = max(dialect.Width, used(row.cells))
		}
	}
	t, err := d.newTable(dialect)
	if err != nil {
		return nil, fmt.Errorf("the header on line %d: %w", l.header.first, err)
	}
	for _, row := range l.body {
		if row.fault == nil && len(row.cells) >= t.width && used(row.cells) <= len(t.names) {
			t.learnDecimalMarks(row.cells)
		}
	}
	if l.titled && d.input.Log != nil {
		d.input.Log.Info("the lines above the header are skipped as a title", "header", d.at(l.header.first).String())
	}
	return t, nil
}

// isSpaced recognises a header that was typed with a blank after each delimiter.
func isSpaced(header []string) bool {
	n := used(header)
	return n > 1 && count(header[1:n], func(name string) bool { return strings.HasPrefix(name, " ") }) == n-1
}

func (d *decoder) newTable(dialect *Dialect) (*table, error) {
	t := &table{names: d.Columns, width: len(d.Columns), numbers: numberReader{d.DecimalMark, d.text}}
	if len(d.Columns) == 0 {
		header := strings.Join(dialect.Header, ",")
		if !utf8.ValidString(header) {
			return nil, errNotUTF8
		}
		if strings.Contains(header, "\x00") {
			return nil, errNUL
		}
		wanted := slices.Concat(d.Fields, slices.Sorted(maps.Keys(d.Types)), d.Named)
		names, err := respell(columnNames(dialect.Header), wanted)
		if err != nil {
			return nil, err
		}
		t.names, t.width, t.header = names, dialect.Width, dialect.Header
	}
	if err := Among(d.Fields, t.names); err != nil {
		return nil, fmt.Errorf("fields: %w", err)
	}
	if err := Among(slices.Sorted(maps.Keys(d.Types)), t.names); err != nil {
		return nil, fmt.Errorf("types: %w", err)
	}
	for i, name := range t.names {
		t.output = append(t.output, column{
			name: name, cell: i, convert: d.converter(d.Types[name]),
			spare: i >= t.width && len(d.Fields) == 0, numeric: d.readsNumbers(name), checked: d.checksNumbers(name),
		})
	}
	if all := t.output; len(d.Fields) > 0 {
		t.output = nil
		for _, name := range d.Fields {
			t.output = append(t.output, all[slices.Index(t.names, name)])
		}
	}
	return t, nil
}

// columnNames calls an unnamed third column column_3, and a second "id" id_2.
func columnNames(header []string) []string {
	names, taken, repeats := make([]string, len(header)), map[string]bool{}, map[string]int{}
	for i, cell := range header {
		names[i] = strings.TrimSpace(strings.TrimPrefix(cell, utf8BOM))
		taken[names[i]] = true
	}
	for i, name := range names {
		base := cmp.Or(name, "column_"+strconv.Itoa(i+1))
		if name != "" && repeats[base] == 0 {
			repeats[base] = 1
			continue
		}
		for name = base; taken[name]; {
			repeats[base] = max(repeats[base], 1) + 1
			name = base + "_" + strconv.Itoa(repeats[base])
		}
		names[i], taken[name] = name, true
	}
	return names
}

func (t *table) tupleOf(row *rowReader) (tuple.Tuple, error) {
	if err := t.check(row); err != nil {
		return nil, err
	}
	record := make(tuple.Tuple, 0, len(t.output))
	for _, c := range t.output {
		var cell string
		if c.cell < len(row.cells) {
			cell = row.cells[c.cell]
		}
		if c.spare && strings.TrimSpace(cell) == "" {
			continue
		}
		value, err := t.valueOf(c, cell)
		if err != nil {
			return nil, fmt.Errorf("column %q: %.80q %w", c.name, strings.TrimSpace(cell), err)
		}
		record = append(record, tuple.Field{Name: c.name, Value: value})
	}
	return record, nil
}

func (t *table) valueOf(c column, cell string) (_ any, err error) {
	if c.numeric {
		if cell, err = t.numbers.plain(c, cell); err != nil {
			return nil, err
		}
	}
	if c.checked {
		return cell, t.numbers.check(c, cell)
	}
	if c.convert == nil {
		return cell, nil
	}
	if cell = strings.TrimSpace(cell); cell == "" {
		return nil, nil
	}
	return c.convert(cell)
}

// learnDecimalMarks looks at a row ahead of its turn, so that 1,5 in it settles a 1.200 above it.
func (t *table) learnDecimalMarks(cells []string) {
	for _, c := range t.output {
		if (c.numeric || c.checked) && c.cell < len(cells) {
			t.numbers.learn(c.cell, readingsOf(c, cells[c.cell]))
		}
	}
}

func (t *table) check(row *rowReader) error {
	if row.fault != nil {
		return row.fault
	}
	if n := len(row.cells); n < t.width || n > len(t.names) && used(row.cells) > len(t.names) {
		if len(row.spans) > 1 { // two stray quotes may have paired up around good rows
			last := row.spans[len(row.spans)-1].number
			row.keepFirstLine()
			return fmt.Errorf("a quote is open up to line %d, which gives the row %d cells and not %d", last, n, t.width)
		}
		return fmt.Errorf("the row has %d cells and not %d, with the delimiter %q", n, t.width, row.delimiter)
	}
	for _, l := range row.spans {
		if err := l.check(); err != nil {
			return err
		}
	}
	if len(t.header) > 1 && strings.TrimPrefix(row.cells[0], utf8BOM) == t.header[0] && slices.Equal(row.cells[1:], t.header[1:]) {
		return errors.New("the row repeats the header, as happens when files are joined")
	}
	return nil
}

// Header describes a CSV file that rows are to be added to.
type Header struct {
	// Names are those of the columns, including unnamed ones.
	Names     []string
	Delimiter string
	// Width leaves out the unnamed columns at the end.
	Width int
}

// ReadHeader finds the header of UTF-8 text as [Decode] does, but takes the first line when in doubt.
// It returns no names if there are no rows.
func ReadHeader(r io.ReadSeeker, name string, o Options) (h Header, err error) {
	for o.HeaderLine = range 2 {
		if _, err = r.Seek(0, io.SeekStart); err != nil {
			break
		}
		var t *text
		if t, err = openText(r, "", &Input{}); err != nil {
			break
		}
		d := decoder{Options: o, input: &Input{Name: name}, lines: &lineQueue{source: newLineReader(t, Mark{}, o.MaxRecordBytes)}}
		var l layout
		if l, err = d.sniff(); err == nil || errors.Is(err, io.EOF) {
			return Header{columnNames(l.header.cells), l.delimiter, used(l.header.cells)}, nil
		}
	}
	return h, err
}
