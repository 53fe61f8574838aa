package file

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// search finds the files of places, after any rotation. It lists each folder once, so it serves for one poll.
type search struct {
	spout   *spout
	folders folders
	// found has the files that match, and the maps have them by inode and by base name without .gz.
	found   []match
	byInode map[uint64][]match
	byBase  map[string][]match
	matched map[identity]bool
	// gzips has the matching .gz files by the second of their last change, once that is needed.
	gzips map[int64][]match
	// taken has the files that a place has been found to be of.
	taken map[identity]bool
	// mayTake says which of the matching files this task may take for a copy, or for a missing file.
	mayTake func(match) bool
}

func (s *spout) newSearch(found []match, mayTake func(match) bool) *search {
	x := &search{
		spout: s, folders: folders{}, found: found, mayTake: mayTake,
		byInode: map[uint64][]match{}, byBase: map[string][]match{},
		matched: map[identity]bool{}, taken: map[identity]bool{},
	}
	for _, m := range found {
		id, base := identify(m.info), plainBase(m.name)
		x.byInode[id.inode], x.byBase[base] = append(x.byInode[id.inode], m), append(x.byBase[base], m)
		x.matched[id] = true
	}
	return x
}

func plainBase(name string) string { return strings.TrimSuffix(filepath.Base(name), ".gz") }

// locate sets the home of each place. The surest way is tried for all places before the next is tried for any.
// Retired files are searched for outside the patterns only at the start of a run.
func (x *search) locate(places []*known, start bool) {
	for _, k := range places {
		k.home = nil
	}
	try := func(way func(*known) *match, applies func(*known) bool) {
		for _, k := range places {
			if k.home != nil || !applies(k) {
				continue
			}
			if k.home = way(k); k.home != nil {
				x.taken[identify(k.home.info)] = true
			}
		}
	}
	follow := x.spout.options.Follow
	try(x.sameFile, func(*known) bool { return true })
	mayBeRenamed := func(k *known) bool { return follow && k.Inode != 0 && !k.Missing && (start || !k.Retired) }
	try(x.renamed, mayBeRenamed)
	// If the whole folder was copied, the original may be nearby, and is not the file to go on in.
	try(x.sameName, func(k *known) bool { return !k.Retired && k.Read.Size > 0 })
	try(x.movedNearby, mayBeRenamed)
	try(x.sameName, func(k *known) bool { return !k.Retired && k.Read.Size == 0 })
	try(x.copyOf, func(k *known) bool { return follow && !k.Missing && !k.Retired })
	try(x.gzipOfRetired, func(k *known) bool { return follow && k.Retired })
}

// first returns the first of the files that is free and passes a test.
func (x *search) first(files []match, test func(match) bool) *match {
	for _, m := range files {
		if !x.taken[identify(m.info)] && test(m) {
			return &m
		}
	}
	return nil
}

// mayHold gives the benefit of the doubt to a file that cannot be read, so that the error is reported on opening it.
func mayHold(k *known, m match) bool {
	holds, err := k.isHeldBy(m)
	return holds || err != nil && !errors.Is(err, fs.ErrNotExist)
}

func (x *search) sameFile(k *known) *match {
	return x.first(x.byInode[k.Inode], func(m match) bool {
		if k.foreign && !x.mayTake(m) {
			return false
		}
		return k.Name == m.name && k.isUnchanged(m) || k.isOf(m) && mayHold(k, m)
	})
}

// renamed finds a file that was renamed out of the patterns, within its folder.
func (x *search) renamed(k *known) *match {
	m, found := x.folders.byInode(x.folderOf(k.Name))[k.Inode]
	if !found {
		return nil
	}
	return x.strayAmong([]match{m}, k)
}

// movedNearby finds a file in a folder inside, beside or above its own.
func (x *search) movedNearby(k *known) *match {
	folder := x.folderOf(k.Name)
	for _, other := range slices.Concat(x.folders.inside(folder), x.folders.around(folder)) {
		if m := x.strayAmong(x.folders.related(other, k.Name), k); m != nil {
			return m
		}
	}
	return nil
}

func (x *search) strayAmong(files []match, k *known) *match {
	m := x.first(files, func(m match) bool { return !x.matched[identify(m.info)] && k.isOf(m) && mayHold(k, m) })
	if m == nil {
		return nil
	}
	return asStray(m, k)
}

func (x *search) folderOf(name string) string { return filepath.Dir(locate(x.spout.options.Dir, name)) }

func asStray(m *match, k *known) *match {
	m.name, m.stray = k.Name, true
	return m
}

// sameName finds a file that was put in the place of another, with the same beginning.
func (x *search) sameName(k *known) *match {
	return x.first(x.byBase[plainBase(k.Name)], func(m match) bool {
		return m.name == k.Name && x.mayTake(m) && mayHold(k, m)
	})
}

// copyOf finds the copy that rotation made of a file before it deleted or truncated it. The copy may be gzipped.
func (x *search) copyOf(k *known) *match {
	if k.Read.Size == 0 { // any file would do
		return nil
	}
	folder := x.folderOf(k.Name)
	files := x.folders.related(folder, k.Name)
	for _, other := range x.folders.inside(folder) {
		files = append(files, x.folders.related(other, k.Name)...)
	}
	if x.spout.lines != nil { // it may have been moved to another disk
		files = append(files, x.byBase[plainBase(k.Name)]...)
	}
	if k.Digest != "" { // with no inode to go by, it may have any name
		files = slices.Concat(x.found, files, x.folders.all(folder))
	}
	files = slices.DeleteFunc(files, func(m match) bool { return !x.mayBeCopy(k, m, folder) })
	slices.SortStableFunc(files, olderFirst)
	m := x.first(files, func(m match) bool {
		holds, _ := k.isHeldBy(m) // a file that cannot be read is of no use
		return holds
	})
	switch {
	case m == nil:
		return nil
	case x.matched[identify(m.info)]:
		return new(x.asFound(*m))
	}
	return asStray(m, k)
}

// mayBeCopy goes by a file's name and time. A spout's records may well repeat, so it takes a matching file for a copy
// only if its name says so.
func (x *search) mayBeCopy(k *known, m match, folder string) bool {
	id := identify(m.info)
	switch {
	case x.taken[id], x.spout.skips(m), m.info.ModTime().Unix() < seconds(k.Modified):
		return false
	case !x.matched[id]:
		return true
	}
	named := filepath.Dir(m.path) == folder && filepath.Base(m.path) != filepath.Base(k.Name) &&
		(isRotationOf(k.Name, m.path) || m.isGzipOf(k.Name))
	return x.mayTake(x.asFound(m)) && (named || x.spout.lines != nil)
}

// asFound gives a matching file from a folder's listing the name under which it matches.
func (x *search) asFound(m match) match {
	same := x.byInode[identify(m.info).inode]
	return same[slices.IndexFunc(same, func(other match) bool { return os.SameFile(other.info, m.info) })]
}

// gzipOfRetired finds a file that was rotated out of the patterns and matches again since it was gzipped.
// Like logrotate, gzip keeps a file's time.
func (x *search) gzipOfRetired(k *known) *match {
	if k.Read.Size == 0 || k.isGzip() {
		return nil
	}
	return x.first(x.gzipsBySecond()[seconds(k.Modified)], func(m match) bool {
		if !isRelated(k.Name, m.name) || !x.mayTake(m) {
			return false
		}
		holds, _ := k.isHeldBy(m) // opening it as a new file reports the error
		return holds
	})
}

func (x *search) gzipsBySecond() map[int64][]match {
	if x.gzips == nil {
		x.gzips = map[int64][]match{}
		for _, m := range x.found {
			if second := m.info.ModTime().Unix(); strings.HasSuffix(m.name, ".gz") {
				x.gzips[second] = append(x.gzips[second], m)
			}
		}
	}
	return x.gzips
}

func olderFirst(a, b match) int {
	return cmp.Compare(a.info.ModTime().UnixNano(), b.info.ModTime().UnixNano())
}

// seconds is the precision with which every program keeps a file's time.
func seconds(nanos int64) int64 { return nanos / int64(time.Second) }
