// Package statedisk keeps keyed state that does not fit in memory in Pebble, and copies it to and from checkpoints.
// It is for Gale's own use.
//
// A [Store] has one part of one task's state. The worker's [Folder] holds the stores' files. Nothing there is synced,
// because the checkpoints are the durable copy. docs/design/state.md explains the design.
package statedisk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/support/scratch"
)

// Each process has a directory of its own under the root, with a numbered directory for each store. Its keptName is a
// directory of hard links to the tables of recent checkpoints, under the names of their blobs.
const keptName = "kept"

// Folder is a worker's place for state on disk. It creates nothing until a store needs it.
//
// Workers of one topology may share a root. A restore then links the files that any of them has, or that an earlier
// process has left, instead of fetching them.
type Folder struct {
	// ctx ends when the worker stops.
	ctx      context.Context
	settings *config.Config

	// root is empty if the folder is temporary.
	root string

	mu sync.Mutex
	// dir is this process's directory. It is nil until a store needs it.
	dir *scratch.Dir
	// openTables is shared by the stores.
	openTables *pebble.FileCache
	closed     bool
	stores     map[*Store]bool
	opened     int
	// wanted has, for each store's name, the blobs that stay in the kept directory.
	wanted map[string]map[string]bool
	// suspect is set from when a store fails until the next commit. Local files are then checked before they are used.
	suspect bool
}

// NewFolder returns the folder under root, or a temporary one if root is empty.
func NewFolder(ctx context.Context, root string, settings *config.Config) *Folder {
	return &Folder{
		ctx:      ctx,
		settings: settings,
		root:     root,
		stores:   map[*Store]bool{},
		wanted:   map[string]map[string]bool{},
	}
}

// Context returns the context that ends when the worker stops.
func (f *Folder) Context() context.Context { return f.ctx }

// MaxCachedKeys returns the most keys that each store's table may keep in memory, or zero if only memory limits them.
func (f *Folder) MaxCachedKeys() int { return f.settings.StateCachedKeys }

// create makes and locks this process's directory. The caller holds f.mu.
func (f *Folder) create() (err error) {
	if f.closed {
		return os.ErrClosed
	}
	if f.dir != nil {
		return nil
	}
	var dir *scratch.Dir
	if f.root == "" {
		dir, err = scratch.CreateTemporary()
	} else {
		dir, err = scratch.Create(f.root)
	}
	if err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(dir.Path, keptName), 0o700); err != nil {
		return errors.Join(err, dir.Remove())
	}
	f.dir = dir
	f.openTables = pebble.NewFileCache(runtime.GOMAXPROCS(0), maxOpenTables)
	return nil
}

// register gives a store its directory, and returns how many stores are open.
func (f *Folder) register(s *Store) (open int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.create(); err != nil {
		return 0, err
	}
	s.dir = filepath.Join(f.dir.Path, strconv.Itoa(f.opened))
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return 0, err
	}
	f.opened++
	f.stores[s] = true
	return len(f.stores), nil
}

func (f *Folder) openStores() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(len(f.stores), 1)
}

func (f *Folder) unregister(s *Store) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.stores, s)
}

// keep links a store's table under its blob's name. A failure is ignored, since it only makes a restore fetch the blob.
func (f *Folder) keep(store, blob, path string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.wanted[store] == nil {
		f.wanted[store] = map[string]bool{}
	}
	f.wanted[store][blob] = true
	_ = os.Link(path, filepath.Join(f.dir.Path, keptName, blob))
}

// keepOnly lets the next Trim delete a store's other kept files.
func (f *Folder) keepOnly(store string, blobs map[string]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted[store] = blobs
}

// keptDirs lists the kept directories of all processes, and reports whether their files must be checked.
func (f *Folder) keptDirs() (dirs []string, suspect bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	processes := []string{f.dir.Path}
	if f.root != "" {
		processes = scratch.List(f.root)
	}
	for _, process := range processes {
		dirs = append(dirs, filepath.Join(process, keptName))
	}
	return dirs, f.suspect
}

func (f *Folder) markSuspect() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.suspect = true
}

// Trim deletes the files that recent checkpoints do not have, and those of processes that have ended. It is called
// after a commit, when every task of the topology has restored what it needs.
func (f *Folder) Trim() error {
	f.mu.Lock()
	f.suspect = false
	f.mu.Unlock()
	err := f.removeUnwanted()
	if f.root != "" {
		err = errors.Join(err, scratch.RemoveAbandoned(f.root))
	}
	return err
}

func (f *Folder) removeUnwanted() error {
	f.mu.Lock()
	unwanted := f.unwantedFiles()
	f.mu.Unlock()

	var errs []error
	for _, path := range unwanted {
		errs = append(errs, os.RemoveAll(path))
	}
	return errors.Join(errs...)
}

// unwantedFiles lists the kept files that no store wants. The caller holds f.mu.
func (f *Folder) unwantedFiles() (paths []string) {
	if f.dir == nil {
		return nil
	}
	files, _ := os.ReadDir(filepath.Join(f.dir.Path, keptName))
	for _, file := range files {
		isWanted := false
		for _, blobs := range f.wanted {
			isWanted = isWanted || blobs[file.Name()]
		}
		if !isWanted {
			paths = append(paths, filepath.Join(f.dir.Path, keptName, file.Name()))
		}
	}
	return paths
}

// Close closes the stores. The files of recent checkpoints stay for the next process, unless the folder is temporary.
func (f *Folder) Close() error {
	f.mu.Lock()
	stores, dir, wasClosed := f.stores, f.dir, f.closed
	f.stores, f.closed = nil, true
	f.mu.Unlock()
	if dir == nil || wasClosed {
		return nil
	}

	for s := range stores {
		s.Close()
	}
	f.openTables.Unref()
	if f.root != "" {
		dir.Abandon()
	} else if err := dir.Remove(); err != nil {
		return fmt.Errorf("the temporary files of the state cannot be deleted: %w", err)
	}
	return nil
}
