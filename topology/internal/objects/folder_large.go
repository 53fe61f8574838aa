package objects

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"
)

// AbandonedAfter is the age at which an unmodified temporary file is assumed to be left over from a killed process.
const AbandonedAfter = time.Hour

// Prune removes a folder that has nothing in it but abandoned temporary files.
func (f Folder) Prune(dir string) {
	_ = f.withRoot(func(root *os.Root) error { // it may be gone, or in use
		removeAbandoned(root, dir)
		return root.Remove(dir + "/")
	})
}

func removeAbandoned(root *os.Root, dir string) {
	entries, _ := fs.ReadDir(root.FS(), dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), TemporaryPrefix) {
			continue
		}
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > AbandonedAfter {
			_ = root.Remove(path.Join(dir, entry.Name())) // the next call tries again
		}
	}
}

// PutCopy replaces an object with one that need not fit in memory.
func (f Folder) PutCopy(key string, data *io.SectionReader) error {
	return f.withTemporary(path.Dir(key), nil, func(root *os.Root, temporary string) error {
		removeAbandoned(root, path.Dir(key))
		file, err := root.OpenFile(temporary, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		if _, err = io.Copy(file, io.NewSectionReader(data, 0, data.Size())); err == nil {
			err = file.Sync()
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		if err := root.Rename(temporary, key); err != nil {
			return err
		}
		return syncFolder(root.Open(path.Dir(key)))
	})
}
