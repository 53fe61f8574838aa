package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// This file keeps a bolt in step with the components whose changes it applies. If either lost its state without the
// other, the bolt would get retractions of rows that it never had, or keep rows that nothing retracts.

// originPrefix begins the name of a part with no data, which records that its bolt has had all the changes of the
// component named after the prefix.
const originPrefix = "@changes-of:"

// WithOrigins returns the parts of a checkpoint of the plan, with those that record the origins of each bolt's changes.
func WithOrigins(plan *driver.Plan, parts []*wirepb.Part) []*wirepb.Part {
	for _, c := range plan.Components {
		for _, origin := range c.Origins {
			parts = append(parts, &wirepb.Part{
				Component: c.Name, Name: originPrefix + origin.Component.Name,
				Kind: wirepb.Part_PER_TASK, Layout: origin.Layout,
			})
		}
	}
	slices.SortStableFunc(parts, func(a, b *wirepb.Part) int {
		return cmp.Or(cmp.Compare(a.Component, b.Component), cmp.Compare(a.Name, b.Name))
	})
	return parts
}

// realigner finds the components whose state must be dropped, so that each bolt agrees with its origins.
type realigner struct {
	plan         *driver.Plan
	stored, kept []*wirepb.Part
	// dropped has those components. cause is the first reason, and sink its bolt if that has no state.
	dropped     map[string]bool
	cause, sink string
}

// realignUpdates drops the state that is out of step with the plan's updating streams. kept are the stored parts that
// the plan takes over. It fails unless the user has agreed to drop all of that.
func realignUpdates(plan *driver.Plan, stored, kept []*wirepb.Part) ([]*wirepb.Part, error) {
	r := realigner{plan: plan, stored: stored, kept: kept, dropped: map[string]bool{}}
	for before := -1; before < len(r.dropped); {
		before = len(r.dropped)
		for _, c := range plan.Components {
			r.check(c)
		}
	}
	names := slices.Sorted(maps.Keys(r.dropped))
	if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(plan.Config.DiscardState, name) }) {
		remedy := fmt.Sprintf("undo the change, or set topology.state.discard to %s to start those results again",
			strings.Join(names, ","))
		if r.sink != "" {
			remedy += fmt.Sprintf(", or to %s to give it only the later changes", r.sink)
		}
		return nil, fmt.Errorf("%s; %s", r.cause, remedy)
	}
	return slices.DeleteFunc(kept, func(p *wirepb.Part) bool {
		return r.dropped[p.Component] && p.Kind != wirepb.Part_STAGED
	}), nil
}

func (r *realigner) check(bolt *driver.Component) {
	layouts := map[string]string{}
	for _, p := range r.stored {
		if origin, ok := strings.CutPrefix(p.Name, originPrefix); ok && p.Component == bolt.Name {
			layouts[origin] = p.Layout
		}
	}
	isSink := !slices.ContainsFunc(bolt.State, isUserPart)
	for _, o := range bolt.Origins {
		origin := o.Component.Name
		hasAllRows := layouts[origin] == o.Layout && !r.loses(bolt.Name)
		needsAllRows := !isSink || !slices.Contains(r.plan.Config.DiscardState, bolt.Name)
		if !hasAllRows && needsAllRows && r.drop(origin) && r.cause == "" {
			r.cause = fmt.Sprintf("%q would get changes to rows of %q that it never had, because it is new, "+
				"or it or a bolt between them has changed", bolt.Name, origin)
			if isSink {
				r.sink = bolt.Name
			}
		}
		if layouts[origin] == o.Layout && !r.loses(origin) {
			delete(layouts, origin)
		}
	}
	for _, origin := range slices.Sorted(maps.Keys(layouts)) {
		if r.drop(bolt.Name) && r.cause == "" {
			r.cause = fmt.Sprintf("%q has rows from %q that nothing would update or delete any more", bolt.Name, origin)
		}
	}
}

func isUserPart(p *wirepb.Part) bool { return !strings.HasPrefix(p.Name, "@") }

// loses reports whether a component continues without some of its state.
func (r *realigner) loses(component string) bool {
	return r.dropped[component] || slices.ContainsFunc(r.stored, func(p *wirepb.Part) bool {
		return p.Component == component && isUserPart(p) && !slices.Contains(r.kept, p)
	})
}

// drop marks a component's state to be dropped, and reports whether it has any.
func (r *realigner) drop(component string) bool {
	hasState := slices.ContainsFunc(r.kept, func(p *wirepb.Part) bool {
		return p.Component == component && isUserPart(p)
	})
	if hasState {
		r.dropped[component] = true
	}
	return hasState
}
