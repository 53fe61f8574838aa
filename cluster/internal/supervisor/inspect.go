package supervisor

import (
	"encoding/json"
	"errors"
	"log/slog"
	"sync"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/inspect"
)

// askWorkers relays a question to a topology's workers here or, with no topology, to all.
func (s *supervisor) askWorkers(topology string, q inspect.Question) (answers []inspect.Answer, _ error) {
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, r := range s.reports() {
		if r.Status.GetInspectAddress() == "" || topology != "" && r.Topology != topology {
			continue
		}
		asking.Go(func() {
			a, err := s.askWorker(r, q)
			if a.Topology, a.Worker = r.Topology, int(r.Index); err != nil {
				a.Error = err.Error()
			}
			mu.Lock()
			defer mu.Unlock()
			answers = append(answers, a)
		})
	}
	asking.Wait()
	return answers, nil
}

func (s *supervisor) askWorker(r *pb.WorkerReport, q inspect.Question) (inspect.Answer, error) {
	secret := s.linkSecretOf(r)
	if secret == nil {
		return inspect.Answer{}, errors.New("it has ended")
	}
	return inspect.Ask(s.ctx, s.workers, r.Status.GetInspectAddress(), secret, q)
}

// takeLastWords is called before nimbus hears that a worker has finished, since it may then stop it at once.
func (k *keeper) takeLastWords() {
	a, err := k.askWorker(k.report, inspect.Question{Last: true})
	a.Topology = k.report.Topology
	if words, _ := json.Marshal(a); err == nil {
		k.questions.mu.Lock()
		defer k.questions.mu.Unlock()
		k.questions.lastWords = append(k.questions.lastWords[max(len(k.questions.lastWords)-mostLastWords, 0):], &words)
	}
}

// mostLastWords bounds those that wait while nimbus is down.
const mostLastWords = 64

func (s *supervisor) setLogLevel(_ string, level slog.Level) (slog.Level, error) {
	s.Level.Set(level)
	return level, nil
}
