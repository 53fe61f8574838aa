package keyed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

// runVersion runs a chain of bolts on the state in the working folder, and returns the error of the run.
func runVersion(t *testing.T, discard string, bolts ...string) (err error) {
	text := "spouts: [{id: in, type: file, with: {paths: [in.jsonl]}}]\nbolts:\n"
	streams, from := "streams:\n", "in"
	for _, bolt := range bolts {
		id, _, _ := strings.Cut(bolt, ",")
		text += fmt.Sprintf("  - {id: %s}\n", bolt)
		streams += fmt.Sprintf("  - {from: %s, to: %s}\n", from, id)
		from = id
	}
	write(t, "t.yaml", text+streams)
	file, err := flux.Load("t.yaml")
	if err != nil {
		t.Fatal(err)
	}
	topologytest.Run(t, func(_ *testing.T, h *topologytest.Harness) {
		file.Define(h.Builder)
		h.Builder.Configure(config.StateURL("state"), config.Set("topology.state.discard", discard))
		err = h.Finish()
	})
	return err
}

func TestAnUpgradeKeepsBoltsInStepWithTheirChanges(t *testing.T) {
	const (
		counts = "counts, type: aggregate, with: {by: [user]}"
		many   = "many, type: filter, with: {expr: count > 1}"
		total  = "total, type: aggregate, with: {aggregates: {n: sum(count)}}"
		sink   = "out, type: file, with: {path: out.jsonl}"
	)
	recounted := strings.Replace(counts, "[user]", "[user, day]", 1)
	for _, c := range []struct {
		before, after []string
		// discard is what the refusal asks for, or empty if there is none.
		discard string
	}{
		{[]string{counts}, []string{counts, total}, "counts"},
		{[]string{counts}, []string{counts, sink}, "out"},
		{[]string{counts, total}, []string{counts, many, total}, "counts,total"},
		{[]string{counts, many, total}, []string{counts, strings.Replace(many, "1", "0", 1), total}, "counts,total"},
		{[]string{counts, total}, []string{counts, "logged, type: log", total + ", parallelism: 2"}, ""},
		{[]string{counts + ", parallelism: 3", total}, []string{counts, total}, ""},
	} {
		t.Chdir(t.TempDir())
		write(t, "in.jsonl", strings.Repeat(`{"user":"a","day":1}`+"\n", 2))
		if err := runVersion(t, "none", c.before...); err != nil {
			t.Fatal(err)
		}
		err := runVersion(t, "none", c.after...)
		if c.discard != "" {
			if !strings.Contains(fmt.Sprint(err), " to "+c.discard+" to ") {
				t.Errorf("from %v to %v, got %v, want a refusal that names %s", c.before, c.after, err, c.discard)
			}
			err = runVersion(t, c.discard, c.after...)
		}
		if err == nil {
			err = runVersion(t, "none", c.after...)
		}
		if err != nil {
			t.Errorf("from %v to %v: %v", c.before, c.after, err)
		}
	}

	t.Chdir(t.TempDir())
	write(t, "in.jsonl", `{"user":"a","day":1}`+"\n")
	if err := runVersion(t, "none", counts, total); err != nil {
		t.Fatal(err)
	}
	if err := runVersion(t, "counts", recounted, total); !strings.Contains(fmt.Sprint(err), "nothing would update") {
		t.Errorf("when only the first bolt starts again, got %v", err)
	}
}
