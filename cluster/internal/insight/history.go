package insight

import (
	"slices"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

// History has a point for each round of the last five minutes, and for each minute of the last day.
const (
	fineFor, coarseFor = 5 * time.Minute, 24 * time.Hour
	coarseStep         = time.Minute
)

type history struct {
	fine, coarse series
	lastRound    time.Duration
	// followedMinute is the leader's open minute, on a standby.
	followedMinute *point
}

type series struct {
	points []point
	began  time.Time
	open   map[string]*openStep
}

// point shares its names with its neighbours, which a map could not.
type point struct {
	time    time.Time
	seconds float64
	names   []string
	// steps has one for each name, and then that of all spouts.
	steps []api.Step
}

type openStep struct {
	tally
	heldGrowth int64
	// capacity sums each round's busiest executor, weighted by the round's seconds.
	capacity, roundCapacity float64
}

func (h *history) add(component string, growth *tally, heldGrowth int64, capacity float64) {
	for _, s := range []*series{&h.fine, &h.coarse} {
		step := s.step(component)
		step.add(growth)
		step.heldGrowth, step.roundCapacity = step.heldGrowth+heldGrowth, max(step.roundCapacity, capacity)
	}
}

func (s *series) step(component string) *openStep {
	if s.open == nil {
		s.open = map[string]*openStep{}
	}
	if s.open[component] == nil {
		s.open[component] = &openStep{}
	}
	return s.open[component]
}

func (h *history) endRound(g *telemetry.Graph, now time.Time) {
	if h.fine.began.IsZero() {
		h.fine.began, h.coarse.began = now.Add(-time.Second), now.Add(-time.Second)
	}
	h.lastRound = now.Sub(h.fine.began)
	for _, s := range []*series{&h.fine, &h.coarse} {
		for _, step := range s.open {
			step.capacity, step.roundCapacity = step.capacity+step.roundCapacity*h.lastRound.Seconds(), 0
		}
	}
	if h.fine.close(g, now, fineFor); now.Sub(h.coarse.began) >= coarseStep {
		h.coarse.close(g, now, coarseFor)
	}
}

func (s *series) close(g *telemetry.Graph, now time.Time, keepFor time.Duration) {
	if len(g.Components) > 0 && now.After(s.began) {
		s.points = append(s.points, s.present(g, now))
	}
	s.trim(now, keepFor)
	s.began, s.open = now, nil
}

func (s *series) trim(now time.Time, keepFor time.Duration) {
	for len(s.points) > 0 && now.Sub(s.points[0].time) > keepFor {
		s.points = s.points[1:]
	}
}

// openMinute returns the rounds since the last whole minute as one point, or nil if there are none.
func (h *history) openMinute(g *telemetry.Graph) *point {
	if h.fine.began.After(h.coarse.began) && len(g.Components) > 0 {
		return new(h.coarse.present(g, h.fine.began))
	}
	return h.followedMinute
}

func (p point) view() api.Point {
	view := api.Point{
		Time: p.time.UTC(), Seconds: p.seconds, Spouts: p.steps[len(p.names)], Components: map[string]api.Step{},
	}
	for i, name := range p.names {
		view.Components[name] = p.steps[i]
	}
	return view
}

func (s *series) present(g *telemetry.Graph, now time.Time) point {
	p := point{time: now, seconds: now.Sub(s.began).Seconds()}
	var spouts openStep
	for _, c := range g.Components {
		step := s.step(c.Name)
		if p.names, p.steps = append(p.names, c.Name), append(p.steps, step.view(c.Spout, p.seconds)); c.Spout {
			spouts.add(&step.tally)
			spouts.capacity = max(spouts.capacity, step.capacity)
		} else {
			spouts.Retried += step.Retried
		}
	}
	if p.steps = append(p.steps, spouts.view(true, p.seconds)); len(s.points) > 0 && slices.Equal(p.names, s.points[len(s.points)-1].names) {
		p.names = s.points[len(s.points)-1].names
	}
	return p
}

func (o *openStep) view(spout bool, seconds float64) api.Step {
	return api.Step{
		Emitted: o.Emitted, Transferred: o.transferred, Executed: o.Executed, Acked: ackedOf(&o.Totals, spout, o.heldGrowth), Failed: o.AllFailed(),
		Retried: o.Retried, Latency: latencyOf(&o.Latency), Capacity: min(o.capacity/seconds, 1),
	}
}

// History returns the points of the time before now, oldest first.
func (m *Monitor) History(span time.Duration, now time.Time) []api.Point {
	m.mu.Lock()
	defer m.mu.Unlock()
	h := &m.history
	points := h.fine.points
	if span > fineFor {
		points = h.coarse.points
		if open := h.openMinute(m.graph); open != nil {
			points = append(slices.Clip(points), *open)
		}
	}
	views := []api.Point{}
	for _, p := range points {
		if now.Sub(p.time) < span {
			views = append(views, p.view())
		}
	}
	return views
}
