package graph

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

// Compile validates the graph and turns it into a plan. The topology's own options override base. If anything is
// wrong, it returns every mistake and no plan.
func (g *Graph) Compile(base config.Config) (*driver.Plan, []error) {
	g.chooseCombiners()
	settings, err := base.With(config.TopologyScope, "the topology's options", g.Options...)
	mistakes := slices.Concat(g.mistakes, g.validate(settings))
	if err != nil {
		mistakes = append(mistakes, err)
	}

	plan := g.newPlan(settings)
	components := map[*Node]*driver.Component{}
	nextTask := 1
	for _, n := range g.nodes {
		component, err := n.compile(plan, nextTask)
		if err != nil {
			mistakes = append(mistakes, err)
		}
		components[n] = component
		plan.Components = append(plan.Components, component)
		nextTask += component.Tasks
	}
	for _, n := range g.nodes {
		mistakes = append(mistakes, n.tablePathMistakes(components)...)
	}
	if len(mistakes) > 0 {
		return nil, mistakes
	}

	g.addEdges(plan, components)
	g.addTables(components)
	g.addOrigins(components)
	markRequesters(components)
	g.divideMemory(plan)
	return plan, nil
}

// newPlan returns a plan with no components.
func (g *Graph) newPlan(settings config.Config) *driver.Plan {
	plan := &driver.Plan{
		Name:         g.Name,
		RunID:        rand.Text(),
		Config:       settings,
		Ackers:       settings.Ackers,
		Redact:       settings.Redactor(),
		Checkpointed: g.needsCheckpoints(settings),
	}
	if plan.Ackers == config.AckerPerWorker {
		plan.Ackers = 1
	}
	if settings.Guarantee == config.AtMostOnce {
		plan.Ackers = 0
	}
	if place := deadletter.LocationOf(g.Name, settings, plan.Checkpointed); place.URL != "" {
		plan.DeadLetters = place.Archive()
	}
	return plan
}

// compile returns a component even if its options are invalid, so that the other components can still be checked.
func (n *Node) compile(plan *driver.Plan, firstTask int) (*driver.Component, error) {
	methodOrigin := config.MethodOrigin + strconv.Quote(n.Name)
	settings, ownErr := plan.Config.With(config.ComponentScope, methodOrigin, n.ownOptions...)
	settings, err := settings.With(config.ComponentScope, fmt.Sprintf("the options of %q", n.Name), n.Options...)

	component := &driver.Component{
		Name:           n.Name,
		Config:         settings,
		FirstTask:      firstTask,
		Tasks:          n.taskCount(),
		Executors:      cmp.Or(n.executors, n.taskCount()),
		NewSpout:       n.NewSpout,
		NewBolt:        n.NewBolt,
		IsSource:       n.IsSource,
		NeedsEventTime: n.NeedsEventTime,
		Filters:        n.Filters,
		Responds:       n.Responds,
		Position:       n.positionParts(),
	}
	component.ParseQuery = n.queryParser(component)
	if plan.Checkpointed {
		component.State = n.checkpointedParts(plan.Config)
		component.Rewinds = n.NewSpout != nil && n.HasUserState && plan.Ackers > 0
		component.StagesInMemory = n.UsesCommitter(plan.Config) && !n.SealsParts
	}
	return component, errors.Join(ownErr, err)
}

func (g *Graph) addEdges(plan *driver.Plan, components map[*Node]*driver.Component) {
	for _, n := range g.nodes {
		for i, in := range n.Inputs {
			from, to := components[in.from.Node], components[n]
			edge := &driver.Edge{
				ID:          len(plan.Edges),
				From:        from,
				To:          to,
				Stream:      in.from.Name,
				Grouping:    in.kind.String(),
				Input:       i,
				Keys:        in.keys,
				Fields:      in.from.Fields,
				NoEventTime: in.isUntimed(),

				IsTable:           in.isTable(),
				IgnoresWatermarks: in.table == LatestTable,
			}
			plan.Edges = append(plan.Edges, edge)
			from.Outputs = append(from.Outputs, edge)
			to.Inputs = append(to.Inputs, edge)
		}
	}
}
