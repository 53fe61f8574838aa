// Package insight turns workers' snapshots into a topology's totals, rates, history and
// bottleneck. It has no I/O and no clock, and what it knows outlasts the workers.
package insight

import (
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/config"
)

const (
	// recent is the span of time over which rates are taken.
	recent = 5 * time.Second
	// forgetAfter is how long a silent worker is remembered. If it came back after that, it would be counted twice.
	forgetAfter = 24 * time.Hour
	mostLives   = 512
	mostSpans   = 4096
	// mostOwn bounds the names that a task's own metrics have had in all its workers.
	mostOwn = 200
)

// Monitor follows one topology. It is safe for concurrent use.
type Monitor struct {
	mu      sync.Mutex
	version int
	// era counts the times that the totals have begun again.
	era   int
	since time.Time
	graph *telemetry.Graph
	lives map[string]*life
	// components and edges go on across a rebalance, which renumbers the tasks.
	components map[string]*tally
	edges      map[edgeKey]uint64
	tasks      map[int]*taskTally

	failures map[string]telemetry.Failure
	// failureHeard is when each failure last changed, by this clock and not by its worker's.
	failureHeard map[string]time.Time

	spans    []telemetry.Span
	history  history
	pipeline pipeline
}

// life is one worker process.
type life struct {
	graph        *telemetry.Graph
	version, era int
	// readings span the recent time, oldest first.
	readings []*telemetry.Snapshot
	heard    time.Time
	finished bool
}

func (l *life) latest() *telemetry.Snapshot { return l.readings[len(l.readings)-1] }

// New returns a monitor that has heard nothing.
func New() *Monitor {
	m := &Monitor{graph: &telemetry.Graph{}, lives: map[string]*life{}, failures: map[string]telemetry.Failure{}}
	m.failureHeard = map[string]time.Time{}
	m.beginVersion(0)
	return m
}

func (m *Monitor) beginVersion(version int) {
	m.era++
	m.version, m.components, m.edges, m.tasks = version, map[string]*tally{}, map[edgeKey]uint64{}, map[int]*taskTally{}
}

// Seen adds to seen the workers that have lately been heard, with the serial of their failures.
func (m *Monitor) Seen(seen map[string]uint64, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, l := range m.lives {
		if now.Sub(l.heard) < time.Minute {
			seen[id] = l.latest().Serial
		}
	}
}

// Take adds a worker's snapshot. One that is older than another of the same worker is ignored.
func (m *Monitor) Take(s *telemetry.Snapshot, version int, finished bool, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l, news := m.lives[s.Life], true
	switch {
	case l == nil && s.Graph == nil, l != nil && l.finished:
		return
	case l == nil:
		l = &life{graph: s.Graph, version: version}
		m.lives[s.Life] = l
		m.seat(l, s)
		news = s.Uptime < 3*recent // or else this monitor is new, and the worker's past is no burst
	case s.Uptime <= l.latest().Uptime || len(s.Tasks) != len(l.latest().Tasks):
		if finished {
			l.finished = true
			m.keepSpans(s.Spans)
		}
		return
	case m.ousted(l, now):
		era := l.era
		m.seat(l, s)
		news = l.era == era
	}
	var load executorLoad
	for i := range s.Tasks {
		m.count(l, &l.latest().Tasks[i], &s.Tasks[i], s.Uptime-l.latest().Uptime, news, &load)
	}
	m.keepFailures(s.Failures, now)
	m.keepSpans(s.Spans)
	s.Failures, s.Spans = nil, nil
	l.readings, l.heard, l.finished = append(l.readings, s), now, finished
	for len(l.readings) > 2 && s.Uptime-l.readings[1].Uptime >= recent || len(l.readings) > 1 && finished {
		l.readings = l.readings[1:]
	}
}

// seat makes a worker the one that runs its tasks. If the totals lack its past, they take it from the next reading.
func (m *Monitor) seat(l *life, s *telemetry.Snapshot) {
	if l.version != m.version || m.since.IsZero() {
		m.beginVersion(l.version)
		m.since = s.Started
	}
	if !sameTasks(m.graph, l.graph) {
		m.tasks = map[int]*taskTally{}
	}
	if m.graph = l.graph; l.era != m.era {
		l.era, l.readings = m.era, []*telemetry.Snapshot{{Tasks: make([]telemetry.Task, len(s.Tasks))}}
	}
	for _, t := range s.Tasks {
		if m.tasks[t.ID] == nil {
			m.tasks[t.ID] = &taskTally{Task: telemetry.Task{ID: t.ID, Component: t.Component, Sent: make([]uint64, len(t.Sent)), Own: map[string]telemetry.Metric{}}}
		}
		m.tasks[t.ID].life = l
	}
}

// ousted reports whether a worker has lost its tasks to one that is gone. A new leader may hear a predecessor after its successor.
func (m *Monitor) ousted(l *life, now time.Time) bool {
	own := map[int]bool{}
	lost := false
	for i := range l.latest().Tasks {
		id := l.latest().Tasks[i].ID
		own[id], lost = true, lost || m.tasks[id] == nil || m.tasks[id].life != l
	}
	if !lost {
		return false
	}
	fits := l.version == m.version && sameTasks(l.graph, m.graph)
	for id, t := range m.tasks {
		if t.life != l && m.alive(t.life, now) && (own[id] || !fits) {
			return false
		}
	}
	return true
}

func sameTasks(a, b *telemetry.Graph) bool {
	return reflect.DeepEqual(a.Edges, b.Edges) && slices.EqualFunc(a.Components, b.Components, func(a, b telemetry.Component) bool {
		return a.Name == b.Name && a.Tasks == b.Tasks
	})
}

func (m *Monitor) keepFailures(changed []telemetry.Failure, now time.Time) {
	for _, f := range changed {
		m.failures[f.ID], m.failureHeard[f.ID] = f, now
	}
	if len(m.failures) > telemetry.MostFailures {
		for _, f := range m.latestFailures()[telemetry.MostFailures:] {
			delete(m.failures, f.ID)
			delete(m.failureHeard, f.ID)
		}
	}
}

func (m *Monitor) latestFailures() []telemetry.Failure {
	return slices.SortedFunc(maps.Values(m.failures), telemetry.LatestFirst)
}

func (m *Monitor) keepSpans(spans []telemetry.Span) {
	m.spans = append(m.spans, spans...)
	m.spans = slices.Delete(m.spans, 0, max(len(m.spans)-mostSpans, 0))
}

// EndRound follows each round of snapshots, and makes a point of history.
func (m *Monitor) EndRound(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.history.endRound(m.graph, now)
	for id, l := range m.lives {
		if silent := now.Sub(l.heard); silent > forgetAfter || len(m.lives) > mostLives && silent > time.Minute {
			delete(m.lives, id)
		} else if !m.alive(l, now) {
			l.readings = l.readings[len(l.readings)-1:]
		}
	}
}

func (m *Monitor) alive(l *life, now time.Time) bool {
	return !l.finished && now.Sub(l.heard) <= max(recent, 3*m.history.lastRound)
}

// Failures returns the recent kinds of failure, latest first.
func (m *Monitor) Failures() []telemetry.Failure {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]telemetry.Failure{}, m.latestFailures()...)
}

// Spans returns those that finished workers left.
func (m *Monitor) Spans() []telemetry.Span {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.spans)
}

// Settings returns those of the worker that started last.
func (m *Monitor) Settings() api.Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := api.Settings{Topology: append([]config.Setting{}, m.graph.Settings...), Components: map[string][]config.Setting{}}
	for _, c := range m.graph.Components {
		if len(c.Settings) > 0 {
			s.Components[c.Name] = c.Settings
		}
	}
	return s
}

// AddTo adds the topology's metrics to a page.
func (m *Monitor) AddTo(page *telemetry.Page, topology string, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var tasks []telemetry.Task
	paces := m.paces(now)
	for _, id := range slices.Sorted(maps.Keys(m.tasks)) {
		t := m.tasks[id].Task
		t.Levels = paces[id].levels
		tasks = append(tasks, t)
		page.Gauge(telemetry.Capacity, paces[id].capacity(), telemetry.TaskLabels(topology, t.Component, id)...)
	}
	page.AddTasks(topology, m.graph, tasks, m.since)
}
