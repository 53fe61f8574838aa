package nimbus

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/topology/deadletter"
)

const (
	// lettersWithin is how long a place is waited for.
	lettersWithin = letters.AnswerWithin + 2*time.Second
	// lettersCommandWithin keeps a request, with its moves, inside the time that a client waits.
	lettersCommandWithin = 18 * time.Second
	// countWithin is for a quick listing, which other commands make in passing.
	countWithin    = 2 * time.Second
	lettersPerPage = 10_000
)

func letterFilter(r *request) api.LetterFilter {
	return api.LetterFilter{Spout: r.URL.Query().Get("spout"), IDs: r.URL.Query()["id"]}
}

// listLetters gives a page from each place. The cursor says how many of each place's have been given.
func (l *leader) listLetters(r *request) (any, error) {
	within := lettersCommandWithin
	if r.Flag("quick") {
		within = countWithin
	}
	p, err := l.letterPlaces(r, min(within/2, mergeWithin))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), min(within, lettersWithin))
	defer cancel()
	given, _ := url.ParseQuery(r.FormValue("cursor"))
	limit, err := strconv.Atoi(r.FormValue("limit"))
	if err != nil || limit > lettersPerPage {
		limit = lettersPerPage
	}
	skip := func(place letterPlace) int {
		n, _ := strconv.Atoi(given.Get(place.key()))
		return n
	}
	filter := letterFilter(r)
	answers, sum := p.askAll(ctx, func(place letterPlace) api.LettersQuestion {
		return api.LettersQuestion{Action: api.ListLetters, LetterFilter: filter, Skip: skip(place), Limit: limit}
	})
	more := false
	for i, place := range p.all {
		if n := skip(place) + len(answers[i].Letters); n > 0 {
			given.Set(place.key(), strconv.Itoa(n))
			more = more || n < answers[i].Total && len(answers[i].Letters) > 0
		}
	}
	if more {
		sum.Cursor = given.Encode()
	}
	sum.Places = slices.Sorted(maps.Keys(p.proxies))
	return rest.Withhold(l, r, sum), nil
}

// discardLetters, if it is for all of them, also forgets the places that the topology no longer uses.
// So one that no longer exists is complained of only until then.
func (l *leader) discardLetters(r *request) (any, error) {
	p, err := l.letterPlaces(r, mergeWithin)
	if err != nil {
		return nil, err
	}
	filter := letterFilter(r)
	_, sum := p.askAll(r.Context(), func(letterPlace) api.LettersQuestion {
		return api.LettersQuestion{Action: api.RemoveLetters, LetterFilter: filter}
	})
	unfinished := sum.Removed > 0 && len(sum.Problems) > 0
	if filter.Spout != "" || len(filter.IDs) > 0 || len(r.Caller.Pools) > 0 || unfinished {
		return sum, nil
	}
	return sum, l.change(r.Caller.Name, func(s *pb.State, _ control.Observed) (*pb.Record, error) {
		return metadata.ForgetLetterPlaces(s, p.topology), nil
	})
}

// replayLetters queues letters where they are, and then moves those that their spouts would not find there.
func (l *leader) replayLetters(r *request) (any, error) {
	ctx, cancel := context.WithTimeout(r.Context(), lettersCommandWithin)
	defer cancel()
	p, err := l.letterPlaces(r, mergeWithin)
	if err != nil {
		return nil, err
	}
	if len(p.readers) == 0 {
		return nil, conflict("topology %q is not running, so nothing can replay its dead letters; "+
			"submit it again first", p.topology)
	}
	running := slices.Sorted(maps.Keys(p.readers))
	question := api.LettersQuestion{Action: api.ReplayLetters, LetterFilter: letterFilter(r), Spouts: running}
	answers, sum := p.askAll(ctx, func(letterPlace) api.LettersQuestion { return question })
	for i, from := range p.all {
		if answers[i].Queued == 0 {
			continue
		}
		for to, spouts := range p.movesFrom(from) {
			if _, err := deadletter.Move(ctx, letterMover{p, from}, letterMover{p, to}, spouts); err != nil {
				sum.Problems = append(sum.Problems,
					fmt.Sprintf("some are queued, but not yet where their spouts look; run the command again: %v", err))
			}
		}
	}
	return sum, nil
}

// movesFrom returns the spouts that do not look in a place, by the places where they do.
func (p *letterPlaces) movesFrom(from letterPlace) map[letterPlace][]string {
	moves := map[letterPlace][]string{}
	for spout, readers := range p.readers {
		reads := func(place letterPlace) bool { return place.key() == from.key() }
		if !reads(readers[0]) && (from.node == "" || !slices.ContainsFunc(readers, reads)) {
			moves[readers[0]] = append(moves[readers[0]], spout)
		}
	}
	return moves
}
