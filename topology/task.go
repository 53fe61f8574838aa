package topology

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// Task is a component instance's view of where it runs. A restart makes a new
// instance with a new Task. Its methods are safe from any goroutine.
type Task struct {
	*taskCore
	ctx context.Context
	// nest is set in the task of a component that another runs.
	nest *Nest

	alarmMu sync.Mutex
	alarm   *time.Timer
	alarmAt time.Time
}

// Context ends when this instance does: just before Close, after a crash, or when the topology is killed.
func (t *Task) Context() context.Context { return t.ctx }

// Logger returns a logger that names the topology, the component and the task.
func (t *Task) Logger() *slog.Logger { return t.host.Logger() }

// Tracer starts spans that are exported with Gale's own, and shown with them.
func (t *Task) Tracer() trace.Tracer { return t.host.Tracer() }

// Config returns the settings in force for the component.
func (t *Task) Config() config.Config { return t.host.Component().Config }

// Topology returns the topology's name.
func (t *Task) Topology() string { return t.host.Plan().Name }

// Component returns the component's name.
func (t *Task) Component() string { return t.host.Component().Name }

// ID returns the task's id, which is unique in the topology.
func (t *Task) ID() int { return t.host.TaskID() }

// Index returns the task's place among those of its component, from 0 to Count()-1.
func (t *Task) Index() int {
	if t.nest != nil {
		return t.nest.Index
	}
	return t.ID() - t.host.Component().FirstTask
}

// Count returns the number of the component's tasks.
func (t *Task) Count() int {
	if t.nest != nil {
		return t.nest.Count
	}
	return t.host.Component().Tasks
}

// TasksOf returns the ids of a component's tasks in ascending order, or nil if there is no such component.
func (t *Task) TasksOf(component string) (ids []int) {
	for _, c := range t.host.Plan().Components {
		for i := 0; c.Name == component && i < c.Tasks; i++ {
			ids = append(ids, c.FirstTask+i)
		}
	}
	return ids
}

// Components returns the names of all of the topology's components.
func (t *Task) Components() (names []string) {
	for _, c := range t.host.Plan().Components {
		names = append(names, c.Name)
	}
	return names
}

// Edge is one bolt's subscription to one stream.
type Edge struct {
	From, To, Stream string
	// Grouping is shuffle, local-or-shuffle, none, fields, partial-key, global, all, direct or custom.
	Grouping string
	// Keys are the fields that the grouping goes by, and Fields those given to [Stream.Declare].
	Keys, Fields []string
}

// Edges returns all of the topology's subscriptions.
func (t *Task) Edges() (edges []Edge) {
	for _, e := range t.host.Plan().Edges {
		edges = append(edges, Edge{e.From.Name, e.To.Name, e.Stream, e.Grouping, slices.Clone(e.Keys), slices.Clone(e.Fields)})
	}
	return edges
}

// Warn logs a warning that may come very often. Each message is logged a few times in a row, and then counted.
func (t *Task) Warn(message string, args ...any) { t.host.Warn(message, args...) }

// Report notes an outage: an error that fails no tuple, because the component will try again. It is listed
// among the topology's failures, and logged as by [Task.Warn], with any further args. A nil error is ignored.
func (t *Task) Report(err error, args ...any) {
	if err != nil && t.nest != nil {
		t.nest.Report(err)
	} else if err != nil {
		t.host.Counters().Reported.Store(new(t.host.Plan().Redact(err.Error())))
		t.host.NoteIncident(driver.Incident{Cause: driver.CauseOutage, Error: err.Error()})
		t.Warn("an operation failed and will be tried again", append([]any{"error", err}, args...)...)
	}
}

// Secret returns a secret that config.Secrets names. Its value is that of the
// variable that [config.SecretVariable] gives, which on a cluster the node sets.
func (t *Task) Secret(name string) (string, error) {
	if !slices.Contains(t.Config().Secrets, name) {
		return "", Permanent(fmt.Errorf("secret %q is not listed in config.Secrets", name))
	}
	value, ok := os.LookupEnv(config.SecretVariable(name))
	if !ok {
		return "", Permanent(fmt.Errorf("secret %q has no value; set %s", name, config.SecretVariable(name)))
	}
	return value, nil
}

// Wake ends the wait of a spout or source that returned [ErrIdle]. A call that
// comes while it is running is remembered, so no input is missed.
func (t *Task) Wake() {
	if t.nest != nil {
		t.nest.Wake()
	} else {
		t.host.Wake()
	}
}

// WakeAfter calls Wake after d. Of several calls that are waiting, only the earliest is kept.
func (t *Task) WakeAfter(d time.Duration) {
	t.alarmMu.Lock()
	defer t.alarmMu.Unlock()
	now := time.Now()
	if at := now.Add(d); t.alarm == nil {
		t.alarm, t.alarmAt = time.AfterFunc(d, t.Wake), at
	} else if at.Before(t.alarmAt) || !t.alarmAt.After(now) {
		t.alarm.Reset(d)
		t.alarmAt = at
	}
}

// Crash ends this instance as a panic would, once its current call returns. It
// is how a background goroutine reports that the component cannot go on. The
// task restarts, unless err is [Permanent], which stops the topology.
func (t *Task) Crash(err error) {
	if t.nest != nil {
		t.nest.Crash(err)
	} else {
		t.host.Crash(t.ctx, err)
	}
}

func (t *Task) owner() *Task { return t }
