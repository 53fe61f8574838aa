package main

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// An engine runs a workload until ctx ends, then drains and returns.
type engine func(ctx context.Context, w workload, m *meter) error

var engines = map[string]engine{"gale": runGale, "channels": runChannels, "loop": runLoop}

// meter is what an engine reports to. Each stage counts by itself and reports
// once, at its end, so that counting adds no shared state to the hot path.
type meter struct {
	inputs []string
	begun  time.Time
	// offered counts the spout's emits, and arrived the tuples that reached the last stage.
	offered, arrived atomic.Int64

	// started is called as the spout begins, and closed after each stage has reported.
	started, closed func()

	mu        sync.Mutex
	latencies *hdrhistogram.Histogram
}

func newMeter(inputs []string) *meter {
	return &meter{inputs: inputs, begun: time.Now(), latencies: hdrhistogram.New(1, int64(time.Hour), 3), started: func() {}, closed: func() {}}
}

func (m *meter) quantileMillis(q float64) float64 {
	return float64(m.latencies.ValueAtQuantile(q)) / 1e6
}

// now is never zero, so that zero can mean "not sampled".
func (m *meter) now() time.Duration { return time.Since(m.begun) + 1 }

func (m *meter) recordLatency(since time.Duration) {
	latency := m.now() - since
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.latencies.RecordValue(int64(min(latency, time.Hour))) // in range by construction
}

// sampleMask picks the inputs whose latency is taken: all at a set rate, and otherwise one in 1,024.
func (w workload) sampleMask() int64 {
	if w.perSecond > 0 {
		return 0
	}
	return 1023
}

// untilDue returns how long to wait before input number n is due, at a set rate.
func (m *meter) untilDue(n int64, perSecond int) time.Duration {
	return time.Duration(n)*(time.Second/time.Duration(perSecond)) - m.now()
}

// measure runs a workload twice, to warm up and in earnest. The second run is
// timed from start to drained, so nothing still in a queue counts as done.
func measure(w workload, run engine, duration time.Duration) (result, error) {
	inputs := w.inputs()
	if _, err := runFor(w, run, inputs, duration/5); err != nil {
		return result{}, err
	}
	runtime.GC()
	middle := make(chan [2]usage, 1)
	if w.graph == idle {
		go func() { middle <- usageOfMiddle(duration) }()
	}
	before := readUsage()
	m, err := runFor(w, run, inputs, duration)
	if err != nil {
		return result{}, err
	}
	after := readUsage()
	if w.graph == idle {
		span := <-middle
		before, after = span[0], span[1]
	}

	elapsed, offered := after.at.Sub(before.at).Seconds(), m.offered.Load()
	r := result{
		Seconds:      elapsed,
		PerSec:       float64(offered) / elapsed,
		P50Millis:    m.quantileMillis(50),
		P99Millis:    m.quantileMillis(99),
		CPUPercent:   100 * (after.cpu - before.cpu).Seconds() / elapsed,
		RSSMegabytes: after.peakRSS / 1e6,
	}
	if offered > 0 {
		r.AllocsPerTuple = float64(after.allocations-before.allocations) / float64(offered+m.arrived.Load())
	}
	return r, nil
}

func runFor(w workload, run engine, inputs []string, duration time.Duration) (*meter, error) {
	m := newMeter(inputs)
	ctx, cancel := context.WithTimeout(context.Background(), duration)
	defer cancel()
	if err := run(ctx, w, m); err != nil {
		return nil, err
	}
	return m, w.audit(m.offered.Load(), m.arrived.Load())
}

func (w workload) audit(offered, arrived int64) error {
	if want := offered * w.fanOut(); arrived != want {
		return fmt.Errorf("%d tuples reached the last stage and %d should have", arrived, want)
	}
	return nil
}

// usageOfMiddle leaves out starting and stopping, which are not part of being idle.
func usageOfMiddle(duration time.Duration) [2]usage {
	time.Sleep(duration / 10)
	before := readUsage()
	time.Sleep(duration * 8 / 10)
	return [2]usage{before, readUsage()}
}

type usage struct {
	at          time.Time
	cpu         time.Duration
	peakRSS     float64
	allocations uint64
}

func readUsage() usage {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r) // fails only on bad arguments
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	u := usage{time.Now(), time.Duration(r.Utime.Nano() + r.Stime.Nano()), float64(r.Maxrss), memory.Mallocs}
	if runtime.GOOS != "darwin" { // the others count kibibytes
		u.peakRSS *= 1024
	}
	return u
}
