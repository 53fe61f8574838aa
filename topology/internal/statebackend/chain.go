package statebackend

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/gale-stream/gale/serialization/wirepb"
)

const (
	// tailBytes is the size up to which the last blob is rewritten together with the next changes, so that small blobs
	// do not pile up.
	tailBytes = 256 << 10
	// maxSmallBlobs is how many more blobs a chain may have than its size requires.
	maxSmallBlobs = 256
)

// chain is the list of blobs that store a table: one whole copy, and then the changes since.
type chain struct {
	// share is nil while nothing is stored. It is replaced, and never modified.
	share *wirepb.Share
	// tail is the content of the last blob, if that is smaller than tailBytes.
	tail []byte
	// outdated is set if the table differs from its blobs, as after a rescale or a change of types. The next checkpoint
	// must then write it whole.
	outdated bool
}

// delta is what one capture has encoded.
type delta struct {
	// whole is set if the blobs have the whole table, and not only its changes.
	whole bool
	// uploads has the blobs that are full, and last has the records after them.
	uploads       uploads
	last          []byte
	keys, records int
}

// needsRewrite reports whether the next checkpoint must write the whole table. That keeps the chain to two records for
// each key, so the time for a restore is proportional to the live state.
func (c *chain) needsRewrite(changes, keys int) bool {
	var bytes uint64
	for _, b := range c.share.GetBlobs() {
		bytes += b.Size
	}
	crowded := len(c.share.GetBlobs()) > maxSmallBlobs+int(bytes/blobBytes)
	return c.outdated || changes > 0 && (crowded || int(c.share.GetRecords())+changes > 2*keys)
}

// extend returns a Save that writes a delta, and then stores the extended chain in saved.
func (c *chain) extend(owner Owner, d delta, saved *atomic.Pointer[chain]) Save {
	next := *c
	if d.whole {
		next = chain{}
	}
	return func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error) {
		if len(d.uploads) > 0 || len(d.last) > 0 {
			if err := next.write(ctx, owner, checkpoint, d); err != nil {
				return nil, err
			}
		}
		saved.Store(&next)
		return next.share, nil
	}
}

// write stores a delta's blobs and appends them to the chain.
func (c *chain) write(ctx context.Context, owner Owner, checkpoint uint64, d delta) error {
	next := &wirepb.Share{
		Task:    uint32(owner.Task),
		Keys:    uint64(d.keys),
		Records: c.share.GetRecords() + uint64(d.records),
		Blobs:   slices.Clone(c.share.GetBlobs()),
	}
	if c.tail != nil && len(d.uploads) == 0 {
		d.last = slices.Concat(c.tail, d.last)
		next.Blobs = next.Blobs[:len(next.Blobs)-1]
	}

	c.tail = nil
	for _, u := range d.uploads {
		blob, err := u.wait(ctx)
		if err != nil {
			return err
		}
		next.Blobs = append(next.Blobs, blob)
	}
	if len(d.last) > 0 {
		blob, err := owner.Blobs.WriteBlob(ctx, checkpoint, d.last)
		if err != nil {
			return err
		}
		next.Blobs = append(next.Blobs, blob)
		if len(d.last) < tailBytes {
			c.tail = d.last
		}
	}
	c.share = next
	return nil
}
