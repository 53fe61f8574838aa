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
	journalVersion = 1
	// mostWriters bounds a journal. The one that has been silent longest is forgotten.
	mostWriters = 1024
)

// journal says what has been published to a file. It is kept beside the file, whose own bytes could not
// tell that once it is rotated, or when two tasks write the same. It is a line of JSON, and then data.
type journal struct {
	Version int `json:"version"`
	// ID tells a journal from one that took its place.
	ID      string   `json:"id"`
	Writers []writer `json:"writers"`
	// Steps counts the times that a writer has gone on to another checkpoint.
	Steps uint64 `json:"steps"`
	// Forgotten is the latest step of a writer that was dropped from Writers.
	Forgotten uint64 `json:"forgotten,omitempty"`
	// Pending is an append that may be unfinished. Whoever comes next finishes it.
	Pending *pending `json:"pending,omitempty"`
	// End is that of the last append. Without it, each new task would read all of a CSV to learn which line breaks are quoted.
	End end `json:"end,omitzero"`

	folder string
	lock   *os.File
}

type end struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}

type pending struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
	// Header is that of a CSV. If the file had none, it is also the first Lead bytes of data.
	Header string `json:"header,omitempty"`
	Lead   int    `json:"lead,omitempty"`
	data   []byte
}

// openJournal locks and reads the journal of the file at a path, or begins one.
func openJournal(ctx context.Context, path string) (_ *journal, err error) {
	j := &journal{folder: filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".gale")}
	if err := makeFolder(j.folder); err != nil {
		return nil, err
	}
	if j.lock, err = os.OpenFile(filepath.Join(j.folder, "lock"), os.O_RDWR|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	for locked := false; !locked && err == nil; {
		if locked, err = tryLock(j.lock); !locked && err == nil {
			time.Sleep(lockPoll)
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

func (j *journal) load() error {
	stored, err := os.ReadFile(j.path())
	if errors.Is(err, fs.ErrNotExist) {
		j.Version, j.ID = journalVersion, rand.Text()
		return j.save()
	} else if err != nil {
		return err
	}
	head, data, _ := bytes.Cut(stored, []byte("\n"))
	switch err := json.Unmarshal(head, j); {
	case err == nil && j.Version != journalVersion:
		return topology.Permanent(fmt.Errorf("%s is of version %d, and this program reads version %d", j.path(), j.Version, journalVersion))
	case err != nil, j.Pending != nil && (j.Pending.Offset < 0 || j.Pending.Lead < 0 || j.Pending.Lead > len(data)):
		return topology.Permanent(fmt.Errorf("%s is damaged; delete it, and the output will be searched for what was published last", j.path()))
	case j.Pending != nil:
		j.Pending.data = data
	}
	return nil
}

// save replaces the journal durably, or leaves it as it was.
func (j *journal) save() error {
	next, err := os.Create(j.path() + ".next")
	if err != nil {
		return err
	}
	if err = json.NewEncoder(next).Encode(j); err == nil && j.Pending != nil {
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

// writerOf makes an entry the newest, and adds it if it is missing.
func (j *journal) writerOf(state, component string) *writer {
	w := writer{State: state, Component: component}
	if i := slices.IndexFunc(j.Writers, func(w writer) bool { return w.State == state && w.Component == component }); i >= 0 {
		w = j.Writers[i]
		j.Writers = slices.Delete(j.Writers, i, i+1)
	}
	for len(j.Writers) >= mostWriters {
		j.Forgotten, j.Writers = max(j.Forgotten, j.Writers[0].Step), j.Writers[1:]
	}
	j.Writers = append(j.Writers, w)
	return &j.Writers[len(j.Writers)-1]
}
