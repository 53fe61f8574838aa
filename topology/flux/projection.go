package flux

import (
	"maps"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// projector is implemented by the options of a spout that can emit partial tuples. The spout calls choose with the
// edges of the running topology, since a program may have subscribed bolts of its own to the file's components.
type projector interface {
	Project(choose func([]topology.Edge) *tuple.Projection)
}

// partialPasser is implemented by the options of a bolt that can emit the partial tuples that it gets.
type partialPasser interface {
	PassPartialTuples(allowed func([]topology.Edge) bool)
}

// partialTaker is implemented by the options of a bolt that takes partial tuples only with some options.
type partialTaker interface{ TakesPartialTuples() bool }

// project lets a spout skip the fields that are not used, and a bolt pass on the resulting partial tuples, if all its
// subscribers expect them. A use that is missing from uses costs only time, because a partial tuple decodes such a
// field when it is looked up.
func project(p *componentSpec, uses *fieldUses, components []*componentSpec) {
	switch hook := p.options.(type) {
	case partialPasser:
		hook.PassPartialTuples(subscribersTakePartialTuples(p, components))
	case projector:
		fields := slices.Sorted(maps.Keys(uses.Fields))
		allowed := subscribersTakePartialTuples(p, components)
		hook.Project(func(edges []topology.Edge) *tuple.Projection {
			if !allowed(edges) {
				return nil
			}
			if p.eventTime != nil {
				return tuple.NewProjection(fields).WithTime(p.eventTime.Field)
			}
			return tuple.NewProjection(fields)
		})
	}
}

func subscribersTakePartialTuples(from *componentSpec, components []*componentSpec) func([]topology.Edge) bool {
	takers := map[string]bool{}
	for _, p := range components {
		takers[p.id] = takesPartialTuples(p)
	}
	return func(edges []topology.Edge) bool {
		needsWhole := func(e topology.Edge) bool {
			return e.From == from.id && (!takers[e.To] || e.Grouping == "custom" || hasSideStream(e.To, edges))
		}
		return !slices.ContainsFunc(edges, needsWhole) && !hasSideStream(from.id, edges)
	}
}

// takesPartialTuples reports whether a bolt keeps the rules for partial tuples, which package tuple describes.
func takesPartialTuples(p *componentSpec) bool {
	switch p.kind.Name {
	case "filter", "count", "window", "join":
		return true
	case "map":
		return len(optionOf(p, "keep"))+len(optionOf(p, "expr")) > 0
	}
	hook, ok := p.options.(partialTaker)
	return ok && hook.TakesPartialTuples()
}

// hasSideStream reports whether a bolt reads a stream such as a component's dead letters or late tuples. Those have
// the records as they came.
func hasSideStream(component string, edges []topology.Edge) bool {
	return slices.ContainsFunc(edges, func(e topology.Edge) bool {
		return e.From == component && e.Stream != topology.DefaultStream
	})
}
