package kafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// This file is for tasks that divide the partitions among themselves. A group would not do: a task of a finite run cannot
// know that it has finished while a rebalance may yet give it more, and a checkpoint needs each partition to have one reader.

func (c *consumer) static() bool { return c.finite() || c.task.Checkpointed() }

func (c *consumer) owns(p partition) bool {
	return (int(crc32.ChecksumIEEE([]byte(p.topic))>>1)+int(p.number))%c.task.Count() == c.task.Index()
}

// takeShare claims the task's part of the partitions that the survey found.
func (c *consumer) takeShare() (byPartition[kgo.Offset], error) {
	made, err := c.newClaims(c.task.Context(), c.surveyed, c.unclaimed(c.ends))
	share := byPartition[kgo.Offset]{}
	for _, held := range made {
		end := c.ends[held.partition]
		if c.finite() {
			held.limit = end
		}
		held.end.Store(end)
		held.caughtUp.aimAt(end, c.surveyed.at)
		c.claims.put(held)
		if held.fetched < held.limit {
			share.set(held.partition, held.fetchFrom())
		}
	}
	return share, err
}

// unclaimed returns those of the listed partitions that are the task's to read, and that it does not read yet.
func (c *consumer) unclaimed(listed map[partition]int64) (partitions []partition) {
	for p := range listed {
		if c.owns(p) && c.claims.get(p) == nil {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// fixStarts commits where a first run begins, or a crash before its first checkpoint would choose the latest offsets anew.
func (c *consumer) fixStarts() error {
	if !c.task.Checkpointed() || c.restored.any || c.starts == nil {
		return nil
	}
	starts := map[*claim]Offset{}
	for _, held := range c.claims.all() {
		if held.committed < 0 {
			starts[held] = held.offsetAt(held.fetched)
		}
	}
	if len(starts) == 0 {
		return nil
	}
	if err := c.access.within(c.task.Context(), func(ctx context.Context) error { return c.commitFromOutside(ctx, starts) }); err != nil {
		return c.access.openError(fmt.Errorf("committing the offsets of group %q: %w", c.Group, err))
	}
	return nil
}

// lookForMore takes the task's share of the partitions and topics that appear, from their beginnings.
func (c *consumer) lookForMore() {
	ticker := time.NewTicker(c.RefreshEvery)
	defer ticker.Stop()
	for ctx := c.task.Context(); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if err := c.access.within(ctx, c.takeNew); err != nil && ctx.Err() == nil {
			c.task.Report(fmt.Errorf("looking for new partitions at %s: %w", c.access.brokers, err))
		}
	}
}

func (c *consumer) takeNew(ctx context.Context) error {
	topics, err := c.findTopics(ctx, c.admin)
	if err != nil || len(topics) == 0 {
		return err
	}
	earliest, unlisted := flatten(c.admin.ListStartOffsets(ctx, slices.Collect(maps.Keys(topics))...))
	partitions := c.unclaimed(earliest)
	if len(partitions) == 0 {
		return unlisted
	}
	v, err := c.newView(ctx, c.admin, topics)
	if err != nil {
		return err
	}
	v.lowest = earliest
	made, err := c.newClaims(ctx, v, partitions)
	if stopsTopology(err) {
		c.crash(err)
		return nil
	} else if err != nil {
		return err
	}
	added := byPartition[kgo.Offset]{}
	for _, held := range made {
		added.set(held.partition, held.fetchFrom())
		c.claims.put(held)
	}
	c.client.AddConsumePartitions(added)
	return unlisted
}
