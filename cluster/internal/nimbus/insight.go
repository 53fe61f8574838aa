package nimbus

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/insight"
	"github.com/gale-stream/gale/cluster/internal/inspect"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// This file is the leader's knowledge of what goes on inside the workers.

const (
	// A round of snapshots comes each second, and for every tasksPerSecond tasks a second later.
	collectEvery   = time.Second
	tasksPerSecond = 2000
	// relayWithin is what a supervisor and its poll may add to a worker's answer.
	relayWithin = time.Second
	// warnEvery is how often a topology's stall is logged.
	warnEvery = time.Minute
)

// monitors has one for each topology. They are in memory, and standbys copy their errors and history.
type monitors struct {
	mu     sync.Mutex
	byName map[string]*monitor
}

type monitor struct {
	*insight.Monitor
	// submitted tells a topology from an earlier one of its name.
	submitted int64
	// warnedAt is when a stall was last logged.
	warnedAt time.Time
}

func (l *leader) Monitor(name string) *insight.Monitor {
	t := l.state().Topologies[name]
	l.monitors.mu.Lock()
	defer l.monitors.mu.Unlock()
	m := l.monitors.byName[name]
	if m == nil || m.submitted != t.GetSubmitted() {
		of := submission{name, t.GetSubmitted()}
		m = &monitor{Monitor: l.histories.of(of).monitor.Successor(time.Now()), submitted: of.submitted}
		l.histories.Delete(of)
		l.monitors.byName[name] = m
	}
	return m.Monitor
}

// hosts maps each node that is polling to the topologies that have workers on it, and lists the nodes that are not.
func (l *leader) hosts(topologies func(*pb.State) []*pb.Topology) (hosts map[string][]string, silent []string) {
	hosts = map[string][]string{}
	l.look(func(s *pb.State, o control.Observed) {
		for _, t := range topologies(s) {
			for _, d := range metadata.Deployments(t) {
				for _, a := range d.Workers {
					if !o.Polling(a.Node) {
						silent = append(silent, "node "+a.Node+": "+errSilent.Error())
					} else if !slices.Contains(hosts[a.Node], t.Name) {
						hosts[a.Node] = append(hosts[a.Node], t.Name)
					}
				}
			}
		}
	})
	slices.Sort(silent)
	return hosts, slices.Compact(silent)
}

func (l *leader) AskWorkers(ctx context.Context, name string, q inspect.Question) ([]inspect.Answer, []string) {
	hosts, problems := l.hosts(func(s *pb.State) []*pb.Topology {
		return slices.DeleteFunc([]*pb.Topology{s.Topologies[name]}, func(t *pb.Topology) bool { return t == nil })
	})
	var all []inspect.Answer
	for _, reply := range askEach[[]inspect.Answer](ctx, l, name, q.Patience()+relayWithin, slices.Sorted(maps.Keys(hosts)), api.AskWorkers, func(string) any { return q }) {
		if all = append(all, reply.answer...); reply.err != nil {
			problems = append(problems, reply.err.Error())
		}
	}
	answers, refusals := rest.Sift(all)
	return answers, append(problems, refusals...)
}

// collect takes snapshots of all workers, round after round.
func (l *leader) collect() {
	for l.ctx.Err() == nil {
		began, tasks := time.Now(), 0
		hosts, _ := l.hosts(func(s *pb.State) []*pb.Topology { return slices.Collect(maps.Values(s.Topologies)) })
		for _, reply := range askEach[[]inspect.Answer](l.ctx, l, "", inspect.Question{}.Patience()+relayWithin, slices.Collect(maps.Keys(hosts)), api.AskWorkers, func(node string) any {
			q := inspect.Question{Seen: map[string]uint64{}}
			for _, name := range hosts[node] {
				l.Monitor(name).Seen(q.Seen, began)
			}
			return q
		}) {
			for _, a := range reply.answer {
				if a.Snapshot != nil && slices.Contains(hosts[reply.node], a.Topology) {
					tasks += len(a.Snapshot.Tasks)
					l.Monitor(a.Topology).Take(a.Snapshot, a.Version, false, time.Now())
				}
			}
		}
		l.endRound()
		pause.For(l.ctx, time.Until(began.Add(collectEvery*time.Duration(1+tasks/tasksPerSecond))))
	}
}

func (l *leader) endRound() {
	s, now := l.state(), time.Now()
	l.monitors.mu.Lock()
	defer l.monitors.mu.Unlock()
	for name, m := range l.monitors.byName {
		if t := s.Topologies[name]; t == nil {
			delete(l.monitors.byName, name)
		} else {
			m.EndRound(now)
			l.warnOfStall(name, m, now)
		}
	}
}

// warnOfStall logs the cause, which a worker cannot find if it lies in another worker.
func (l *leader) warnOfStall(name string, m *monitor, now time.Time) {
	if now.Sub(m.warnedAt) < warnEvery {
		return
	}
	if stall := m.Stall(now); stall != nil {
		m.warnedAt = now
		l.Log.Warn("the topology is stalled", "topology", name, "cause", stall.Cause, "reason", stall.Reason)
	}
}

// hearLastWords comes before the reports in the same poll, so a topology's counts are whole once it shows as finished.
func (l *leader) hearLastWords(p *pb.Poll) {
	for _, words := range p.LastWords {
		var a inspect.Answer
		if json.Unmarshal(words, &a) == nil && a.Snapshot != nil {
			l.Monitor(a.Topology).Take(a.Snapshot, a.Version, true, time.Now())
		}
	}
}

func (l *leader) Server() rest.Server {
	return rest.Server{
		Started: l.started, Settings: l.Config, SignIns: &l.signIns, SignOut: l.signOut,
		BrowserToken: func(r *request) string {
			return l.keys.Load().inUse.BrowserToken(security.Digest(rest.BearerToken(r.Request)), time.Now())
		},
	}
}

// setLogLevel changes that of the leader and of every supervisor, until they restart.
func (l *leader) setLogLevel(r *request) (any, error) {
	var in api.Change
	var level slog.Level
	if err := r.Decode(&in); err != nil {
		return nil, err
	}
	if level.UnmarshalText([]byte(in.LogLevel)) != nil {
		return nil, badRequest("the level %q is not one of debug, info, warn, error", in.LogLevel)
	}
	l.Level.Set(level)
	var nodes []string
	l.look(func(s *pb.State, o control.Observed) {
		nodes = slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(node string) bool { return !o.Polling(node) })
	})
	for _, reply := range askEach[slog.Level](r.Context(), l, "", logsWithin, nodes, api.AskLogLevel, func(string) any { return level }) {
		if reply.err != nil {
			return nil, conflict("%v", reply.err)
		}
	}
	return nil, nil
}
