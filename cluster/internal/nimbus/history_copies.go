package nimbus

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/insight"
	"github.com/gale-stream/gale/cluster/internal/pause"
)

// This file has each standby copy the leader's errors and history into its memory, and go on from them if it leads.

const (
	copyHistoryEvery  = time.Second
	copyHistoryWithin = 5 * time.Second
	// recoverHistoryWithin bounds how long a new leader puts off its work.
	recoverHistoryWithin = time.Second
)

// historyCopies has a *historyCopy for each submission.
type historyCopies struct{ sync.Map }

// historyCopy is replaced and never changed, apart from its monitor.
type historyCopy struct {
	monitor *insight.Monitor
	// from is the address of the leader that was last copied, and until how far, by that leader's clock.
	from  string
	until time.Time
}

func (c *historyCopies) of(s submission) *historyCopy {
	if held, ok := c.Load(s); ok {
		return held.(*historyCopy)
	}
	return &historyCopy{monitor: insight.New()}
}

// keepHistory follows the leader while this nimbus is a standby.
func (n *nimbus) keepHistory(ctx context.Context) {
	for ; ctx.Err() == nil; pause.For(ctx, copyHistoryEvery) {
		s := n.latestState()
		if s == nil || n.keys.Load().inUse == nil {
			continue
		}
		n.histories.Range(func(key, _ any) bool {
			if of := key.(submission); s.Topologies[of.topology].GetSubmitted() != of.submitted {
				n.histories.Delete(of)
			}
			return true
		})
		// Only the leader answers. All are asked at once, so that one that hangs does not delay the copy.
		var asking sync.WaitGroup
		for _, m := range *n.others.Load() {
			asking.Go(func() {
				for _, t := range s.Topologies {
					if n.term.Load() != nil || n.copyHistory(ctx, m.Address, submissionOf(t)) != nil {
						return
					}
				}
			})
		}
		asking.Wait()
	}
}

func (n *nimbus) copyHistory(ctx context.Context, from string, of submission) error {
	ctx, cancel := context.WithTimeout(ctx, copyHistoryWithin)
	defer cancel()
	held := n.histories.of(of)
	route := historyRoute(of)
	if held.from == from {
		route += "?after=" + url.QueryEscape(held.until.Format(time.RFC3339Nano))
	}
	var past insight.Past
	if err := n.peer(from).Call(ctx, http.MethodGet, route, nil, &past); err != nil {
		return err
	}
	held.monitor.Follow(past)
	n.histories.Store(of, &historyCopy{monitor: held.monitor, from: from, until: past.Until})
	return nil
}

func (n *nimbus) getHistory(r *request) (any, error) {
	of, err := requestedSubmission(r)
	if err != nil {
		return nil, err
	}
	var after time.Time
	if text := r.FormValue("after"); text != "" {
		if after, err = time.Parse(time.RFC3339Nano, text); err != nil {
			return nil, badRequest("after must be a time such as 2026-01-01T00:00:00Z")
		}
	}
	l := n.term.Load()
	if l == nil && r.Flag("copy") {
		return n.histories.of(of).monitor.PastAfter(after), nil
	}
	if l == nil {
		return nil, conflict("this nimbus does not lead")
	}
	if t := l.state().Topologies[of.topology]; t == nil || t.Submitted != of.submitted {
		return insight.Past{}, nil // the standby has yet to learn that it is gone
	}
	return l.Monitor(of.topology).PastAfter(after), nil
}

// recoverHistory asks the standbys for what this nimbus never copied, as when it has crashed and won the next election.
func (l *leader) recoverHistory() {
	ctx, cancel := context.WithTimeout(l.ctx, recoverHistoryWithin)
	defer cancel()
	var asking sync.WaitGroup
	for _, m := range *l.others.Load() {
		asking.Go(func() {
			for _, t := range l.state().Topologies {
				of := submissionOf(t)
				if _, held := l.histories.Load(of); held {
					continue
				}
				var past insight.Past
				if l.peer(m.Address).Call(ctx, http.MethodGet, historyRoute(of)+"?copy=true", nil, &past) != nil {
					return
				}
				if len(past.Rounds)+len(past.Failures) > 0 {
					recovered := insight.New()
					recovered.Follow(past)
					l.histories.LoadOrStore(of, &historyCopy{monitor: recovered})
				}
			}
		})
	}
	asking.Wait()
}

func historyRoute(of submission) string {
	return fmt.Sprintf("/replica/history/%s/%d", of.topology, of.submitted)
}

// keepOwnHistory ends a term. The same nimbus may lead the next, as it does after an outage of Consul.
func (l *leader) keepOwnHistory() {
	l.monitors.mu.Lock()
	defer l.monitors.mu.Unlock()
	for name, m := range l.monitors.byName {
		l.histories.Store(submission{name, m.submitted}, &historyCopy{monitor: m.Successor(time.Now())})
	}
}
