package keyed_test

import (
	"fmt"
	"testing"
)

func TestNestedFieldsCanBeNamedEverywhere(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.jsonl", `{"m":{"k":"a","n":1,"t":1,"tags":["x","y"]}}
{"m":{"k":"a","n":2,"t":2,"tags":[]}}
{"m":{"k":"a","n":4,"t":61,"tags":[]},"m.k":"own"}
`)
	for bolt, want := range map[string][]string{
		`window, with: {by: [m.k], time: m.t, size: 1m, aggregates: {n: sum(m.n)}}`: {
			`{"m.k":"a","window_start":"00:00Z","window_end":"01:00Z","n":3}`,
			`{"m.k":"own","window_start":"01:00Z","window_end":"02:00Z","n":4}`,
		},
		`count, with: {by: [m.k], emit: final}`: {`{"m.k":"a","count":2}`, `{"m.k":"own","count":1}`},
		`map, with: {keep: [m.n]}`:              {`{"m.n":1}`, `{"m.n":2}`, `{"m.n":4}`},
		`map, with: {drop: [m.k, m.t, m.tags]}`: {`{"m":{"n":1}}`, `{"m":{"n":2}}`, `{"m":{"n":4}}`},
		`split, with: {field: m.tags, as: tag}`: {
			`{"m":{"k":"a","n":1,"t":1,"tags":["x","y"]},"tag":"x"}`,
			`{"m":{"k":"a","n":1,"t":1,"tags":["x","y"]},"tag":"y"}`,
		},
	} {
		write(t, "t.yaml", fmt.Sprintf(`
spouts: [{id: in, type: file, with: {paths: [in.jsonl]}, event_time: {field: m.t, lag: 0s}}]
bolts: [{id: it, parallelism: 3, type: %s}]
streams: [{from: in, to: it, grouping: {type: FIELDS, args: [m.k]}}]`, bolt))
		wantText(t, run(t, "t.yaml", "it"), want...)
	}
}
