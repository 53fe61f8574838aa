package records

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/gale-stream/gale/topology/tuple"
)

// documentLookahead bounds the bytes that are looked at to tell a JSON document from JSON lines.
const documentLookahead = 4096

var (
	// documentStart matches an array of objects, or an object that is spread over several lines.
	documentStart = regexp.MustCompile(`^\s*(\[\s*[{\]]|\{[ \t]*[\r\n]\s*")`)
	// undecidedStart matches text that may yet become one.
	undecidedStart = regexp.MustCompile(`^\s*[\[{]?\s*$`)
)

// beginsDocument looks at the top of the text without consuming it.
func (r *lineReader) beginsDocument() bool {
	for r.err == nil && len(r.buf) < documentLookahead && undecidedStart.Match(r.buf) {
		r.fill()
	}
	return documentStart.Match(r.buf[:min(len(r.buf), documentLookahead)])
}

// itemReader splits JSON into the elements of its top-level arrays, and the values outside them. Unlike a
// json.Decoder it can begin in the middle of an array, bounds an element's size, and goes on after a bad one.
type itemReader struct {
	*lineReader
	inArray bool
}

// readDocument reads JSON that does not have one record on each line.
func (d *decoder) readDocument() error {
	var parser tuple.Parser
	r := itemReader{lineReader: d.lines.source, inArray: d.input.From.InArray}
	mark := d.input.From
	for {
		if !r.skipSeparators() {
			if r.inArray && errors.Is(r.err, io.EOF) {
				return errors.New("the JSON array is never closed, so the file may be incomplete")
			}
			return r.err
		}
		item, complete := r.nextItem()
		if !complete && errors.Is(r.err, io.EOF) {
			return fmt.Errorf("the JSON value that begins on line %d is never closed", item.number)
		}
		record := Record{Position: Position{Input: d.input, Line: item.number, Item: mark.Items + 1}}
		why := item.check()
		if complete {
			mark = Mark{Line: r.number, Items: mark.Items + 1, InArray: r.inArray, InCR: r.endedInCR}
			mark.Offset, mark.Skip = d.text.locate(r.base + int64(r.start))
			mark.Dialect = d.text.dialect
		} else {
			why = fmt.Errorf("the JSON value is cut off: %w", r.err)
		}
		if why == nil {
			record.Tuple, why = parser.Object(item.text)
		}
		if why == nil {
			record.Tuple = selected(record.Tuple, d.Fields)
		} else {
			record.Tuple, record.Bad = nil, &Bad{printable(item.text), why}
		}
		record.End = mark
		d.emit(record)
	}
}

// peek returns the next byte, or false at the end of the input.
func (r *itemReader) peek() (byte, bool) {
	for r.scanned == len(r.buf) {
		if r.err != nil {
			return 0, false
		}
		r.fill()
	}
	return r.buf[r.scanned], true
}

// advance passes the byte that peek returned, and counts lines.
func (r *itemReader) advance(c byte) {
	if c == '\r' || c == '\n' && !r.endedInCR {
		r.number++
	}
	r.endedInCR = c == '\r'
	r.scanned++
}

// skipSeparators goes to the start of the next item, and reports whether there is one.
func (r *itemReader) skipSeparators() bool {
	for {
		r.start = r.scanned
		c, ok := r.peek()
		switch {
		case !ok:
			return false
		case c == '[' && !r.inArray:
			r.inArray = true
		case c == ']':
			r.inArray = false
		case c != ',' && c != ' ' && c != '\t' && c != '\r' && c != '\n':
			return true
		}
		r.advance(c)
	}
}

// nextItem reads up to the bracket that closes an object or an array, or to the separator after another value.
func (r *itemReader) nextItem() (item line, complete bool) {
	item.number = r.number + 1
	var value nesting
	for !complete {
		if r.scanned-r.start > r.limit {
			r.cutShort(&item, r.buf[r.start:r.scanned])
			r.start = r.scanned
		}
		c, ok := r.peek()
		if !ok {
			break
		}
		if complete = value.endsBefore(c); !complete {
			r.advance(c)
			complete = value.endsWith(c)
		}
	}
	text := r.buf[r.start:r.scanned]
	if len(text) > r.limit {
		r.cutShort(&item, text)
	}
	if item.damage == nil {
		item.text = bytes.TrimSpace(text)
	} else {
		item.damage = fmt.Errorf("it is longer than max_record_bytes, %d, and only its beginning is kept", r.limit)
	}
	r.start = r.scanned
	return item, complete
}

// nesting follows the brackets and the strings of one JSON value.
type nesting struct {
	depth             int
	inString, escaped bool
}

func (n *nesting) endsBefore(c byte) bool {
	return n.depth == 0 && (c == '\r' || c == '\n' || !n.inString && (c == ',' || c == ']'))
}

func (n *nesting) endsWith(c byte) bool {
	switch {
	case c == '\r', c == '\n': // no string has a line break, so a stray quote spoils only its line
		n.inString, n.escaped = false, false
	case n.escaped:
		n.escaped = false
	case n.inString:
		n.inString, n.escaped = c != '"', c == '\\'
	case c == '"':
		n.inString = true
	case c == '{', c == '[':
		n.depth++
	case c == '}', c == ']':
		n.depth--
		return n.depth <= 0
	}
	return false
}
