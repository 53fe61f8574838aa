package nimbus

import (
	"errors"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// pollFor is the longest that a poll is held, and so the period of a supervisor's heartbeat.
const pollFor = time.Second

func (l *leader) poll(r *request) (any, error) {
	p := &pb.Poll{}
	if err := r.Decode(p); err != nil {
		return nil, err
	}
	if err := admitPoll(l.state(), r.Caller, p); err != nil {
		return nil, err
	}
	if p.Node != nil {
		l.hearLastWords(p)
		if err := l.change("nimbus", func(s *pb.State, o control.Observed) (*pb.Record, error) { return l.hear(s, o, p) }); err != nil {
			return nil, err
		}
	}
	for over := time.After(pollFor); ; {
		l.mu.Lock()
		answer, err := l.log.Answer(l.ctx, p.LogId, p.Offset)
		state, questions, changed := l.log.State(), l.questionsFor(p), l.changed
		if l.mu.Unlock(); err != nil {
			l.resign(err)
			return nil, errNoLeader
		}
		if r.Caller.Role == security.Node {
			if err := l.answerNode(state, r.Caller, p, answer); err != nil {
				return nil, err
			}
		}
		if answer.Questions = questions; answer.Snapshot != nil || len(answer.Records)+len(answer.Questions)+len(p.Answers)+len(p.LastWords) > 0 {
			return answer, nil
		}
		select {
		case <-changed:
		case <-over:
			return answer, nil
		case <-r.Context().Done():
			return answer, nil
		case <-l.ctx.Done():
			return nil, errNoLeader
		}
	}
}

// hear takes in a supervisor's poll, and returns a record if its node is new or has changed.
func (l *leader) hear(s *pb.State, o control.Observed, p *pb.Poll) (*pb.Record, error) {
	if err := checkName("node", p.Node.Name); err != nil {
		return nil, err
	}
	record, err := o.Hear(s, p)
	switch {
	case errors.Is(err, control.ErrOvertaken):
		return nil, nil
	case errors.Is(err, control.ErrNotFenced):
		return nil, rest.Unavailable("%v", err)
	case err == nil:
		l.startedAt[p.Node.Name] = p.Started
		l.hearAnswers(p)
		l.reviewSoon()
	}
	return record, err
}
