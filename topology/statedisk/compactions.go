package statedisk

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/gale-stream/gale/topology/support/wait"
)

// compactionWrites is the category with which Pebble creates a compaction's files.
const compactionWrites = "pebble-compaction"

// compactions is a database's [pebble.CompactionScheduler]. Unlike Pebble's own it starts none while the database
// opens, because pebble.Open waits for them, which takes seconds.
type compactions struct {
	db      pebble.DBForCompaction
	running atomic.Int32
	// wake is notified when another compaction may be due or allowed.
	wake     chan struct{}
	stop     context.CancelFunc
	granting sync.WaitGroup
}

func newCompactions() *compactions {
	return &compactions{wake: make(chan struct{}, 1), stop: func() {}}
}

// start lets compactions begin, until ctx ends or the database is closed.
func (c *compactions) start(ctx context.Context) {
	ctx, c.stop = context.WithCancel(ctx)
	c.granting.Go(func() {
		for ctx.Err() == nil {
			if int(c.running.Load()) < c.db.GetAllowedWithoutPermission() && c.db.Schedule(c) {
				c.running.Add(1)
				continue
			}
			select {
			case <-c.wake:
			case <-ctx.Done():
			}
		}
	})
}

func (c *compactions) Register(_ int, db pebble.DBForCompaction) { c.db = db }

func (c *compactions) Unregister() {
	c.stop()
	c.granting.Wait()
}

// TrySchedule refuses, which makes Pebble keep the compaction for the next call of Schedule.
func (c *compactions) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	wait.Notify(c.wake)
	return false, nil
}

func (c *compactions) UpdateGetAllowedWithoutPermission() { wait.Notify(c.wake) }

func (c *compactions) Done() {
	c.running.Add(-1)
	wait.Notify(c.wake)
}

func (*compactions) Started()                                          {}
func (*compactions) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*compactions) CumulativeStats(pebble.CompactionGrantHandleStats) {}
