package pgsource

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"
	"time"
)

// spoolMemory is how much of a spool's rows is kept in memory. The rest is in a temporary file.
const spoolMemory = 256 << 10

// spool has inserts and deletes of one table that cannot be sent yet, in the order of the log. It need not survive a
// crash, since the slot is not confirmed beyond them. Its methods accept nil for an empty one.
type spool struct {
	// from is how far the stream had come before the first, which came at began.
	from    lsn
	began   time.Time
	entries []spooled
	layouts []*layout
	// The rows are in file and then in tail.
	file      *os.File
	fileBytes int64
	tail      []byte
}

// spooled is the part of a change that is always in memory.
type spooled struct {
	id     identity
	commit lsn
	xid    uint32
	// delta is 1 for an insert, and -1 for a delete.
	delta int32
}

func (s *spool) all() []spooled {
	if s == nil {
		return nil
	}
	return s.entries
}

func (s *spool) bytes() int64 {
	if s == nil {
		return 0
	}
	return s.fileBytes + int64(len(s.tail))
}

// add stores an insert or a delete, without its excluded columns.
func (s *spool) add(l *layout, c change, id identity) error {
	entry := spooled{id: id, commit: c.commit, xid: c.xid, delta: 1}
	if c.after == nil {
		entry.delta = -1
	}
	s.entries = append(s.entries, entry)
	if !slices.Contains(s.layouts[max(len(s.layouts)-1, 0):], l) {
		s.layouts = append(s.layouts, l)
	}
	buf, start, row := s.tail, len(s.tail), c.row()
	buf = append(buf, 0, 0, 0, 0, c.op) // the size comes first, and is set below
	for _, n := range []uint64{uint64(len(s.layouts) - 1), uint64(c.at), uint64(c.millis), uint64(len(row))} {
		buf = binary.BigEndian.AppendUint64(buf, n)
	}
	for i := range l.fields {
		cell := row[l.fields[i].at]
		buf = append(binary.BigEndian.AppendUint32(append(buf, cell.kind), uint32(len(cell.text))), cell.text...)
	}
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-4))
	s.tail = buf
	if len(s.tail) < spoolMemory {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("keeping changes of %s in a temporary file: %w", l.Name, err)
	}
	return nil
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "gale-cdc-"); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil { // so that nothing is left of it after a kill
			return err
		}
	}
	_, err = s.file.Write(s.tail)
	s.fileBytes, s.tail = s.fileBytes+int64(len(s.tail)), nil
	return err
}

// each visits the changes in order. A row is valid until visit returns.
func (s *spool) each(visit func(spooled, *layout, change) error) error {
	file := bufio.NewReader(io.NewSectionReader(s.file, 0, s.fileBytes))
	tail, unread := &wire{rest: s.tail}, s.fileBytes
	var stored []byte
	var row []cell
	for _, entry := range s.entries {
		var w wire
		if unread > 0 {
			var err error
			if stored, err = readSized(file, stored); err != nil {
				return fmt.Errorf("reading changes from a temporary file: %w", err)
			}
			w.rest, unread = stored, unread-4-int64(len(stored))
		} else {
			w.rest = tail.take(tail.number(4))
		}
		op, l := w.byte(), s.layouts[w.number(8)]
		c := change{op: op, commit: entry.commit, xid: entry.xid, at: lsn(w.number(8)), millis: int64(w.number(8))}
		row = append(row[:0], make([]cell, w.number(8))...)
		for i := range l.fields {
			row[l.fields[i].at] = cell{w.byte(), w.take(w.number(4))}
		}
		if entry.delta > 0 {
			c.after = row
		} else {
			c.before = row
		}
		if err := visit(entry, l, c); err != nil {
			return err
		}
	}
	return nil
}

func readSized(r io.Reader, buf []byte) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err := io.ReadFull(r, buf)
	return buf, err
}

func (s *spool) close() {
	if s != nil && s.file != nil {
		_ = s.file.Close() // nothing in it is needed
	}
}
