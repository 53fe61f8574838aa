package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors/internal/mailbox"
	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/topology/driver"
)

// Place says which of a topology's workers this one is.
type Place struct {
	Index int
	Life  driver.Life
	// Outlets has an entry for every worker; this worker's own is not used.
	Outlets []Outlet
	// Run names the deployment that the worker is of, and is empty for a local run.
	Run string
	// StateURL is where checkpoints go if the topology does not say. With neither, they stay in memory.
	StateURL string
	// Ends is nil if no other process will take this one's place.
	Ends Ends
}

// Start begins to open all of the plan's tasks in this process. The spouts emit once all are open.
func Start(plan *driver.Plan, log *slog.Logger) *Worker {
	w := PrepareAlone(plan, log)
	w.Open()
	return w
}

// PrepareAlone is Prepare for a worker that has all of the tasks.
func PrepareAlone(plan *driver.Plan, log *slog.Logger) *Worker {
	w := Prepare(plan, log, Place{Outlets: make([]Outlet, 1)})
	w.SetView(1)
	return w
}

// Prepare makes a worker's share of the plan's tasks, and runs none of the user's code.
func Prepare(plan *driver.Plan, log *slog.Logger, place Place) *Worker {
	workers, spread := len(place.Outlets), *plan
	spread.Ackers = (plan.Ackers + workers - 1) / workers * workers
	w := &Worker{
		plan: &spread, place: place, log: log.With("topology", plan.Name), born: time.Now(),
		recorder: telemetry.NewRecorder(plan, place.Index),
		spouts:   map[uint32]*spout{}, bolts: map[uint32]*bolt{}, homes: map[uint32]int{},
		ready: make(chan struct{}), done: make(chan struct{}),
	}
	w.ctx, w.cancel = context.WithCancel(context.Background())
	w.addPeers()
	w.root = &rootActor{worker: w, ackers: w.addAckers()}
	executors := 0
	for _, c := range plan.Components {
		if s := w.addTasks(c, executors); len(s.members) > 0 {
			w.root.components = append(w.root.components, s)
		}
		executors += c.Executors
	}
	w.unopened.Store(int32(len(w.tasks)))
	for _, t := range w.tasks {
		t.role.connect()
	}
	w.addRemoteInlets()
	w.recallEnds()
	if plan.Checkpointed && place.Index == coordinatorHome {
		w.rounds.coordinator = newCoordinator(w)
	}
	return w
}

// Open begins to open the tasks. The spouts emit once all are open and there is a view.
func (w *Worker) Open() {
	w.opening.Do(func() {
		if len(w.tasks) == 0 {
			close(w.ready)
			w.stop(nil)
		}
		if w.plan.Checkpointed && w.ctx.Err() == nil {
			if err := w.openStore(); err != nil {
				w.stop(err)
			}
		}
		if w.ctx.Err() != nil {
			w.rounds.close()
			close(w.done)
			return
		}
		w.stopExport.Store(new(w.recorder.Export(w.log, telemetry.Producer(w.addMetrics))))
		w.system = NewActorSystem(w.log)
		pid := w.system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return w.root }), "worker")
		context.AfterFunc(w.ctx, func() { w.system.Root.Stop(pid) })
	})
}

// addTasks deals the component's executors to the workers in turn, going on from those before it.
func (w *Worker) addTasks(c *driver.Component, executorsBefore int) *supervisor {
	s := &supervisor{name: c.Name, settings: c.Config}
	executors := make([]*mailbox.Executor, c.Executors)
	for i := range executors {
		executors[i] = mailbox.NewExecutor((c.Tasks - i + c.Executors - 1) / c.Executors)
	}
	for i := range c.Tasks {
		id, home := uint32(c.FirstTask+i), (executorsBefore+i%c.Executors)%len(w.peers)
		if w.homes[id] = home; home != w.place.Index {
			continue
		}
		t := newTask(w, c, int(id), executors[i%c.Executors])
		if c.NewSpout != nil {
			w.spouts[id] = newSpout(t)
		} else {
			w.bolts[id] = newBolt(t)
		}
		w.tasks = append(w.tasks, t)
		s.members = append(s.members, t.mailbox.Props(t, t.executor))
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
