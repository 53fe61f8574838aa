package pgsource

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/debezium"
	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

const (
	// maxRowBytes keeps a message, which may have two rows, well within what a raw batch may be.
	maxRowBytes = 48 << 20
	// maxUnfitBytes is the largest value that the quarantine keeps of those that do not fit.
	maxUnfitBytes = 1 << 20
)

// The kinds of a cell, as pgoutput has them.
const (
	null      = 'n'
	unchanged = 'u'
	present   = 't'
)

// cell has its text in the database's encoding.
type cell struct {
	kind byte
	text []byte
}

// field is a column that reaches the lake.
type field struct {
	name string
	dataType
	mapping
	// at is its place in a row of cells, and identifies says that an old row has it.
	at         int
	identifies bool
	label      string
}

// layout writes the envelopes of one table, for the snapshot and the stream alike.
type layout struct {
	*table
	*charset
	// key is empty if the table has none of its own.
	fields, key []field
	// written and writtenKey are the same as envelopes have them, which differs once a key column is renamed.
	written, writtenKey []field
	stream, prefix      string
	scratch             []byte
}

func jsonString(text string) string {
	var w jx.Writer
	w.Str(text)
	return string(w.Buf)
}

// newLayout returns nil if the fields lack part of the key.
func newLayout(t *table, fields []field, database string, epoch uint64, c *charset) *layout {
	l := &layout{table: t, fields: fields, charset: c}
	if !t.keyless {
		l.key = l.pick(t.key)
		if l.key == nil {
			return nil
		}
	}
	l.nameKey()
	l.describe(database, epoch)
	return l
}

// describe writes what all its envelopes have in common.
func (l *layout) describe(database string, epoch uint64) {
	schema := make([]string, len(l.written))
	for i := range l.written {
		f := &l.written[i]
		f.label = jsonString(f.name) + ":"
		schema[i] = `{"field":` + jsonString(f.name) + "," + f.mapping.schema + "}"
	}
	if l.keyless {
		schema = append(schema, `{"field":"`+event.RowColumn+`","type":"string"}`,
			`{"field":"`+event.CopyColumn+`","type":"int64"}`)
	}
	l.stream = l.Schema + "." + l.Relation
	l.prefix = fmt.Sprintf(`{"schema":{"fields":[{"field":"after","fields":[%s]}]},"payload":{"source":{"connector":"postgresql","db":%s,"schema":%s,"table":%s,"epoch":%d`,
		strings.Join(schema, ","), jsonString(database), jsonString(l.Schema), jsonString(l.Relation), epoch)
}

// pick returns nil if any is missing.
func (l *layout) pick(names []string) (picked []field) {
	for _, name := range names {
		i := slices.IndexFunc(l.fields, func(f field) bool { return f.name == name })
		if i < 0 {
			return nil
		}
		picked = append(picked, l.fields[i])
	}
	return picked
}

// isIdentified reports whether the log's old rows have all that is needed to find the lake's.
func (l *layout) isIdentified() bool {
	needed := l.key
	if l.keyless || l.looseKey {
		needed = l.fields
	}
	return !slices.ContainsFunc(needed, func(f field) bool { return !f.identifies })
}

// change is what an envelope says.
type change struct {
	op            byte
	before, after []cell
	commit, at    lsn
	millis        int64
	xid           uint32
	// copy is the number of the row among those equal to it, in a table with no key.
	copy int64
	// snapshot marks what was read, and is not from the log.
	snapshot bool
}

// row returns the one that has the envelope's key, or nil for a truncate.
func (c *change) row() []cell {
	if c.after != nil {
		return c.after
	}
	return c.before
}

// unfit is a value that the lake cannot have.
type unfit struct {
	column, cause string
	text          []byte
}

// record returns the envelope of a change, which goes to the quarantine if its new row has a value that does not fit.
func (l *layout) record(c change) feed.Record {
	r, _ := l.envelope(c)
	return r
}

// envelope also reports whether the new row fits. Values of the old row that do not fit are left out.
func (l *layout) envelope(c change) (_ feed.Record, fits bool) {
	buf := l.scratch[:0]
	buf = append(buf, l.prefix...)
	buf = strconv.AppendUint(append(buf, `,"commit_lsn":`...), uint64(c.commit), 10)
	buf = strconv.AppendUint(append(buf, `,"lsn":`...), uint64(c.at), 10)
	buf = strconv.AppendInt(append(buf, `,"ts_ms":`...), c.millis, 10)
	if c.snapshot {
		buf = append(buf, `,"snapshot":"incremental"`...)
	}
	var synthetic []byte
	if l.keyless && c.row() != nil {
		synthetic = fmt.Appendf(nil, `"%s":"%s","%s":%d`,
			event.RowColumn, identityOf(l.fields, c.row()), event.CopyColumn, c.copy)
	}
	buf = append(append(buf, `},"op":"`...), c.op)
	buf, _ = l.appendRow(append(buf, `","before":`...), l.written, c.before, true, synthetic)
	buf, refused := l.appendRow(append(buf, `,"after":`...), l.written, c.after, false, synthetic)
	buf = append(appendRefusal(buf, refused), "}}"...)
	end := len(buf)
	if c.row() != nil {
		buf, _ = l.appendRow(buf, l.writtenKey, c.row(), false, synthetic)
	}
	l.scratch = nil
	if cap(buf) <= 16<<10 {
		l.scratch, buf = buf, bytes.Clone(buf)
	}
	r := feed.Record{Stream: l.stream, Offset: int64(c.at), Millis: c.millis}
	r.Value, r.Key, r.NoKey = buf[:end:end], buf[end:], len(buf) == end
	if c.snapshot {
		r.Offset = int64(c.commit)
	}
	return r, refused == nil
}

// keyFits reports whether the lake can have a row with this key.
func (l *layout) keyFits(row []cell) bool {
	_, refused := l.appendRow(l.scratch[:0], l.key, row, false, nil)
	return refused == nil
}

// appendRow leaves out the values that do not fit, and returns them. Synthetic has further members of the object.
func (l *layout) appendRow(buf []byte, fields []field, row []cell, old bool, synthetic []byte) ([]byte, []unfit) {
	if row == nil {
		return append(buf, "null"...), nil
	}
	var refused []unfit
	buf = append(buf, '{')
	start := len(buf)
	for i := range fields {
		f, c, mark := &fields[i], row[fields[i].at], len(buf)
		if old && !f.identifies {
			continue
		}
		if mark > start {
			buf = append(buf, ',')
		}
		buf = append(buf, f.label...)
		switch c.kind {
		case unchanged:
			buf = append(buf, `"`+debezium.Placeholder+`"`...)
		case present:
			// Small values always have room, so that the key is there whatever comes before it.
			longer, cause := l.appendValue(buf, f, c.text, max(maxRowBytes-(len(buf)-start), 16<<10))
			if cause != "" {
				longer, refused = buf[:mark], append(refused, unfit{f.name, cause, c.text})
			}
			buf = longer
		default:
			buf = append(buf, "null"...)
		}
	}
	if synthetic != nil && len(buf) > start {
		buf = append(buf, ',')
	}
	return append(append(buf, synthetic...), '}'), refused
}

var tooLarge = fmt.Sprintf("a value that takes its row beyond %d MiB", maxRowBytes>>20)

// appendValue says what the value is if the lake cannot have it.
func (l *layout) appendValue(buf []byte, f *field, text []byte, room int) (_ []byte, cause string) {
	if len(text)/2 > room {
		return nil, tooLarge
	}
	text, ok := l.decode(text)
	if !ok {
		return nil, "a character of " + l.encoding + " that Unicode lacks"
	}
	longer, ok := f.convert(buf, text)
	switch {
	case !ok && !utf8.Valid(text):
		return nil, "text that is not UTF-8"
	case !ok:
		return nil, "a value that its type in the lake cannot have; change it, or " +
			"declare it string under the table's columns"
	case len(longer)-len(buf) > room:
		return nil, tooLarge
	}
	return longer, ""
}

// appendRefusal appends the members that send an envelope to the quarantine: the reason, and the values in base64.
func appendRefusal(buf []byte, refused []unfit) []byte {
	if refused == nil {
		return buf
	}
	var reasons, values []string
	room := maxUnfitBytes
	for _, u := range refused {
		reasons = append(reasons, fmt.Sprintf("its column %q has %s", u.column, u.cause))
		if len(u.text) <= room {
			values = append(values, jsonString(u.column)+`:"`+base64.StdEncoding.EncodeToString(u.text)+`"`)
			room -= len(u.text)
		}
	}
	return fmt.Appendf(buf, `,"%s":%s,"unfit_base64":{%s}`,
		debezium.Refused, jsonString(strings.Join(reasons, ", and ")), strings.Join(values, ","))
}
