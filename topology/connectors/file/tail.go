package file

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

// witnessBytes is how much of what was read last is kept, to notice a file that was emptied and has grown again.
const witnessBytes = 256

var (
	errRewritten = errors.New("it was truncated or rewritten while it was read; set follow for files that are rotated")
	errReplaced  = errors.New("it was replaced after the run began; set follow for files that are rotated")
)

// tail reads a file up to a size. A live one then waits for more, and ends when pause returns false.
type tail struct {
	spout *spout
	known *known
	file  *os.File
	input *records.Input
	// pause returns when size has been measured again.
	pause                  func() bool
	offset, size, modified int64
	// progress is the offset, for other goroutines.
	progress atomic.Int64
	shown    *progress
	printer  printer

	witness            []byte
	truncated, stopped bool
	// inHole skips the zeros that follow a truncation if the writer keeps its old offset. hole counts them.
	inHole  bool
	hole    int64
	padding padding
}

// begin opens a file at its place. What has been appended since the file was found is left for the next measure.
func (s *spout) begin(k *known) (_ *tail, err error) {
	m := *k.home
	file, err := os.Open(m.path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	if info, err := file.Stat(); err != nil || !os.SameFile(info, m.info) {
		return nil, cmp.Or(err, fmt.Errorf("%s: %w", m.name, errReplaced))
	}
	at, fits, err := k.carryOver(file, m)
	if err != nil {
		return nil, err
	}
	if !fits {
		s.warnOfReplacement(m.name)
		at = Position{place: place{Origin: m.name, Repeat: at.Repeat + 1}}
	}
	if at.Mark.Dialect == nil {
		at.Hole = 0
	}
	at.CaughtUp, at.Failed = at.CaughtUp && at.isUnchanged(m), false
	at.Name, at.Inode, at.Born = m.name, identify(m.info).inode, m.born()
	at.Size, at.Modified = m.info.Size(), m.info.ModTime().UnixNano()
	at.Whole = at.Whole && at.Read.Size == at.Size
	if !s.options.Follow {
		at.Partition = m.name
	} else if at.Partition == "" { // the name passes to other files
		at.Partition = fmt.Sprintf("%s (inode %d)", m.name, at.Inode)
	}

	t := &tail{spout: s, known: k, file: file, size: at.Size, modified: at.Modified}
	t.offset, t.hole, t.inHole, t.printer.fingerprint = at.offset(), at.Hole, at.Mark.Dialect == nil, at.Read
	if t.witness, err = before(file, t.offset, witnessBytes); err != nil {
		return nil, err
	}
	if t.printer.tail, err = before(file, at.Read.Size, edgeBytes); err != nil {
		return nil, err
	}
	t.input = &records.Input{
		ID: k.id, Name: at.Origin, Repeat: at.Repeat, Partition: at.Partition,
		Live: s.options.Follow, Log: s.task.Logger(),
		From: at.Mark, Reached: at.Mark, Flushed: at.Mark, Unread: func() int64 { return t.size - t.offset },
	}
	t.shown = &progress{partition: at.Partition, through: -1}
	t.shown.size.Store(t.size)
	t.progress.Store(t.offset)
	k.Position, k.failure, k.examined = at, nil, false
	t.publish()
	return t, nil
}

func (t *tail) publish() { t.spout.publish(t.known, t.input) }

// measure notes in the place that the file has grown, so that a later run knows what it has missed if the file is gone.
func (t *tail) measure() {
	info, err := t.file.Stat()
	if err != nil || info.Size() == t.size && info.ModTime().UnixNano() == t.modified {
		return
	}
	if t.truncated = t.truncated || !t.intact(); t.truncated {
		return
	}
	t.size, t.modified = info.Size(), info.ModTime().UnixNano()
	t.shown.size.Store(t.size)
	t.printer.peek(t.file, t.size)
	k := t.known
	k.Read, k.Size, k.Modified, k.CaughtUp, k.Whole = t.printer.fingerprint, t.size, t.modified, false, false
	t.publish()
}

// noteProgress is called when the file has been read as far as it can be for now.
func (t *tail) noteProgress(caughtUp bool) {
	if k := t.known; k.CaughtUp != caughtUp || k.Failed != k.isUndecodable() {
		k.CaughtUp, k.Failed = caughtUp, k.isUndecodable()
		t.publish()
	}
}

// beginsWith reports whether another file may be a copy of this one, as far as both go.
// It may be if this one has just been truncated, which the next poll notices.
func (t *tail) beginsWith(m match) bool {
	other, err := os.Open(m.path)
	if err != nil {
		return false
	}
	defer other.Close()
	size := m.info.Size()
	if t.size > 0 {
		size = min(size, t.size)
	}
	same, _ := edgesOf(other, size).fits(t.file, false) // reading the file reports the error
	return same || !t.intact()
}

func (t *tail) isDeleted() bool {
	info, err := t.file.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}

// whole returns a place at the end of the file, by which to recognize a copy that has all of it.
func (t *tail) whole() *known {
	p := t.known.place
	top, _ := before(t.file, 2, 2) // a shorter file is not gzipped
	p.Read, p.Mark.Dialect = edgesOf(t.file, t.size), &records.Dialect{Gzip: string(top) == gzipMagic}
	return &known{Position: Position{place: p}}
}

func (t *tail) Read(p []byte) (int, error) {
	for !t.stopped {
		n, err := t.readWritten(p)
		if n > 0 || err != nil {
			return n, err
		}
		if !t.input.Live {
			break
		}
		if err := t.input.BeforePause(); err != nil {
			return 0, err
		}
		t.spout.feed.Flush()
		t.stopped = !t.pause()
	}
	return 0, io.EOF
}

// readWritten returns 0 at the measured size, at padding, and in a live file that has been truncated.
func (t *tail) readWritten(p []byte) (int, error) {
	for !t.truncated {
		n, err := t.file.ReadAt(p[:max(0, min(int64(len(p)), t.size-t.offset))], t.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		// Checking after the read shows that its bytes followed those before.
		t.truncated = !t.intact()
		if !t.input.Live && (t.truncated || n == 0 && t.offset < t.size) {
			return 0, errRewritten
		}
		if t.truncated || n == 0 {
			break
		}
		written := t.withoutPadding(p[:n])
		if written == 0 {
			found, err := t.findDataAhead()
			if !found {
				t.progress.Store(t.size) // padding is no lag
				return 0, err
			}
			continue // the zeros are read again, since they may have been overwritten by now
		}
		if n = t.take(p[:written]); n > 0 {
			return n, nil
		}
	}
	return 0, nil
}

// take notes bytes that were read. It returns the number that are no part of a hole, which it moves to the front.
func (t *tail) take(data []byte) int {
	n := len(data)
	t.printer.add(data, t.offset)
	t.witness = keepLast(t.witness, data, witnessBytes)
	if t.inHole && (t.offset > 0 || bytes.HasPrefix(data, []byte{0, 0, 0, 0})) { // no character has four
		n = copy(data, bytes.TrimLeft(data, "\x00"))
	}
	t.offset, t.hole, t.inHole = t.offset+int64(len(data)), t.hole+int64(len(data)-n), t.inHole && n == 0
	t.progress.Store(t.offset)
	t.known.Read, t.known.Hole, t.known.Whole = t.printer.fingerprint, t.hole, false
	t.publish()
	return n
}

func (t *tail) intact() bool {
	if t.offset == 0 {
		same, _ := t.printer.fits(t.file, false) // like a short read below, an error means that it has changed
		return same
	}
	var now [witnessBytes]byte
	n, _ := t.file.ReadAt(now[:len(t.witness)], t.offset-int64(len(t.witness)))
	return bytes.Equal(now[:n], t.witness)
}

// skipToEnd waits out a file that cannot be read, until it is truncated or let go.
func (t *tail) skipToEnd() {
	for !t.truncated && !t.stopped {
		t.stopped = !t.pause()
		t.truncated = !t.intact()
	}
}
