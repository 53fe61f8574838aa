package aggregate_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/aggregate"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/window"
)

type order struct {
	ID    int
	Shop  string
	Cents int64
}

// shop is a key of one field, which is hashed as that field is.
type shop struct{ Name string }

type total = aggregate.Result[shop, int64]

var sum = aggregate.Func[order, int64, int64]{
	Add:     func(sum *int64, o order) { *sum += o.Cents },
	Retract: func(sum *int64, o order) { *sum -= o.Cents },
	Merge:   func(sum *int64, more int64) { *sum += more },
	Result:  func(sum int64) int64 { return sum },
}

var byShop = aggregate.Options[order, shop]{}

func byTotal(a, b total) int {
	return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Key.Name, b.Key.Name))
}

// tableOf applies changes, and fails if one takes back a row that is not there.
func tableOf[T comparable](t *testing.T, changes []change.Row[T]) (rows []T) {
	for _, c := range changes {
		switch i := slices.Index(rows, c.Value); {
		case c.Kind.Adds():
			rows = append(rows, c.Value)
		case i < 0:
			t.Fatalf("%v is not among %v", c, rows)
		default:
			rows = slices.Delete(rows, i, i+1)
		}
	}
	return rows
}

func TestTheBestShopsFollowChangingOrders(t *testing.T) {
	for seed := range 3 {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.StateCachedKeys([]int{1, 0, 4}[seed]))
			feed := topologytest.NewFeed[change.Row[order]](h, "orders")
			feed.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"Value.ID"}})
			byID := aggregate.Options[order, int]{Each: true}
			rows := aggregate.AddLast(h.Builder, "rows", byID, feed.Fields("Value.ID")).Parallelism(3)
			totals := aggregate.AddUpdating(h.Builder, "totals", byShop, sum, rows.Fields("Value.Shop"))
			totals.Parallelism(1 + seed)
			out := topologytest.Capture(h, aggregate.AddUpdatingTop(h.Builder, "top",
				aggregate.Options[total, struct{}]{}, 3, byTotal, totals.Global()))

			random, orders := rand.New(rand.NewPCG(uint64(seed), 0)), map[int]order{}
			for range 10 {
				for range 30 {
					o := order{random.IntN(20), fmt.Sprint(random.IntN(8)), random.Int64N(100)}
					c := change.Row[order]{Kind: change.Update, Value: o}
					orders[o.ID] = o
					if random.IntN(4) == 0 {
						c = change.Row[order]{Kind: change.Delete, Value: order{ID: o.ID}}
						delete(orders, o.ID)
					}
					feed.Send(c)
				}
				h.Advance(time.Second)

				sums := map[string]total{}
				for _, o := range orders {
					sums[o.Shop] = total{Key: shop{o.Shop}, Value: sums[o.Shop].Value + o.Cents}
				}
				want, got := slices.SortedFunc(maps.Values(sums), byTotal)[:3], make([]total, 3)
				for _, ranked := range tableOf(t, out.Values()) {
					got[ranked.Rank-1] = ranked.Row
				}
				if !slices.Equal(got, want) {
					t.Fatalf("with %d tasks, got %v, want %v", 1+seed, got, want)
				}
			}
		})
	}
}

func TestFinalResultsAreEmittedWhenTheirKeyCloses(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		feed := topologytest.NewFeed[order](h, "orders")
		options := byShop
		options.Final = true
		options.Until = func(s shop) time.Time { return time.Unix(int64(len(s.Name)), 0) }
		totals := topologytest.Capture(h, aggregate.Add(h.Builder, "totals", options, sum, feed.Fields("Shop")))
		dearest := func(a, b order) int { return cmp.Compare(b.Cents, a.Cents) }
		best := topologytest.Capture(h, aggregate.AddTop(h.Builder, "top", options, 1, dearest, feed.Fields("Shop")))
		feed.SendAll(order{1, "a", 5}, order{2, "a", 7}, order{3, "a", 1}, order{4, "later", 9})
		feed.Watermark(time.Unix(2, 0))
		const want = "[{insert {{a} 13}}] [{insert {{a} 1 {2 a 7}}}]"
		if got := fmt.Sprint(totals.Values(), best.Values()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

type noChanges struct{}

func (noChanges) Read() (change.Row[order], int, error) {
	return change.Row[order]{}, 0, topology.ErrFinished
}

func TestMistakes(t *testing.T) {
	b := topology.NewBuilder("test")
	source := topology.AddSource(b, "orders", func() noChanges { return noChanges{} })
	source.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"Value.ID"}})
	options := byShop
	options.TTL = time.Hour
	aggregate.AddUpdating(b, "totals", options, aggregate.Func[order, int64, int64]{}, source.Shuffle())
	_, err := b.Build(config.Defaults())
	for _, want := range []string{"has upserts", "Retract is nil", "Add or Result is nil", "shuffle", "expired"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAHotKeyIsCombinedBeforeTheShuffle(t *testing.T) {
	for tasks, wantsMerges := range map[int]bool{1: false, 3: true} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			var merges atomic.Int64
			f := sum
			f.Merge = func(sum *int64, more int64) {
				merges.Add(1)
				*sum += more
			}
			feed := topologytest.NewFeed[order](h, "orders")
			totals := aggregate.Add(h.Builder, "totals", byShop, f, feed.Fields("Shop")).Parallelism(tasks)
			out := topologytest.Capture(h, totals)
			feed.SendAll(slices.Repeat([]order{{Shop: "a", Cents: 2}}, 300)...)
			h.Advance(time.Second)
			got := fmt.Sprint(tableOf(t, out.Values()))
			if n := merges.Load(); got != "[{{a} 600}]" || (n > 0) != wantsMerges || n > 30 {
				t.Errorf("with %d tasks, got %s after %d merges", tasks, got, n)
			}
		})
	}
}

func TestTheBestOfEachWindow(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		feed := topologytest.NewFeed[order](h, "orders")
		sales := window.AddUpdating(h.Builder, "sales", window.Options[order, string]{
			Size: time.Minute, EmitEvery: time.Second,
			Time: func(o order) time.Time { return time.Unix(int64(o.ID), 0) },
		}, window.Sum(func(o order) int64 { return o.Cents }), feed.Fields("Shop"))
		out := topologytest.Capture(h, aggregate.AddWindowTop(h.Builder, "top", 2, sales.Stream).Parallelism(3))
		for _, o := range []order{{1, "c", 5}, {2, "b", 5}, {3, "a", 4}, {61, "a", 1}, {4, "a", 2}} {
			feed.Send(o)
			h.Advance(2 * time.Second)
		}
		var got []string
		for _, p := range tableOf(t, out.Values()) {
			got = append(got, fmt.Sprint(p.End.Unix(), p.Rank, p.Key, p.Value))
		}
		slices.Sort(got)
		if want := "[120 1a1 60 1a6 60 2b5]"; fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	})
}
