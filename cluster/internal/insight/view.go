package insight

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/driver"
)

// pace is what a task has done lately. It is zero if its worker is silent.
type pace struct {
	telemetry.Totals
	span       time.Duration
	heldGrowth int64
	sent       []uint64
	levels     telemetry.Levels
}

func (p pace) capacity() float64 { return capacityOf(&p.Totals, p.span) }

func (p pace) perSecond(n uint64) float64 { return float64(n) / max(p.span, 1).Seconds() }

func (m *Monitor) paces(now time.Time) map[int]pace {
	paces := map[int]pace{}
	for _, l := range m.lives {
		if !m.alive(l, now) {
			continue
		}
		first, last := l.readings[0], l.latest()
		for i := range last.Tasks {
			from, to := &first.Tasks[i], &last.Tasks[i]
			if t := m.tasks[to.ID]; t == nil || t.life != l {
				continue
			}
			p := pace{span: last.Uptime - first.Uptime, heldGrowth: to.Held - from.Held, levels: to.Levels}
			p.AddGrowth(&from.Totals, &to.Totals)
			for output := range to.Sent {
				p.sent = append(p.sent, to.Sent[output]-sentOn(from, output))
			}
			paces[to.ID] = p
		}
	}
	return paces
}

// Metrics returns how the topology is doing.
func (m *Monitor) Metrics(now time.Time) api.Metrics {
	m.mu.Lock()
	defer m.mu.Unlock()
	view := api.Metrics{Time: now.UTC(), Components: []api.ComponentMetrics{}, Edges: []api.EdgeMetrics{}, Workers: m.workers(now)}
	paces, edgeRates := m.paces(now), map[edgeKey]float64{}
	var spouts sum
	var spoutTotal tally
	var load executorLoad
	working := map[string]int64{}
	for _, c := range m.graph.Components {
		component, all := api.ComponentMetrics{Name: c.Name, Spout: c.Spout, Executors: c.Executors, Tasks: []api.TaskMetrics{}}, sum{}
		outputs := outputsOf(m.graph, c.Name)
		for id := c.FirstTask; id < c.FirstTask+c.Tasks; id++ {
			t, p := m.tasks[id], paces[id]
			if t == nil {
				continue
			}
			var one sum
			for _, s := range []*sum{&one, &all} {
				s.add(p, c.Spout, t.Own)
			}
			all.capacity = max(all.capacity, load.add(c, id, &p.Totals, p.span))
			if c.Spout {
				spouts.add(p, true, nil)
				spouts.capacity = max(spouts.capacity, all.capacity)
			}
			total := tally{Totals: t.Totals}
			for i := range min(len(outputs), len(t.Sent)) {
				if total.transferred += t.Sent[i]; i < len(p.sent) {
					edgeRates[outputs[i]] += p.perSecond(p.sent[i])
				}
			}
			component.Tasks = append(component.Tasks, api.TaskMetrics{ID: id, Worker: t.life.latest().Worker, Figures: one.figures(&total, c.Spout)})
		}
		total := cmp.Or(m.components[c.Name], &tally{})
		if component.Figures, component.Skew = all.figures(total, c.Spout), skewOf(component.Tasks, c.Spout); c.Spout {
			spoutTotal.add(total)
		} else {
			spoutTotal.Retried += total.Retried
			spoutTotal.DeadLettered += total.DeadLettered
			spouts.rates.Retried += all.rates.Retried
		}
		if at := all.own["gale_checkpoint_timestamp"]; at != nil {
			view.LastCheckpoint = time.UnixMilli(int64(1000 * at.Value)).UTC()
		}
		view.Components, working[c.Name] = append(view.Components, component), all.levels.Working
	}
	for _, e := range m.graph.Edges {
		key := edgeKey{e.From, e.Stream, e.To}
		view.Edges = append(view.Edges, api.EdgeMetrics{Edge: e, Total: m.edges[key], PerSecond: edgeRates[key]})
	}
	view.Spouts = spouts.figures(&spoutTotal, true)
	view.Bottleneck = findBottleneck(view.Components, working)
	view.Stall, view.Summary = m.stall(now), m.summary(now)
	return view
}

func (m *Monitor) workers(now time.Time) []api.WorkerMetrics {
	running := map[*life]bool{}
	for _, t := range m.tasks {
		running[t.life] = m.alive(t.life, now)
	}
	workers := []api.WorkerMetrics{}
	for l, alive := range running {
		if first, last := l.readings[0], l.latest(); alive {
			cores := float64(last.CPU-first.CPU) / float64(max(last.Uptime-first.Uptime, 1))
			workers = append(workers, api.WorkerMetrics{Index: last.Worker, Started: last.Started.UTC(), Cores: cores, MemoryBytes: last.MemoryBytes})
		}
	}
	slices.SortFunc(workers, func(a, b api.WorkerMetrics) int { return a.Index - b.Index })
	return workers
}

// sum adds up tasks' paces.
type sum struct {
	rates             api.Rates
	latency           telemetry.Histogram
	levels            telemetry.Levels
	capacity, blocked float64
	tasks             int
	own               map[string]*telemetry.Metric
}

func (s *sum) add(p pace, spout bool, own map[string]telemetry.Metric) {
	s.rates.Emitted += p.perSecond(p.Emitted)
	s.rates.Executed += p.perSecond(p.Executed)
	s.rates.Acked += p.perSecond(ackedOf(&p.Totals, spout, p.heldGrowth))
	s.rates.Failed += p.perSecond(p.AllFailed())
	s.rates.Retried += p.perSecond(p.Retried)
	s.latency.AddGrowth(&telemetry.Histogram{}, &p.Latency)
	s.levels.Add(p.levels)
	s.capacity, s.blocked, s.tasks = max(s.capacity, p.capacity()), s.blocked+min(float64(p.Blocked)/float64(max(p.span, 1)), 1), s.tasks+1
	for name, metric := range own {
		if s.own == nil {
			s.own = map[string]*telemetry.Metric{}
		}
		s.own[name] = cmp.Or(s.own[name], &telemetry.Metric{Kind: metric.Kind})
		s.own[name].Value += metric.Value
		s.own[name].Times.AddGrowth(&telemetry.Histogram{}, &metric.Times)
	}
}

func (s *sum) figures(total *tally, spout bool) api.Figures {
	f := api.Figures{
		Total: api.Counts{
			Emitted: total.Emitted, Transferred: total.transferred, Executed: total.Executed, Acked: ackedOf(&total.Totals, spout, s.levels.Held),
			Failed: total.AllFailed(), FailedBy: map[string]uint64{}, Replayed: total.Replayed, DeadLettered: total.DeadLettered,
			Retried: total.Retried, Restarts: total.Restarts, MeanMillis: api.Millis(total.Latency.Mean()),
		},
		PerSecond: s.rates, Latency: latencyOf(&s.latency), Capacity: s.capacity, Blocked: s.blocked / float64(max(s.tasks, 1)),
		Queued: s.levels.Queued, Held: s.levels.Held, Pending: s.levels.Pending, Lag: s.levels.Lag, Own: map[string]api.OwnMetric{},
		Watermark: s.levels.Watermark,
	}
	for i, cause := range driver.Causes {
		if total.Failed[i] > 0 {
			f.Total.FailedBy[string(cause)] = total.Failed[i]
		}
	}
	for name, metric := range s.own {
		view := api.OwnMetric{Kind: string(metric.Kind), Value: metric.Value}
		if metric.Kind == driver.TimerMetric {
			view.Value, view.Latency = float64(metric.Times.Count()), new(latencyOf(&metric.Times))
		}
		f.Own[name] = view
	}
	return f
}

// ackedOf takes a bolt to have acked what it has executed and has neither failed nor come to hold.
func ackedOf(t *telemetry.Totals, spout bool, heldGrowth int64) uint64 {
	if spout {
		return t.Acked
	}
	return uint64(max(int64(t.Executed)-int64(t.AllFailed())-heldGrowth, 0))
}

func latencyOf(h *telemetry.Histogram) api.Latency {
	return api.Latency{MeanMillis: api.Millis(h.Mean()), P50Millis: api.Millis(h.Quantile(0.5)), P99Millis: api.Millis(h.Quantile(0.99))}
}

func loadOf(f api.Figures, spout bool) float64 {
	if spout {
		return f.PerSecond.Emitted
	}
	return f.PerSecond.Executed
}

func skewOf(tasks []api.TaskMetrics, spout bool) float64 {
	var most, all float64
	for _, t := range tasks {
		most, all = max(most, loadOf(t.Figures, spout)), all+loadOf(t.Figures, spout)
	}
	if all == 0 {
		return 0
	}
	return most / all * float64(len(tasks))
}
