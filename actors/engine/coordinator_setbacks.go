package engine

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// After a rollback for congestion, queues stay short for firstShortPeriod, and twice as long each time that it recurs.
const firstShortPeriod, mostShortPeriod = 10 * time.Second, 10 * time.Minute

// setbacks paces the rollbacks, and bounds them.
type setbacks struct {
	// inARow counts those since the last checkpoint, the first of them at since.
	inARow  int
	since   time.Time
	backoff time.Duration
	// congestions counts the rollbacks for congestion, the last of them at congestedAt.
	congestions int
	congestedAt time.Time
	shortQueues time.Duration
}

// noteSetback follows each generation that failed, and returns an error if there should be no other.
func (c *coordinator) noteSetback() error {
	first, settings, checkpoint := c.worker.tasks[0], c.worker.plan.Config, c.writer.Last().Number
	first.metric("gale_rollbacks", driver.CounterMetric).Value.Add(1)
	f := c.failure
	c.backoff, c.shortQueues = 0, 0
	if f == nil {
		c.worker.log.Warn("a worker was lost, so the topology rolls back", "checkpoint", checkpoint)
		return nil
	}
	component := c.componentOf(f.Task)
	if c.inARow++; c.inARow == 1 {
		c.since = time.Now()
	} else if time.Since(c.since) >= settings.MaxOutage {
		return fmt.Errorf("the topology has rolled back %d times in %v without reaching a checkpoint; the last failure: %s", c.inARow, settings.MaxOutage, f.Error)
	}
	first.Warn("the topology rolls back", "checkpoint", checkpoint, "because", string(f.Error))
	switch own := &component.Config; {
	case f.Congested:
		c.noteCongestion(settings.CheckpointEvery)
	case f.Permanent:
		c.backoff = driver.Backoff(c.inARow/own.MaxTries, firstTupleBackoff, own.MaxRestartBackoff)
	default:
		c.backoff = driver.RetryWait(c.inARow, own)
	}
	return nil
}

func (s *setbacks) noteCongestion(checkpointEvery time.Duration) {
	if time.Since(s.congestedAt) > 2*mostShortPeriod {
		s.congestions = 0
	}
	s.congestions++
	s.congestedAt = time.Now()
	// The input since the last checkpoint comes again first, and short queues make that slower.
	s.shortQueues = max(driver.Backoff(s.congestions, firstShortPeriod, mostShortPeriod), 4*checkpointEvery)
}
