package file

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

// witnessBytes is how much of what was read last is kept, to notice a file that was emptied and has grown again.
const witnessBytes = 256

var errRewritten = errors.New("it was truncated or rewritten while it was read; set follow for files that are rotated")

// tail reads a file up to a size. A live one then waits for more, and ends when the file is truncated or pause returns false.
type tail struct {
	file *os.File
	feed *records.Feed
	log  *slog.Logger
	live bool
	// pause returns when size has been measured again.
	pause                  func() bool
	offset, size, modified int64
	// progress is the offset, for other goroutines.
	progress atomic.Int64

	// began is where this pass over the file did, and shown is what the source knows of it.
	began   place
	input   *records.Input
	shown   *progress
	printer printer

	witness            []byte
	truncated, stopped bool
	// inHole skips the zeros that follow a truncation if the writer keeps its old offset. hole counts them.
	inHole  bool
	hole    int64
	padding padding
}

// start begins a pass over the file.
func (t *tail) start(at place) (err error) {
	if at.Mark.Dialect == nil {
		at.Hole = 0
	}
	t.offset, t.hole, t.truncated, t.inHole = at.Hole+at.Mark.Offset, at.Hole, false, at.Mark.Dialect == nil
	t.padding = padding{}
	t.progress.Store(t.offset)
	var failure error
	t.witness, err = before(t.file, t.offset, witnessBytes)
	t.printer.fingerprint = at.Read
	t.printer.tail, failure = before(t.file, at.Read.Size, edgeBytes)
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	at.Size, at.Modified, at.Whole = t.size, t.modified, at.Whole && at.Read.Size == t.size
	input := &records.Input{Name: at.Origin, Repeat: at.Repeat, Partition: at.Partition, Live: t.live, Log: t.log, From: at.Mark, Reached: at.Mark}
	t.began, t.input = at, input
	t.feed.Then(func() { t.shown.place, t.shown.input = at, input })
	return nil
}

func (t *tail) measure() {
	if info, err := t.file.Stat(); err == nil {
		t.see(info)
	}
}

func (t *tail) see(info fs.FileInfo) {
	t.size, t.modified = info.Size(), info.ModTime().UnixNano()
	t.shown.size.Store(t.size)
}

func (t *tail) Read(p []byte) (int, error) {
	for !t.truncated && !t.stopped {
		n, err := t.file.ReadAt(p[:max(0, min(int64(len(p)), t.size-t.offset))], t.offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		// Checking after the read shows that its bytes followed those before.
		if t.truncated = !t.intact(); !t.live && (t.truncated || n == 0 && t.offset < t.size) {
			return 0, errRewritten
		}
		if t.truncated {
			break
		}
		written := t.withoutPadding(p[:n])
		if written == 0 && n > 0 {
			found, err := t.findDataAhead()
			if err != nil {
				return 0, err
			}
			if found { // the zeros are read again, since they may have been overwritten by now
				continue
			}
			t.progress.Store(t.size) // padding is no lag
		}
		if written == 0 {
			t.stopped = !t.live || !t.pause()
			continue
		}
		if n = t.take(p[:written]); n > 0 {
			return n, nil
		}
	}
	return 0, io.EOF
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
	read, hole, size, modified := t.printer.fingerprint, t.hole, t.size, t.modified
	t.feed.Then(func() {
		p := t.shown
		p.Read, p.Hole, p.Size, p.Modified, p.Whole = read, hole, size, modified, false
	})
	return n
}

func (t *tail) intact() bool {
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

// rewind starts a truncated file again, and reports whether there is anything to go on for.
func (t *tail) rewind(name string) bool {
	at := t.began
	return !t.stopped && t.start(place{Name: name, Origin: at.Origin, Repeat: at.Repeat + 1, Partition: at.Partition, Inode: at.Inode, Born: at.Born}) == nil
}
