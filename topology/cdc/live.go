package cdc

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/cdc/progress"
)

// Live is a pipeline that can be changed while it runs. Each process of a topology has its own, and they need not change at one moment.
type Live struct {
	pools     []Pool
	unchecked bool
	updating  sync.Mutex
	latest    atomic.Pointer[revision]
	outcome   outcome
}

// revision is one state of a live pipeline, and never changes.
type revision struct {
	Pipeline
	byName map[string]*Source
	// flushEvery is by pool.
	flushEvery map[string]time.Duration
	// replaced is closed when there is a later one.
	replaced chan struct{}
}

// NewLive checks a pipeline.
func NewLive(p Pipeline) (*Live, error) {
	p, err := p.completed()
	if err != nil {
		return nil, err
	}
	l := NewLiveUnchecked(p)
	l.unchecked = false
	return l, nil
}

// NewLiveUnchecked is for a cluster's workers, whose pipelines flux has given their defaults and nimbus has checked. Neither it
// nor Update checks them again, so one may have no sources, and a source that a secret's value spoils fails alone.
func NewLiveUnchecked(p Pipeline) *Live {
	l := &Live{pools: p.poolsHere(), unchecked: true}
	l.latest.Store(newRevision(p))
	return l
}

// ErrNeedsRestart marks a change that a running topology cannot take.
var ErrNeedsRestart = errors.New("the change needs a restart")

// Update replaces the pipeline, and disturbs only the sources, tables and warehouses that it changes. Once and OnlyPool stay as they were.
// A change of the name, the lake or the pools that run here gives [ErrNeedsRestart].
func (l *Live) Update(p Pipeline) (err error) {
	l.updating.Lock()
	defer l.updating.Unlock()
	old := l.current()
	p.Once, p.OnlyPool = old.Once, old.OnlyPool
	if !l.unchecked {
		if p, err = p.completed(); err != nil {
			return err
		}
	}
	if p.Name != old.Name || p.Lake != old.Lake || p.S3 != old.S3 {
		return fmt.Errorf("%w: it is of the name or the lake", ErrNeedsRestart)
	}
	for _, pool := range p.poolsHere() {
		if !slices.Contains(l.pools, pool) {
			return fmt.Errorf("%w: the pool %q is new, or has other limits", ErrNeedsRestart, pool.Name)
		}
	}
	l.latest.Store(newRevision(p))
	close(old.replaced)
	return nil
}

func (l *Live) current() *revision { return l.latest.Load() }

func newRevision(p Pipeline) *revision {
	r := &revision{Pipeline: p, byName: map[string]*Source{}, flushEvery: map[string]time.Duration{}, replaced: make(chan struct{})}
	for i := range p.Sources {
		r.byName[p.Sources[i].Name] = &p.Sources[i]
	}
	for _, pool := range p.poolsHere() {
		r.flushEvery[pool.Name] = p.shortestWait(pool.Name) / 4
	}
	return r
}

// membership ties a task to its pipeline and its pool.
type membership struct {
	*Live
	pool string
}

func (m membership) place(source string) progress.Place {
	return progress.Place{Pipeline: m.current().Name, Pool: m.pool, Source: source}
}

// flushEvery is short beside every wait of a folder, so that one which is being written to never looks quiet.
func (m membership) flushEvery() time.Duration {
	return max(m.current().flushEvery[m.pool], time.Millisecond)
}
