package keyed_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// outputAndLetters runs t.yaml. If isWatched, a bolt in Go also reads the spout, which turns projection off.
func outputAndLetters(t *testing.T, isWatched bool) (lines []string) {
	file, err := flux.Load("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	settings := config.Defaults()
	settings.DeadLetterDir = t.TempDir()
	err = actors.Run(t.Context(), "test", func(b *topology.Builder) {
		file.Define(b)
		topology.AddFunc(b, "capture", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			lines = append(lines, fmt.Sprint([]tuple.Field(in)))
			return nil
		}, topology.FindStream(b, "it", topology.Output[tuple.Tuple]{}).Global())
		if isWatched {
			topology.AddFunc(b, "watch", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
				if in[0].Name != "note" {
					t.Errorf("a bolt in Go got %#v", in)
				}
				return nil
			}, topology.FindStream(b, "in", topology.Output[tuple.Tuple]{}).Global())
		}
	}, actors.WithConfig(settings), actors.WithLogger(slog.New(slog.DiscardHandler)))
	if err == nil || !strings.Contains(err.Error(), "dead letter") {
		t.Fatalf("the run ended with %v", err)
	}

	store, _ := deadletter.Open(settings.DeadLetterDir, "test")
	err = store.List(func(l deadletter.Letter) bool {
		lines = append(lines, fmt.Sprintf("%s %s %s %q %q", l.Position, l.Error, l.Record, l.Raw, l.Wire))
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return lines
}

func TestSkippedFieldsChangeNeitherOutputNorDeadLetters(t *testing.T) {
	t.Chdir(t.TempDir())
	input := strings.Repeat(`{"note":"kept","t":"2026-01-01T00:00:01Z","n":4,"m":{"k":"a"},"other":1.50}`+"\n", 40) +
		`{"note":"no n","t":"2026-01-01T00:00:01Z","m":{"k":"a"}}` + "\n" +
		`{"note":"text","t":"2026-01-01T00:00:01Z","n":"x","m":{"k":"a"}}` + "\n" +
		`{"note":"bad \x","t":"2026-01-01T00:00:01Z","n":4,"m":{"k":"a"}}` + "\n"
	for _, bolt := range []string{
		`type: filter, with: {expr: n % 2 == 0}`,
		`type: map, with: {set: {other: n * 2, new: other + 1}, keep: [new, m.k, t]}`,
		`type: map, with: {expr: "merge($env, {n: n + 1})"}`,
		`type: count, with: {by: [n], emit: final}`,
		`type: window, with: {by: [m.k], time: t, size: 1m, aggregates: {total: sum(n)}}`,
	} {
		write(t, "in.jsonl", input, "t.yaml", oneBolt(bolt, "GLOBAL"))
		got, want := outputAndLetters(t, false), outputAndLetters(t, true)
		if !slices.Equal(got, want) || !strings.Contains(strings.Join(got, "\n"), `{"note":"no n"`) {
			t.Errorf("%s gives\n%s\nwant\n%s", bolt, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

// writtenBy runs t.yaml and returns the sorted lines of out.jsonl. isWatched is as for outputAndLetters.
func writtenBy(t *testing.T, isWatched bool) []string {
	file, err := flux.Load("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	settings := config.Defaults()
	settings.DeadLetterDir = t.TempDir()
	err = actors.Run(t.Context(), "test", func(b *topology.Builder) {
		file.Define(b)
		if isWatched {
			ignore := func(tuple.Tuple, *topology.Emitter[topology.None]) error { return nil }
			topology.AddFunc(b, "watch", ignore,
				topology.FindStream(b, "csv", topology.Output[tuple.Tuple]{}).Global(),
				topology.FindStream(b, "json", topology.Output[tuple.Tuple]{}).Global())
		}
	}, actors.WithConfig(settings), actors.WithLogger(slog.New(slog.DiscardHandler)))
	written, readErr := os.ReadFile("out.jsonl")
	if err != nil || readErr != nil || os.Remove("out.jsonl") != nil {
		t.Fatal(err, readErr)
	}
	return slices.Sorted(strings.Lines(string(written)))
}

func TestSkippedFieldsChangeNoJoinOfCSVAndJSON(t *testing.T) {
	t.Chdir(t.TempDir())
	r := rand.New(rand.NewPCG(1, 1))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	var csv, json strings.Builder
	csv.WriteString("id;note;t;amount;\n")
	for i := range 3000 {
		note := pick("plain", "", `"with ; and ""quotes"""`, "\"two\nlines\"", "é")
		fmt.Fprintf(&csv, "%d;%s;%d;%s;\n", r.IntN(50), note, 1_800_000_000+i, pick("7", "1,50", ""))
		fmt.Fprintf(&json, `{"id":%d,"t":%d,"n":%d,"note":%s}`+"\n",
			r.IntN(50), 1_800_000_000+i, r.IntN(10), pick(`"x"`, `1.50`, `2.5`, ` null`, `{"b":1,"a":"\n"}`))
	}
	for _, c := range []struct{ join, condition, sample string }{
		{"left: csv, kind: left", "n > 0", `two\nlines`},
		{"left: chosen, take: [note, amount]", "n == 0", `two\nlines`},
		{"left: chosen, take: [amount]", "n > 0", `"amount":7`},
		{"left: csv, kind: left, take: [n]", "n > 0", `two\nlines`},
	} {
		write(t, "in.csv", csv.String(), "in.jsonl", json.String(), "t.yaml", fmt.Sprintf(`
spouts:
  - {id: csv, type: file, with: {paths: [in.csv], types: {amount: decimal}}, event_time: {field: t, lag: 1s}}
  - {id: json, type: file, with: {paths: [in.jsonl]}, event_time: {field: t, lag: 1s}}
bolts:
  - {id: chosen, type: filter, with: {expr: %s}}
  - {id: pairs, type: join, parallelism: 2, with: {%s, by: [id], time: t, before: 5s, after: 5s}}
  - {id: out, type: file, with: {path: out.jsonl}}
streams:
  - {from: json, to: chosen}
  - {from: csv, to: pairs}
  - {from: chosen, to: pairs}
  - {from: chosen, to: out}
  - {from: pairs, to: out}
`, c.condition, c.join))
		got, want := writtenBy(t, false), writtenBy(t, true)
		if !slices.Equal(got, want) || !strings.Contains(strings.Join(got, ""), c.sample) {
			t.Errorf("%+v gives %d lines, which differ from the %d of whole tuples", c, len(got), len(want))
		}
	}
}
