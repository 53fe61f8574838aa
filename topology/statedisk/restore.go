package statedisk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/gale-stream/gale/serialization/wirepb"
)

const (
	// maxDatabases bounds the databases of a store, since each has its own memtables. A rescale that would give it more
	// copies the records of the smallest.
	maxDatabases = 4
	// concurrentFetches is how many files a store fetches at a time.
	concurrentFetches = 4
)

// source is the part of a stored database that a store needs.
type source struct {
	// stored are the key groups that the database has, and wanted are those that the store takes.
	stored, wanted Groups
	keys           []uint64
	files          []uploadedFile
}

var (
	errBadShare = errors.New("the checkpoint is damaged: its list of files cannot be decoded")
	plainName   = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z.-]*$`)
)

// sourcesOf lists what the shares have of some key groups.
func sourcesOf(shares []*wirepb.Share, groups Groups) (sources []source, err error) {
	for _, share := range shares {
		blobs := share.Blobs
		for _, d := range share.Databases {
			stored := Groups{int(d.FirstGroup), int(d.FirstGroup) + len(d.Keys) - 1}
			from := source{stored: stored, wanted: stored.intersect(groups)}
			for _, file := range d.Files {
				if int(file.Blobs) > len(blobs) || !plainName.MatchString(file.Name) {
					return nil, errBadShare
				}
				if from.wanted.intersect(Groups{int(file.FirstGroup), int(file.LastGroup)}).count() > 0 {
					from.files = append(from.files, uploadedFile{file, blobs[:file.Blobs]})
				}
				blobs = blobs[file.Blobs:]
			}
			if from.wanted.count() > 0 {
				from.keys = d.Keys[from.wanted.First-stored.First:][:from.wanted.count()]
				sources = append(sources, from)
			}
		}
	}
	return sources, nil
}

// Open returns a store with what the shares' databases have of its key groups, and the number of keys in each of those.
// It reads no record: it links or fetches the files that it needs, and cuts off the other key groups.
func (f *Folder) Open(ctx context.Context, spec Spec, shares []*wirepb.Share) (s *Store, keys []uint64, err error) {
	sources, err := sourcesOf(shares, spec.Groups)
	if err != nil {
		return nil, nil, err
	}
	keys = make([]uint64, spec.Groups.count())
	for _, from := range sources {
		copy(keys[from.wanted.First-spec.Groups.First:], from.keys)
	}

	s, err = f.open(ctx, spec, sources)
	if err != nil && ctx.Err() == nil && !errors.Is(err, ErrStayedFull) {
		f.markSuspect() // A local file may be damaged.
		s, err = f.open(ctx, spec, sources)
	}
	return s, keys, err
}

func (f *Folder) open(ctx context.Context, spec Spec, sources []source) (*Store, error) {
	s, err := f.newStore(spec)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	err = s.restore(ctx, sources)
	s.mu.Unlock()
	s.isOpen.Store(err == nil)
	if err = cmp.Or(err, s.Err()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) restore(ctx context.Context, sources []source) error {
	s.changedSinceFreeze = true
	if len(sources) == 0 {
		d, err := s.openDatabase(s.newDir(), s.spec.Groups, false)
		if err == nil {
			s.databases = append(s.databases, d)
		}
		return err
	}

	slices.SortFunc(sources, func(a, b source) int { return b.wanted.count() - a.wanted.count() })
	adopted := min(len(sources), maxDatabases)
	for _, from := range sources[:adopted] {
		d, err := s.adopt(ctx, from, s.newDir())
		if err != nil {
			return err
		}
		s.databases = append(s.databases, d)
	}

	// The databases widen to cover the key groups between them.
	slices.SortFunc(s.databases, func(a, b *database) int { return a.groups.First - b.groups.First })
	last := s.spec.Groups.Last
	for _, d := range slices.Backward(s.databases) {
		d.groups.Last, last = last, d.groups.First-1
	}
	s.databases[0].groups.First = s.spec.Groups.First

	for _, from := range sources[adopted:] {
		if err := s.copyFrom(ctx, from); err != nil {
			return err
		}
	}
	return nil
}

// adopt opens a stored database with only its wanted key groups.
func (s *Store) adopt(ctx context.Context, from source, dir string) (*database, error) {
	if err := s.fetchFiles(ctx, from.files, dir); err != nil {
		return nil, err
	}
	if from.wanted != from.stored {
		if err := s.excise(ctx, dir, from.wanted); err != nil {
			return nil, err
		}
	}
	d, err := s.openDatabase(dir, from.wanted, true)
	if err != nil {
		return nil, err
	}
	d.uploaded = map[string]uploadedFile{}
	for _, file := range from.files {
		if isTable(file.Name) {
			d.uploaded[file.Name] = file
		}
	}
	return d, nil
}

// excise drops the other key groups from a database. The tables that have only those were not fetched, so nothing may
// read them meanwhile.
func (s *Store) excise(ctx context.Context, dir string, wanted Groups) error {
	options := s.options()
	options.ErrorIfNotExists = true
	options.DisableConsistencyCheck = true
	options.DisableTableStats = true
	options.DisableAutomaticCompactions = true
	db, err := pebble.Open(dir, options)
	if err != nil {
		return err
	}
	for _, other := range []Groups{{0, wanted.First - 1}, {wanted.Last + 1, AllGroups.Last}} {
		if other.count() > 0 && err == nil {
			span := pebble.KeyRange{Start: appendKey(nil, other.First, nil), End: appendKey(nil, other.Last+1, nil)}
			err = db.Excise(ctx, span)
		}
	}
	return errors.Join(err, db.Close())
}

// copyFrom adds a stored database's wanted records, and their timers, to the store's databases.
func (s *Store) copyFrom(ctx context.Context, from source) error {
	dir := s.newDir()
	d, err := s.adopt(ctx, from, dir)
	if err != nil {
		return err
	}
	s.visit(d, nil, []byte{timerPrefix}, func(key, value []byte) bool {
		r, err := parseRecord(key, value)
		if s.check(err) == nil {
			s.writeLocked(&r, Never, false, false)
		}
		return ctx.Err() == nil
	})
	return errors.Join(ctx.Err(), d.close(), os.RemoveAll(dir))
}

// Prefetch copies to the folder the tables that Open would need for the same arguments, and that no process there has.
// It deletes those that an earlier call has fetched for an older checkpoint.
func (f *Folder) Prefetch(ctx context.Context, spec Spec, shares []*wirepb.Share) error {
	sources, err := sourcesOf(shares, spec.Groups)
	if err != nil || len(sources) == 0 {
		return err
	}
	s, err := f.newStore(spec)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, s.cancel)() // This ends a wait for room on the disk.
	needed := map[string]bool{}
	for _, from := range sources {
		tables := slices.DeleteFunc(from.files, func(file uploadedFile) bool { return !isTable(file.Name) })
		for _, table := range tables {
			for _, blob := range table.blobs {
				needed[blob.Name] = true
			}
		}
		err = cmp.Or(err, s.fetchFiles(ctx, tables, s.newDir()))
	}
	if ctx.Err() != nil { // The task may have opened its store by now.
		return ctx.Err()
	}
	f.keepOnly(spec.Name, needed)
	return cmp.Or(err, f.removeUnwanted())
}

// fetchFiles puts files into a new directory.
func (s *Store) fetchFiles(ctx context.Context, files []uploadedFile, dir string) error {
	if err := s.files.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	keptDirs, suspect := s.folder.keptDirs()
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(concurrentFetches)
	for _, file := range files {
		fetches.Go(func() error {
			path := filepath.Join(dir, file.Name)
			mayBeKept := isTable(file.Name) && len(file.blobs) == 1 && plainName.MatchString(file.blobs[0].Name)
			if !mayBeKept || !linkKept(keptDirs, file.blobs[0], path, suspect) {
				if err := s.download(ctx, file.blobs, path); err != nil {
					return err
				}
			}
			if mayBeKept {
				s.folder.keep(s.spec.Name, file.blobs[0].Name, path)
			}
			return nil
		})
	}
	return fetches.Wait()
}

// linkKept links a local copy of a blob to path, and reports whether it found one. It deletes damaged copies. Unless
// they are suspect it checks only their size, because Pebble checks each block that it reads.
func linkKept(keptDirs []string, blob *wirepb.Blob, path string, suspect bool) bool {
	for _, dir := range keptDirs {
		kept := filepath.Join(dir, blob.Name)
		info, err := os.Stat(kept)
		if err != nil {
			continue
		}
		isIntact := uint64(info.Size()) == blob.Size
		if isIntact && suspect {
			data, err := os.ReadFile(kept)
			isIntact = err == nil && xxh3.Hash(data) == blob.Checksum
		}
		if !isIntact {
			_ = os.Remove(kept) // If it stays, it is found to be damaged again.
		} else if os.Link(kept, path) == nil {
			return true
		}
	}
	return false
}

func (s *Store) download(ctx context.Context, blobs []*wirepb.Blob, path string) (err error) {
	file, err := s.files.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	for _, blob := range blobs {
		data, err := s.spec.Blobs.ReadBlob(ctx, blob)
		if err != nil {
			return err
		}
		if _, err := file.Write(data); err != nil {
			return fmt.Errorf("%s cannot be written: %w", path, err)
		}
	}
	return s.Err()
}

// Each calls visit for every record that one share's databases have of the spec's key groups.
func (f *Folder) Each(ctx context.Context, spec Spec, share *wirepb.Share, visit func(Record) error) error {
	spec.OnFailure = func(error) {} // Scan returns the error.
	s, _, err := f.Open(ctx, spec, []*wirepb.Share{share})
	if err != nil {
		return err
	}
	defer s.Close()
	defer f.keepOnly(spec.Name, nil) // If the records go to memory, no later snapshot will release these files.
	var position []byte
	for {
		records, next, err := s.Scan(position)
		for i := 0; i < len(records) && err == nil; i++ {
			err = visit(records[i])
		}
		if err = cmp.Or(err, ctx.Err()); err != nil || next == nil {
			return err
		}
		position = next
	}
}
