package insight

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

// Stall returns why the topology makes no progress, or nil if it does or has nothing to do.
func (m *Monitor) Stall(now time.Time) *telemetry.Stall {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.stall(now)
}

// MarkStalled changes the state of a running topology that is stalled. Any other state says more, and stays.
func (m *Monitor) MarkStalled(t *api.Topology, now time.Time) {
	if t.State != "running" {
		return
	}
	if stall := m.Stall(now); stall != nil {
		t.State, t.Reason, t.Stall = "stalled", stall.Reason, stall
	}
}

func (m *Monitor) stall(now time.Time) *telemetry.Stall {
	e := telemetry.Evidence{Now: now, Failures: m.latestFailures()}
	for _, c := range m.graph.Components {
		for id := c.FirstTask; id < c.FirstTask+c.Tasks; id++ {
			snapshot, task := m.latestOf(id, now)
			if task == nil {
				e.Partial = true
				continue
			}
			e.StallAfter, e.Paused = snapshot.StallAfter, e.Paused || snapshot.Paused
			if snapshot.Checkpointing != nil {
				e.Checkpointing = snapshot.Checkpointing
			}
			if c.Spout {
				e.Spouts = append(e.Spouts, task)
			} else {
				e.Bolts = append(e.Bolts, task)
			}
		}
	}
	return e.Diagnose()
}

// latestOf returns a task's latest reading and the snapshot that has it, or nil if its worker is silent.
func (m *Monitor) latestOf(id int, now time.Time) (*telemetry.Snapshot, *telemetry.Task) {
	tally := m.tasks[id]
	if tally == nil || !m.alive(tally.life, now) {
		return nil, nil
	}
	s := tally.life.latest()
	i := slices.IndexFunc(s.Tasks, func(t telemetry.Task) bool { return t.ID == id })
	if i < 0 {
		return nil, nil
	}
	return s, &s.Tasks[i]
}
