package telemetry

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/gale-stream/gale/topology/driver"
)

// ScopeName is the instrumentation scope of Gale's spans and metrics.
const ScopeName = "github.com/gale-stream/gale"

// Producer is a source of metrics for OTLP or Prometheus. It adds the current values to a page.
type Producer func(*Page)

// Produce implements the OpenTelemetry SDK's metric.Producer.
func (p Producer) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	page := &Page{now: time.Now(), indexOf: map[string]int{}}
	p(page)
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: ScopeName}, Metrics: page.metrics}}, nil
}

// Page collects the data points of one export or scrape.
type Page struct {
	now, since time.Time
	metrics    []metricdata.Metrics
	// indexOf maps the name of an instrument to its index in metrics.
	indexOf map[string]int
}

// Instrument names and describes a metric.
type Instrument struct{ Name, Unit, Help string }

var (
	emitted      = Instrument{"gale.tuples.emitted", "{tuple}", "Tuples that the task emitted, replays included."}
	transferred  = Instrument{"gale.tuples.transferred", "{tuple}", "Tuples that the task sent along an edge."}
	executed     = Instrument{"gale.tuples.executed", "{tuple}", "Tuples that the bolt was called with."}
	acked        = Instrument{"gale.tuples.acked", "{tuple}", "Trees of a spout that were acked."}
	failed       = Instrument{"gale.tuples.failed", "{tuple}", "Trees of a spout, or tuples in a bolt, that failed."}
	replayed     = Instrument{"gale.tuples.replayed", "{tuple}", "Records that a source emitted again."}
	deadLettered = Instrument{"gale.tuples.dead_lettered", "{tuple}", "Records that were given up."}
	retried      = Instrument{"gale.tuples.retried", "{tuple}", "Failed calls that a bolt tried again."}
	late         = Instrument{"gale.tuples.late", "{tuple}", "Tuples that came too late for their windows."}
	letterSpace  = Instrument{"gale.dead_letters.usage", "1", "Share of their limit that stored dead letters take."}
	watermark    = Instrument{"gale.watermark.timestamp", "s", "The task's watermark, as a Unix time."}
	restarts     = Instrument{"gale.task.restarts", "{restart}", "Crashes of the task."}
	busy         = Instrument{"gale.task.busy", "s",
		"Time in the component's code, or holding all it may. Its rate is the capacity."}
	blocked      = Instrument{"gale.task.blocked", "s", "Time held back from downstream."}
	executeTime  = Instrument{"gale.execute.duration", "s", "Time in a bolt's call for one tuple."}
	completeTime = Instrument{"gale.complete.duration", "s", "Time from a tree's emit to its ack."}
	queued       = Instrument{"gale.queue.depth", "{tuple}", "Tuples that wait for the bolt."}
	held         = Instrument{"gale.tuples.held", "{tuple}", "Tuples that the bolt holds."}
	pending      = Instrument{"gale.trees.pending", "{tree}", "Open trees of the spout."}
	lag          = Instrument{"gale.source.lag", "{record}", "How far the source is behind its input, in its own unit."}
	// Capacity is not added by AddTasks, because it needs a history of snapshots.
	Capacity = Instrument{"gale.task.capacity", "1", "Share of recent time in which the task could not have done more."}
)

// checkpointInstruments are the engine's metrics. They travel in Task.Own, under names that no component may use.
var checkpointInstruments = map[string]Instrument{
	"gale_checkpoints":          {"gale.checkpoints", "{checkpoint}", "Checkpoints that the topology completed."},
	"gale_checkpoint_timestamp": {"gale.checkpoint.timestamp", "s", "Unix time of the last complete checkpoint."},
	"gale_rollbacks": {"gale.rollbacks", "{rollback}",
		"Times that the topology went back to a checkpoint."},
	"gale_checkpoint_duration":    {"gale.checkpoint.duration", "s", "Time until a checkpoint is durable."},
	"gale_checkpoint_pause":       {"gale.checkpoint.pause", "s", "Time for which a checkpoint stops the task."},
	"gale_state_restore_duration": {"gale.state.restore.duration", "s", "Time to restore the topology's state."},
	"gale_state_keys":             {"gale.state.keys", "{key}", "Keys in the task's state."},
	"gale_state_size_bytes":       {"gale.state.size", "By", "Size of the task's state in its checkpoint."},
	"gale_state_memory_bytes":     {"gale.state.memory", "By", "Estimated size of the task's state in memory."},
	"gale_state_disk_bytes":       {"gale.state.disk", "By", "Size of the files of the task's state on disk."},
	"gale_state_cache_hits": {"gale.state.cache.hits", "{read}",
		"Reads of state on disk that found their key in memory."},
	"gale_state_cache_misses": {"gale.state.cache.misses", "{read}", "Reads of state that went to the disk."},
}

// AddTasks adds the metrics of a topology's tasks, whose totals began at since.
func (p *Page) AddTasks(topology string, g *Graph, tasks []Task, since time.Time) {
	p.since = since
	spouts := map[string]bool{}
	outputs := map[string][]Edge{}
	for _, c := range g.Components {
		spouts[c.Name] = c.Spout
	}
	for _, e := range g.Edges {
		outputs[e.From] = append(outputs[e.From], e)
	}

	for i := range tasks {
		t := &tasks[i]
		labels := TaskLabels(topology, t.Component, t.ID)
		p.addTask(t, spouts[t.Component], labels)
		edges := outputs[t.Component]
		for j, e := range edges[:min(len(t.Sent), len(edges))] {
			stream, to := attribute.String("stream", e.Stream), attribute.String("to", e.To)
			p.Sum(transferred, float64(t.Sent[j]), append(labels, stream, to)...)
		}
		for _, name := range slices.Sorted(maps.Keys(t.Own)) {
			p.addOwn(name, t.Own[name], labels)
		}
	}
}

// TaskLabels returns the labels that every metric of a task has.
func TaskLabels(topology, component string, task int) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("topology", topology),
		attribute.String("component", component),
		attribute.String("task", strconv.Itoa(task)),
	}
}

func (p *Page) addTask(t *Task, spout bool, labels []attribute.KeyValue) {
	p.Sum(emitted, float64(t.Emitted), labels...)
	for i, cause := range driver.Causes {
		p.Sum(failed, float64(t.Failed[i]), append(labels, attribute.String("cause", string(cause)))...)
	}
	p.Sum(restarts, float64(t.Restarts), labels...)
	p.Sum(busy, (t.Busy + t.Full).Seconds(), labels...)
	p.Sum(blocked, t.Blocked.Seconds(), labels...)
	p.Sum(deadLettered, float64(t.DeadLettered), labels...)
	if n := t.TupleCounts.LateRejected + t.TupleCounts.LateDropped + t.TupleCounts.LateEmitted; n > 0 || !spout {
		p.Sum(late, float64(n), labels...)
	}
	if t.MaxLetterBytes > 0 {
		p.Gauge(letterSpace, float64(t.LetterBytes)/float64(t.MaxLetterBytes), labels...)
	}
	if t.Watermark != nil {
		p.Gauge(watermark, float64(t.Watermark.UnixMilli())/1000, labels...)
	}

	if !spout {
		p.Sum(retried, float64(t.Retried), labels...)
		p.Sum(executed, float64(t.Executed), labels...)
		p.histogram(executeTime, &t.Latency, labels)
		p.Gauge(queued, float64(t.Queued), labels...)
		p.Gauge(held, float64(t.Held), labels...)
		return
	}
	p.Sum(acked, float64(t.Acked), labels...)
	p.Sum(replayed, float64(t.Replayed), labels...)
	p.histogram(completeTime, &t.Latency, labels)
	p.Gauge(pending, float64(t.Pending), labels...)
	if t.Lag != nil {
		p.Gauge(lag, float64(*t.Lag), labels...)
	}
}

// addOwn adds one of a component's own metrics. It replaces dots with underscores, as Prometheus does, so that a.b
// and a_b are one metric.
func (p *Page) addOwn(name string, m Metric, labels []attribute.KeyValue) {
	own := Instrument{
		Name: "gale.own." + strings.ReplaceAll(name, ".", "_"),
		Help: "A component's own " + string(m.Kind) + ".",
	}
	if in, ok := checkpointInstruments[name]; ok {
		own = in
	}
	switch m.Kind {
	case driver.CounterMetric:
		p.Sum(own, m.Value, labels...)
	case driver.GaugeMetric:
		p.Gauge(own, m.Value, labels...)
	case driver.TimerMetric:
		own.Unit = "s"
		p.histogram(own, &m.Times, labels)
	}
}

// updateMetric changes the data of an instrument, which it adds if necessary. It does nothing if the name already has
// data of another kind.
func updateMetric[D metricdata.Aggregation](p *Page, in Instrument, change func(*D)) {
	i, ok := p.indexOf[in.Name]
	if !ok {
		i = len(p.metrics)
		p.indexOf[in.Name] = i
		p.metrics = append(p.metrics, metricdata.Metrics{
			Name:        in.Name,
			Unit:        in.Unit,
			Description: in.Help,
			Data:        *new(D),
		})
	}
	if data, ok := p.metrics[i].Data.(D); ok {
		change(&data)
		p.metrics[i].Data = data
	}
}

func (p *Page) point(value float64, labels []attribute.KeyValue) metricdata.DataPoint[float64] {
	return metricdata.DataPoint[float64]{
		Attributes: attribute.NewSet(slices.Clone(labels)...),
		StartTime:  p.since,
		Time:       p.now,
		Value:      value,
	}
}

// Sum adds a data point of a cumulative counter.
func (p *Page) Sum(in Instrument, value float64, labels ...attribute.KeyValue) {
	updateMetric(p, in, func(d *metricdata.Sum[float64]) {
		d.Temporality = metricdata.CumulativeTemporality
		d.IsMonotonic = true
		d.DataPoints = append(d.DataPoints, p.point(value, labels))
	})
}

// Gauge adds a data point of a gauge.
func (p *Page) Gauge(in Instrument, value float64, labels ...attribute.KeyValue) {
	updateMetric(p, in, func(d *metricdata.Gauge[float64]) {
		d.DataPoints = append(d.DataPoints, p.point(value, labels))
	})
}

// coarsen merges a histogram into its major buckets, because a backend stores a series for each exported bucket.
func coarsen(h *Histogram) (bounds []float64, counts []uint64) {
	counts = []uint64{0}
	for i, count := range h.Counts {
		counts[len(bounds)] += count
		if i < len(driver.BucketBounds) && driver.IsMajorBucket(i) {
			bounds = append(bounds, driver.BucketBounds[i].Seconds())
			counts = append(counts, 0)
		}
	}
	return bounds, counts
}

func (p *Page) histogram(in Instrument, h *Histogram, labels []attribute.KeyValue) {
	updateMetric(p, in, func(d *metricdata.Histogram[float64]) {
		bounds, counts := coarsen(h)
		d.Temporality = metricdata.CumulativeTemporality
		d.DataPoints = append(d.DataPoints, metricdata.HistogramDataPoint[float64]{
			Attributes:   p.point(0, labels).Attributes,
			StartTime:    p.since,
			Time:         p.now,
			Count:        h.Count(),
			Sum:          h.Seconds,
			Bounds:       bounds,
			BucketCounts: counts,
		})
	})
}
