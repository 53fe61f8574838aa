package cdc

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	tidyEvery = 20 * time.Second
	// publishRest times as long as it took passes before a table is published again, so that late events are taken together.
	publishRest = 3
	// A step is not done within another table's if the last took longer than quickStep, or it has more than quickBytes to fold.
	quickStep  = time.Second
	quickBytes = 8 << 20
	// finishTries is how often the last round is tried when it meets a missing file, which only another writer's work explains.
	finishTries = 5
)

// job is the schedule of one table's stages.
type job struct {
	table.Table
	completion
	format string
	task   *topology.Task
	// outcome hears of its first change, and changeNoted says that the lake has too.
	outcome     *outcome
	changeNoted bool
	// uploads change under the coordinator's lock. While unnoted, they and the report have yet to hear of the latest manifest.
	uploads []*upload
	unnoted bool

	mu sync.Mutex
	// pending has the folders that wait, and folding those of the step in hand.
	pending, folding map[int64]writes
	shown            progress.Table
	// verification is the last comparison with the source, and mark is that of the latest manifest.
	verification lake.Verification
	mark         table.Mark
	// facts are those of the latest manifest, and nil until one has been read.
	facts *manifestFacts
	// sourceBreaks are those of its source at the last look.
	sourceBreaks []lake.Break

	prepared, unpublished, untidy bool
	// paused keeps its batches from being folded, and gap only its Parquet files and warehouses from being written.
	paused, gap           error
	slowFold, slowPublish bool
	failures              backoff
	// Each step waits for its time.
	looks                                            looks
	retryAt, publishAt, snapshotAt, tidyAt, expireAt time.Time
}

func (j *job) noteWrite(start int64, at time.Time, bytes int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	w := j.pending[start].with(at)
	w.bytes += bytes
	j.pending[start] = w
}

// takeReady returns the folders that are ready, unless they have more than so many bytes. A write that comes after this makes its folder pending again.
func (j *job) takeReady(now time.Time, most int64) (ready map[int64]writes) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for start, w := range j.pending {
		if !j.ready(w, now) {
			continue
		}
		if most -= w.bytes; most < 0 {
			return nil
		} else if ready == nil {
			ready = map[int64]writes{}
		}
		ready[start] = w
	}
	maps.DeleteFunc(j.pending, func(start int64, _ writes) bool { return !ready[start].first.IsZero() })
	j.folding = ready
	return ready
}

// beginAfresh tries the cause of a pause again, and looks at the inbox.
func (j *job) beginAfresh() { j.prepared, j.paused, j.looks = false, nil, looks{} }

// turn does what is due, or in a hurry what of that is quick, and reports whether there was any. After a failure it begins from the lake.
func (j *job) turn(ctx context.Context, now time.Time, hurried bool) (worked bool) {
	if now.Before(j.retryAt) {
		return false
	}
	worked, err := j.advance(ctx, now, hurried)
	if err == nil && j.unnoted {
		err = j.noteManifest(ctx)
	}
	if err == nil && j.paused == nil && j.gap == nil && worked {
		j.note(func(shown *progress.Table) { shown.State = "" })
	}
	if err == nil || ctx.Err() != nil {
		j.failures = 0
		return worked && err == nil
	}
	if !errors.Is(err, lake.ErrSuperseded) {
		j.complain(progress.Failing, err)
	}
	j.looks, j.unpublished, j.publishAt, j.retryAt = looks{}, true, time.Time{}, time.Now().Add(j.failures.next())
	return false
}

func (j *job) advance(ctx context.Context, now time.Time, hurried bool) (worked bool, _ error) {
	if err := cmp.Or(j.prepare(ctx), j.look(ctx, now)); err != nil {
		return false, err
	}
	if j.unnoted || j.facts == nil {
		if err := j.noteManifest(ctx); err != nil {
			return false, err
		}
	}
	most := int64(math.MaxInt64)
	if hurried {
		most = quickBytes
	}
	if j.paused == nil && (!hurried || !j.slowFold) {
		if ready := j.takeReady(now, most); ready != nil {
			if err := j.fold(ctx, ready); err != nil {
				return true, err
			}
			worked = true
		}
	}
	if due := j.unpublished || !j.snapshotAt.IsZero() && !now.Before(j.snapshotAt); due && !now.Before(j.publishAt) && (!hurried || !j.slowPublish) {
		if err := j.publish(ctx); err != nil {
			return true, err
		}
		worked = true
	}
	return worked, j.clean(ctx, now, false)
}

func (j *job) look(ctx context.Context, now time.Time) error {
	if !j.prepared || !j.looks.due(now) {
		return nil
	}
	batches, err := j.Lake.Inbox(ctx, j.TableID)
	if err != nil {
		return err
	}
	for _, b := range batches {
		j.noteWrite(b.Start.Unix(), b.Written, 0)
	}
	if j.looks.gap == 0 && len(batches) > 1 { // their size is not known
		j.slowFold = true
	}
	if err := j.readVerification(ctx); err != nil {
		return err
	}
	if err := j.readBreaks(ctx); err != nil {
		return err
	}
	j.looks.took(now)
	return nil
}

func (j *job) fold(ctx context.Context, ready map[int64]writes) error {
	began := time.Now()
	j.unpublished, j.untidy = true, true
	err := j.absorb(ctx, j.foldAndNote(ctx, func(start time.Time) bool { return !ready[start.Unix()].first.IsZero() }))
	j.slowFold = time.Since(began) > quickStep
	for start, w := range ready {
		if err != nil || j.paused != nil {
			j.noteWrite(start, w.first, w.bytes)
		}
	}
	err = cmp.Or(err, j.noteManifest(ctx))
	j.note(func(*progress.Table) { j.folding = nil })
	return err
}

func (j *job) prepare(ctx context.Context) (err error) {
	if !j.prepared {
		err = j.absorb(ctx, j.Prepare(ctx))
		j.prepared, j.unpublished = err == nil, true
	}
	return err
}

// absorb pauses the table on an error that only its user can cure, and returns any other.
func (j *job) absorb(ctx context.Context, err error) error {
	if errors.Is(err, lake.ErrDamaged) {
		_ = j.Pause(ctx, err.Error()) // it may be the manifest that is damaged
		err = table.Paused{Reason: err.Error()}
	}
	if _, ok := errors.AsType[table.Paused](err); !ok {
		return err
	}
	if j.paused == nil {
		j.paused = err
		j.complain(progress.Paused, err)
	}
	return nil
}

func (j *job) publish(ctx context.Context) error {
	began := time.Now()
	outcome, err := j.Publish(ctx, began)
	if outcome.Incomplete > 0 {
		j.task.Warn("some rows lack a large value: their events left it out as unchanged, and no earlier event had it", "table", j.String(), "rows", outcome.Incomplete)
	}
	j.unpublished, j.untidy, j.snapshotAt, j.publishAt = false, true, outcome.NextSnapshot, time.Now().Add(publishRest*time.Since(began))
	j.slowPublish, j.unnoted = time.Since(began) > quickStep, true
	return j.absorb(ctx, err)
}

func (j *job) clean(ctx context.Context, now time.Time, last bool) error {
	if last || j.untidy && !now.Before(j.tidyAt) {
		more, err := j.Tidy(ctx, last)
		if err = j.absorb(ctx, err); err != nil {
			return err
		}
		j.untidy, j.tidyAt, j.unnoted = more, now.Add(tidyEvery), true
	}
	if last || !now.Before(j.expireAt) {
		if err := j.ExpireRaw(ctx, now); err != nil {
			return err
		}
		j.expireAt = now.Add(min(max(j.KeepRaw, time.Second), lookEvery))
	}
	return nil
}

// finish sits out an outage for as long as the topology's settings allow.
func (j *job) finish(ctx context.Context) error {
	deadline := time.Now().Add(j.task.Config().MaxOutage)
	for tries := 1; ; tries++ {
		err := j.prepare(ctx)
		if err == nil && j.paused == nil {
			err = j.absorb(ctx, j.foldAndNote(ctx, func(time.Time) bool { return true }))
		}
		if err == nil { // its uploads need not wait for the Parquet files
			err = j.noteManifest(ctx)
		}
		if err == nil {
			err = j.publish(ctx)
		}
		if err == nil {
			err = j.clean(ctx, time.Now(), true)
		}
		if err == nil || bucket.IsMistake(err) || errors.Is(err, bucket.ErrNotFound) && tries >= finishTries || time.Now().After(deadline) {
			return cmp.Or(err, j.paused, j.gap)
		}
		if !errors.Is(err, lake.ErrSuperseded) { // as by the pool to which its source has moved
			j.complain(progress.Failing, err)
		}
		if !wait.For(ctx, j.failures.next()) {
			return err
		}
	}
}
