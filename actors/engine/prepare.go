package engine

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors/internal/coordinator"
	"github.com/gale-stream/gale/actors/internal/mailbox"
	"github.com/gale-stream/gale/actors/internal/recorder"
	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/statedisk"
)

// Assignment says which of a topology's workers this one is, and how it reaches the others.
type Assignment struct {
	Index   int
	Attempt driver.Attempt
	// Senders has an entry for every worker. This worker's own entry is not used.
	Senders []PeerSender
	// Run identifies the deployment that the worker belongs to. It is empty for a local run.
	Run string
	// StateURL is where checkpoints go if the topology configures no location. With neither, they stay in memory.
	StateURL string
	// LocalStateDir is for keyed state that does not fit in memory. If it is empty, a temporary folder is used.
	LocalStateDir string
	// EndStore is nil if no other process will replace this one.
	EndStore EndStore
}

// Start prepares a worker that runs all of the plan's tasks, and calls Open.
func Start(plan *driver.Plan, log *slog.Logger) *Worker {
	w := PrepareLocal(plan, log)
	w.Open()
	return w
}

// PrepareLocal is Prepare for a worker that runs all of the plan's tasks.
func PrepareLocal(plan *driver.Plan, log *slog.Logger) *Worker {
	w := Prepare(plan, log, Assignment{Senders: make([]PeerSender, 1), LocalStateDir: localStateDir(plan)})
	w.SetView(1)
	return w
}

// localStateDir returns the folder beside a local run's checkpoints, where the next run finds its files. It returns ""
// if the checkpoints are not on this machine's own disk.
func localStateDir(plan *driver.Plan) string {
	url := checkpoint.URL(plan)
	if url == "" || strings.Contains(url, "://") || plan.Config.StateShared {
		return ""
	}
	dir, _ := filepath.Abs(filepath.Join(url, "local")) // Opening the store reports the error.
	return dir
}

// Prepare creates a worker with its share of the plan's tasks. It runs none of the user's code.
func Prepare(plan *driver.Plan, log *slog.Logger, assignment Assignment) *Worker {
	// The number of ackers is rounded up, so that every worker has the same number.
	workers := len(assignment.Senders)
	adjusted := *plan
	adjusted.Ackers = (plan.Ackers + workers - 1) / workers * workers

	w := &Worker{
		plan:       &adjusted,
		assignment: assignment,
		log:        log.With("topology", plan.Name),
		startedAt:  time.Now(),
		recorder:   recorder.NewRecorder(plan, assignment.Index),
		spouts:     map[uint32]*spout{},
		bolts:      map[uint32]*bolt{},
		workerOf:   map[uint32]int{},
		ready:      make(chan struct{}),
		done:       make(chan struct{}),
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.checkpoints.folder = statedisk.NewFolder(w.ctx, assignment.LocalStateDir, &adjusted.Config)
	w.addPeers()
	w.root = &rootActor{worker: w, ackers: w.addAckers()}

	executors := 0
	for _, c := range plan.Components {
		s := w.addTasks(c, executors)
		if len(s.childProps) > 0 {
			w.root.components = append(w.root.components, s)
		}
		executors += c.Executors
	}
	w.unopened.Store(int32(len(w.tasks)))

	for _, t := range w.tasks {
		t.role.connect()
	}
	w.addRemoteInlets()
	w.loadEndedTasks()
	if plan.Checkpointed && assignment.Index == coordinatorWorker {
		w.checkpoints.coordinator = coordinator.New(w.plan, w.log, coordinatorHost{w})
	}
	return w
}

// Open starts opening the tasks, and returns at once. The spouts emit once all tasks are open and there is a view.
func (w *Worker) Open() {
	w.openOnce.Do(func() {
		if len(w.tasks) == 0 {
			close(w.ready)
			w.stop(nil)
		}
		if w.plan.Checkpointed && w.ctx.Err() == nil {
			if err := w.startCheckpointing(); err != nil {
				w.stop(err)
			}
		}
		if w.ctx.Err() != nil {
			w.stopCheckpointing()
			close(w.done)
			return
		}

		stopExport := w.recorder.Export(w.log, telemetry.Producer(w.addMetrics))
		w.stopExport.Store(&stopExport)
		w.system = newActorSystem(w.log)
		pid := w.system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return w.root }), "worker")
		context.AfterFunc(w.ctx, func() { w.system.Root.Stop(pid) })
	})
}

// addTasks creates the component's tasks that run in this worker, and returns their supervisor. Executors are
// assigned to workers round-robin, continuing after those of the earlier components.
func (w *Worker) addTasks(c *driver.Component, executorsBefore int) *supervisor {
	s := &supervisor{name: c.Name, settings: c.Config}
	executors := make([]*mailbox.Executor, c.Executors)
	for i := range executors {
		executors[i] = mailbox.NewExecutor((c.Tasks - i + c.Executors - 1) / c.Executors)
	}
	for i := range c.Tasks {
		id := uint32(c.FirstTask + i)
		w.workerOf[id] = (executorsBefore + i%c.Executors) % len(w.peers)
		if w.workerOf[id] != w.assignment.Index {
			continue
		}
		t := newTask(w, c, int(id), executors[i%c.Executors])
		if c.NewSpout != nil {
			w.spouts[id] = newSpout(t)
		} else {
			w.bolts[id] = newBolt(t)
		}
		w.tasks = append(w.tasks, t)
		s.childProps = append(s.childProps, t.mailbox.Props(t, t.executor))
	}
	return s
}

// Tasks yields the id and the component's name of each of the worker's tasks.
func (w *Worker) Tasks(yield func(id int, component string) bool) {
	for _, t := range w.tasks {
		if !yield(t.id, t.component.Name) {
			return
		}
	}
}
