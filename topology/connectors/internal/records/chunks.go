package records

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/gale-stream/gale/topology/tuple"
)

// Chunking makes each record a run of lines with their endings, as the bytes of its one field. Only LF ends a line.
// The position is that of the first line, and a line that is too long is a bad record of its own.
type Chunking struct {
	// Bytes is the size at which a chunk is full. It is at most half of MaxRecordBytes.
	Bytes int
	// IsWhole reports whether a last line is complete although nothing ends it.
	IsWhole func(line []byte) bool
	// CheckTop may refuse an input by its first chunk.
	CheckTop func(text []byte) error
}

// smallRead is the buffer of an input that has nothing to read, so that an idle file holds little memory.
const smallRead = 4 << 10

// chunker cuts an input's text into chunks.
type chunker struct {
	*decoder
	// pending has been read and not emitted. It begins at offset in the text, after that many lines.
	pending      []byte
	offset, line int64
	// skipping is set inside a line that is too long, and grown if text has come since the last pause.
	skipping, grown bool
	refusal         error
}

func (d *decoder) readChunks() error {
	c := &chunker{decoder: d, offset: d.text.start, line: d.input.From.Line}
	d.input.beforePause = c.emitAll
	for {
		space := c.space()
		n, err := d.text.Read(space)
		c.add(space[:n])
		switch {
		case c.refusal != nil:
			return c.refusal
		case errors.Is(err, io.EOF):
			return c.finish()
		case err != nil:
			c.emitLines()
			return cmp.Or(c.refusal, err)
		case len(c.pending) >= c.Chunks.Bytes:
			c.emitLines()
		}
	}
}

// space returns the buffer for the next read, which if possible is the chunk's own memory.
func (c *chunker) space() []byte {
	unread := int(min(c.input.Unread(), int64(c.Chunks.Bytes)))
	if unread <= 0 {
		return make([]byte, min(smallRead, c.Chunks.Bytes))
	}
	if cap(c.pending)-len(c.pending) < min(unread, smallRead) {
		c.pending = slices.Grow(c.pending, unread+smallRead)
	}
	return c.pending[len(c.pending):min(cap(c.pending), len(c.pending)+c.Chunks.Bytes)]
}

func (c *chunker) add(text []byte) {
	c.pending, c.grown = append(c.pending, text...), c.grown || len(text) > 0
	if !c.skipping && len(c.pending) < c.MaxRecordBytes {
		return
	}
	end := bytes.IndexByte(c.pending, '\n') + 1
	switch {
	case end == 0:
		c.offset, c.pending, c.skipping = c.offset+int64(len(c.pending)), c.pending[:0], true
	case c.skipping || end > c.MaxRecordBytes:
		position := c.at(c.line + 1)
		c.offset, c.line, c.pending, c.skipping = c.offset+int64(end), c.line+1, c.pending[end:], false
		c.emit(Record{Position: position, Bad: &Bad{Why: errors.New("the line is too long")}, End: c.mark()})
	}
}

func (c *chunker) mark() Mark {
	m := Mark{Line: c.line, Dialect: c.text.dialect}
	m.Offset, m.Skip = c.text.locate(c.offset)
	return m
}

func (c *chunker) emitLines() { c.emitUpTo(bytes.LastIndexByte(c.pending, '\n')+1, true) }

// emitAll leaves only a last line that is not whole.
func (c *chunker) emitAll() error {
	if !c.grown {
		return c.refusal
	}
	end := bytes.LastIndexByte(c.pending, '\n') + 1
	if c.Chunks.IsWhole(c.pending[end:]) {
		end = len(c.pending)
	}
	c.emitUpTo(end, true)
	c.pending, c.grown = append([]byte(nil), c.pending...), false
	return c.refusal
}

// finish emits a last line that is not whole with a mark before it, so that it is read again in case it grows.
func (c *chunker) finish() error {
	if err := c.emitAll(); err != nil {
		return err
	}
	if c.skipping {
		return fmt.Errorf("its last line has no end, and is longer than %d MiB", c.MaxRecordBytes>>20)
	}
	c.emitUpTo(len(c.pending), false)
	return cmp.Or(c.refusal, io.EOF)
}

func (c *chunker) emitUpTo(end int, advance bool) {
	text := c.pending[:end:end]
	if end > 0 && c.line == 0 {
		c.refusal = cmp.Or(c.refusal, c.Chunks.CheckTop(text))
	}
	if end == 0 || c.refusal != nil {
		return
	}
	position := c.at(c.line + 1)
	c.pending = c.pending[end:]
	if advance {
		c.offset, c.line = c.offset+int64(end), c.line+int64(bytes.Count(text, []byte("\n")))
	}
	c.emit(Record{Tuple: tuple.Tuple{{Name: LineField, Value: text}}, Position: position, End: c.mark()})
}
