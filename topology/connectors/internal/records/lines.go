package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"
)

const (
	readBytes = 64 << 10
	// excerptBytes is how much is kept of a line that is too long.
	excerptBytes = 1024
)

var errNotUTF8 = errors.New("it has bytes that are not UTF-8; set encoding to the one it was saved in, such as windows-1252")

var errNUL = errors.New("it has NUL bytes; set encoding to the one it was saved in, such as utf-16le")

// line is one line without its ending. Its text is valid until the next is read.
type line struct {
	text   []byte
	number int64
	// start and end are its offsets in the text. At end is its ending, or 0 if it has none.
	start, end int64
	ending     byte
	// sawLF is the reader's, after this line.
	sawLF bool
	// afterCR says that a lone CR came before it, in input whose lines otherwise end in LF.
	afterCR bool
	// damage says why the text is only a part of the line.
	damage error
}

func (l line) check() error {
	if l.damage == nil && !utf8.Valid(l.text) {
		return errNotUTF8
	}
	return l.damage
}

func (l line) kept() line {
	l.text = bytes.Clone(l.text)
	return l
}

func (l line) blank() bool { return l.damage == nil && len(bytes.TrimSpace(l.text)) == 0 }

// lineReader splits at LF, CRLF and CR.
type lineReader struct {
	r     io.Reader
	limit int
	err   error

	buf []byte
	// buf[start:] is unread, and buf[start:scanned] has no line ending.
	start, scanned int
	number         int64
	// base is the offset of buf in the text.
	base int64
	// endedInCR leaves the LF of a CRLF to the next call, since it may not have come yet.
	endedInCR, sawLF bool
}

func newLineReader(t *text, from Mark, limit int) *lineReader {
	return &lineReader{r: t.Reader, limit: limit, buf: make([]byte, 0, readBytes), base: t.start, number: from.Line, endedInCR: from.InCR, sawLF: from.SawLF}
}

func (r *lineReader) next() (line, error) {
	var l line
	for !r.ready() && r.err == nil {
		if len(r.buf)-r.start > r.limit {
			r.cutShort(&l, r.buf[r.start:])
			r.start, r.endedInCR = len(r.buf), false
		}
		r.fill()
	}
	text, ended := r.buf[r.start:r.scanned], r.scanned < len(r.buf)
	if l.end = r.base + int64(r.scanned); l.damage == nil {
		l.start = r.base + int64(r.start)
	}
	switch {
	case !ended && len(text) == 0 && l.damage == nil:
		return l, r.err
	case l.damage != nil || len(text) > r.limit:
		r.cutShort(&l, text)
	case !ended && !errors.Is(r.err, io.EOF):
		l.text, l.damage = text, fmt.Errorf("the line is cut off: %w", r.err)
	default:
		l.text = text
	}
	r.number++
	l.number, l.afterCR = r.number, r.sawLF && r.endedInCR
	if ended {
		l.ending = r.buf[r.scanned]
		r.endedInCR = l.ending == '\r'
		r.sawLF = r.sawLF || !r.endedInCR
		r.scanned++
	}
	r.start, l.sawLF = r.scanned, r.sawLF
	return l, nil
}

func (r *lineReader) cutShort(l *line, text []byte) {
	if l.damage == nil {
		l.text, l.start = bytes.Clone(text[:min(len(text), r.limit, excerptBytes)]), r.base+int64(r.start)
		l.damage = fmt.Errorf("the line is longer than max_record_bytes, %d, and only its beginning is kept", r.limit)
	}
}

// ready reports whether a whole line is in the buffer, and leaves scanned at its ending.
func (r *lineReader) ready() bool {
	if r.endedInCR && r.start == r.scanned && r.start < len(r.buf) && r.buf[r.start] == '\n' {
		r.start++
		r.scanned, r.endedInCR, r.sawLF = r.start, false, true
	}
	const stride = 512 // keeps the search for LF short in a file that has none
	for r.scanned < len(r.buf) {
		window := r.buf[r.scanned:min(r.scanned+stride, len(r.buf))]
		end := len(window)
		if i := bytes.IndexByte(window, '\n'); i >= 0 {
			end = i
		}
		if i := bytes.IndexByte(window[:end], '\r'); i >= 0 {
			end = i
		}
		if r.scanned += end; end < len(window) {
			return true
		}
	}
	return false
}

func (r *lineReader) fill() {
	if r.start > 0 {
		r.buf = r.buf[:copy(r.buf, r.buf[r.start:])]
		r.base, r.start, r.scanned = r.base+int64(r.start), 0, r.scanned-r.start
	}
	r.buf = slices.Grow(r.buf, readBytes/2)
	var n int
	n, r.err = r.r.Read(r.buf[len(r.buf):min(cap(r.buf), len(r.buf)+readBytes)])
	r.buf = r.buf[:len(r.buf)+n]
}

// lineQueue lets lines be put back. Without a source it has only those.
type lineQueue struct {
	source *lineReader
	ahead  []line
}

func (q *lineQueue) next() (line, error) {
	switch {
	case len(q.ahead) > 0:
		l := q.ahead[0]
		q.ahead = q.ahead[1:]
		return l, nil
	case q.source == nil:
		return line{}, io.EOF
	}
	return q.source.next()
}

// nextFilled skips blank lines.
func (q *lineQueue) nextFilled() (line, error) {
	for {
		if l, err := q.next(); err != nil || !l.blank() {
			return l, err
		}
	}
}

// putBack takes lines whose text is their own.
func (q *lineQueue) putBack(lines ...line) {
	if len(lines) > 0 {
		q.ahead = slices.Concat(lines, q.ahead)
	}
}

func (q *lineQueue) ready() bool { return len(q.ahead) > 0 || q.source.ready() }
