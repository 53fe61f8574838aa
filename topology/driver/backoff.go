package driver

import (
	"math/rand/v2"
	"time"

	"github.com/gale-stream/gale/topology/config"
)

// Backoff returns the wait after the nth failure in a row, counted from 1: first, doubling up to most.
func Backoff(n int, first, most time.Duration) time.Duration {
	for ; n > 1 && first < most; n-- {
		first *= 2
	}
	return min(first, most)
}

// Jitter shortens a wait by up to a quarter at random, so that tasks which failed together do not retry together.
func Jitter(wait time.Duration) time.Duration { return wait - rand.N(wait/4+1) }

// RetryWait returns the wait after the nth failure in a row under a component's settings, with jitter.
func RetryWait(n int, settings *config.Config) time.Duration {
	return Jitter(Backoff(n, settings.RetryBackoff, settings.MaxRetryBackoff))
}

// OutageBackoff paces the tries of one operation through an outage, and bounds them. The zero value
// has seen no failure.
type OutageBackoff struct {
	failures int
	since    time.Time
}

// Next notes a failure and returns the wait before the next try, or false once the outage has lasted config.MaxOutage.
// The wait is at least retryAfter, unless that would pass the limit.
func (b *OutageBackoff) Next(settings *config.Config, retryAfter time.Duration) (wait time.Duration, ok bool) {
	b.failures++
	if b.failures == 1 {
		b.since = time.Now()
	}
	left := settings.MaxOutage - time.Since(b.since)
	return min(max(RetryWait(b.failures, settings), retryAfter), left), left > 0
}

// Failing reports whether there has been a failure.
func (b *OutageBackoff) Failing() bool { return b.failures > 0 }
