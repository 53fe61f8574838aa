package window_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/window"
)

// live is a source of times that does not end until it is told to.
type live struct {
	mu    sync.Mutex
	times []time.Time
	read  int
	ended bool
	task  *topology.Task
}

func (l *live) Open(task *topology.Task) error {
	l.task = task
	return nil
}

func (l *live) Read() (time.Time, int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.read < len(l.times):
		l.read++
		return l.times[l.read-1], l.read, nil
	case l.ended:
		return time.Time{}, 0, topology.ErrFinished
	}
	return time.Time{}, 0, topology.ErrIdle
}

// send gives records a second apart.
func (l *live) send(h *topologytest.Harness, first time.Time, count int) {
	h.Start()
	l.mu.Lock()
	for i := range count {
		l.times = append(l.times, first.Add(time.Duration(i)*time.Second))
	}
	l.ended = count == 0
	l.mu.Unlock()
	l.task.Wake()
	h.Advance(10 * time.Millisecond)
}

func itself(t time.Time) time.Time { return t }

func addLive(h *topologytest.Harness, name string) (*live, *topology.Component[time.Time]) {
	l := &live{}
	return l, topology.AddSource(h.Builder, name, func() *live { return l })
}

// countMinutes returns a function that checks the counts of the windows so far.
func countMinutes(t *testing.T, h *topologytest.Harness, in topology.Input[time.Time]) func(want ...int64) {
	options := window.Options[time.Time, bool]{Size: time.Minute, Time: itself}
	results := topologytest.Capture(h, window.Add(h.Builder, "minutes", options, window.Count[time.Time](), in))
	return func(want ...int64) {
		t.Helper()
		var got []int64
		for _, r := range results.Values() {
			got = append(got, r.Value)
		}
		if !slices.Equal(got, want) {
			t.Errorf("the windows have %v, want %v", got, want)
		}
	}
}

// today moves the fake clock to a date that a machine may have.
func today() time.Time {
	time.Sleep(time.Until(time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)))
	return time.Now()
}

func TestAFewRecordsAfterARealGapCloseWindows(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		old := today().AddDate(-1, 0, 0)
		l, source := addLive(h, "in")
		want := countMinutes(t, h, source.EventTime(topology.EventTime[time.Time]{Of: itself}).Global())
		l.send(h, old, 30)
		l.send(h, old.AddDate(0, 1, 0), 2)
		want()
		h.Advance(6 * time.Second)
		want(30)
	})
}

func TestALiveInputGoesOnAtOnceAfterASilenceButNotIntoTheFuture(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		now := today()
		l, source := addLive(h, "in")
		want := countMinutes(t, h, source.EventTime(topology.EventTime[time.Time]{Of: itself}).Global())
		l.send(h, now, 30)
		l.send(h, now.Add(2*time.Hour), 3)
		h.Advance(time.Hour)
		want()
		l.send(h, now.Add(time.Hour), 1)
		want(30)
	})
}

func TestEventTimeCanFollowTheClock(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		now := today()
		l, source := addLive(h, "in")
		eventTime := topology.EventTime[time.Time]{Of: itself, Lag: 5 * time.Second, FollowClock: 2 * time.Second}
		want := countMinutes(t, h, source.EventTime(eventTime).Global())
		l.send(h, now, 30)
		h.Advance(35 * time.Second)
		want()
		h.Advance(2 * time.Second)
		want(30)
	})
}

type ruled struct{}

func (ruled) Execute(in time.Time, out *topology.Emitter[time.Time]) error {
	out.Emit(in)
	return nil
}

func (ruled) Rule(time.Time, *topology.Emitter[time.Time]) error { return nil }

func TestAnInputWithNoEventTimeHoldsNoWindowBack(t *testing.T) {
	for name, add := range map[string]func(*topologytest.Harness) topology.Input[time.Time]{
		"broadcast rules": func(h *topologytest.Harness) topology.Input[time.Time] {
			_, rules := addLive(h, "rules")
			return rules.All()
		},
		"a lookup table": func(h *topologytest.Harness) topology.Input[time.Time] {
			_, table := addLive(h, "table")
			return table.Global()
		},
		"a plain spout": func(h *topologytest.Harness) topology.Input[time.Time] {
			return topologytest.NewFeed[time.Time](h, "rules").All()
		},
	} {
		t.Run(name, func(t *testing.T) {
			topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
				now := today()
				l, source := addLive(h, "in")
				source.EventTime(topology.EventTime[time.Time]{Of: itself})
				bolt := topology.AddBolt(h.Builder, "apply", func() ruled { return ruled{} }, source.Shuffle()).
					Parallelism(2)
				want := countMinutes(t, h, topology.AddInput(bolt, ruled.Rule, add(h)).Global())
				l.send(h, now, 70)
				want(60)
				l.send(h, now, 0)
				want(60, 10)
			})
		})
	}
}

func TestAWindowWithNoEventTimeAtAllIsRefused(t *testing.T) {
	b := topology.NewBuilder("test")
	source := topology.AddSource(b, "in", func() *live { return &live{} })
	bolt := topology.AddBolt(b, "apply", func() ruled { return ruled{} }, source.All())
	window.Add(
		b,
		"minutes",
		window.Options[time.Time, bool]{Size: time.Minute, Time: itself},
		window.Count[time.Time](),
		bolt.Global(),
	)
	if _, err := b.Build(
		config.Defaults(),
	); err == nil ||
		!strings.Contains(err.Error(), `the spout "in" does not say when`) {
		t.Errorf("got %v", err)
	}
}
