package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// This file decides which partitions a task reads.

// survey checks the setup before the group is joined, and notes the topics' ids and where partitions start and end.
func (c *consumer) survey(admin *kadm.Client) error {
	err := c.access.within(c.task.Context(), func(ctx context.Context) error {
		topics, err := c.findTopics(ctx, admin)
		if err != nil {
			return err
		}
		if c.surveyed, err = c.newView(ctx, admin, topics); err != nil || len(topics) == 0 {
			return err
		}
		if err = c.noteOffsets(ctx, admin, slices.Collect(maps.Keys(topics))); isAny(err, kerr.UnknownTopicOrPartition) {
			return errors.New(err.Error()) // no mistake: the topic was just listed, and a broker has yet to hear of it
		}
		return err
	})
	if err != nil {
		return c.access.openError(err)
	}
	if c.store != nil || c.restored.any { // these have the topics' ids themselves
		return nil
	}
	return c.memory.passRecreated(c.surveyed.topics, func(g Gap) error {
		_, err := c.passGap(c.task.Context(), admin, g, nil)
		return err
	})
}

func (c *consumer) findTopics(ctx context.Context, admin *kadm.Client) (map[string]topicInfo, error) {
	return c.describeTopics(ctx, admin, c.Topics)
}

// describeTopics takes no names for all topics that match the pattern.
func (c *consumer) describeTopics(
	ctx context.Context, admin *kadm.Client, names []string,
) (map[string]topicInfo, error) {
	details, err := admin.ListTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	topics := map[string]topicInfo{}
	for _, topic := range details.Sorted() {
		if c.pattern != nil && !c.pattern.MatchString(topic.Topic) {
			continue
		}
		if topic.Err != nil {
			return nil, fmt.Errorf("topic %q: %w", topic.Topic, topic.Err)
		}
		topics[topic.Topic] = topicInfo{idText(topic.ID), int32(len(topic.Partitions))}
	}
	return topics, nil
}

func (c *consumer) noteOffsets(ctx context.Context, admin *kadm.Client, topics []string) (err error) {
	if c.static() || c.Start != "earliest" {
		if c.ends, err = flatten(c.listEnds(ctx, admin, topics)); err != nil {
			return err
		}
	}
	if c.static() {
		if c.surveyed.lowest, err = flatten(admin.ListStartOffsets(ctx, topics...)); err != nil {
			return err
		}
		if c.surveyed.highest, err = flatten(admin.ListEndOffsets(ctx, topics...)); err != nil {
			return err
		}
	}
	switch c.Start {
	case "earliest", "committed":
	case "latest":
		c.starts = c.ends
	default:
		c.starts, err = flatten(admin.ListOffsetsAfterMilli(ctx, max(c.startTime.UnixMilli(), 0), topics...))
		for p, start := range c.starts {
			c.starts[p] = min(start, c.ends[p]) // not past an open transaction
		}
	}
	return err
}

func flatten(listed kadm.ListedOffsets, err error) (map[partition]int64, error) {
	found := map[partition]int64{}
	listed.Each(func(o kadm.ListedOffset) {
		if o.Err == nil {
			found[partition{o.Topic, o.Partition}] = o.Offset
		} else if err == nil {
			err = fmt.Errorf("topic %q: %w", o.Topic, o.Err)
		}
	})
	return found, err
}

func (c *consumer) membership() []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumerGroup(c.Group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		// Java's consumers offer range, and since Kafka 3.0 cooperative-sticky too.
		kgo.Balancers(kgo.CooperativeStickyBalancer(), kgo.RangeBalancer(), kgo.RoundRobinBalancer()),
		kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(min(c.SessionTimeout/20, time.Second)),
		kgo.AdjustFetchOffsetsFn(c.assigned), kgo.OnPartitionsRevoked(c.revoked), kgo.OnPartitionsLost(c.lost),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, given map[string][]int32) { c.joined.Store(len(given) == 0) }),
	}
	if c.pattern != nil {
		return append(options, kgo.ConsumeRegex(), kgo.ConsumeTopics(c.pattern.String()))
	}
	return append(options, kgo.ConsumeTopics(c.Topics...))
}

// assigned claims the partitions that the group has given the task. After an error the client joins the group again.
func (c *consumer) assigned(ctx context.Context, given map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-c.opened
	var partitions []partition
	for topic, numbers := range given {
		for number := range numbers {
			partitions = append(partitions, partition{topic, number})
		}
	}
	made, err := c.claimsInGroup(ctx, partitions)
	if stopsTopology(err) {
		c.crash(err)
		return nil, nil
	} else if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	for _, held := range made {
		given[held.topic][held.number] = held.fetchFrom()
		c.claims.put(held)
	}
	c.joined.Store(true)
	c.commitAll(ctx, false) // or a crash would choose the latest offset anew, and skip what came meanwhile
	return given, nil
}

// claimsInGroup asks the brokers again, since other members may have moved on since the survey.
func (c *consumer) claimsInGroup(ctx context.Context, partitions []partition) ([]*claim, error) {
	if len(partitions) == 0 {
		return nil, nil
	}
	var v *view
	err := c.access.within(ctx, func(ctx context.Context) error {
		topics, err := c.describeTopics(ctx, c.admin, topicsOf(partitions))
		if err == nil {
			v, err = c.newView(ctx, c.admin, topics)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.newClaims(ctx, v, partitions)
}

func topicsOf(partitions []partition) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, p.topic)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func (c *consumer) revoked(ctx context.Context, _ *kgo.Client, partitions map[string][]int32) {
	<-c.opened
	c.committing.Lock()
	defer c.committing.Unlock()
	c.commit(ctx, c.claims.release(partitions), true)
}

// lost commits nothing, since another member may have gone further by now.
func (c *consumer) lost(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.claims.release(partitions)
}
