package file

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// mostNearby bounds the folders inside a file's own that are searched for it, and those beside it.
const mostNearby = 100

// folders has listings by path, each made when it is first needed. What cannot be listed is left out.
type folders map[string]*listing

type listing struct {
	// entries are in the order of their names.
	entries []fs.DirEntry
	inside  []string
	byInode map[uint64]match
}

func (f folders) list(folder string) *listing {
	if f[folder] != nil {
		return f[folder]
	}
	l := new(listing)
	l.entries, _ = os.ReadDir(folder)
	for _, entry := range l.entries {
		if entry.IsDir() && len(l.inside) < mostNearby {
			l.inside = append(l.inside, filepath.Join(folder, entry.Name()))
		}
	}
	f[folder] = l
	return l
}

func (f folders) inside(folder string) []string { return f.list(folder).inside }

// around returns a folder's parent and the folders in that.
func (f folders) around(folder string) []string {
	parent := filepath.Join(folder, "..")
	return append([]string{parent}, f.inside(parent)...)
}

func (f folders) all(folder string) []match { return regularFiles(folder, f.list(folder).entries) }

func (f folders) byInode(folder string) map[uint64]match {
	l := f.list(folder)
	if l.byInode == nil {
		l.byInode = map[uint64]match{}
		for _, m := range f.all(folder) {
			l.byInode[identify(m.info).inode] = m
		}
	}
	return l.byInode
}

// related returns the files of a folder for which [isRelated] holds.
func (f folders) related(folder, name string) []match {
	entries, prefix := f.list(folder).entries, stem(name)
	i, _ := slices.BinarySearchFunc(entries, prefix, func(entry fs.DirEntry, prefix string) int {
		return strings.Compare(entry.Name(), prefix)
	})
	var related []fs.DirEntry
	for ; i < len(entries) && strings.HasPrefix(entries[i].Name(), prefix); i++ {
		if isRelated(name, entries[i].Name()) {
			related = append(related, entries[i])
		}
	}
	return regularFiles(folder, related)
}

func regularFiles(folder string, entries []fs.DirEntry) (files []match) {
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, match{path: filepath.Join(folder, entry.Name()), info: info})
		}
	}
	return files
}

// stem returns a base name without its extension, its .gz and the number that a rotation gave it: app for app.log.1.gz.
func stem(name string) string {
	base := strings.TrimSuffix(plainBase(name), rotationNumber.FindString(plainBase(name)))
	return strings.TrimSuffix(base, filepath.Ext(base))
}

// isRelated reports whether rotation may have given a file of one name the other, as app.log.1.gz or app-0501.log.
func isRelated(name, other string) bool {
	rest, found := strings.CutPrefix(filepath.Base(other), stem(name))
	return found && (rest == "" || !unicode.IsLetter(rune(rest[0])) && !unicode.IsDigit(rune(rest[0])))
}

var (
	rotationNumber = regexp.MustCompile(`\.\d+$`)
	rotatedName    = regexp.MustCompile(`^(.+?)[._-]\d[\d._T-]*(\.gz)?$`)
	rotationSuffix = regexp.MustCompile(`^([._-]\d[\d._T-]*)?$`)
)

// beforeRotation returns a name without the number or date that a rotation may have added, or "" if it has none.
func beforeRotation(name string) string {
	if parts := rotatedName.FindStringSubmatch(name); parts != nil {
		return parts[1]
	}
	return ""
}

// isRotationOf reports whether the other name is the first with only a number, a date or .gz after it.
func isRotationOf(name, other string) bool {
	rest, found := strings.CutPrefix(plainBase(other), filepath.Base(name))
	return found && rotationSuffix.MatchString(rest)
}
