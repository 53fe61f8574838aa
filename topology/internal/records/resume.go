package records

import (
	"bufio"
	"errors"
	"io"
	"math"

	"golang.org/x/text/transform"
)

// ResumePoint is a point between two records, from which [Decode] can resume. The zero value is the start of an input.
// Its field names, and those of [Dialect], are stored in checkpoints.
type ResumePoint struct {
	// Offset is the byte of the input at which decoding restarts, and Skip the number of decoded bytes from there to
	// the point. Skip is needed because compressed or converted input cannot be entered at every byte.
	Offset, Skip int64
	// Line is the number of lines before the point.
	Line int64
	// Unended is the length of a record after the point that was emitted although its line had no ending.
	Unended int64
	// InCR is set if the last line ended in a CR, which an LF may yet follow. SawLF is set if any line ended in LF.
	InCR, SawLF bool
	Dialect     *Dialect
	// Items counts the records of a JSON document before the point, and InArray is set if an array is open there.
	Items   int64
	InArray bool
}

// Dialect is what was detected at the start of an input. It must not change once a ResumePoint refers to it.
type Dialect struct {
	Gzip, Zstd bool
	// Encoding may be empty for UTF-8.
	Encoding string
	// The rest is for CSV. Width is the number of cells that a row must have.
	Delimiter string
	Header    []string
	Width     int
	// DecimalMarks has the evidence about each column's decimal mark so far, as bits such as sawPoint.
	DecimalMarks []byte
}

// IsVerbatim reports whether Offset is exactly the number of the input's bytes before the point.
func (p ResumePoint) IsVerbatim() bool {
	if p.Dialect == nil {
		return true
	}
	e, _ := findEncoding(p.Dialect.Encoding) // the name was validated when the point was made
	return e == nil && !p.Dialect.IsCompressed()
}

// Compressed returns the same point in a copy of the input that has the compression of a dialect. It is given the
// uncompressed bytes.
func (p ResumePoint) Compressed(input io.Reader, like *Dialect) (ResumePoint, error) {
	if p.Dialect == nil {
		return p, nil
	}
	e, err := findEncoding(p.Dialect.Encoding)
	before := p.Offset
	if e != nil {
		before, err = io.Copy(io.Discard, e.NewDecoder().Reader(io.LimitReader(input, p.Offset)))
	}
	p.Offset, p.Skip = 0, before+p.Skip
	p.Dialect = new(*p.Dialect)
	p.Dialect.Gzip, p.Dialect.Zstd = like.Gzip, like.Zstd
	return p, err
}

// ResumePointAt returns the point after this many bytes and lines of an uncompressed input, whose encoding it detects.
func ResumePointAt(input io.Reader, offset, lines int64) (ResumePoint, error) {
	t := text{dialect: new(Dialect)}
	err := t.detectEncoding(bufio.NewReader(input), "")
	return ResumePoint{Offset: offset, Line: lines, Dialect: t.dialect}, err
}

var errEndsBeforeResumePoint = errors.New("it ends before the position up to which it was read")

// minEntryGap is the minimum amount of text between two entry points.
const minEntryGap = 32 << 10

// entryPoint is a point at which decoding can restart, as an offset in the raw input and one in its text.
type entryPoint struct{ raw, text int64 }

// text is an input as UTF-8. Its offsets count from where decoding began.
type text struct {
	io.Reader
	dialect *Dialect
	// start is the offset of the first byte that Read returns.
	start int64
	// entries has the entry points from the last resume point on. Verbatim text, which is neither compressed nor
	// converted, can be entered anywhere and needs only the first.
	entries  []entryPoint
	verbatim bool
}

func (t *text) addEntry(raw, offset int64) {
	if offset-t.entries[len(t.entries)-1].text >= minEntryGap {
		t.entries = append(t.entries, entryPoint{raw, offset})
	}
}

// locate converts an offset in the text to the Offset and Skip of a resume point. Offsets must come in ascending order.
func (t *text) locate(offset int64) (raw, skip int64) {
	if t.verbatim {
		return t.entries[0].raw + offset, 0
	}
	for len(t.entries) > 1 && t.entries[1].text <= offset {
		t.entries = t.entries[1:]
	}
	return t.entries[0].raw, offset - t.entries[0].text
}

// bytesBeforeEntry returns how far an offset that was just located can advance and keep its entry point.
func (t *text) bytesBeforeEntry(offset int64) int {
	if len(t.entries) < 2 {
		return math.MaxInt
	}
	return int(t.entries[1].text - offset - 1)
}

// entryRecorder adds an entry point after each piece of input that is converted to UTF-8.
type entryRecorder struct {
	transform.Transformer
	text *text
	at   entryPoint
}

func (e *entryRecorder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = e.Transformer.Transform(dst, src, atEOF)
	e.at.raw += int64(nSrc)
	e.at.text += int64(nDst)
	e.text.addEntry(e.at.raw, e.at.text)
	return nDst, nSrc, err
}

// resumePointAfter returns the point after the record that spans these lines. If the last line has no ending it may yet
// grow, so the point stays before the record and says how much of it was read.
func (d *decoder) resumePointAfter(first, last *line) ResumePoint {
	p := ResumePoint{Line: last.number, InCR: last.ending == '\r', SawLF: last.sawLF, Dialect: d.text.dialect}
	offset := last.end + 1
	if last.ending == 0 {
		p.Line = first.number - 1
		p.Unended = last.end - first.start
		offset = first.start
	}
	p.Offset, p.Skip = d.text.locate(offset)
	return p
}

// wasEmitted reports whether the first record after a resume point is its unended one, and has not grown since.
func (d *decoder) wasEmitted(first, last *line) bool {
	same := last.end-first.start == d.unended
	d.unended = 0
	if !same && d.input.Log != nil {
		d.input.Log.Warn("a line that was read before it had its ending has grown, and is read again whole",
			"position", d.positionAt(first.number).String())
	}
	return same
}
