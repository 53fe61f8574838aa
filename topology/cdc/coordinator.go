package cdc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/board"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// nudgeEvery is how often the lake is asked whether somebody else has put batches in it, or restored a table.
const nudgeEvery = 2 * time.Second

// coordinator runs the stages after raw for its share of a pool's tables, which take turns on one goroutine.
// All that it knows is in the lake. Notices only spare it from looking.
type coordinator struct {
	membership
	session
	withdraw func()

	// mu guards what notices and reports use too.
	mu   sync.Mutex
	jobs map[lake.TableID]*job
	// strangers are tables without a job of which notices have come.
	strangers map[lake.TableID]bool
	// quarantines has an entry for each source whose quarantine is known.
	quarantines map[string]sourceQuarantine

	revision     *revision
	shares       []*share
	destinations []destination
	uploading    sync.WaitGroup
	watching     sync.WaitGroup
	// turnAt is when the tables last had a turn, and hurried says that they are having one within a table's long step.
	turnAt  time.Time
	hurried bool
	nudge   string
	nudgeAt time.Time

	stop, stopped chan struct{}
}

func (c *coordinator) Open(task *topology.Task) error {
	if err := c.open(task, &c.current().Pipeline); err != nil {
		return err
	}
	c.jobs, c.strangers = map[lake.TableID]*job{}, map[lake.TableID]bool{}
	c.assign()
	c.withdraw = board.Post(task.Topology(), c.report)
	c.watching.Go(func() { c.watchQuarantine(task.Context()) })
	c.stop, c.stopped = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(c.stopped)
		if err := guarded(func() error { return c.work(task.Context()) }); err != nil {
			task.Crash(err)
		}
	}()
	return nil
}

func (c *coordinator) Execute(n notice, _ *topology.Emitter[topology.None]) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id := (lake.TableID{Source: n.Source, Table: n.Table}); c.jobs[id] != nil {
		c.jobs[id].noteWrite(n.Start, time.Now(), n.Bytes)
	} else {
		c.strangers[id] = true
	}
	return nil
}

func (c *coordinator) turnEvery() time.Duration { return min(c.flushEvery(), time.Second) }

func (c *coordinator) work(ctx context.Context) error {
	if !c.revision.Once {
		stop := c.verifyInBackground(ctx)
		defer stop()
	}
	for !c.revision.Once { // which does each stage once, at the end
		c.assign()
		c.heedNudge(ctx)
		pause := c.turnEvery()
		if c.round(ctx, nil) {
			pause = 0
		}
		select {
		case <-time.After(pause):
		case <-c.revision.replaced:
		case <-c.stop:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

// round lets one table of each source do what is due, so that a source with many gets no more turns than a source with one.
// Within the step of a busy table only quick steps are done. It reports whether there was any to do.
func (c *coordinator) round(ctx context.Context, busy *job) (worked bool) {
	c.turnAt = time.Now()
	c.admitStrangers()
	for _, s := range c.shares {
		_ = c.discover(ctx, s, false) // it has reported that, and looks again
		for range s.jobs {
			s.next = (s.next + 1) % len(s.jobs)
			if j := s.jobs[s.next]; j != busy && j.turn(ctx, time.Now(), busy != nil) {
				worked = true
				break
			}
		}
	}
	return worked
}

// serveOthers keeps a table whose step takes long from holding up the rest. It gives them at most as much time as that one has had.
func (c *coordinator) serveOthers(busy *job) {
	if c.hurried || time.Since(c.turnAt) < c.turnEvery() {
		return
	}
	c.hurried = true
	for until := time.Now().Add(c.turnEvery()); c.round(c.task.Context(), busy) && time.Now().Before(until); {
		continue
	}
	c.turnAt, c.hurried = time.Now(), false
}

func (c *coordinator) heedNudge(ctx context.Context) {
	if time.Since(c.nudgeAt) < nudgeEvery {
		return
	}
	c.nudgeAt = time.Now()
	nudge, err := c.lake.LastNudge(ctx, c.revision.Name)
	if err != nil || nudge == c.nudge { // the tables report an outage
		return
	}
	c.nudge = nudge
	for _, s := range c.shares {
		s.looks = looks{}
		for _, j := range s.jobs {
			j.beginAfresh()
			for _, u := range j.uploads {
				u.wake.Ring()
			}
		}
	}
}

func (c *coordinator) report(r *progress.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, j := range c.jobs {
		quarantine, counted := c.quarantines[j.Source]
		t := j.report(time.Now(), quarantine.of(j.TableID.Table))
		if !counted {
			t.State = progress.Worst(t.State, progress.Unknown)
		}
		t.Place = c.place(j.Source)
		r.Tables = append(r.Tables, t)
	}
	for source, quarantine := range c.quarantines {
		for name, q := range quarantine.tables {
			if c.jobs[lake.TableID{Source: source, Table: name}] == nil {
				r.Tables = append(r.Tables, c.reportWithoutJob(source, name, q))
			}
		}
	}
}

// Finish takes every folder through every stage, since no more will be written.
func (c *coordinator) Finish(*topology.Emitter[topology.None]) error {
	close(c.stop)
	<-c.stopped
	ctx := c.task.Context()
	c.hurried = true // all get their turn here
	c.assign()
	var errs []error
	for _, s := range c.shares {
		errs = append(errs, c.discover(ctx, s, true))
		for _, j := range s.jobs {
			err := j.finish(ctx)
			if err == nil && c.revision.Once {
				err = j.checkNotWrong(ctx)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("table %v: %w", j.TableID, err))
			}
			for _, u := range j.uploads {
				close(u.last)
			}
		}
	}
	return errors.Join(append(errs, c.awaitUploads())...)
}

func (c *coordinator) Close() error {
	<-c.stopped
	c.withdraw()
	for _, j := range c.jobs {
		j.detach()
	}
	c.uploading.Wait()
	c.watching.Wait()
	return c.session.Close()
}
