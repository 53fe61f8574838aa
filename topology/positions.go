package topology

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/kept"
)

// This file saves a spout's state in a topology without checkpoints, if the runtime has a place for it.
// The spout takes a snapshot, and goes on reading. The snapshot is saved once every record before it has been acked.

const snapshotEvery = time.Second

// positionSaver belongs to one instance of a spout. A nil one counts nothing.
type positionSaver struct {
	task *Task
	// spout is the user's spout or source, and parts are in the order of the component's Position.
	spout any
	parts []kept.Part

	// unacked counts the records of two rounds. Each snapshot ends a round, and waits until that has none.
	unacked  [2]int
	round    uint8
	snapshot []*wirepb.Part
	waiting  bool
	due      atomic.Bool
	// finished says that the spout has no more to emit, and advanced that it was called since the last snapshot.
	finished, advanced bool
}

// keepsPosition reports whether the runtime keeps this task's state outside checkpoints.
func (t *Task) keepsPosition() bool {
	return t.host.Plan().Positions != nil && len(t.host.Component().Position) > 0 && !t.Config().DeadLettersOnly
}

// storedPosition returns the saved parts that the spout can go on from.
func (t *Task) storedPosition() (fitting []*wirepb.Part, _ error) {
	c := t.host.Component()
	stored, err := t.host.Plan().Positions.Load(t.ctx, c.Name)
	if err != nil {
		return nil, fmt.Errorf("its position cannot be loaded: %w", err)
	}
	for _, part := range stored {
		i := slices.IndexFunc(c.Position, func(spec *wirepb.Part) bool { return spec.Name == part.Name })
		if i < 0 {
			continue
		}
		if why := checkpoint.Misfit(part, c.Position[i]); why == nil {
			fitting = append(fitting, part)
		} else if !slices.Contains(t.host.Plan().Config.DiscardState, c.Name) {
			return nil, Permanent(fmt.Errorf("its saved position %q does not fit this version: %w; "+
				"undo the change, or set topology.state.discard to %s to start from the top", part.Name, why, c.Name))
		}
	}
	return fitting, nil
}

// loadPosition fills the parts of a spout that is about to open. It returns nil if the task saves no position.
func (t *Task) loadPosition(spout any) (*positionSaver, error) {
	if !t.keepsPosition() {
		return nil, nil
	}
	stored, err := t.storedPosition()
	if err != nil {
		return nil, err
	}
	p, parts := &positionSaver{task: t, spout: spout}, partsOf(spout)
	t.state.from, t.state.blobs = &wirepb.Manifest{Parts: stored}, inlineBlobs{}
	for _, spec := range t.host.Component().Position {
		part := parts[spec.Name]
		if part == nil {
			return nil, Permanent(fmt.Errorf(
				"its State method listed %q when the topology was built, and does not now", spec.Name))
		}
		if err := t.loadPart(part, nil, spec); err != nil {
			return nil, Permanent(fmt.Errorf("its saved position %q cannot be restored: %w", spec.Name, err))
		}
		p.parts = append(p.parts, part)
	}
	return p, nil
}

// start comes once the spout is open. The first snapshot records how this deployment's tasks have divided the input.
func (p *positionSaver) start() {
	if p == nil {
		return
	}
	p.advanced = true
	p.due.Store(true)
	go func() {
		ticker := time.NewTicker(snapshotEvery)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				p.due.Store(true)
				p.task.Wake()
			case <-p.task.ctx.Done():
				return
			}
		}
	}()
}

// read counts a record that the spout has moved past, and returns what to give to acked.
func (p *positionSaver) read() (round uint8) {
	if p == nil {
		return 0
	}
	p.unacked[p.round]++
	return p.round
}

func (p *positionSaver) acked(round uint8) {
	if p != nil {
		p.unacked[round]--
		p.advanced = true
	}
}

// called follows each burst of calls to the spout.
func (p *positionSaver) called(finished bool) {
	if p != nil {
		p.advanced, p.finished = true, finished
	}
}

// review comes between calls of the spout, and last before the task ends.
func (p *positionSaver) review() {
	if p == nil || p.task.ctx.Err() != nil { // an instance that has crashed may be in the middle of a record
		return
	}
	p.saveIfAcked()
	last := p.finished && p.unacked[p.round] == 0 && p.advanced
	if p.waiting || !last && !p.due.Load() {
		return
	}
	p.due.Store(false)
	p.advanced = false
	err := callSnapshot(p.spout)
	if err == nil {
		for _, part := range p.parts {
			part.Freeze()
		}
		p.snapshot, err = frozenPosition(p.task.host, p.parts)
	}
	if err != nil {
		p.task.Crash(fmt.Errorf("in Snapshot: %w", err))
		return
	}
	p.waiting, p.round = true, p.round^1
	p.saveIfAcked()
}

func (p *positionSaver) saveIfAcked() {
	if p.waiting && p.unacked[p.round^1] == 0 {
		savePosition(p.task.host, p.snapshot)
		p.waiting, p.snapshot = false, nil
	}
}

// frozenPosition encodes the parts, which are in the order of the component's Position, as they were last frozen.
func frozenPosition(host driver.Host, parts []kept.Part) ([]*wirepb.Part, error) {
	c, frozen := host.Component(), []*wirepb.Part{}
	for i, part := range parts {
		share, err := part.(kept.Inline).FrozenShare()
		if err != nil {
			return nil, Permanent(err)
		}
		if share != nil {
			p := proto.CloneOf(c.Position[i])
			p.Tasks, p.Shares = uint32(c.Tasks), []*wirepb.Share{share}
			frozen = append(frozen, p)
		}
	}
	return frozen, nil
}

func savePosition(host driver.Host, parts []*wirepb.Part) {
	c := host.Component()
	if err := host.Plan().Positions.Save(c.Name, host.TaskID()-c.FirstTask, c.Tasks, parts); err != nil {
		host.Warn("the spout's position cannot be saved", "error", err)
	}
}

// inlineBlobs is the store of blobs that hold their own data.
type inlineBlobs struct{}

func (inlineBlobs) ReadBlob(_ context.Context, b *wirepb.Blob) ([]byte, error) { return b.Data, nil }

func (inlineBlobs) WriteBlob(_ context.Context, _ uint64, data []byte) (*wirepb.Blob, error) {
	return &wirepb.Blob{Data: data}, nil
}
