package topology

import (
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// Backoff returns the wait after the nth failure in a row, counted from 1: first, doubling up to most,
// and less by up to a quarter at random. It is the engine's own rule.
func Backoff(n int, first, most time.Duration) time.Duration {
	return driver.Jitter(driver.Backoff(n, first, most))
}
