package insight

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
)

const (
	// saturated is the capacity from which a task is taken to have no room left.
	saturated = 0.8
	// throttled is the share of time from which a spout counts as held back.
	throttled = 0.5
	// longWait is a wait at a bolt, in seconds, that needs explaining even if no spout is held back.
	longWait = 1.0
	// longestWait stands for the wait at a bolt that settles nothing.
	longestWait = 3600.0
)

const moreTasks = "Raise its parallelism, or make it faster."

// findBottleneck looks for a bolt with no time to spare, then for one at which tuples pile up, as they do
// where the work is in another process, and then for a spout that is flat out. Working counts each bolt's
// held tuples on which something is at work.
func findBottleneck(components []api.ComponentMetrics, working map[string]int64) *api.Bottleneck {
	bolts := slices.DeleteFunc(slices.Clone(components), func(c api.ComponentMetrics) bool { return c.Spout })
	heldBack := slices.ContainsFunc(components, func(c api.ComponentMetrics) bool { return c.Spout && c.Blocked >= throttled })
	waiting := func(c api.ComponentMetrics) int64 {
		if heldBack { // then even tuples that wait for a commit are in the way
			return c.Queued + c.Held
		}
		return c.Queued + working[c.Name]
	}
	wait := func(c api.ComponentMetrics) float64 { // by Little's law
		if c.Blocked >= throttled || waiting(c) == 0 {
			return 0
		}
		return min(float64(waiting(c))/(c.PerSecond.Acked+c.PerSecond.Failed), longestWait)
	}
	if len(bolts) > 0 {
		// Of several that are saturated, as when they share the cores, it is the one with the longest line.
		busiest := slices.MaxFunc(bolts, func(a, b api.ComponentMetrics) int {
			return cmp.Or(cmp.Compare(min(a.Capacity, saturated), min(b.Capacity, saturated)), cmp.Compare(wait(a), wait(b)), cmp.Compare(a.Capacity, b.Capacity))
		})
		if busiest.Capacity >= saturated {
			return saturatedBolt(busiest)
		}
		slowest := slices.MaxFunc(bolts, func(a, b api.ComponentMetrics) int { return cmp.Compare(wait(a), wait(b)) })
		if seconds := wait(slowest); seconds >= longestWait {
			return &api.Bottleneck{Component: slowest.Name, Reason: fmt.Sprintf("It has %d tuples and is finishing none.", waiting(slowest)), Advice: lookInside}
		} else if seconds >= longWait || heldBack && seconds > 0 {
			reason := fmt.Sprintf("It has %d unfinished tuples, and each stays for about %s.", waiting(slowest), spoken(1000*seconds))
			return &api.Bottleneck{Component: slowest.Name, Reason: reason, Advice: moreTasks}
		}
	}
	for _, c := range components {
		if c.Spout && c.Capacity >= saturated {
			reason := fmt.Sprintf("The spout is busy %.0f%% of the time, and the bolts keep up with it.", 100*c.Capacity)
			return &api.Bottleneck{Component: c.Name, Reason: reason, Advice: moreTasks}
		}
	}
	return nil
}

const lookInside = "Look at its errors and logs, and at what it calls."

func saturatedBolt(c api.ComponentMetrics) *api.Bottleneck {
	b := &api.Bottleneck{Component: c.Name, Advice: moreTasks}
	switch {
	case c.PerSecond.Executed == 0 && c.Held == 0:
		b.Reason, b.Advice = "It is stuck in one call.", lookInside
	case c.Latency.MeanMillis*c.PerSecond.Executed/1000 < c.Capacity/2 && c.Held > 0:
		b.Reason = fmt.Sprintf("It holds all the tuples that it may %.0f%% of the time, and finishes %.0f a second.", 100*c.Capacity, c.PerSecond.Acked)
		b.Advice = "What it writes to or calls is slow or down. " + lookInside
	default:
		b.Reason = fmt.Sprintf("It is busy %.0f%% of the time, at %s a tuple, with %d queued.", 100*c.Capacity, spoken(c.Latency.MeanMillis), c.Queued)
	}
	hottest, others := api.TaskMetrics{}, 0.0
	for _, t := range c.Tasks {
		if others += t.Capacity; t.Capacity > hottest.Capacity {
			hottest = t
		}
	}
	if n := len(c.Tasks); n > 1 && (others-hottest.Capacity)/float64(n-1) < hottest.Capacity/2 {
		if b.Task = hottest.ID; c.Skew > 1.3 && b.Advice == moreTasks {
			b.Advice = fmt.Sprintf("Task %d has far more to do than the others, so more tasks will not help. Look for a hot key, or use the partial-key grouping.", hottest.ID)
		}
	}
	if b.Advice == moreTasks && c.Executors > 0 && c.Executors < len(c.Tasks) {
		b.Advice = fmt.Sprintf("Raise its executors from %d, since its %d tasks take turns on them, or make it faster.",
			c.Executors, len(c.Tasks))
	}
	return b
}

// spoken gives a duration to about two digits.
func spoken(millis float64) string {
	d, unit := time.Duration(millis*float64(time.Millisecond)), time.Duration(1)
	for d >= 100*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
