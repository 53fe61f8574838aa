package kafka

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// addForUpdates adds a sink whose input is updating. With a key it writes the new rows and tombstones, as a compacted
// topic needs. Without one it writes each change.
func addForUpdates(
	b *topology.Builder, name string, e *encoder, inputs []flux.Input,
) *topology.Component[topology.None] {
	if e.Key == "" {
		if e.Value != "" {
			b.Reject(name, "value", fmt.Errorf("the input updates its rows, so give a key, "+
				"or write the whole tuple with its %s", change.Field))
		}
		return addBolt(b, name, e, e.encode, change.InOrder(b, name, inputs...)).TakesUpdates()
	}

	key := []string{e.Key}
	if e.topics != nil {
		key = append(key, e.topics.Fields()...)
	}
	applier, ordered := change.ByKey(b, name, "key", key, inputs...)
	encode := func(ctx context.Context, in tuple.Tuple, r *kgo.Record) error {
		action, row, err := applier.Read(in)
		switch {
		case err != nil:
			return err
		case row.Get(e.Key) == nil:
			return fmt.Errorf("key: field %q is null or missing, and the row could not be updated without it", e.Key)
		case action == change.Remove:
			return e.address(ctx, row, r)
		}
		return e.encode(ctx, row, r)
	}
	c := addBolt(b, name, e, encode, ordered)
	topology.AddCommitter(c, func() *changeCommitter { return &changeCommitter{newCommitter(e, encode), applier} })
	return c.TakesUpdates()
}

// changeCommitter leaves out the retractions whose update replaces them anyway. If it refuses a new row, it
// writes a tombstone for the old one.
type changeCommitter struct {
	*committerOf[tuple.Tuple]
	applier change.Applier
}

func (c *changeCommitter) Stage(in tuple.Tuple) error {
	action, row, err := c.applier.Read(in)
	if err != nil || action == change.Skip {
		return err
	}
	err = c.committerOf.Stage(in)
	if err != nil && action == change.Write && !topology.IsOutage(err) {
		// Any other error is in the key or the topic, so that there is no old row.
		if removalErr := c.committerOf.Stage(change.Tuple(change.Delete, row)); topology.IsOutage(removalErr) {
			return removalErr
		}
	}
	return err
}
