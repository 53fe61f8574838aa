package statedisk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// A checkpoint of a store is a copy of its databases' files. Tables never change and logs only grow, so each checkpoint
// uploads the new tables and what was appended to the logs. It needs no flush, and a small change uploads little.

const (
	// maxHeldBytes is how much a database holds back for a snapshot before IsBehind asks to finish that.
	maxHeldBytes = 4 << 20
	// tailBytes is the size up to which a log's last blob is uploaded again with what follows it, so that small blobs
	// do not pile up.
	tailBytes = 256 << 10
	// concurrentUploads is how many files a store uploads at a time.
	concurrentUploads = 2
)

// snapshots is a store's progress in taking snapshots.
type snapshots struct {
	// isFrozen is set from Freeze until Snapshot.
	isFrozen bool
	// taking is closed once the last snapshot has its files. It is nil when that is known.
	taking chan struct{}
	// These record writes on either side of the last Freeze, since the snapshot before it.
	changedBeforeFreeze, changedSinceFreeze bool
}

// Snapshot is the files of a store at one moment.
type Snapshot struct {
	store     *Store
	databases []*database
	// dir has a directory for each database. It is empty if nothing has changed since the last snapshot.
	dir   string
	taken chan struct{}
}

// uploadedFile is one file of a saved snapshot.
type uploadedFile struct {
	*wirepb.DatabaseFile
	blobs []*wirepb.Blob
}

// Freeze begins a snapshot, which will have the given number of keys: the writes so far, and those of SetFrozen. The
// last one must have been saved.
func (s *Store) Freeze(keys int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitSnapshot()
	for _, d := range s.databases {
		s.commit(d.current)
	}
	s.renewFilter(keys)
	s.isFrozen = true
	s.changedBeforeFreeze, s.changedSinceFreeze = s.changedSinceFreeze, false
}

// isHolding reports whether the writes since Freeze must still stay out of the databases.
func (s *Store) isHolding() bool {
	select {
	case <-s.taking:
		s.taking = nil
	default:
	}
	return s.isFrozen || s.taking != nil
}

func (s *Store) awaitSnapshot() {
	if s.taking != nil {
		<-s.taking
		s.taking = nil
	}
}

// IsBehind reports whether so many writes wait for the snapshot that the caller should call Snapshot, if it has not,
// and then AwaitSnapshot.
func (s *Store) IsBehind() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	isFull := func(d *database) bool { return d.current.Len() >= maxHeldBytes }
	return s.isHolding() && slices.ContainsFunc(s.databases, isFull)
}

// AwaitSnapshot waits until the last snapshot has its files.
func (s *Store) AwaitSnapshot() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaitSnapshot()
}

// Snapshot ends the calls of SetFrozen, and collects the files in the background.
func (s *Store) Snapshot() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.databases {
		s.commit(d.frozen)
	}
	snapshot := &Snapshot{store: s, databases: s.databases, taken: make(chan struct{})}
	if s.changedBeforeFreeze {
		snapshot.dir = s.newDir()
	}
	s.isFrozen, s.taking = false, snapshot.taken
	go func() {
		defer close(snapshot.taken)
		for i, d := range snapshot.databases {
			if snapshot.dir != "" && s.Err() == nil {
				s.fail(d.Checkpoint(snapshot.dirOf(i), pebble.WithFlushedWAL()))
			}
		}
	}()
	return snapshot
}

func (p *Snapshot) dirOf(database int) string { return filepath.Join(p.dir, fmt.Sprint(database)) }

// Save uploads what the checkpoints lack, and returns a share with the blobs and the databases, or nil if there are no
// keys. keys has their number in each of the store's key groups. If the store has failed, Save waits for the end of
// ctx, which the rollback brings.
func (p *Snapshot) Save(ctx context.Context, checkpoint uint64, keys []uint64) (*wirepb.Share, error) {
	s := p.store
	<-p.taken
	defer func() { _ = os.RemoveAll(p.dir) }() // What remains is deleted with the store.

	if slices.Max(keys) == 0 && s.Err() == nil {
		for _, d := range p.databases {
			d.uploaded = nil // No checkpoint will refer to those blobs, so they will be deleted.
		}
		s.folder.keepOnly(s.spec.Name, nil)
		return nil, nil
	}

	share := &wirepb.Share{}
	// A rollback may name this checkpoint or the one before it.
	recent := map[string]bool{}
	for i, d := range p.databases {
		addBlobNames(recent, d.uploaded)
		if p.dir != "" && s.Err() == nil {
			if err := s.upload(ctx, checkpoint, d, p.dirOf(i)); err != nil && s.Err() == nil {
				return nil, err
			}
		}
		addBlobNames(recent, d.uploaded)

		first := d.groups.First - s.spec.Groups.First
		stored := &wirepb.Database{FirstGroup: uint32(d.groups.First), Keys: keys[first : first+d.groups.count()]}
		for _, name := range slices.Sorted(maps.Keys(d.uploaded)) {
			stored.Files = append(stored.Files, d.uploaded[name].DatabaseFile)
			share.Blobs = append(share.Blobs, d.uploaded[name].blobs...)
		}
		share.Databases = append(share.Databases, stored)
	}
	if s.Err() != nil {
		<-ctx.Done()
		return nil, s.Err()
	}
	s.folder.keepOnly(s.spec.Name, recent)
	return share, nil
}

func addBlobNames(names map[string]bool, files map[string]uploadedFile) {
	for _, file := range files {
		for _, blob := range file.blobs {
			names[blob.Name] = true
		}
	}
}

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

// upload stores the files in one database's snapshot. It fails the store for a local error, and not for one of the blob
// store.
func (s *Store) upload(ctx context.Context, checkpoint uint64, d *database, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return s.check(err)
	}
	// Pebble writes its options anew at each start.
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), "OPTIONS") })

	files := make([]uploadedFile, len(entries))
	var uploads errgroup.Group
	uploads.SetLimit(concurrentUploads)
	for i, entry := range entries {
		earlier, isKnown := d.uploaded[entry.Name()]
		if isKnown && isTable(entry.Name()) {
			files[i] = earlier
			continue
		}
		uploads.Go(func() (err error) {
			files[i], err = s.uploadFile(ctx, checkpoint, filepath.Join(dir, entry.Name()), earlier.blobs)
			return err
		})
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	d.uploaded = map[string]uploadedFile{}
	for _, file := range files {
		d.uploaded[file.Name] = file
	}
	return nil
}

// uploadFile stores what a file has beyond its earlier blobs.
func (s *Store) uploadFile(
	ctx context.Context, checkpoint uint64, path string, earlier []*wirepb.Blob,
) (file uploadedFile, err error) {
	if err := ctx.Err(); err != nil {
		return file, err
	}
	name := filepath.Base(path)
	content, err := os.ReadFile(path)
	if err != nil {
		return file, s.check(err)
	}
	groups, blobs, rest, err := s.newContent(name, content, earlier)
	if err != nil {
		return file, s.check(err)
	}
	if len(rest) > 0 {
		blob, err := s.spec.Blobs.WriteBlob(ctx, checkpoint, rest)
		if err != nil {
			return file, err
		}
		blobs = append(blobs, blob)
		if isTable(name) && blob.Name != "" {
			s.folder.keep(s.spec.Name, blob.Name, path)
		}
	}
	return uploadedFile{blobs: blobs, DatabaseFile: &wirepb.DatabaseFile{
		Name:       name,
		Blobs:      uint32(len(blobs)),
		FirstGroup: uint32(groups.First),
		LastGroup:  uint32(groups.Last),
	}}, nil
}

// newContent checks a file, so that damage never reaches a checkpoint. It returns the key groups that need the file,
// those of its earlier blobs that stay, and the data that follows them.
func (s *Store) newContent(name string, data []byte, earlier []*wirepb.Blob) (
	groups Groups, blobs []*wirepb.Blob, rest []byte, err error,
) {
	if isTable(name) {
		groups, err = s.checkTable(data)
		return groups, nil, data, err
	}
	rest = data
	for i, blob := range earlier {
		size := min(int(blob.Size), len(rest))
		hasChanged := xxh3.Hash(rest[:size]) != blob.Checksum
		if hasChanged && strings.HasSuffix(name, ".log") {
			return groups, nil, nil, fmt.Errorf("%s has changed since the last checkpoint", name)
		}
		// Pebble may end its copy of the manifest with a record that the next copy lacks.
		if hasChanged || i == len(earlier)-1 && size < tailBytes && size < len(rest) {
			break
		}
		blobs, rest = append(blobs, blob), rest[size:]
	}
	// The clone is for a small blob, which stays in the manifest and would keep the whole file in memory.
	return AllGroups, blobs, bytes.Clone(rest), nil
}

// checkTable verifies a table's checksums, and returns the key groups that need it. All need a table with timers.
func (s *Store) checkTable(data []byte) (groups Groups, err error) {
	table, err := sstable.NewMemReader(data, s.options().MakeReaderOptions())
	if err != nil {
		return groups, err
	}
	defer func() { err = errors.Join(err, table.Close()) }()
	if err := table.ValidateBlockChecksums(); err != nil {
		return groups, err
	}

	entries, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return groups, err
	}
	groups = AllGroups
	if last := entries.Last(); last != nil {
		if r, notRecord := parseKey(last.K.UserKey); notRecord == nil {
			groups.Last = r.Group
			if first := entries.First(); first != nil {
				r, err = parseKey(first.K.UserKey)
				groups.First = r.Group
			}
		}
	}
	return groups, errors.Join(err, entries.Close())
}
