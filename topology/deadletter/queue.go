package deadletter

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/internal/spelling"
)

// queueMark is in the name of each file that waits for replay, and in no spout's.
const queueMark = "@"

// Queue stores copies of letters for their spouts to emit again, now if they run and otherwise when they next do.
func (s Store) Queue(letters []Letter) error {
	bySpout := map[string][]Letter{}
	for _, l := range letters {
		if !spelling.IsPlain(l.Spout) || !l.Replayable() {
			return fmt.Errorf("letter %q has no spout or no record to replay", l.ID)
		}
		bySpout[l.Spout] = append(bySpout[l.Spout], l)
	}
	return s.change(func() error {
		serial := time.Now().UnixNano()
		for spout, own := range bySpout {
			for batch := range slices.Chunk(own, batchLetters) {
				serial++
				lines, err := Encode(batch)
				if err == nil {
					err = replaceFile(s.Path(fmt.Sprint(spout, queueMark, serial)), lines)
				}
				if err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// Queued returns the files that wait for a spout or are being replayed by it, oldest first.
func (s Store) Queued(spout string) (paths []string) {
	entries, _ := os.ReadDir(s.dir) // usually there is no folder
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), spout+queueMark) && strings.HasSuffix(e.Name(), extension) {
			paths = append(paths, filepath.Join(s.dir, e.Name()))
		}
	}
	return paths
}

// Claim is a queued file that one task is replaying. If its process dies, the file is queued again, whole.
type Claim struct {
	Letters []Letter
	store   Store
	file    *os.File
}

// Claim takes the oldest file that waits for a spout, or returns nil.
func (s Store) Claim(spout string) (c *Claim, err error) {
	if len(s.Queued(spout)) == 0 {
		return nil, nil
	}
	err = s.change(func() error {
		for _, path := range s.Queued(spout) {
			f, err := openLocked(path, exclusiveNow)
			if err != nil {
				return err
			}
			if f != nil {
				c = &Claim{store: s, file: f}
				return scan(f, spout, func(l Letter, _ []byte) bool { c.Letters = append(c.Letters, l); return true })
			}
		}
		return nil
	})
	if err != nil && c != nil {
		return nil, errors.Join(err, c.Release())
	}
	return c, err
}

// Done deletes the file, once each of its letters is processed or stored anew.
// A file that cannot be deleted stays claimed, or it would be replayed without end.
func (c *Claim) Done() error {
	return c.store.change(func() error {
		if err := os.Remove(c.file.Name()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return c.Release()
	})
}

// Release leaves the file queued.
func (c *Claim) Release() error { return c.file.Close() }

// Attend shows others that a running source watches the queue, until the result is closed.
// It fails while the folder does not exist.
func (s Store) Attend() (io.Closer, error) {
	f, err := openLocked(s.dir, shared)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Attended reports whether a running source watches the queue.
func (s Store) Attended() bool {
	f, err := openLocked(s.dir, exclusiveNow)
	if f != nil {
		_ = f.Close()
	}
	return f == nil && err == nil
}
