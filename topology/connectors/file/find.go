package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

// match is a file as it was when it was found.
type match struct {
	// name is relative if its pattern was, and so the same on every worker.
	name, path string
	info       fs.FileInfo
	// stray says that the file has been renamed, and name is the one under which it matched.
	stray bool
}

// identity stays with a file when it is renamed.
type identity struct{ device, inode uint64 }

func identify(info fs.FileInfo) identity {
	stat := info.Sys().(*syscall.Stat_t)
	return identity{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is an int32 on macOS
}

// hasUnpackedTwin reports whether the file's name is that of another with .gz added.
func (m match) hasUnpackedTwin() bool {
	unpacked, isGzip := strings.CutSuffix(m.path, ".gz")
	if !isGzip {
		return false
	}
	_, err := os.Stat(unpacked)
	return err == nil
}

// isGzipOf reports whether the file's name has .gz and the other has not.
func (m match) isGzipOf(name string) bool {
	return strings.HasSuffix(m.path, ".gz") && !strings.HasSuffix(name, ".gz")
}

// touched returns when the file or its times were last changed, which unlike its own time cannot be set.
func (m match) touched() time.Time {
	var stat unix.Stat_t
	if err := unix.Stat(m.path, &stat); err != nil {
		return time.Now()
	}
	return time.Unix(stat.Ctim.Unix())
}

// absence is a path at which nothing is yet.
type absence struct {
	error
	glob bool
}

func isAbsence(err error) bool { return errors.As(err, new(absence)) }

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?[]{}") }

// find returns each file once, in the order of the patterns and then of the names.
func (s *spout) find() (found []match, problems []error) {
	seen := map[identity]bool{}
	for _, pattern := range s.options.Paths {
		matches, err := expand(s.options.Dir, pattern, s.lines != nil)
		if err != nil {
			problems = append(problems, err)
		}
		if s.lines != nil {
			sortNaturally(matches)
		}
		for _, m := range matches {
			if id := identify(m.info); !seen[id] && !s.skips(m) {
				found, seen[id] = append(found, m), true
			}
		}
	}
	return found, problems
}

var digits = regexp.MustCompile(`\d+`)

// sortNaturally puts 2 before 10.
func sortNaturally(files []match) {
	padded := make(map[string]string, len(files))
	for _, m := range files {
		padded[m.name] = digits.ReplaceAllStringFunc(m.name, func(number string) string {
			return strings.Repeat("0", max(20-len(number), 0)) + number
		})
	}
	slices.SortStableFunc(files, func(a, b match) int { return strings.Compare(padded[a.name], padded[b.name]) })
}

func expand(dir, pattern string, followLinks bool) (found []match, _ error) {
	pattern = filepath.Clean(pattern)
	locate := func(name string) string { return locate(dir, name) }
	switch info, err := os.Stat(locate(pattern)); {
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a folder; for the files in it, write %q", locate(pattern), filepath.Join(pattern, "*"))
	case err == nil:
		return []match{{name: pattern, path: locate(pattern), info: info}}, nil
	case isGlob(pattern):
	case errors.Is(err, fs.ErrNotExist):
		return nil, absence{error: fmt.Errorf("there is no file %s", locate(pattern))}
	default:
		return nil, err
	}

	base, glob := doublestar.SplitPattern(pattern)
	// A folder that exists is meant by its name, as a file is.
	for first, rest, nested := strings.Cut(glob, "/"); nested && isFolder(locate(filepath.Join(base, first))); first, rest, nested = strings.Cut(glob, "/") {
		base, glob = filepath.Join(base, first), rest
	}
	options := []doublestar.GlobOption{doublestar.WithFailOnIOErrors(), doublestar.WithNoHidden()}
	if !followLinks {
		options = append(options, doublestar.WithNoFollow())
	}
	names, err := doublestar.Glob(os.DirFS(locate(base)), glob, options...)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be searched: %w", locate(pattern), err)
	}
	slices.Sort(names)
	for _, name := range names {
		name = filepath.Join(base, name)
		switch info, err := os.Stat(locate(name)); {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return found, err
		case err == nil && info.Mode().IsRegular():
			found = append(found, match{name: name, path: locate(name), info: info})
		}
	}
	if len(found) == 0 {
		return nil, absence{error: fmt.Errorf("no file matches %s", locate(pattern)), glob: true}
	}
	return found, nil
}

func locate(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

// isPipe reports whether a pattern names something that can be read only once.
func isPipe(dir, pattern string) bool {
	info, err := os.Stat(locate(dir, pattern))
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
