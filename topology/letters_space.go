package topology

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// letterSpacePoll is how often a store that is filling up is measured, so that its warning ends after a discard.
const letterSpacePoll = 5 * time.Second

// letterSpace measures how much of config.MaxDeadLetterBytes the letters of a task's component take.
// It is safe from any goroutine.
type letterSpace struct {
	host driver.Host

	mu sync.Mutex
	// instance is the context of the task's present instance, and polling that of the one for which poll runs.
	instance, polling context.Context
	// loggedTenths is how full the store was at the last warning.
	loggedTenths int64
}

func (s *letterSpace) begin(instance context.Context) {
	s.mu.Lock()
	s.instance = instance
	s.mu.Unlock()
	s.note(s.host.Counters().LetterBytes.Load())
}

// afterWrite makes no request to an archive, which has just counted its bytes.
func (s *letterSpace) afterWrite() {
	name := s.host.Component().Name
	if archive := s.host.Plan().DeadLetters; archive != nil {
		s.note(archive.KnownSize(name))
	} else if files, ok := letterFiles(s.host); ok {
		s.note(files.Size(name))
	}
}

// measure keeps the last figure if the archive is out of reach.
func (s *letterSpace) measure(ctx context.Context) {
	if archive := s.host.Plan().DeadLetters; archive != nil {
		ctx, cancel := context.WithTimeout(ctx, archiveWait)
		defer cancel()
		if archive.Measure(ctx, s.host.Component().Name) != nil {
			return
		}
	}
	s.afterWrite()
}

func (s *letterSpace) note(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.host.Counters().LetterBytes.Store(bytes)
	limit := int64(s.host.Component().Config.MaxDeadLetterBytes)
	if !driver.LettersNeedSpace(bytes, limit) {
		s.loggedTenths = 0
		return
	}
	if tenths := 10 * bytes / limit; tenths > s.loggedTenths {
		s.loggedTenths = tenths
		s.host.Logger().Warn("the dead-letter store is filling up; replay or discard its letters, "+
			"or raise topology.dead.letters.max.bytes",
			"full", fmt.Sprintf("%d%%", 100*bytes/limit), "place", letterPlace(s.host))
	}
	if s.polling != s.instance {
		s.polling = s.instance
		go s.poll(s.instance)
	}
}

func (s *letterSpace) poll(instance context.Context) {
	limit := int64(s.host.Component().Config.MaxDeadLetterBytes)
	for tick := time.Tick(letterSpacePoll); ; {
		select {
		case <-instance.Done():
			return
		case <-tick:
		}
		if driver.LettersNeedSpace(s.host.Counters().LetterBytes.Load(), limit) {
			s.measure(instance)
		}
	}
}
