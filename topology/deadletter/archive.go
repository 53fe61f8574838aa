package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/gale-stream/gale/topology/internal/objects"
)

// Objects is the store under an [Archive]. A write is atomic and durable.
type Objects interface {
	Put(ctx context.Context, key string, data []byte) error
	// Get returns [ErrNotFound] if there is no such object.
	Get(ctx context.Context, key string) ([]byte, error)
	List(ctx context.Context, prefix string) ([]Object, error)
	Delete(ctx context.Context, key string) error
	// Close drops idle connections.
	Close()
}

// Object is an entry of a listing.
type Object = objects.Object

// ErrNotFound says that there is no such object.
var ErrNotFound = objects.ErrNotFound

// IsMistake reports whether an archive's error lies in the setup, such as a missing bucket, so that waiting will not
// cure it.
func IsMistake(err error) bool { return objects.IsMistake(err) }

// Archive is the dead letters of one topology in an object store. It is safe for concurrent use.
//
// No object is ever changed. A letter is stored, then perhaps queued, and then gone, and each step adds an object.
// So every write can be repeated or raced, and two copies of an archive are merged by taking the objects of both.
// A batch is deleted once all of its letters are gone, and the marks that say so remain as its receipt.
type Archive struct {
	name    string
	place   Place
	objects Objects

	mu    sync.Mutex
	usage map[string]usage
}

// usage is the bytes that a spout's batches had when they were last listed, and those added from here since.
type usage struct{ listed, added int }

// relistAfter is the share of a spout's limit that a process adds before it looks what others have added.
const relistAfter = 16

// NewArchive returns the archive in an object store, which messages call by name.
func NewArchive(name string, o Objects) *Archive {
	return &Archive{name: name, objects: o, usage: map[string]usage{}}
}

// String says where the archive is.
func (a *Archive) String() string { return a.name }

// Place returns the archive's place, or the zero Place if it was not opened by one.
func (a *Archive) Place() Place { return a.place }

// Close drops idle connections. The archive can still be used.
func (a *Archive) Close() { a.objects.Close() }

// Check finds out whether the archive can be written to and listed.
func (a *Archive) Check(ctx context.Context) error {
	const key = "v1/check"
	if err := a.put(ctx, key, nil); err != nil {
		return err
	}
	_, err := a.list(ctx, queuedPrefix)
	return errors.Join(err, a.remove(ctx, key))
}

// Publish stores the result of [Encode], unless it has done so before or the spout's letters would then have more than
// maxBytes.
func (a *Archive) Publish(ctx context.Context, spout string, lines []byte, maxBytes int) error {
	if err := checkSpout(spout); err != nil {
		return objects.Mistake{Err: err}
	}
	whole, needed, size := digest(lines), map[batch][]byte{}, 0
	for i, letters := range sortedBatches(fromLines(lines, spout)) {
		b := newBatch(spout, letters, fmt.Sprint(whole, " ", i))
		known, err := a.knows(ctx, b)
		if err != nil {
			return err
		}
		if known {
			continue
		}
		if needed[b], err = toLines(letters); err != nil {
			return err
		}
		size += len(needed[b])
	}
	if len(needed) == 0 {
		return nil
	}
	if err := a.reserve(ctx, spout, size, maxBytes); err != nil {
		return err
	}
	for b, data := range needed {
		if err := a.put(ctx, b.key(), data); err != nil {
			return err
		}
	}
	return nil
}

// sortedBatches cuts letters into batches that are all replayable or all not.
func sortedBatches(letters []Letter) [][]Letter {
	replayable := slices.DeleteFunc(slices.Clone(letters), func(l Letter) bool { return !l.Replayable() })
	malformed := slices.DeleteFunc(slices.Clone(letters), func(l Letter) bool { return l.Replayable() })
	return append(batches(replayable), batches(malformed)...)
}

// knows reports whether a batch is stored, or was and is gone.
func (a *Archive) knows(ctx context.Context, b batch) (bool, error) {
	_, err := a.get(ctx, b)
	if !errors.Is(err, ErrNotFound) {
		return err == nil, err
	}
	gone, err := a.goneOf(ctx, b)
	return gone.size() == b.count, err
}

// Measure lists a spout's letters, for [Archive.KnownSize].
func (a *Archive) Measure(ctx context.Context, spout string) error {
	found, err := a.list(ctx, lettersPrefix+spout+"/")
	if err != nil {
		return err
	}
	var u usage
	for _, o := range found {
		u.listed += int(o.Size)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.usage[spout] = u
	return nil
}

// KnownSize returns the bytes of a spout's letters when they were last listed, and of those published here since.
func (a *Archive) KnownSize(spout string) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return int64(a.usage[spout].listed + a.usage[spout].added)
}

func (a *Archive) reserve(ctx context.Context, spout string, size, maxBytes int) error {
	a.mu.Lock()
	u, known := a.usage[spout]
	a.mu.Unlock()
	if !known || u.added > maxBytes/relistAfter || u.listed+u.added+size > maxBytes {
		if err := a.Measure(ctx, spout); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	u = a.usage[spout]
	if u.listed+u.added+size > maxBytes {
		return fullError(fmt.Sprintf("the share of spout %s in %s", spout, a), maxBytes)
	}
	u.added += size
	a.usage[spout] = u
	return nil
}

// goneOf returns the lines of a batch that were replayed or discarded.
func (a *Archive) goneOf(ctx context.Context, b batch) (gone set, err error) {
	marks, err := a.list(ctx, b.dayPrefix()+b.name()+"_")
	for _, o := range marks {
		_, lines, _ := parseKey(o.Key)
		gone = gone.union(lines)
	}
	return gone, err
}

// read returns a batch's letters, one for each of its lines.
func (a *Archive) read(ctx context.Context, b batch) ([]Letter, error) {
	data, err := a.get(ctx, b)
	if err != nil {
		return nil, err
	}
	letters := fromLines(data, b.spout)
	if len(letters) != b.count { // marks go by line, and would now point to the wrong letters
		return nil, objects.Mistake{Err: fmt.Errorf("%s in %s has %d letters and must have %d; "+
			"put its lines back, or delete it", b.key(), a, len(letters), b.count)}
	}
	return letters, nil
}

func (a *Archive) get(ctx context.Context, b batch) ([]byte, error) {
	data, err := a.objects.Get(ctx, b.key())
	return data, a.explain("read", err)
}

func (a *Archive) put(ctx context.Context, key string, data []byte) error {
	return a.explain("write to", a.objects.Put(ctx, key, data))
}

func (a *Archive) remove(ctx context.Context, key string) error {
	return a.explain("delete from", a.objects.Delete(ctx, key))
}

// list leaves out objects that are not the archive's own.
func (a *Archive) list(ctx context.Context, prefix string) ([]Object, error) {
	found, err := a.objects.List(ctx, prefix)
	return slices.DeleteFunc(found, func(o Object) bool { return !IsArchiveKey(o.Key) }), a.explain("list", err)
}

func (a *Archive) explain(verb string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w", verb, a, err)
}
