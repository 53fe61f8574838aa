package generate

import (
	"fmt"
	"math"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

const (
	progressVersion = 1
	endless         = math.MaxInt64
)

// progress is a task's state.
type progress struct {
	Version int
	Seed    int64
	// Lanes has the numbers that the task is yet to take. Only the last is endless.
	Lanes []lane
}

// lane is the numbers from Next, Step apart, that are below End.
type lane struct{ Next, Step, End int64 }

func (g *generator) State() state.Parts { return state.Parts{"progress": &g.progress} }

// Ends reports whether the input will come to an end soon. With a rate it stands for a live stream.
func (g *generator) Ends() bool { return g.options.Count > 0 && g.options.Rate == 0 }

func (g *generator) Snapshot() error {
	g.progress.Set(progress{progressVersion, g.options.Seed, append([]lane(nil), g.lanes...)})
	return nil
}

// restore gives the task its lanes. If the number of tasks has changed, the old
// lanes end at the number that the furthest had reached, and new ones begin there.
func (g *generator) restore() error {
	tasks, index, restored := int64(g.task.Count()), int64(g.task.Index()), g.progress.Restored()
	var furthest int64
	for _, p := range restored {
		if p.Version != progressVersion || len(p.Lanes) == 0 {
			return topology.Permanent(fmt.Errorf("the progress in the checkpoint is of version %d, and this program reads version %d", p.Version, progressVersion))
		}
		furthest = max(furthest, p.Lanes[len(p.Lanes)-1].Next)
	}
	if len(restored) > 0 && g.options.Seed == 0 {
		g.options.Seed = restored[int(index)%len(restored)].Seed
	}
	// A task that restarts alone must keep its own lanes, since the others keep theirs.
	if mine := g.progress.Inherited(); len(mine) == 1 && mine[0].Lanes[len(mine[0].Lanes)-1].Step == tasks {
		g.lanes = slices.Clone(mine[0].Lanes)
		return nil
	}
	own := lane{furthest + (index-furthest%tasks+tasks)%tasks, tasks, endless}
	var dealt int64
	for _, p := range restored {
		for _, l := range p.Lanes {
			if l.End = min(l.End, furthest); l.Next < l.End {
				if dealt%tasks == index {
					g.lanes = append(g.lanes, l)
				}
				dealt++
			}
		}
	}
	g.lanes = append(g.lanes, own)
	return nil
}

// nextLane returns one that has a number left, or nil.
func (g *generator) nextLane() *lane {
	for g.lanes[0].Next >= g.lanes[0].End {
		g.lanes = g.lanes[1:]
	}
	for i := range g.lanes {
		if l := &g.lanes[i]; l.Next < l.End && (g.options.Count == 0 || l.Next < g.options.Count) {
			return l
		}
	}
	return nil
}
