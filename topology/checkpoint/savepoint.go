package checkpoint

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/objects"
)

const (
	// Latest is the name of the latest checkpoint, for use in place of a number or a savepoint's name.
	Latest = "latest"
	// A savepoint is savepoints/NAME/manifest and its own copies of the blobs.
	savepointPrefix = "savepoints/"
	// restoreLead is added to the checkpoint number in the names of restored blobs. Otherwise a running coordinator
	// would take them for unreferenced blobs of its own and delete them.
	restoreLead = 100_000
)

// ErrAbsent means that a checkpoint or savepoint does not exist, or has been deleted.
var ErrAbsent = errors.New("there is no such checkpoint or savepoint")

var savepointName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,99}$`)

// savepointKeys returns the key of a savepoint's manifest and the prefix of its blobs.
func savepointKeys(name string) (manifest, blobs string, err error) {
	if !savepointName.MatchString(name) || name == Latest {
		err = fmt.Errorf("%q cannot name a savepoint: use up to 100 letters, digits and _.-, "+
			"a letter first, and not %q", name, Latest)
	}
	return savepointPrefix + name + "/manifest", savepointPrefix + name + "/" + blobPrefix, err
}

// Point is a checkpoint or a savepoint.
type Point struct {
	*wirepb.Manifest
	store *Store
	// key is that of the manifest, and blobPrefix begins the keys of its blobs.
	key, blobPrefix string
}

// Point finds [Latest], a checkpoint by its number or a savepoint by its name.
func (s *Store) Point(ctx context.Context, name string) (p *Point, err error) {
	p = &Point{store: s, blobPrefix: blobPrefix}
	number, parseErr := strconv.ParseUint(name, 10, 64)
	switch {
	case parseErr == nil:
		p.Manifest, err = s.readCheckpoint(ctx, number)
	case name == Latest:
		p.Manifest, err = s.latest(ctx)
	default:
		p.key, p.blobPrefix, err = savepointKeys(name)
		if err == nil {
			p.Manifest, err = s.readManifest(ctx, p.key)
		}
	}

	if errors.Is(err, objects.ErrNotFound) || err == nil && p.Manifest == nil {
		err = fmt.Errorf("%w in %s: %s", ErrAbsent, s, name)
	}
	if err != nil {
		return nil, err
	}
	p.key = cmp.Or(p.key, manifestKey(p.Number))
	return p, nil
}

// ReadBlob returns a blob's records. It returns [ErrAbsent] and not [ErrDamaged] if the whole point has been deleted
// meanwhile.
func (p *Point) ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error) {
	data, err := p.store.readBlob(ctx, p.blobPrefix, b)
	if errors.Is(err, ErrDamaged) {
		if _, err := p.store.get(ctx, p.key); errors.Is(err, objects.ErrNotFound) {
			return nil, fmt.Errorf("%w in %s: %s was removed while it was being read", ErrAbsent, p.store, p.key)
		}
	}
	return data, err
}

// WriteBlob fails, since a point never changes. It lets a point stand in for a store that is only read.
func (p *Point) WriteBlob(context.Context, uint64, []byte) (*wirepb.Blob, error) {
	return nil, fmt.Errorf("%s cannot be changed", p.store.path(p.key))
}

// Blobs lists the blobs of all parts.
func (p *Point) Blobs() []*wirepb.Blob { return blobsOf(p.Manifest) }

func blobsOf(m *wirepb.Manifest) (all []*wirepb.Blob) {
	for _, part := range m.Parts {
		for _, share := range part.Shares {
			all = append(all, share.Blobs...)
		}
	}
	return all
}

// Savepoints lists the savepoints' names, including those that were never completed.
func (s *Store) Savepoints(ctx context.Context) (names []string, err error) {
	found, err := s.list(ctx, savepointPrefix)
	for _, o := range found {
		name, _, ok := strings.Cut(strings.TrimPrefix(o.Key, savepointPrefix), "/")
		if ok && savepointName.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// CreateSavepoint copies a point to a new savepoint and returns its manifest. A savepoint stays until it is deleted.
func (s *Store) CreateSavepoint(ctx context.Context, name, from string) (*wirepb.Manifest, error) {
	key, blobs, err := savepointKeys(name)
	if err != nil {
		return nil, err
	}
	errTaken := fmt.Errorf("%s already has a savepoint %s; remove it, or choose another name", s, name)
	if _, err := s.get(ctx, key); !errors.Is(err, objects.ErrNotFound) {
		return nil, cmp.Or(err, errTaken)
	}

	c := copier{to: s, prefix: blobs}
	m, err := c.copy(ctx, s, from)
	if err != nil {
		return nil, err
	}
	data, err := encodeManifest(m)
	if err == nil {
		err = s.put(ctx, key, data, false)
	}
	if errors.Is(err, objects.ErrExists) {
		c.deleteExcept(ctx, nil)
		return nil, errTaken
	}
	return m, err
}

// DeleteSavepoint deletes the manifest first, so that an interrupted deletion leaves nothing that looks complete.
func (s *Store) DeleteSavepoint(ctx context.Context, name string) error {
	key, _, err := savepointKeys(name)
	if err != nil {
		return err
	}
	found, err := s.list(ctx, savepointPrefix+name+"/")
	if err != nil || len(found) == 0 {
		return cmp.Or(err, fmt.Errorf("%w in %s: %s", ErrAbsent, s, name))
	}
	err = s.delete(ctx, key)
	for i := 0; i < len(found) && err == nil; i++ {
		err = s.delete(ctx, found[i].Key)
	}
	return err
}

// Restore copies a point of source, which may be this store, to a new latest checkpoint, and returns its manifest. That
// fences the store's current writer. It refuses a folder that a local run has locked. If topology is not empty, it
// replaces the topology name in the point.
func (s *Store) Restore(ctx context.Context, source *Store, from, topology string) (*wirepb.Manifest, error) {
	point, err := source.Point(ctx, from)
	if err != nil {
		return nil, err
	}
	unlock, err := s.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()

	topology = cmp.Or(topology, point.Topology)
	next, err := s.nextManifest(ctx, topology)
	if err != nil {
		return nil, err
	}
	c := copier{to: s, prefix: blobPrefix, number: next.Number + restoreLead}
	m, err := c.copy(ctx, source, from)
	if err != nil {
		return nil, err
	}

	for range maxAttempts {
		next, err = s.nextManifest(ctx, topology)
		if err != nil || next.Number > c.number {
			break
		}
		next.Parts, next.Finished = m.Parts, m.Finished
		if err := s.create(ctx, next); !errors.Is(err, objects.ErrExists) {
			return next, cmp.Or(err, s.checkFollows(ctx, next.Number))
		}
	}
	c.deleteExcept(ctx, nil)
	return nil, cmp.Or(err,
		fmt.Errorf("%s was not restored, because a running topology keeps ahead; deactivate it and try again", s))
}

// nextManifest returns an empty manifest to follow the latest. It takes the state id and the holder from the newest
// manifest that can be read. If there is none, the store gets a new state id.
func (s *Store) nextManifest(ctx context.Context, topology string) (*wirepb.Manifest, error) {
	numbers, err := s.Numbers(ctx)
	next := &wirepb.Manifest{
		Version:  version,
		Number:   1,
		StateId:  strings.ToLower(rand.Text()[:16]),
		Topology: topology,
		Time:     time.Now().UnixMilli(),
	}
	for _, n := range slices.Backward(numbers) {
		next.Number = max(next.Number, n+1)
		last, err := s.readCheckpoint(ctx, n)
		switch {
		case errors.Is(err, ErrDamaged), errors.Is(err, objects.ErrNotFound):
			// Try the one before.
		case err != nil:
			return nil, err
		case last.Topology != topology:
			return nil, fmt.Errorf("%s has the state of topology %q, not %q", s, last.Topology, topology)
		default:
			next.StateId, next.Holder, next.SupersededRuns = last.StateId, last.Holder, last.SupersededRuns
			return next, nil
		}
	}
	return next, err
}

// checkFollows fails if a restored manifest's number was free only because a running coordinator had already used it
// and deleted it. In that case the manifest before it is gone too, and later ones exist.
func (s *Store) checkFollows(ctx context.Context, number uint64) error {
	numbers, err := s.Numbers(ctx)
	if err != nil {
		return err
	}
	hasPredecessor := slices.Contains(numbers, number-1)
	isAlone := slices.Equal(numbers, []uint64{number})
	beginsLog := number == 1 && slices.Contains(numbers, 2)
	if hasPredecessor || isAlone || beginsLog {
		return nil
	}
	return fmt.Errorf("%s may not have been restored, because a running topology went ahead; "+
		"deactivate it and try again", s)
}

// copier copies a point's blobs under new names, and verifies their checksums.
type copier struct {
	to     *Store
	prefix string
	// number goes into the new names. If it is zero, the point's own number does.
	number uint64
	// copies maps old names to new ones.
	copies map[string]string
	// catchesUp is set if any later checkpoint may take the place of one that is deleted.
	catchesUp bool
}

// copy copies the blobs and returns the point's manifest with their new names. If from is Latest and that checkpoint is
// deleted meanwhile, it continues with the new latest one. That shares most of its blobs, so the copy catches up.
func (c *copier) copy(ctx context.Context, source *Store, from string) (_ *wirepb.Manifest, err error) {
	c.copies, c.catchesUp = map[string]string{}, from == Latest
	for range maxAttempts {
		var p *Point
		if p, err = source.Point(ctx, from); err != nil {
			break
		}
		stampStaged(p.Manifest)
		if err = source.dropPublished(ctx, p.Manifest); err != nil {
			break
		}
		if err = c.copyBlobs(ctx, p); err == nil {
			c.deleteExcept(ctx, p.Blobs())
			return p.Manifest, nil
		}
		if !c.catchesUp || !errors.Is(err, ErrAbsent) {
			break
		}
	}
	c.deleteExcept(ctx, nil)
	return nil, err
}

// copyBlobs goes on after a blob that has been deleted, since a later checkpoint still has most of the others.
func (c *copier) copyBlobs(ctx context.Context, p *Point) (absent error) {
	for _, b := range p.Blobs() {
		if b.Name != "" && c.copies[b.Name] == "" {
			data, err := p.ReadBlob(ctx, b)
			if errors.Is(err, ErrAbsent) && c.catchesUp {
				absent = err
				continue
			}
			if err != nil {
				return err
			}
			c.copies[b.Name] = newBlobName(cmp.Or(c.number, p.Number))
			if err := c.to.put(ctx, c.prefix+c.copies[b.Name], data, true); err != nil {
				return err
			}
		}
		b.Name = c.copies[b.Name]
	}
	return absent
}

// deleteExcept deletes the copies other than the given blobs. Errors are ignored, since a leftover only wastes space.
func (c *copier) deleteExcept(ctx context.Context, blobs []*wirepb.Blob) {
	needed := map[string]bool{}
	for _, b := range blobs {
		needed[b.Name] = true
	}
	for _, name := range c.copies {
		if !needed[name] && c.to.delete(ctx, c.prefix+name) != nil {
			return
		}
	}
}
