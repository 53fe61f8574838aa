package retry

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// A wait that was in vain is earned back, for its kind of error, in earnFactor times as long.
	earnFactor = 19
	// leastWait is the shortest that is worth a timer.
	leastWait = time.Millisecond
	// mostKinds bounds the kinds of error that may each have their own waits.
	mostKinds = 4
	// failingRun is how many tuples in a row must be given up before the service is suspected in place of them.
	failingRun = 2
	// runMemory is how long the waits of such a run count toward their limit.
	runMemory = 10 * time.Minute
)

// Verdict is what becomes of a tuple that failed.
type Verdict uint8

// The verdicts.
const (
	TryAgain Verdict = iota
	GiveUp
	// Stop says that an outage has lasted for config.MaxOutage.
	Stop
	// Done says that there is nothing more to judge.
	Done
)

// Policy paces the retries of one task. It is safe from any goroutine.
//
// A task keeps its order, so every tuple behind a failed one waits with it. Backoff lets a short fault pass, but it
// is wasted on a record that is simply bad. So once waiting has not helped with an error, the next tuples with that
// error wait only as long as has been earned since. That keeps such waits to a twentieth of the task's time.
type Policy struct {
	Settings *config.Config

	// givenUpInARow counts the tuples that used their tries since the last success.
	givenUpInARow atomic.Int64

	mu sync.Mutex
	// earnedAt says, for each kind of error that tuples lately waited for in vain, when that is earned back.
	earnedAt map[string]time.Time
	// runWaited is the time that runs of failing tuples have waited in vain, the last of them at runWaitedAt.
	runWaited   time.Duration
	runWaitedAt time.Time
}

// Succeeded notes that a tuple did not fail.
func (p *Policy) Succeeded() {
	if p.givenUpInARow.Load() != 0 {
		p.givenUpInARow.Store(0)
	}
}

// Judge notes one failure of a tuple. The wait is that before the next try.
func (p *Policy) Judge(a *Attempts, err error) (wait time.Duration, v Verdict) {
	if exhausted, ok := errors.AsType[*driver.ExhaustedError](err); ok {
		a.Tries += exhausted.Tries
		return 0, GiveUp
	}
	if driver.IsPermanent(err) {
		a.Tries++
		return 0, GiveUp
	}
	if outage, ok := errors.AsType[*driver.OutageError](err); ok {
		wait, ok := a.outage.Next(p.Settings, outage.RetryAfter)
		if !ok {
			return 0, Stop
		}
		return wait, TryAgain
	}
	a.outage = driver.OutageBackoff{} // the service has answered
	a.Tries++
	switch {
	case a.Tries >= p.Settings.MaxTries:
		p.noteGivenUp(a, err)
		return 0, GiveUp
	case a.Tries == 1:
		return 0, TryAgain
	case a.Tries == 2:
		a.share = p.shareOfWaits(err)
	}
	wait = time.Duration(a.share * float64(p.waitAfter(a.Tries)))
	if a.share < 1 && wait < leastWait {
		wait = 0
	}
	a.waited += wait
	return wait, TryAgain
}

// waitAfter makes the first wait short unless it is the only one, since two failures in a row are often chance.
func (p *Policy) waitAfter(tries int) time.Duration {
	if tries == 2 && p.Settings.MaxTries > 3 {
		return driver.RetryWait(1, p.Settings) / 10
	}
	return driver.RetryWait(tries-1, p.Settings)
}

// shareOfWaits returns how much of its usual waits a tuple with this error may have, from 0 to 1.
func (p *Policy) shareOfWaits(err error) float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if now.Sub(p.runWaitedAt) > runMemory {
		p.runWaited = 0
	}
	// If everything fails, hurrying would make dead letters of the whole input in a moment.
	if p.givenUpInARow.Load() >= failingRun && p.runWaited < p.Settings.MessageTimeout {
		return 1
	}
	maps.DeleteFunc(p.earnedAt, func(_ string, at time.Time) bool { return !at.After(now) })
	at, owes := p.earnedAt[p.kindOf(err)]
	if !owes {
		return 1
	}
	return max(1-float64(at.Sub(now))/earnFactor/p.allWaits(), 0)
}

// allWaits is about the sum of one tuple's waits, in nanoseconds.
func (p *Policy) allWaits() (sum float64) {
	const doublings = 64
	s := p.Settings
	for tries := 2; tries < min(s.MaxTries, doublings); tries++ {
		sum += float64(p.waitAfter(tries))
	}
	return sum + float64(max(s.MaxTries-doublings, 0))*float64(s.MaxRetryBackoff)
}

func (p *Policy) noteGivenUp(a *Attempts, err error) {
	inRun := p.givenUpInARow.Add(1) > failingRun
	if a.waited == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if inRun && a.share == 1 {
		p.runWaited, p.runWaitedAt = p.runWaited+a.waited, now
	}
	if p.earnedAt == nil {
		p.earnedAt = map[string]time.Time{}
	}
	kind := p.kindOf(err)
	owed := max(p.earnedAt[kind].Sub(now), 0) + earnFactor*a.waited
	p.earnedAt[kind] = now.Add(time.Duration(min(float64(owed), earnFactor*max(p.allWaits(), float64(a.waited)))))
}

// kindOf is the type and first words of an error's root cause, which mostly leaves out what differs between tuples.
// Beyond mostKinds, all are of one kind.
func (p *Policy) kindOf(err error) string {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		err = inner
	}
	words := strings.FieldsFunc(fmt.Sprintf("%.64s", err), func(r rune) bool { return !unicode.IsLetter(r) })
	kind := fmt.Sprintf("%T %s", err, words[:min(len(words), 2)])
	if _, known := p.earnedAt[kind]; !known && len(p.earnedAt) >= mostKinds {
		return ""
	}
	return kind
}

// InOutage reports whether the tuple's last failure was an outage.
func (a *Attempts) InOutage() bool { return a.outage.Failing() }

// EndOutage notes that the service has done some of its work, and so is only busy.
func (a *Attempts) EndOutage() { a.outage = driver.OutageBackoff{} }
