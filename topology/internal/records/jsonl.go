package records

import (
	"bytes"

	"github.com/gale-stream/gale/topology/tuple"
)

// These bound a [lineBlock]. A block can have all that one read returns, and the start of a line before that.
const (
	maxBlockBytes = 2 * readBytes
	maxBlockLines = 2048
)

func (d *decoder) readJSON() error {
	if from := d.input.From; from.Items > 0 || from.Dialect == nil && d.lines.source.beginsDocument() {
		return d.readDocument()
	}
	parser := lineParser{fields: d.Fields}
	for {
		d.emitBlocks()
		l, err := d.lines.nextNonBlank()
		if err != nil {
			return err
		}
		if d.unended != 0 && d.wasEmitted(&l, &l) {
			continue
		}
		record := Record{Position: d.positionAt(l.number), End: d.resumePointAfter(&l, &l)}
		record.Tuple, record.Malformed = parser.parse(l)
		d.emit(record)
	}
}

// emitBlocks is the fast path of readJSON. It passes on the lines without parsing them, up to one that is very long, or
// does not end in LF or CRLF.
func (d *decoder) emitBlocks() {
	if d.emitUnparsed == nil || d.unended != 0 || len(d.lines.ahead) > 0 {
		return
	}
	r := d.lines.source
	maxBytes := min(r.limit, maxBlockBytes)
	for {
		r.awaitLine(maxBytes)
		if r.endedInCR || !r.sawLF { // The resume points of a block follow an LF.
			return
		}
		offset := r.base + int64(r.start)
		start := ResumePoint{Line: r.number, SawLF: true, Dialect: d.text.dialect}
		start.Offset, start.Skip = d.text.locate(offset)
		text := r.buf[r.start:]
		text, count := wholeLines(text[:min(len(text), maxBytes, d.text.bytesBeforeEntry(offset))])
		if count == 0 {
			return
		}
		d.emitUnparsed(lineBlock{text: text, count: count, input: d.input, start: start, isVerbatim: d.text.verbatim})

		r.start += len(text)
		r.scanned = r.start
		r.number += int64(count)
	}
}

// awaitLine reads until the buffer has a whole line or this many bytes, or the input has ended.
func (r *lineReader) awaitLine(maxBytes int) {
	for !r.ready() && r.err == nil && len(r.buf)-r.start < maxBytes {
		r.fill()
	}
}

// wholeLines returns up to maxBlockLines lines from the start of text, as far as they end in LF or CRLF.
func wholeLines(text []byte) (_ []byte, count int) {
	text = beforeLoneCR(text)
	for {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
		count = bytes.Count(text, []byte("\n"))
		if count <= maxBlockLines {
			return text, count
		}
		text = text[:len(text)/2]
	}
}

// beforeLoneCR returns the text up to the first CR that no LF follows.
func beforeLoneCR(text []byte) []byte {
	for at := 0; ; at++ {
		i := bytes.IndexByte(text[at:], '\r')
		if i < 0 {
			return text
		}
		at += i
		if at+1 == len(text) || text[at+1] != '\n' {
			return text[:at]
		}
	}
}

// lineParser parses JSON lines, and applies the option fields.
type lineParser struct {
	tuple.Parser
	fields []string
}

func (p *lineParser) parse(l line) (tuple.Tuple, *Malformed) {
	var t tuple.Tuple
	cause := l.incomplete
	if cause == nil { // in files that were concatenated, any line may begin with a byte-order mark
		t, cause = p.Object(bytes.TrimPrefix(l.text, []byte(utf8BOM)))
	}
	if cause == nil {
		return selectFields(t, p.fields), nil
	}
	if err := l.check(); err != nil {
		cause = err
	} else if bytes.IndexByte(l.text, 0) >= 0 {
		cause = errNUL
	}
	return nil, &Malformed{printable(l.text), cause}
}

// selectFields applies the option fields. A field that the tuple lacks is null.
func selectFields(t tuple.Tuple, fields []string) tuple.Tuple {
	if len(fields) == 0 {
		return t
	}
	chosen := make(tuple.Tuple, len(fields))
	for i, name := range fields {
		chosen[i] = tuple.Field{Name: name, Value: t.Get(name)}
	}
	if t.IsPartial() {
		chosen.Detach()
	}
	return chosen
}
