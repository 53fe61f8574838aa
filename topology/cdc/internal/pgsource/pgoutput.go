package pgsource

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

// epochMillis is PostgreSQL's beginning of time, 2000-01-01.
const epochMillis = 946_684_800_000

// wire reads a message. Past its end it gives zeros, and is bad. (pglogrepl's parser trusts the lengths in a message.)
type wire struct {
	rest []byte
	bad  bool
}

func (w *wire) take(n uint64) (data []byte) {
	if w.bad = w.bad || n > uint64(len(w.rest)); w.bad {
		return nil
	}
	data, w.rest = w.rest[:n], w.rest[n:]
	return data
}

func (w *wire) number(size uint64) uint64 {
	var padded [8]byte
	copy(padded[8-size:], w.take(size))
	return binary.BigEndian.Uint64(padded[:])
}

func (w *wire) byte() byte { return byte(w.number(1)) }

func (w *wire) name() string {
	name, rest, ended := bytes.Cut(w.rest, []byte{0})
	w.rest, w.bad = rest, w.bad || !ended
	return string(name)
}

func (w *wire) row(cells []cell, columns int) []cell {
	w.bad = w.number(2) != uint64(columns) || w.bad
	for i := 0; i < columns && !w.bad; i++ {
		c := cell{kind: w.byte()}
		if c.kind == present {
			c.text = w.take(w.number(4))
		} else if c.kind != null && c.kind != unchanged {
			w.bad = true
		}
		cells = append(cells, c)
	}
	return cells
}

// sentColumn is a column as it was when a change was made.
type sentColumn struct {
	name       string
	identifies bool
	oid        uint32
	modifier   int32
}

type relation struct {
	columns []sentColumn
	// layout is for table, and is nil if its changes are of no use.
	table  *table
	layout *layout
}

// surroundings is what a decoder needs beyond the messages.
type surroundings interface {
	// captured returns nil for a table that is not.
	captured(oid uint32) *table
	layOut(t *table, columns []sentColumn, commit lsn) (*layout, error)
	// deliver adds the envelopes of a change to the decoder's chunk, now or later.
	deliver(d *decoder, l *layout, c change) error
}

// decoder turns version 1 of pgoutput's messages into records. It keeps nothing of a transaction, which the server sends only once it is committed.
type decoder struct {
	surroundings
	relations map[uint32]*relation
	// commit is 0 between transactions.
	commit lsn
	millis int64
	xid    uint32
	// reached is where the last transaction ended.
	reached       lsn
	before, after []cell
	chunk         feed.Chunk
	size          int
}

// operations has Debezium's letters by pgoutput's.
var operations = [256]byte{'I': 'c', 'U': 'u', 'D': 'd'}

var errMalformed = errors.New("it is malformed")

func (d *decoder) decode(at lsn, message []byte) (err error) {
	w := &wire{rest: message}
	kind := w.byte()
	switch kind {
	case 'B':
		d.commit, d.millis, d.xid = lsn(w.number(8)), int64(w.number(8))/1000+epochMillis, uint32(w.number(4))
	case 'C':
		w.take(1 + 8)
		if end := lsn(w.number(8)); w.take(8) != nil {
			d.commit, d.reached = 0, max(d.reached, end)
		}
	case 'R':
		d.describe(w)
	case 'I', 'U', 'D':
		err = d.change(w, kind, at)
	case 'T':
		err = d.truncate(w, at)
	case 'Y', 'O', 'M': // types are taken from the catalogue, and origins and messages change no row
	default:
		w.bad = true
	}
	if err == nil && w.bad {
		err = errMalformed
	}
	if err != nil {
		return fmt.Errorf("the log's message %q at %s: %w", kind, at, err)
	}
	return nil
}

func (d *decoder) describe(w *wire) {
	oid, r := uint32(w.number(4)), new(relation)
	w.name()
	w.name()
	w.byte()
	for n := w.number(2); n > 0 && !w.bad; n-- {
		r.columns = append(r.columns, sentColumn{identifies: w.byte()&1 != 0, name: w.name(), oid: uint32(w.number(4)), modifier: int32(w.number(4))})
	}
	d.relations[oid] = r
}

func (d *decoder) relation(w *wire) (_ *relation, err error) {
	oid := uint32(w.number(4))
	r := d.relations[oid]
	if r == nil || d.commit == 0 || w.bad {
		return nil, errMalformed
	}
	if t := d.captured(oid); t != r.table {
		if r.table, r.layout = t, nil; t != nil {
			r.layout, err = d.layOut(t, r.columns, d.commit)
		}
	}
	return r, err
}

func (d *decoder) change(w *wire, kind byte, at lsn) error {
	r, err := d.relation(w)
	if err != nil || r.layout == nil {
		return err
	}
	c := change{op: operations[kind], commit: d.commit, at: at, millis: d.millis, xid: d.xid}
	tag := w.byte()
	if kind != 'I' && (tag == 'K' || tag == 'O') {
		d.before = w.row(d.before[:0], len(r.columns))
		if c.before = d.before; kind == 'U' {
			tag = w.byte()
		}
	}
	if kind != 'D' && tag == 'N' {
		d.after = w.row(d.after[:0], len(r.columns))
		c.after = d.after
	}
	if w.bad || kind == 'D' && c.before == nil || kind != 'D' && c.after == nil {
		return errMalformed
	}
	for i := 0; i < len(c.after) && c.before != nil; i++ {
		if c.after[i].kind == unchanged && c.before[i].kind == present {
			c.after[i] = c.before[i]
		}
	}
	return d.deliver(d, r.layout, c)
}

func (d *decoder) truncate(w *wire, at lsn) error {
	n := w.number(4)
	for w.byte(); n > 0; n-- {
		r, err := d.relation(w)
		if err == nil && r.layout != nil {
			err = d.deliver(d, r.layout, change{op: 't', commit: d.commit, at: at, millis: d.millis})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) add(r feed.Record) {
	d.chunk.Records, d.size = append(d.chunk.Records, r), d.size+r.Size()
}
