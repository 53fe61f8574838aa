package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// Check says why a plan could not go on from the latest checkpoint, or returns nil. It
// changes nothing, and overlooks staged output, which a running topology will yet publish.
func (s *Store) Check(ctx context.Context, plan *driver.Plan) error {
	m, err := s.latest(ctx)
	if err != nil || m == nil {
		return err
	}
	m.Parts = WithoutStaged(m.Parts)
	_, err = s.fit(m, plan)
	return err
}

// WithoutStaged returns the parts that are still needed once their checkpoint's output is published.
func WithoutStaged(parts []*wirepb.Part) []*wirepb.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_STAGED })
}

// fit returns the stored parts that the plan takes over.
func (s *Store) fit(m *wirepb.Manifest, plan *driver.Plan) (kept []*wirepb.Part, err error) {
	if m.Topology != plan.Name {
		return nil, fmt.Errorf("%s has the state of topology %q, not %q; give each topology a place of its own", s, m.Topology, plan.Name)
	}
	var problems, components []string
	for _, stored := range m.Parts {
		switch why := Misfit(stored, find(plan, stored)); {
		case why == nil:
			kept = append(kept, stored)
		case slices.Contains(plan.Config.DiscardState, stored.Component):
		case strings.HasPrefix(stored.Name, "@") && stored.Kind != wirepb.Part_STAGED: // the engine works it out again
		default:
			problems = append(problems, fmt.Sprintf("component %q, state %q: %v", stored.Component, stored.Name, why))
			components = append(components, stored.Component)
		}
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("the state in %s is incompatible with this version of the topology:\n%s\nundo the change, or set topology.state.discard to %s to drop that state",
			s, strings.Join(problems, "\n"), strings.Join(slices.Compact(components), ","))
	}
	return kept, nil
}

func find(plan *driver.Plan, stored *wirepb.Part) *wirepb.Part {
	for _, c := range plan.Components {
		for _, p := range c.State {
			if p.Component == stored.Component && p.Name == stored.Name {
				return p
			}
		}
	}
	return nil
}

// Misfit says why a stored part cannot be restored into a plan's part, or returns nil if it can.
func Misfit(was, is *wirepb.Part) error {
	switch {
	case is == nil && was.Kind == wirepb.Part_STAGED:
		return errors.New("it is output that may not have been published yet; run the old version once more and stop it cleanly")
	case is == nil:
		return errors.New("the topology no longer has it")
	case was.Kind != is.Kind:
		return errors.New("it has changed between keyed and per-task state")
	case was.Global != is.Global:
		return errors.New("its grouping has changed between fields and global")
	case was.Layout != is.Layout:
		return fmt.Errorf("it was kept for %q and would now be for %q", was.Layout, is.Layout)
	case was.Kind == wirepb.Part_STAGED:
		return nil
	case was.Kind == wirepb.Part_KEYED:
		if err := serialization.SameKey(serialization.Shape(was.KeyShape), serialization.Shape(is.KeyShape)); err != nil {
			return fmt.Errorf("its key: %w", err)
		}
	}
	_, err := serialization.Migration(serialization.Shape(was.ValueShape), serialization.Shape(is.ValueShape))
	return err
}
