package nimbus

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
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
		quiet := map[string][]string{}
		l.look(func(s *pb.State, o control.Observed) {
			if latest := passing.Load(); latest != nil {
				o.NoteChecks(s, *latest)
			}
			for _, t := range s.Topologies {
				for _, a := range slices.Concat(t.Current.GetWorkers(), t.Next.GetWorkers()) {
					if a.Address != "" && !s.Nodes[a.Node].GetFenced() && o.Now.Sub(o.Signs(a.Node).PolledAt) > pollFor*5/4 {
						quiet[a.Node] = append(quiet[a.Node], a.Address)
					}
				}
			}
		})
		var probes sync.WaitGroup
		for node, addresses := range quiet {
			for _, address := range addresses {
				probes.Go(func() {
					if l.answers(address) {
						l.look(func(_ *pb.State, o control.Observed) { o.Signs(node).HeardAt = o.Now })
					}
				})
			}
		}
		probes.Wait()
		l.reviewSoon()
	}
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
