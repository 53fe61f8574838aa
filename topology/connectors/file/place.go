package file

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"sync/atomic"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
	"github.com/gale-stream/gale/topology/state"
)

const (
	positionsVersion = 1
	// checkedWhole is the most of a file that has only grown which is compared in full.
	checkedWhole = 1 << 20
)

// positions is a task's state.
type positions struct {
	Version int
	Files   []place
}

// place is how far a file has been read.
type place struct {
	// Name is the last under which the file matched, and Origin the first, which gives its format and its positions.
	Name, Origin string
	// Repeat counts the files that had its Origin before it.
	Repeat    int
	Partition string

	// These are the file's when it was last read.
	Inode                uint64
	Born, Size, Modified int64

	// Read covers all before the mark, and a block or so more.
	Read fingerprint
	// Hole is the run of zeros at the top, after which the mark's offsets count.
	Hole int64
	Mark records.Mark
	// Whole says that there is no record between the mark and Read.Size.
	Whole bool
}

// isOf goes by the inode, and not the device, whose number may change when it is mounted again.
func (p *place) isOf(m match) bool { return p.Inode == identify(m.info).inode && p.Born == m.born() }

// fits reports whether a file has what was read. One that was only appended to is not read through for that.
func (p *place) fits(file *os.File, m match) (bool, error) {
	untouched := m.info.Size() == p.Size && m.info.ModTime().UnixNano() == p.Modified
	appended := m.info.Size() > p.Size && p.Read.Size > checkedWhole
	return p.Read.fits(file, !p.isOf(m) || !untouched && !appended)
}

// progress is the source's view of a file that has been begun. The producer changes it through the feed, in step with the records.
type progress struct {
	place
	input *records.Input
	// A followed file has been returned through one size, and was last seen to have another.
	through int64
	size    atomic.Int64
}

// State lists nothing if a path is a pipe or a device, which cannot be read again.
func (s *spout) State() state.Parts {
	if s.piped {
		return nil
	}
	return state.Parts{"positions": &s.positions}
}

func (s *spout) Snapshot() error {
	files := make([]place, 0, len(s.waiting)+len(s.begun))
	for _, p := range s.waiting {
		if !s.replaced[p] {
			files = append(files, *p)
		}
	}
	for _, p := range s.begun {
		p.Mark = p.input.Reached
		files = append(files, p.place)
	}
	s.positions.Set(positions{positionsVersion, files})
	return nil
}

// begin returns the tail of a file, at the place that an earlier instance had reached in it. It is for the producer.
func (s *spout) begin(feed *records.Feed, file *os.File, m match, repeat int) (*tail, error) {
	known, at := s.memory.placesOf(m), place{Origin: m.name, Repeat: repeat}
	fitting := -1
	for i := 0; i < len(known) && fitting < 0; i++ {
		if fits, err := known[i].fits(file, m); err != nil {
			return nil, err
		} else if fits {
			fitting, at = i, *known[i]
		}
	}
	if fitting < 0 {
		for _, p := range s.memory.byName[m.name] {
			at.Repeat = max(at.Repeat, p.Repeat+1)
		}
		if slices.ContainsFunc(known, func(p *place) bool { return p.Name == m.name }) {
			s.task.Warn("a file was replaced or rewritten since it was last read, and is read from its top", "file", m.name)
		}
	}
	if at.Name, at.Inode, at.Born = m.name, identify(m.info).inode, m.born(); !s.options.Follow {
		at.Partition = m.name
	} else if at.Partition == "" { // the name passes to other files
		at.Partition = fmt.Sprintf("%s (inode %d)", m.name, at.Inode)
	}
	t := &tail{file: file, feed: feed, log: s.task.Logger(), live: s.options.Follow, shown: &progress{through: -1}}
	t.see(m.info)
	if err := t.start(at); err != nil {
		return nil, err
	}
	feed.Then(func() {
		s.begun = append(s.begun, t.shown)
		for _, p := range known {
			s.replaced[p] = true
		}
	})
	return t, nil
}

// Partition names a record's file.
func (s *spout) Partition(p records.Position) string { return p.Input.Partition }

// Ends reports whether the input will come to an end.
func (s *spout) Ends() bool { return !s.options.Follow && (!s.piped || !s.feed.IsLive()) }

// Partitions lists the files that are not finished. Only a followed one can be caught up.
func (s *spout) Partitions() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for _, name := range s.unfinished {
			if !yield(name, false) {
				return
			}
		}
		for i := 0; s.options.Follow && i < len(s.begun); i++ {
			if p := s.begun[i]; !yield(p.Partition, p.through == p.size.Load()) {
				return
			}
		}
	}
}
