package nimbus

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
)

const logsWithin = 2 * time.Second

// question waits for a node's next poll. Supervisors listen on no port, so this is how they are asked for logs.
type question struct {
	*pb.LogQuestion
	node   string
	answer chan *pb.LogAnswer
}

func (l *leader) logs(r *request) (any, error) {
	cursors, err := url.ParseQuery(r.FormValue("cursor"))
	if err != nil {
		return nil, badRequest("the cursor is not one that nimbus gave")
	}
	lines, _ := strconv.ParseUint(r.FormValue("lines"), 10, 32)
	var questions []*question
	workers := 0
	l.look(func(s *pb.State, _ control.Observed) {
		var t *pb.Topology
		if t, err = r.topology(s); err != nil {
			return
		}
		workers = max(len(t.Current.GetWorkers()), len(t.Next.GetWorkers()))
		for _, node := range nodesWithLogs(s, t) {
			q := &question{&pb.LogQuestion{Id: rand.Uint64(), Topology: t.Name, Cursor: cursors.Get(node), Lines: uint32(lines)}, node, make(chan *pb.LogAnswer, 1)}
			l.questions[q.Id], questions = q, append(questions, q)
		}
		l.wakePolls()
	})

	ctx, cancel := context.WithTimeout(r.Context(), logsWithin)
	defer cancel()
	logs := api.Logs{Parts: []api.LogPart{}}
	for _, q := range questions {
		answer := l.await(ctx, q)
		if answer == nil {
			logs.Silent = append(logs.Silent, q.node)
			continue
		}
		cursors.Set(q.node, answer.Cursor)
		for _, index := range slices.Sorted(maps.Keys(answer.Text)) {
			if workers > 0 && int(index) >= workers { // left by a larger deployment
				break
			}
			logs.Parts = append(logs.Parts, api.LogPart{Node: q.node, Worker: int(index), Text: string(answer.Text[index])})
		}
	}
	logs.Cursor = cursors.Encode()
	return logs, err
}

func (l *leader) await(ctx context.Context, q *question) *pb.LogAnswer {
	select {
	case answer := <-q.answer:
		return answer
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.questions, q.Id); len(q.answer) > 0 {
		return <-q.answer
	}
	return nil
}

// nodesWithLogs returns the nodes of a topology's workers or, once it has none, all those of its pool.
func nodesWithLogs(s *pb.State, t *pb.Topology) []string {
	nodes := map[string]bool{}
	workers := slices.Concat(t.Current.GetWorkers(), t.Next.GetWorkers())
	for _, a := range workers {
		nodes[a.Node] = true
	}
	for name, n := range s.Nodes {
		if len(workers) == 0 && n.Pool == t.Pool && !n.Fenced {
			nodes[name] = true
		}
	}
	return slices.Sorted(maps.Keys(nodes))
}
