package checkpoint

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/objects"
	"github.com/gale-stream/gale/topology/internal/pagecache"
)

const (
	blobPrefix = "blobs/"
	// A blob of up to inlineBytes is stored inside its manifest.
	inlineBytes = 4 << 10
)

func newBlobName(checkpoint uint64) string {
	return fmt.Sprintf("%012d-%s", checkpoint, strings.ToLower(rand.Text()[:16]))
}

// blobNumber returns the checkpoint for which a blob was written. It reports false if the key is not a blob's.
func blobNumber(key string) (uint64, bool) {
	digits, random, _ := strings.Cut(strings.TrimPrefix(key, blobPrefix), "-")
	n, err := strconv.ParseUint(digits, 10, 64)
	return n, err == nil && len(digits) >= 12 && len(random) == 16
}

// WriteBlob stores encoded records for a checkpoint that is being taken. The data must not change afterwards.
func (s *Store) WriteBlob(ctx context.Context, checkpoint uint64, data []byte) (*wirepb.Blob, error) {
	b := &wirepb.Blob{Size: uint64(len(data)), Checksum: xxh3.Hash(data)}
	if len(data) <= inlineBytes {
		b.Data = data
		return b, nil
	}
	b.Name = newBlobName(checkpoint)
	err := s.put(ctx, blobPrefix+b.Name, data, true)
	pagecache.ReleaseFile(s.BlobFile(b), len(data))
	return b, err
}

// BlobFile returns the path of the local file that has a blob, or "" if it is not stored in one.
func (s *Store) BlobFile(b *wirepb.Blob) string {
	folder, isFolder := s.objects.(objects.Folder)
	if !isFolder || b.Name == "" {
		return ""
	}
	return filepath.Join(string(folder), blobPrefix, b.Name)
}

// ReadBlob returns a blob's encoded records, which the caller must not change.
func (s *Store) ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error) {
	return s.readBlob(ctx, blobPrefix, b)
}

func (s *Store) readBlob(ctx context.Context, prefix string, b *wirepb.Blob) ([]byte, error) {
	if b.Name == "" {
		return b.Data, nil
	}
	key := prefix + b.Name
	data, err := s.get(ctx, key)
	switch {
	case errors.Is(err, objects.ErrNotFound):
		return nil, s.damagedError(key, "is missing")
	case err != nil:
		return nil, err
	case uint64(len(data)) != b.Size:
		return nil, s.damagedError(key, fmt.Sprintf("has %d bytes and should have %d", len(data), b.Size))
	case xxh3.Hash(data) != b.Checksum:
		return nil, s.damagedError(key, "has the wrong checksum")
	default:
		return data, nil
	}
}

// Record is one entry of a blob. A record of per-task state has only a value.
type Record struct {
	// Group is the key group.
	Group      int
	Key, Value []byte
	Deleted    bool
	// Expires is in Unix milliseconds, or zero for never.
	Expires int64
}

// An encoded record begins with a varint that holds the key group above these flags.
const (
	flagDeleted = 1 << iota
	flagExpires
	flagBits = iota
)

// Append adds the record to a blob.
func (r *Record) Append(blob []byte) []byte {
	head := uint64(r.Group) << flagBits
	if r.Deleted {
		blob = binary.AppendUvarint(blob, head|flagDeleted)
		return protowire.AppendBytes(blob, r.Key)
	}
	if r.Expires != 0 {
		head |= flagExpires
	}
	blob = binary.AppendUvarint(blob, head)
	blob = protowire.AppendBytes(blob, r.Key)
	blob = protowire.AppendBytes(blob, r.Value)
	if r.Expires != 0 {
		blob = binary.AppendUvarint(blob, uint64(r.Expires))
	}
	return blob
}

var errBadRecord = fmt.Errorf("%w: a record cannot be decoded", ErrDamaged)

// EachRecord calls visit for each record of a blob, and stops at the first error. The records point into the blob.
func EachRecord(blob []byte, visit func(Record) error) error {
	ok := true
	advance := func(n int) {
		ok = ok && n >= 0
		blob = blob[max(n, 0):]
	}
	for len(blob) > 0 {
		head, n := protowire.ConsumeVarint(blob)
		advance(n)
		r := Record{Group: int(head >> flagBits), Deleted: head&flagDeleted != 0}
		r.Key, n = protowire.ConsumeBytes(blob)
		advance(n)
		if !r.Deleted {
			r.Value, n = protowire.ConsumeBytes(blob)
			advance(n)
		}
		if head&flagExpires != 0 {
			expires, n := protowire.ConsumeVarint(blob)
			r.Expires = int64(expires)
			advance(n)
		}
		if !ok || head>>flagBits >= serialization.KeyGroups {
			return errBadRecord
		}
		if err := visit(r); err != nil {
			return err
		}
	}
	return nil
}
