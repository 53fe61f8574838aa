// Package driver is the contract between the SDK and a runtime, as
// database/sql/driver is between database/sql and a database.
//
// The SDK compiles a topology into a [Plan] and supplies the typed half of each
// task, a [Spout] or a [Bolt]. The runtime supplies the other half, a [Host],
// and moves each [Batch] along its [Lane]. Programs that build topologies do not
// need this package.
package driver

import (
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/deadletter"
)

// Plan is a valid topology with its settings resolved.
type Plan struct {
	Name       string
	Config     config.Config
	Components []*Component
	Edges      []*Edge
	// Ackers is the number of acker shards; zero means that nothing is tracked.
	Ackers int
	// Checkpointed says that spouts are acked by checkpoints, and that a failure rolls the topology back.
	Checkpointed bool
	// DeadLetters keeps the dead letters if they have a shared place. If it is nil, they go to Config.DeadLetterDir.
	DeadLetters *deadletter.Archive
	// Positions keeps the places of spouts across deployments. It is nil outside a cluster.
	Positions Positions
	// Redact takes the topology's secrets out of a text that people will see.
	Redact func(string) string
}

// Component is a spout or a bolt. Its tasks have the ids from FirstTask on, and ids begin at 1.
type Component struct {
	Name      string
	Config    config.Config
	FirstTask int
	Tasks     int
	Executors int
	Inputs    []*Edge
	Outputs   []*Edge
	// State describes the parts of its state, sorted by name and without shares.
	State []*wirepb.Part
	// Position describes the parts of state that a spout lists itself, with or without checkpoints.
	Position []*wirepb.Part
	// Rewinds says that a spout is opened anew on its state after a rollback.
	Rewinds bool
	// IsSource says that a spout retries its records and makes dead letters of them.
	IsSource bool
	// NeedsEventTime says that a bolt waits for watermarks, and Filters that it drops the tuples that it does not emit.
	NeedsEventTime, Filters bool

	// Exactly one of these is set. The result outlives restarts of its task.
	NewSpout func(Host) Spout
	NewBolt  func(Host) Bolt
}

// Edge is one bolt's subscription to one stream. ID is its index in Plan.Edges.
type Edge struct {
	ID       int
	From, To *Component
	Stream   string
	Grouping string
	// Keys are the fields that the grouping goes by, and Fields those that the stream declares.
	Keys, Fields []string
	// Input is the edge's index in To.Inputs.
	Input int
	// Timeless says that the edge does not hold the watermark back, unless it turns out to have watermarks.
	Timeless bool
}
