package file

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
)

const (
	// A journal has linkedVersion only while its pending data is in a file of its own, so that a release that predates
	// such files rejects it.
	journalVersion, linkedVersion = 1, 2
	// maxWriters bounds a journal's entries. The writer that has published least recently is evicted.
	maxWriters = 1024
)

// journal records what has been published to a file. The file's own bytes cannot show that once it is rotated, or when
// two tasks write equal records. The journal is stored beside the file, as a line of JSON and then any pending data.
type journal struct {
	Version int `json:"version"`
	// ID is random, and distinguishes a journal from one that has replaced it.
	ID      string   `json:"id"`
	Writers []writer `json:"writers"`
	// Steps is a logical clock. It advances whenever a writer moves to another checkpoint.
	Steps uint64 `json:"steps"`
	// Forgotten is the latest step of any writer that was evicted from Writers.
	Forgotten uint64 `json:"forgotten,omitempty"`
	// Pending is an append that may be unfinished. The next task to lock the journal completes it.
	Pending *pendingAppend `json:"pending,omitempty"`
	// End is where the last append ended. Without it, each new task would read all of a CSV to learn which line breaks
	// are quoted.
	End appendEnd `json:"end,omitzero"`

	folder string
	lock   *os.File
}

type appendEnd struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}

// pendingAppend is written to the journal before its data is written to the file.
type pendingAppend struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
	// Header is the CSV header. If the file had none, it is also the first Lead bytes of data.
	Header string `json:"header,omitempty"`
	Lead   int    `json:"lead,omitempty"`
	// Linked, unless it is zero, is the length of data, which is then not in the journal. It is the end of the file at
	// linkPath, which is a hard link to a checkpoint's blob.
	Linked int `json:"linked,omitempty"`
	data   []byte
}

// openJournal locks and reads the journal of the file at a path. It creates a journal that is missing.
func openJournal(ctx context.Context, path string) (_ *journal, err error) {
	j := &journal{folder: filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".gale")}
	if err := makeFolder(j.folder); err != nil {
		return nil, err
	}
	if j.lock, err = os.OpenFile(filepath.Join(j.folder, "lock"), os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	for locked := false; !locked && err == nil; {
		locked, err = tryLock(j.lock)
		if !locked && err == nil {
			time.Sleep(lockRetryDelay)
			err = ctx.Err()
		}
	}
	if err == nil {
		err = j.load()
	}
	if err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func (j *journal) close() { j.lock.Close() }

func (j *journal) path() string { return filepath.Join(j.folder, "journal") }

func (j *journal) linkPath() string { return filepath.Join(j.folder, "pending") }

func (j *journal) load() error {
	stored, err := os.ReadFile(j.path())
	if errors.Is(err, fs.ErrNotExist) {
		j.ID = rand.Text()
		return j.save()
	} else if err != nil {
		return err
	}
	head, data, _ := bytes.Cut(stored, []byte("\n"))
	switch err := json.Unmarshal(head, j); {
	case err != nil:
		return j.damagedError()
	case j.Version != journalVersion && j.Version != linkedVersion:
		return topology.Permanent(fmt.Errorf("%s is of version %d, and this program reads versions %d and %d",
			j.path(), j.Version, journalVersion, linkedVersion))
	case j.Pending != nil:
		return j.loadPending(data)
	}
	return nil
}

// loadPending sets the pending data, which follows the journal's first line unless it is linked.
func (j *journal) loadPending(data []byte) error {
	p := j.Pending
	if p.Linked > 0 {
		blob, err := os.ReadFile(j.linkPath())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if len(blob) < p.Linked {
			return j.damagedError()
		}
		data = blob[len(blob)-p.Linked:]
	}
	if p.Offset < 0 || p.Linked < 0 || p.Lead < 0 || p.Lead > len(data) {
		return j.damagedError()
	}
	p.data = data
	return nil
}

func (j *journal) damagedError() error {
	return topology.Permanent(fmt.Errorf(
		"%s is damaged; delete it, and the output will be searched for what was published last", j.path()))
}

// begin durably records an append that is about to be made. blob, unless it is empty, is a file that ends in its data.
// The data is copied if that file cannot be linked, as from another file system.
func (j *journal) begin(p *pendingAppend, blob string) error {
	if blob != "" {
		j.removeLink() // A kill may have left one.
		if os.Link(blob, j.linkPath()) == nil {
			p.Linked = len(p.data)
			if err := syncFolder(j.folder); err != nil {
				return err
			}
		}
	}
	j.Pending = p
	return j.save()
}

// finish durably records that no append is pending.
func (j *journal) finish() error {
	j.Pending = nil
	if err := j.save(); err != nil {
		return err
	}
	j.removeLink()
	return nil
}

// removeLink ignores errors, since a link that stays only takes up space until the next append.
func (j *journal) removeLink() { _ = os.Remove(j.linkPath()) }

// save replaces the journal durably, or leaves it as it was.
func (j *journal) save() error {
	j.Version = journalVersion
	if j.Pending != nil && j.Pending.Linked > 0 {
		j.Version = linkedVersion
	}
	next, err := os.Create(j.path() + ".next")
	if err != nil {
		return err
	}
	if err = json.NewEncoder(next).Encode(j); err == nil && j.Pending != nil && j.Pending.Linked == 0 {
		_, err = next.Write(j.Pending.data)
	}
	if err := errors.Join(err, next.Sync(), next.Close()); err != nil {
		return errors.Join(err, os.Remove(next.Name()))
	}
	if err := os.Rename(next.Name(), j.path()); err != nil {
		return err
	}
	return syncFolder(j.folder)
}

// writerOf returns a writer's entry, which it adds if need be and moves to the end as the most recently used.
func (j *journal) writerOf(state, component string) *writer {
	w := writer{State: state, Component: component}
	i := slices.IndexFunc(j.Writers, func(w writer) bool { return w.State == state && w.Component == component })
	if i >= 0 {
		w = j.Writers[i]
		j.Writers = slices.Delete(j.Writers, i, i+1)
	}
	for len(j.Writers) >= maxWriters {
		j.Forgotten = max(j.Forgotten, j.Writers[0].Step)
		j.Writers = j.Writers[1:]
	}
	j.Writers = append(j.Writers, w)
	return &j.Writers[len(j.Writers)-1]
}
