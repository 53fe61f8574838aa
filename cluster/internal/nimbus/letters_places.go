package nimbus

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/topology/deadletter"
)

// This file finds the places of a topology's dead letters, and puts questions to them.

// mergeWithin is how long a command waits for the other nimbuses' copies.
const mergeWithin = 3 * time.Second

// letterPlace is one of three: a node's own folder, an archive at a URL, or nimbus's archive for a pool.
type letterPlace struct {
	node string
	url  deadletter.Place
	pool string
}

func placeFrom(p *pb.LetterPlace, node string) letterPlace {
	switch {
	case p == nil:
		return letterPlace{node: node}
	case p.Url == "":
		return letterPlace{pool: p.Pool}
	}
	return letterPlace{url: deadletter.Place{URL: p.Url, Endpoint: p.Endpoint, Region: p.Region}}
}

// key tells places apart. A URL with a new endpoint is taken for the same place.
func (p letterPlace) key() string {
	if p.node != "" {
		return p.node
	}
	return "@" + p.pool + p.url.URL
}

// letterPlaces says where a topology's dead letters may be, and where they can be replayed.
type letterPlaces struct {
	*leader
	topology string
	// all has every node that answers, since a task may have run on any.
	all []letterPlace
	// proxies has the node that is asked about each URL.
	proxies  map[string]string
	problems []string
	// readers has, for each component that runs, the places in which its tasks look for letters to replay.
	readers map[string][]letterPlace
}

// letterPlaces serves also a topology that was killed, whose letters stay, unless the caller is limited to pools.
func (l *leader) letterPlaces(r *request, mergeFor time.Duration) (p *letterPlaces, err error) {
	p = &letterPlaces{leader: l, topology: r.PathValue("name")}
	p.proxies, p.readers = map[string]string{}, map[string][]letterPlace{}
	l.look(func(s *pb.State, o control.Observed) {
		var t *pb.Topology
		if t, err = findTopology(r, s, p.topology); err != nil && len(r.Caller.Pools) == 0 {
			err = checkName("topology", p.topology)
		}
		p.findReaders(t, o)
		p.findNodes(r, s, o, t)
		p.findURLs(r, s)
	})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), mergeFor)
	defer cancel()
	// A write is on two nimbuses, so one that does not answer hides nothing.
	if problems := l.mergeLetters(ctx, p.topology); len(problems) > 1 {
		p.problems = append(p.problems, errors.Join(problems...).Error())
	}
	for _, o := range l.ownArchives(p.topology) {
		if r.Caller.Reaches(o.Pool) {
			p.all = append(p.all, letterPlace{pool: o.Pool})
		}
	}
	return p, nil
}

func (p *letterPlaces) findReaders(t *pb.Topology, o control.Observed) {
	d, firstTasks := t.GetCurrent(), map[string]uint32{}
	for i, a := range d.GetWorkers() {
		status := o.Report(d, i).GetStatus()
		place := placeFrom(status.GetKeeping().GetLetters(), a.Node)
		for _, task := range status.GetTasks() {
			readers, first := p.readers[task.Component], firstTasks[task.Component]
			switch {
			case first == 0 || task.Id < first: // only the first task reads an archive, so its place is the target
				firstTasks[task.Component], readers = task.Id, slices.Insert(readers, 0, place)
			case place.node != "":
				readers = append(readers, place)
			}
			p.readers[task.Component] = readers
		}
	}
}

func (p *letterPlaces) findNodes(r *request, s *pb.State, o control.Observed, t *pb.Topology) {
	usesNodes := t != nil && (t.Keeping.GetLetters() == nil || s.LetterPlaces[t.Name].GetOnNodes())
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		if n := s.Nodes[name]; o.Polling(name) && r.Caller.Reaches(n.Pool) {
			p.all = append(p.all, letterPlace{node: name})
		} else if usesNodes && n.Pool == t.Pool {
			p.problems = append(p.problems, "node "+name+": "+errSilent.Error())
		}
	}
}

// findURLs follows findNodes.
func (p *letterPlaces) findURLs(r *request, s *pb.State) {
	nodes := slices.Clone(p.all)
	for _, noted := range slices.Backward(s.LetterPlaces[p.topology].GetPlaces()) {
		if _, seen := p.proxies[noted.Url]; seen || !r.Caller.Reaches(noted.Pool) {
			continue
		}
		p.proxies[noted.Url] = ""
		i := slices.IndexFunc(nodes, func(n letterPlace) bool {
			return s.Nodes[n.node].Pool == noted.Pool && !s.Nodes[n.node].Fenced
		})
		if i < 0 {
			p.problems = append(p.problems, fmt.Sprintf("%s: no node of pool %q answers, to read it", noted.Url, noted.Pool))
			continue
		}
		p.proxies[noted.Url], p.all = nodes[i].node, append(p.all, placeFrom(noted, ""))
	}
}

// askAll returns a reply for each of p.all, and their sum.
func (p *letterPlaces) askAll(ctx context.Context, question func(letterPlace) api.LettersQuestion) ([]api.Letters, api.Letters) {
	replies := make([]reply[api.LettersAnswer], len(p.all))
	var nodes []string
	var asking sync.WaitGroup
	for i, place := range p.all {
		if place.node != "" {
			nodes = append(nodes, place.node)
			continue
		}
		asking.Go(func() { replies[i].answer, replies[i].err = p.ask(ctx, place, question(place)) })
	}
	// The nodes are first in p.all. They are asked together, since each question wakes all polls.
	copy(replies, askEach[api.LettersAnswer](ctx, p.leader, p.topology, lettersWithin, nodes, api.AskLetters,
		func(node string) any { return question(letterPlace{node: node}) }))
	asking.Wait()

	answers, sum := make([]api.Letters, len(replies)), api.Letters{Problems: p.problems}
	for i, reply := range replies {
		answers[i] = reply.answer.Letters
		for j := range answers[i].Letters {
			answers[i].Letters[j].Node = p.all[i].node
		}
		if reply.err != nil {
			answers[i] = api.Letters{Problems: []string{reply.err.Error()}}
		}
		sum.Add(answers[i])
	}
	return answers, sum
}

func (p *letterPlaces) ask(ctx context.Context, place letterPlace, q api.LettersQuestion) (api.LettersAnswer, error) {
	if place.pool != "" {
		owner := letters.Owner{Topology: p.topology, Pool: place.pool}
		own, err := p.ownLetters(owner)
		if err != nil {
			return api.LettersAnswer{}, err
		}
		return letters.AnswerInTime(ctx, deadletter.NewArchive(letters.Nimbus, copiedLetters{own, p.nimbus, owner}), q)
	}
	node, kind := place.node, api.AskLetters
	if node == "" {
		node, kind, q.Place = p.proxies[place.url.URL], api.AskArchive, place.url
	}
	reply := askEach[api.LettersAnswer](ctx, p.leader, p.topology, lettersWithin, []string{node}, kind,
		func(string) any { return q })[0]
	if errors.Is(reply.err, errSilent) && kind == api.AskArchive {
		return reply.answer, fmt.Errorf("%s, by way of %w", place.url.URL, reply.err)
	}
	return reply.answer, reply.err
}

// letterMover is a place as [deadletter.Move] sees it.
type letterMover struct {
	*letterPlaces
	place letterPlace
}

func (m letterMover) Export(ctx context.Context, spouts []string) ([]deadletter.Parcel, error) {
	answer, err := m.ask(ctx, m.place, api.LettersQuestion{Action: api.ExportLetters, Spouts: spouts})
	return answer.Parcels, err
}

func (m letterMover) Import(ctx context.Context, p deadletter.Parcel) error {
	_, err := m.ask(ctx, m.place, api.LettersQuestion{Action: api.ImportLetters, Parcel: p})
	return err
}

func (m letterMover) Forget(ctx context.Context, p deadletter.Parcel) error {
	_, err := m.ask(ctx, m.place, api.LettersQuestion{Action: api.ForgetLetters, Parcel: p})
	return err
}
