package cdc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// triesOfOnce is how often a single run begins a source that fails.
	triesOfOnce = 3
	// failingFor is how long after its last error a source counts as failing.
	failingFor = 15 * time.Second
	// slowestFailure is the longest that a reader takes to give up on a server that does not answer.
	slowestFailure = time.Minute
)

// keeper keeps one source being read. Whatever goes wrong with that concerns no other.
type keeper struct {
	spout *sourceSpout
	reading
	stop  context.CancelFunc
	ended chan struct{}

	shown progress.Source
	// down says that it is between two readers, and done that a single run has no more to read.
	down, done bool
	// doubtedUntil is when a reader that follows a failure has lasted long enough to count as working.
	doubtedUntil time.Time
	// failure is what the run ends with.
	failure error
	// recorded is what the lake has of its health, if that is known.
	recorded *lake.Health
	// warnings are those among the shown that let it go on.
	warnings []lake.Warning
	// readersEffects are what its reader has said of the states of tables.
	readersEffects []progress.Effect
}

// start waits for the end of a predecessor, which may be nil.
func (k *keeper) start(after *keeper) {
	ctx, stop := context.WithCancel(k.spout.task.Context())
	k.stop, k.ended = stop, make(chan struct{})
	k.shown = progress.Source{Place: k.spout.place(k.source.Name), Kind: k.source.kind(), State: progress.Reading}
	k.spout.running.Go(func() {
		defer close(k.ended)
		if after != nil {
			<-after.ended
		}
		var retry backoff
		for tries := 1; ctx.Err() == nil; tries++ {
			began := time.Now()
			if k.attempt(ctx, k.pipeline.Once && tries >= triesOfOnce) {
				return
			}
			lasted := time.Since(began)
			if lasted > mostBackoff {
				retry = 0
			}
			wait.For(ctx, retry.next())
			k.doubt(lasted)
		}
	})
}

// doubt keeps a source failing while its next reader waits for a server as the last one did. An alert would otherwise begin again with each try.
func (k *keeper) doubt(lasted time.Duration) {
	if lasted < slowestFailure {
		k.note(func(*progress.Source) { k.doubtedUntil = time.Now().Add(lasted + lasted/2 + time.Second) })
	}
}

// attempt runs one reader, and reports whether none need follow.
func (k *keeper) attempt(keeping context.Context, last bool) (over bool) {
	ctx, cancel := context.WithCancelCause(keeping)
	defer cancel(nil)
	awake, out := wait.NewBell(), &outlet{keeper: k, turn: make(chan struct{}, 1)}
	task := k.spout.task.Nested(ctx, topology.Nest{
		Index: k.index, Count: k.count, Report: k.complain, Crash: cancel, Wake: awake.Ring,
		SetLag: func(lag int64) { k.note(func(shown *progress.Source) { shown.Lag = lag }) },
	})
	k.note(func(*progress.Source) { k.down = false })
	reader := k.newReader(k.spout.lake, awake)
	err := guarded(func() error { return reader.Read(task, out) })
	if keeping.Err() != nil {
		err = nil
	} else if err = cmp.Or(context.Cause(ctx), err); err != nil {
		k.complain(err)
	}
	_, incomplete := errors.AsType[partlyRead](err)
	if over = err == nil || incomplete || last; over && keeping.Err() == nil {
		k.finish(err)
		<-keeping.Done() // what it has sent is still being stored
	}
	cancel(nil)
	out.close()
	if err := guarded(reader.Close); err != nil {
		k.complain(err)
		if over {
			k.failure = cmp.Or(k.failure, k.blame(err))
		}
	}
	k.note(func(*progress.Source) { k.down = err != nil })
	return over
}

func (k *keeper) finish(err error) {
	k.note(func(shown *progress.Source) {
		switch k.done = true; {
		case err != nil:
			k.failure, k.down = k.blame(err), true
		case k.removed:
			shown.State = progress.Removed
		default:
			shown.State = progress.Finished
		}
	})
	k.spout.task.Wake()
}

func (k *keeper) blame(err error) error { return fmt.Errorf("source %s: %w", k.source.Name, err) }

func (k *keeper) complain(err error) {
	k.note(func(shown *progress.Source) { noteFault(&shown.Faults, err) })
	k.spout.task.Report(k.blame(err))
}

func (k *keeper) note(change func(*progress.Source)) {
	k.spout.mu.Lock()
	defer k.spout.mu.Unlock()
	change(&k.shown)
}

// report is called with the lock held.
func (k *keeper) report() progress.Source {
	shown := k.shown
	if k.spout.inactive && !k.done && !k.removed {
		shown.State = progress.Inactive
	}
	if k.down || !k.done && (time.Since(shown.LastErrorAt) < failingFor || time.Now().Before(k.doubtedUntil)) {
		shown.State = progress.Failing
	}
	shown.Warnings, shown.Snapshots = slices.Clone(shown.Warnings), slices.Clone(shown.Snapshots)
	return shown
}
