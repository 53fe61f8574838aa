package statedisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// batchBytes is the size at which a batch of writes is committed.
const batchBytes = 64 << 10

// Spec describes a store to its folder.
type Spec struct {
	// Name is the same for each store that one part of one task has in turn.
	Name   string
	Groups Groups
	Blobs  driver.Blobs
	// OnDiskFull is called again and again while a write waits for room. OnFailure is called once, with the first
	// error. Any goroutine may call them.
	OnDiskFull, OnFailure func(error)
}

// SpecOf returns the name and the key groups of the store that has one task's share of a part.
func SpecOf(part *wirepb.Part, task, tasks int) Spec {
	spec := Spec{Name: fmt.Sprint(part.Component, " ", part.Name, " ", task)}
	if !part.Global {
		spec.Groups = GroupsOf(task, tasks)
	}
	return spec
}

// Store has the records of a range of key groups. One goroutine uses it, but any may close it.
//
// After its first error it is failed: writes do nothing, and reads return that error. A read therefore never mistakes
// an error for a missing key.
type Store struct {
	folder *Folder
	spec   Spec
	// ctx ends when the store is closed or the worker stops.
	ctx           context.Context
	cancel        context.CancelFunc
	dir           string
	files         fileSystem
	memtableBytes uint64
	failure       atomic.Pointer[error]
	// isOpen is set once Open has returned. Errors before that are its result.
	isOpen atomic.Bool

	// mu only keeps Close away from the other methods.
	mu sync.Mutex
	// databases cover spec.Groups, in order. There are several only after a rescale.
	databases []*database
	// created counts the directories that have been made in dir.
	created int
	snapshots
	filtering
	timers timerCursor
	// key, value and found are scratch buffers.
	key, value, found []byte
}

// database is one Pebble database of a store.
type database struct {
	*pebble.DB
	groups Groups
	// current has the latest writes. It is indexed, so reads see them before it is committed.
	current *pebble.Batch
	// frozen has the writes that belong to the snapshot that is being prepared.
	frozen *pebble.Batch
	// uploaded has the blobs of each file of the last saved snapshot. Only Save uses it once the store is open.
	uploaded map[string]uploadedFile
}

// newStore returns a store with a directory and no databases.
func (f *Folder) newStore(spec Spec) (*Store, error) {
	s := &Store{folder: f, spec: spec}
	s.ctx, s.cancel = context.WithCancel(f.ctx)
	s.files = fileSystem{vfs.Default, s}
	s.timers.rewind()
	err := s.whileFull(func() error {
		stores, err := f.register(s)
		s.memtableBytes = memtableBytes(stores)
		return err
	})
	if err != nil {
		s.cancel()
		return nil, fmt.Errorf("no folder can be made for the state on disk: %w", err)
	}
	return s, nil
}

// newDir returns the path of a directory of the store that does not exist yet.
func (s *Store) newDir() string {
	s.created++
	return filepath.Join(s.dir, strconv.Itoa(s.created))
}

func (s *Store) openDatabase(dir string, groups Groups, mustExist bool) (*database, error) {
	options := s.options()
	options.ErrorIfNotExists = mustExist
	scheduler := newCompactions()
	options.Experimental.CompactionScheduler = scheduler
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, err
	}
	scheduler.start(s.ctx)
	return &database{DB: db, groups: groups, current: db.NewIndexedBatch(), frozen: db.NewBatch()}, nil
}

func (d *database) close() error { return errors.Join(d.current.Close(), d.frozen.Close(), d.Close()) }

// Err returns the store's first error, or nil.
func (s *Store) Err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// fail records an error, unless it is nil or not the first.
func (s *Store) fail(cause error) {
	if cause == nil {
		return
	}
	err := fmt.Errorf("the state on disk in %s has failed: %w", s.dir, cause)
	if s.failure.CompareAndSwap(nil, &err) && s.ctx.Err() == nil {
		s.folder.markSuspect()
		if s.isOpen.Load() {
			s.spec.OnFailure(err)
		}
	}
}

// check records an error, and returns the store's first one.
func (s *Store) check(err error) error {
	s.fail(err)
	return s.Err()
}

// databaseOf returns the database that has a key group, or nil if the store has failed or does not have the group.
func (s *Store) databaseOf(group int) *database {
	if s.Err() == nil {
		for _, d := range s.databases {
			if d.groups.has(group) {
				return d
			}
		}
	}
	return nil
}

// commit applies a batch to its database, and empties it.
func (s *Store) commit(batch *pebble.Batch) {
	if !batch.Empty() && s.Err() == nil {
		s.fail(batch.Commit(pebble.NoSync))
		batch.Reset()
	}
}

// Get returns a key's record, which is valid until the next Get.
func (s *Store) Get(group int, key []byte) (r Record, found bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.databaseOf(group)
	if d == nil {
		return r, false, s.Err()
	}
	s.key = appendKey(s.key[:0], group, key)
	if s.rulesOut(s.key) {
		s.countLookup(false)
		return r, false, nil
	}
	s.commit(d.frozen)
	value, closer, err := d.current.Get(s.key)
	s.countLookup(err == nil)
	if errors.Is(err, pebble.ErrNotFound) {
		return r, false, s.Err()
	}
	if err != nil {
		return r, false, s.check(err)
	}
	s.found = append(s.found[:0], value...)
	r, err = parseRecord(s.key, s.found)
	r.Key = key
	return r, true, s.check(errors.Join(err, closer.Close()))
}

// Set stores a record. storedDue is the due time of the record that it replaces, or Never.
func (s *Store) Set(r *Record, storedDue int64) { s.write(r, storedDue, false, false) }

// SetFrozen is Set for a record as it was at the last Freeze. It must precede that key's other writes since then.
func (s *Store) SetFrozen(r *Record, storedDue int64) { s.write(r, storedDue, true, false) }

// Delete removes a key's record, whose due time is storedDue.
func (s *Store) Delete(group int, key []byte, storedDue int64) {
	s.write(&Record{Group: group, Key: key, Due: Never}, storedDue, false, true)
}

func (s *Store) write(r *Record, storedDue int64, isFrozen, isDeletion bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeLocked(r, storedDue, isFrozen, isDeletion)
}

func (s *Store) writeLocked(r *Record, storedDue int64, isFrozen, isDeletion bool) {
	d := s.databaseOf(r.Group)
	if d == nil {
		return
	}
	batch := d.current
	if isFrozen {
		batch = d.frozen
	}

	s.key = appendKey(s.key[:0], r.Group, r.Key)
	if isDeletion {
		s.fail(batch.Delete(s.key, nil))
	} else {
		s.value = appendValue(s.value[:0], r)
		s.fail(batch.Set(s.key, s.value, nil))
		s.addToFilters(s.key)
	}
	if storedDue != r.Due && storedDue != Never {
		s.key = appendTimerKey(s.key[:0], &Record{Group: r.Group, Key: r.Key, Due: storedDue})
		s.fail(batch.Delete(s.key, nil))
	}
	if storedDue != r.Due && r.Due != Never {
		s.key = appendTimerKey(s.key[:0], r)
		s.fail(batch.Set(s.key, nil, nil))
	}
	s.afterWrite(batch, isFrozen)
}

// afterWrite commits a batch that is full, unless its writes must stay out of the snapshot that is being prepared.
func (s *Store) afterWrite(batch *pebble.Batch, isFrozen bool) {
	if isFrozen {
		s.changedBeforeFreeze = true
	} else {
		s.changedSinceFreeze = true
	}
	if batch.Len() >= batchBytes && (isFrozen || !s.isHolding()) {
		s.commit(batch)
	}
}

// A call of Scan returns up to scanRecords records, and stops early once they have scanBytes.
const (
	scanRecords = 256
	scanBytes   = 1 << 20
)

// Scan returns some records from a position on, and the position after them. The position of the beginning and of the
// end is nil. The store may change between calls.
func (s *Store) Scan(from []byte) (records []Record, next []byte, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := 0
	for _, d := range s.databases {
		s.visit(d, from, []byte{timerPrefix}, func(key, value []byte) bool {
			if len(records) == scanRecords || size >= scanBytes {
				next = bytes.Clone(key)
				return false
			}
			both := append(append(make([]byte, 0, len(key)+len(value)), key...), value...)
			r, err := parseRecord(both[:len(key)], both[len(key):])
			records = append(records, r)
			size += len(both)
			return s.check(err) == nil
		})
		if next != nil {
			break
		}
	}
	return records, next, s.Err()
}

// visit calls a function for a database's entries within bounds, until it returns false.
func (s *Store) visit(d *database, lower, upper []byte, each func(key, value []byte) bool) {
	if s.Err() != nil {
		return
	}
	s.commit(d.frozen)
	entries, err := d.current.NewIter(&pebble.IterOptions{LowerBound: lower, UpperBound: upper})
	if err != nil {
		s.fail(err)
		return
	}
	for more := entries.First(); more; more = entries.Next() {
		value, err := entries.ValueAndErr()
		if s.check(err) != nil || !each(entries.Key(), value) {
			break
		}
	}
	s.fail(entries.Close())
}

// Close closes the store and deletes its files, except for the folder's links to those of recent checkpoints.
func (s *Store) Close() {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitSnapshot()
	if s.built != nil {
		<-s.built
	}
	s.fail(os.ErrClosed)
	for _, d := range s.databases {
		_ = d.close() // Nothing in it is needed any more.
	}
	s.databases = nil
	_ = os.RemoveAll(s.dir) // What remains is deleted with the process's directory.
	s.folder.unregister(s)
}

// IsOnDisk reports whether a share of keyed state has databases instead of records.
func IsOnDisk(share *wirepb.Share) bool { return len(share.GetDatabases()) > 0 }
