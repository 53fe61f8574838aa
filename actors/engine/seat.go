package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// Seat lets a user's actor, the guest, sit inside a task's actor. The guest
// shares the task's PID, mailbox, executor and supervisor, and gets every
// message that is not the engine's.
type Seat struct {
	task       *task
	guest      actor.Actor
	delivering bool
	// alone says that there is a guest and that it has no children.
	alone atomic.Bool
}

type seatKey struct{}

// SeatOf returns the seat of the task whose instance has this context.
func SeatOf(instance context.Context) *Seat { return instance.Value(seatKey{}).(*Seat) }

// Take seats a guest until the instance ends. Intercept sees each message sent
// to the task's PID, on the sender's goroutine, and may keep it from the mailbox.
func (s *Seat) Take(guest actor.Actor, intercept func(message any) (handled bool)) {
	s.guest = guest
	s.task.mailbox.Intercept.Store(&intercept)
}

// Deliver runs the guest on a message now, with the task as its sender.
func (s *Seat) Deliver(message any) {
	// Going through the context makes Forward, Respond, Stash and ReenterAfter work as usual.
	s.delivering = true
	s.task.self.Receive(&actor.MessageEnvelope{Message: message, Sender: s.task.self.Self()})
}

// Restarting reports whether the instance is being closed for a restart.
func (s *Seat) Restarting() bool { return s.task.phase == crashed }

func (s *Seat) takeDelivery(ctx actor.Context) bool {
	if !s.delivering {
		return false
	}
	s.delivering = false
	s.pass(ctx)
	return true
}

func (s *Seat) pass(ctx actor.Context) {
	if s.guest != nil {
		s.guest.Receive(ctx)
		s.alone.Store(len(ctx.Children()) == 0)
	}
}

func (s *Seat) vacate() { s.guest = nil }

// HandleFailure supervises the guest's children. Unless the guest has a strategy
// of its own, a child's panic restarts the task: the tuple that the child had is
// gone, and that fails it at once.
func (t *task) HandleFailure(system *actor.ActorSystem, s actor.Supervisor, child *actor.PID, stats *actor.RestartStatistics, reason, message any) {
	if t.phase != open {
		return
	}
	if strategy, ok := t.seat.guest.(actor.SupervisorStrategy); ok {
		strategy.HandleFailure(system, guestSupervisor{s, t}, child, stats, reason, message)
	} else {
		guestSupervisor{s, t}.EscalateFailure(reason, message)
	}
}

// guestSupervisor turns a guest's escalation into a crash of its task.
type guestSupervisor struct {
	actor.Supervisor
	task *task
}

func (g guestSupervisor) EscalateFailure(reason, _ any) {
	g.task.crashOn(fmt.Errorf("a child actor failed: %v", reason), true)
}
