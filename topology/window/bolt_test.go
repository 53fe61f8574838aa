package window

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
)

// describe gives times as the seconds since origin.
func describe(origin time.Time, results []Result[int, []int]) (lines []string) {
	for _, r := range results {
		lines = append(lines, windowLine(r.Key, r.Start.Unix()-origin.Unix(), r.End.Unix()-origin.Unix(), r.Value))
	}
	return lines
}

func TestAWindowInProcessingTimeOutlastsTheMessageTimeoutAndACrash(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.MessageTimeout(3 * time.Second))
		start, feed := time.Now(), topologytest.NewFeed[event](h, "feed")
		out := topologytest.Capture(h,
			Add(h.Builder, "it", Options[event, int]{Size: seconds(300), Key: eventKey}, ids, feed.Fields("Key")))
		tree := feed.Send(event{ID: 1})
		h.Advance(seconds(200))
		h.Crash("it")
		h.Advance(seconds(99))
		if !tree.Acked() || len(out.Values()) > 0 {
			t.Fatalf("in an open window the tree is %v and the output %v", tree, out.Values())
		}
		h.Advance(seconds(2))
		wantLines(t, describe(start, out.Values()), []string{"key 0 [0, 300) [1]"})
	})
}

func TestARunInProcessingTimeDoesNotReopenAFlushedWindow(t *testing.T) {
	folder := t.TempDir()
	for id, want := range []string{"key 0 [0, 60) [0]", "key 0 [60, 120) [1]"} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) { // each begins at the same time
			h.Builder.Configure(config.StateURL(folder))
			start, feed := time.Now(), topologytest.NewFeed[event](h, "feed")
			out := topologytest.Capture(h,
				Add(h.Builder, "it", Options[event, int]{Size: time.Minute}, ids, feed.Global()))
			feed.Send(event{ID: id})
			must(0, h.Finish())
			wantLines(t, describe(start, out.Values()), []string{want})
		})
	}
}

func TestAJoinInProcessingTime(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		left, right := topologytest.NewFeed[event](h, "left"), topologytest.NewFeed[int](h, "right")
		out := topologytest.Capture(h,
			AddJoinFunc(h.Builder, "it", JoinOptions{After: seconds(10), KeepUnmatched: true},
				Side[event, int]{Input: left.Fields("Key"), Key: eventKey}, Side[int, int]{
					Input: right.Fields(),
					Key:   func(key int) int { return key },
				},
				func(p Pair[event, int], out *topology.Emitter[string]) {
					out.Emit(fmt.Sprint(p.Left.Key, p.Right, p.Matched))
				}))
		left.SendAll(event{Key: 1}, event{Key: 2})
		h.Advance(seconds(9))
		right.Send(1)
		h.Advance(seconds(3))
		right.Send(2)
		wantLines(t, out.Values(), []string{"1 1 true", "2 0 false"})
	})
}

// finished runs a topology to the end of a log, and again with a new number of tasks each time the log grows.
func finished[Out any](
	t *testing.T,
	folder string,
	log []event,
	add func(*topology.Builder, *topology.Component[event]) (*topology.Component[Out], topology.Stream[event]),
) (results []Out, late []event) {
	topologytest.Run(t, func(_ *testing.T, h *topologytest.Harness) {
		h.Builder.Configure(config.StateURL(folder))
		p := &partition{events: log}
		p.released.Store(1000)
		bolt, lateStream := add(h.Builder, trial{}.addSource(h.Builder, "in", []*partition{p}))
		out := topologytest.Capture(h, bolt.Tasks(len(log)))
		topology.AddFunc(h.Builder, "late", func(e event, _ *topology.Emitter[topology.None]) error {
			late = append(late, e)
			return nil
		}, lateStream.Global())
		must(0, h.Finish())
		results = out.Values()
	})
	return results, late
}

func TestInputThatHasGrownRepeatsNoWindow(t *testing.T) {
	log := []event{{ID: 0, At: 1}, {ID: 1, At: 3, Key: 1}, {ID: 2, At: 6, Key: 2}, {ID: 3, At: 4, Key: 3},
		{ID: 4, At: 11}}
	for _, c := range []struct {
		options Options[event, int]
		want    []string
	}{
		{Options[event, int]{Size: seconds(10)},
			[]string{"key 0 [0, 10) [0]", "key 1 [0, 10) [1]", "late 2", "late 3", "key 0 [10, 20) [4]"}},
		{Options[event, int]{Size: seconds(10), Slide: seconds(5)},
			[]string{"key 0 [-5, 5) [0]", "key 0 [0, 10) [0]", "key 1 [-5, 5) [1]", "key 1 [0, 10) [1]",
				"key 2 [5, 15) [2]", "late 3", "key 0 [5, 15) [4]", "key 0 [10, 20) [4]"}},
		{Options[event, int]{Gap: seconds(4)},
			[]string{"key 0 [1, 5) [0]", "key 1 [3, 7) [1]", "late 2", "late 3", "key 0 [11, 15) [4]"}},
	} {
		var got []string
		folder := t.TempDir()
		c.options.Key, c.options.Time = eventKey, eventTime
		for _, length := range []int{2, 2, 5, 5} {
			results, late := finished(t, folder, log[:length],
				func(
					b *topology.Builder, in *topology.Component[event],
				) (*topology.Component[Result[int, []int]], topology.Stream[event]) {
					windows := Add(b, "it", c.options, ids, in.Fields("Key"))
					return windows, Late[event](windows)
				})
			got = append(got, describe(time.Unix(0, 0), results)...)
			for _, e := range late {
				got = append(got, lateLine(e))
			}
		}
		wantLines(t, got, c.want)
	}
}

func TestAWindowCollectsMoreThanOneStateValueHolds(t *testing.T) {
	const tuples, tupleBytes = 600, 32 << 10
	collect := Aggregate[int, []string]{
		Add:   func(list *[]string, n int) { *list = append(*list, fmt.Sprintf("%-*d", tupleBytes, n)) },
		Merge: func(list *[]string, more []string) { *list = append(*list, more...) },
	}
	for _, options := range []Options[int, int]{{Size: time.Hour}, {Gap: time.Hour}, {Count: 2 * tuples}} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			feed := topologytest.NewFeed[int](h, "feed")
			out := topologytest.Capture(h, AddFunc(h.Builder, "it", options, collect,
				func(r Result[int, []string], out *topology.Emitter[string]) {
					for _, text := range r.Value {
						out.Emit(strings.TrimSpace(text))
					}
				}, feed.Global()))
			var want []string
			for n := range tuples {
				feed.Send(n)
				want = append(want, fmt.Sprint(n))
			}
			h.Checkpoint()
			h.Crash("it")
			h.Advance(seconds(5))
			must(0, h.Finish())
			if got := out.Values(); !slices.Equal(got, want) {
				t.Errorf("%+v: the window has %q", options, got)
			}
		})
	}
}

func TestMistakesAreRefusedAtBuildTime(t *testing.T) {
	for want, define := range map[string]func(*topology.Builder, topology.Stream[event]){
		"needs the global grouping": func(b *topology.Builder, in topology.Stream[event]) {
			Add(b, "it", Options[event, int]{Size: time.Second}, ids, in.Shuffle())
		},
		"cannot be taken from the grouping": func(b *topology.Builder, in topology.Stream[event]) {
			Add(b, "it", Options[event, string]{Size: time.Second}, ids, in.Fields("Key"))
		},
	} {
		b := topology.NewBuilder("test")
		define(b, topology.AddSource(b, "in", func() *logReader { return new(logReader) }).Stream)
		if _, err := b.Build(config.Defaults()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for want, options := range map[string]Options[event, int]{
		"exactly one of":         {Key: eventKey},
		"longer than ten years":  {Key: eventKey, Size: 11 * 365 * 24 * time.Hour},
		"slide: it needs a size": {Key: eventKey, Count: 3, Slide: time.Second},
		"need its Merge":         {Key: eventKey, Gap: time.Second},
		"event time":             {Key: eventKey, Size: time.Second, Time: eventTime},
	} {
		b := topology.NewBuilder("test")
		Add(b, "it", options, Aggregate[event, []int]{Add: ids.Add}, topology.AddSource(b, "in", func() *logReader {
			return new(logReader)
		}).Fields("Key"))
		if _, err := b.Build(config.Defaults()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAJoinDelaysTheWatermarkByItsLongestWindow(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		options JoinOptions
		want    time.Duration
	}{
		{JoinOptions{Before: time.Minute, After: time.Hour}, time.Hour},
		{JoinOptions{Size: day, Zone: time.UTC}, day + time.Hour},
		{JoinOptions{Weeks: 2}, 14 * day},
		{JoinOptions{Months: 2}, 62 * day},
	} {
		c.options.complete(func(option string, err error) {
			if err != nil {
				t.Fatalf("%s: %v", option, err)
			}
		})
		if got := c.options.watermarkDelay(); got != c.want {
			t.Errorf("%+v: the delay is %v, want %v", c.options, got, c.want)
		}
	}
}
