package elasticsearch_test

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/elasticsearch"
	"github.com/gale-stream/gale/topology/connectors/testdata/updatetest"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// applyUpserts writes those rows whose n is not 0.
func (in index) applyUpserts(t *testing.T, changes ...tuple.Tuple) error {
	settings := config.Defaults()
	settings.DeadLetterDir = t.TempDir()
	return actors.Run(t.Context(), "test", func(b *topology.Builder) {
		source := topology.AddSource(b, "in", func() *list { return &list{tuples: changes} })
		change.Declare(source.Stream, topology.Updates{Mode: topology.Upserts, Key: []string{"id"}})
		kept := transform.AddFilter(b, "kept", transform.FilterOptions{Expr: "string(n) != '0'"}, source.Shuffle())
		elasticsearch.AddBolt(b, "search", in.options(), kept.Shuffle()).Parallelism(2)
	}, actors.WithConfig(settings), actors.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
}

func TestUpsertsAreAppliedBehindAFilter(t *testing.T) {
	in := newIndex(t)
	put := func(id int, n any) tuple.Tuple { return tuple.Of("id", id, "n", n, "_op", "update") }
	if err := in.applyUpserts(t, put(1, 0)); err != nil { // The index does not exist yet.
		t.Fatal(err)
	}
	if err := in.applyUpserts(t, put(1, 1), put(2, 1), put(4, 1), put(3, 1), put(3, 2)); err != nil {
		t.Fatal(err)
	}
	err := in.applyUpserts(t, put(1, 0), tuple.Of("id", 2, "_op", "delete"), put(4, "text"), put(5, 5))
	if err == nil || !strings.Contains(err.Error(), "failed to parse field [n]") {
		t.Errorf("the run ended with %v, and not with the dead letter of the text", err)
	}
	in.want(`3:{"id":3,"n":2} 5:{"id":5,"n":5}`)
}

func TestChangesBecomeDocumentsOnce(t *testing.T) {
	in := newIndex(t)
	options := in.options()
	options.ID = ""
	updatetest.Run(t, updatetest.Sink{
		AddTuples: func(b *topology.Builder, input flux.Input) {
			elasticsearch.AddBolt(b, "search", options, input).Parallelism(2)
		},
		Read: func() []tuple.Tuple { return slices.Collect(maps.Values(in.documents())) },
	})
}

func TestTypedChangesAreAppliedByID(t *testing.T) {
	type row = change.Row[updatetest.Count]
	in := newIndex(t)
	options := in.options()
	options.ID = "{k}"
	err := actors.Run(t.Context(), "test", func(b *topology.Builder) {
		source := topology.AddSource(b, "in", func() *list { return &list{tuples: []tuple.Tuple{{}}} })
		rows := topology.AddFunc(b, "rows", func(_ tuple.Tuple, out *topology.Emitter[row]) error {
			out.Emit(row{Kind: change.Insert, Value: updatetest.Count{K: 1, N: 1}})
			out.Emit(row{Kind: change.Insert, Value: updatetest.Count{K: 2, N: 1}})
			out.Emit(row{Kind: change.Update, Value: updatetest.Count{K: 1, N: 2}})
			out.Emit(row{Kind: change.Delete, Value: updatetest.Count{K: 2}})
			return nil
		}, source.Shuffle())
		rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"Value.K"}})
		elasticsearch.AddChangeBolt(b, "search", options, codec.JSON[updatetest.Count](), rows.Shuffle()).Parallelism(2)
	}, actors.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	if err != nil {
		t.Fatal(err)
	}
	in.want(`1:{"k":1,"n":2}`)
}
