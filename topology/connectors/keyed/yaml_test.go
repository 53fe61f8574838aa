package keyed_test

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	_ "github.com/gale-stream/gale/topology/connectors/file"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	_ "github.com/gale-stream/gale/topology/connectors/stdio"
	_ "github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// write puts files in the working folder. Their names and contents alternate.
func write(t *testing.T, files ...string) {
	for pair := range slices.Chunk(files, 2) {
		if err := os.WriteFile(pair[0], []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// run returns what one bolt of a file emits, sorted.
func run(t *testing.T, path, bolt string, options ...config.Option) string {
	t.Helper()
	file, err := flux.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	err = actors.Run(t.Context(), file.Name, func(b *topology.Builder) {
		file.Define(b)
		b.Configure(options...)
		topology.AddFunc(b, "capture", func(in tuple.Tuple, _ *topology.Emitter[topology.None]) error {
			lines = append(lines, in.String())
			return nil
		}, topology.FindStream(b, bolt, topology.Output[tuple.Tuple]{}).Global()).TakesUpdates()
	}, actors.WithConfig(config.Defaults()), actors.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil))))
	if err != nil {
		t.Fatal(err)
	}
	slices.Sort(lines)
	return strings.ReplaceAll(strings.Join(lines, "\n"), "1970-01-01T00:", "")
}

// cacheSizeFor puts most of the state on disk, unless the seed is even.
func cacheSizeFor(seed uint64) config.Option {
	return config.StateCachedKeys([]int{0, 2, 0, 64}[seed%4])
}

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	if got != strings.Join(want, "\n") {
		t.Errorf("got\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
}

// oneBolt has the bolt on line 3 and its stream on line 4.
func oneBolt(bolt, grouping string) string {
	return fmt.Sprintf("spouts: [{id: in, type: file, with: {paths: [in.jsonl]}, event_time: {field: t, lag: 2s}}]\n"+
		"bolts:\n  - {id: it, parallelism: 3, %s}\nstreams: [{from: in, to: it, grouping: %s}]\n", bolt, grouping)
}

const clicks = `{"t":1,"user":7,"page":"a","ms":10}
{"t":"1970-01-01T00:00:04Z","user":7.0,"page":"a","ms":20}
{"t":"3","user":"7","page":"b","ms":5}
{"t":12.5,"user":7,"page":"b","ms":60}
`

func TestOneBolt(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		bolt, grouping string
		want           []string
	}{
		{"type: count, with: {by: [user], emit: final}", "",
			[]string{`{"user":"7","count":1}`, `{"user":7,"count":3}`}},
		{"type: count, with: {by: page}", "{type: FIELDS, args: [page]}",
			[]string{`{"page":"a","count":1}`, `{"page":"a","count":2}`, `{"page":"b","count":1}`,
				`{"page":"b","count":2}`}},
		{"type: count, with: {by: [page, user], emit: final}", "{type: FIELDS, args: [user]}",
			[]string{`{"page":"a","user":7,"count":2}`, `{"page":"b","user":"7","count":1}`,
				`{"page":"b","user":7,"count":1}`}},
		{"type: count, with: {by: [page], emit: final}", "GLOBAL",
			[]string{`{"page":"a","count":2}`, `{"page":"b","count":2}`}},
		{"type: count, with: {emit: final}", "", []string{`{"count":4}`}},
		{"type: dedupe, with: {by: [user]}", "",
			[]string{`{"t":"3","user":"7","page":"b","ms":5}`, `{"t":1,"user":7,"page":"a","ms":10}`}},
		{"type: window, with: {time: t, size: 10s, slide: 5s, aggregates: {ms: sum(ms), users: distinct(user)}}", "",
			[]string{
				`{"window_start":"1969-12-31T23:59:55Z","window_end":"00:05Z","ms":35,"users":2}`,
				`{"window_start":"00:00Z","window_end":"00:10Z","ms":35,"users":2}`,
				`{"window_start":"00:05Z","window_end":"00:15Z","ms":60,"users":1}`,
				`{"window_start":"00:10Z","window_end":"00:20Z","ms":60,"users":1}`}},
		{"type: window, with: {by: [user], time: t, gap: 5s}", "", []string{
			`{"user":"7","window_start":"00:03Z","window_end":"00:08Z","count":1}`,
			`{"user":7,"window_start":"00:01Z","window_end":"00:09Z","count":2}`,
			`{"user":7,"window_start":"00:12.5Z","window_end":"00:17.5Z","count":1}`}},
		{"type: window, with: {by: [user], count: 2, aggregates: {ms: mean(ms)}}", "",
			[]string{`{"user":"7","ms":5.0}`, `{"user":7,"ms":15.0}`, `{"user":7,"ms":60.0}`}},
	} {
		write(t, "in.jsonl", clicks, "t.yaml", oneBolt(c.bolt, c.grouping))
		wantText(t, run(t, "t.yaml", "it"), c.want...)
	}
}

func TestASecondWindowAndTheLateStream(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", clicks+`{"t":2,"user":8}`+"\n"+`{"t":19,"user":8}`, "t.yaml", `
spouts: [{id: in, type: file, with: {paths: [in.jsonl]}, event_time: {field: t, lag: 2s}}]
bolts:
  - {id: each, type: window, parallelism: 2, with: {by: [user], time: t, size: 5s}}
  - {id: best, type: window,
     with: {time: window_end, size: 10s, aggregates: {top: "top(1, user, count)", all: sum(count)}}}
  - {id: out, type: filter, with: {expr: "true"}}
streams: [{from: in, to: each}, {from: each, to: best}, {from: best, to: out},
  {from: each, to: out, grouping: {streamId: late}}]`)
	wantText(t, run(t, "t.yaml", "out"), `{"t":2,"user":8}`,
		`{"window_start":"00:00Z","window_end":"00:10Z","top":[{"sum":2,"value":7}],"all":3}`,
		`{"window_start":"00:10Z","window_end":"00:20Z","top":[{"sum":1,"value":7}],"all":2}`)
}

func TestAGrownFileRepeatsNoWindow(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", clicks, "t.yaml", oneBolt("type: window, with: {time: t, size: 10s, late: drop}", ""))
	wantText(t, run(t, "t.yaml", "it", config.StateURL("state")),
		`{"window_start":"00:00Z","window_end":"00:10Z","count":3}`,
		`{"window_start":"00:10Z","window_end":"00:20Z","count":1}`)
	wantText(t, run(t, "t.yaml", "it", config.StateURL("state")))
	write(t, "in.jsonl", clicks+`{"t":15}`+"\n"+`{"t":20}`+"\n")
	wantText(t, run(t, "t.yaml", "it", config.StateURL("state")),
		`{"window_start":"00:20Z","window_end":"00:30Z","count":1}`)
}

const twoStreams = `
spouts:
  - {id: a, type: file, with: {paths: [a.jsonl]}, event_time: t}
  - {id: b, type: file, with: {paths: [b.jsonl]}, event_time: t}
streams: [{from: b, to: it}, {from: a, to: it}]
bolts: [{id: it, type: join, parallelism: 2, with: {by: [k], time: t, %s}}]`

func TestJoin(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "a.jsonl", `{"k":1,"t":5}`+"\n"+`{"k":2,"t":6}`, "b.jsonl",
		`{"k":1.0,"t":4,"v":"x"}`+"\n"+`{"k":2,"t":30}`)
	write(t, "t.yaml", fmt.Sprintf(twoStreams, "left: a, before: 1s"))
	wantText(t, run(t, "t.yaml", "it"), `{"k":1,"t":5,"right_t":4,"v":"x","join_time":"00:05Z"}`)
	write(t, "t.yaml", fmt.Sprintf(twoStreams, "left: a, kind: left, before: 2s, after: 2s, take: v"))
	wantText(t, run(t, "t.yaml", "it"),
		`{"k":1,"t":5,"v":"x","matched":true,"join_time":"00:05Z"}`,
		`{"k":2,"t":6,"v":null,"matched":false,"join_time":"00:08Z"}`)
}

func TestTheOrdersSample(t *testing.T) {
	wantText(t, run(t, "../../../samples/orders/orders.yaml", "report"),
		`{"id":1001,"customer":"c-17","total":24.5,"status":"paid","method":"card"}`,
		`{"id":1002,"customer":"c-04","total":112.0,"status":"unpaid","method":null}`,
		`{"id":1003,"customer":"c-17","total":8.75,"status":"paid","method":"voucher"}`,
		`{"id":1004,"customer":"c-22","total":64.2,"status":"paid","method":"card"}`,
		`{"id":1005,"customer":"c-09","total":19.99,"status":"unpaid","method":null}`,
		`{"id":1006,"customer":"c-04","total":42.0,"status":"paid","method":"card"}`)
}

func TestATupleThatCannotBeAggregatedIsADeadLetter(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", clicks+`{"t":"soon","ms":1}`+"\n"+`{"t":13,"ms":"1,5"}`, "t.yaml", `
spouts: [{id: in, type: file, with: {paths: [in.jsonl]}, event_time: t}]
bolts:
  - {id: sum, type: window, with: {time: t, size: 1m, aggregates: {ms: sum(ms)}}}
  - {id: out, type: map, with: {keep: [ms, error]}}
streams: [{from: in, to: sum}, {from: sum, to: out}, {from: in, to: out, grouping: {streamId: dead-letters}}]`)
	got := run(t, "t.yaml", "out")
	for _, want := range []string{`{"ms":95,`, `\"t\" is \"soon\", which is not a time`,
		`\"ms\" must be a number such as 1234.5, and it is \"1,5\"`} {
		if !strings.Contains(got, want) {
			t.Errorf("there is no %s in\n%s", want, got)
		}
	}
}

func TestDedupeForgetsAfterItsTTL(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		feed := topologytest.NewFeed[tuple.Tuple](h, "feed")
		out := topologytest.Capture(h,
			keyed.AddDedupe(h.Builder, "once", keyed.DedupeOptions{By: []string{"id"}, TTL: 10 * time.Second},
				feed.None()))
		for second := 0; second < 30; second += 6 {
			feed.Send(tuple.Of("id", 1, "at", second))
			h.Advance(6 * time.Second)
		}
		wantText(t, fmt.Sprint(out.Values()), `[{"id":1,"at":0} {"id":1,"at":12} {"id":1,"at":24}]`)
	})
}

func TestMistakesAreReportedOnceWithTheirLines(t *testing.T) {
	t.Chdir(t.TempDir())
	windowed := func(with string) string { return oneBolt("type: window, with: {"+with+"}", "") }
	timed := func(setting string) string {
		return strings.Replace(windowed("time: t, size: 1s"), ", event_time: {field: t, lag: 2s}", setting, 1)
	}
	for want, text := range map[string]string{
		`3: *grouped by shuffle*{type: FIELDS, args: [user]}`: oneBolt("type: count, with: {by: user}", "SHUFFLE"),
		`3: *grouped by fields [page]*leave its grouping out`: oneBolt("type: dedupe, with: {by: user}",
			"{type: FIELDS, args: page}"),
		`3: *grouped by all*make it GLOBAL`:                     oneBolt("type: count", "ALL"),
		`4: *unknown grouping`:                                  oneBolt("type: count, with: {by: user}", "FEILDS"),
		`3: *names "a" twice`:                                   oneBolt("type: count, with: {by: [a, a]}", ""),
		`3: *cannot be called count`:                            oneBolt("type: count, with: {by: count}", ""),
		`3: *event_time is for spouts`:                          oneBolt("type: count, event_time: t", ""),
		`3: *time: it is required`:                              windowed("size: 1s"),
		`3: *exactly one of size, gap and count`:                windowed("time: t, size: 1s, gap: 1s"),
		`3: *slide: *more than 3600 windows*at least 24s`:       windowed("time: t, size: 24h, slide: 1s"),
		`3: *slide: *no more than the size`:                     windowed("time: t, size: 1s, slide: 2s"),
		`3: *take no time`:                                      windowed("time: t, count: 5"),
		`3: *aggregates.s: *did you mean "sum"`:                 windowed("count: 5, aggregates: {s: summ(x)}"),
		`3: *aggregates.s: *top(3, product)`:                    windowed("count: 5, aggregates: {s: top(x)}"),
		`3: *two fields called "a"`:                             windowed("by: a, count: 5, aggregates: {a: count}"),
		`3: *event time`:                                        timed(""),
		`1: *unknown option "lagg"`:                             timed(", event_time: {field: t, lagg: 1s}"),
		`6: *no stream comes from "c"; they come from "b" and `: fmt.Sprintf(twoStreams, "left: c, size: 1s"),
		`6: *either a size, or`:                                 fmt.Sprintf(twoStreams, "left: a"),
		`6: *as many fields as by`: fmt.Sprintf(twoStreams,
			"left: a, size: 1s, right_by: [x, y]"),
	} {
		write(t, "in.jsonl", "", "a.jsonl", "", "b.jsonl", "", "t.yaml", text)
		_, err := flux.Load("t.yaml")
		for part := range strings.SplitSeq("t.yaml:"+want, "*") {
			if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v\nwant %s", err, want)
				break
			}
		}
	}
}
