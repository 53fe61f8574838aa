package topology

import (
	"context"
	"math"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/flow"
)

// taskCore is the part of a task that outlives its instances.
type taskCore struct {
	host   driver.Host
	intake flow.Intake
	spout  spoutState
	state  checkpointer
	// instance is the context of the present instance.
	instance context.Context
	// canSetAside caches sourcesCanSetAside.
	canSetAside *bool
	// watermark is a bolt's, and believed came with it.
	watermark, believed int64
	// outputs maps a stream's name to its *flow.Output.
	outputs map[string]any
	// metrics counts the component's own.
	metrics     atomic.Int64
	letterSpace letterSpace

	_ cpu.CacheLinePad
}

func newTaskCore(host driver.Host, n *node) *taskCore {
	c := &taskCore{host: host, outputs: map[string]any{}, watermark: math.MinInt64}
	c.spout.watermark = math.MinInt64
	host.Counters().Watermark.Store(math.MinInt64)
	c.intake.Outbox = flow.NewOutbox(host)
	c.intake.Calls.MaxLogBytes = host.Component().Config.MaxHeldBytes
	c.state.letters.task, c.letterSpace.host = c, host
	if c.retriesCalls() {
		c.intake.Orphans.GiveUp = c.state.letters.addOrphan
	}
	for _, s := range n.streams {
		c.outputs[s.name] = s.newOutput(c.intake.Outbox, host.Component().Outputs)
	}
	return c
}

func (c *taskCore) newInstance(ctx context.Context) *Task {
	c.instance = ctx
	c.intake.Begin(ctx)
	c.letterSpace.begin(ctx)
	return &Task{taskCore: c, ctx: ctx}
}
