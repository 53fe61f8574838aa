package s3_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/s3"
	"github.com/gale-stream/gale/topology/connectors/testdata/updatetest"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestChangesAreWrittenOnce(t *testing.T) {
	for _, isTyped := range []bool{false, true} {
		options := s3.BoltOptions{URL: t.TempDir(), Format: "jsonl", Compression: "none", MaxRecords: 200}
		sink := updatetest.Sink{
			AddTuples: func(b *topology.Builder, in flux.Input) { s3.AddBolt(b, "out", options, in).Parallelism(2) },
			Read: func() (all []tuple.Tuple) {
				paths, _ := filepath.Glob(filepath.Join(options.URL, "*.jsonl")) // The pattern is valid.
				for _, path := range paths {
					text, err := os.ReadFile(path)
					if err != nil {
						t.Fatal(err)
					}
					all = append(all, updatetest.Parse(t, string(text))...)
				}
				return all
			},
		}
		if isTyped {
			sink.AddRows = func(b *topology.Builder, in topology.Input[change.Row[updatetest.Count]]) {
				s3.AddTypedBolt(b, "out", options, nil, in).Parallelism(2)
			}
		}
		updatetest.Run(t, sink)
	}
}
