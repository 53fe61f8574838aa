package main

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

const slowCall = 10 * time.Millisecond

type troubleKind string

const (
	// These strike calls at random, so another try succeeds.
	randomError troubleKind = "random error"
	randomPanic troubleKind = "random panic"
	// These strike the same records every time.
	plainError     troubleKind = "plain error"
	permanentError troubleKind = "permanent error"
	// These last for a time.
	outage    troubleKind = "outage"
	slowSpell troubleKind = "slow spell"
)

// trouble is what goes wrong in a run.
type trouble struct {
	Kind troubleKind
	// OneIn is how rare the calls or the records are that fail.
	OneIn int
	// An outage or a slow spell strikes the records from the id From on, and Lasts from the first call for one of them.
	From  int
	Lasts time.Duration
}

func (t trouble) hasBadRecords() bool { return t.Kind == plainError || t.Kind == permanentError }

var (
	errPassing = errors.New("the service has failed this once")
	errInvalid = errors.New("the record is invalid")
	errDown    = errors.New("the service is down")
)

// service is what the bolt calls. It outlives the bolt's instances, so a rollback does not repeat its random choices.
type service struct {
	mu      sync.Mutex
	trouble trouble
	dice    *rand.Rand
	ends    time.Time
	// calls counts them all, and troubled those that failed or were slow.
	calls, troubled int
}

func newService(t trouble) *service { return &service{trouble: t, dice: rand.New(rand.NewPCG(1, 2))} }

// Execute is the job's bolt.
func (s *service) Execute(in tuple.Tuple, out *topology.Emitter[tuple.Tuple]) error {
	id, _ := in.Get("id").(int64)
	isBad := in.Get("bad") == true || in.Get("key") == badKey
	switch s.call(int(id), isBad) {
	case randomError:
		return errPassing
	case randomPanic:
		panic(errPassing)
	case plainError:
		return errInvalid
	case permanentError:
		return topology.Permanent(errInvalid)
	case outage:
		return topology.Outage(errDown)
	case slowSpell:
		time.Sleep(slowCall)
	}
	out.Emit(in)
	return nil
}

// ServeHTTP is the server of the http bolt.
func (s *service) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if s.call(0, false) != "" {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// call counts a call, and returns the trouble that strikes it, if any.
func (s *service) call(id int, isBad bool) troubleKind {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	if !s.strikes(id, isBad) {
		return ""
	}
	s.troubled++
	return s.trouble.Kind
}

func (s *service) strikes(id int, isBad bool) bool {
	switch t := s.trouble; t.Kind {
	case randomError, randomPanic:
		return s.dice.IntN(t.OneIn) == 0
	case plainError, permanentError:
		return isBad
	case outage, slowSpell:
		if id < t.From {
			return false
		}
		if s.ends.IsZero() {
			s.ends = time.Now().Add(t.Lasts)
		}
		return time.Now().Before(s.ends)
	}
	return false
}

// mend ends the trouble.
func (s *service) mend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trouble = trouble{}
}

func (s *service) counts() (calls, troubled int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls, s.troubled
}
