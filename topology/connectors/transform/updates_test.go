package transform_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

var (
	paired  = topology.Updates{Mode: topology.Retracting, Keyed: true, Key: []string{"id"}, Paired: true}
	upserts = topology.Updates{Mode: topology.Upserts, Keyed: true, Key: []string{"id"}}
	keyless = topology.Updates{Mode: topology.Retracting}
)

// changesOf parses changes such as insert:5, each of the row with the id 1. A change with no number has only the id.
func changesOf(text string) (changes []tuple.Tuple) {
	for word := range strings.FieldsSeq(text) {
		kind, n, hasNumber := strings.Cut(word, ":")
		row := tuple.Of("id", 1)
		if hasNumber {
			row = row.With("n", int64(n[0]-'0'))
		}
		changes = append(changes, row.With(change.Field, kind))
	}
	return changes
}

func TestChanges(t *testing.T) {
	double := mapping(transform.MapOptions{Expr: "{id: id, n: n * 2}"})
	for name, c := range map[string]struct {
		bolt     bolt
		updates  topology.Updates
		in, want string
	}{
		"a filter splits updates": {filtering("n > 2"), paired,
			"insert:1 retract:1 update:3 retract:3 update:4 retract:4 update:2 delete:2",
			"insert:3 retract:3 update:4 delete:4"},
		"a filter deletes upserts": {filtering("n > 2"), upserts,
			"insert:3 update:1 update:4 delete", "insert:3 delete update:4 delete"},
		"a filter hides an excluded row in its delete": {filtering("n > 2"), upserts,
			"insert:1 delete:1 insert:3 delete:3", "delete delete insert:3 delete:3"},
		"a filter without a key": {filtering("n > 2"), keyless, "insert:3 retract:3 update:1", "insert:3 retract:3"},
		"expr keeps the kind":    {double, paired, "insert:1 retract:1 update:2", "insert:2 retract:2 update:4"},
		"keep keeps the kind": {mapping(transform.MapOptions{Keep: []string{"id"}}), paired,
			"insert:1 delete:1", "insert delete"},
		"a delete has only its key": {double, upserts, "update:1 delete", "update:2 delete"},
		"the clock makes upserts": {mapping(transform.MapOptions{Set: pairs("n", "now() != nil ? n : 0")}), paired,
			"insert:1 retract:1 update:2 delete:2", "insert:1 update:2 delete"},
	} {
		t.Run(name, func(t *testing.T) {
			topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
				feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
				feed.DeclareUpdates(c.updates)
				out := topologytest.Capture(h, c.bolt(h.Builder, feed.Shuffle()).Parallelism(3))
				for _, in := range changesOf(c.in) {
					feed.Send(in)
				}
				if got, want := out.Values(), changesOf(c.want); !reflect.DeepEqual(got, want) {
					t.Errorf("got %v, want %v", got, want)
				}
			})
		})
	}
}

// A sink skips the retractions of a paired stream, so it would keep a row whose retraction had lost its update.
func TestAFailedUpdateDeletesItsRow(t *testing.T) {
	for _, failsAtZero := range []bolt{
		filtering("6 / n > 0"), mapping(transform.MapOptions{Set: pairs("n", "6 / n > 0 ? n : 0")}),
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
			feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
			emitAll := func(_ tuple.Tuple, out *topology.Emitter[tuple.Tuple]) error {
				for _, c := range changesOf("insert:1 retract:1 update:0 retract:0 update:2 retract:2 update:0") {
					out.EmitUnanchored(c)
				}
				return nil
			}
			changes := topology.AddFunc(h.Builder, "changes", emitAll, feed.Shuffle())
			changes.DeclareUpdates(paired)
			out := topologytest.Capture(h, failsAtZero(h.Builder, changes.Shuffle()))
			feed.Send(tuple.Of())
			h.Checkpoint()
			got, want := out.Values(), changesOf("insert:1 delete:1 insert:2 delete:2")
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if err := h.Finish(); err == nil || !strings.Contains(err.Error(), "is a dead letter") {
				t.Errorf("the run ends with %v", err)
			}
		})
	}
}

func TestAFailedUpsertDeletesItsRow(t *testing.T) {
	for _, failsAtZero := range []bolt{
		filtering("6 / n > 0"), mapping(transform.MapOptions{Set: pairs("n", "6 / n > 0 ? n : 0")}),
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			h.Builder.Configure(config.Set("topology.dead.letters.url", t.TempDir()))
			feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
			feed.DeclareUpdates(upserts)
			out := topologytest.Capture(h, failsAtZero(h.Builder, feed.Shuffle()))
			for _, in := range changesOf("insert:1 update:0 update:2") {
				feed.Send(in)
			}
			h.Checkpoint()
			if got, want := out.Values(), changesOf("insert:1 delete update:2"); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if err := h.Finish(); err == nil || !strings.Contains(err.Error(), "is a dead letter") {
				t.Errorf("the run ends with %v", err)
			}
		})
	}
}

func TestInheritedUpdates(t *testing.T) {
	renamed := paired
	renamed.Key = []string{"k"}
	unaware := func(b *topology.Builder, inputs ...flux.Input) *component {
		return topology.AddFunc(b, "bolt", func(tuple.Tuple, *topology.Emitter[tuple.Tuple]) error { return nil },
			inputs...)
	}
	byValue := func(b *topology.Builder, inputs ...flux.Input) *component {
		return filtering("true")(b, inputs[0].Stream().Fields("n"))
	}
	shortened := upserts
	shortened.ShortDeletes = true
	type options = transform.MapOptions
	for i, c := range []struct {
		bolt     bolt
		in, want topology.Updates
		mistake  string
	}{
		{bolt: with(transform.AddLog, transform.LogOptions{}), in: paired, want: paired},
		{bolt: mapping(options{Expr: "{k: id}"}), in: paired, want: renamed},
		{bolt: mapping(options{Set: pairs("k", "id"), Drop: []string{"id"}}), in: paired, want: renamed},
		{bolt: mapping(options{Set: pairs("id", "id % 2")}), in: paired, want: keyless},
		{bolt: mapping(options{Set: pairs("op", "_op"), Drop: []string{"_op"}}), in: paired},
		{bolt: splitting(transform.SplitOptions{Field: "n"}), in: paired, want: keyless},
		{bolt: coding(transform.JSONOptions{Field: "n", As: "v"}), in: upserts, want: shortened},
		{bolt: mapping(options{Keep: []string{"n"}}), in: upserts, mistake: `changes or drops "id"`},
		{bolt: mapping(options{Set: pairs("at", "now()")}), in: keyless, mistake: "it calls now"},
		{bolt: splitting(transform.SplitOptions{Field: "n"}), in: upserts, mistake: "its input has upserts"},
		{bolt: filtering(`_op != "retract"`), in: paired, mistake: "it uses _op"},
		{bolt: byValue, in: paired, mistake: "fields n, would reorder"},
		{bolt: unaware, in: paired, mistake: "would take each change for a new row"},
	} {
		b := topology.NewBuilder("test")
		source := topology.AddSource(b, "source", func() empty { return empty{} })
		change.Declare(source.Stream, c.in, "id", "n")
		got := c.bolt(b, source.Shuffle()).None().Updates()
		_, err := b.Build(config.Defaults())
		switch {
		case c.mistake == "" && (err != nil || !reflect.DeepEqual(got, c.want)):
			t.Errorf("case %d: got %+v, %v; want %+v", i, got, err, c.want)
		case c.mistake != "" && (err == nil || !strings.Contains(err.Error(), c.mistake)):
			t.Errorf("case %d: got %v, want %q", i, err, c.mistake)
		}
	}
}

func TestTheRetractionOfAFailedRowDoesNotFail(t *testing.T) {
	for _, failsAtZero := range []bolt{
		filtering("6 / n > 0"), mapping(transform.MapOptions{Set: pairs("n", "6 / n > 0 ? n : 0")}),
	} {
		topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
			feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
			feed.DeclareUpdates(paired)
			out := topologytest.Capture(h, failsAtZero(h.Builder, feed.Shuffle()))
			for _, in := range changesOf("delete:0 retract:0 update:2") {
				feed.Send(in)
			}
			if got, want := out.Values(), changesOf("insert:2"); !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			if err := h.Finish(); err != nil {
				t.Error(err)
			}
		})
	}
}
