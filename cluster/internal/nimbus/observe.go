package nimbus

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/cluster/internal/store"
)

const (
	checksEvery = 250 * time.Millisecond
	probeWithin = 500 * time.Millisecond
)

// watchNodes reads the nodes' checks, and listens for the workers of those that have gone quiet.
func (l *leader) watchNodes() {
	var passing atomic.Pointer[map[string]string]
	go l.Store.WatchMembers(l.ctx, store.Supervisor, func(members []store.Member) {
		byName := map[string]string{}
		for _, m := range members {
			if known := l.state().Nodes[m.Name]; byName[m.Name] == "" || known.GetInstance() == m.Instance { // two may claim one name
				byName[m.Name] = m.Instance
			}
		}
		passing.Store(&byName)
	})
	for ; l.ctx.Err() == nil; pause.For(l.ctx, checksEvery) {
		var quiet []quietWorker
		l.look(func(s *pb.State, o control.Observed) {
			if latest := passing.Load(); latest != nil {
				o.NoteChecks(s, *latest)
			}
			quiet = quietWorkers(s, o)
		})
		var probes sync.WaitGroup
		for _, w := range quiet {
			probes.Go(func() {
				if l.answers(w.Address) {
					l.look(func(_ *pb.State, o control.Observed) { o.NoteProbe(w.Node, w.id) })
				}
			})
		}
		probes.Wait()
		l.reviewSoon()
	}
}

type quietWorker struct {
	*pb.Assignment
	id control.WorkerID
}

// quietWorkers returns the present and former workers of the nodes whose polls are late.
func quietWorkers(s *pb.State, o control.Observed) (quiet []quietWorker) {
	add := func(a *pb.Assignment, id control.WorkerID) {
		if a.GetAddress() != "" && o.Now.Sub(o.Signs(a.Node).PolledAt) > pollFor*5/4 {
			quiet = append(quiet, quietWorker{a, id})
		}
	}
	for _, t := range s.Topologies {
		for _, d := range metadata.Deployments(t) {
			for i, a := range d.Workers {
				add(a, control.IDOf(d, i))
			}
		}
		for _, u := range t.Unconfirmed {
			add(u.Assignment, control.UnconfirmedID(u))
		}
	}
	return quiet
}

// answers reports whether a worker is alive, which matters for one that has no peer
// elsewhere to vouch for it. A paused process still accepts connections, but says nothing.
func (l *leader) answers(address string) bool {
	ctx, cancel := context.WithTimeout(l.ctx, probeWithin)
	defer cancel()
	dial := (&net.Dialer{}).DialContext
	if l.tls != nil {
		config := security.Latest(l.tls)
		config.NextProtos = []string{"h2"}
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_, err = conn.Read(make([]byte, 1)) // an HTTP/2 server speaks first
	return err == nil
}
