package table

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const (
	opColumn = "cdc_op"
	// rowGroupBytes, before compression, bounds the memory of a file that is being written.
	rowGroupBytes  = 8 << 20
	valuesPerWrite = 8192
	pageBytesInAll = 1 << 20
)

var reserved = []string{opColumn, "cdc_source", "cdc_table", "cdc_interval", "cdc_snapshot"}

// orderedGroup keeps the order of its fields, which a Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (g *orderedGroup) add(name string, node parquet.Node) {
	g.Group[name], g.fields = node, append(g.fields, parquet.Group{name: node}.Fields()...)
}

// parquetFile is a delta or a snapshot on its way to the lake.
type parquetFile struct {
	scratch *os.File
	buffer  *bufio.Writer
	digest  *xxh3.Hasher
	writer  *parquet.Writer //nolint:staticcheck // the generic writer is for rows of a Go type
	columns []parquetColumn
	// ops are those of a delta's pending rows.
	ops, writingOps []parquet.Value
	// written has the result of the goroutine that encodes the rows before those, and is nil if there is none.
	written chan error

	pendingValues, groupBytes int
	rows, incomplete          int64
}

type parquetColumn struct {
	lake.Column
	index int
	isKey bool
	// written is its type in the file.
	written value.Type
	// The arenas have the values' bytes, or each would keep a whole block in memory.
	pending, writing    []parquet.Value
	arena, writingArena []byte
}

// scratchFile has no name, so nothing is left of it when the process is killed.
func scratchFile() (*os.File, error) {
	f, err := os.CreateTemp("", "gale-cdc-")
	if err == nil {
		if err = os.Remove(f.Name()); err != nil {
			_ = f.Close()
		}
	}
	return f, err
}

// newParquetFile leaves out the columns that have had only nulls, since a guess at their types would clash with later files.
// Its types have the values of all rows that a truncate leaves.
func (d *draft) newParquetFile(delta bool, truncate fold.Rank) (*parquetFile, error) {
	scratch, err := scratchFile()
	if err != nil {
		return nil, err
	}
	f := &parquetFile{scratch: scratch, digest: xxh3.New()}
	f.buffer = bufio.NewWriterSize(io.MultiWriter(scratch, f.digest), 64<<10)
	root, taken := orderedGroup{Group: parquet.Group{}}, map[string]bool{}
	for _, i := range d.shown() {
		c := parquetColumn{Column: columnAfter(d.Columns[i], truncate), index: i}
		c.isKey, c.written = slices.Contains(d.Key, c.Name), writtenType(&d.Columns[i], c.Type)
		if c.Type.Kind == value.Null {
			continue
		}
		name := c.Name
		for taken[strings.ToLower(name)] || slices.Contains(reserved, strings.ToLower(name)) { // readers ignore case
			name += "_"
		}
		taken[strings.ToLower(name)] = true
		root.add(name, parquet.Optional(nodeOf(c.written)))
		f.columns = append(f.columns, c)
	}
	if delta || len(f.columns) == 0 { // a file must have a column
		root.add(opColumn, parquet.Encoded(parquet.String(), &parquet.RLEDictionary))
	}
	// Snappy, pages of version 1 and the plain encoding are what every reader takes.
	options := []parquet.WriterOption{
		parquet.NewSchema("row", root), parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), parquet.WriteBufferSize(0),
		parquet.PageBufferSize(min(max(pageBytesInAll/len(root.fields), 4<<10), 128<<10)),
		parquet.KeyValueMetadata("gale.lake.version", fmt.Sprint(lake.Version)),
	}
	for i, c := range f.columns {
		// Parquet's bounds leave NaN out, so DuckDB would skip the rows that have it.
		if c.written.Kind == value.Float || c.written.Kind == value.Double {
			options = append(options, parquet.SkipPageBounds(root.fields[i].Name()))
		}
	}
	f.writer = parquet.NewWriter(f.buffer, options...)
	return f, nil
}

func (f *parquetFile) addRow(row *fold.Row) error {
	if !row.Exists {
		return nil
	}
	return f.add(row, false)
}

var operations = map[string][]byte{"insert": []byte("insert"), "update": []byte("update"), "delete": []byte("delete")}

func (f *parquetFile) addChange(before, after *fold.Row) error {
	op := fold.Operation(before, after)
	if op == "" {
		return nil
	}
	f.ops = append(f.ops, parquet.ByteArrayValue(operations[op]).Level(0, 0, len(f.columns)))
	if !after.Exists {
		return f.add(before, true)
	}
	return f.add(after, false)
}

func (f *parquetFile) add(row *fold.Row, keyOnly bool) error {
	if f.rows++; row.Incomplete && !keyOnly {
		f.incomplete++
	}
	size := 0
	for i := range f.columns {
		c := &f.columns[i]
		v := &row.Values[c.index]
		if v.Kind <= value.Unavailable || keyOnly && !c.isKey {
			c.pending = append(c.pending, parquet.Value{}.Level(0, 0, i))
			continue
		}
		cell := *v
		if cell.Kind != c.Type.Kind && (cell.Kind != value.Bytes || c.written.Kind != value.Bytes) {
			var ok bool
			if cell, ok = value.Convert(cell, c.Type); !ok {
				return unfit(&c.Column)
			}
		}
		encoded, ok := c.encode(cell)
		if !ok {
			return outOfRangeError{c.index}
		}
		c.pending, size = append(c.pending, encoded.Level(0, 1, i)), size+8+len(v.Bytes)
	}
	f.groupBytes += size
	if f.pendingValues += len(f.columns) + size/64; f.pendingValues < valuesPerWrite {
		return nil
	}
	return f.writePending()
}

func (f *parquetFile) writePending() error {
	if err := f.await(); err != nil {
		return err
	}
	for i := range f.columns {
		c := &f.columns[i]
		c.pending, c.writing, c.arena, c.writingArena = c.writing[:0], c.pending, c.writingArena[:0], c.arena
	}
	f.ops, f.writingOps, f.pendingValues, f.written = f.writingOps[:0], f.ops, 0, make(chan error, 1)
	endsGroup := f.groupBytes >= rowGroupBytes
	if endsGroup {
		f.groupBytes = 0
	}
	go func(written chan<- error) { written <- f.write(endsGroup) }(f.written)
	return nil
}

func (f *parquetFile) write(endsGroup bool) (err error) {
	writers := f.writer.ColumnWriters()
	for i := 0; i < len(f.columns) && err == nil; i++ {
		_, err = writers[i].WriteRowValues(f.columns[i].writing)
		clear(f.columns[i].writing)
	}
	if err == nil && len(f.writingOps) > 0 {
		_, err = writers[len(f.columns)].WriteRowValues(f.writingOps)
	}
	if err == nil && endsGroup {
		err = f.writer.Flush()
	}
	return err
}

func (f *parquetFile) await() (err error) {
	if f.written != nil {
		err, f.written = <-f.written, nil
	}
	return err
}

func (f *parquetFile) finish() (content *io.SectionReader, digest string, err error) {
	if f.pendingValues > 0 {
		err = f.writePending()
	}
	if err = cmp.Or(err, f.await()); err == nil {
		err = f.writer.Close()
	}
	if err == nil {
		err = f.buffer.Flush()
	}
	if err != nil {
		return nil, "", err
	}
	size, err := f.scratch.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(f.scratch, 0, size), fmt.Sprintf("%x", f.digest.Sum128().Bytes()), err
}

func (f *parquetFile) discard() {
	if f != nil {
		_, _ = f.await(), f.scratch.Close() // its content is in the lake, or not wanted
	}
}
