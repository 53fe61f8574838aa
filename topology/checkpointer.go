package topology

import (
	"context"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/internal/retry"
)

// checkpointer is a task's state, from its restoring to its saving.
type checkpointer struct {
	from  *wirepb.Manifest
	blobs driver.Blobs
	// parts are in the order of the component's State. They stay after their instance is closed, since the next
	// can be made from them. Saves has those of them that are captured.
	parts      []kept.Part
	saves      []kept.Save
	checkpoint uint64
	// takesOver says that the next instance goes on from the parts as they are, and not from the checkpoint.
	takesOver bool
	letters   stagedLetters
}

// Checkpointed reports whether the topology takes checkpoints. If so, a spout hears Ack only once one is durable.
func (t *Task) Checkpointed() bool { return t.host.Plan().Checkpointed }

func (c *taskCore) restore(from *wirepb.Manifest, blobs driver.Blobs) {
	c.intake.Lock()
	defer c.intake.Unlock()
	c.state.from, c.state.blobs, c.state.saves, c.state.takesOver = from, blobs, nil, false
	c.state.letters.rollBack()
	c.intake.RestoreTally(from.GetNumber())
	c.watermark, c.believed = math.MinInt64, 0
	c.host.Counters().Watermark.Store(c.watermark)
}

// CommitTally implements the method of driver.Checkpointer.
func (c *taskCore) CommitTally() { c.intake.CommitTally() }

// loadState fills a new instance's parts.
func (t *Task) loadState(instance any) error {
	if !t.Checkpointed() {
		return nil
	}
	s, parts, specs := &t.state, partsOf(instance), t.host.Component().State
	if s.parts == nil {
		s.parts = make([]kept.Part, len(specs))
	}
	parts[driver.LettersPart] = &s.letters
	for i, spec := range specs {
		part, previous := parts[spec.Name], s.parts[i]
		if part == nil {
			return Permanent(fmt.Errorf("its State method listed %q when the topology was built, and does not now", spec.Name))
		}
		s.parts[i] = nil // one that is half loaded is of no use to the next instance
		if err := t.loadPart(part, previous, spec); err != nil {
			return Permanent(fmt.Errorf("state %q of checkpoint %d cannot be restored: %w", spec.Name, s.from.Number, err))
		}
		s.parts[i] = part
	}
	return nil
}

func (t *Task) loadPart(part, previous kept.Part, spec *wirepb.Part) error {
	if undoable, ok := part.(kept.Undoable); ok && t.state.takesOver {
		return undoable.TakeOver(previous)
	}
	home := t.homeOf(spec)
	home.Previous = previous
	return part.Restore(t.ctx, home, t.state.stored(spec))
}

func (c *taskCore) homeOf(spec *wirepb.Part) kept.Home {
	component := c.host.Component()
	return kept.Home{
		Blobs: c.state.blobs, Task: c.host.TaskID() - component.FirstTask, Tasks: component.Tasks, Spec: spec,
		GroupInHand: c.intake.GroupInHand, Calls: &c.intake.Calls,
		Stop: func(err error) { c.host.Crash(c.instance, Permanent(err)) },
	}
}

// stored returns a part as the restored checkpoint has it, or nil.
func (s *checkpointer) stored(spec *wirepb.Part) *wirepb.Part {
	for _, p := range s.from.Parts {
		if p.Component == spec.Component && p.Name == spec.Name {
			return p
		}
	}
	return nil
}

func (c *taskCore) freeze(instance any, checkpoint uint64) error {
	c.state.checkpoint, c.state.saves = checkpoint, nil
	if err := callSnapshot(instance); err != nil {
		return fmt.Errorf("in Snapshot: %w", err)
	}
	for _, part := range c.state.parts {
		part.Freeze()
	}
	return nil
}

func (c *taskCore) capture() (driver.Save, error) {
	s := &c.state
	for len(s.saves) < len(s.parts) {
		save, err := s.parts[len(s.saves)].Capture()
		if save == nil || err != nil {
			return nil, Permanent(err)
		}
		s.saves = append(s.saves, save)
	}
	saves, checkpoint, component := s.saves, s.checkpoint, c.host.Component()
	s.saves = nil
	return func(ctx context.Context) (parts []*wirepb.Part, err error) {
		for i, save := range saves {
			share, err := save(ctx, checkpoint)
			if err != nil {
				return nil, err
			}
			if share != nil {
				part := proto.CloneOf(component.State[i])
				part.Tasks, part.Shares = uint32(component.Tasks), []*wirepb.Share{share}
				parts = append(parts, part)
			}
		}
		return parts, nil
	}, nil
}

// persist calls try until it succeeds, and holds the topology back meanwhile.
func persist(ctx context.Context, host driver.Host, what string, try func() error) error {
	settings := &host.Component().Config
	outlasted, err := retry.Persist(ctx, settings, try,
		func(err error) bool { return !driver.IsPermanent(err) },
		func(err error) { host.HoldBack(fmt.Errorf("%s: %w", what, err)) })
	switch {
	case err == nil, ctx.Err() != nil:
		return ctx.Err()
	case outlasted:
		return Permanent(fmt.Errorf("%s has failed for %v: %w", what, settings.MaxOutage, err))
	}
	return fmt.Errorf("%s: %w", what, err)
}
