package insight

import (
	"maps"
	"slices"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

// Past is the part of a monitor that workers cannot tell a new leader: the history, and the errors of workers
// that have ended.
type Past struct {
	// Until is the end of the last round, by the leader's clock. It asks for what follows.
	Until    time.Time           `json:"until"`
	Failures []telemetry.Failure `json:"failures"`
	Rounds   []api.Point         `json:"rounds"`
	Minutes  []api.Point         `json:"minutes"`
	// OpenMinute has the rounds since the last of Minutes.
	OpenMinute *api.Point `json:"open_minute,omitempty"`
}

// PastAfter returns what has been added since an earlier Until, or everything for the zero time.
func (m *Monitor) PastAfter(after time.Time) Past {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.history
	past := Past{Until: h.fine.began, Rounds: h.fine.after(after), Minutes: h.coarse.after(after)}
	if open := h.openMinute(m.graph); open != nil {
		past.OpenMinute = new(open.view())
	}
	for id, f := range m.failures {
		if !m.failureHeard[id].Before(after) {
			past.Failures = append(past.Failures, f)
		}
	}
	return past
}

// Follow adds the leader's past to a standby's monitor, which takes no snapshots. What it has already is skipped.
func (m *Monitor) Follow(past Past) {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.history
	m.keepFailures(past.Failures, time.Time{})
	h.fine.extend(past.Rounds, fineFor)
	h.coarse.extend(past.Minutes, coarseFor)
	h.followedMinute = nil
	if past.OpenMinute != nil {
		h.followedMinute = new(pointOf(*past.OpenMinute))
	}
}

// Successor returns a monitor that has this one's errors and history, and has heard no worker.
func (m *Monitor) Successor(now time.Time) *Monitor {
	past, next := m.PastAfter(time.Time{}), New()
	if past.OpenMinute != nil {
		past.Minutes, past.OpenMinute = append(past.Minutes, *past.OpenMinute), nil
	}
	// The last leader's clock may have been ahead, and points must stay in order.
	isAhead := func(p api.Point) bool { return p.Time.After(now) }
	past.Rounds, past.Minutes = slices.DeleteFunc(past.Rounds, isAhead), slices.DeleteFunc(past.Minutes, isAhead)
	next.Follow(past)
	return next
}

func (s *series) after(t time.Time) (views []api.Point) {
	for _, p := range s.points {
		if p.time.After(t) {
			views = append(views, p.view())
		}
	}
	return views
}

func (s *series) extend(views []api.Point, keepFor time.Duration) {
	for _, view := range views {
		p := pointOf(view)
		if n := len(s.points); n > 0 {
			last := s.points[n-1]
			if !p.time.After(last.time) {
				continue
			}
			if slices.Equal(p.names, last.names) {
				p.names = last.names
			}
		}
		s.points = append(s.points, p)
		s.trim(p.time, keepFor)
	}
}

func pointOf(view api.Point) point {
	p := point{time: view.Time, seconds: view.Seconds, names: slices.Sorted(maps.Keys(view.Components))}
	for _, name := range p.names {
		p.steps = append(p.steps, view.Components[name])
	}
	p.steps = append(p.steps, view.Spouts)
	return p
}
