package engine

import (
	"fmt"
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	firstBackoff = 10 * time.Millisecond
	// A panic on a tuple consumes that tuple, so it cannot loop, and a run of
	// poison tuples should not hold up the good ones behind it for long.
	firstTupleBackoff = time.Millisecond
	mostTupleBackoff  = 20 * time.Millisecond
)

// rootActor is the top of the tree. It is our own because escalating to a Proto.Actor guardian crashes the process.
type rootActor struct {
	worker     *Worker
	ackers     *supervisor
	components []*supervisor
	running    int
}

func (r *rootActor) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		for _, s := range append([]*supervisor{r.ackers}, r.components...) {
			ctx.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return s }), s.name)
		}
		r.running = len(r.components)
	case *actor.Terminated:
		if r.running--; r.running == 0 {
			r.worker.stop(nil)
		}
	case *actor.Stopped:
		r.worker.system.Shutdown()
		r.worker.rounds.close()
		close(r.worker.done)
	}
}

// HandleFailure ends the run: what a component escalates, no restart will mend.
func (r *rootActor) HandleFailure(_ *actor.ActorSystem, _ actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	err, ok := reason.(error)
	if !ok {
		err = fmt.Errorf("%v", reason)
	}
	r.worker.stop(err)
}

// crash is what a task or an acker tells its supervisor, after it has failed the trees it touched.
type crash struct {
	who string
	err error
	// opening says that the instance never opened, and onTuple that a tuple was in hand.
	opening, onTuple bool
	// hasOpened says that an earlier instance did.
	hasOpened bool
	// wasHealthy says that the instance did useful work, which resets the backoff.
	wasHealthy bool
	// atOnce says that nothing is wrong with this task, or that it paces the tries of the tuple in hand itself.
	atOnce bool
}

func escalate(ctx actor.Context, reason any) { ctx.(actor.Supervisor).EscalateFailure(reason, nil) }

// supervisor restarts the tasks of one component, each alone. The library's
// strategies either give up silently or have no cap on their backoff.
type supervisor struct {
	name     string
	settings config.Config
	members  []*actor.Props

	self     actor.Context
	children map[string]*record
	stopping bool
}

type record struct {
	crashes, failedOpens int
	downSince            time.Time
	restart              *time.Timer
}

type restartDue struct{ child *actor.PID }

// IgnoreDeadLetterLogging covers a timer that fires as the worker stops.
func (restartDue) IgnoreDeadLetterLogging() {}

func (s *supervisor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		s.self, s.children = ctx, map[string]*record{}
		for i, props := range s.members {
			s.children[ctx.SpawnPrefix(props, strconv.Itoa(i)).Id] = &record{}
		}
	case restartDue:
		if !s.stopping {
			ctx.(actor.Supervisor).RestartChildren(m.child)
		}
	case *actor.Terminated:
		if delete(s.children, m.Who.Id); len(s.children) == 0 && !s.stopping {
			ctx.Stop(ctx.Self())
		}
	case *actor.Stopping:
		s.stopping = true
		for _, r := range s.children {
			if r.restart != nil {
				r.restart.Stop()
			}
		}
	}
}

func (s *supervisor) HandleFailure(system *actor.ActorSystem, _ actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	r, c := s.children[child.Id], reason.(crash)
	if s.stopping || r == nil {
		return
	}
	delay, err := r.decide(c, s.settings)
	if err != nil {
		escalate(s.self, err)
		return
	}
	self := s.self.Self()
	r.restart = time.AfterFunc(delay, func() { system.Root.Send(self, restartDue{child}) })
}

// decide returns how long to wait before the restart, or why there should be none.
func (r *record) decide(c crash, settings config.Config) (time.Duration, error) {
	if c.atOnce {
		if !c.opening {
			r.failedOpens, r.downSince = 0, time.Now()
		}
		return 0, nil
	}
	if c.wasHealthy {
		r.crashes = 0
	}
	r.crashes++
	if r.failedOpens++; !c.opening {
		r.failedOpens, r.downSince = 0, time.Now()
	}
	switch permanent := driver.IsPermanent(c.err); {
	case c.opening && permanent:
		return 0, fmt.Errorf("%s cannot start: %w", c.who, c.err)
	case permanent:
		return 0, fmt.Errorf("%s cannot go on: %w", c.who, c.err)
	// A first start fails quickly, since its cause is usually a mistake. A later one is usually an outage.
	case !c.hasOpened && r.failedOpens >= settings.MaxOpenTries, c.hasOpened && time.Since(r.downSince) >= settings.MaxOutage:
		return 0, fmt.Errorf("%s cannot start, after %d tries: %w", c.who, r.failedOpens, c.err)
	case c.onTuple:
		return driver.Backoff(r.crashes, firstTupleBackoff, min(mostTupleBackoff, settings.MaxRestartBackoff)), nil
	}
	return driver.Backoff(r.crashes, firstBackoff, settings.MaxRestartBackoff), nil
}
