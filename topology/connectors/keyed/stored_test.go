package keyed_test

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/actors/testdata/stored"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

// The sample is the folder of a run with two followed files, a count, a dedupe, three kinds of window, a join and an
// exactly-once file. Its last checkpoint has their state, and output that is staged.
func TestAFileGoesOnFromItsStateOfVersion1(t *testing.T) {
	want := string(stored.Read(t, "testdata/v1/shop.want.jsonl"))
	for name, lost := range map[string][]string{
		"after its output was published": nil,
		"before that":                    {"out.jsonl", ".out.jsonl.gale"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(stored.Unzip(t, "testdata/v1/shop.zip"))
			write(t, "sales.csv", string(stored.Read(t, "sales.csv"))+"15,b,ink\n", "clicks.jsonl",
				string(stored.Read(t, "clicks.jsonl"))+
					`{"t":3,"user":"late","page":"a","ms":1}`+"\n"+`{"t":15,"user":7,"page":"d","ms":30}`+"\n"+
					`{"t":16,"user":"ann","page":"b","ms":0.25}`+"\n")
			file, err := flux.Loader{Properties: map[string]string{"follow": "false"}}.Load("shop.yaml")
			for _, path := range lost {
				err = errors.Join(err, os.RemoveAll(path))
			}
			if err != nil {
				t.Fatal(err)
			}
			var log strings.Builder
			settings := config.Defaults()
			settings.DeadLetterDir = t.TempDir()
			logger := slog.New(slog.NewTextHandler(&log, nil))
			err = actors.Run(t.Context(), file.Name, file.Define, actors.WithConfig(settings),
				actors.WithLogger(logger))
			if err == nil || strings.Count(err.Error(), "its time is 1970-01-01T00:00:03Z") != 2 {
				// for the sessions and the join
				t.Errorf("the run ended with %v, and not with the late record", err)
			}
			if !strings.Contains(log.String(), "continues from its last checkpoint") {
				// a run from the top would give the same rows
				t.Errorf("it logged\n%s", &log)
			}
			wantText(t, strings.Join(slices.Sorted(strings.Lines(string(stored.Read(t, "out.jsonl")))), ""), want)
		})
	}
}

// The sample has an open window with sums of floats, and a join of three tasks whose keys are cells and numbers.
func TestSumsAndJoinKeysOfVersion1GoOnExactly(t *testing.T) {
	for tasks, cachedKeys := range map[string]int{"3": 0, "4": 1, "5": 0} {
		t.Run(tasks, func(t *testing.T) {
			t.Chdir(stored.Unzip(t, "testdata/v1/money.zip"))
			add := func(path, lines string) { write(t, path, string(stored.Read(t, path))+lines) }
			pay := func(id, by string) { add("payments.jsonl", `{"t":2,"id":`+id+`,"by":"`+by+`"}`+"\n") }
			write(t, "money.yaml", strings.Replace(string(stored.Read(t, "money.yaml")), "ism: 3", "ism: "+tasks, 1))
			finish := func() {
				file, err := flux.Loader{Properties: map[string]string{"follow": "false"}}.Load("money.yaml")
				if err != nil {
					t.Fatal(err)
				}
				err = actors.Run(t.Context(), file.Name, func(b *topology.Builder) {
					file.Define(b)
					b.Configure(config.Set("topology.state.url", "state"), config.StateCachedKeys(cachedKeys))
				}, actors.WithConfig(config.Defaults()), actors.WithLogger(slog.New(slog.DiscardHandler)))
				if err != nil {
					t.Fatal(err)
				}
			}
			add("orders.csv", "2,6,a,0.30,1,\n2,7,b,,,\n")
			pay("1", "number")
			pay(`"2"`, "text")
			pay("3", "number")
			pay("null", "null")
			finish()
			pay("1", "second run")
			finish()
			out := string(stored.Read(t, "out.jsonl"))
			wantText(t, strings.Join(rowsOf(t, out, "id by"), " "),
				"1|number 1|second run 2|text 3|number 4| 5| 6|old number 6|old text 7|old text | |")
			totals := `"sum":3.6,"long":18446744073709551615,"none":null,"top":[{"sum":3.6,"value":"a"}]`
			if !strings.Contains(out, totals) {
				t.Errorf("the output lacks %s:\n%s", totals, out)
			}
		})
	}
}
