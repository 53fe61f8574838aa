package file

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

// copySettles is how long after its last change a copy is held back, if its original stays as it is.
const copySettles = 5 * time.Second

// survey is one look at a follower's files.
type survey struct {
	*follower
	*search
	start bool
	// complete is false if some files could not be listed, so that their absence means nothing.
	complete bool
	// rotated has the names of files that have been renamed, truncated or deleted.
	rotated []string
}

// survey returns the files that have to be opened, in the order in which to read them.
func (f *follower) survey(start bool) (changed []*known, problems []error) {
	found, problems := f.findFollowed()
	s := &survey{follower: f, search: f.newSearch(found, f.ownsFile), start: start}
	s.complete = !slices.ContainsFunc(problems, func(err error) bool { return !isAbsence(err) })
	s.checkOpenFiles()

	closed := f.memory.closed()
	s.locate(closed, start)
	var idle []*known
	for _, k := range closed {
		if k.isRotated() && (start || !k.Missing || f.lines != nil) { // a spout may have thousands of missing ones
			s.rotated = append(s.rotated, k.Name)
		}
		switch {
		case k.home == nil:
			s.noteAbsence(k)
		case s.noteHome(k):
			changed = append(changed, k)
		case start && !k.isGzip() && !k.Retired:
			idle = append(idle, k)
		}
	}
	firstNew := f.memory.nextID
	changed = append(changed, s.registerNewFiles()...)
	// An open file can be finished even if it is deleted, so idle ones are opened as far as there is room.
	room := max(0, f.mostOpen-len(f.files)-len(changed))
	changed = append(changed, idle[max(0, len(idle)-room):]...)
	f.forgetOldest()
	s.sort(changed, firstNew)
	return changed, problems
}

// findFollowed leaves out pipes and devices.
func (f *follower) findFollowed() (found []match, problems []error) {
	found, problems = f.find()
	found = slices.DeleteFunc(found, func(m match) bool {
		if !m.info.Mode().IsRegular() {
			problems = append(problems, fmt.Errorf("%s is not a regular file, so it cannot be followed", m.path))
		}
		return !m.info.Mode().IsRegular()
	})
	return found, problems
}

// checkOpenFiles notes which of them still match, and closes a deleted one whose copy has taken its place.
func (s *survey) checkOpenFiles() {
	for _, file := range s.files {
		s.taken[file.id] = true
	}
	s.files = slices.DeleteFunc(s.files, func(file *followed) bool {
		k := file.known
		if s.matched[file.id] {
			file.quiet = 0
			s.rename(k, s.asFound(*k.home).name)
			return s.closeIfTruncated(file)
		}
		if !s.complete {
			return false
		}
		file.measure()
		s.rotated = append(s.rotated, k.Name)
		file.quiet++
		if file.isDeleted() {
			file.sinceDeleted++
		}
		// A copy is there before its original is deleted, but this poll's listing may be older than both.
		if file.sinceDeleted == 0 || file.sinceDeleted > 2 || !s.hasMatchingCopy(file) {
			return false
		}
		s.suspend(file)
		return true
	})
}

// closeIfTruncated comes before new files are looked at, since one of them may be the file's copy.
func (s *survey) closeIfTruncated(file *followed) bool {
	if k := file.known; k.Read.Size == 0 && !k.isUnchanged(s.asFound(*k.home)) {
		// An empty file shows no truncation. Closed, it has its folder searched for copies.
		s.suspend(file)
		delete(s.taken, file.id)
		return true
	}
	file.measure()
	if file.truncated {
		s.closeTruncated(file)
		delete(s.taken, file.id)
	}
	return file.truncated
}

// hasMatchingCopy reports whether a file that would be read as a new one has all that a deleted file has.
func (s *survey) hasMatchingCopy(file *followed) bool {
	whole := file.whole()
	if s.lines != nil && whole.Read.Size > 0 && s.sameName(whole) != nil { // as rsync or an editor leaves it
		return true
	}
	m := s.copyOf(whole)
	return m != nil && !m.stray
}

func (s *survey) rename(k *known, name string) {
	if k.Name == name {
		return
	}
	k.Name = name
	if k.open != nil {
		k.open.publish()
	} else {
		s.publish(k, nil)
	}
}

// noteAbsence deals with a file that is nowhere to be found.
func (s *survey) noteAbsence(k *known) {
	if k.Missing || k.Retired || !s.complete {
		return
	}
	unread := k.hasUnread()
	if unread {
		s.lose(k)
	}
	k.Missing, k.CaughtUp, k.failure = true, true, nil
	mayReturn := s.start
	if s.lines != nil { // if no file is left, their disk may only be unmounted
		mayReturn = len(s.found) == 0
	}
	if !mayReturn && !unread {
		s.retire(k, true)
	}
	s.publish(k, nil)
}

// noteHome deals with a closed file that has been found, and reports whether it has to be opened.
func (s *survey) noteHome(k *known) (changed bool) {
	m := *k.home
	unchanged := k.isUnchanged(m)
	if m.stray && (k.Failed || k.Retired && unchanged) { // moving it away is a remedy for a file that cannot be decoded
		s.retire(k, false)
		return false
	}
	if k.hasUnread() && !k.isOf(m) && m.info.Size() < k.Size && !m.isGzipOf(k.Name) { // the copy was made too early
		s.lose(k)
	}
	wasAway := k.Missing || k.Retired
	k.Missing, k.Retired, k.foreign = false, false, false
	s.rename(k, m.name)
	return wasAway || m.stray || !unchanged || !k.CaughtUp && !k.examined
}

// registerNewFiles makes places for the files that have none.
func (s *survey) registerNewFiles() (added []*known) {
	var named map[string][]*known
	namesakes := func(name string) []*known {
		if named == nil {
			named = s.memory.byName()
		}
		return named[name]
	}
	register := func(m match) {
		k := s.register(m, namesakes(m.name))
		s.taken[identify(m.info)], named[m.name], added = true, append(named[m.name], k), append(added, k)
	}
	if s.task.Count() == 1 || !s.sharesByInode() { // or another task may have read them
		for _, name := range slices.Compact(slices.Sorted(slices.Values(s.rotated))) {
			for _, m := range s.rotatedUnseen(name, namesakes(name)) {
				register(m)
			}
		}
	}
	for _, m := range s.found {
		if !s.taken[identify(m.info)] && s.ownsFile(m) && !s.isCopyInProgress(m) {
			register(m)
		}
	}
	return added
}

// isCopyInProgress holds a rotation's copy back until the original is deleted or truncated. It then takes its place.
func (s *survey) isCopyInProgress(m match) bool {
	hasOriginal := m.hasUnpackedTwin() || slices.ContainsFunc(s.files, func(file *followed) bool {
		name := file.known.Name
		return file.quiet == 0 && m.name != name && isRotationOf(name, m.name) &&
			filepath.Dir(m.name) == filepath.Dir(name) && file.beginsWith(m)
	})
	return hasOriginal && !s.once() && time.Since(m.touched()) < copySettles
}

// sort puts rotated files first, by age. A spout reads the others by age too.
// A line reader finishes those that it has begun, and takes new ones in the order in which they were found.
func (s *survey) sort(files []*known, firstNew int) {
	if len(files) < 2 {
		return
	}
	earlier := map[string]bool{}
	for _, k := range s.memory.files {
		earlier[k.Origin] = earlier[k.Origin] || k.id < firstNew
	}
	const rotated, begun, other = 0, 1, 2
	rank := func(k *known) int {
		switch {
		case k.home.stray, k.Name != k.Origin, earlier[beforeRotation(k.Name)]:
			return rotated
		case k.Mark != (records.Mark{}) && s.lines != nil:
			return begun
		}
		return other
	}
	order := map[identity]int{}
	for i, m := range s.found {
		order[identify(m.info)] = i
	}
	ranks := make(map[*known]int, len(files))
	for _, k := range files {
		ranks[k] = rank(k)
	}
	slices.SortStableFunc(files, func(a, b *known) int {
		byAge := 0
		if ranks[a] == rotated || s.lines == nil {
			byAge = olderFirst(*a.home, *b.home)
		}
		byName := cmp.Compare(order[identify(a.home.info)], order[identify(b.home.info)])
		return cmp.Or(cmp.Compare(ranks[a], ranks[b]), byAge, byName)
	})
}
