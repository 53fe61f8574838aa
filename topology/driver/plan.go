// Package driver is the contract between the SDK and a runtime, as database/sql/driver is between database/sql and a
// database.
//
// It is not for users, and may change in any release. It is exported only because several of Gale's top-level folders
// share it.
//
// The SDK compiles a topology into a [Plan] and supplies the typed half of each task, a [Spout] or a [Bolt]. The
// runtime supplies the other half, a [Host], and moves each [Batch] along its [Lane].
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
	// RunID is the result of topology.Task.RunID.
	RunID string
	// Ackers is the number of acker shards; zero means that nothing is tracked.
	Ackers int
	// Checkpointed is set if spouts are acked by checkpoints, and a failure can roll the topology back.
	Checkpointed bool
	// DeadLetters is the shared store for dead letters. If it is nil, they go to Config.DeadLetterDir.
	DeadLetters *deadletter.Archive
	// Positions stores the positions of spouts across deployments. It is nil outside a cluster.
	Positions Positions
	// Redact removes the topology's secrets from text that users will see.
	Redact func(string) string
}

// Component is a spout or a bolt. Its tasks have consecutive ids from FirstTask. A topology's ids start at 1.
type Component struct {
	Name      string
	Config    config.Config
	FirstTask int
	Tasks     int
	Executors int
	Inputs    []*Edge
	Outputs   []*Edge
	// State describes the parts of the component's state, sorted by name and without their data.
	State []*wirepb.Part
	// Position describes the parts of state that a spout lists itself, with or without checkpoints.
	Position []*wirepb.Part
	// Rewinds is set for a spout that is reopened from its state after a rollback.
	Rewinds bool
	// StagesInMemory is set for a sink that must keep all its output in memory until the next checkpoint.
	StagesInMemory bool
	// IsSource is set for a spout that retries its records and turns them into dead letters.
	IsSource bool
	// NeedsEventTime is set for a bolt that waits for watermarks.
	NeedsEventTime bool
	// Filters is set for a bolt that drops tuples on purpose, by not emitting them.
	Filters bool
	// FeedsTable is set for a spout that loads a table, and for the bolts on the way. TableSpouts has those spouts for
	// the table's bolt.
	FeedsTable  bool
	TableSpouts []*Component
	// WatermarkFeedsTable is set for such a spout if a bolt on the way waits for its watermark.
	WatermarkFeedsTable bool
	// Awaits has the spouts whose tables must be loaded before this spout is called.
	Awaits []*Component
	// Origins has the components whose changes the bolt applies, to its state or outside the topology.
	Origins []Origin
	// Responds is set for a bolt that sends results to the spouts of its tuples' trees, and AwaitsResults for a spout
	// that takes them.
	Responds, AwaitsResults bool
	// ParseQuery reads a key as a user writes it. It is nil unless the component answers queries.
	ParseQuery func(key string) (Query, error)

	// Exactly one of these is set. The result outlives restarts of its task.
	NewSpout func(Host) Spout
	NewBolt  func(Host) Bolt
}

// Origin is a component that makes the changes of an updating stream.
type Origin struct {
	Component *Component
	// Layout identifies what the bolts on the way do to its rows.
	Layout string
}

// Edge is one bolt's subscription to one stream. ID is its index in Plan.Edges.
type Edge struct {
	ID       int
	From, To *Component
	Stream   string
	Grouping string
	// Keys are the fields that the grouping uses, and Fields are those that the stream declares.
	Keys, Fields []string
	// Input is the edge's index in To.Inputs.
	Input int
	// NoEventTime is set if the edge does not hold the watermark back, unless a watermark arrives on it after all.
	NoEventTime bool
	// IsTable is set if the edge loads a table. With IgnoresWatermarks, none but the final watermark counts.
	IsTable, IgnoresWatermarks bool
}
