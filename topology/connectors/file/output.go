package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/filesource"
	"github.com/gale-stream/gale/topology/internal/pagecache"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/support/filelock"
)

// lockRetryDelay is the pause between attempts to take a lock, since a blocking flock could not be cancelled.
const lockRetryDelay = 500 * time.Microsecond

var errNoReader = errors.New("nothing reads from the pipe")

// pipeState is shared by the tasks of a process if the path is a pipe or a device, which cannot be locked or read back.
type pipeState struct {
	sync.Mutex
	table *csvTable
}

// output is the file that is currently at a path. It is opened again after a rotation.
type output struct {
	path string
	// appendOnly forbids truncation, which could remove another writer's bytes too.
	appendOnly bool
	file       *os.File
	inode      uint64
	regular    bool
	// size is the file's size while it is locked.
	size int64
	// validSize is the size up to which the file is known to have whole records, and table is their CSV header.
	validSize int64
	table     *csvTable
}

// acquire opens the file if need be, and locks it.
func (o *output) acquire(ctx context.Context) error {
	for ctx.Err() == nil {
		if o.file == nil {
			if err := o.open(); err != nil {
				return err
			}
		}
		if !o.regular {
			return nil
		}
		locked, err := tryLock(o.file)
		if err != nil {
			return err
		}
		if !locked {
			time.Sleep(lockRetryDelay)
			continue
		}
		if info, current := o.current(); current {
			o.size = info.Size()
			o.inode = filesource.Inode(info)
			if o.size < o.validSize { // it was truncated
				o.validSize, o.table = 0, nil
			}
			return nil
		}
		o.close()
	}
	return ctx.Err()
}

func tryLock(file *os.File) (locked bool, _ error) {
	err := filelock.Lock(file, filelock.TryExclusive)
	if err != nil && !errors.Is(err, filelock.ErrLocked) {
		return false, fmt.Errorf("%s cannot be locked: %w", file.Name(), err)
	}
	return err == nil, nil
}

// current reports whether the open file is still the one at the path.
func (o *output) current() (fs.FileInfo, bool) {
	opened, err := o.file.Stat()
	named, namedErr := os.Stat(o.path)
	return opened, err == nil && namedErr == nil && os.SameFile(opened, named)
}

func (o *output) release() {
	if o.regular {
		filelock.Unlock(o.file)
	}
}

func (o *output) open() (err error) {
	*o = output{path: o.path, appendOnly: o.appendOnly}
	switch info, statErr := os.Stat(o.path); {
	case standardStream(o.path) != nil:
		o.file, err = records.Duplicate(standardStream(o.path))
	case statErr == nil && info.IsDir():
		return topology.Permanent(fmt.Errorf("%s is a folder; path must name a file", o.path))
	case statErr == nil && !info.Mode().IsRegular():
		o.file, err = os.OpenFile(o.path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if errors.Is(err, syscall.ENXIO) {
			return fmt.Errorf("%s: %w", o.path, errNoReader)
		}
	default:
		o.file, err = openDurably(o.path)
		o.regular = err == nil
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return topology.Permanent(err)
	}
	return err
}

func standardStream(path string) *os.File {
	switch path {
	case "/dev/stdout", "/dev/fd/1":
		return os.Stdout
	case "/dev/stderr", "/dev/fd/2":
		return os.Stderr
	}
	return nil
}

// openDurably opens or creates a file for appending. An empty file may be new, so its folder is synced.
func openDurably(path string) (*os.File, error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Size() == 0 {
		err = syncFolder(filepath.Dir(path))
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// makeFolder creates a folder and its parents, and syncs the entries that it adds.
func makeFolder(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || path == filepath.Dir(path) {
		return err
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(filepath.Dir(path))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = folder.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil // some file systems cannot sync a folder
	}
	return err
}

// append writes and syncs all of data. After an error it truncates the file to its old size, unless it is append-only.
func (o *output) append(ctx context.Context, data []byte) error {
	if !o.regular {
		defer records.InterruptOnEnd(ctx, o.file)()
		_, err := o.file.Write(data)
		return topology.Permanent(err) // a partial write to a pipe cannot be undone, so it must not be retried
	}
	if len(data) > 0 {
		if err := writeDurably(o.file, data); err != nil {
			if o.appendOnly {
				return err
			}
			// If the truncation fails too, the next write finds a torn line and repairs it.
			return errors.Join(err, o.file.Truncate(o.size))
		}
		if o.isDeleted() {
			return fmt.Errorf("%s was deleted during a write", o.path)
		}
		pagecache.Release(o.file, o.size, len(data))
	}
	o.size += int64(len(data))
	o.validSize = o.size
	return nil
}

func (o *output) isDeleted() bool {
	info, current := o.current()
	return !current && info != nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}

func writeDurably(f *os.File, data []byte) error {
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}

func (o *output) close() error {
	file := o.file
	o.file, o.regular = nil, false
	if file == nil {
		return nil
	}
	return file.Close()
}
