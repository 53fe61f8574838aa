// Package scratch makes directories for large files that only one process needs. Each is locked while its process
// lives, so that another process can delete those that a kill has left behind.
//
// It is not for users. It is exported only because several of Gale's top-level folders share it.
package scratch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/gale-stream/gale/topology/support/filelock"
)

const (
	prefix = "gale-scratch-"
	// maxTries bounds how often Create starts again because another process took its new directory for abandoned.
	maxTries = 5
)

// Dir is a directory that this process has locked.
type Dir struct {
	Path string
	lock *os.File
}

// Create makes a directory in parent, which it creates if needed.
func Create(parent string) (*Dir, error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	for range maxTries {
		path, err := os.MkdirTemp(parent, prefix)
		if err != nil {
			return nil, err
		}
		d, err := lock(path)
		if !errors.Is(err, filelock.ErrLocked) && !errors.Is(err, fs.ErrNotExist) {
			return d, err
		}
	}
	return nil, fmt.Errorf("another process keeps deleting new directories in %s", parent)
}

// CreateTemporary makes a directory among the machine's temporary files, after deleting the abandoned ones there.
func CreateTemporary() (*Dir, error) {
	parent := TemporaryParent()
	_ = RemoveAbandoned(parent) // The next process tries again.
	return Create(parent)
}

// lock fails at once if the directory is locked, or was deleted by the lock's last holder.
func lock(path string) (*Dir, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err = filelock.Lock(file, filelock.TryExclusive); err == nil {
		_, err = os.Lstat(path)
	}
	if err != nil {
		_ = file.Close() // Nothing was written.
		return nil, fmt.Errorf("%s cannot be locked: %w", path, err)
	}
	return &Dir{path, file}, nil
}

// Abandon leaves the directory for other processes to read, until one calls [RemoveAbandoned].
func (d *Dir) Abandon() {
	filelock.Unlock(d.lock)
	_ = d.lock.Close() // Nothing was written.
}

// Remove deletes the directory.
func (d *Dir) Remove() error {
	defer d.Abandon()
	return os.RemoveAll(d.Path)
}

// List returns the paths of the directories that any process has made in parent.
func List(parent string) (paths []string) {
	entries, _ := os.ReadDir(parent) // It need not exist.
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(parent, entry.Name()))
		}
	}
	return paths
}

// RemoveAbandoned deletes the directories in parent that no process has locked, and that this user may open.
func RemoveAbandoned(parent string) error {
	var errs []error
	for _, path := range List(parent) {
		if d, err := lock(path); err == nil {
			errs = append(errs, d.Remove())
		}
	}
	return errors.Join(errs...)
}
