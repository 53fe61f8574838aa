package cdc

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
	"github.com/gale-stream/gale/topology/cdc/internal/warehouse"
	"github.com/gale-stream/gale/topology/cdc/progress"
	"github.com/gale-stream/gale/topology/connectors/connect"
)

const (
	// mostUploadBackoff is short, since a warehouse that is down costs one attempt to connect, however many tables wait for it.
	mostUploadBackoff = 5 * time.Second
	// lastPatience is how long the last load waits for a warehouse that cannot be reached. The next run makes up for it.
	lastPatience = 3 * time.Second
)

// poolDestination keeps the pools of one process from using up each other's turns.
type poolDestination struct {
	pool string
	destination
}

var warehouses connect.Shared[poolDestination, *warehouse.Client]

// upload keeps one table current in one warehouse, on a goroutine of its own. All that it knows is in the lake and the warehouse.
type upload struct {
	poolDestination
	table *table.Table
	task  *topology.Task

	cancel func()
	wake   wait.Bell
	last   chan struct{}
	// err is that of the last load, once done is closed.
	err  error
	done chan struct{}

	mu    sync.Mutex
	shown progress.Load
	// wanted comes from the latest manifest.
	wanted folded
	// waiting is when the oldest change reached raw that no load has begun with, and loading is the same for the load in hand.
	waiting, loading time.Time
}

// begin starts its goroutine, which does nothing until it is woken.
func (u *upload) begin(running *sync.WaitGroup) {
	var ctx context.Context
	ctx, u.cancel = context.WithCancel(u.task.Context())
	u.wake, u.last, u.done = wait.NewBell(), make(chan struct{}), make(chan struct{})
	u.shown = progress.Load{Warehouse: u.name, State: progress.Behind}
	running.Go(func() {
		defer close(u.done)
		client, release, err := warehouses.Acquire(u.poolDestination, func() (*warehouse.Client, func(), error) {
			client, err := warehouse.Open(u.Options)
			return client, func() { client.Close() }, err
		})
		if err != nil {
			u.err = u.settle(warehouse.Loaded{}, err)
			return
		}
		defer release()
		u.err = u.run(ctx, client)
	})
}

// run also loads from time to time without a cause, and so mends a table that somebody has dropped or truncated.
func (u *upload) run(ctx context.Context, client *warehouse.Client) error {
	wake, pause := u.wake, lookEvery
	for failures := 0; ; {
		select {
		case <-wake:
		case <-time.After(pause):
		case <-u.last:
			return u.finish(ctx, client)
		case <-ctx.Done():
			return ctx.Err()
		}
		err := u.load(ctx, client)
		switch failures++; {
		case err == nil:
			wake, pause, failures = u.wake, lookEvery, 0
		case errors.Is(err, warehouse.ErrUnreachable):
			wake, pause = nil, topology.Backoff(failures, firstBackoff, mostUploadBackoff)
		default:
			wake, pause = nil, topology.Backoff(failures, firstBackoff, mostBackoff)
		}
	}
}

func (u *upload) finish(ctx context.Context, client *warehouse.Client) error {
	var failures backoff
	for until := time.Now().Add(lastPatience); ; {
		err := u.load(ctx, client)
		if !errors.Is(err, warehouse.ErrUnreachable) || time.Now().After(until) || !wait.For(ctx, min(failures.next(), time.Until(until))) {
			return err
		}
	}
}

func (u *upload) load(ctx context.Context, client *warehouse.Client) error {
	if m, err := u.table.Lake.Manifest(ctx, u.table.TableID); err == nil && m.Gap != nil { // the load reports any error
		u.mu.Lock()
		defer u.mu.Unlock()
		u.shown.State = progress.Behind
		return nil
	}
	u.mu.Lock()
	u.loading, u.waiting = earlier(u.loading, u.waiting), time.Time{}
	u.mu.Unlock()
	var loaded warehouse.Loaded
	err := guarded(func() (err error) {
		loaded, err = client.Load(ctx, u.table)
		return err
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return u.settle(loaded, err)
}

func (u *upload) settle(loaded warehouse.Loaded, err error) error {
	switch {
	case errors.Is(err, warehouse.ErrUnreachable):
		u.task.Report(fmt.Errorf("warehouse %s: %w", u.name, err))
	case err != nil:
		u.task.Report(u.about(err))
	default:
		u.task.Counter("cdc.loaded").Add(float64(loaded.Sent))
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case err != nil:
		noteFault(&u.shown.Faults, err)
		u.shown.State = progress.Failing
	case loaded.Waits:
		u.shown.State = progress.Behind
	default:
		u.shown.State, u.shown.Version, u.loading = progress.Current, loaded.Version, time.Time{}
	}
	return err
}

func (u *upload) about(err error) error {
	return fmt.Errorf("warehouse %s: table %v: %w", u.name, u.table.TableID, err)
}

// follow wakes it if the lake has other rows than before. Since is when the oldest new change reached raw, if that is known.
func (u *upload) follow(latest folded, since time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if latest.mark != u.wanted.mark || u.shown.State == progress.Behind {
		u.waiting = earlier(u.waiting, earlier(since, time.Now()))
		u.wake.Ring()
	}
	u.wanted = latest
}

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (u *upload) report(now time.Time) progress.Load {
	u.mu.Lock()
	defer u.mu.Unlock()
	l := u.shown
	l.DeltasDue = u.wanted.deltasAfter(l.Version)
	if oldest := earlier(u.loading, u.waiting); !oldest.IsZero() {
		if l.FreshnessSeconds = now.Sub(oldest).Seconds(); l.State == progress.Current {
			l.State = progress.Behind
		}
	}
	return l
}
