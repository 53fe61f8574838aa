package driver

import "time"

// Backoff returns the wait after the nth failure in a row, counted from 1: first, doubling up to most.
func Backoff(n int, first, most time.Duration) time.Duration {
	for ; n > 1 && first < most; n-- {
		first *= 2
	}
	return min(first, most)
}
