package telemetry

import (
	"sync"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

const (
	// sampleGap is the least time between two samples of a task. Rates over a shorter time would be noise.
	sampleGap = 500 * time.Millisecond
	// reportLasts is how long an outage that a component reported goes on without another report.
	// Components do not say when one is over. It outlasts the default backoff between tries.
	reportLasts = 30 * time.Second
)

// Waits says what a task is waiting for, and for how long it has been.
// The worker measures these, so that a new leader knows them from the first snapshot.
type Waits struct {
	// Outage is the latest error of an outage that has lasted for InOutage.
	Outage   string        `json:"outage,omitempty"`
	InOutage time.Duration `json:"in_outage,omitempty"`
	// InCall is the time in one call of the component's code, and AtBarrier the time for which
	// a checkpoint has waited for the tuples that the bolt holds.
	InCall    time.Duration `json:"in_call,omitempty"`
	AtBarrier time.Duration `json:"at_barrier,omitempty"`
	// Blocked is the time for which a spout has been held back from downstream.
	Blocked time.Duration `json:"blocked,omitempty"`
	// PerTuple is what a tuple has lately cost a bolt. It is zero if the bolt mostly waited for those after it.
	PerTuple time.Duration `json:"per_tuple,omitempty"`
	// Retrying says that a bolt has lately retried a failed call.
	Retrying bool `json:"retrying,omitempty"`

	// SinceAck is the time since a spout last finished a record, and Unacked the part of it in which it had work.
	SinceAck time.Duration `json:"since_ack,omitempty"`
	Unacked  time.Duration `json:"unacked,omitempty"`
	// Failures counts the trees that failed during Unacked.
	Failures uint64 `json:"failures,omitempty"`
}

// Activity is what a task is doing at one instant.
type Activity struct {
	Spout, InCall, Blocked, AtBarrier bool
	// Turn changes with each message that the task handles.
	Turn uint64
	// Reported is the latest error that the component reported. Each report has a pointer of its own.
	Reported *string
}

// Sampler derives tasks' waits from successive readings, so that the tasks need not read a clock for them.
// The zero value is ready, and safe from any goroutine.
type Sampler struct {
	mu    sync.Mutex
	tasks map[int]*samples
}

// samples is what is remembered of one task. Its times are the worker's uptime.
type samples struct {
	at     time.Duration
	totals Totals
	turn   uint64
	// full is the total time for which a bolt had held all that it may, when it last took a tuple.
	full   time.Duration
	report *string

	call, barrier, blocked, work, reports    streak
	ackedAt, workedAt, retriedAt, reportedAt time.Duration
	perTuple                                 time.Duration
	failures                                 uint64
}

// streak measures for how long a condition has held in every sample.
type streak struct {
	holds bool
	since time.Duration
}

func (s *streak) note(holds bool, now time.Duration) {
	if !s.holds {
		s.since = now
	}
	s.holds = holds
}

func (s streak) length(now time.Duration) time.Duration {
	if !s.holds {
		return 0
	}
	return max(now-s.since, 0)
}

// Sample takes a reading of a task, and fills in its waits.
func (s *Sampler) Sample(t *Task, a Activity, now time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	past := s.tasks[t.ID]
	if past == nil {
		if s.tasks == nil {
			s.tasks = map[int]*samples{}
		}
		past = &samples{}
		s.tasks[t.ID] = past
	}
	if now-past.at >= sampleGap {
		past.advance(t, a, now)
	}
	t.Waits.InCall, t.Waits.AtBarrier = past.call.length(past.at), past.barrier.length(past.at)
	t.Waits.PerTuple = past.perTuple
	t.Waits.Retrying = past.retriedAt > 0 && now-past.retriedAt < reportLasts
	// One report is no outage yet, so it is measured from the first to the latest.
	if lasted := past.reports.length(past.reportedAt); t.Waits.InOutage == 0 && lasted >= notable {
		t.Waits.Outage, t.Waits.InOutage = driver.Clip(*past.report, errorBytes), lasted
	}
	if a.Spout {
		t.Waits.Blocked, t.Waits.SinceAck = past.blocked.length(past.at), past.at-past.ackedAt
		t.Waits.Unacked, t.Waits.Failures = past.work.length(past.workedAt), past.failures
	}
}

func (s *samples) advance(t *Task, a Activity, now time.Duration) {
	var growth Totals
	growth.AddGrowth(&s.totals, &t.Totals)
	if a.Turn != s.turn || growth.Executed+growth.Retried > 0 || a.Spout && growth.Emitted > 0 {
		s.call = streak{}
	}
	s.call.note(a.InCall, now)
	if growth.Executed > 0 {
		s.barrier = streak{}
		s.perTuple = growth.Latency.Mean() + (t.Full-s.full)/time.Duration(growth.Executed)
		s.full = t.Full
	}
	if growth.Blocked > growth.Busy+growth.Full {
		s.perTuple = 0
	}
	if growth.Retried > 0 {
		s.retriedAt = now
	}
	s.barrier.note(a.AtBarrier, now)
	if growth.Executed+growth.Emitted+growth.Acked > 0 || now-s.reportedAt > reportLasts {
		s.reports = streak{}
	}
	if a.Reported != s.report {
		s.reports.note(true, now)
		s.report, s.reportedAt = a.Reported, now
	}
	if a.Spout {
		s.advanceSpout(t, a, &growth, now)
	}
	s.at, s.totals, s.turn = now, t.Totals, a.Turn
}

func (s *samples) advanceSpout(t *Task, a Activity, growth *Totals, now time.Duration) {
	failed := growth.AllFailed()
	// A tuple that is not tracked is finished once it is emitted.
	untracked := growth.Emitted > 0 && t.Pending == 0 && failed == 0
	finished := growth.Acked+growth.DeadLettered > 0 || untracked
	hasWork := t.Pending > 0 || a.Blocked || failed > 0
	if finished {
		s.ackedAt, s.blocked = now, streak{}
	}
	// A source has no open tree between two tries of a record, so failures carry the streak over a pause.
	rests := !hasWork && (s.failures == 0 || now-s.workedAt > MinStall)
	if finished || rests {
		s.work, s.failures = streak{}, 0
	} else {
		s.failures += failed
	}
	if hasWork {
		s.work.note(true, now)
		s.workedAt = now
	}
	s.blocked.note(a.Blocked, now)
}
