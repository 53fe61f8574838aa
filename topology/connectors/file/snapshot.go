package file

import (
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
	"github.com/gale-stream/gale/topology/state"
)

// keptPlace is the source's view of a place. The producer replaces it through the feed, in step with the records.
type keptPlace struct {
	Position
	// input is nil unless the file is being read.
	input *records.Input
}

// current returns the place after the last record that the source has returned.
func (k keptPlace) current() Position {
	if k.input != nil {
		k.Mark = k.input.Reached
	}
	return k.Position
}

// progress is the source's view of a file that is being followed.
type progress struct {
	partition string
	// The file has been returned through one size, and was last seen to have another.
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
	files := make([]place, 0, len(s.kept))
	for _, id := range slices.Sorted(maps.Keys(s.kept)) {
		files = append(files, s.kept[id].current().place)
	}
	s.positions.Set(positions{positionsVersion, files})
	return nil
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
		for _, p := range s.following {
			if !yield(p.partition, p.through == p.size.Load()) {
				return
			}
		}
	}
}
