package deadletter

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gale-stream/gale/topology/internal/spelling"
)

const extension = ".jsonl"

// Store is the dead letters of one topology on this machine. Its folder is made with the first letter.
type Store struct{ dir string }

// Open returns the store of a topology under root.
func Open(root, topology string) (Store, error) {
	if !spelling.IsPlain(topology) {
		return Store{}, fmt.Errorf("%q is not the name of a topology", topology)
	}
	return Store{filepath.Join(root, topology)}, nil
}

// Dir returns the store's folder.
func (s Store) Dir() string { return s.dir }

// Path returns the file of a spout's letters.
func (s Store) Path(spout string) string { return filepath.Join(s.dir, spout+extension) }

// Size returns the bytes of a spout's file, or zero if it has none.
func (s Store) Size(spout string) int64 {
	info, err := os.Stat(s.Path(spout))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Add appends letters to a spout's file, durably, unless that would make it larger than maxBytes.
func (s Store) Add(spout string, letters []Letter, maxBytes int) error {
	lines, err := Encode(letters)
	if err != nil {
		return err
	}
	return s.change(func() error { return s.appendLines(spout, lines, maxBytes) })
}

// Publish appends the result of [Encode] to a spout's file, unless it has done so before.
func (s Store) Publish(spout string, lines []byte, maxBytes int) error {
	return s.once(intent{Spout: spout, Name: digest(lines), Add: lines}, maxBytes)
}

// Published reports whether [Store.Publish] has stored these lines.
func (s Store) Published(lines []byte) bool {
	_, err := os.Stat(s.receiptPath(intent{Name: digest(lines)}))
	return err == nil
}

func fullError(place string, maxBytes int) error {
	return fmt.Errorf("%s: %w, at topology.dead.letters.max.bytes = %d", place, ErrFull, maxBytes)
}

func (s Store) appendLines(spout string, lines []byte, maxBytes int) error {
	f, err := os.OpenFile(s.Path(spout), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size()+int64(len(lines)) > int64(maxBytes) {
		return fullError(f.Name(), maxBytes)
	}
	last := []byte{'\n'}
	if _, _ = f.ReadAt(last, info.Size()-1); last[0] != '\n' { // a crash tore the last line
		lines = append([]byte{'\n'}, lines...)
	}
	if _, err := f.Write(lines); err != nil {
		return errors.Join(err, f.Truncate(info.Size()))
	}
	return f.Sync()
}

// List calls visit with each letter, spout by spout and oldest first, until it
// returns false. Letters that are being replayed just now are left out.
func (s Store) List(visit func(Letter) bool) error {
	more := true
	return s.eachIdleFile(func(f *os.File, spout string, queued bool) error {
		if !more {
			return nil
		}
		return scan(f, spout, func(l Letter, _ []byte) bool {
			l.Queued = queued
			more = visit(l)
			return more
		})
	})
}

// Remove deletes the letters that match, and counts them.
func (s Store) Remove(match func(Letter) bool) (removed int, err error) {
	err = s.eachIdleFile(func(f *os.File, spout string, _ bool) error {
		n, err := removeFrom(f, spout, match)
		removed += n
		return err
	})
	return removed, err
}

func removeFrom(f *os.File, spout string, match func(Letter) bool) (removed int, err error) {
	var kept bytes.Buffer
	err = scan(f, spout, func(l Letter, line []byte) bool {
		if match(l) {
			removed++
		} else {
			kept.Write(append(line, '\n'))
		}
		return true
	})
	switch {
	case err != nil || removed == 0:
		return 0, err
	case kept.Len() == 0:
		return removed, os.Remove(f.Name())
	}
	return removed, replaceFile(f.Name(), kept.Bytes())
}

// eachIdleFile visits, under the store's lock, the files that no source has claimed.
func (s Store) eachIdleFile(visit func(f *os.File, spout string, queued bool) error) error {
	if _, err := os.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.change(func() error {
		entries, err := os.ReadDir(s.dir)
		for i := 0; i < len(entries) && err == nil; i++ {
			name, isLetters := strings.CutSuffix(entries[i].Name(), extension)
			spout, _, queued := strings.Cut(name, queueMark)
			if !isLetters || !spelling.IsPlain(spout) {
				continue
			}
			var f *os.File
			if f, err = openLocked(filepath.Join(s.dir, entries[i].Name()), exclusiveNow); f != nil {
				err = errors.Join(visit(f, spout, queued), f.Close())
			}
		}
		return err
	})
}
