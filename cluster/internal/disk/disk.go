// Package disk writes files so that a kill at any moment leaves either the old content or the new.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"google.golang.org/protobuf/proto"
)

// WriteDurably replaces a file with what fill writes, and waits until that would survive a power cut.
func WriteDurably(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	err := replace(path, mode, func(f *os.File) error {
		if err := fill(f); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Write replaces a private file. A power cut may undo or empty it.
func Write(path string, data []byte) error {
	return replace(path, 0o600, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// WriteWith is WriteDurably without the wait.
func WriteWith(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	return replace(path, mode, func(f *os.File) error { return fill(f) })
}

// WriteMessage is Write for a protobuf message.
func WriteMessage(path string, m proto.Message) error {
	data, err := proto.Marshal(m)
	if err != nil {
		return err
	}
	return Write(path, data)
}

// ReadMessage reads what WriteMessage wrote.
func ReadMessage(path string, m proto.Message) error {
	f, err := OpenRegular(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return err
	}
	return proto.Unmarshal(data, m)
}

// OpenRegular opens a private file, and refuses a symbolic link or a pipe. A worker could leave one in its folders,
// to have its supervisor open a file that the worker may not.
func OpenRegular(path string, flag int) (*os.File, error) {
	f, err := os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s is not a regular file", path), err, f.Close())
	}
	return f, nil
}

func replace(path string, mode fs.FileMode, fill func(*os.File) error) error {
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	if err = errors.Join(f.Chmod(mode), fill(f), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("another process is using it")

// Lock takes the lock of a folder, which lasts until every copy of the returned file is closed.
// With wait it blocks until the lock is free.
func Lock(dir string, wait bool) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := OpenRegular(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR)
	if err != nil {
		return nil, err
	}
	how := syscall.LOCK_EX
	if !wait {
		how |= syscall.LOCK_NB
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), how)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", dir, err), f.Close())
	}
	return f, nil
}
