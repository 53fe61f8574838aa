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

// watch commits and measures the lag, whether or not the task reads. It is also what shows an outage, since the client fetches on in silence.
func (c *consumer) watch() {
	ticker := time.NewTicker(c.CommitEvery)
	defer ticker.Stop()
	for ctx := c.task.Context(); ; {
		c.commitAll(ctx, false)
		if err := c.access.within(ctx, c.measure); err != nil && ctx.Err() == nil {
			c.task.Report(fmt.Errorf("kafka at %s: %w", c.access.brokers, err))
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (c *consumer) measure(ctx context.Context) error {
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
	unchecked := c.checkHeldTopics(ctx)
	ends, err := flatten(c.listEnds(ctx, c.admin, slices.Compact(topics)))
	err = cmp.Or(unchecked, err)
	var lag int64
	for _, h := range held {
		end, listed := ends[h.partition]
		lag += max(min(end, h.limit)-h.safe.Load(), 0)
		if listed {
			h.caughtUp.aimAt(end, asked)
		} else {
			end = math.MaxInt64
		}
		if h.end.Swap(end) != end {
			c.task.Wake() // it may have caught up
		}
	}
	if err == nil {
		c.task.SetLag(lag)
	}
	for _, h := range held {
		read := h.read.Load()
		if read == h.rested && read != h.probed && read < min(ends[h.partition], h.limit) {
			err = cmp.Or(err, c.bridge(ctx, h, read))
		}
		h.rested = read
	}
	return err
}

// bridge takes a partition that rests short of its end across batches which compaction has emptied, or which were aborted.
// The client skips those without a word, so it asks the broker for the next batch itself.
func (c *consumer) bridge(ctx context.Context, held *claim, from int64) error {
	upTo, err := c.emptyUpTo(ctx, held.partition, from)
	if err != nil {
		return fmt.Errorf("reading %v: %w", held.partition, err)
	}
	if upTo <= from {
		held.probed = from
		return nil
	}
	if !c.passesHole(ctx, held, from, upTo, time.Now()) {
		return nil
	}
	select {
	case c.runs <- run{claim: held, upTo: upTo}:
		c.task.Wake()
	default: // it is tried again
	}
	return nil
}

// emptyUpTo returns an offset such that the log has no record between from and there.
func (c *consumer) emptyUpTo(ctx context.Context, p partition, from int64) (int64, error) {
	topics, err := c.admin.ListTopics(ctx, p.topic)
	details, known := topics[p.topic].Partitions[p.number]
	if !known || details.Leader < 0 {
		return 0, cmp.Or[error](err, kerr.LeaderNotAvailable)
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.number, from, probeBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, TopicID: topics[p.topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	if request.SessionEpoch = -1; c.Isolation == "read_committed" {
		request.IsolationLevel = 1
	}
	response, err := request.RequestWith(ctx, c.client.Broker(int(details.Leader)))
	if err != nil || len(response.Topics) == 0 || len(response.Topics[0].Partitions) == 0 {
		return 0, cmp.Or(err, errLeftOut)
	}
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, IsolationLevel: c.isolation(), Topic: p.topic, Partition: p.number}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	switch {
	case isAny(fetched.Err, kerr.OffsetOutOfRange): // the poller sees to that
		return from, nil
	case len(fetched.Records) > 0:
		return fetched.Records[0].Offset, nil
	}
	return next, fetched.Err
}

const probeBytes = 64 << 10
