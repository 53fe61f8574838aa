package table_test

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/aggregate"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/window"
)

// quietReader is a logReader whose partitions can become idle.
type quietReader struct{ logReader }

func (r *quietReader) Partitions() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		for i, next := range r.next {
			if !yield(strconv.Itoa(i), next == len(r.log[i].events)) {
				return
			}
		}
	}
}

type windowCount = window.Result[int, int64]

// joinWithCounts joins one tuple with a table of counts, and returns the count that it got and how long it waited.
func joinWithCounts[In any](
	t *testing.T, h *topologytest.Harness, counts table.Table[In, windowCount, int],
) (int64, time.Duration) {
	stream := topologytest.NewFeed[event](h, "stream")
	out := topologytest.Capture(h, table.AddJoin(h.Builder, "join", table.Options{},
		sideOf(stream.Stream, false), counts))
	stream.Send(event{})
	var waited time.Duration
	for ; len(out.Values()) == 0; waited += time.Second {
		if waited > 2*time.Minute {
			t.Fatal("the stream never begins")
		}
		h.Advance(time.Second)
	}
	return out.Values()[0].Row.Value, waited
}

func addTimedLog(b *topology.Builder, tasks int, log ...*partition) topology.Input[event] {
	return topology.AddSource(b, "rows", func() *quietReader { return &quietReader{logReader{log: log}} }).
		EventTime(topology.EventTime[event]{Of: event.time}).Tasks(tasks).Fields("Key")
}

func TestTheStreamWaitsForTheWindowsBeforeItsTable(t *testing.T) {
	history := func() *partition {
		var events []event
		for at := range 150 {
			events = append(events, event{At: at})
		}
		return released(events...)
	}
	ended := history()
	ended.backlog++
	ended.released.Add(1)
	for name, c := range map[string]struct {
		log     []*partition
		tasks   int
		want    int64
		maxWait time.Duration
	}{
		"one partition":      {[]*partition{history()}, 1, 60, time.Second},
		"an input that ends": {[]*partition{ended}, 1, 30, time.Second},
		"an empty partition": {[]*partition{history(), released()}, 1, 60, 62 * time.Second},
		"a quiet partition":  {[]*partition{history(), released(event{Key: 1})}, 1, 60, 62 * time.Second},
		"a quiet task":       {[]*partition{history(), released(event{Key: 1})}, 2, 60, 62 * time.Second},
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			counts := window.Add(h.Builder, "counts", window.Options[event, int]{Size: time.Minute, Time: event.time},
				window.Count[event](), addTimedLog(h.Builder, c.tasks, c.log...))
			got, waited := joinWithCounts(t, h, table.Rows[int](counts.Fields("Key")))
			if got != c.want || waited > c.maxWait {
				t.Errorf("with %s, the count is %d after %v, want %d", name, got, waited, c.want)
			}
		})
	}
}

func TestTheStreamWaitsForEarlyResults(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		options := window.Options[event, int]{Size: 24 * time.Hour, EmitEvery: time.Hour}
		counts := window.AddUpdating(h.Builder, "counts", options, window.Count[event](),
			addTimedLog(h.Builder, 1, released(event{}, event{})))
		if got, _ := joinWithCounts(t, h, table.Changes[int](counts.Fields("Value.Key"))); got != 2 {
			t.Errorf("the count is %d, want 2", got)
		}
	})
}

type finisher struct{}

func (finisher) Execute(event, *topology.Emitter[event]) error { return nil }
func (finisher) Finish(*topology.Emitter[event]) error         { return nil }

type flusher struct{ finisher }

func (flusher) Flush(*topology.Emitter[event]) error { return nil }

func joinWith[In, R any](b *topology.Builder, rows table.Table[In, R, int]) {
	table.AddJoin(b, "join", table.Options{}, sideOf(addLog(b, "stream", nil).Stream, false), rows)
}

func TestBoltsThatKeepRowsBackAreRefusedBeforeATable(t *testing.T) {
	for want, define := range map[string]func(*topology.Builder, topology.Input[event]){
		"give it a method Flush": func(b *topology.Builder, in topology.Input[event]) {
			rows := topology.AddBolt(b, "it", func() finisher { return finisher{} }, in)
			joinWith(b, table.Rows[int](rows.Fields("Key")))
		},
		"<nil>": func(b *topology.Builder, in topology.Input[event]) {
			rows := topology.AddBolt(b, "it", func() flusher { return flusher{} }, in)
			joinWith(b, table.Rows[int](rows.Fields("Key")))
		},
		"only final results": func(b *topology.Builder, in topology.Input[event]) {
			options := aggregate.Options[event, int]{Key: event.key, Final: true}
			best := aggregate.AddTop(b, "it", options, 1, func(a, b event) int { return a.ID - b.ID }, in)
			joinWith(b, table.Changes[int](best.Fields("Value.Key")))
		},
	} {
		b := topology.NewBuilder("test")
		define(b, addLog(b, "rows", nil).Fields("Key"))
		if _, err := b.Build(config.Defaults()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
