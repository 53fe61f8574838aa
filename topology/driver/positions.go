package driver

import (
	"context"

	"github.com/gale-stream/gale/serialization/wirepb"
)

// Positions keeps the state of spouts outside checkpoints. The data of every blob is in the part itself.
type Positions interface {
	// Load returns a spout's parts, with the shares of all tasks. It may wait until ctx ends.
	Load(ctx context.Context, spout string) ([]*wirepb.Part, error)
	// Save takes one task's parts, which cover only records that were acked. It stores them in the background.
	Save(spout string, task, tasks int, parts []*wirepb.Part) error
}
