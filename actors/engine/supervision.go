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
	minRestartBackoff = 10 * time.Millisecond
	// A panic on a tuple consumes that tuple, so it cannot loop. Its backoff is short, so that a run of poison tuples
	// does not delay the good ones for long.
	minTupleBackoff = time.Millisecond
	maxTupleBackoff = 20 * time.Millisecond
)

// rootActor is the top of the supervision tree. It is needed because escalating to a Proto.Actor guardian crashes
// the process.
type rootActor struct {
	worker     *Worker
	ackers     *supervisor
	components []*supervisor
	// running counts the components that have not terminated.
	running int
}

func (r *rootActor) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		for _, s := range append([]*supervisor{r.ackers}, r.components...) {
			ctx.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return s }), s.name)
		}
		r.running = len(r.components)
	case *actor.Terminated:
		r.running--
		if r.running == 0 {
			r.worker.stop(nil)
		}
	case *actor.Stopped:
		r.worker.system.Shutdown()
		r.worker.stopCheckpointing()
		close(r.worker.done)
	}
}

// HandleFailure ends the run, because a component escalates only what no restart can fix.
func (r *rootActor) HandleFailure(
	_ *actor.ActorSystem, _ actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, _ any,
) {
	err, ok := reason.(error)
	if !ok {
		err = fmt.Errorf("%v", reason)
	}
	r.worker.stop(err)
}

// crashReport is what a task or an acker escalates to its supervisor, after it has failed the trees that it touched.
type crashReport struct {
	// actor names the task or acker in messages.
	actor string
	err   error
	// opening is set if the instance crashed before it was open, and onTuple if it was executing a tuple.
	opening, onTuple bool
	// hasOpened is set if any instance of the task has opened.
	hasOpened bool
	// wasHealthy is set if the instance did useful work, which resets the backoff.
	wasHealthy bool
	// immediate asks for a restart with no backoff. Either the task is not at fault, or it delays the retries of its
	// current tuple itself.
	immediate bool
}

func escalate(ctx actor.Context, reason any) { ctx.(actor.Supervisor).EscalateFailure(reason, nil) }

// supervisor restarts the tasks of one component, each on its own. Proto.Actor's strategies either give up silently
// or have no cap on their backoff.
type supervisor struct {
	name       string
	settings   config.Config
	childProps []*actor.Props

	self     actor.Context
	children map[string]*restartState
	stopping bool
}

// restartState is a supervisor's record of one child's recent crashes.
type restartState struct {
	crashes, failedOpens int
	downSince            time.Time
	timer                *time.Timer
}

type restartDue struct{ child *actor.PID }

// IgnoreDeadLetterLogging keeps Proto.Actor from logging a restart that becomes due while the worker stops.
func (restartDue) IgnoreDeadLetterLogging() {}

func (s *supervisor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		s.self, s.children = ctx, map[string]*restartState{}
		for i, props := range s.childProps {
			child := ctx.SpawnPrefix(props, strconv.Itoa(i))
			s.children[child.Id] = &restartState{}
		}
	case restartDue:
		if !s.stopping {
			ctx.(actor.Supervisor).RestartChildren(m.child)
		}
	case *actor.Terminated:
		delete(s.children, m.Who.Id)
		if len(s.children) == 0 && !s.stopping {
			ctx.Stop(ctx.Self())
		}
	case *actor.Stopping:
		s.stopping = true
		for _, r := range s.children {
			if r.timer != nil {
				r.timer.Stop()
			}
		}
	}
}

// HandleFailure schedules the restart of a child, or escalates if there should be none.
func (s *supervisor) HandleFailure(
	system *actor.ActorSystem, _ actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any,
) {
	r, c := s.children[child.Id], reason.(crashReport)
	if s.stopping || r == nil {
		return
	}
	delay, err := r.nextDelay(c, s.settings)
	if err != nil {
		escalate(s.self, err)
		return
	}
	self := s.self.Self()
	r.timer = time.AfterFunc(delay, func() { system.Root.Send(self, restartDue{child}) })
}

// nextDelay returns how long to wait before the restart, or an error if there should be no restart.
func (r *restartState) nextDelay(c crashReport, settings config.Config) (time.Duration, error) {
	if !c.opening {
		r.failedOpens = 0
		r.downSince = time.Now()
	}
	if c.immediate {
		return 0, nil
	}
	if c.wasHealthy {
		r.crashes = 0
	}
	r.crashes++
	if c.opening {
		r.failedOpens++
	}

	// A first start gives up quickly, because its cause is usually a mistake. That of a later one is usually an outage.
	outOfTries := r.failedOpens >= settings.MaxOpenTries
	if c.hasOpened {
		outOfTries = time.Since(r.downSince) >= settings.MaxOutage
	}
	switch permanent := driver.IsPermanent(c.err); {
	case c.opening && permanent:
		return 0, fmt.Errorf("%s cannot start: %w", c.actor, c.err)
	case permanent:
		return 0, fmt.Errorf("%s cannot continue: %w", c.actor, c.err)
	case outOfTries:
		return 0, fmt.Errorf("%s cannot start, after %d tries: %w", c.actor, r.failedOpens, c.err)
	case c.onTuple:
		return driver.Backoff(r.crashes, minTupleBackoff, min(maxTupleBackoff, settings.MaxRestartBackoff)), nil
	}
	return driver.Backoff(r.crashes, minRestartBackoff, settings.MaxRestartBackoff), nil
}
