package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// probeBytes is the size of the fetch that checks whether a stalled partition has a record.
const probeBytes = 64 << 10

// monitor periodically commits offsets and measures the lag, whether or not the task is reading. It also reports
// outages, which the client's fetches retry silently.
func (c *consumer) monitor() {
	ticker := time.NewTicker(c.CommitEvery)
	defer ticker.Stop()
	ctx := c.task.Context()
	for {
		c.commitAll(ctx, false)
		if err := c.conn.withTimeout(ctx, c.checkProgress); err != nil && ctx.Err() == nil {
			c.task.Report(fmt.Errorf("kafka at %s: %w", c.conn.brokers, err))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// checkProgress updates the lag and the claims' end offsets, and probes the partitions that have stalled.
func (c *consumer) checkProgress(ctx context.Context) error {
	held := c.claims.all()
	if len(held) == 0 {
		c.task.SetLag(0)
		return c.client.Ping(ctx)
	}
	var topics []string
	for _, h := range held {
		topics = append(topics, h.topic)
	}
	slices.Sort(topics)
	asked := time.Now()
	topicsErr := c.checkHeldTopics(ctx)
	ends, err := offsetsByPartition(c.listEnds(ctx, c.admin, slices.Compact(topics)))
	err = cmp.Or(topicsErr, err)

	var lag int64
	for _, h := range held {
		end, listed := ends[h.partition]
		lag += max(min(end, h.limit)-h.safe.Load(), 0)
		if listed {
			h.caughtUp.setTarget(end, asked)
		} else {
			end = math.MaxInt64
		}
		if h.end.Swap(end) != end {
			c.task.Wake() // The partition may now count as caught up.
		}
	}
	if err == nil {
		c.task.SetLag(lag)
	}

	for _, h := range held {
		read := h.read.Load()
		stalled := read == h.lastRead && read < min(ends[h.partition], h.limit)
		if stalled && read != h.probed {
			err = cmp.Or(err, c.skipEmptyBatches(ctx, h, read))
		}
		h.lastRead = read
	}
	return err
}

// skipEmptyBatches advances a stalled partition past batches that compaction has emptied, or that were aborted. The
// client skips those silently, so this fetches the next batch from the broker directly.
func (c *consumer) skipEmptyBatches(ctx context.Context, held *claim, from int64) error {
	upTo, err := c.emptyUpTo(ctx, held.partition, from)
	if err != nil {
		return fmt.Errorf("reading %v: %w", held.partition, err)
	}
	if upTo <= from {
		held.probed = from
		return nil
	}
	if !c.checkHole(ctx, held, from, upTo, time.Now()) {
		return nil
	}
	select {
	case c.polled.batches <- []recordBatch{{claim: held, upTo: upTo}}:
		c.task.Wake()
	default: // The queue is full. The next check tries again.
	}
	return nil
}

// emptyUpTo returns an offset such that the log has no record in [from, offset).
func (c *consumer) emptyUpTo(ctx context.Context, p partition, from int64) (int64, error) {
	topics, err := c.admin.ListTopics(ctx, p.topic)
	details, known := topics[p.topic].Partitions[p.number]
	if !known || details.Leader < 0 {
		return 0, cmp.Or[error](err, kerr.LeaderNotAvailable)
	}

	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition = p.number
	wanted.FetchOffset = from
	wanted.PartitionMaxBytes = probeBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic:      p.topic,
		TopicID:    topics[p.topic].ID,
		Partitions: []kmsg.FetchRequestTopicPartition{wanted},
	}}
	request.SessionEpoch = -1
	if c.Isolation == "read_committed" {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(ctx, c.client.Broker(int(details.Leader)))
	if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, cmp.Or(err, errPartitionMissing)
	}

	options := kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true,
		Offset:             from,
		IsolationLevel:     c.isolation(),
		Topic:              p.topic,
		Partition:          p.number,
	}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0],
		kgo.DefaultDecompressor(), nil)
	switch {
	case isAny(fetched.Err, kerr.OffsetOutOfRange): // The poll goroutine handles this.
		return from, nil
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset, nil
	}
	return next, fetched.Err
}
