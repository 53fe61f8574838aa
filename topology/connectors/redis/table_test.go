package redis_test

import (
	"log/slog"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/observe"
	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/generate"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/redis"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestAStreamWaitsForTheEntriesOfItsTable(t *testing.T) {
	s := emptied(t)
	s.publish(t, 1, 300)
	enrichOnce(t, s)
	enrichOnce(t, s) // The group has read all entries, and this run has an empty table.
}

func enrichOnce(t *testing.T, s server) {
	var results lineLog
	r := observe.Start(t, slog.New(slog.DiscardHandler), func(b *topology.Builder) {
		rows := redis.AddSpout(b, "rows",
			read{Connection: s.at, Streams: []string{"s"}, Group: "g", Start: "earliest", BatchSize: 10})
		in := generate.AddSpout(b, "in",
			generate.SpoutOptions{Count: 1, Fields: flux.Pairs{{Name: "id", Value: "300"}}})
		options := keyed.EnrichOptions{Table: "rows", By: []string{"id"}, TableBy: []string{"n"}, Take: []string{"_id"}}
		topology.AddFunc(b, "out", func(t tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			results.add(t.String())
			return nil
		}, keyed.AddEnrich(b, "it", options, in.None(), rows.None()).Shuffle())
	})
	poll.Until(t, "the tuple is enriched", func() bool { return len(results.list()) > 0 })
	if got := results.String(); got != `{"id":300,"_id":"300-0"}` {
		t.Errorf("got %s", got)
	}
	s.awaitAcks(t)
	r.Drain()
	if err := r.Wait(); err != nil {
		t.Fatal(err)
	}
}
