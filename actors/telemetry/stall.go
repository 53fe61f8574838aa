package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

const (
	// MinStall is the shortest time without progress that counts as a stall.
	MinStall = 8 * time.Second
	// notable is the shortest wait that can be a stall's cause.
	notable = time.Second
	// failureLasts is how long a failure can explain a stall. It outlasts the default backoff between tries.
	failureLasts = time.Minute
	// quotedBytes bounds an error in a stall's reason.
	quotedBytes = 500
)

// StallAfter returns the time without progress that counts as a stall.
// A topology with a long message timeout expects its tuples to take long.
func StallAfter(messageTimeout time.Duration) time.Duration { return max(MinStall, messageTimeout/4) }

// Step is what the checkpoint coordinator is doing.
type Step string

// These are the steps. The coordinator is running between two checkpoints.
const (
	StepRunning    Step = "running"
	StepBarrier    Step = "barrier"
	StepStoring    Step = "storing"
	StepPublishing Step = "publishing"
	StepBackoff    Step = "backoff"
	StepRestoring  Step = "restoring"
)

// Checkpointing is how far the coordinator has come with the next checkpoint.
type Checkpointing struct {
	// Overdue is how long the topology has been trying to commit. It is zero while no checkpoint is due.
	Overdue time.Duration `json:"overdue,omitempty"`
	Step    Step          `json:"step"`
	InStep  time.Duration `json:"in_step,omitempty"`
	// Awaited lists the components that have not answered in this step, upstream first.
	Awaited []string `json:"awaited,omitempty"`
	// StoreError is set during an outage of the state store, and HeldBy names a component that reported an outage.
	StoreError string `json:"store_error,omitempty"`
	HeldBy     string `json:"held_by,omitempty"`
	// Rollbacks counts those that failures caused since the last commit. The last was for Failure, in FailedIn.
	Rollbacks int    `json:"rollbacks,omitempty"`
	Failure   string `json:"failure,omitempty"`
	FailedIn  string `json:"failed_in,omitempty"`
}

// Stall says why a topology that has work makes no durable progress.
type Stall struct {
	// Cause is outage, rollbacks, retries, failures, barrier, held, call, queue, store, publish, restore or unknown.
	Cause string `json:"cause"`
	// Component is empty if the cause lies in none, as with the state store.
	Component string `json:"component,omitempty"`
	// Seconds is how long there has been no progress.
	Seconds float64 `json:"seconds"`
	// Reason says all of this in one sentence.
	Reason string `json:"reason"`
}

// Evidence is what is known of a topology at one time, from one worker or from all.
type Evidence struct {
	Now        time.Time
	StallAfter time.Duration
	// Checkpointing is nil for a topology without checkpoints.
	Checkpointing *Checkpointing
	Spouts, Bolts []*Task
	// Partial says that some tasks are missing, and Paused that the topology is deactivated.
	Partial, Paused bool
	// Failures are the latest first.
	Failures []Failure
}

// Diagnose returns nil unless the topology is stalled.
func (e *Evidence) Diagnose() *Stall {
	if e.Paused || e.StallAfter == 0 { // the workers of an older release do not measure waits
		return nil
	}
	if c := e.Checkpointing; c != nil && c.Overdue >= e.StallAfter {
		// The most specific cause comes first.
		cause := cmp.Or(e.store(), e.publish(), e.heldBack(), e.outage(e.Bolts), e.call(e.Bolts), e.call(e.Spouts),
			e.rollbacks(), e.barrier(), e.queue(), e.retries(), e.outage(e.Spouts), e.unanswered())
		return cause.lasting("nothing has been committed", c.Overdue)
	}
	return e.diagnoseAcks()
}

// diagnoseAcks finds a stall in which the spouts finish no record, though any checkpoints complete.
func (e *Evidence) diagnoseAcks() *Stall {
	if e.Partial || len(e.Spouts) == 0 {
		return nil
	}
	sinceAck, unacked := e.Spouts[0].Waits.SinceAck, time.Duration(0)
	for _, t := range e.Spouts {
		sinceAck, unacked = min(sinceAck, t.Waits.SinceAck), max(unacked, t.Waits.Unacked)
	}
	if sinceAck < e.StallAfter {
		return nil
	}
	// Open trees alone are no stall, since a window or a sink may hold them by design.
	if unacked >= e.StallAfter {
		cause := cmp.Or(e.outage(e.Bolts), e.call(e.Bolts), e.failures(), e.queue(), e.retries(), e.held())
		if cause != nil {
			return cause.lasting("nothing has been acked", min(sinceAck, unacked))
		}
	}
	// A spout that cannot read may have input waiting, so it does not count as idle.
	withWork := slices.DeleteFunc(slices.Clone(e.Bolts), func(t *Task) bool { return t.Queued+t.Held == 0 })
	if t, lasted := longest(slices.Concat(withWork, e.Spouts), inOutage); lasted >= e.StallAfter {
		return e.outage([]*Task{t}).lasting("nothing has been acked", min(sinceAck, lasted))
	}
	return nil
}

func blame(cause, component, format string, args ...any) *Stall {
	return &Stall{Cause: cause, Component: component, Reason: fmt.Sprintf(format, args...)}
}

func (s *Stall) lasting(symptom string, d time.Duration) *Stall {
	s.Seconds = d.Round(time.Second).Seconds()
	s.Reason = fmt.Sprintf("%s for %v, because %s", symptom, d.Round(time.Second), s.Reason)
	return s
}

func quote(err string) string {
	return driver.Clip(strings.Join(strings.Fields(err), " "), quotedBytes)
}

func tuples(n int64) string {
	if n == 1 {
		return "1 tuple"
	}
	return fmt.Sprint(n, " tuples")
}

func (t *Task) name() string { return fmt.Sprintf("%s (task %d)", t.Component, t.ID) }

// longest returns the task with the greatest measure, or nil if none has one above zero.
func longest[M time.Duration | int64](tasks []*Task, measure func(*Task) M) (worst *Task, most M) {
	for _, t := range tasks {
		if m := measure(t); m > most {
			worst, most = t, m
		}
	}
	return worst, most
}

func inOutage(t *Task) time.Duration { return t.Waits.InOutage }

func (e *Evidence) recentFailure(matches func(Failure) bool) *Failure {
	i := slices.IndexFunc(e.Failures, matches)
	if i < 0 || e.Now.Sub(e.Failures[i].Last) > failureLasts {
		return nil
	}
	return &e.Failures[i]
}

// Each of the methods below looks for one cause, and returns nil if it is not there.

func (e *Evidence) outage(tasks []*Task) *Stall {
	t, _ := longest(tasks, inOutage)
	if t == nil {
		return nil
	}
	return blame("outage", t.Component, "%s is waiting for an outage to end: %s", t.name(), quote(t.Waits.Outage))
}

func (e *Evidence) store() *Stall {
	c := e.Checkpointing
	if c.StoreError != "" {
		return blame("store", "", "the state store is failing: %s", quote(c.StoreError))
	}
	if c.Step == StepStoring && c.InStep >= notable {
		return blame("store", "", "the state store has not answered for %v", c.InStep.Round(time.Second))
	}
	return nil
}

func (e *Evidence) outageOf(component string) *Failure {
	return e.recentFailure(func(f Failure) bool {
		return f.Component == component && f.Cause == string(driver.CauseOutage)
	})
}

func (e *Evidence) publish() *Stall {
	c := e.Checkpointing
	if c.Step != StepPublishing || c.InStep < notable || len(c.Awaited) == 0 {
		return nil
	}
	if f := e.outageOf(c.HeldBy); f != nil && slices.Contains(c.Awaited, c.HeldBy) {
		return blame("publish", f.Component, "%s cannot commit its output: %s", f.Component, quote(f.Error))
	}
	// A task that is in a call, or waits for credit, has not read the order to publish yet.
	if e.Partial || slices.ContainsFunc(e.Bolts, e.isBusyAndAwaited) || e.call(e.Spouts) != nil {
		return nil
	}
	return e.slowPublish()
}

func (e *Evidence) slowPublish() *Stall {
	c := e.Checkpointing
	sink := c.Awaited[len(c.Awaited)-1]
	return blame("publish", sink, "%s has been committing its output for %v", sink, c.InStep.Round(time.Second))
}

func (e *Evidence) isBusyAndAwaited(t *Task) bool {
	busy := t.Queued+t.Held > 0 || t.Waits.InCall > 0
	return busy && slices.Contains(e.Checkpointing.Awaited, t.Component)
}

// heldBack finds a task that cannot write or read its part of a checkpoint.
func (e *Evidence) heldBack() *Stall {
	c := e.Checkpointing
	f := e.outageOf(c.HeldBy)
	if f == nil || !slices.Contains(c.Awaited, c.HeldBy) {
		return nil
	}
	return blame("store", f.Component, "%s cannot store or load its state: %s", f.Component, quote(f.Error))
}

func (e *Evidence) call(tasks []*Task) *Stall {
	t, lasted := longest(tasks, func(t *Task) time.Duration { return t.Waits.InCall })
	if lasted < e.StallAfter/2 {
		return nil
	}
	return blame("call", t.Component, "%s has not returned from a call for %v", t.name(), lasted.Round(time.Second))
}

// rollbacks gives way to another cause once one step has taken long enough to be a stall of its own.
func (e *Evidence) rollbacks() *Stall {
	c := e.Checkpointing
	if c.Rollbacks == 0 || c.InStep >= e.StallAfter && c.Step != StepBackoff && c.Step != StepRunning {
		return nil
	}
	times := "once"
	if c.Rollbacks > 1 {
		times = fmt.Sprint(c.Rollbacks, " times")
	}
	return blame("rollbacks", c.FailedIn, "the topology has rolled back %s; the last failure: %s",
		times, quote(c.Failure))
}

func (e *Evidence) barrier() *Stall {
	t, lasted := longest(e.Bolts, func(t *Task) time.Duration { return t.Waits.AtBarrier })
	if lasted < notable {
		return nil
	}
	return blame("barrier", t.Component, "the checkpoint waits for %s to finish the %s that it holds%s",
		t.name(), tuples(t.Held), e.lastFailureOf(t))
}

func (e *Evidence) queue() *Stall {
	t, wait := longest(e.Bolts, func(t *Task) time.Duration { return time.Duration(t.Queued) * t.Waits.PerTuple })
	if wait < notable {
		return nil
	}
	each, unit := t.Waits.PerTuple, time.Duration(1)
	for each >= 100*unit {
		unit *= 10
	}
	stall := blame("queue", t.Component, "%s has %s queued and takes %v for each",
		t.name(), tuples(t.Queued), each.Round(unit))
	if t.Waits.Retrying {
		stall.Reason += ", with retries" + e.lastFailureOf(t)
	}
	return stall
}

func (e *Evidence) retries() *Stall {
	t, _ := longest(e.Bolts, func(t *Task) int64 {
		if !t.Waits.Retrying {
			return 0
		}
		return t.Queued + t.Held
	})
	if t == nil {
		return nil
	}
	return blame("retries", t.Component, "%s is retrying failed calls%s", t.name(), e.lastFailureOf(t))
}

// lastFailureOf returns the end of a sentence, which is empty if the task has not failed lately.
func (e *Evidence) lastFailureOf(t *Task) string {
	f := e.recentFailure(func(f Failure) bool { return f.Task == t.ID })
	if f == nil {
		return ""
	}
	return "; the last failure: " + quote(f.Error)
}

// unanswered always finds something to say.
func (e *Evidence) unanswered() *Stall {
	c := e.Checkpointing
	awaited := strings.Join(c.Awaited, ", ")
	switch {
	case len(c.Awaited) == 0:
		return blame("unknown", "", "the checkpoint coordinator is still in the step %q", c.Step)
	case c.Step == StepRestoring:
		return blame("restore", c.Awaited[0], "the rollback waits for %s to stop, restore state and open", awaited)
	case e.Partial:
		return blame("unknown", "", "the checkpoint waits for %s; the cause may be in another worker", awaited)
	case c.Step == StepPublishing:
		return e.slowPublish()
	}
	// No tuple is in the way, so the barrier has passed and the tasks are writing their state.
	if !slices.ContainsFunc(e.Bolts, e.isBusyAndAwaited) {
		return blame("store", c.Awaited[len(c.Awaited)-1], "the checkpoint waits for %s to save state", awaited)
	}
	return blame("unknown", "", "the checkpoint waits for %s", awaited)
}

// failures is the cause if the trees that failed outnumber those that are open.
func (e *Evidence) failures() *Stall {
	var failed, open int64
	for _, t := range e.Spouts {
		failed, open = failed+int64(t.Waits.Failures), open+t.Pending
	}
	if failed < max(open, 1) {
		return nil
	}
	f := e.recentFailure(func(f Failure) bool { return f.Position == "" })
	if f == nil {
		return blame("failures", "", "%s failed", tuples(failed))
	}
	// A spout reports a timeout, but the bolt that kept the tuple is at fault.
	holder, held := longest(e.Bolts, func(t *Task) int64 { return t.Held })
	if f.Cause == "timeout" && holder != nil {
		return blame("held", holder.Component, "%s holds %s, and trees are timing out", holder.name(), tuples(held))
	}
	return blame("failures", f.Component, "%s failed; the last failure: in %s, %s: %s",
		tuples(failed), f.Component, f.Cause, quote(f.Error))
}

// held is the cause if a bolt's background work does not end, or if what it holds keeps a spout from emitting.
func (e *Evidence) held() *Stall {
	if t, working := longest(e.Bolts, func(t *Task) int64 { return t.Working }); t != nil {
		return blame("call", t.Component, "%s has not finished its work on %s", t.name(), tuples(working))
	}
	spout, blocked := longest(e.Spouts, func(t *Task) time.Duration { return t.Waits.Blocked })
	t, held := longest(e.Bolts, func(t *Task) int64 { return t.Held })
	switch {
	case blocked < e.StallAfter/2:
		return nil
	case t == nil:
		return blame("unknown", "", "%s is held back, and no bolt holds its tuples", spout.name())
	}
	return blame("held", t.Component, "%s holds %s, and %s may emit no more", t.name(), tuples(held), spout.Component)
}
