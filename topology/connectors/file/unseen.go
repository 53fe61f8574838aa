package file

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// A file may be created, filled and rotated between two polls, or while the topology is stopped.

// rotatedUnseen takes the files that have had a name since all of its known files, and returns the oldest first.
func (x *search) rotatedUnseen(name string, namesakes []*known) (unseen []match) {
	if slices.ContainsFunc(namesakes, func(k *known) bool { return k.Name == name && k.keepsItsName() }) {
		return nil
	}
	folder := x.folderOf(name)
	files := x.folders.related(folder, name)
	// Another folder may have another program's files of that name, so only one that rotation is known to use counts.
	for _, inside := range x.folders.inside(folder) {
		if slices.ContainsFunc(namesakes, func(k *known) bool { return x.isRotatedInto(k, inside) }) {
			files = append(files, x.folders.related(inside, name)...)
		}
	}
	after := lastChange(namesakes)
	for _, m := range files {
		id := identify(m.info)
		if x.matched[id] || x.taken[id] || !isRotationOf(name, m.path) || m.info.ModTime().UnixNano() <= after {
			continue
		}
		if x.spout.skips(m) || m.hasUnpackedTwin() {
			continue
		}
		if i := slices.IndexFunc(namesakes, m.isCopyOf); i >= 0 {
			namesakes[i].Modified = m.info.ModTime().UnixNano() // so that it need not be unpacked at each poll
			continue
		}
		m.name, m.stray, x.taken[id] = name, true, true
		unseen = append(unseen, m)
	}
	slices.SortStableFunc(unseen, olderFirst)
	return unseen
}

// keepsItsName reports whether a file is where it was, with what it had. An empty one may have been truncated since.
func (k *known) keepsItsName() bool {
	if k.open != nil {
		return k.open.quiet == 0 && k.Read.Size > 0
	}
	return k.home != nil && !k.isRotated() && k.Read.Size > 0
}

// isRotatedInto reports whether a file has gone to a folder inside its own, and notes that in its place.
func (x *search) isRotatedInto(k *known, folder string) bool {
	found := k.home != nil && k.home.stray && filepath.Dir(k.home.path) == folder
	if k.open != nil && k.open.quiet == 1 && k.RotatedInto == "" {
		found = found || slices.ContainsFunc(x.folders.related(folder, k.Name), func(m match) bool {
			return os.SameFile(m.info, k.home.info) || m.info.ModTime().Unix() >= seconds(k.Modified) && m.isCopyOf(k)
		})
	}
	if found {
		k.RotatedInto = filepath.Base(folder)
	}
	return k.RotatedInto == filepath.Base(folder)
}

// lastChange returns the latest time at which any of the files was seen to have been written.
func lastChange(files []*known) (nanos int64) {
	for _, k := range files {
		nanos = max(nanos, k.Modified)
		if k.Digest != "" && k.home != nil { // such a place has no time of its own
			nanos = max(nanos, k.home.info.ModTime().UnixNano())
		}
	}
	return cmp.Or(nanos, math.MaxInt64)
}

// isCopyOf recognizes the copies that no place goes on in: those of files that are still open, or are retired.
func (m match) isCopyOf(k *known) bool {
	switch {
	case k.open != nil && k.open.isDeleted():
		k = k.open.whole()
	case !k.Retired || k.home != nil || !m.isGzipOf(k.Name):
		return false
	}
	holds, _ := k.isHeldBy(m) // opening it as a new file reports the error
	return holds && k.Read.Size > 0
}
