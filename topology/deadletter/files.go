package deadletter

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// lockFolder is what is locked, and has the receipts.
const lockFolder = ".lock"

const (
	shared       = syscall.LOCK_SH
	exclusive    = syscall.LOCK_EX
	exclusiveNow = syscall.LOCK_EX | syscall.LOCK_NB
)

// openLocked returns nil and no error if the lock is taken and how says not to wait.
func openLocked(path string, how int) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(f.Fd()), how)
	}
	switch {
	case errors.Is(err, syscall.EWOULDBLOCK):
		return nil, f.Close()
	case err != nil:
		return nil, errors.Join(&os.PathError{Op: "lock", Path: path, Err: err}, f.Close())
	}
	return f, nil
}

// change runs apply while no other process changes the store, and makes the folder's entries durable.
func (s Store) change(apply func() error) error {
	lockDir := filepath.Join(s.dir, lockFolder)
	if err := os.MkdirAll(lockDir, 0o700); err != nil {
		return err
	}
	lock, err := openLocked(lockDir, exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := s.finishInterrupted(); err != nil {
		return err
	}
	if err := apply(); err != nil {
		return err
	}
	return syncFolder(s.dir)
}

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// replaceFile leaves the old content or the new, whenever it is killed. It needs the store's lock.
func replaceFile(path string, data []byte) error {
	f, err := os.OpenFile(filepath.Join(filepath.Dir(path), ".new"), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
