package kept

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/gale-stream/gale/serialization/wirepb"
)

const (
	// tailBytes is the size up to which the last blob is written again with the next changes, so that small ones do not pile up.
	tailBytes = 256 << 10
	// mostSmallBlobs bounds the blobs of a chain beyond those that its size calls for.
	mostSmallBlobs = 256
)

// chain is the blobs that hold a table: one whole copy, then the changes since.
type chain struct {
	// share is nil while there is nothing, and is never changed.
	share *wirepb.Share
	tail  []byte
	// foreign says that the table was restored from blobs which this task cannot add to.
	foreign bool
}

// delta is what one capture encoded.
type delta struct {
	whole         bool
	blobs         [][]byte
	keys, records int
}

// needsRewrite keeps the records at twice the keys or fewer, so restoring takes time in proportion to live state.
func (c *chain) needsRewrite(changes, keys int) bool {
	var bytes uint64
	for _, b := range c.share.GetBlobs() {
		bytes += b.Size
	}
	crowded := len(c.share.GetBlobs()) > mostSmallBlobs+int(bytes/blobBytes)
	return c.foreign || changes > 0 && (crowded || int(c.share.GetRecords())+changes > 2*keys)
}

// extend returns what writes a delta, and then stores the chain that has it in saved.
func (c *chain) extend(home Home, d delta, saved *atomic.Pointer[chain]) Save {
	next := *c
	if d.whole {
		next = chain{}
	}
	return func(ctx context.Context, checkpoint uint64) (*wirepb.Share, error) {
		if len(d.blobs) > 0 {
			if err := next.write(ctx, home, checkpoint, d); err != nil {
				return nil, err
			}
		}
		saved.Store(&next)
		return next.share, nil
	}
}

func (c *chain) write(ctx context.Context, home Home, checkpoint uint64, d delta) error {
	next := &wirepb.Share{
		Task: uint32(home.Task), Keys: uint64(d.keys), Records: c.share.GetRecords() + uint64(d.records),
		Blobs: slices.Clone(c.share.GetBlobs()),
	}
	if c.tail != nil {
		d.blobs[0], next.Blobs = slices.Concat(c.tail, d.blobs[0]), next.Blobs[:len(next.Blobs)-1]
	}
	for _, data := range d.blobs {
		blob, err := home.Blobs.WriteBlob(ctx, checkpoint, data)
		if err != nil {
			return err
		}
		next.Blobs, c.tail = append(next.Blobs, blob), nil
		if len(data) < tailBytes {
			c.tail = data
		}
	}
	c.share = next
	return nil
}
