package topology

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// This file carries a spout's position between a version of a topology that takes checkpoints and one that does not.

// checkpointedPosition is a spout's state at the last barrier, and in the last checkpoint that was committed.
type checkpointedPosition struct{ frozen, committed []*wirepb.Part }

// inheritPosition adds the saved position to what a spout is restored from, if that has none of its own.
func (t *Task) inheritPosition() error {
	s := &t.state
	hasOwn := func(spec *wirepb.Part) bool { return s.stored(spec) != nil }
	if !t.Checkpointed() || !t.keepsPosition() || slices.ContainsFunc(t.host.Component().Position, hasOwn) ||
		slices.Contains(t.host.Plan().Config.DiscardState, t.host.Component().Name) {
		return nil
	}
	stored, err := t.storedPosition()
	if len(stored) > 0 {
		s.from = proto.CloneOf(s.from)
		s.from.Parts = append(s.from.Parts, stored...)
	}
	return err
}

// freezePosition comes after the task's state is frozen for a checkpoint.
func (c *taskCore) freezePosition() (err error) {
	component := c.host.Component()
	if c.host.Plan().Positions == nil || len(component.Position) == 0 {
		return nil
	}
	var parts []kept.Part
	for _, spec := range component.Position {
		i := slices.IndexFunc(component.State, func(p *wirepb.Part) bool { return p.Name == spec.Name })
		parts = append(parts, c.state.parts[i])
	}
	c.spout.checkpointed.frozen, err = frozenPosition(c.host, parts)
	return err
}

func (p *checkpointedPosition) commit() {
	if p.frozen != nil {
		p.frozen, p.committed = nil, p.frozen
	}
}

// handOverPosition comes as a spout closes. Only then could a version without checkpoints be about to follow.
func (c *taskCore) handOverPosition() {
	if committed := c.spout.checkpointed.committed; committed != nil {
		savePosition(c.host, committed)
	}
}
