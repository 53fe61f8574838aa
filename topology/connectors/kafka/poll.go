package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// pauseAfterError keeps a partition that fails at once from being fetched in a tight loop.
const pauseAfterError = 250 * time.Millisecond

// poll hands records to the task. It holds a rebalance off only while it matches them with their claims, and not while it waits for room.
func (c *consumer) poll() {
	for ctx := c.task.Context(); ctx.Err() == nil; {
		fetches := c.client.PollFetches(ctx)
		var runs []run
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				runs = append(runs, c.acceptTopic(ctx, topic)...)
			}
		}
		c.client.AllowRebalance()
		for _, r := range runs {
			select {
			case c.runs <- r:
				c.task.Wake()
			case <-ctx.Done():
			}
		}
		if len(runs) == 0 && fetches.Err() != nil {
			select {
			case <-time.After(pauseAfterError):
			case <-ctx.Done():
			}
		}
	}
}

func (c *consumer) acceptTopic(ctx context.Context, topic kgo.FetchTopic) (runs []run) {
	id, unknown := idText(topic.TopicID), false
	for _, fetched := range topic.Partitions {
		p := partition{topic.Topic, fetched.Partition}
		held := c.claims.get(p)
		unknown = unknown || errors.Is(fetched.Err, kerr.UnknownTopicID)
		if held != nil && idsDiffer(held.topicID, id) {
			c.stop(held, errRecreated(p.topic))
		} else if r, ok := c.accept(ctx, p, held, fetched); ok {
			runs = append(runs, r)
		}
	}
	if unknown && topic.Topic != "" {
		_ = c.access.within(ctx, func(ctx context.Context) error { // the fetch fails again, and is reported
			return c.checkTopics(ctx, map[string]string{topic.Topic: id})
		})
	}
	return runs
}

// accept is given no claim for a partition that the task does not hold, or for an error of the group.
func (c *consumer) accept(ctx context.Context, p partition, held *claim, fetched kgo.FetchPartition) (_ run, ok bool) {
	records := fetched.Records
	loss, truncated := errors.AsType[*kgo.ErrDataLoss](fetched.Err)
	switch err := fetched.Err; {
	case err == nil || ctx.Err() != nil || held != nil && held.released.Load():
	case held != nil && errors.Is(err, kerr.OffsetOutOfRange):
		return c.resume(ctx, held)
	case held != nil && truncated:
		c.rewind(ctx, held, loss.ConsumedTo, min(loss.ResetTo, held.safe.Load()))
		return run{}, false
	case p.topic == "":
		c.task.Report(fmt.Errorf("group %q: %w", c.Group, err))
	default:
		c.task.Report(fmt.Errorf("reading %v: %w", p, err))
	}
	if held == nil || held.released.Load() || len(records) == 0 {
		return run{}, false
	}
	// The client moves an offset into the log without a word if it had not yet heard of the partition.
	first, wanted := records[0].Offset, max(held.fetched, held.read.Load())
	if first < held.fetched {
		c.rewind(ctx, held, wanted, min(first, held.safe.Load()))
		return run{}, false
	}
	if oldest := min(first, fetched.LogStartOffset); wanted < oldest {
		if !c.goesOn(ctx, held, held.gap(Deleted, wanted, oldest)) {
			return run{}, false
		}
		wanted = oldest
	}
	if !c.passesHoles(ctx, held, wanted, records) {
		return run{}, false
	}
	held.noteEpoch(records)
	if held.fetched = records[len(records)-1].Offset + 1; held.fetched >= held.limit {
		c.client.PauseFetchPartitions(map[string][]int32{p.topic: {p.number}})
	}
	end := fetched.HighWatermark
	if c.Isolation == "read_committed" {
		end = fetched.LastStableOffset
	}
	held.end.Store(max(end, held.fetched))
	return run{held, records, held.fetched}, true
}

// resume goes on with a partition whose log does not have the offset that was asked for.
func (c *consumer) resume(ctx context.Context, held *claim) (_ run, ok bool) {
	listed, err := c.listEarliest(ctx, c.admin, held.partition)
	if err != nil {
		c.task.Report(err)
		c.seek(held.partition, held.fetched)
		return run{}, false
	}
	earliest, wanted := listed[held.partition], max(held.fetched, held.read.Load())
	if earliest <= held.fetched {
		c.rewind(ctx, held, wanted, earliest)
		return run{}, false
	}
	if wanted < earliest && !c.goesOn(ctx, held, held.gap(Deleted, wanted, earliest)) {
		return run{}, false
	}
	held.fetched = earliest // the claim stays, as it may have the only copy of some deleted records
	c.seek(held.partition, earliest)
	return run{claim: held, upTo: earliest}, true
}

func (c *consumer) seek(p partition, offset int64) {
	c.client.SetOffsets(byPartition[kgo.EpochOffset]{p.topic: {p.number: {Epoch: -1, Offset: offset}}})
}
