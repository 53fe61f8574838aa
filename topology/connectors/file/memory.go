package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

const (
	// mostMissing bounds the places that a task keeps of files which are not there, in case they come back.
	mostMissing = 10_000
	// mostRetired bounds those of files that were finished and no longer match.
	mostRetired = 100
)

// known is a file that the producer has a place in.
type known struct {
	Position
	id int
	// home is where the last search found the file, or nil.
	home *match
	// open is set while the file is being followed.
	open *followed
	// foreign says that the file is missing and another task keeps its place. It may return as one of this task's.
	foreign bool
	// examined says that this run has read the file as far as it can, at the size in its place.
	examined bool
	// failure is why the file cannot be opened or read further.
	failure error
}

// isRotated reports whether, going by the last search, other files may have had the file's name since.
func (k *known) isRotated() bool {
	switch {
	case k.foreign:
		return false
	case k.home == nil || k.home.stray || k.home.name != k.Name:
		return true
	}
	return k.Read.Size == 0 && !k.isUnchanged(*k.home) // it may have been filled, copied and truncated
}

// hasIOError reports whether the failure is one that may pass, and says nothing about the file's content.
func (k *known) hasIOError() bool {
	_, is := errors.AsType[*fs.PathError](k.failure)
	return is
}

func (k *known) isUndecodable() bool { return k.failure != nil && !k.hasIOError() }

// memory has the places of a task. After Open it is the producer's.
type memory struct {
	files  map[int]*known
	nextID int
}

// newMemory numbers the places in their order.
func newMemory(places []Position) *memory {
	m := &memory{files: map[int]*known{}}
	for _, p := range places {
		m.add(p)
	}
	return m
}

func (m *memory) add(p Position) *known {
	k := &known{Position: p, id: m.nextID}
	m.files[k.id], m.nextID = k, m.nextID+1
	return k
}

// list returns the files for which a condition holds, in the order in which they became known.
func (m *memory) list(holds func(*known) bool) []*known {
	files := slices.DeleteFunc(slices.Collect(maps.Values(m.files)), func(k *known) bool { return !holds(k) })
	slices.SortFunc(files, func(a, b *known) int { return cmp.Compare(a.id, b.id) })
	return files
}

// closed returns the files that are not being followed.
func (m *memory) closed() []*known { return m.list(func(k *known) bool { return k.open == nil }) }

// byName groups the files by the name under which they last matched, and by the first if that differs.
func (m *memory) byName() map[string][]*known {
	named := map[string][]*known{}
	for _, k := range m.files {
		named[k.Name] = append(named[k.Name], k)
		if k.Origin != k.Name {
			named[k.Origin] = append(named[k.Origin], k)
		}
	}
	return named
}

// restoredPlaces returns the places that all tasks had in the checkpoint.
// If two tasks have kept a place in one file, the further one counts.
func restoredPlaces(restored []positions) (places []Position, _ error) {
	for _, task := range restored {
		if task.Version != positionsVersion {
			return nil, topology.Permanent(fmt.Errorf(
				"the positions in the checkpoint are of version %d, and this program reads version %d",
				task.Version, positionsVersion))
		}
		for _, p := range task.Files {
			places = append(places, Position{place: p})
		}
	}
	slices.SortStableFunc(places, func(a, b Position) int {
		return cmp.Or(cmp.Compare(b.Repeat, a.Repeat), cmp.Compare(b.Mark.Line, a.Mark.Line))
	})
	type file struct {
		inode uint64
		born  int64
		name  string
	}
	seen := map[file]bool{}
	return slices.DeleteFunc(places, func(p Position) bool {
		key := file{inode: p.Inode, born: p.Born}
		if p.Born == 0 { // the inode alone might have been reused
			key.name = p.Name
		}
		repeated := seen[key] && p.Inode != 0
		seen[key] = true
		return repeated
	}), nil
}

// recall matches all tasks' places with the files, and keeps this task's share. So a place goes wherever its file does.
func (s *spout) recall(places []Position, found []match) {
	s.memory, s.kept = newMemory(places), map[int]keptPlace{}
	all := s.memory.closed()
	s.newSearch(found, func(match) bool { return true }).locate(all, true)
	for _, k := range all {
		switch {
		case k.home != nil && s.ownsFile(*k.home), k.home == nil && s.owns(k.Name, k.Inode):
			s.kept[k.id] = keptPlace{Position: k.Position}
		case k.home == nil:
			k.foreign, k.Missing = true, !k.Retired
		default:
			delete(s.memory.files, k.id)
		}
	}
}

// register makes a place at the top of a file. It is given the files that have had its name.
func (s *spout) register(m match, namesakes []*known) *known {
	p := place{Name: m.name, Origin: m.name, Inode: identify(m.info).inode, Born: m.born()}
	p.Size, p.Modified = m.info.Size(), m.info.ModTime().UnixNano()
	if s.options.Follow {
		p.Read = topOf(m)
	}
	for _, earlier := range namesakes {
		p.Repeat = max(p.Repeat, earlier.Repeat+1)
		if earlier.Missing && earlier.Name == m.name {
			s.warnOfReplacement(m.name)
			s.retire(earlier, true)
		}
	}
	k := s.memory.add(Position{place: p})
	k.home = &m
	s.publish(k, nil)
	return k
}

func topOf(m match) fingerprint {
	var top printer
	if file, err := os.Open(m.path); err == nil { // or opening it again reports the error
		defer file.Close()
		if info, err := file.Stat(); err == nil && os.SameFile(info, m.info) {
			top.peek(file, m.info.Size())
		}
	}
	return top.fingerprint
}

func (s *spout) warnOfReplacement(name string) {
	s.task.Warn("a file was replaced or rewritten since it was last read, and is read from its top", "file", name)
}

// retire notes that no more is expected of a file.
func (s *spout) retire(k *known, deleted bool) {
	k.Retired, k.Missing, k.CaughtUp, k.failure = true, false, true, nil
	if deleted { // another file may get the inode
		k.Inode, k.Born = 0, 0
	}
	s.publish(k, nil)
}

// forgetOldest keeps the places of missing and retired files within their bounds.
func (s *spout) forgetOldest() {
	forget := func(most int, holds func(*known) bool) {
		files := s.memory.list(func(k *known) bool { return holds(k) && k.home == nil && !k.foreign })
		slices.SortStableFunc(files, func(a, b *known) int { return cmp.Compare(b.Modified, a.Modified) })
		for _, k := range files[min(len(files), most):] {
			delete(s.memory.files, k.id)
			s.feed.Then(func() {
				delete(s.kept, k.id)
				s.noteMoved(k.id)
			})
		}
	}
	forget(mostMissing, func(k *known) bool { return k.Missing })
	forget(mostRetired, func(k *known) bool { return k.Retired })
}

// publish passes a place to the source, in step with the records. While input is being read, that has the mark.
func (s *spout) publish(k *known, input *records.Input) {
	if k.foreign {
		return
	}
	id, p := k.id, k.Position
	s.feed.Then(func() {
		s.kept[id] = keptPlace{p, input}
		s.noteMoved(id)
	})
}
