package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/gale-stream/gale/actors/internal/mailbox"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// crash fails the trees that the instance touched, at once, and then leaves the restart to the supervisor.
func (t *task) crash(err error) { t.crashOn(err, false) }

// crashOn is crash, where requested says that the component or one of its child actors has asked for it.
func (t *task) crashOn(err error, requested bool) {
	if t.phase >= crashed {
		return
	}
	g := t.generation.Load()
	if g != nil && t.phase == opening && t.instance.Err() != nil { // a rollback cut Open short
		t.phase, t.mayOpen = crashed, false
		t.seat.vacate()
		escalate(t.self, crash{atOnce: true, opening: true})
		return
	}
	c := crash{who: t.String(), err: err, opening: t.phase == opening, hasOpened: t.hasOpened}
	why := ledger.Failure{Cause: ledger.CauseTaskLost, Component: t.component.Name, Text: t.worker.plan.Redact(err.Error())}
	details := []any{"error", err}
	stack := ""
	if p, ok := errors.AsType[*mailbox.Panic](err); ok {
		why.Cause, stack, details = ledger.CausePanic, p.Stack, append(details, "stack", p.Stack)
	}
	t.noteCrash(why, stack)
	switch {
	case driver.IsPermanent(err): // it becomes the result of the run
	case c.opening && t.worker.ctx.Err() != nil: // the run is ending for another reason
	case c.opening:
		t.report(slog.LevelWarn, "the task failed to open", details...)
	default:
		t.report(slog.LevelError, "the task crashed and will restart", details...)
	}

	t.phase = crashed
	t.cancel()
	if !c.opening && !t.recoverInPlace(&c, why, requested) {
		hadTrees := t.holdsTrees()
		c.onTuple, c.wasHealthy = t.role.abandon(why)
		t.closeForRestart("after the crash")
		if g != nil && !driver.IsPermanent(err) {
			a := failedAnswer(&why)
			a.SpoutFollows = hadTrees || c.onTuple && t.worker.plan.Ackers > 0
			t.mayOpen, t.live, t.capturing = false, false, false
			t.answer(g, a)
		}
	}
	c.wasHealthy = c.wasHealthy || !c.opening && time.Since(t.openedAt) > 2*t.component.Config.MaxRestartBackoff
	t.seat.vacate()
	escalate(t.self, c)
}

// recoverInPlace closes a bolt's instance if the next can take over from it without a rollback, and
// reports whether it did.
func (t *task) recoverInPlace(c *crash, why ledger.Failure, requested bool) (recovered bool) {
	b, ok := t.role.(*bolt)
	if !ok || !t.live || driver.IsPermanent(c.err) {
		return false
	}
	recovered, c.atOnce, c.wasHealthy = b.recoverLocally(why, requested)
	if recovered {
		t.closeForRestart("after the crash")
	}
	return recovered
}

// closeForRestart sends the failures of an abandoned instance on their way, and closes it.
func (t *task) closeForRestart(when string) {
	t.sdk.Ship()
	if err := guard(t.sdk.Close); err != nil {
		t.Warn("Close failed "+when, "error", err)
	}
}

func (t *task) holdsTrees() bool {
	b, ok := t.role.(*bolt)
	if !ok {
		return false
	}
	held := b.user.Holding()
	return held.All > held.Untracked
}

func (t *task) noteCrash(why ledger.Failure, stack string) {
	t.restarts.Add(1)
	incident := driver.Incident{Cause: why.Cause, Error: why.Text, Stack: stack}
	if b, ok := t.role.(*bolt); ok {
		incident.Tuple = b.user.InHand
	}
	if span := t.counters.InHand.Load(); span != nil {
		incident.Span = *span
	}
	t.NoteIncident(incident)
}

// guard runs a user's cleanup, which must not disturb the restart or stop that it is part of.
func guard(cleanup func() error) error {
	result := make(chan error)
	go func() { // a goroutine of its own, because of Goexit
		var err error
		returned := false
		defer func() {
			if !returned {
				err = fmt.Errorf("panic: %w", mailbox.Recovered(recover()))
			}
			result <- err
		}()
		err, returned = cleanup(), true
	}()
	return <-result
}
