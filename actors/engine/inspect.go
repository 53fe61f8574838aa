package engine

import (
	"errors"
	"fmt"
	"runtime/metrics"
	"slices"
	"syscall"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/driver"
)

// This file shows a worker to those outside it. All of it is safe from any goroutine.

// Recorder returns the worker's traces and failures.
func (w *Worker) Recorder() *telemetry.Recorder { return w.recorder }

// Snapshot returns the worker's totals. Seen maps the lives that the asker knows to the serial that it has of each.
func (w *Worker) Snapshot(seen map[string]uint64) telemetry.Snapshot {
	s := telemetry.Snapshot{Life: w.recorder.Life, Worker: w.place.Index, Started: w.born, Uptime: w.now()}
	for _, t := range w.tasks {
		s.Tasks = append(s.Tasks, t.snapshot(s.Uptime))
	}
	s.StallAfter, s.Paused = w.stallAfter(), mode(w.wanted.Load()) == paused
	if c := w.rounds.coordinator; c != nil {
		s.Checkpointing = c.checkpointing()
	}
	serial, known := seen[s.Life]
	if s.Failures, s.Serial = w.recorder.Failures.Since(serial); !known {
		s.Graph = telemetry.GraphOf(w.plan)
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only on bad arguments
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(memory)
	s.CPU, s.MemoryBytes = time.Duration(usage.Utime.Nano()+usage.Stime.Nano()), memory[0].Value.Uint64()-memory[1].Value.Uint64()
	return s
}

func (t *task) snapshot(now time.Duration) telemetry.Task {
	s := telemetry.Task{ID: t.id, Component: t.component.Name, Sent: make([]uint64, len(t.sent))}
	s.Read(&t.counters)
	s.Clock.Laggard = t.worker.Redact(s.Clock.Laggard)
	s.MaxLetterBytes = int64(t.component.Config.MaxDeadLetterBytes)
	s.Restarts, s.Pending, s.Latency = t.restarts.Load(), t.pending.Load(), telemetry.HistogramOf(&t.latency)
	s.Busy, s.Blocked, s.Full = t.busy.read(now), t.blocked.read(now), t.full.read(now)
	for i := range t.sent {
		s.Sent[i] = t.sent[i].Load()
	}
	if b, ok := t.role.(*bolt); ok {
		s.Queued = max(int64(b.inbox.Arrived())-int64(s.Executed), 0)
	}
	turn := t.turns.Load()
	t.worker.recorder.Sampler.Sample(&s, telemetry.Activity{
		Spout: t.component.NewSpout != nil, Turn: turn, InCall: turn%2 == 1 && !t.parked.Load(),
		Blocked: t.blocked.running(), AtBarrier: t.counters.AtBarrier.Load(), Reported: t.counters.Reported.Load(),
	}, now)
	return s
}

func (w *Worker) stallAfter() time.Duration {
	return telemetry.StallAfter(w.plan.Config.MessageTimeout)
}

// evidence is what this worker alone knows about a stall.
func (w *Worker) evidence() *telemetry.Evidence {
	s := w.Snapshot(nil)
	e := &telemetry.Evidence{
		Now: time.Now(), StallAfter: s.StallAfter, Checkpointing: s.Checkpointing, Failures: s.Failures,
		Paused: s.Paused, Partial: len(w.tasks) < len(w.homes),
	}
	for i, t := range w.tasks {
		if t.component.NewSpout != nil {
			e.Spouts = append(e.Spouts, &s.Tasks[i])
		} else {
			e.Bolts = append(e.Bolts, &s.Tasks[i])
		}
	}
	return e
}

func (w *Worker) addMetrics(page *telemetry.Page) {
	s := w.Snapshot(nil)
	page.AddTasks(w.plan.Name, s.Graph, s.Tasks, s.Started)
}

// Tap attaches a tap to a component's tasks in this worker, until detach is called.
// It takes what a bolt receives if that is asked for or the bolt has no subscribers.
func (w *Worker) Tap(component string, tap *driver.Tap) (detach func(), err error) {
	i := slices.IndexFunc(w.plan.Components, func(c *driver.Component) bool { return c.Name == component })
	switch {
	case i < 0:
		return nil, fmt.Errorf("there is no component %q", component)
	case !w.plan.Config.ShowTuples:
		return nil, errors.New("topology.show.tuples is off")
	}
	c := w.plan.Components[i]
	tap.Input = c.NewBolt != nil && (tap.Input || len(c.Outputs) == 0)
	w.changeTaps(c, func(taps []*driver.Tap) []*driver.Tap { return append(taps, tap) })
	return func() {
		w.changeTaps(c, func(taps []*driver.Tap) []*driver.Tap {
			return slices.DeleteFunc(taps, func(other *driver.Tap) bool { return other == tap })
		})
	}, nil
}

func (w *Worker) changeTaps(c *driver.Component, change func([]*driver.Tap) []*driver.Tap) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, t := range w.tasks {
		if t.component != c {
			continue
		}
		var taps []*driver.Tap
		if old := t.counters.Taps.Load(); old != nil {
			taps = slices.Clone(*old)
		}
		if taps = change(taps); len(taps) == 0 {
			t.counters.Taps.Store(nil)
		} else {
			t.counters.Taps.Store(&taps)
		}
	}
}

// Redact takes the topology's secrets out of a text that people will see.
func (w *Worker) Redact(text string) string { return w.plan.Redact(text) }
