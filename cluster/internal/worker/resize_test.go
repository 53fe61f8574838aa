package worker

import (
	"testing"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/topology"
)

type idleSpout struct{}

func (idleSpout) Next(*topology.SpoutEmitter[string]) error { return nil }

func TestTasksFollowTheExecutors(t *testing.T) {
	for _, c := range []struct{ programTasks, executors, want int }{{4, 8, 8}, {4, 3, 4}, {0, 8, 8}, {0, 1, 1}} {
		spec := &pb.Spec{Executors: map[string]uint32{"in": uint32(c.executors)}}
		plan, err := build(&pb.Launch{Topology: "job", Spec: spec}, func(b *topology.Builder) {
			in := topology.AddSpout(b, "in", func() idleSpout { return idleSpout{} }).Parallelism(2)
			if c.programTasks > 0 {
				in.Tasks(c.programTasks)
			}
		})
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		if got := plan.Components[0]; got.Tasks != c.want || got.Executors != c.executors {
			t.Errorf("%+v: got %d tasks on %d executors", c, got.Tasks, got.Executors)
		}
	}
}
