package driver

import "slices"

// This file says where in a topology a record can have effects: changes to state, or output that is committed.
// A record that has had none can become a dead letter without a rollback.

// HasEffects reports whether a bolt has state of its own or stages output.
func (c *Component) HasEffects() bool {
	for _, part := range c.State {
		if c.NewBolt != nil && part.Name != LettersPart {
			return true
		}
	}
	return false
}

// LettersPart is the part of every component's state that holds dead letters until their checkpoint is committed.
const LettersPart = "@letters"

// Reaches reports whether the component, or one that its tuples lead to, matches.
func (c *Component) Reaches(match func(*Component) bool) bool {
	seen := map[*Component]bool{c: true}
	for queue := []*Component{c}; len(queue) > 0; queue = queue[1:] {
		if match(queue[0]) {
			return true
		}
		for _, e := range queue[0].Outputs {
			if !seen[e.To] {
				seen[e.To], queue = true, append(queue, e.To)
			}
		}
	}
	return false
}

// Feeds reports whether the component is a spout whose tuples can lead to the other, or is the other.
func (c *Component) Feeds(other *Component) bool {
	return c.NewSpout != nil && c.Reaches(func(reached *Component) bool { return reached == other })
}

// LeadsToEffects reports whether a tuple on the edge may have effects.
func (e *Edge) LeadsToEffects() bool { return e.To.Reaches((*Component).HasEffects) }

// CopiesReachEffects reports whether a tuple on its way from a spout to a component may have been copied, by a
// stream with several subscribers or a grouping that picks several tasks, to somewhere where it has effects.
func CopiesReachEffects(spout *Component, component string) bool {
	isTarget := func(c *Component) bool { return c.Name == component }
	return spout.Reaches(func(c *Component) bool {
		return slices.ContainsFunc(c.Outputs, func(e *Edge) bool {
			onTheWay := e.To.Reaches(isTarget) || c == spout && isTarget(c) // a spout's own emit may fail halfway
			return onTheWay && e.hasCopyWithEffects()
		})
	})
}

func (e *Edge) hasCopyWithEffects() bool {
	picksSeveral := e.Grouping == "custom" || e.Grouping == "all" && e.To.Tasks > 1
	return slices.ContainsFunc(e.From.Outputs, func(other *Edge) bool {
		return other.Stream == e.Stream && (other != e || picksSeveral) && other.LeadsToEffects()
	})
}
