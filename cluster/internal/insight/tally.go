package insight

import (
	"maps"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/driver"
)

type edgeKey struct{ from, stream, to string }

type tally struct {
	telemetry.Totals
	transferred uint64
}

type taskTally struct {
	telemetry.Task
	// life is the process that runs the task now.
	life *life
}

func outputsOf(g *telemetry.Graph, component string) (keys []edgeKey) {
	for _, e := range g.Edges {
		if e.From == component {
			keys = append(keys, edgeKey{e.From, e.Stream, e.To})
		}
	}
	return keys
}

func sentOn(t *telemetry.Task, output int) uint64 {
	if output < len(t.Sent) {
		return t.Sent[output]
	}
	return 0
}

// count adds the growth of one task between two readings.
func (m *Monitor) count(l *life, from, to *telemetry.Task, span time.Duration, news bool, load *executorLoad) {
	if l.era != m.era {
		return
	}
	var growth tally
	growth.AddGrowth(&from.Totals, &to.Totals)
	task := m.tasks[to.ID]
	if task != nil && task.life != l && !sameTasks(l.graph, m.graph) {
		task = nil
	}
	for i, key := range outputsOf(l.graph, to.Component) {
		sent := sentOn(to, i) - sentOn(from, i)
		growth.transferred += sent
		if m.edges[key] += sent; task != nil && i < len(task.Sent) {
			task.Sent[i] += sent
		}
	}
	if m.components[to.Component] == nil {
		m.components[to.Component] = &tally{}
	}
	if m.components[to.Component].add(&growth); task != nil {
		task.Totals.Add(&growth.Totals)
		task.addOwn(from.Own, to.Own, task.life == l)
	}
	if task != nil && task.life == l {
		task.Levels = to.Levels
	}
	if news {
		capacity := load.add(componentOf(l.graph, to.Component), to.ID, &growth.Totals, span)
		m.history.add(to.Component, &growth, to.Held-from.Held, capacity)
	}
}

// addOwn adds the growth of a component's own metrics. A gauge is that of the present worker.
func (t *taskTally) addOwn(from, to map[string]telemetry.Metric, present bool) {
	if present {
		maps.DeleteFunc(t.Own, func(_ string, m telemetry.Metric) bool { return m.Kind == driver.GaugeMetric })
	}
	for name, now := range to {
		sum, known := t.Own[name]
		if now.Kind == driver.GaugeMetric && !present || !known && len(t.Own) >= mostOwn {
			continue
		}
		if before := from[name]; now.Kind == driver.GaugeMetric || sum.Kind != now.Kind {
			sum = now
		} else {
			sum.Value += now.Value - before.Value
			sum.Times.AddGrowth(&before.Times, &now.Times)
		}
		t.Own[name] = sum
	}
}

func (t *tally) add(other *tally) {
	t.Add(&other.Totals)
	t.transferred += other.transferred
}

func capacityOf(t *telemetry.Totals, span time.Duration) float64 {
	return min(float64(t.Busy+t.Full)/float64(max(span, 1)), 1)
}
