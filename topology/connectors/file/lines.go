package file

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

// mostOpenByLineReader is lower than a spout's bound, since one task may run thousands of line readers.
const mostOpenByLineReader = 64

// LineReader follows files as the spout does, and hands over their lines in chunks. It takes the files of a pattern
// in the order of their names, with 2 before 10.
//
// It and the types that it uses are for Gale's change data capture, and may change. Programs use [AddSpout].
type LineReader struct {
	Dir   string
	Paths []string
	// Skip reports whether the file at a path is to be left alone.
	Skip func(path string) bool
	// From has the positions that an earlier run reached. The id of each is its index.
	From []Position
	// Once has Read return when it has read what there is.
	Once      bool
	PollEvery time.Duration

	ChunkBytes, MaxLineBytes int
	// IsWhole reports whether a last line is complete although nothing ends it.
	IsWhole func(line []byte) bool
	// CheckTop may refuse a file by its first lines.
	CheckTop func(text []byte) error
}

// Position is how far a [LineReader] has read a file. It can be stored as JSON.
type Position struct {
	place
	// Digest stands for the checksums of a position from [PositionOf], until its file has been opened.
	Digest string `json:",omitempty"`
}

// PositionOf returns the position after some bytes and lines of a file, which is known only by its name and a digest:
// the XXH3 of the first 4 KiB of those bytes followed by the last 4 KiB, in hexadecimal.
func PositionOf(name string, offset, lines int64, digest string) Position {
	p := place{Name: name, Origin: name, Size: offset, Read: fingerprint{Size: offset}}
	p.Mark.Offset, p.Mark.Line = offset, lines
	return Position{p, digest}
}

// Step is what a [LineReader] has to tell at a time. Any part may be empty.
type Step struct {
	Lost []Loss

	// Lines is UTF-8 text from File, which has Before lines before it. TooLong stands for one line in its place.
	Lines    []byte
	TooLong  bool
	File     string
	Before   int64
	Modified time.Time

	// Moved has the positions, by id, that have changed with this step. Nil is one that is no longer needed.
	Moved map[int]*Position
	// Problems, unless nil, replaces the reasons for which files cannot be found or read.
	Problems []error
}

// Loss is a file that was seen to have more than its first Lines, and that is gone.
type Loss struct {
	File     string
	Lines    int64
	Modified time.Time
}

// lineRun is a spout's part in a [LineReader].
type lineRun struct {
	LineReader
	// step is the source's, and reported the producer's.
	step     Step
	reported *string
}

func (r LineReader) newSpout() *spout {
	chunks := &records.Chunking{Bytes: r.ChunkBytes, IsWhole: r.IsWhole, CheckTop: r.CheckTop}
	return &spout{
		options: SpoutOptions{Dir: r.Dir, Paths: r.Paths, Follow: true, PollEvery: r.PollEvery},
		reading: records.Options{MaxRecordBytes: r.MaxLineBytes, Chunks: chunks},
		lines:   &lineRun{LineReader: r},
		memory:  newMemory(r.From),
		kept:    map[int]keptPlace{},
	}
}

// Read calls take with each step, until that fails or the task's context ends. The task's Count must be 1.
func (r LineReader) Read(task *topology.Task, take func(Step) error) error {
	s, awake := r.newSpout(), make(chan struct{}, 1)
	s.task = task
	s.startFeed(func() {
		select {
		case awake <- struct{}{}:
		default:
		}
	}, (&follower{spout: s, mostOpen: mostOpenByLineReader}).run)
	for ctx := task.Context(); ; {
		record, status := s.feed.Next()
		if err := ctx.Err(); err != nil { // the feed may have dropped records, which no position must pass
			return err
		}
		if err := s.handOver(record, take); err != nil {
			return err
		}
		if errors.Is(status, topology.ErrFinished) {
			return nil
		}
		if errors.Is(status, topology.ErrIdle) {
			select {
			case <-awake:
			case <-ctx.Done():
			}
		}
	}
}

// handOver passes on what has happened before a record, which may be nil, and then the record.
// They are separate steps so that a file's size can be stored even while its lines cannot.
func (s *spout) handOver(record *records.Record, take func(Step) error) error {
	before := s.lines.step
	s.lines.step = Step{}
	if err := take(before); err != nil || record == nil {
		return err
	}
	id := record.Position.Input.ID
	after := s.kept[id].current()
	lines, _ := record.Tuple.Get(records.LineField).([]byte)
	return take(Step{
		Lines: lines, TooLong: record.Bad != nil, File: after.Name, Before: record.Position.Line - 1,
		Modified: time.Unix(0, after.Modified), Moved: map[int]*Position{id: &after},
	})
}

// noteMoved is for the source.
func (s *spout) noteMoved(id int) {
	if s.lines == nil {
		return
	}
	if s.lines.step.Moved == nil {
		s.lines.step.Moved = map[int]*Position{}
	}
	s.lines.step.Moved[id] = nil
	if kept, found := s.kept[id]; found {
		s.lines.step.Moved[id] = new(kept.current())
	}
}

func (s *spout) once() bool { return s.lines != nil && s.lines.Once }

func (s *spout) skips(m match) bool { return s.lines != nil && s.lines.Skip(m.path) }

// reportProblems is given those of finding the files, and adds those of reading them.
func (f *follower) reportProblems(problems []error) {
	if f.lines == nil {
		if problems = slices.DeleteFunc(problems, isAbsence); len(problems) > 0 {
			f.task.Warn("files cannot be looked for", "error", problems[0])
		}
		return
	}
	all := []error{}
	for _, err := range problems {
		if absent, _ := errors.AsType[absence](err); !absent.glob {
			all = append(all, err)
		} else if f.lines.reported == nil && len(problems) == len(f.options.Paths) {
			f.task.Warn("no file matches yet", "error", err)
		}
	}
	for _, k := range f.memory.list(func(k *known) bool { return k.failure != nil }) {
		all = append(all, k.failure)
	}
	if text := fmt.Sprint(all); f.lines.reported == nil || *f.lines.reported != text {
		f.lines.reported = &text
		f.feed.Then(func() { f.lines.step.Problems = all })
	}
}

// Unread returns the bytes that the files have beyond the positions, as far as they can be seen from here.
func (r LineReader) Unread() (bytes int64) {
	s := r.newSpout()
	found, _ := s.find()
	x, files := s.newSearch(found, func(match) bool { return true }), s.memory.closed()
	x.locate(files, true)
	var rotated []string
	for _, k := range files {
		if k.isRotated() {
			rotated = append(rotated, k.Name)
		}
		if k.home != nil {
			bytes += k.bytesAfterMark()
		}
	}
	named := s.memory.byName()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(rotated))) {
		for _, m := range x.rotatedUnseen(name, named[name]) {
			bytes += m.size()
		}
	}
	for _, m := range found {
		if !x.taken[identify(m.info)] {
			bytes += m.size()
		}
	}
	return bytes
}

// bytesAfterMark is an estimate for a file that is gzipped or not UTF-8, but zero only if nothing is left to read.
func (k *known) bytesAfterMark() int64 {
	switch m := *k.home; {
	case k.Retired && k.isUnchanged(m), k.Failed && m.stray:
		return 0
	case k.CaughtUp && k.isUnchanged(m) && k.Mark.Dialect != nil && k.Mark.IsVerbatim():
		return k.Read.Size - k.offset() // a last line that is not whole
	case k.CaughtUp && k.isUnchanged(m):
		return 0
	case k.Mark.IsVerbatim() && !m.isGzipOf(k.Name):
		return max(m.size()-k.offset(), 0)
	case k.CaughtUp && k.Size == m.size():
		return 0
	case m.isGzipOf(k.Name) && !k.isGzip():
		return k.bytesInPackedCopy()
	default:
		return max(m.size()-k.Read.Size, 1)
	}
}
