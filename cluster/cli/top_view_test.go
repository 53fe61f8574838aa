package cli

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// hostile would clear the screen and set the window's title.
const hostile = "a\x1b[2J\u009b1m\x1b]0;x\a\rb"

func same(t *testing.T, got, want string) {
	t.Helper()
	if want = strings.TrimPrefix(want, "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func harmless(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\u009b\a\r") {
		t.Errorf("a control character is in %q", text)
	}
}

func shop() reading {
	spout := api.Figures{
		Total: api.Counts{Emitted: 900, Acked: 800, Failed: 7, DeadLettered: 2}, PerSecond: api.Rates{Emitted: 12500, Acked: 12400, Failed: 0.4},
		Latency: api.Latency{P50Millis: 120, P99Millis: 2500}, Blocked: 0.8, Pending: 93,
	}
	bolt := api.Figures{PerSecond: api.Rates{Executed: 12400}, Latency: api.Latency{P50Millis: 0.08, P99Millis: 1.25}, Capacity: 0.99, Queued: 64, Held: 3}
	return reading{
		topology: api.Topology{Name: "shop", State: "running", Version: 2, Submitted: noon.Add(-3 * time.Hour), Workers: make([]api.Worker, 1)},
		metrics: api.Metrics{
			Time: noon, Spouts: spout, Bottleneck: &api.Bottleneck{Component: "price", Task: 2, Reason: "It is busy.", Advice: "Help it."},
			Components: []api.ComponentMetrics{
				{Name: "orders", Spout: true, Figures: spout, Tasks: []api.TaskMetrics{{ID: 1, Figures: spout}}},
				{Name: "price", Figures: bolt, Tasks: []api.TaskMetrics{{ID: 2, Figures: bolt}, {ID: 3}}},
			},
		},
		failures: []telemetry.Failure{
			{Component: "orders", Task: 1, Last: noon.Add(-time.Hour), Count: 1, Cause: "outage", Error: "old"},
			{Component: "price", Task: 3, Last: noon.Add(-4 * time.Second), Count: 7, Cause: "panic", Error: "no\nprice", Tuple: `{"id":7}`},
		},
	}
}

func textOf(v topView) (text string) {
	for _, line := range v.lines() {
		text += line.text + "\n"
	}
	return text
}

func TestTopShowsTheFiguresTheBottleneckAndTheLatestFailure(t *testing.T) {
	same(t, textOf(topView{reading: shop(), width: unbounded, height: unbounded}), `
shop is running: version 2, 1 worker, submitted 3h ago
Now:   12.5k/s emitted, 12.4k/s acked, 0.4/s failed, latency p50 120ms, p99 2.5s
Total: 900 emitted, 800 acked, 7 failed, 2 dead-lettered

  COMPONENT  TASKS   IN/S  OUT/S  FAIL/S    P50    P99  CAP  BLOCKED  QUEUED  HELD  PENDING  RESTARTS
  orders         1      -  12.5k     0.4  120ms   2.5s   0%      80%       -     -       93         0
▶ price          2  12.4k      0       0   80µs  1.2ms  99%       0%      64     3        -         0

▶ The bottleneck is price (task 2). It is busy. Help it.

Latest failure, 4s ago: panic in price (task 3), 7 times
  no price
  tuple {"id":7}
`)
}

func TestTopShowsTheGuaranteeAndTheCheckpoints(t *testing.T) {
	r := shop()
	r.topology.Guarantee = "exactly-once"
	r.metrics.Components[0].Own = map[string]api.OwnMetric{
		"gale_checkpoints": {Value: 41}, "gale_rollbacks": {Value: 1}, "gale_checkpoint_duration": {Latency: &api.Latency{P99Millis: 12}},
	}
	r.metrics.Components[1].Own = map[string]api.OwnMetric{"gale_state_keys": {Value: 25_000}, "gale_state_size_bytes": {Value: 1.5e6}}
	same(t, topView{reading: r, width: unbounded, height: unbounded}.lines()[3].text, "Mode:  exactly-once, 41 checkpoints, p99 12ms, 1 rollback, 25.0k keys in 1.5MB")
}

func TestTopFitsEveryWindowAndKeepsTheBottleneckInIt(t *testing.T) {
	r := shop()
	r.topology.Reason, r.failures[1].Error, r.failures[1].Tuple = hostile, strings.Repeat("漢字", 90), hostile
	for i := range 20 {
		r.metrics.Components = append([]api.ComponentMetrics{{Name: fmt.Sprint(hostile, i)}}, r.metrics.Components...)
	}
	for width := 2; width < 130; width += 7 {
		for height := 1; height < 50; height += 4 {
			text := textOf(topView{reading: r, tasks: true, live: true, width: width, height: height})
			harmless(t, text)
			for line := range strings.Lines(text) {
				if cellsOf(line) > width { // with its newline
					t.Fatalf("%q is too wide for %d", line, width)
				}
			}
			roomy := width >= 60 && height >= 20
			if strings.Count(text, "\n") > height || roomy && (!strings.Contains(text, "▶ price ") || !strings.Contains(text, "CAP") || !strings.Contains(text, "q quits")) {
				t.Fatalf("at %d×%d:\n%s", width, height, text)
			}
		}
	}
}

func TestFiguresRoundIntoTheNextUnit(t *testing.T) {
	got := []string{
		amount(0), amount(0.01), amount(9.96), amount(9999.4), amount(9999.6), amount(999_600), amount(3e9),
		lapse(0), lapse(0.0004), lapse(0.9996), lapse(999.6), lapse(600_000), age(-time.Hour), age(72 * time.Hour), clip("漢字漢", 5),
	}
	same(t, strings.Join(got, " "), "0 <0.1 10 9999 10.0k 1.0M 3.0G - <1µs 1.0ms 1.0s 10m 0s 3d 漢字…")
}

func TestErrorsMergesTasksAndPutsTheLatestFirst(t *testing.T) {
	failures := []telemetry.Failure{
		{Component: "in", Task: 1, Count: 1, Last: noon.Add(-time.Minute), Cause: "timeout", Culprit: "price", Position: "a.csv:3", Error: "late"},
		{Component: "price", Task: 3, Count: 2, First: noon.Add(-time.Hour), Last: noon.Add(-9 * time.Second), Cause: "panic", Error: "nil", Tuple: "1"},
		{Component: "price", Task: 2, Count: 5, First: noon.Add(-time.Minute), Last: noon, Cause: "panic", Error: "nil", Tuple: "2", TraceID: "ab", Stack: "main.f()\n\tf.go:3\n"},
	}
	same(t, describeFailures(failures, noon), `
panic in price (tasks 2, 3): 7 times, last 0s ago, first 60m ago
  error     nil
  tuple     2
  trace     ab
  stack     main.f()
                f.go:3

dead letter in in (task 1): once, 60s ago
  error     late
  cause     timeout in price
  position  a.csv:3
`)
	harmless(t, describeFailures([]telemetry.Failure{{Component: hostile, Cause: hostile, Error: hostile, Stack: hostile, Tuple: hostile}}, noon))
}

func TestAWatcherOutlastsAShortOutageOnly(t *testing.T) {
	down := fmt.Errorf("%w: %w", api.ErrUnreachable, syscall.ECONNREFUSED)
	forbidden := &api.Error{Status: http.StatusForbidden}
	var w watcher
	for i, step := range []struct {
		at        time.Duration
		err, want error
	}{
		{0, down, nil}, {longestOutage, down, nil}, {longestOutage, nil, nil},
		{2 * longestOutage, &api.Error{Status: http.StatusConflict}, nil}, {3*longestOutage + 1, down, down},
		{0, forbidden, forbidden}, {0, &api.Error{Status: http.StatusNotFound}, errEnded},
	} {
		if got := w.judge(step.err, noon.Add(step.at)); !errors.Is(got, step.want) {
			t.Errorf("step %d: got %v, want %v", i, got, step.want)
		}
	}
	if got := (&watcher{local: true}).judge(down, noon); !errors.Is(got, errEnded) {
		t.Errorf("a local run that is gone: got %v", got)
	}
}

func TestTopShowsAStallInPlaceOfTheBottleneck(t *testing.T) {
	r := shop()
	r.topology.State, r.topology.Reason, r.topology.Stall = "stalled", "price is failing: "+hostile, &telemetry.Stall{}
	text := textOf(topView{reading: r, width: unbounded, height: unbounded})
	harmless(t, text)
	if !strings.Contains(text, "price is failing") || strings.Contains(text, "The bottleneck is") {
		t.Errorf("got\n%s", text)
	}
	stall := &telemetry.Stall{Reason: "nothing has been acked for 9s, because price is failing"}
	same(t, progressLine(api.Metrics{Stall: stall}, time.Minute), "1m0s  stalled: price is failing")
}

func TestRetriesAreShownBesideFailures(t *testing.T) {
	r := shop()
	for _, f := range []*api.Figures{&r.metrics.Spouts, &r.metrics.Components[1].Figures} {
		f.Total.Retried, f.PerSecond.Retried = 41, 3
	}
	r.metrics.Summary = &api.Summary{
		Text: "900 read, 893 written", Notes: []string{"a worker was lost"},
		Components: []api.ComponentSummary{{Name: "orders", In: 900, Out: 893, Failed: 7}, {Name: "price", In: 893}},
	}
	var summary strings.Builder
	printSummary(&summary, r.metrics, "shop", time.Second)
	same(t, summary.String(), `
shop: finished in 1s: 900 read, 893 written
  COMPONENT  IN   OUT  FAILED  RETRIED
  orders     900  893  7       0
  price      893  0    0       41
note: a worker was lost
`)
	text := textOf(topView{reading: r, width: unbounded, height: unbounded}) + progressLine(r.metrics, time.Second)
	for _, want := range []string{
		"0.4/s failed, 3/s retried", "2 dead-lettered, 41 retried", "FAIL/S  RETRY/S", "0        3   80µs",
		"2 dead-lettered  41 retried",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from\n%s", want, text)
		}
	}
}
