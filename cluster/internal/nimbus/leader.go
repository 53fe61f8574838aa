package nimbus

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/keyring"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/store"
)

// reviewEvery is how often deadlines are looked at when nothing else happens.
const reviewEvery = 200 * time.Millisecond

// reviewRest times as long as a review took passes before the next. Each poll asks for one, and a thousand nodes would leave time for nothing else.
const reviewRest = 20

var errNoLeader = &api.Error{Status: http.StatusServiceUnavailable, Message: "no nimbus leads at the moment; is Consul up?"}

// leader is one term of office: the thin shell that feeds package control and writes what it decides.
type leader struct {
	*nimbus
	ctx    context.Context
	resign context.CancelCauseFunc
	review chan struct{}

	mu       sync.Mutex
	log      *metadata.Log
	stored   *keyring.Encrypted
	observed control.Observed
	// changed is closed and replaced when there is something new for a poll.
	changed chan struct{}
	// questions are by node and id.
	questions map[string]map[uint64]*question
	// startedAt is when each node's supervisor started.
	startedAt map[string]int64

	// revising is held while a pipeline's document is read.
	revising sync.Mutex
	// rotating is held while the key or the admin token changes.
	rotating      sync.Mutex
	pipelineViews pipelineViews

	// positions has a *heldPositions for each submission.
	positions sync.Map

	monitors monitors
	signIns  rest.SignIns
}

func (n *nimbus) lead(ctx context.Context, lease store.Lease) error {
	l := &leader{
		nimbus: n, review: make(chan struct{}, 1), changed: make(chan struct{}),
		questions: map[string]map[uint64]*question{}, startedAt: map[string]int64{},
		monitors: monitors{byName: map[string]*monitor{}},
		observed: control.Observed{LeaderSince: time.Now(), Nodes: map[string]*control.NodeSigns{}},
	}
	l.ctx, l.resign = context.WithCancelCause(ctx)
	defer l.resign(nil)
	if err := l.openLog(lease); err != nil {
		return err
	}
	n.Log.Info("this nimbus leads", "offset", l.log.State().Offset)
	l.recoverHistory()
	n.term.Store(l)
	defer l.keepOwnHistory()
	defer n.term.Store(nil)
	defer func() { n.followed.Store(l.state()) }()
	go l.watchNodes()
	go l.collect()
	go l.watchRemovals()

	ticker := time.NewTicker(reviewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-l.review:
		case <-ticker.C:
		case <-lease.Lost():
			return errors.New("its lock in Consul is lost or cannot be confirmed")
		case <-l.ctx.Done():
			return context.Cause(l.ctx)
		}
		var took time.Duration
		var review control.Review
		for wrote := true; wrote; {
			wrote = false
			if err := l.change("nimbus", func(s *pb.State, o control.Observed) (*pb.Record, error) {
				r := review.Next(s, o)
				wrote, took = r != nil, time.Since(o.Now)
				return r, nil
			}); err != nil {
				return err
			}
		}
		time.Sleep(min(reviewRest*took, reviewEvery))
	}
}

// look calls f with the state and the observations, which it must not keep.
func (l *leader) look(f func(*pb.State, control.Observed)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observed.Now = time.Now()
	f(l.log.State(), l.observed)
}

func (l *leader) state() (state *pb.State) {
	l.look(func(s *pb.State, _ control.Observed) { state = s })
	return state
}

// change appends the record that decide returns, if it returns one.
func (l *leader) change(author string, decide func(*pb.State, control.Observed) (*pb.Record, error)) (err error) {
	l.look(func(s *pb.State, o control.Observed) {
		var r *pb.Record
		if r, err = decide(s, o); r != nil && err == nil {
			err = l.append(author, r)
		}
	})
	if errors.Is(err, control.ErrConflict) {
		return conflict("%v", err)
	}
	return err
}

func (l *leader) append(author string, r *pb.Record) error {
	if l.ctx.Err() != nil {
		return errNoLeader
	}
	name := cmp.Or(r.GetPutTopology().GetName(), r.GetRemoveTopology())
	before := l.log.State().Topologies[name]
	switch err := l.log.Append(l.ctx, author, r); {
	case errors.Is(err, metadata.ErrTooLarge):
		return badRequest("%v", err)
	case err != nil: // the record may be there or not, so only a fresh read of the log will do
		l.resign(err)
		return errNoLeader
	}
	l.Log.Info(r.Summary, "offset", r.Offset, "author", author)
	l.notePositions(before, r.GetPutTopology())
	l.wakePolls()
	l.reviewSoon()
	return nil
}

func (l *leader) wakePolls() {
	close(l.changed)
	l.changed = make(chan struct{})
}

func (l *leader) reviewSoon() {
	select {
	case l.review <- struct{}{}:
	default:
	}
}
