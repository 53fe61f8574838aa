package kafka

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Compaction keeps a tombstone for delete.retention.ms. Offsets that it has removed are therefore no loss to a reader
// that was at the partition's end within that time. Any other cannot tell whether a tombstone was among them.

const (
	// defaultTombstoneMillis is Kafka's default of delete.retention.ms.
	defaultTombstoneMillis = 24 * 60 * 60 * 1000
	notCompacted           = -1
	// askConfigEvery is how long a topic's settings are taken to stay as they were.
	askConfigEvery = time.Minute
)

// caughtUp follows the last time at which a partition had no record that is still unacked now.
type caughtUp struct {
	mu sync.Mutex
	at time.Time
	// end is where the partition ended at endSeen, which is zero unless the reader has yet to get there.
	end     int64
	endSeen time.Time
}

// aimAt keeps an earlier end that is not reached yet, or a reader that is always a little behind would reach none.
func (c *caughtUp) aimAt(end int64, seen time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.endSeen.IsZero() {
		c.end, c.endSeen = end, seen
	}
}

func (c *caughtUp) time(safe int64) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.endSeen.IsZero() && safe >= c.end {
		c.at, c.endSeen = c.endSeen, time.Time{}
	}
	return c.at
}

func (c *caughtUp) reset(to time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at, c.endSeen = to, time.Time{}
}

// passesHoles checks the first offsets that are missing before or among some records.
func (c *consumer) passesHoles(ctx context.Context, held *claim, from int64, records []*kgo.Record) bool {
	if held.store == nil {
		return true
	}
	for _, r := range records {
		if r.Offset > from {
			return c.passesHole(ctx, held, from, r.Offset, r.Timestamp)
		}
		from = r.Offset + 1
	}
	return true
}

// passesHole takes the time of the record after the hole, for a reader that has no time of its own to go by.
func (c *consumer) passesHole(ctx context.Context, held *claim, from, to int64, written time.Time) bool {
	if held.store == nil {
		return true
	}
	kept, err := c.tombstoneMillis(ctx, held.topic)
	if err != nil {
		c.stop(held, fmt.Errorf("asking how topic %q is compacted: %w", held.topic, err))
		return false
	}
	now := time.Now()
	behind := now.Sub(cmp.Or(held.caughtUp.time(held.safe.Load()), written))
	if kept == notCompacted || behind.Milliseconds() <= kept {
		return true
	}
	if !c.goesOn(ctx, held, held.gap(Compacted, from, to)) {
		return false
	}
	held.caughtUp.reset(now) // this gap stands for all that was written until now
	return true
}

// compactions has what the brokers last said of each topic's compaction.
type compactions struct {
	mu              sync.Mutex
	since           time.Time
	tombstoneMillis map[string]int64
}

// tombstoneMillis returns a topic's delete.retention.ms, or notCompacted.
func (c *consumer) tombstoneMillis(ctx context.Context, topic string) (int64, error) {
	known := &c.compactions
	known.mu.Lock()
	defer known.mu.Unlock()
	if time.Since(known.since) > askConfigEvery {
		known.since, known.tombstoneMillis = time.Now(), map[string]int64{}
	}
	if millis, ok := known.tombstoneMillis[topic]; ok {
		return millis, nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.access.timeout)
	defer cancel()
	described, err := c.admin.DescribeTopicConfigs(ctx, topic)
	settings := map[string]string{}
	for _, resource := range described {
		err = cmp.Or(err, resource.Err)
		for _, setting := range resource.Configs {
			settings[setting.Key] = setting.MaybeValue()
		}
	}
	millis, unreadable := strconv.ParseInt(settings["delete.retention.ms"], 10, 64)
	switch {
	case isAny(err, kerr.TopicAuthorizationFailed):
		c.task.Warn("without the right to DescribeConfigs, a topic with missing offsets is taken to be compacted, "+
			"and to keep tombstones for a day", "topic", topic)
		millis = defaultTombstoneMillis
	case err != nil:
		return 0, err
	case !strings.Contains(settings["cleanup.policy"], "compact"):
		millis = notCompacted
	case unreadable != nil:
		millis = defaultTombstoneMillis
	}
	known.tombstoneMillis[topic] = millis
	return millis, nil
}
