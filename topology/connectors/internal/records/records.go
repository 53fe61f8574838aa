// Package records turns the bytes of a file or a pipe into tuples, and holds what
// else the file and stdio components have in common.
//
// [Decode] is a stack of blocking readers: gzip, the text's encoding, lines, and the
// format. None reads further than the record in hand needs, so the same code serves
// a finished file, a growing one and a pipe.
package records

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strconv"

	"github.com/gale-stream/gale/topology/tuple"
)

// Input is one file or pipe.
type Input struct {
	// ID is for the spout's own use.
	ID int
	// Name is what positions and messages call it.
	Name string
	// Live input may pause for any time, so no more of it is awaited than a record needs.
	Live bool
	// Log, if set, is told of lines that are skipped as a title.
	Log *slog.Logger
	// From is where decoding goes on. The reader must be at its Offset.
	From Mark
	// Repeat counts the earlier inputs of this name, so that their positions differ.
	Repeat int
	// Partition is what event time knows it by.
	Partition string

	// Reached is the End of the last record that [Feed.Next] returned. It is the source's, and not the producer's.
	Reached Mark
	// Flushed is the End of the last record that the feed has handed over. It is the producer's.
	Flushed Mark
	// Unread returns the bytes that can be read without a pause. [Chunking] needs it.
	Unread func() int64

	codeUnit    int64
	gzip        *gzipReader
	beforePause func() error
}

// BeforePause is called by the reader of a live input when it is about to wait, so that no chunk waits with it.
func (in *Input) BeforePause() error {
	if in.beforePause == nil {
		return nil
	}
	return in.beforePause()
}

// InGzipMember reports whether the bytes so far end in the middle of compressed data. It is for the producer.
func (in *Input) InGzipMember() bool { return in.gzip != nil && in.gzip.inside }

// CodeUnit returns the bytes in a code unit of the input's encoding, or 0 if the input is compressed.
// It is 1 until the encoding is known. It is for the producer.
func (in *Input) CodeUnit() int64 {
	if in.gzip != nil {
		return 0
	}
	return max(in.codeUnit, 1)
}

// Position is where a record begins.
type Position struct {
	Input *Input
	Line  int64
	// Item counts the records of a JSON document from 1, since several may be on a line. It is 0 in other input.
	Item int64
}

// Ordinal rises from each record of an input to the next.
func (p Position) Ordinal() int64 { return cmp.Or(p.Item, p.Line) }

func (p Position) String() string {
	if p.Input == nil {
		return ""
	}
	text := p.Input.Name
	if p.Input.Repeat > 0 {
		text += "#" + strconv.Itoa(p.Input.Repeat+1)
	}
	text += ":" + strconv.FormatInt(p.Line, 10)
	if p.Item > 0 {
		text += "[" + strconv.FormatInt(p.Item, 10) + "]"
	}
	return text
}

// Record is a tuple, or input that cannot be one.
type Record struct {
	Tuple    tuple.Tuple
	Position Position
	Bad      *Bad
	End      Mark

	// then stands in a feed in place of a record.
	then func()
}

// Bad is input that is not a record, and why.
type Bad struct {
	Raw string
	Why error
}

// decoder is one pass over one input.
type decoder struct {
	Options
	input *Input
	text  *text
	lines *lineQueue
	emit  func(Record)
	// unended is that of the input's From, until the first record.
	unended int64
}

// Decode calls emit with each record of r, good or bad. An error means that the rest of r cannot be read.
func Decode(r io.Reader, input *Input, o Options, emit func(Record)) error {
	text, err := openText(r, o.Encoding, input)
	if err == nil {
		d := decoder{o, input, text, &lineQueue{source: newLineReader(text, input.From, o.MaxRecordBytes)}, emit, input.From.Unended}
		switch format := o.FormatOf(input.Name); {
		case o.Chunks != nil:
			err = d.readChunks()
		case format == CSV:
			err = d.readCSV()
		case format == JSONLines:
			err = d.readJSON()
		default:
			err = d.readLines()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%s: %w", input.Name, err)
}

func (d *decoder) at(line int64) Position { return Position{Input: d.input, Line: line} }

func (d *decoder) accept(first, last *line, t tuple.Tuple) {
	if d.unended == 0 || !d.readBefore(first, last) {
		d.emit(Record{Tuple: t, Position: d.at(first.number), End: d.markAfter(first, last)})
	}
}

func (d *decoder) refuse(first, last *line, raw []byte, why error) {
	if d.unended == 0 || !d.readBefore(first, last) {
		bad := &Bad{printable(raw), why}
		d.emit(Record{Position: d.at(first.number), Bad: bad, End: d.markAfter(first, last)})
	}
}

func (d *decoder) readLines() error {
	for {
		l, err := d.lines.next()
		if err != nil {
			return err
		}
		why := l.check()
		if d.Encoding == "" && bytes.IndexByte(l.text, 0) >= 0 {
			why = errNUL
		}
		if why != nil {
			d.refuse(&l, &l, l.text, why)
		} else {
			d.accept(&l, &l, tuple.Tuple{{Name: LineField, Value: string(l.text)}})
		}
	}
}
