package records

import (
	"bufio"
	"errors"
	"io"

	"golang.org/x/text/transform"
)

// Mark is a place between two records, from which [Decode] can go on. The zero Mark is the top of an input.
// Marks are stored in checkpoints.
type Mark struct {
	// Offset is the byte of the input at which decoding begins again, and Skip the bytes of text from there to the mark.
	Offset, Skip int64
	// Line is the number of lines before the mark.
	Line int64
	// Unended is the length of a record after the mark that was read although its line had no ending.
	Unended int64
	// InCR says that the last line ended in a CR, which an LF may yet join. SawLF says that some line had an LF.
	InCR, SawLF bool
	Dialect     *Dialect
	// Items counts the records of a JSON document before the mark, and InArray says that an array is open there.
	Items   int64
	InArray bool
}

// Dialect is what was told from the top of an input. One that a mark points to does not change.
type Dialect struct {
	Gzip bool
	// Encoding may be empty for UTF-8.
	Encoding string
	// The rest is for CSV. Width is the number of cells that a row must have.
	Delimiter string
	Header    []string
	Width     int
	// DecimalMarks has those that each column has shown so far.
	DecimalMarks []byte
}

// IsVerbatim reports whether the mark's Offset is exactly the number of the input's bytes before it.
func (m Mark) IsVerbatim() bool {
	if m.Dialect == nil {
		return true
	}
	e, _ := findEncoding(m.Dialect.Encoding) // it was found when the mark was made
	return e == nil && !m.Dialect.Gzip
}

// Gzipped returns the same place in a gzipped copy of the input. It is given the input's bytes.
func (m Mark) Gzipped(input io.Reader) (Mark, error) {
	if m.Dialect == nil {
		return m, nil
	}
	e, err := findEncoding(m.Dialect.Encoding)
	before := m.Offset
	if e != nil {
		before, err = io.Copy(io.Discard, e.NewDecoder().Reader(io.LimitReader(input, m.Offset)))
	}
	m.Offset, m.Skip, m.Dialect = 0, before+m.Skip, new(*m.Dialect)
	m.Dialect.Gzip = true
	return m, err
}

// MarkAt returns the mark that has this many bytes and lines of an uncompressed input before it.
func MarkAt(input io.Reader, offset, lines int64) (Mark, error) {
	t := text{dialect: new(Dialect)}
	err := t.readTop(bufio.NewReader(input), "")
	return Mark{Offset: offset, Line: lines, Dialect: t.dialect}, err
}

var errShortOfMark = errors.New("it ends before the place up to which it was read")

// entryGap is the least text between two entries.
const entryGap = 32 << 10

// entry is a place at which decoding can begin, in the input and in its text.
type entry struct{ raw, text int64 }

// text is an input as UTF-8. Its offsets count from where decoding began.
type text struct {
	io.Reader
	dialect *Dialect
	// start is the offset of the first byte that Read returns.
	start int64
	// entries are those from the last mark on. Verbatim text can be entered anywhere, and needs only the first.
	entries  []entry
	verbatim bool
}

func (t *text) addEntry(raw, offset int64) {
	if offset-t.entries[len(t.entries)-1].text >= entryGap {
		t.entries = append(t.entries, entry{raw, offset})
	}
}

// locate must be given offsets in ascending order.
func (t *text) locate(offset int64) (raw, skip int64) {
	if t.verbatim {
		return t.entries[0].raw + offset, 0
	}
	for len(t.entries) > 1 && t.entries[1].text <= offset {
		t.entries = t.entries[1:]
	}
	return t.entries[0].raw, offset - t.entries[0].text
}

// entering notes an entry after each piece that is converted.
type entering struct {
	transform.Transformer
	text *text
	at   entry
}

func (e *entering) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = e.Transformer.Transform(dst, src, atEOF)
	e.at.raw, e.at.text = e.at.raw+int64(nSrc), e.at.text+int64(nDst)
	e.text.addEntry(e.at.raw, e.at.text)
	return nDst, nSrc, err
}

// markAfter returns the mark after the record that has these lines. If the last has no ending it may yet
// grow, so the mark stays before the record and says how much of it was read.
func (d *decoder) markAfter(first, last *line) Mark {
	m, offset := Mark{Line: last.number, InCR: last.ending == '\r', SawLF: last.sawLF, Dialect: d.text.dialect}, last.end+1
	if last.ending == 0 {
		m.Line, m.Unended, offset = first.number-1, last.end-first.start, first.start
	}
	m.Offset, m.Skip = d.text.locate(offset)
	return m
}

// readBefore reports whether a record is the unended one of the mark that decoding went on from, and has not grown.
func (d *decoder) readBefore(first, last *line) bool {
	same := last.end-first.start == d.unended
	if d.unended = 0; !same && d.input.Log != nil {
		d.input.Log.Warn("a line that was read before it had its ending has grown, and is read again whole",
			"position", d.at(first.number).String())
	}
	return same
}
