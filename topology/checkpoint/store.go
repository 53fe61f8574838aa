// Package checkpoint stores a topology's state in a folder, on S3 or in memory.
//
// A checkpoint is a manifest, checkpoints/NUMBER, and the blobs that it lists, blobs/NUMBER-RANDOM. The blobs are
// written first, and the manifest is created only if its number is free. So a checkpoint is either complete or
// absent, and has one writer.
//
// This package is not for users, and its API may change in any release. It is exported only because the engine and
// the gale command are outside topology/.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/objects"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/support/filelock"
)

// maxAttempts limits the attempts of an operation that races with a running coordinator.
const maxAttempts = 20

// Store holds the checkpoints and savepoints of one topology. It is safe for concurrent use.
type Store struct {
	objects  objects.Store
	location string
	// onOutage is nil unless the store retries. It is called with each error that is retried.
	onOutage func(error)
	settings config.Config
}

// URL returns where a plan stores its state, or "" if that is not configured.
func URL(plan *driver.Plan) string {
	return strings.ReplaceAll(plan.Config.StateURL, "{topology}", plan.Name)
}

// Open returns the store in a folder or at an S3 URL. An empty URL gives a new store in memory, whose large
// blobs go to temporary files. It does no I/O.
func Open(url string, settings config.Config) (*Store, error) {
	s := &Store{location: url, settings: settings}
	var err error
	switch {
	case url == "":
		s.objects = objects.NewMemory()
		s.location = "memory"
	case !strings.Contains(url, "://"):
		s.location, err = filepath.Abs(url)
		s.objects = objects.Folder(s.location)
	case objects.OpenS3 == nil:
		err = errors.New(`this program has no S3 client; import _ "github.com/gale-stream/gale/topology/bucket"`)
	default:
		s.objects, err = objects.OpenS3(url, settings.StateEndpoint, settings.StateRegion)
	}
	if err != nil {
		return nil, fmt.Errorf("topology.state.url: %w", err)
	}
	return s, nil
}

// String returns the store's location.
func (s *Store) String() string { return s.location }

// Close drops idle connections, and deletes the files of a store in memory.
func (s *Store) Close() { s.objects.Close() }

// WithRetry returns a handle on the same store that retries outages for up to config.MaxOutage, and reports each one to
// onOutage. With nil, the handle does not retry.
func (s *Store) WithRetry(onOutage func(error)) *Store {
	handle := *s
	handle.onOutage = onOutage
	return &handle
}

// Lock keeps other local runs out of a folder until unlock is called or the process ends.
func (s *Store) Lock(ctx context.Context) (unlock func(), err error) {
	if _, isFolder := s.objects.(objects.Folder); !isFolder {
		return func() {}, nil
	}
	if err := s.do(ctx, "open", "", func() error { return s.objects.Check(ctx) }); err != nil {
		return nil, err
	}
	folder, err := os.Open(s.location)
	if err != nil {
		return nil, err
	}
	// Where the file system has no locks, the later run's claim still fences the earlier.
	if err := filelock.Lock(folder, filelock.TryExclusive); errors.Is(err, filelock.ErrLocked) {
		_ = folder.Close()
		return nil, fmt.Errorf("the state folder %s is in use by another run; "+
			"stop that one, or give this one a folder of its own", s)
	}
	return func() {
		filelock.Unlock(folder)
		_ = folder.Close()
	}, nil
}

// do runs an operation, retries it if the handle is set up to, and adds the verb and the path to its error.
func (s *Store) do(ctx context.Context, verb, key string, operation func() error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	attempt := func() error {
		if err := operation(); err != nil {
			return fmt.Errorf("cannot %s %s: %w", verb, s.path(key), err)
		}
		return nil
	}
	timedOut, err := retry.DuringOutage(ctx, &s.settings, attempt, s.isRetryable, s.onOutage)
	if timedOut {
		return fmt.Errorf("for %v: %w", s.settings.MaxOutage, err)
	}
	return err
}

func (s *Store) isRetryable(err error) bool {
	return s.onOutage != nil && !objects.IsPermanent(err) && !errors.Is(err, objects.ErrNotFound) &&
		!errors.Is(err, objects.ErrExists)
}

func (s *Store) path(key string) string { return strings.TrimSuffix(s.location, "/") + "/" + key }

func (s *Store) get(ctx context.Context, key string) (data []byte, err error) {
	err = s.do(ctx, "read", key, func() (err error) {
		data, err = s.objects.Get(ctx, key)
		return err
	})
	return data, err
}

func (s *Store) put(ctx context.Context, key string, data []byte, replace bool) error {
	return s.do(ctx, "write", key, func() error { return s.objects.Put(ctx, key, data, replace) })
}

func (s *Store) list(ctx context.Context, prefix string) (found []objects.Object, err error) {
	err = s.do(ctx, "list", prefix, func() (err error) {
		found, err = s.objects.List(ctx, prefix)
		return err
	})
	return found, err
}

func (s *Store) delete(ctx context.Context, key string) error {
	return s.do(ctx, "remove", key, func() error { return s.objects.Delete(ctx, key) })
}

// logStore lets the manifest log use a Store's retries and error messages.
type logStore struct{ store *Store }

func (l logStore) Get(ctx context.Context, key string) ([]byte, error) { return l.store.get(ctx, key) }

func (l logStore) Create(ctx context.Context, key string, data []byte) error {
	return l.store.put(ctx, key, data, false)
}

func (l logStore) List(ctx context.Context, prefix string) ([]objects.Object, error) {
	return l.store.list(ctx, prefix)
}

func (l logStore) Delete(ctx context.Context, key string) error { return l.store.delete(ctx, key) }
