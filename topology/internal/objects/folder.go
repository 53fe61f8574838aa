package objects

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
)

// TemporaryPrefix begins with a dot because Hive, Spark and the shell skip such names.
const TemporaryPrefix = ".gale-tmp-"

// Folder is a store at an absolute path. It is opened anew for each call, so it may be moved or mounted again.
type Folder string

// Close does nothing.
func (Folder) Close() {}

// withRoot runs an operation on an os.Root, so that no key or symbolic link can escape the folder.
func (f Folder) withRoot(operation func(*os.Root) error) error {
	root, err := os.OpenRoot(string(f))
	if err == nil {
		err = operation(root)
		_ = root.Close() // nothing is written through it
	}
	return classifyFileError(err)
}

func classifyFileError(err error) error {
	permanent := []error{
		fs.ErrPermission, syscall.ENOTDIR, syscall.EISDIR, syscall.EROFS, syscall.ENAMETOOLONG, errors.ErrUnsupported,
	}
	for _, cause := range permanent {
		if errors.Is(err, cause) {
			return PermanentError{err}
		}
	}
	return err
}

// createFolder creates a folder and its parents, and syncs the entries that it adds.
func createFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return &fs.PathError{Op: "open", Path: dir, Err: syscall.ENOTDIR}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := createFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(os.Open(filepath.Dir(dir)))
}

// syncFolder takes the results of opening a folder, and syncs and closes it.
func syncFolder(dir *os.File, err error) error {
	if err != nil {
		return err
	}
	defer dir.Close()
	err = dir.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some file systems cannot sync a folder
	}
	return err
}

// syncParents syncs every folder above dir, up to the root.
func syncParents(root *os.Root, dir string) error {
	for dir != "." {
		dir = path.Dir(dir)
		if err := syncFolder(root.Open(dir)); err != nil {
			return err
		}
	}
	return nil
}

// withTemporary writes and syncs a temporary file in dir, passes its name to use, and then removes that name. By then
// dir and the folders above it are durable, so use only has to sync dir.
func (f Folder) withTemporary(dir string, data []byte, use func(root *os.Root, name string) error) error {
	if err := createFolder(string(f)); err != nil {
		return classifyFileError(err)
	}
	return f.withRoot(func(root *os.Root) error {
		if err := root.MkdirAll(dir, 0o777); err != nil {
			return err
		}
		name := path.Join(dir, TemporaryPrefix+rand.Text())
		file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		defer func() { _ = root.Remove(name) }() // it fails if the file has been renamed

		// Every level is synced, since another writer may have created it and not yet synced it. That can overlap with
		// the write, because none can be removed while it has the file.
		parentsSynced := make(chan error, 1)
		go func() { parentsSynced <- syncParents(root, dir) }()
		if _, err = file.Write(data); err == nil {
			err = file.Sync()
		}
		if err := errors.Join(err, file.Close(), <-parentsSynced); err != nil {
			return err
		}
		return use(root, name)
	})
}

// Check creates the folder, and verifies that it is writable.
func (f Folder) Check(context.Context) error {
	return f.withTemporary(".", nil, func(*os.Root, string) error { return nil })
}

// Put implements [Store].
func (f Folder) Put(_ context.Context, key string, data []byte, replace bool) error {
	return f.withTemporary(path.Dir(key), data, func(root *os.Root, temporary string) error {
		var outcome error
		if replace {
			outcome = root.Rename(temporary, key)
		} else {
			outcome = root.Link(temporary, key)
			if errors.Is(outcome, fs.ErrExist) {
				outcome = ErrExists
			}
		}
		// The folder is synced whatever the outcome, since another writer may have added the key and not yet synced it.
		if err := syncFolder(root.Open(path.Dir(key))); err != nil {
			return err
		}
		return outcome
	})
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

// Get implements [Store].
func (f Folder) Get(_ context.Context, key string) (data []byte, err error) {
	err = f.withRoot(func(root *os.Root) (err error) {
		data, err = root.ReadFile(key)
		return err
	})
	if isAbsent(err) {
		return nil, ErrNotFound
	}
	return data, err
}

// Delete leaves empty folders, in which another writer may be about to put a file.
func (f Folder) Delete(_ context.Context, key string) error {
	err := f.withRoot(func(root *os.Root) error {
		if info, err := root.Lstat(key); err != nil || info.IsDir() {
			return err
		}
		if err := root.Remove(key); err != nil {
			return err
		}
		return syncFolder(root.Open(path.Dir(key)))
	})
	if isAbsent(err) {
		return nil
	}
	return err
}

// List implements [Store].
func (f Folder) List(ctx context.Context, prefix string) ([]Object, error) {
	return f.ListWithLinks(ctx, prefix, func(string) {})
}

// ListWithLinks is [Folder.List], and also calls onLink with the key of each symbolic link, which is not an object.
func (f Folder) ListWithLinks(ctx context.Context, prefix string, onLink func(string)) (objects []Object, err error) {
	start := path.Dir(prefix)
	visit := func(key string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && key != start && !strings.HasPrefix(key+"/", prefix) {
			return fs.SkipDir
		}
		if err == nil && entry.Type() == fs.ModeSymlink && strings.HasPrefix(key, prefix) {
			onLink(key)
		}
		if err == nil && entry.Type().IsRegular() && strings.HasPrefix(key, prefix) {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				objects = append(objects, Object{Key: key, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if err == nil || isAbsent(err) { // an entry may be deleted during the walk
			return ctx.Err()
		}
		return err
	}
	err = f.withRoot(func(root *os.Root) error { return fs.WalkDir(root.FS(), start, visit) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return objects, err
}
