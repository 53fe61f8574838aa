package topology

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
	"github.com/gale-stream/gale/topology/ledger"
)

// runner runs the batches of one subscription on one instance.
type runner interface {
	Run(*flow.Intake, *driver.Batch, *atomic.Bool)
}

// boltTask drives a user's bolt for the runtime.
type boltTask[Out any] struct {
	*taskCore
	node    *node
	newBolt func() any

	instance any
	out      *Emitter[Out]
	runners  []runner
}

func newBoltTask[Out any](host driver.Host, n *node, newBolt func() any) *boltTask[Out] {
	t := &boltTask[Out]{taskCore: newTaskCore(host, n), node: n, newBolt: newBolt}
	t.intake.WatermarkDelay = n.watermarkDelay
	if t.retriesCalls() {
		t.intake.EnableRetries(t)
	}
	return t
}

func (t *boltTask[Out]) Open(ctx context.Context) error {
	task := t.newInstance(ctx)
	newBolt := t.newBolt
	if t.node.commits(task.Config()) {
		newBolt = t.node.newCommitter
	}
	instance := newBolt()
	if err := task.loadState(instance); err != nil {
		return err
	}
	t.intake.Calls.Opening = true
	defer func() { t.intake.Calls.Opening = false }()
	if err := callOpen(instance, task); err != nil {
		return err
	}
	t.state.takesOver = false
	t.intake.SetTraits(t.traitsOf(instance))
	t.instance, t.out, t.runners = instance, Output[Out]{}.Of(task), nil
	for _, s := range t.node.inputs {
		t.runners = append(t.runners, s.newRunner(instance, t.out))
	}
	return nil
}

func (t *boltTask[Out]) Close() error {
	instance := t.instance
	t.instance, t.runners = nil, nil
	return callClose(instance)
}

func (t *boltTask[Out]) Execute(b *driver.Batch, interrupt *atomic.Bool) {
	if t.intake.Prepare() {
		interrupt = driver.AfterEachCall
	}
	t.Run(b, interrupt)
	if b.Done() {
		t.intake.Lock()
		t.intake.CountBatch(b)
		t.intake.Unlock()
	}
}

func (t *boltTask[Out]) Run(b *driver.Batch, interrupt *atomic.Bool) {
	t.runners[t.host.Plan().Edges[b.Stamp.Edge].Input].Run(&t.intake, b, interrupt)
}

func (t *boltTask[Out]) Abandon(inHand ledger.Failure) bool { return t.intake.Abandon(inHand) }

func (t *boltTask[Out]) InHand() string { return t.intake.InHand() }

func (t *boltTask[Out]) Ticks() bool {
	_, ok := t.instance.(ticker[Out])
	return ok
}

func (t *boltTask[Out]) Tick() error { return t.instance.(ticker[Out]).Tick(t.out) }

func (t *boltTask[Out]) Flush() error {
	if hook, ok := t.instance.(flusher[Out]); ok {
		if err := hook.Flush(t.out); err != nil {
			return err
		}
		t.intake.NoteFlushed()
	}
	return nil
}

func (t *boltTask[Out]) Watermark(m driver.Mark) error {
	at := time.Unix(0, m.Value)
	t.watermark, t.believed = m.Value, m.Believed
	t.host.Counters().Watermark.Store(t.watermark)
	if hook, ok := t.instance.(watermarker[Out]); ok {
		return hook.Watermark(at, t.out)
	}
	return nil
}

func (t *boltTask[Out]) Finish() error {
	if hook, ok := t.instance.(finisher[Out]); ok {
		return hook.Finish(t.out)
	}
	return nil
}

func (t *boltTask[Out]) Restore(from *wirepb.Manifest, blobs driver.Blobs) { t.restore(from, blobs) }

func (t *boltTask[Out]) Freeze(checkpoint uint64) error {
	t.intake.NoteFlushed()
	return t.freeze(t.instance, checkpoint)
}

func (t *boltTask[Out]) Capture() (driver.Save, error) { return t.capture() }

func (t *boltTask[Out]) Commit(published func()) {
	if sink, ok := t.instance.(interface{ publish(func()) }); ok {
		sink.publish(published)
	} else {
		published()
	}
}

func (t *boltTask[Out]) Full() bool { return t.intake.Held.Full() }

func (t *boltTask[Out]) Holding() driver.Holding {
	t.intake.Lock()
	defer t.intake.Unlock()
	return t.intake.Held.Holding()
}

func (t *boltTask[Out]) Ship() {
	t.intake.Lock()
	defer t.intake.Unlock()
	t.intake.Ship()
}

func (t *boltTask[Out]) SendMark(m driver.Mark) {
	if m.Kind == driver.MarkWatermark && m.Value < driver.EndOfEventTime {
		m.Value = t.intake.Delayed(m.Value)
	}
	t.intake.Lock()
	defer t.intake.Unlock()
	t.intake.SendMark(m)
}
