package cdc

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

const (
	// verifyRest is the least that a table waits for its verification after its job has begun, or after one that
	// did not find it equal. It doubles with each of those. A shorter verify_every takes its place.
	verifyRest = time.Minute
	verifyPoll = 250 * time.Millisecond
)

// verifySchedule is that of one job.
type verifySchedule struct {
	notBefore time.Time
	failures  int
}

// backgroundVerifier compares a coordinator's tables with their sources, one at a time.
type backgroundVerifier struct {
	*coordinator
	schedules map[*job]*verifySchedule
}

// verifyInBackground returns the function that ends it.
func (c *coordinator) verifyInBackground(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	b := &backgroundVerifier{coordinator: c}
	running.Go(func() {
		for wait.For(ctx, verifyPoll) {
			for p, j := b.nextDue(); j != nil && ctx.Err() == nil; p, j = b.nextDue() {
				b.verify(ctx, p, j)
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// nextDue returns the job that has been due for longest, or nil.
func (b *backgroundVerifier) nextDue() (p *revision, next *job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	earliest, schedules := now, map[*job]*verifySchedule{}
	for _, j := range b.jobs {
		source := b.revision.byName[j.Source]
		if !source.isPostgres() || source.Postgres.Verify == "never" {
			continue
		}
		every, schedule := source.Postgres.VerifyEvery, b.schedules[j]
		if schedule == nil {
			schedule = &verifySchedule{notBefore: now.Add(min(every, verifyRest))}
		}
		schedules[j] = schedule
		due := j.nextVerification(every)
		if due.Before(schedule.notBefore) {
			due = schedule.notBefore
		}
		if due.Before(earliest) {
			earliest, next = due, j
		}
	}
	b.schedules = schedules
	return b.revision, next
}

// nextVerification is zero for a table that has never been verified, or was wrong.
func (j *job) nextVerification(every time.Duration) time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.verification.Verified.IsZero() || j.verification.Wrong > 0 {
		return time.Time{}
	}
	return j.verification.Verified.Add(every)
}

func (b *backgroundVerifier) verify(ctx context.Context, p *revision, j *job) {
	source := p.byName[j.Source]
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		b.awaitChange(ctx, p, source)
		cancel()
	})
	o := source.Postgres
	v := &sourceVerifier{pipeline: &p.Pipeline, source: source, lake: b.lake, job: j}
	v.rate, v.repair = o.VerifyRate, o.Verify == "repair"
	defer v.close()
	verdict := verdictWith(j.TableID, stateUnknown)
	err := guarded(func() error {
		verdict = v.verify(ctx, j.Spec)
		return nil
	})
	if err != nil {
		b.task.Report(fmt.Errorf("verifying the table %v: %w", j.TableID, err))
	}
	schedule, rest := b.schedules[j], min(o.VerifyEvery, verifyRest)
	if verdict.State == stateEqual {
		schedule.failures = 0
	} else if ctx.Err() == nil {
		schedule.failures++
		rest = topology.Backoff(schedule.failures, rest, o.VerifyEvery)
	}
	schedule.notBefore = time.Now().Add(rest)
	if ctx.Err() == nil {
		b.log(verdict)
	}
}

// awaitChange returns when a revision gives a source other options.
// Those may exclude columns that a repair would store.
func (b *backgroundVerifier) awaitChange(ctx context.Context, p *revision, source *Source) {
	for reflect.DeepEqual(p.byName[source.Name], source) {
		select {
		case <-p.replaced:
			p = b.current()
		case <-ctx.Done():
			return
		}
	}
}

// noteRepair is called before the scan that proves the repair, which may take long.
func (j *job) noteRepair(rows int64) {
	j.task.Counter("cdc.repaired").Add(float64(rows))
	j.task.Logger().Warn("rows of a table differed from the source, and were read again",
		"table", j.String(), "rows", rows)
}

// log names no keys, since they are the user's data.
func (b *backgroundVerifier) log(v MirrorVerdict) {
	notes := strings.Join(v.Notes, "; ")
	switch v.State {
	case stateEqual:
		b.task.Counter("cdc.verified").Add(1)
		b.task.Logger().Debug("a table is equal to its source", "table", v.Table, "rows", v.Rows)
	case stateWrong:
		b.task.Logger().Warn("rows of a table differ from the source; gale cdc verify names them",
			"table", v.Table, "rows", v.Wrong, "notes", notes)
	case stateUnknown:
		b.task.Warn("a table could not be compared with its source", "table", v.Table, "reason", notes)
	}
}
