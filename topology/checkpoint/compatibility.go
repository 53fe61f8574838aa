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

// CheckPlan returns an error if a plan cannot resume from the latest checkpoint. It changes nothing. It ignores staged
// output, which the running topology will still publish.
func (s *Store) CheckPlan(ctx context.Context, plan *driver.Plan) error {
	m, err := s.latest(ctx)
	if err != nil || m == nil {
		return err
	}
	m.Parts = WithoutStaged(m.Parts)
	_, err = s.compatibleParts(m, plan)
	return err
}

// WithoutStaged returns the parts that are still needed once their checkpoint's output is published.
func WithoutStaged(parts []*wirepb.Part) []*wirepb.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(p *wirepb.Part) bool { return p.Kind == wirepb.Part_STAGED })
}

// compatibleParts returns the stored parts that the plan takes over. It fails if any other part would be lost without
// the user's consent.
func (s *Store) compatibleParts(m *wirepb.Manifest, plan *driver.Plan) (kept []*wirepb.Part, err error) {
	if m.Topology != plan.Name {
		return nil, fmt.Errorf("%s has the state of topology %q, not %q; give each topology a place of its own",
			s, m.Topology, plan.Name)
	}
	var problems, components []string
	for _, stored := range m.Parts {
		problem := CheckCompatible(stored, declaredPart(plan, stored))
		switch {
		case problem == nil:
			kept = append(kept, stored)
		case slices.Contains(plan.Config.DiscardState, stored.Component):
		// The user has asked to drop it.
		case strings.HasPrefix(stored.Name, "@") && stored.Kind != wirepb.Part_STAGED:
			// It is the engine's own state, which the engine can rebuild.
		default:
			problems = append(problems,
				fmt.Sprintf("component %q, state %q: %v", stored.Component, stored.Name, problem))
			components = append(components, stored.Component)
		}
	}
	if len(problems) > 0 {
		return nil, fmt.Errorf("the state in %s is incompatible with this version of the topology:\n%s\n"+
			"undo the change, or set topology.state.discard to %s to drop that state",
			s, strings.Join(problems, "\n"), strings.Join(slices.Compact(components), ","))
	}
	// A table that is read again may leave nothing to realign, and realigning may empty another table.
	for _, step := range []partFilter{rewindTables, realignUpdates, rewindTables} {
		if kept, err = step(plan, m.Parts, kept); err != nil {
			return nil, err
		}
	}
	return WithOrigins(plan, kept), nil
}

// partFilter returns those of the kept parts that remain.
type partFilter func(plan *driver.Plan, stored, kept []*wirepb.Part) ([]*wirepb.Part, error)

func declaredPart(plan *driver.Plan, stored *wirepb.Part) *wirepb.Part {
	for _, c := range plan.Components {
		for _, p := range c.State {
			if p.Component == stored.Component && p.Name == stored.Name {
				return p
			}
		}
	}
	return nil
}

// CheckCompatible returns an error if a stored part cannot be restored into the declared one, which is nil if the plan
// no longer has the part.
func CheckCompatible(stored, declared *wirepb.Part) error {
	switch {
	case declared == nil && stored.Kind == wirepb.Part_STAGED:
		return errors.New("it is output that may not have been published yet; " +
			"run the old version once more and stop it cleanly")
	case declared == nil:
		return errors.New("the topology no longer has it")
	case stored.Kind != declared.Kind:
		return errors.New("it has changed between keyed and per-task state")
	case stored.Global != declared.Global:
		return errors.New("its grouping has changed between fields and global or all")
	case stored.Layout != declared.Layout:
		return fmt.Errorf("it was kept for %q and would now be for %q", stored.Layout, declared.Layout)
	case stored.Kind == wirepb.Part_STAGED:
		return nil
	case stored.Kind == wirepb.Part_KEYED:
		err := serialization.SameKey(serialization.Shape(stored.KeyShape), serialization.Shape(declared.KeyShape))
		if err != nil {
			return fmt.Errorf("its key: %w", err)
		}
	}
	_, err := serialization.Migration(serialization.Shape(stored.ValueShape), serialization.Shape(declared.ValueShape))
	return err
}
