package keyed_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestCountAnswersWithItsRow(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		in := topologytest.NewFeed[tuple.Tuple](h, "in")
		for name, by := range map[string][]string{"none": nil, "one": {"a"}, "two": {"a", "b"}} {
			keyed.AddCount(h.Builder, name, keyed.CountOptions{By: by}, in.None()).Parallelism(7)
		}
		for _, a := range []any{7, 7.0, "7", "x y", nil, time.Unix(60, 0).UTC()} {
			in.Send(tuple.Of("a", a, "b", true))
		}
		for _, c := range []struct{ bolt, key, want string }{
			{"none", "all", `{"count":6}`},
			{"one", "7", `{"a":7,"count":2}`},
			{"one", `"7"`, `{"a":"7","count":1}`},
			{"one", "x y", `{"a":"x y","count":1}`},
			{"one", "null", `{"a":null,"count":1}`},
			{"one", "@1970-01-01T01:01:00+01:00", `{"a":"1970-01-01T00:01:00Z","count":1}`},
			{"one", "8", ""},
			{"two", "[7.0, true]", `{"a":7,"b":true,"count":2}`},
			{"two", `{"b": true, "a": "x y"}`, `{"a":"x y","b":true,"count":1}`},
			{"two", "[7, false]", ""},
		} {
			if got, _ := h.Query(c.bolt, c.key); got != c.want {
				t.Errorf("%s %s: got %s, want %s", c.bolt, c.key, got, c.want)
			}
		}
	})
}

func TestAWindowAnswersWithWhatItEmitsWhenTheInputEnds(t *testing.T) {
	for name, options := range map[string]keyed.WindowOptions{
		"tumbling":          {Size: 10 * time.Second},
		"sliding":           {Size: 10 * time.Second, Slide: 4 * time.Second},
		"sessions":          {Gap: 3 * time.Second},
		"updating":          {Size: 10 * time.Second, Slide: 5 * time.Second, AllowedLateness: time.Second},
		"updating sessions": {Gap: 3 * time.Second, AllowedLateness: time.Second},
		"count":             {Count: 1000},
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			options.By = []string{"k"}
			options.Aggregates = flux.Pairs{{Name: "n", Value: "count"}, {Name: "times", Value: "distinct(t)"}}
			if options.Count == 0 {
				options.Time = "t"
			}
			in := topologytest.NewFeed[tuple.Tuple](h, "in")
			out := topologytest.Capture(h, keyed.AddWindow(h.Builder, "w", options, in.None()).Parallelism(2))
			random := rand.New(rand.NewPCG(1, 2))
			var answered []string
			for range 90 {
				in.Send(tuple.Of("k", random.IntN(3), "t", random.IntN(100)))
				answered = nil
				for key := range 3 { // Queries in between must not change the results.
					text, _ := h.Query("w", fmt.Sprint(key))
					var rows []json.RawMessage
					_ = json.Unmarshal([]byte(text), &rows) // An absent key has none.
					for _, row := range rows {
						answered = append(answered, string(row))
					}
				}
			}
			if err := h.Finish(); err != nil {
				t.Fatal(err)
			}
			var emitted []string
			for _, row := range out.Values() {
				emitted = append(emitted,
					slices.DeleteFunc(row, func(f tuple.Field) bool { return f.Name == "_op" }).String())
			}
			slices.Sort(answered)
			slices.Sort(emitted)
			if len(emitted) == 0 || !slices.Equal(answered, emitted) {
				t.Errorf("%s: it answered\n%s\nand emitted\n%s", name, answered, emitted)
			}
		})
	}
}

func TestRunningBoltsAnswerWithTheirPresentRows(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		b, by := h.Builder, []string{"shop"}
		in := topologytest.NewFeed[tuple.Tuple](h, "in")
		sums := flux.Pairs{{Name: "total", Value: "sum(n)"}, {Name: "kinds", Value: "distinct(n)"}}
		keyed.AddAggregate(b, "sum", keyed.AggregateOptions{By: by, Aggregates: sums}, in.None()).Parallelism(3)
		keyed.AddAggregate(b, "all", keyed.AggregateOptions{Aggregates: sums}, in.None())
		keyed.AddAggregate(b, "combined", keyed.AggregateOptions{By: by}, in.None()).Parallelism(5)
		keyed.AddTop(b, "top", keyed.TopOptions{By: by, N: 2, Order: []string{"n desc"}}, in.None()).Parallelism(3)
		keyed.AddDedupe(b, "last", keyed.DedupeOptions{By: by, Keep: "last"}, in.None()).Parallelism(3)
		keyed.AddDedupe(b, "first", keyed.DedupeOptions{By: by}, in.None()).Parallelism(3)
		for _, n := range []int{5, 9, 5, 1} {
			in.Send(tuple.Of("shop", "a", "n", n))
		}
		h.Checkpoint()
		for bolt, want := range map[string]string{
			"sum":      `{"shop":"a","total":20,"kinds":3}`,
			"all":      `{"total":20,"kinds":3}`,
			"combined": `{"shop":"a","count":4}`,
			"top":      `[{"shop":"a","n":9,"rank":1},{"shop":"a","n":5,"rank":2}]`,
			"last":     `{"shop":"a","n":1}`,
			"first":    `{"seen":true}`,
		} {
			if got, committed := h.Query(bolt, "a"); got != want || !committed {
				t.Errorf("%s: got %s and committed %t, want %s", bolt, got, committed, want)
			}
			if got, _ := h.Query(bolt, "b"); got != "" && bolt != "all" {
				t.Errorf("%s has %s for an absent key", bolt, got)
			}
		}
	})
}

func TestEnrichAnswersWithTheRowThatATupleWouldGet(t *testing.T) {
	for _, options := range []keyed.EnrichOptions{{}, {Broadcast: true}, {Time: "t"}} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			options.Table, options.By, options.Take = "rows", []string{"id"}, []string{"name"}
			in, rows := topologytest.NewFeed[tuple.Tuple](h, "in"), topologytest.NewFeed[tuple.Tuple](h, "rows")
			keyed.AddEnrich(h.Builder, "it", options, in.None(), rows.None()).Parallelism(5)
			for i, id := range []any{"007", 8, 8, "x"} {
				rows.Send(tuple.Of("id", id, "name", i, "t", i+1))
			}
			for key, want := range map[string]string{
				"007": `{"id":"007","name":0}`, "7": `{"id":"007","name":0}`, `"07"`: "",
				"8": `{"id":8,"name":2}`, `"8"`: `{"id":8,"name":2}`, "x": `{"id":"x","name":3}`, "null": "",
			} {
				if got, _ := h.Query("it", key); got != want {
					t.Errorf("%+v, key %s: got %s, want %s", options, key, got, want)
				}
			}
		})
	}
}
