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
	// Latest names the latest checkpoint wherever a point is named.
	Latest = "latest"
	// A savepoint is savepoints/NAME/manifest and its own copies of the blobs.
	savepointPrefix = "savepoints/"
	// restoreLead is how far ahead a restore numbers its blobs, since a running
	// coordinator removes the strays among those that are numbered up to its own.
	restoreLead = 100_000
)

// ErrAbsent says that there is no such checkpoint or savepoint, or no longer.
var ErrAbsent = errors.New("there is no such checkpoint or savepoint")

var savepointName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,99}$`)

// savepointKeys returns the key of a savepoint's manifest and the prefix of its blobs.
func savepointKeys(name string) (manifest, blobs string, err error) {
	if !savepointName.MatchString(name) || name == Latest {
		err = fmt.Errorf("%q cannot name a savepoint: use up to 100 letters, digits and _.-, a letter first, and not %q", name, Latest)
	}
	return savepointPrefix + name + "/manifest", savepointPrefix + name + "/" + blobPrefix, err
}

// Point is a checkpoint or a savepoint.
type Point struct {
	*wirepb.Manifest
	store      *Store
	key, blobs string
}

// Point finds [Latest], a checkpoint by its number or a savepoint by its name.
func (s *Store) Point(ctx context.Context, name string) (p *Point, err error) {
	p = &Point{store: s, blobs: blobPrefix}
	if number, notNumber := strconv.ParseUint(name, 10, 64); notNumber == nil {
		p.Manifest, err = s.manifest(ctx, number)
	} else if name == Latest {
		p.Manifest, err = s.latest(ctx)
	} else if p.key, p.blobs, err = savepointKeys(name); err == nil {
		p.Manifest, err = s.readManifest(ctx, p.key)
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

// ReadBlob returns a blob's records. It tells a point that has been removed meanwhile from a damaged one.
func (p *Point) ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error) {
	data, err := p.store.readBlob(ctx, p.blobs, b)
	if errors.Is(err, ErrDamaged) {
		if _, err := p.store.get(ctx, p.key); errors.Is(err, objects.ErrNotFound) {
			return nil, fmt.Errorf("%w in %s: %s was removed while it was being read", ErrAbsent, p.store, p.key)
		}
	}
	return data, err
}

// Blobs lists those of all parts.
func (p *Point) Blobs() (all []*wirepb.Blob) {
	for _, part := range p.Parts {
		for _, share := range part.Shares {
			all = append(all, share.Blobs...)
		}
	}
	return all
}

// Savepoints lists the names, including those of savepoints that were never completed.
func (s *Store) Savepoints(ctx context.Context) (names []string, err error) {
	found, err := s.list(ctx, savepointPrefix)
	for _, o := range found {
		if name, _, ok := strings.Cut(strings.TrimPrefix(o.Key, savepointPrefix), "/"); ok && savepointName.MatchString(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// Pin copies a point to a new savepoint, which stays until it is removed, and returns its manifest.
func (s *Store) Pin(ctx context.Context, name, from string) (*wirepb.Manifest, error) {
	key, blobs, err := savepointKeys(name)
	if err != nil {
		return nil, err
	}
	taken := fmt.Errorf("%s already has a savepoint %s; remove it, or choose another name", s, name)
	if _, err := s.get(ctx, key); !errors.Is(err, objects.ErrNotFound) {
		return nil, cmp.Or(err, taken)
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
		c.keepOnly(ctx, nil)
		return nil, taken
	}
	return m, err
}

// DeleteSavepoint deletes one, the manifest first, so that what an interruption leaves is not taken for whole.
func (s *Store) DeleteSavepoint(ctx context.Context, name string) error {
	key, _, err := savepointKeys(name)
	if err != nil {
		return err
	}
	found, err := s.list(ctx, savepointPrefix+name+"/")
	if err != nil || len(found) == 0 {
		return cmp.Or(err, fmt.Errorf("%w in %s: %s", ErrAbsent, s, name))
	}
	err = s.remove(ctx, key)
	for i := 0; i < len(found) && err == nil; i++ {
		err = s.remove(ctx, found[i].Key)
	}
	return err
}

// Restore makes a point of source, which may be this store, the latest checkpoint, and returns that. It fences
// whoever writes here, and refuses a folder that a local run has locked. A topology's name, if given, replaces the point's.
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
	next, err := s.heir(ctx, topology)
	if err != nil {
		return nil, err
	}
	c := copier{to: s, prefix: blobPrefix, number: next.Number + restoreLead}
	m, err := c.copy(ctx, source, from)
	if err != nil {
		return nil, err
	}
	for range races {
		if next, err = s.heir(ctx, topology); err != nil || next.Number > c.number {
			break
		}
		next.Parts, next.Finished = m.Parts, m.Finished
		if err := s.create(ctx, next); !errors.Is(err, objects.ErrExists) {
			return next, cmp.Or(err, s.checkFollows(ctx, next.Number))
		}
	}
	c.keepOnly(ctx, nil)
	return nil, cmp.Or(err, fmt.Errorf("%s was not restored, because a running topology keeps ahead; deactivate it and try again", s))
}

// heir returns the next manifest, with no state yet, from the newest that can be read. With none, the store begins a new life.
func (s *Store) heir(ctx context.Context, topology string) (*wirepb.Manifest, error) {
	numbers, err := s.Numbers(ctx)
	next := &wirepb.Manifest{Version: version, Number: 1, StateId: strings.ToLower(rand.Text()[:16]), Topology: topology, Time: time.Now().UnixMilli()}
	for _, n := range slices.Backward(numbers) {
		next.Number = max(next.Number, n+1)
		switch last, err := s.manifest(ctx, n); {
		case errors.Is(err, ErrDamaged), errors.Is(err, objects.ErrNotFound):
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

// checkFollows catches a number that was free only because a coordinator had passed it and removed it.
func (s *Store) checkFollows(ctx context.Context, number uint64) error {
	numbers, err := s.Numbers(ctx)
	if err == nil && !slices.Contains(numbers, number-1) && !slices.Equal(numbers, []uint64{number}) && (number > 1 || !slices.Contains(numbers, 2)) {
		return fmt.Errorf("%s may not have been restored, because a running topology went ahead; deactivate it and try again", s)
	}
	return err
}

// copier copies a point's blobs under new names, and checks them on the way.
type copier struct {
	to     *Store
	prefix string
	number uint64
	// copies maps old names to new ones.
	copies map[string]string
}

// copy returns the point's manifest with the new names. If the newest checkpoint is removed
// meanwhile it turns to the next, which shares most of its blobs, and so catches up.
func (c *copier) copy(ctx context.Context, source *Store, from string) (_ *wirepb.Manifest, err error) {
	c.copies = map[string]string{}
	for range races {
		var p *Point
		if p, err = source.Point(ctx, from); err != nil {
			break
		}
		dateStaged(p.Manifest)
		if err = source.dropPublished(ctx, p.Manifest); err != nil {
			break
		}
		if err = c.copyBlobs(ctx, p); err == nil {
			c.keepOnly(ctx, p.Blobs())
			return p.Manifest, nil
		}
		if from != Latest || !errors.Is(err, ErrAbsent) {
			break
		}
	}
	c.keepOnly(ctx, nil)
	return nil, err
}

func (c *copier) copyBlobs(ctx context.Context, p *Point) error {
	for _, b := range p.Blobs() {
		if b.Name != "" && c.copies[b.Name] == "" {
			data, err := p.ReadBlob(ctx, b)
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
	return nil
}

// keepOnly removes the other copies. One that stays only takes room.
func (c *copier) keepOnly(ctx context.Context, blobs []*wirepb.Blob) {
	needed := map[string]bool{}
	for _, b := range blobs {
		needed[b.Name] = true
	}
	for _, name := range c.copies {
		if !needed[name] && c.to.remove(ctx, c.prefix+name) != nil {
			return
		}
	}
}
