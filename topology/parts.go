package topology

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/state"
)

// This file is what the builder knows of state.

// partsOf returns the state of a user's component, or of one of the SDK's wrappers.
func partsOf(instance any) map[string]kept.Part {
	if wrapper, ok := instance.(interface{ ownParts() map[string]kept.Part }); ok {
		return wrapper.ownParts()
	}
	parts := map[string]kept.Part{}
	if hook, ok := instance.(stateful); ok {
		for name, part := range hook.State() {
			if parts[name] = nil; part != nil && !reflect.ValueOf(part).IsNil() {
				parts[name] = kept.Of(part)
			}
		}
	}
	return parts
}

func (n *node) describeState(instance any) {
	parts, again := partsOf(instance), partsOf(instance)
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		switch err := checkName(name); {
		case err != nil:
			n.mistake("state %v", err)
		case parts[name] == nil:
			n.mistake("state %q is nil", name)
		case parts[name] != again[name]:
			n.mistake("state %q is a copy; State needs a pointer receiver, and must list the component's own fields", name)
		default:
			n.addPart(name, parts[name])
		}
	}
	n.listsState = len(parts) > 0
}

func (n *node) addPart(name string, part kept.Part) {
	spec, err := part.Describe()
	if err != nil {
		n.mistake("state %q: %v", name, err)
		return
	}
	spec.Component, spec.Name = n.name, name
	n.state = append(n.state, spec)
}

func reportUnlistedState(n *node, t reflect.Type) {
	if _, lists := reflect.PointerTo(t).MethodByName("State"); lists || t.Implements(reflect.TypeFor[stateful]()) {
		return
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if f := t.Field(i); f.Type.PkgPath() == reflect.TypeFor[state.Parts]().PkgPath() {
			n.mistake("%s has state in its field %s, but no method State() state.Parts that lists it", t, f.Name)
		}
	}
}

func (n *node) hasKeyedState() bool {
	return slices.ContainsFunc(n.state, func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_KEYED })
}

func (n *node) isGlobal() bool {
	return len(n.inputs) > 0 && !slices.ContainsFunc(n.inputs, func(in *subscription) bool { return in.kind != flow.Global })
}

// isCheckpointed leaves a topology of stateless bolts to the cheaper replay of single tuples, unless it asks for more.
func (b *Builder) isCheckpointed(settings config.Config) bool {
	return settings.Guarantee == config.ExactlyOnce || slices.ContainsFunc(b.nodes, func(n *node) bool {
		return n.listsState && (n.newBolt != nil || settings.StateURL != "")
	})
}

func (n *node) stateProblems(settings config.Config) (problems []string) {
	switch {
	case n.newSpout != nil && n.hasKeyedState():
		problems = append(problems, "a spout cannot have keyed state; use state.PerTask")
	case n.newSpout != nil && !n.listsState && settings.Guarantee == config.ExactlyOnce:
		problems = append(problems, "this spout cannot rewind, which topology.guarantee exactly-once needs; use one that can, such as file or kafka, or use at-least-once")
	case n.hasKeyedState() && !n.isGlobal():
		hasFields := slices.ContainsFunc(n.inputs, func(in *subscription) bool { return in.kind == flow.Fields })
		for _, in := range n.inputs {
			if in.kind != flow.Fields && (in.kind != flow.All || !hasFields) {
				problems = append(problems, fmt.Sprintf("it has keyed state, so it must read %s by the fields grouping, not by %s", in.from, in.kind))
			}
		}
	}
	if n.needsEventTime {
		for _, source := range n.sourcesWithoutTime(n, map[*node]bool{}) {
			problems = append(problems, fmt.Sprintf("it goes by event time, but the spout %q does not say when its events happened; give that event_time, or in Go EventTime", source))
		}
	}
	return problems
}

// position returns a spout's own parts. The names of the engine's begin with @.
func (n *node) position() []*wirepb.Part {
	if n.newSpout == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.state), func(p *wirepb.Part) bool { return strings.HasPrefix(p.Name, "@") })
}

// compileState returns the parts that the component has under the settings.
func (n *node) compileState(settings config.Config) []*wirepb.Part {
	parts := slices.Clone(n.state)
	if n.commits(settings) {
		parts = []*wirepb.Part{{Component: n.name, Name: stagedPart, Kind: wirepb.Part_STAGED}}
	}
	parts = append(parts, &wirepb.Part{Component: n.name, Name: driver.LettersPart, Kind: wirepb.Part_STAGED})
	for _, p := range parts {
		p.Global = p.Kind == wirepb.Part_KEYED && n.isGlobal()
	}
	slices.SortFunc(parts, func(a, b *wirepb.Part) int { return cmp.Compare(a.Name, b.Name) })
	return parts
}
