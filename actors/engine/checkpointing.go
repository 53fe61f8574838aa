package engine

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/actors/internal/coordinator"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/statedisk"
)

// coordinatorWorker is the index of the worker that runs the coordinator. It has the first task, so it is never empty.
const coordinatorWorker = 0

// checkpointing is a worker's part in checkpoints. The worker passes the coordinator's orders to its tasks, and their
// answers back.
type checkpointing struct {
	store *checkpoint.Store
	// folder has the keyed state that does not fit in memory, and trimming is set while old files there are deleted.
	folder   *statedisk.Folder
	trimming atomic.Bool
	// durable is set if the state outlasts the run.
	durable bool
	// coordinator is nil in every worker but one.
	coordinator *coordinator.Coordinator
	// background tracks the coordinator's goroutines and the tasks' writes to the store.
	background sync.WaitGroup
	// stopped is set once the order to stop has arrived.
	stopped atomic.Bool
	// loadedAt is when a task last read a blob.
	loadedAt atomic.Pointer[time.Time]

	mu         sync.Mutex
	generation *generation
}

// generation is the period from one rollback to the next. Its context ends as soon as the worker receives the order
// that begins the next generation.
type generation struct {
	number uint64
	ctx    context.Context
	cancel context.CancelFunc
}

// orderMessage carries an order of the coordinator to a task.
type orderMessage struct {
	*wirepb.Order
	generation *generation
}

// startCheckpointing opens the store, and starts the coordinator if this worker has it.
func (w *Worker) startCheckpointing() error {
	url := cmp.Or(checkpoint.URL(w.plan), w.assignment.StateURL)
	store, err := checkpoint.Open(url, w.plan.Config)
	if err != nil {
		return err
	}
	c := &w.checkpoints
	c.store = store
	c.durable = url != ""
	if c.coordinator != nil {
		c.background.Go(w.runCoordinator)
	}
	return nil
}

// runCoordinator runs the coordinator until the topology ends. An error stops the worker.
func (w *Worker) runCoordinator() {
	c := &w.checkpoints
	if !c.durable && w.plan.Config.Guarantee == config.ExactlyOnce {
		w.log.Warn("there is no topology.state.url, so exactly-once holds only within this run; " +
			"give gale run --state DIR to continue after a crash")
	}
	loggingCtx, stopLogging := context.WithCancel(w.ctx)
	defer stopLogging()
	c.background.Go(func() { w.logStalls(loggingCtx) })

	if err := c.coordinator.Run(w.ctx, c.store, w.assignment.Run, w.assignment.Attempt); err != nil {
		w.stop(err)
	}
}

// stopCheckpointing waits for the background work, and closes the store and the folder.
func (w *Worker) stopCheckpointing() {
	c := &w.checkpoints
	c.background.Wait()
	if err := c.folder.Close(); err != nil {
		w.log.Warn("local files of the state are left behind", "error", err)
	}
	if c.store != nil {
		c.store.Close()
	}
}

// trimFolder deletes, in the background, the local files that the last commit has made useless.
func (w *Worker) trimFolder() {
	c := &w.checkpoints
	if c.trimming.Swap(true) {
		return
	}
	go func() {
		defer c.trimming.Store(false)
		if err := c.folder.Trim(); err != nil {
			w.tasks[0].Warn("old local files of the state cannot be deleted", "error", err)
		}
	}()
}

// Checkpoint requests a checkpoint now. It does nothing unless this worker runs the coordinator.
func (w *Worker) Checkpoint() {
	if c := w.checkpoints.coordinator; c != nil {
		c.RequestCheckpoint()
	}
}

// coordinatorHost implements coordinator.Worker. The coordinator's metrics and warnings appear under the first task.
type coordinatorHost struct{ worker *Worker }

func (h coordinatorHost) Broadcast(o *wirepb.Order) {
	for _, p := range h.worker.peers {
		if p != nil {
			p.send(&wirepb.Routed{Content: &wirepb.Routed_Order{Order: o}})
		}
	}
	h.worker.handleOrder(o)
}

func (h coordinatorHost) Connected() bool                  { return h.worker.view.Load() != 0 }
func (h coordinatorHost) Warn(message string, args ...any) { h.worker.tasks[0].Warn(message, args...) }
func (h coordinatorHost) RecordOutage(err error)           { h.worker.tasks[0].recordOutage(err) }

func (h coordinatorHost) Metric(name string, kind driver.MetricKind) *driver.Metric {
	return h.worker.tasks[0].metric(name, kind)
}

// restoreStore records the time of each read, so that a long restore can be told from an Open that hangs.
type restoreStore struct {
	*checkpoint.Store
	checkpoints *checkpointing
}

func (s restoreStore) ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error) {
	defer func() { s.checkpoints.loadedAt.Store(new(time.Now())) }()
	return s.Store.ReadBlob(ctx, b)
}

// Restoring reports whether a task has loaded some of its state within the last minute.
func (w *Worker) Restoring() bool {
	at := w.checkpoints.loadedAt.Load()
	return at != nil && time.Since(*at) < time.Minute
}

// handleOrder passes an order to every task, unless it belongs to another generation. HALT begins a new generation.
func (w *Worker) handleOrder(o *wirepb.Order) {
	c := &w.checkpoints
	c.mu.Lock()
	defer c.mu.Unlock()
	if o.Kind == wirepb.Order_HALT {
		if c.generation != nil {
			c.generation.cancel() // This releases the tasks that are parked or in a long call.
		}
		c.generation = &generation{number: o.Generation}
		c.generation.ctx, c.generation.cancel = context.WithCancel(w.ctx)
	}
	if c.generation == nil || c.generation.number != o.Generation || w.ctx.Err() != nil {
		return
	}

	if o.Kind == wirepb.Order_STOP {
		c.stopped.Store(true)
	}
	if o.Kind == wirepb.Order_COMMIT && len(w.tasks) > 0 {
		w.trimFolder()
	}
	for _, t := range w.tasks {
		t.mailbox.Post(orderMessage{o, c.generation})
	}
}

// answer sends an answer to the coordinator. It is safe to call from any goroutine.
func (t *task) answer(g *generation, a *wirepb.Answer) {
	a.Task = uint32(t.id)
	a.Generation = g.number
	if c := t.worker.checkpoints.coordinator; c != nil {
		c.Receive(a)
	} else {
		t.worker.peers[coordinatorWorker].send(&wirepb.Routed{Content: &wirepb.Routed_Answer{Answer: a}})
	}
}
