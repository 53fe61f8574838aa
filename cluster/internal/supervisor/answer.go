package supervisor

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/worker"
)

// answerers has a function for each kind of question that nimbus may ask.
var answerers = map[string]func(s *supervisor, topology string, body []byte) (any, error){
	api.AskLogs:     answerer((*supervisor).answerLogs),
	api.AskLetters:  answerer((*supervisor).answerLetters),
	api.AskArchive:  answerer((*supervisor).answerArchive),
	api.AskWorkers:  answerer((*supervisor).askWorkers),
	api.AskLogLevel: answerer((*supervisor).setLogLevel),
}

func answerer[In, Out any](answer func(*supervisor, string, In) (Out, error)) func(*supervisor, string, []byte) (any, error) {
	return func(s *supervisor, topology string, body []byte) (any, error) {
		var in In
		if err := json.Unmarshal(body, &in); err != nil {
			return nil, err
		}
		return answer(s, topology, in)
	}
}

// questions has those that nimbus has not heard the answer to. Each is answered on
// a goroutine of its own, since the polls are also the node's heartbeat.
type questions struct {
	mu sync.Mutex
	// open maps an id to its answer, or to nil until there is one.
	open map[uint64]*pb.Answer
	// lastWords go with each poll until nimbus has heard them, and sentWords are those in the present one.
	lastWords, sentWords []*[]byte
}

// fill puts in a poll what is answered and what is being pondered.
func (qs *questions) fill(poll *pb.Poll) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	poll.Answers, poll.Pondering, poll.LastWords, qs.sentWords = nil, nil, nil, slices.Clone(qs.lastWords)
	for _, words := range qs.sentWords {
		poll.LastWords = append(poll.LastWords, *words)
	}
	for id, answer := range qs.open {
		if poll.Pondering = append(poll.Pondering, id); answer != nil {
			poll.Answers = append(poll.Answers, answer)
		}
	}
}

// takeQuestions follows a poll that nimbus has heard.
func (s *supervisor) takeQuestions(poll *pb.Poll, asked []*pb.Question) {
	qs := &s.questions
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for _, answer := range poll.Answers {
		delete(qs.open, answer.Id)
	}
	qs.lastWords = slices.DeleteFunc(qs.lastWords, func(words *[]byte) bool { return slices.Contains(qs.sentWords, words) })
	for _, q := range asked {
		qs.open[q.Id] = nil
		s.running.Go(func() {
			answer := s.answer(q)
			qs.mu.Lock()
			defer qs.mu.Unlock()
			qs.open[q.Id] = answer
			pause.End(s.news)
		})
	}
}

func (s *supervisor) answer(q *pb.Question) *pb.Answer {
	answer, err := &pb.Answer{Id: q.Id}, fmt.Errorf("its release cannot answer about %s", q.Kind)
	var result any
	if respond := answerers[q.Kind]; respond != nil {
		result, err = respond(s, q.Topology, q.Body)
	}
	if err == nil {
		answer.Body, err = json.Marshal(result)
	}
	if err != nil {
		answer.Error = worker.Excerpt(err.Error())
	}
	return answer
}
