package telemetry

import (
	"math"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// Histogram counts durations in the buckets of driver.Bounds.
type Histogram struct {
	Counts  [len(driver.Bounds) + 1]uint64 `json:"counts"`
	Seconds float64                        `json:"seconds"`
}

// HistogramOf reads a live histogram.
func HistogramOf(live *driver.Histogram) (h Histogram) {
	for i := range h.Counts {
		h.Counts[i] = live.Counts[i].Load()
	}
	h.Seconds = live.Seconds.Load()
	return h
}

// Count returns the number of durations.
func (h *Histogram) Count() (n uint64) {
	for _, count := range h.Counts {
		n += count
	}
	return n
}

// Mean returns zero if there are no durations.
func (h *Histogram) Mean() time.Duration {
	return time.Duration(h.Seconds / float64(max(h.Count(), 1)) * float64(time.Second))
}

// Quantile estimates within its bucket. If that is the only bucket in use, the mean is the better guess.
func (h *Histogram) Quantile(q float64) time.Duration {
	total := h.Count()
	rank, lower := q*float64(total), time.Duration(0)
	for i, upper := range driver.Bounds {
		switch count := float64(h.Counts[i]); {
		case h.Counts[i] == total:
			return h.Mean()
		case count > 0 && rank <= count:
			return lower + time.Duration(float64(upper-lower)*rank/count)
		default:
			rank, lower = rank-count, upper
		}
	}
	return max(lower, h.Mean())
}

// AddGrowth adds what was counted between two readings.
func (h *Histogram) AddGrowth(from, to *Histogram) {
	for i := range h.Counts {
		h.Counts[i] += to.Counts[i] - from.Counts[i]
	}
	h.Seconds += to.Seconds - from.Seconds
}

// AddGrowth adds what was counted between two readings.
func (t *Totals) AddGrowth(from, to *Totals) {
	t.Emitted += to.Emitted - from.Emitted
	t.Executed += to.Executed - from.Executed
	t.Acked += to.Acked - from.Acked
	for i := range t.Failed {
		t.Failed[i] += to.Failed[i] - from.Failed[i]
	}
	t.Replayed += to.Replayed - from.Replayed
	t.Retried += to.Retried - from.Retried
	t.DeadLettered += to.DeadLettered - from.DeadLettered
	t.Restarts += to.Restarts - from.Restarts
	t.Tally.AddGrowth(&from.Tally, &to.Tally)
	t.Busy += max(to.Busy-from.Busy, 0) // a reading may fall between a task's look at the clock and its use
	t.Blocked += max(to.Blocked-from.Blocked, 0)
	t.Full += max(to.Full-from.Full, 0)
	t.Latency.AddGrowth(&from.Latency, &to.Latency)
}

// Add sums two tasks or two spans of time.
func (t *Totals) Add(other *Totals) { t.AddGrowth(&Totals{}, other) }

// AllFailed sums the causes.
func (t *Totals) AllFailed() (n uint64) {
	for _, count := range t.Failed {
		n += count
	}
	return n
}

// Add sums two tasks. Their watermark is the earlier one.
func (l *Levels) Add(other Levels) {
	l.Queued += other.Queued
	l.Held += other.Held
	l.Working += other.Working
	l.Pending += other.Pending
	if sum := other.Lag; sum != nil {
		if l.Lag != nil {
			sum = new(*sum + *l.Lag)
		}
		l.Lag = sum
	}
	if other.Watermark != nil && (l.Watermark == nil || other.Watermark.Before(*l.Watermark)) {
		l.Watermark = other.Watermark
	}
}

// Read fills in what the counters that a task shares with the SDK have.
func (t *Task) Read(c *driver.Counters) {
	t.Emitted, t.Executed, t.Acked = c.Emitted.Load(), c.Executed.Load(), c.Acked.Load()
	t.Replayed, t.Retried, t.DeadLettered = c.Replayed.Load(), c.Retried.Load(), c.DeadLettered.Load()
	for i, cause := range driver.Causes {
		t.Failed[i] = c.Failed(cause).Load()
	}
	t.Held, t.Working, t.Lag = c.Held.Load(), c.Working.Load(), c.Lag.Load()
	t.Tally, t.LetterBytes = c.Tally.Load(), c.LetterBytes.Load()
	t.Clock = Clock{Idle: c.Idle.Load(), Ended: c.Ended.Load()}
	if laggard := c.Laggard.Load(); laggard != nil {
		t.Clock.Laggard = *laggard
	}
	// The instant before the end of time says that only inputs with no event time are left.
	if at := c.Watermark.Load(); at != math.MinInt64 && at < math.MaxInt64-1 && !t.Clock.Ended {
		t.Watermark = new(time.Unix(0, at).UTC())
	}
	if outage := c.Outage.Load(); outage != nil {
		t.Waits.Outage, t.Waits.InOutage = driver.Clip(outage.Error, errorBytes), max(time.Since(outage.Since), 1)
	}
	for name, live := range c.Own.Range {
		if t.Own == nil {
			t.Own = map[string]Metric{}
		}
		m := live.(*driver.Metric)
		t.Own[name.(string)] = Metric{m.Kind, m.Value.Load(), HistogramOf(&m.Times)}
	}
}
