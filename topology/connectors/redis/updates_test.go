package redis_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/redis"
	"github.com/gale-stream/gale/topology/connectors/testdata/updatetest"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// startCounting counts by k, and gives the bolts the counts below 3.
func (s server) startCounting(t *testing.T, every time.Duration, bolts ...redis.BoltOptions) (*run, error) {
	return startFed(t, func(_ *run, b *topology.Builder, in flux.Input) {
		b.Configure(config.CheckpointEvery(every))
		options := keyed.AggregateOptions{By: []string{"k"}, EmitOptions: keyed.EmitOptions{Emit: "each"}}
		counts := keyed.AddAggregate(b, "counts", options, in.Stream().None()).Parallelism(2)
		rare := transform.AddFilter(b, "rare", transform.FilterOptions{Expr: "count < 3"}, counts.Shuffle()).
			Parallelism(3)
		for i, o := range bolts {
			o.Connection = s.at
			redis.AddBolt(b, string(rune('a'+i)), o, rare.Shuffle()).Parallelism(2)
		}
	})
}

func keys(names string) (tuples []tuple.Tuple) {
	for name := range strings.FieldsSeq(names) {
		tuples = append(tuples, tuple.Of("k", name))
	}
	return tuples
}

func TestUpdatesAreAppliedBehindAFilter(t *testing.T) {
	s := emptied(t)
	r, err := s.startCounting(t, 20*time.Millisecond,
		redis.BoltOptions{Key: "row:{k}", TTL: time.Hour},
		redis.BoltOptions{Type: "sorted_set", Key: "ranking", Member: "{k}", ScoreField: "count"},
		redis.BoltOptions{Type: "set", Key: "seen:{count}", Member: "{k}"},
		redis.BoltOptions{Type: "list", Key: "log:{k}"})
	must(t, err)
	r.pass(t, keys("x y x z")...).pass(t, keys("x y")...)
	r.Drain()
	must(t, r.Wait())
	s.expect(t, "exists row:x", "0")
	s.expect(t, "get row:y", `{"k":"y","count":2}`)
	s.expect(t, "zrange ranking 0 -1", "[z y]")
	s.expect(t, "smembers seen:1", "[z]")
	s.expect(t, "smembers seen:2", "[y]")
	s.expect(t, "lindex log:x -1", `{"k":"x","count":2,"_op":"delete"}`)
}

func TestChangesAreAppendedOnce(t *testing.T) {
	s := emptied(t)
	list := redis.BoltOptions{Connection: s.at, Type: "list", Key: "log", TTL: time.Hour}
	readList := func() []tuple.Tuple {
		return updatetest.Parse(t, strings.Join(s.db.LRange(ctx, "log", 0, -1).Val(), "\n"))
	}
	updatetest.Run(t, updatetest.Sink{
		AddTuples: func(b *topology.Builder, in flux.Input) { redis.AddBolt(b, "out", list, in).Parallelism(2) },
		Read:      readList,
	})
	s.expect(t, "persist gale:position:{log}", "1")

	s.do(t, "del log") // The positions of the earlier state stay.
	updatetest.Run(t, updatetest.Sink{
		AddRows: func(b *topology.Builder, in topology.Input[countChange]) {
			redis.AddTypedBolt(b, "out", list, codec.JSON[countChange](), in).Parallelism(2)
		},
		Read: readList,
	})

	streams := redis.BoltOptions{Connection: s.at, Type: "stream", Key: "stream:{k}"}
	updatetest.Run(t, updatetest.Sink{
		AddTuples: func(b *topology.Builder, in flux.Input) { redis.AddBolt(b, "out", streams, in) },
		Read: func() (all []tuple.Tuple) {
			for _, key := range s.db.Keys(ctx, "stream:*").Val() {
				for _, e := range s.db.XRange(ctx, key, "-", "+").Val() {
					all = append(all, tuple.Of("k", e.Values["k"], "n", e.Values["n"], "_op", e.Values["_op"]))
				}
			}
			return all
		},
	})
}

type countChange = change.Row[updatetest.Count]

type score struct {
	Name   string  `json:"name"`
	Points float64 `json:"points"`
}

func TestTypedChangesAreAppliedAndARefusedOneDeletesItsRow(t *testing.T) {
	s := emptied(t)
	define := func(add func(*topology.Builder, topology.Input[change.Row[score]])) (*run, error) {
		return startFed(t, func(_ *run, b *topology.Builder, in flux.Input) {
			b.Configure(config.CheckpointEvery(10 * time.Millisecond))
			rows := topology.AddFunc(b, "rows", func(t tuple.Tuple, out *topology.Emitter[change.Row[score]]) error {
				out.Emit(change.Row[score]{
					Kind:  change.Kind(t.Get("kind").(int64)),
					Value: score{Name: t.Get("name").(string), Points: t.Get("points").(float64)},
				})
				return nil
			}, in)
			rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"Value.Name"}})
			add(b, rows.Shuffle())
		})
	}
	options := redis.BoltOptions{Connection: s.at, Key: "row:{name}"}
	r, err := define(func(b *topology.Builder, in topology.Input[change.Row[score]]) {
		redis.AddChangeBolt(b, "json", options, codec.JSON[score](), in).Parallelism(2)
		ranking := redis.BoltOptions{
			Connection: s.at, Type: "sorted_set", Key: "ranking", Member: "{name}", ScoreField: "points",
		}
		redis.AddChangeBolt(b, "ranking", ranking, nil, in)
	})
	must(t, err)
	row := func(kind change.Kind, name string, points float64) tuple.Tuple {
		return tuple.Of("kind", int64(kind), "name", name, "points", points)
	}
	r.pass(t, row(change.Insert, "a", 1), row(change.Insert, "b", 2), row(change.Insert, "c", 3))
	r.pass(t, row(change.Update, "a", 4), row(change.Delete, "b", 0), row(change.Update, "c", math.NaN()))
	r.Drain()
	if err := r.Wait(); err == nil || !strings.Contains(err.Error(), "NaN") {
		t.Errorf("the run ended with %v", err)
	}
	s.expect(t, "mget row:a row:b row:c", `[{"name":"a","points":4} <nil> <nil>]`)
	s.expect(t, "zrange ranking 0 -1", "[a]")

	_, err = define(func(b *topology.Builder, in topology.Input[change.Row[score]]) {
		redis.AddTypedBolt(b, "json", redis.BoltOptions{Connection: s.at, Key: "row"}, nil, in)
	})
	if err == nil || !strings.Contains(err.Error(), "use redis.AddChangeBolt") {
		t.Errorf("got %v", err)
	}
}

func TestUsesThatCannotApplyUpdatesAreRefused(t *testing.T) {
	s := emptied(t)
	for want, o := range map[string]redis.BoltOptions{
		"only write can apply":         {Operation: "increment", Key: "{k}"},
		"two rows could share the key": {Key: "{count}"},
		"needs no version":             {Key: "{k}", VersionField: "count"},
		"so add _op":                   {Type: "stream", Key: "log", Fields: []string{"k"}},
	} {
		if _, err := s.startCounting(t, time.Hour, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
