package cdc

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/board"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// resendAfter is the wait of a chunk that has failed, as when raw's task was lost.
const resendAfter = 100 * time.Millisecond

// sourceSpout runs a reader for each of its share of a pool's sources, and gives them turns. It never gives up on a chunk.
type sourceSpout struct {
	membership
	session
	running  sync.WaitGroup
	withdraw func()

	// mu also guards the keepers and their outlets.
	mu      sync.Mutex
	keepers map[string]*keeper
	// queue has at most one parcel of each source.
	queue []*parcel
	// unswept keeps a single run going until the slots of deleted sources are seen to.
	unswept bool
	// inactive says that it waits to be activated, and so takes nothing from its readers.
	inactive bool

	sent     map[uint64]*parcel
	failed   []*parcel
	resendAt time.Time
	lastID   uint64
}

func (s *sourceSpout) Open(task *topology.Task) error {
	p := s.current()
	if err := s.open(task, &p.Pipeline); err != nil {
		return err
	}
	s.keepers, s.sent, s.inactive = map[string]*keeper{}, map[uint64]*parcel{}, true
	if s.unswept = s.sweeps(); s.unswept {
		first := p
		s.running.Go(func() { s.keepSweeping(first) })
	}
	s.assign(p)
	s.withdraw = board.Post(task.Topology(), s.report)
	s.running.Go(func() {
		for {
			select {
			case <-p.replaced:
				p = s.current()
				s.assign(p)
			case <-task.Context().Done():
				return
			}
		}
	})
	s.running.Go(s.recordHealth)
	return nil
}

// assign starts, restarts and stops keepers, and leaves those alone whose reading a revision does not change.
func (s *sourceSpout) assign(p *revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	former := s.keepers
	s.keepers = map[string]*keeper{}
	keep := func(source *Source, removed bool) {
		tasks := s.task.Count()
		r := reading{pipeline: &p.Pipeline, source: source, count: min(max(source.Kafka.Parallelism, 1), tasks), removed: removed}
		if r.index = (s.task.Index() - owner(source.Name, tasks) + tasks) % tasks; source.Pool != s.pool || r.index >= r.count || s.keepers[source.Name] != nil {
			return
		}
		k := former[source.Name]
		if old := k; old != nil && old.sameAs(r) {
			delete(former, source.Name)
		} else {
			k = &keeper{spout: s, reading: r}
			k.start(old)
		}
		s.keepers[source.Name], k.shown.Version = k, p.Version
	}
	for i := range p.Sources {
		keep(&p.Sources[i], false)
	}
	for i := range p.Removed {
		keep(&p.Removed[i], true)
	}
	for _, k := range former {
		k.stop()
	}
}

func (s *sourceSpout) Next(out *topology.SpoutEmitter[feed.Chunk]) error {
	if s.resend(out) {
		return nil
	}
	s.mu.Lock()
	next := s.takeTurn()
	finished := next == nil && s.hasReadAll()
	switch s.mu.Unlock(); {
	case next != nil:
		s.emit(next, out)
		return nil
	case finished:
		return topology.ErrFinished
	}
	return topology.ErrIdle
}

// hasReadAll holds only in a single run. It is called with the lock held.
func (s *sourceSpout) hasReadAll() bool {
	if !s.current().Once || len(s.failed) > 0 || s.unswept {
		return false
	}
	for _, k := range s.keepers {
		if !k.done {
			return false
		}
	}
	return true
}

func (s *sourceSpout) takeTurn() *parcel {
	for len(s.queue) > 0 {
		next := s.queue[0]
		s.queue[0], s.queue = nil, s.queue[1:]
		if <-next.from.turn; !next.from.closed {
			return next
		}
	}
	return nil
}

func (s *sourceSpout) emit(p *parcel, out *topology.SpoutEmitter[feed.Chunk]) {
	s.lastID++
	s.sent[s.lastID] = p
	out.EmitTracked(p.chunk, s.lastID)
}

// resend drops the chunks of a reader that has ended, since its successor reads them again.
func (s *sourceSpout) resend(out *topology.SpoutEmitter[feed.Chunk]) bool {
	if len(s.failed) == 0 {
		return false
	}
	s.mu.Lock()
	s.failed = slices.DeleteFunc(s.failed, func(p *parcel) bool { return p.from.closed })
	if s.mu.Unlock(); len(s.failed) == 0 {
		return false
	}
	if rest := time.Until(s.resendAt); rest > 0 {
		s.task.WakeAfter(rest)
		return false
	}
	next := s.failed[0]
	s.failed = slices.Delete(s.failed, 0, 1)
	s.emit(next, out)
	return true
}

func (s *sourceSpout) Drain(out *topology.SpoutEmitter[feed.Chunk]) error {
	s.setInactive(false) // a drain also deactivates it, but is a way of stopping
	if s.resend(out) {
		return nil
	} else if len(s.failed) > 0 {
		return topology.ErrIdle
	}
	return topology.ErrFinished
}

func (s *sourceSpout) Ack(id uint64) {
	p := s.sent[id]
	delete(s.sent, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	p.from.settle(p)
}

func (s *sourceSpout) Fail(id uint64, _ topology.Failure) {
	if len(s.failed) == 0 {
		s.resendAt = time.Now().Add(resendAfter)
	}
	s.failed = append(s.failed, s.sent[id])
	delete(s.sent, id)
}

func (s *sourceSpout) report(r *progress.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.keepers {
		r.Sources, r.Effects = append(r.Sources, k.report()), append(r.Effects, k.effects()...)
	}
}

// Close returns what kept a single run from reading all sources, so that the others still go through every stage.
func (s *sourceSpout) Close() error {
	defer s.release()
	s.running.Wait()
	s.withdraw()
	var failures []error
	for _, k := range slices.SortedFunc(maps.Values(s.keepers), func(a, b *keeper) int { return cmp.Compare(a.source.Name, b.source.Name) }) {
		failures = append(failures, k.failure)
	}
	s.setInactive(false)
	s.saveLastHealth()
	return errors.Join(failures...)
}
