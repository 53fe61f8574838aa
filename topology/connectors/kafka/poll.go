package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/support/wait"
)

// pauseAfterError keeps a partition that fails at once from being fetched in a tight loop.
const pauseAfterError = 250 * time.Millisecond

// pollQueue passes the batches of one poll at a time from the poll goroutine to the task. The client fetches ahead by
// itself, so a longer queue would only take memory.
type pollQueue struct {
	batches chan []recordBatch
	taken   wait.Notifier
}

func newPollQueue() pollQueue {
	return pollQueue{batches: make(chan []recordBatch, 1), taken: wait.NewNotifier()}
}

// put wakes the task, and waits until it has taken the batches or has ended.
func (q pollQueue) put(task *topology.Task, batches []recordBatch) {
	ctx := task.Context()
	select {
	case q.batches <- batches:
		task.Wake()
	case <-ctx.Done():
	}
	for len(q.batches) > 0 && ctx.Err() == nil {
		select {
		case <-q.taken:
		case <-ctx.Done():
		}
	}
}

// take returns nil if there are no batches.
func (q pollQueue) take() []recordBatch {
	if len(q.batches) == 0 {
		return nil
	}
	batches := <-q.batches
	q.taken.Notify()
	return batches
}

// poll fetches records and queues them for the task. It blocks rebalances only while it matches records to claims,
// and not while it waits for the task.
func (c *consumer) poll() {
	ctx := c.task.Context()
	for ctx.Err() == nil {
		fetches := c.client.PollFetches(ctx)
		var batches []recordBatch
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				batches = append(batches, c.acceptTopic(ctx, topic)...)
			}
		}
		c.client.AllowRebalance()

		if len(batches) > 0 {
			c.polled.put(c.task, batches)
		} else if fetches.Err() != nil {
			wait.Sleep(ctx, pauseAfterError)
		}
	}
}

// acceptTopic turns one topic of a fetch response into batches, and restarts the task if the topic was recreated.
func (c *consumer) acceptTopic(ctx context.Context, topic kgo.FetchTopic) (batches []recordBatch) {
	id := formatTopicID(topic.TopicID)
	unknown := false
	for _, fetched := range topic.Partitions {
		p := partition{topic.Topic, fetched.Partition}
		held := c.claims.get(p)
		unknown = unknown || errors.Is(fetched.Err, kerr.UnknownTopicID)
		if held != nil && idsDiffer(held.topicID, id) {
			c.stop(held, errRecreated(p.topic))
			continue
		}
		batch, ok := c.accept(ctx, p, held, fetched)
		if ok {
			batches = append(batches, batch)
		}
	}
	if unknown && topic.Topic != "" {
		// The error can be ignored: the next fetch fails again, and that is reported.
		_ = c.conn.withTimeout(ctx, func(ctx context.Context) error {
			return c.checkTopics(ctx, map[string]string{topic.Topic: id})
		})
	}
	return batches
}

// accept checks one partition of a fetch response for errors and gaps, and returns its batch if there is one. The
// claim is nil if the task does not hold the partition, or if the response carries an error of the group.
func (c *consumer) accept(
	ctx context.Context, p partition, held *claim, fetched kgo.FetchPartition,
) (_ recordBatch, ok bool) {
	records := fetched.Records
	loss, truncated := errors.AsType[*kgo.ErrDataLoss](fetched.Err)
	switch err := fetched.Err; {
	case err == nil || ctx.Err() != nil || held != nil && held.released.Load():
	case held != nil && errors.Is(err, kerr.OffsetOutOfRange):
		return c.handleOutOfRange(ctx, held)
	case held != nil && truncated:
		c.rewind(ctx, held, loss.ConsumedTo, min(loss.ResetTo, held.safe.Load()))
		return recordBatch{}, false
	case p.topic == "":
		c.task.Report(fmt.Errorf("group %q: %w", c.Group, err))
	default:
		c.task.Report(fmt.Errorf("reading %v: %w", p, err))
	}
	if held == nil || held.released.Load() || len(records) == 0 {
		return recordBatch{}, false
	}

	// If the client had no metadata for the partition yet, it silently moves an out-of-range offset into the log.
	// So compare the first record with the offset that was requested.
	first, wanted := records[0].Offset, max(held.fetched, held.read.Load())
	if first < held.fetched {
		c.rewind(ctx, held, wanted, min(first, held.safe.Load()))
		return recordBatch{}, false
	}
	if oldest := min(first, fetched.LogStartOffset); wanted < oldest {
		if !c.continueAfterGap(ctx, held, held.gap(Deleted, wanted, oldest)) {
			return recordBatch{}, false
		}
		wanted = oldest
	}
	if !c.checkHoles(ctx, held, wanted, records) {
		return recordBatch{}, false
	}

	held.updateEpoch(records)
	held.fetched = records[len(records)-1].Offset + 1
	if held.fetched >= held.limit {
		c.client.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
	}
	end := fetched.HighWatermark
	if c.Isolation == "read_committed" {
		end = fetched.LastStableOffset
	}
	held.end.Store(max(end, held.fetched))
	return recordBatch{claim: held, records: records, upTo: held.fetched}, true
}

// handleOutOfRange handles OFFSET_OUT_OF_RANGE, which means that the log was truncated or its oldest records deleted.
func (c *consumer) handleOutOfRange(ctx context.Context, held *claim) (_ recordBatch, ok bool) {
	listed, err := c.listEarliest(ctx, c.admin, held.partition)
	if err != nil {
		c.task.Report(err)
		c.seek(held.partition, held.fetched)
		return recordBatch{}, false
	}
	earliest, wanted := listed[held.partition], max(held.fetched, held.read.Load())
	if earliest <= held.fetched {
		c.rewind(ctx, held, wanted, earliest)
		return recordBatch{}, false
	}
	if wanted < earliest && !c.continueAfterGap(ctx, held, held.gap(Deleted, wanted, earliest)) {
		return recordBatch{}, false
	}
	// Keep the claim: its unacked records may be the only copies of records that Kafka has deleted.
	held.fetched = earliest
	c.seek(held.partition, earliest)
	return recordBatch{claim: held, upTo: earliest}, true
}

func (c *consumer) seek(p partition, offset int64) {
	c.client.SetOffsets(byPartition[kgo.EpochOffset]{p.topic: {p.number: {Epoch: -1, Offset: offset}}})
}
