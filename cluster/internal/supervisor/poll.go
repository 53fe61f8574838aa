package supervisor

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	pollWithin            = 4 * time.Second
	firstRetry, mostRetry = 25 * time.Millisecond, 200 * time.Millisecond
	// quietStart is how long failures are not logged, since a nimbus that starts with the supervisor needs a moment.
	quietStart = time.Second
	// leastPoll gives a poll time to arrive before news replaces it.
	leastPoll = 10 * time.Millisecond
	// consulPatience is how long the polls wait for Consul to name the leader.
	consulPatience = 500 * time.Millisecond
	cacheEvery     = time.Minute
)

var (
	errNews     = errors.New("there is news")
	errNoLeader = errors.New("no nimbus leads")
)

// follow polls the leader until the supervisor stops. It fails only if another supervisor has this one's name,
// or if its credential is revoked.
func (s *supervisor) follow(state *pb.State) error {
	poll := &pb.Poll{Node: s.node, Serial: uint64(time.Now().UnixNano()), Started: time.Now().UnixMilli()}
	began, aimed, failures, problem := time.Now(), false, 0, ""
	for s.ctx.Err() == nil {
		var err error
		answer := &pb.PollAnswer{}
		if !aimed {
			err = s.aim()
		}
		if err == nil {
			poll.LogId, poll.Offset, poll.Serial = state.GetLogId(), state.GetOffset(), poll.Serial+1
			poll.NeedsView = !s.accepted // the cache may be an earlier release's
			err = s.keepCredential(answer, s.pollOnce(poll, answer))
		}
		if err == nil {
			s.noteNimbuses()
			s.vouchForWorkers()
			state, err = s.take(state, answer)
			s.takeQuestions(poll, answer.Questions)
		}
		if aimed = err == nil || errors.Is(err, errNews); aimed {
			failures = 0
		}
		switch s.polling.Store(aimed); {
		case errors.Is(err, errRevoked):
			s.leave()
			return err
		case api.HasStatus(err, http.StatusConflict), api.HasStatus(err, http.StatusBadRequest):
			return err
		case !aimed && s.ctx.Err() == nil:
			if failures++; time.Since(began) > quietStart && err.Error() != problem {
				problem = err.Error()
				s.Log.Warn("nimbus cannot be polled; the workers go on", "error", err)
			}
			pause.For(s.ctx, driver.Backoff(failures, firstRetry, mostRetry))
		case err == nil && problem != "":
			problem = ""
			s.Log.Info("nimbus answers")
		}
	}
	return nil
}

// aim asks Consul for the leader. While this node's agent is out, the polls go on to the nimbuses that were last known.
func (s *supervisor) aim() error {
	if s.finding == nil {
		finding := make(chan error, 1)
		s.finding = finding
		s.running.Go(func() { finding <- s.findLeader() })
	}
	var patience <-chan time.Time
	if s.knowsNimbus {
		patience = time.After(consulPatience)
	}
	select {
	case <-patience:
	case err := <-s.finding:
		s.finding, s.knowsNimbus = nil, s.knowsNimbus || err == nil
		if !s.knowsNimbus || errors.Is(err, errNoLeader) {
			return err
		}
	}
	return nil
}

func (s *supervisor) findLeader() error {
	address, err := s.Store.Leader(s.ctx)
	if address == "" {
		return cmp.Or(err, errNoLeader)
	}
	s.client.Aim(address)
	return nil
}

// pollOnce gives up on a waiting poll as soon as there is something new to report.
func (s *supervisor) pollOnce(poll *pb.Poll, answer *pb.PollAnswer) error {
	ctx, cancel := context.WithTimeout(s.ctx, pollWithin)
	defer cancel()
	poll.Workers = s.reports()
	// The node is read after the reports, so that no failure arrives before the full disk that caused it.
	poll.Node = s.nodeNow()
	s.questions.fill(poll)
	result := make(chan error, 1)
	go func() { result <- s.client.Call(ctx, http.MethodPost, "/poll", poll, answer) }()
	var news <-chan struct{}
	for patience := time.After(leastPoll); ; {
		select {
		case err := <-result:
			return err
		case <-patience:
			news = s.news
		case <-news:
			if cancel(); <-result != nil {
				return errNews
			}
			return nil
		}
	}
}

func (s *supervisor) take(state *pb.State, answer *pb.PollAnswer) (*pb.State, error) {
	next, err := metadata.Follow(state, answer)
	if err != nil || next == state {
		return state, err
	}
	s.cache(next) // first: after a kill, an older cache would dismiss workers that have just been started
	s.forgetDismissals()
	s.reconcile(next)
	return next, nil
}

// cache puts off a view in which only the offset is new, or each change in the cluster would have every node write.
func (s *supervisor) cache(state *pb.State) {
	if s.cached != nil && time.Since(s.cachedAt) < cacheEvery {
		moved := proto.CloneOf(s.cached)
		moved.Offset = state.Offset
		if proto.Equal(moved, state) {
			return
		}
	}
	if err := disk.WriteMessage(s.path("metadata"), state); err != nil {
		s.Log.Warn("the metadata cannot be cached", "error", err)
		return
	}
	s.cached, s.cachedAt = state, time.Now()
}
