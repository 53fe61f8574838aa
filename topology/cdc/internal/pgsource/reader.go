package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

// Reader is a [feed.Reader] of four loops: the stream, the snapshots, the watch on the catalogue, and the confirmations.
type Reader struct {
	catalogue
	lake lake.Lake
	task *topology.Task
	out  feed.Outlet

	// conn is the watch's. The stream reads from link, and the confirmations write to it.
	conn       *pgx.Conn
	link       *pgconn.HijackedConn
	types      typeCache
	confirming sync.WaitGroup
	// tables has those whose changes are taken, by OID.
	tables atomic.Pointer[map[uint32]*table]

	lookNow, snapshotNow, confirmNow wait.Bell
	// saving and showing let one follow another.
	saving, showing sync.Mutex

	// mu is never held while the outlet is called, since its callbacks take it.
	mu     sync.Mutex
	record record
	// unsaved says that the record has changed by more than the passing of idle log.
	unsaved bool
	// All before received is sent, all before stored is in raw, and confirmed is what the lake's record has.
	received, stored, confirmed lsn
	// unstored counts the stream's chunks that are on their way.
	unstored int
	// until is where a single run ends, once its snapshots are sent.
	until lsn
	// lastSent is when the stream last sent changes. Raw may have some that the stream has yet to read, before
	// aheadUntil: those that a killed reader had sent, and values that were fetched from a table.
	lastSent   time.Time
	aheadUntil lsn
	view
}

// NewReader contacts no server.
func NewReader(c Config, l lake.Lake) *Reader {
	return &Reader{catalogue: catalogue{Config: &c}, lake: l, lookNow: wait.NewBell(), snapshotNow: wait.NewBell(), confirmNow: wait.NewBell()}
}

// Incomplete is the error of a single run that has read all but some tables.
type Incomplete []string

func (e Incomplete) Error() string { return strings.Join(e, "; ") }

var errEnded = errors.New("the single run has ended")

// Read implements [feed.Reader].
func (r *Reader) Read(task *topology.Task, out feed.Outlet) error {
	r.task, r.out = task, out
	ctx, stop := context.WithCancelCause(task.Context())
	defer stop(nil)
	if err := r.open(ctx); err != nil {
		return err
	}
	run := func(ctx context.Context, group *sync.WaitGroup, loop func(context.Context) error) {
		group.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					stop(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
				}
			}()
			if err := loop(ctx); err != nil {
				stop(err)
			}
		})
	}
	run(task.Context(), &r.confirming, r.keepConfirming) // it outlasts a single run's Read, while raw takes the rest
	end, err := r.endOfLog(ctx)
	if err == nil {
		err = r.look(ctx)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	var loops sync.WaitGroup
	run(ctx, &loops, r.stream)
	run(ctx, &loops, r.watch)
	run(ctx, &loops, func(ctx context.Context) error { return r.takeSnapshots(ctx, end) })
	loops.Wait()
	if err := context.Cause(ctx); !errors.Is(err, errEnded) {
		return err
	}
	if problems := r.show(); len(problems) > 0 {
		return Incomplete(problems)
	}
	return nil
}

// flushWait is how long PostgreSQL may take, by default, to flush a commit that did not wait for that.
const flushWait = 600 * time.Millisecond

// endOfLog is where a single run may stop. Only what is flushed is ever sent.
func (r *Reader) endOfLog(ctx context.Context) (lsn, error) {
	s, err := describeSlot(ctx, r.conn, r.names.Slot)
	for written, began := s.written, time.Now(); r.Once && err == nil && s.end < written && time.Since(began) < flushWait && wait.For(ctx, flushWait/20); {
		s, err = describeSlot(ctx, r.conn, r.names.Slot)
	}
	return s.end, err
}

// Close implements [feed.Reader]. It confirms what raw has, and lets go of the slot.
func (r *Reader) Close() error {
	if r.conn != nil {
		hangUp(r.conn)
	}
	if r.link == nil {
		return nil
	}
	r.confirming.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), 2*closeTimeout)
	defer cancel()
	r.settleLandmark(0)
	err := r.save(ctx)
	r.leave()
	return err
}
