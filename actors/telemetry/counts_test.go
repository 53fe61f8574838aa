package telemetry_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/gale-stream/gale/actors/internal/bubble"
	"github.com/gale-stream/gale/actors/internal/recorder"
	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/state"
)

func TestCountsAreExact(t *testing.T) {
	r := runToEnd(t, func(b *topology.Builder) {
		b.Configure(config.TraceSampleRate(0), config.MaxTries(3))
		in := addNumbers(b, numbers{end: 5000})
		twice := topology.AddFunc(b, "twice", func(n int, out *emitter) error {
			out.Task().Counter("seen").Add(1)
			switch n {
			case 7:
				return errors.New("seven")
			case 8:
				panic("eight")
			}
			out.Emit(n)
			return pass(n, out)
		}, in.Shuffle())
		topology.AddFunc(b, "all", pass, twice.All()).Parallelism(3)
	})
	in, twice := r.task("in"), r.task("twice")
	got := fmt.Sprint(in.Emitted, in.Acked, in.Failed, in.Replayed, in.DeadLettered, in.Pending,
		in.Latency.Count(), in.Sent)
	if want := "5004 4998 [3 3 0 0] 4 2 0 4998 [5004]"; got != want {
		t.Errorf("the spout has %s, want %s", got, want)
	}
	got = fmt.Sprint(twice.Executed, twice.Emitted, twice.Failed, twice.Restarts, twice.Queued, twice.Sent,
		twice.Own["seen"].Value)
	if want := "5004 9996 [3 3 0 0] 3 0 [29988] 5004"; got != want {
		t.Errorf("the bolt has %s, want %s", got, want)
	}
}

func TestTimeBlockedIsNotTimeBusy(t *testing.T) {
	r := runToEnd(t, func(b *topology.Builder) {
		b.Configure(config.CreditTuples(1))
		fan := topology.AddFunc(b, "fan", func(n int, out *emitter) error {
			time.Sleep(time.Second)
			for range 4 {
				out.Emit(n)
			}
			return nil
		}, addNumbers(b, numbers{end: 1}).Shuffle())
		topology.AddFunc(b, "slow", func(int, *emitter) error {
			time.Sleep(2 * time.Second)
			return nil
		}, fan.Shuffle())
	})
	fan, slow := r.task("fan"), r.task("slow")
	got := fmt.Sprint(fan.Busy, fan.Blocked, fan.Latency.Mean(), slow.Busy, slow.Blocked, slow.Latency.Quantile(0.99),
		new(r.task("in")).Latency.Mean())
	if want := "1s 6s 1s 8s 0s 2s 9s"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestOneSlowCallAmongFastOnesShowsInTheHistogram(t *testing.T) {
	r := runToEnd(t, func(b *topology.Builder) {
		topology.AddFunc(b, "bolt", func(n int, _ *emitter) error {
			time.Sleep(map[int]time.Duration{900: 3 * time.Second}[n])
			return nil
		}, addNumbers(b, numbers{end: 1000}).Shuffle())
	})
	h := r.task("bolt").Latency
	if h.Count() != 1000 || h.Quantile(0.99) > time.Microsecond || h.Quantile(1) < 2500*time.Millisecond {
		t.Errorf("the histogram is %+v", h)
	}
}

type login struct {
	User, Note string
	Cache      map[string]int `gale:"-"`
}

func failOnLogins(b *topology.Builder) {
	logins := topology.AddFunc(b, "logins", func(n int, out *topology.Emitter[login]) error {
		out.Emit(login{fmt.Sprint("<user ", n, ">"), "hunter2-hunter2", map[string]int{"shared": 1}})
		return nil
	}, addNumbers(b, numbers{end: 50}).Shuffle())
	topology.AddFunc(b, "check", func(l login, _ *topology.Emitter[none]) error {
		panic("refused " + l.User + " with " + l.Note)
	}, logins.Shuffle())
	b.Configure(config.MaxTries(1), config.Secrets("password"))
}

func TestAFailureHasItsStackAndTupleAndNoSecret(t *testing.T) {
	t.Setenv("GALE_SECRET_PASSWORD", "hunter2-hunter2")
	r := runToEnd(t, failOnLogins)
	f, letter := r.failure(t, "check"), r.failure(t, "in")
	user, _, _ := strings.Cut(strings.TrimPrefix(f.Error, "refused "), " with")
	if f.Count != 50 || f.Cause != "panic" ||
		f.Tuple != `{"User":"`+user+`","Note":"[secret password]","Cache":null}` ||
		!strings.Contains(f.Stack, "failOnLogins") {
		t.Errorf("the failure is %+v", f)
	}
	if letter.Count != 50 || letter.FailedComponent != "check" || letter.Position != letter.Tuple {
		t.Errorf("the dead letter is %+v", letter)
	}
	all := fmt.Sprint(r.Snapshot(nil), r.Recorder().LastSpans(), r.logs.String(), r.err)
	if strings.Contains(all, "hunter2") {
		t.Errorf("the secret is shown: %s", all)
	}
	if s := r.Snapshot(nil); len(r.Snapshot(map[string]uint64{s.InstanceID: s.Serial}).Failures) > 0 {
		t.Error("failures that were seen are given again")
	}
}

const password = "hunter2&hunter2"

// leaky is a source that has the password in a position, in malformed input, and JSON-escaped in a record.
type leaky struct{ reads int }

func (s *leaky) Read() (json.RawMessage, string, error) {
	s.reads++
	switch s.reads {
	case 1:
		return nil, "ftp://me:" + password, topology.Malformed("key="+password, errors.New("no JSON"))
	case 2:
		record, err := json.Marshal(password)
		return record, "", err
	}
	return nil, "", topology.ErrFinished
}

func TestNoSecretIsShownInInputOrInAComponentsOwnSpan(t *testing.T) {
	t.Setenv("GALE_SECRET_PASSWORD", password)
	r := runToEnd(t, func(b *topology.Builder) {
		b.Configure(config.Secrets("password"))
		topology.AddFunc(b, "call", func(_ json.RawMessage, out *emitter) error {
			_, span := out.Task().Tracer().Start(out.Context(), "GET "+password)
			defer span.End()
			span.SetAttributes(attribute.String("url.full", password))
			span.SetStatus(codes.Error, "refused "+password)
			return nil
		}, topology.AddSource(b, "in", func() *leaky { return &leaky{} }).Shuffle())
	})
	all := fmt.Sprint(r.Snapshot(nil).Failures, r.Recorder().LastSpans())
	if strings.Contains(all, "hunter2") || strings.Count(all, "[secret password]") != 7 {
		t.Errorf("the secret is shown, or not masked seven times: %s", all)
	}
}

func TestTuplesCanBeHidden(t *testing.T) {
	r := runToEnd(t, func(b *topology.Builder) {
		failOnLogins(b)
		b.Configure(config.ShowTuples(false))
	})
	_, err := r.Tap("check", &driver.Tap{})
	all := fmt.Sprint(r.Snapshot(nil).Failures, r.Recorder().LastSpans())
	if strings.Contains(all, `"User"`) || err == nil {
		t.Errorf("a tap was allowed, or tuples are shown: %s", all)
	}
}

func TestKindsOfFailureAreBounded(t *testing.T) {
	var failures recorder.Failures
	bubble.Test(t, func(*testing.T) {
		for i := range 100 {
			time.Sleep(time.Second)
			failures.Record("bolt", 1, driver.Incident{Error: strings.Repeat("x", i) + strings.Repeat("y", 1<<16)})
		}
	})
	kept, _ := failures.Since(0)
	if len(kept) != 16 || len(kept[0].Error) > 3000 || strings.Count(kept[0].Error, "x") != 99 {
		t.Errorf("%d are kept, and the latest has %d bytes", len(kept), len(kept[0].Error))
	}
}

func TestAnUnreadTapDoesNotBlock(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		r := start(t, config.Defaults(), func(b *topology.Builder) {
			plus := topology.AddFunc(b, "plus", func(n int, out *emitter) error {
				return pass(n+100, out)
			}, addNumbers(b, numbers{end: 50, pause: time.Second}).Shuffle())
			topology.AddFunc(b, "end", pass, plus.Shuffle())
		})
		time.Sleep(10500 * time.Millisecond)
		taps := map[string]*driver.Tap{"in 11": {}, "plus 111": {}, "plus 11": {Input: true}, "end 111": {}}
		for key, tap := range taps {
			tap.Tuples = make(chan driver.Tapped, 2)
			if _, err := r.Tap(strings.Fields(key)[0], tap); err != nil {
				t.Fatal(err)
			}
		}
		if err := r.Wait(); err != nil || r.task("in").Acked != 50 {
			t.Fatal(err)
		}
		for key, tap := range taps {
			if got := (<-tap.Tuples).Text(); got != strings.Fields(key)[1] {
				t.Errorf("%s: got %s", key, got)
			}
		}
	})
}

func TestOwnMetricsAreChecked(t *testing.T) {
	r := runToEnd(t, func(b *topology.Builder) {
		topology.AddFunc(b, "bolt", func(n int, out *emitter) error {
			task := out.Task()
			task.Gauge("depth").Set(3)
			task.Gauge("depth").Set(math.NaN())
			task.Counter("depth").Add(1)
			task.Counter("Bad name").Add(1)
			task.Timer("wait").Record(time.Second)
			task.Counter(fmt.Sprint("n", n)).Add(-1)
			return nil
		}, addNumbers(b, numbers{end: 200}).Shuffle())
	})
	own := r.task("bolt").Own
	wait := own["wait"].Times
	if len(own) != 100 || own["depth"].Value != 3 || wait.Count() != 200 || own["n0"].Value != 0 ||
		!strings.Contains(r.logs.String(), "Bad name") {
		t.Errorf("there are %d metrics, and depth is %v", len(own), own["depth"].Value)
	}
}

// statefulBolt stores each number, fails one snapshot, and has metrics with names like the engine's.
type statefulBolt struct {
	seen   state.Map[int, bool]
	failed *atomic.Bool
}

func (k *statefulBolt) State() state.Parts { return state.Parts{"seen": &k.seen} }

func (k *statefulBolt) Execute(n int, out *emitter) error {
	out.Task().Gauge("state_keys").Set(-1)
	out.Task().Gauge("gale_state_keys").Set(-2)
	out.Task().Counter("gale.rollbacks").Add(1)
	k.seen.Put(n, true)
	return nil
}

// Snapshot causes one rollback.
func (k *statefulBolt) Snapshot() error {
	if !k.failed.Swap(true) {
		return errors.New("once")
	}
	return nil
}

func TestCheckpointMetricsAreApartFromAComponentsOwn(t *testing.T) {
	var failed atomic.Bool
	r := runToEnd(t, func(b *topology.Builder) {
		topology.AddBolt(b, "keep", func() *statefulBolt {
			return &statefulBolt{failed: &failed}
		}, addNumbers(b, numbers{end: 20}).Global())
	})
	first, keep := r.task("in").Own, r.task("keep").Own
	if r.err != nil || first["gale_rollbacks"].Value != 1 || first["gale_checkpoints"].Value < 1 ||
		keep["gale_state_keys"].Value != 20 || keep["state_keys"].Value != -1 {
		t.Errorf("the run ended with %v, and its tasks have %v and %v", r.err, first, keep)
	}
	if !strings.Contains(r.logs.String(), "are the engine's") {
		t.Errorf("the log does not say why a metric is refused:\n%s", r.logs.String())
	}
	scopes, _ := telemetry.Producer(func(p *telemetry.Page) {
		p.AddTasks("test", &telemetry.Graph{}, []telemetry.Task{{Own: first}, {Own: keep}}, time.Now())
	}).Produce(t.Context())
	var names []string
	for _, m := range scopes[0].Metrics {
		if regexp.MustCompile(`own|state|checkpoint|rollback`).MatchString(m.Name) {
			names = append(names, m.Name)
		}
	}
	want := "gale.checkpoint.duration gale.checkpoint.pause gale.checkpoint.timestamp gale.checkpoints " +
		"gale.own.state_keys gale.rollbacks gale.state.cache.hits gale.state.cache.misses gale.state.disk " +
		"gale.state.keys gale.state.memory gale.state.restore.duration gale.state.size"
	slices.Sort(names)
	if strings.Join(names, " ") != want {
		t.Errorf("exported %s, want %s", names, want)
	}
}

func TestRollbacksAreReportedBeforeTheFirst(t *testing.T) {
	var failed atomic.Bool
	failed.Store(true)
	r := runToEnd(t, func(b *topology.Builder) {
		topology.AddBolt(b, "keep", func() *statefulBolt {
			return &statefulBolt{failed: &failed}
		}, addNumbers(b, numbers{end: 1}).Global())
	})
	if m, ok := r.task("in").Own["gale_rollbacks"]; !ok || m.Value != 0 {
		t.Errorf("the first task has %v", r.task("in").Own)
	}
}

// Batches and a few sampled traces may allocate, but a tuple itself must not.
func TestAnUnsampledTupleAllocatesNothing(t *testing.T) {
	const tuples = 300_000
	var before, after runtime.MemStats
	var ctx context.Context
	r := start(t, config.Defaults(), func(b *topology.Builder) {
		b.Configure(config.MaxSpoutPending(8192))
		first := topology.AddFunc(b, "first", func(n int, out *emitter) error {
			ctx = out.Context()
			if n == 0 {
				runtime.ReadMemStats(&before)
			}
			return pass(n+1000, out)
		}, addNumbers(b, numbers{end: tuples}).Shuffle())
		topology.AddFunc(b, "second", pass, first.Shuffle())
	})
	if err := r.Wait(); err != nil || ctx == nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&after)
	if each := float64(after.Mallocs-before.Mallocs) / tuples; each > 0.25 {
		t.Errorf("%.3f allocations for each tuple", each)
	}
}

func TestAQuantileIsWithinAQuarter(t *testing.T) {
	for d := 200 * time.Nanosecond; d < time.Minute; d += d / 7 {
		var live driver.Histogram
		live.Add(d, 999)
		live.Add(time.Hour, 1)
		if got := new(recorder.HistogramOf(&live)).Quantile(0.99); got < d*4/5 || got > d*5/4 {
			t.Errorf("the 99th percentile of %v is %v", d, got)
		}
	}
}
