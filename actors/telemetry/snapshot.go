// Package telemetry is what a worker knows of itself: its counts, its recent traces
// and failures, and their export by OTLP. It serves the engine and the cluster; programs have no use for it.
//
// The types here travel as JSON between workers and daemons of different releases, so fields are only ever added.
package telemetry

import (
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// Snapshot is one worker's totals since it started.
type Snapshot struct {
	// Life names the process, whose totals only rise.
	Life    string    `json:"life"`
	Worker  int       `json:"worker"`
	Started time.Time `json:"started"`
	// Uptime is by the monotonic clock, as the tasks' times are.
	Uptime time.Duration `json:"uptime"`

	CPU         time.Duration `json:"cpu"`
	MemoryBytes uint64        `json:"memory_bytes"`
	Tasks       []Task        `json:"tasks"`

	// StallAfter is the time without progress that counts as a stall, unless the spouts are Paused.
	StallAfter time.Duration `json:"stall_after,omitempty"`
	Paused     bool          `json:"paused,omitempty"`
	// Checkpointing is set by the worker that coordinates the checkpoints.
	Checkpointing *Checkpointing `json:"checkpointing,omitempty"`

	// Graph and Failures leave out what the asker has seen. Serial counts the changes to the failures.
	Graph    *Graph    `json:"graph,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	Serial   uint64    `json:"serial"`
	// Spans are set in the last snapshot of a worker that has finished.
	Spans []Span `json:"spans,omitempty"`
}

// Task is one task's share of a snapshot.
type Task struct {
	ID        int    `json:"id"`
	Component string `json:"component"`
	Totals
	Levels
	Waits Waits `json:"waits,omitzero"`
	Clock Clock `json:"clock,omitzero"`
	// Sent counts the tuples on each of the component's output edges.
	Sent []uint64          `json:"sent,omitempty"`
	Own  map[string]Metric `json:"own,omitempty"`
}

// Clock says what holds a spout's watermark back. Its fields are those of driver.Counters.
type Clock struct {
	Laggard string `json:"laggard,omitempty"`
	Idle    bool   `json:"idle,omitempty"`
	Ended   bool   `json:"ended,omitempty"`
}

// Totals only rise.
type Totals struct {
	Emitted  uint64 `json:"emitted,omitempty"`
	Executed uint64 `json:"executed,omitempty"`
	Acked    uint64 `json:"acked,omitempty"`
	// Failed is in the order of driver.Causes.
	Failed       [len(driver.Causes)]uint64 `json:"failed,omitzero"`
	Replayed     uint64                     `json:"replayed,omitempty"`
	Retried      uint64                     `json:"retried,omitempty"`
	DeadLettered uint64                     `json:"dead_lettered,omitempty"`
	Restarts     uint64                     `json:"restarts,omitempty"`
	Tally        driver.Tally               `json:"tally,omitzero"`

	// Busy is time in the component's code, Blocked time held back from
	// downstream, and Full time in which a bolt held all that it may.
	Busy    time.Duration `json:"busy,omitempty"`
	Blocked time.Duration `json:"blocked,omitempty"`
	Full    time.Duration `json:"full,omitempty"`
	// Latency is of each execute for a bolt, and of each acked tree for a spout.
	Latency Histogram `json:"latency,omitzero"`
}

// Levels rise and fall.
type Levels struct {
	Queued  int64  `json:"queued,omitempty"`
	Held    int64  `json:"held,omitempty"`
	Working int64  `json:"working,omitempty"`
	Pending int64  `json:"pending,omitempty"`
	Lag     *int64 `json:"lag,omitempty"`
	// Watermark is nil until the task has one, and again once its inputs with an event time have ended.
	Watermark *time.Time `json:"watermark,omitempty"`
	// LetterBytes is the size of the component's stored dead letters. It and its limit are not summed.
	LetterBytes    int64 `json:"letter_bytes,omitempty"`
	MaxLetterBytes int64 `json:"max_letter_bytes,omitempty"`
}

// Metric is one of a component's own.
type Metric struct {
	Kind  driver.MetricKind `json:"kind"`
	Value float64           `json:"value,omitempty"`
	Times Histogram         `json:"times,omitzero"`
}

// Failure is one kind of thing that went wrong in one task, with its latest occurrence.
type Failure struct {
	ID        string    `json:"id"`
	Component string    `json:"component"`
	Task      int       `json:"task"`
	First     time.Time `json:"first"`
	Last      time.Time `json:"last"`
	Count     uint64    `json:"count"`
	// Cause is error, panic, timeout, task lost, malformed, or outage for a read or write that is being tried again.
	Cause string `json:"cause"`
	Error string `json:"error"`
	Stack string `json:"stack,omitempty"`
	Tuple string `json:"tuple,omitempty"`
	// Position is set for a dead letter, and Culprit if it failed in another component.
	Position string `json:"position,omitempty"`
	Culprit  string `json:"culprit,omitempty"`
	TraceID  string `json:"trace_id,omitempty"`
}

// Graph is a plan as people see it.
type Graph struct {
	Components []Component      `json:"components"`
	Edges      []Edge           `json:"edges"`
	Settings   []config.Setting `json:"settings"`

	Checkpointed bool `json:"checkpointed,omitempty"`
	ExactlyOnce  bool `json:"exactly_once,omitempty"`
}

// Component is a spout or a bolt.
type Component struct {
	Name      string `json:"name"`
	Spout     bool   `json:"spout"`
	FirstTask int    `json:"first_task"`
	Tasks     int    `json:"tasks"`
	Executors int    `json:"executors"`
	// These are as in driver.Component.
	Source         bool `json:"source,omitempty"`
	Filters        bool `json:"filters,omitempty"`
	NeedsEventTime bool `json:"needs_event_time,omitempty"`
	// Settings are those that differ from the topology's.
	Settings []config.Setting `json:"settings,omitempty"`
}

// Edge is one subscription.
type Edge struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Stream   string   `json:"stream"`
	Grouping string   `json:"grouping"`
	Keys     []string `json:"keys,omitempty"`
	// Timeless says that the edge does not hold the watermark back, unless it turns out to have watermarks.
	Timeless bool `json:"timeless,omitempty"`
}

// GraphOf describes a plan.
func GraphOf(plan *driver.Plan) *Graph {
	g := &Graph{Edges: []Edge{}, Settings: plan.Config.Settings()}
	g.Checkpointed, g.ExactlyOnce = plan.Checkpointed, plan.Config.Guarantee == config.ExactlyOnce
	for _, c := range plan.Components {
		component := Component{Name: c.Name, Spout: c.NewSpout != nil, FirstTask: c.FirstTask, Tasks: c.Tasks, Executors: c.Executors}
		component.Source, component.Filters, component.NeedsEventTime = c.IsSource, c.Filters, c.NeedsEventTime
		for i, s := range c.Config.Settings() {
			if s != g.Settings[i] {
				component.Settings = append(component.Settings, s)
			}
		}
		g.Components = append(g.Components, component)
	}
	for _, e := range plan.Edges {
		g.Edges = append(g.Edges, Edge{e.From.Name, e.To.Name, e.Stream, e.Grouping, e.Keys, e.Timeless})
	}
	return g
}
