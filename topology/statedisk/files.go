package statedisk

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/gale-stream/gale/topology/internal/retry"
)

// fileSystem is how a store writes files. It waits while the disk is full, and it never syncs.
//
// Pebble ends the process if it cannot write its log. So any other error fails the store instead, and Pebble is told
// that the write succeeded. A failed store is never read or saved again.
type fileSystem struct {
	vfs.FS
	store *Store
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// whileFull calls try until the disk has room for it, or the outage has lasted too long.
func (s *Store) whileFull(try func() error) error {
	report := func(err error) { s.spec.OnDiskFull(fmt.Errorf("the disk that has the state is full: %w", err)) }
	expired, err := retry.DuringOutage(s.ctx, s.folder.settings, try, isDiskFull, report)
	if expired {
		return fmt.Errorf("%w: %w", ErrStayedFull, err)
	}
	return err
}

// ErrStayedFull is wrapped by a store's error if the disk was full for topology.max.outage.secs.
var ErrStayedFull = errors.New("the disk that has the state stayed full for topology.max.outage.secs")

func (fs fileSystem) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	if category == compactionWrites && fs.store.ctx.Err() != nil {
		return nil, os.ErrClosed // Closing the database would otherwise wait for the whole compaction.
	}
	err = fs.store.whileFull(func() (err error) {
		file, err = fs.FS.Create(name, category)
		return err
	})
	if err != nil {
		fs.store.fail(err)
		file, err = vfs.NewMem().Create("discarded", category)
	}
	return unsyncedFile{file, fs.store}, err
}

// ReuseForWrite starts a new file. A checkpoint uploads what was appended to a log, which must have nothing after it.
func (fs fileSystem) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Remove(old); err != nil {
		fs.store.fail(err)
	}
	return fs.Create(name, category)
}

func (fs fileSystem) OpenDir(name string) (vfs.File, error) {
	dir, err := fs.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{dir, fs.store}, nil
}

func (fs fileSystem) MkdirAll(dir string, mode os.FileMode) error {
	return fs.store.whileFull(func() error { return fs.FS.MkdirAll(dir, mode) })
}

func (fs fileSystem) Link(old, name string) error {
	return fs.store.whileFull(func() error { return fs.FS.Link(old, name) })
}

func (fs fileSystem) Unwrap() vfs.FS { return fs.FS }

type unsyncedFile struct {
	vfs.File
	store *Store
}

func (f unsyncedFile) Write(data []byte) (int, error) {
	rest := data
	if f.store.Err() == nil {
		f.store.fail(f.store.whileFull(func() error {
			n, err := f.File.Write(rest)
			rest = rest[n:]
			return err
		}))
	}
	return len(data), nil
}

func (unsyncedFile) Preallocate(int64, int64) error { return nil }
func (unsyncedFile) Sync() error                    { return nil }
func (unsyncedFile) SyncData() error                { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error)     { return true, nil }
