package keyed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// The second record makes dedupe retract the bad row, which the bolts after it cannot read.
func TestARecordThatCorrectsABadRowIsNotADeadLetter(t *testing.T) {
	const sum = `type: aggregate, with: {by: [id], aggregates: {n: sum(n)}, emit: final}`
	for name, bolt := range map[string]string{
		"aggregate": sum,
		"combiner":  "parallelism: 2, " + sum,
		"top":       `type: top, with: {by: [id], n: 1, order: [n], emit: final}`,
		"map":       `type: map, with: {set: {m: n * 2}}`,
		"filter":    `type: filter, with: {expr: n * 2 > 0}`,
		"split":     `type: split, with: {field: tags}`,
	} {
		t.Run(name, func(t *testing.T) {
			folder := t.TempDir()
			write(t, folder+"/in.jsonl", `{"id":1}`+"\n"+`{"id":1,"n":5,"tags":"a"}`+"\n")
			write(t, folder+"/t.yaml", fmt.Sprintf(`
spouts: [{id: in, type: file, with: {paths: [%q]}}]
bolts:
  - {id: latest, type: dedupe, with: {by: [id], keep: last, emit: each}}
  - {id: last, %s}
streams: [{from: in, to: latest}, {from: latest, to: last}]
`, folder+"/in.jsonl", bolt))
			file, err := flux.Load(folder + "/t.yaml")
			if err != nil {
				t.Fatal(err)
			}
			topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
				file.Define(h.Builder)
				h.Builder.Configure(config.Set("topology.dead.letters.url", folder+"/letters"))
				last := topology.FindStream(h.Builder, "last", topology.Output[tuple.Tuple]{}).Global()
				var rows []tuple.Tuple
				topology.AddFunc(h.Builder, "out", func(row tuple.Tuple, _ *topology.Emitter[topology.None]) error {
					rows = append(rows, row.Expanded())
					return nil
				}, last).TakesUpdates()

				end := fmt.Sprint(h.Finish())
				if !strings.Contains(end, "in.jsonl:1 is a dead letter") || strings.Contains(end, "in.jsonl:2") {
					t.Errorf("the run ends with %s", end)
				}
				if len(rows) == 0 || tuple.Text(rows[len(rows)-1].Get("n")) != "5" {
					t.Errorf("the rows are %v", rows)
				}
			})
		})
	}
}
