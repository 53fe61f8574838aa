package checkpoint

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/manifestlog"
)

// A stored manifest consists of the magic string, the protobuf message and a checksum of both.
const (
	// A manifest has diskVersion only if some state is on disk, so that older programs can read the others.
	version        = 1
	diskVersion    = 2
	magic          = "GALECKPT"
	checksumBytes  = 8
	manifestPrefix = "checkpoints/"
)

// ErrDamaged is wrapped by the error for a manifest or blob that is missing or corrupt.
var ErrDamaged = errors.New("the checkpoint is damaged")

func (s *Store) damagedError(key, how string) error {
	return fmt.Errorf("%w: %s %s; `gale state list` shows what there is to go back to", ErrDamaged, s.path(key), how)
}

var manifestNaming = manifestlog.Naming{Prefix: manifestPrefix, Digits: 12}

func manifestKey(number uint64) string { return manifestNaming.Key(number) }

func (s *Store) log() manifestlog.Log {
	return manifestlog.Log{Store: logStore{s}, Naming: manifestNaming}
}

func encodeManifest(m *wirepb.Manifest) ([]byte, error) {
	for _, part := range m.Parts {
		if slices.ContainsFunc(part.Shares, func(s *wirepb.Share) bool { return len(s.Databases) > 0 }) {
			m.Version = diskVersion
		}
	}
	data, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte(magic), m)
	return binary.LittleEndian.AppendUint64(data, xxh3.Hash(data)), err
}

func (s *Store) readManifest(ctx context.Context, key string) (*wirepb.Manifest, error) {
	data, err := s.get(ctx, key)
	if err != nil {
		return nil, err
	}
	return s.decodeManifest(key, data)
}

func (s *Store) decodeManifest(key string, data []byte) (*wirepb.Manifest, error) {
	m := &wirepb.Manifest{}
	end := len(data) - checksumBytes
	switch {
	case end < len(magic) || !bytes.HasPrefix(data, []byte(magic)):
		return nil, s.damagedError(key, "is not a manifest")
	case binary.LittleEndian.Uint64(data[end:]) != xxh3.Hash(data[:end]):
		return nil, s.damagedError(key, "has the wrong checksum")
	case proto.Unmarshal(data[len(magic):end], m) != nil:
		return nil, s.damagedError(key, "cannot be decoded")
	case m.Version != version && m.Version != diskVersion:
		return nil, fmt.Errorf("%s has version %d and this program reads up to version %d; use a later Gale",
			s.path(key), m.Version, diskVersion)
	}
	return m, nil
}

// decodeCheckpoint decodes a manifest of the log, and checks that it has the number in its key.
func (s *Store) decodeCheckpoint(number uint64, data []byte) (*wirepb.Manifest, error) {
	m, err := s.decodeManifest(manifestKey(number), data)
	if err == nil && m.Number != number {
		return nil, s.damagedError(manifestKey(number), fmt.Sprintf("holds checkpoint %d", m.Number))
	}
	return m, err
}

// readCheckpoint returns the manifest with a number, or objects.ErrNotFound.
func (s *Store) readCheckpoint(ctx context.Context, number uint64) (*wirepb.Manifest, error) {
	data, err := s.get(ctx, manifestKey(number))
	if err != nil {
		return nil, err
	}
	return s.decodeCheckpoint(number, data)
}

// Numbers lists the checkpoints, oldest first.
func (s *Store) Numbers(ctx context.Context) ([]uint64, error) { return s.log().Numbers(ctx) }

// latest returns the newest checkpoint, or nil if the store is new. If that one is damaged, it never falls back to an
// older one, whose output would be published a second time.
func (s *Store) latest(ctx context.Context) (*wirepb.Manifest, error) {
	number, data, err := s.log().Latest(ctx)
	if err != nil {
		return nil, err
	}
	if number == 0 {
		return nil, s.checkNoBlobs(ctx)
	}
	return s.decodeCheckpoint(number, data)
}

// checkNoBlobs tells a new store from one that has lost its manifests. A writer creates a manifest when it claims the
// store, before any blob, so a new store has no blobs.
func (s *Store) checkNoBlobs(ctx context.Context) error {
	found, err := s.list(ctx, blobPrefix)
	for _, object := range found {
		if _, isBlob := blobNumber(object.Key); isBlob {
			return s.damagedError(manifestPrefix, "is empty, though there is state in "+blobPrefix)
		}
	}
	return err
}

// create stores a checkpoint's manifest, or returns objects.ErrExists if another writer has taken its number.
func (s *Store) create(ctx context.Context, m *wirepb.Manifest) error {
	data, err := encodeManifest(m)
	if err != nil {
		return err
	}
	return s.log().CreateIdempotent(ctx, m.Number, data)
}
