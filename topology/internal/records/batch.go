package records

import (
	"bytes"
	"sync/atomic"

	"github.com/gale-stream/gale/topology/tuple"
)

// minParallelLines is the number of lines that are worth a goroutine.
const minParallelLines = 32

// batch carries records from the producer to the source: first those in records, and then those of lines.
//
// Where a JSON line ends does not depend on what is in it. So the producer only cuts the input into blocks of whole
// lines, and each block is parsed by a goroutine of its own. The batches stay in order.
type batch struct {
	records []Record
	lines   lineBlock
	// parsed has an entry for each of those lines that is not blank.
	parsed []parsedLine
	// parser is kept with the batch's memory, because it learns the shape of the records.
	parser lineParser
	// isParsing is set while a goroutine owns the batch.
	isParsing atomic.Bool
}

// lineBlock has whole lines, each of which ends in LF or CRLF.
type lineBlock struct {
	text  []byte
	count int
	input *Input
	// start is the resume point before the first line.
	start ResumePoint
	// isVerbatim is set if an offset in the text adds to a resume point's Offset, and not to its Skip.
	isVerbatim bool
	// isShared is set if the text belongs to partial tuples, and so must never change.
	isShared bool
}

// end returns the resume point after the last line.
func (b *lineBlock) end() ResumePoint {
	p := b.start
	b.moveTo(&p, len(b.text), b.count)
	return p
}

// moveTo moves a resume point of the block to after some of its bytes and lines.
func (b *lineBlock) moveTo(p *ResumePoint, offset, lines int) {
	p.Line = b.start.Line + int64(lines)
	if b.isVerbatim {
		p.Offset = b.start.Offset + int64(offset)
	} else {
		p.Skip = b.start.Skip + int64(offset)
	}
}

// parsedLine is a [Record] without all that the lines of a block have in common.
type parsedLine struct {
	tuple     tuple.Tuple
	malformed *Malformed
	// number counts the block's lines from 1, and end is the offset after the first byte of the line's ending.
	number, end int32
	endsInCR    bool
}

// setLines copies a block into the batch.
func (b *batch) setLines(lines lineBlock, fields []string, projection *tuple.Projection) {
	projection = projection.For(lines.count)
	b.parser.fields = fields
	b.parser.ProjectInPlace(projection)
	lines.text = append(b.lines.text[:0], lines.text...)
	b.lines = lines
	b.lines.isShared = projection != nil
}

func (b *batch) parse() {
	text := b.lines.text
	for start, number := 0, int32(1); start < len(text); number++ {
		next := start + bytes.IndexByte(text[start:], '\n') + 1
		end := next - 1
		endsInCR := end > start && text[end-1] == '\r'
		if endsInCR {
			end--
		}
		if l := (line{text: text[start:end]}); text[start] == '{' || !l.isBlank() {
			t, malformed := b.parser.parse(l)
			b.parsed = append(b.parsed, parsedLine{t, malformed, number, int32(end + 1), endsInCR})
		}
		start = next
	}
}

// lineRecord makes r the record of parsed line i. Unless i is 0, r must be that of an earlier line of the block.
func (b *batch) lineRecord(r *Record, i int) {
	if i == 0 {
		*r = Record{Position: Position{Input: b.lines.input}, End: b.lines.start}
	}
	l := &b.parsed[i]
	r.Tuple, r.Malformed = l.tuple, l.malformed
	b.lines.moveTo(&r.End, int(l.end), int(l.number))
	r.End.InCR = l.endsInCR
	r.Position.Line = r.End.Line
}

// dropLines keeps the memory of the text, unless tuples refer to it.
func (b *batch) dropLines() {
	spare := b.lines.text[:0]
	if b.lines.isShared {
		spare = nil
	}
	clear(b.parsed)
	b.lines, b.parsed = lineBlock{text: spare}, b.parsed[:0]
}

func (b *batch) reset() {
	clear(b.records)
	b.records = b.records[:0]
	b.dropLines()
}
