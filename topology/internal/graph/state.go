package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/hooks"
	"github.com/gale-stream/gale/topology/internal/statebackend"
)

// StagedPart names the state part that holds a committer's output. The names of all of the engine's own parts begin
// with @, which a user's names cannot.
const StagedPart = "@staged"

// SummaryPart names the state part that holds the summaries of a topology.Auditor.
const SummaryPart = "@summary"

// addUserParts adds the parts that an instance's State method lists.
func (n *Node) addUserParts(instance any) {
	// A State method with a value receiver returns other pointers at each call.
	parts, secondCall := hooks.StateParts(instance), hooks.StateParts(instance)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		err := checkName(name)
		switch {
		case err != nil:
			n.Mistakef("state %v", err)
		case parts[name] == nil:
			n.Mistakef("state %q is nil", name)
		case parts[name] != secondCall[name]:
			n.Mistakef("state %q is a copy; State needs a pointer receiver, and must list the component's own fields",
				name)
		default:
			n.AddPart(name, parts[name])
		}
	}
	n.HasUserState = len(parts) > 0
}

// AddPart adds the description of a part to the component's state, or records why the part cannot be stored.
func (n *Node) AddPart(name string, part statebackend.Part) {
	spec, err := part.Describe()
	if err != nil {
		n.Mistakef("state %q: %v", name, err)
		return
	}
	spec.Component, spec.Name = n.Name, name
	n.parts = append(n.parts, spec)
	if table, ok := part.(statebackend.Queryable); ok {
		n.keyParsers[name] = table.KeyParser()
	}
	if table, ok := part.(statebackend.TimerTable); ok {
		processingTime, hasTimers := table.TimerClock()
		n.NeedsEventTime = n.NeedsEventTime || hasTimers && !processingTime
	}
}

func (n *Node) hasKeyedState() bool {
	return slices.ContainsFunc(n.parts, func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_KEYED && !p.Global })
}

// hasBroadcastState relies on such parts being the only ones that describe themselves as global.
func (n *Node) hasBroadcastState() bool {
	return slices.ContainsFunc(n.parts, (*wirepb.Part).GetGlobal)
}

// hasOnlyGlobalInputs reports whether all of a bolt's tuples go to its first task.
func (n *Node) hasOnlyGlobalInputs() bool {
	isNotGlobal := func(in *Subscription) bool { return in.kind != flow.Global }
	return len(n.Inputs) > 0 && !slices.ContainsFunc(n.Inputs, isNotGlobal)
}

// needsCheckpoints reports whether the topology takes checkpoints. If only spouts have state, replaying single tuples
// is cheaper, so it takes none unless it asks for exactly-once or names a place for its state.
// Updates need them too, since a change that is replayed alone could overwrite a later one.
func (g *Graph) needsCheckpoints(settings config.Config) bool {
	return settings.Guarantee == config.ExactlyOnce || slices.ContainsFunc(g.nodes, func(n *Node) bool {
		return n.HasUserState && (n.NewBolt != nil || settings.StateURL != "") || n.hasTable() || n.ReadsUpdates()
	})
}

// stateProblems describes the ways in which the component's state does not suit its kind, inputs or guarantee.
func (n *Node) stateProblems(settings config.Config) (problems []string) {
	isBroadcast := func(in *Subscription) bool { return in.kind == flow.All }
	switch {
	case n.hasBroadcastState() && !slices.ContainsFunc(n.Inputs, isBroadcast):
		return []string{"it has broadcast state, so it needs an input with the all grouping"}
	case n.NewSpout != nil && n.hasKeyedState():
		return []string{"a spout cannot have keyed state; use state.PerTask"}
	case n.NewSpout != nil && !n.HasUserState && settings.Guarantee == config.ExactlyOnce:
		return []string{"this spout cannot rewind, which topology.guarantee exactly-once needs; " +
			"use one that can, such as file or kafka, or use at-least-once"}
	case !n.hasKeyedState() || n.hasOnlyGlobalInputs():
		return nil
	}

	// A broadcast input is allowed beside one that is grouped by fields.
	hasFieldsInput := slices.ContainsFunc(n.Inputs, func(in *Subscription) bool { return in.kind == flow.Fields })
	for _, in := range n.Inputs {
		if in.kind != flow.Fields && (in.kind != flow.All || !hasFieldsInput) {
			problems = append(problems, fmt.Sprintf(
				"it has keyed state, so it must read %s by the fields grouping, not by %s", in.from, in.kind))
		}
	}
	return problems
}

// positionParts returns the parts that make up a spout's position: the user's, without the engine's.
func (n *Node) positionParts() []*wirepb.Part {
	if n.NewSpout == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.parts), func(p *wirepb.Part) bool { return strings.HasPrefix(p.Name, "@") })
}

// checkpointedParts returns the parts that the component has in a checkpoint, sorted by name.
func (n *Node) checkpointedParts(settings config.Config) []*wirepb.Part {
	parts := slices.Clone(n.parts)
	if n.UsesCommitter(settings) {
		parts = []*wirepb.Part{{Component: n.Name, Name: StagedPart, Kind: wirepb.Part_STAGED}}
		if n.Audits {
			summaries, _ := new(statebackend.List[[]byte]).Describe() // Bytes can always be stored.
			summaries.Component, summaries.Name = n.Name, SummaryPart
			parts = append(parts, summaries)
		}
	}
	parts = append(parts, &wirepb.Part{Component: n.Name, Name: driver.DeadLettersPart, Kind: wirepb.Part_STAGED})
	if n.hasTable() {
		marker, _ := new(statebackend.List[bool]).Describe() // A bool can always be stored.
		marker.Component, marker.Name = n.Name, driver.TablePart
		parts = append(parts, marker)
	}
	for i, p := range parts {
		if p.Kind == wirepb.Part_KEYED && n.hasOnlyGlobalInputs() {
			parts[i] = proto.CloneOf(p)
			parts[i].Global = true
		}
	}
	slices.SortFunc(parts, func(a, b *wirepb.Part) int { return cmp.Compare(a.Name, b.Name) })
	return parts
}
