package insight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// An answer is shared for a second, and for every tablesPerSecond tables a second longer.
	tablesPerSecond = 1000
	// standsInFor is how long an answer may stand in for a late one. It spans a scrape, so that a pool which is only slow raises no alert.
	standsInFor = 90 * time.Second
)

// Standing is how the pools of one topology stood. It is shared, and must not be changed.
type Standing struct {
	// Topology, State, Problems and Asked are those of each of its pools.
	Topology, State string
	Problems        []string
	Asked           time.Time
	// Pools have no Source.
	Pools   []progress.Place
	Sources []progress.Source
	Tables  []progress.Table
}

// pipeline is what a topology's workers last said of theirs. They are asked only while somebody wants to know.
type pipeline struct {
	mu   sync.Mutex
	last *Standing
	// asking is closed at the end of the question that is out.
	asking chan struct{}
}

var stages = []string{"sources", "raw", "lake"}

// stageOf returns the place of a component among a pool's, or -1.
func stageOf(component string) int {
	return slices.Index(stages, component[strings.LastIndexByte(component, '-')+1:])
}

// MayBePipeline tells by the names of the components. Only the workers know for sure.
func (m *Monitor) MayBePipeline(t *api.Topology) bool {
	var found [3]bool
	note := func(component string) {
		if stage := stageOf(component); stage >= 0 {
			found[stage] = true
		}
	}
	for _, w := range t.Workers {
		for _, task := range w.Tasks {
			note(task.Component)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range m.graph.Components {
		note(c.Name)
	}
	return found == [3]bool{true, true, true}
}

// RefreshStanding calls ask on a goroutine of its own, unless the last answer will do or another is on its way.
// The channel is closed once there is a recent one.
func (m *Monitor) RefreshStanding(t *api.Topology, now time.Time, ask func() (reports []*progress.Report, problems []string)) <-chan struct{} {
	p, done := &m.pipeline, make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	switch last := p.last; {
	case p.asking != nil:
		return p.asking
	case last != nil && now.Sub(last.Asked) < time.Second*time.Duration(1+len(last.Tables)/tablesPerSecond):
		close(done)
	default:
		p.asking = done
		go func() {
			defer close(done)
			reports, problems := ask()
			next := newStanding(t, reports, problems, cmp.Or(last, &Standing{}))
			next.Asked = now.UTC()
			p.mu.Lock()
			defer p.mu.Unlock()
			p.last, p.asking = next, nil
		}()
	}
	return done
}

// Standing returns the last one. If a newer one is overdue and this one is old, it says so.
func (m *Monitor) Standing(t *api.Topology, now time.Time, overdue bool) Standing {
	m.pipeline.mu.Lock()
	defer m.pipeline.mu.Unlock()
	if m.pipeline.last == nil {
		return *newStanding(t, nil, []string{"its workers have not answered yet"}, &Standing{})
	}
	s := *m.pipeline.last
	if overdue && now.Sub(s.Asked) > standsInFor && len(s.Problems) == 0 {
		s.State, s.Problems = "degraded", []string{"its workers are slow to answer, so its figures are those of " + s.Asked.Format(time.RFC3339)}
	}
	return s
}

func newStanding(t *api.Topology, reports []*progress.Report, problems []string, last *Standing) *Standing {
	s := &Standing{Topology: t.Name, State: "running"}
	s.Sources, s.Tables = joinSources(reports), joinTables(reports)
	heard, expected := 0, 0
	for _, r := range reports {
		heard += r.Tasks
	}
	for _, w := range t.Workers {
		for _, task := range w.Tasks {
			if stageOf(task.Component) >= 0 {
				expected++
			}
		}
	}
	whole := len(problems) == 0 && len(reports) >= len(t.Workers)
	isUp := t.State == "running" || t.State == "stalled"
	switch {
	case t.State == "finished":
		s.State = t.State
	case heard == 0 && whole && isUp && len(last.Sources)+len(last.Tables) == 0:
		return s // its components only have the names of a pipeline's, and it has no pools
	case heard == 0:
		s.State, s.Problems = "down", explain(t, problems, "none of its tasks is running")
	case heard < expected:
		s.State, s.Problems = "degraded", explain(t, problems, fmt.Sprintf("only %d of its %d tasks answer", heard, expected))
	case !whole:
		s.State, s.Problems = "degraded", explain(t, problems, "not all of its workers answer")
	case t.State == "inactive" || s.readsNothing():
		s.State = "inactive"
	}
	if s.Problems != nil {
		s.keepUnheard(last)
	}
	s.applyEffects(reports)
	s.findPools(last)
	return s
}

// readsNothing is for a topology whose own state hides that it is deactivated, as while it is being updated.
func (s *Standing) readsNothing() bool {
	isActive := func(source progress.Source) bool { return source.State != progress.Inactive }
	return len(s.Sources) > 0 && !slices.ContainsFunc(s.Sources, isActive)
}

func explain(t *api.Topology, problems []string, symptom string) []string {
	all := append([]string{symptom}, problems...)
	switch {
	case t.State == "running":
		return all
	case t.Reason == "" || strings.HasPrefix(t.Reason, t.State+" "):
		return append(all, "the topology is "+cmp.Or(t.Reason, t.State))
	}
	return append(all, "the topology is "+t.State+": "+t.Reason)
}

func (s *Standing) findPools(last *Standing) {
	add := func(at progress.Place) {
		if at.Source = ""; !slices.Contains(s.Pools, at) {
			s.Pools = append(s.Pools, at)
		}
	}
	for i := range s.Sources {
		add(s.Sources[i].Place)
	}
	for i := range s.Tables {
		add(s.Tables[i].Place)
	}
	if s.Pools == nil {
		s.Pools = last.Pools
	}
	if s.Pools == nil {
		s.Pools = []progress.Place{{}}
	}
}
