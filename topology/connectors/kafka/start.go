package kafka

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

// This file decides at which offset a partition starts.

// metadataView holds the metadata of some topics, and the group's committed offsets, as fetched at one time.
type metadataView struct {
	admin     *kadm.Client
	at        time.Time
	topics    map[string]topicInfo
	committed kadm.OffsetResponses
	// firstPartitions has how many partitions each topic had when the group first read it.
	firstPartitions map[string]int32
	// highest has the log end offsets. It is set only under static assignment.
	highest map[partition]int64

	mu sync.Mutex
	// lowest has the log start offsets. It is filled on demand.
	lowest map[partition]int64
}

func (c *consumer) newView(
	ctx context.Context, admin *kadm.Client, topics map[string]topicInfo,
) (*metadataView, error) {
	committed, err := admin.FetchOffsets(ctx, c.Group)
	err = cmp.Or(err, committed.Error())
	if err != nil && !isAny(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %q: %w", c.Group, err)
	}
	v := &metadataView{
		admin:           admin,
		at:              time.Now(),
		topics:          topics,
		committed:       committed,
		firstPartitions: map[string]int32{},
	}
	for name, topic := range topics {
		for _, o := range committed[name] {
			if info, ok := parseMetadata(o.Metadata); idsDiffer(info.id, topic.id) {
				topic.partitions = 0
			} else if ok {
				topic.partitions = min(topic.partitions, info.partitions)
			}
		}
		v.firstPartitions[name] = c.memory.firstPartitions(name, topic)
	}
	return v, nil
}

func (v *metadataView) committedOffset(p partition) Offset {
	o, ok := v.committed.Lookup(p.topic, p.number)
	if !ok || o.At < 0 {
		return Offset{Next: -1, LeaderEpoch: -1}
	}
	info, _ := parseMetadata(o.Metadata)
	return Offset{TopicID: info.id, Next: o.At, LeaderEpoch: o.LeaderEpoch}
}

func (c *consumer) earliest(ctx context.Context, v *metadataView, p partition) (_ int64, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, listed := v.lowest[p]; !listed {
		v.lowest, err = c.listEarliest(ctx, v.admin, p)
	}
	return v.lowest[p], err
}

// listEarliest returns the log start offsets of p's topic. It fails only if p's own offset is missing.
func (c *consumer) listEarliest(ctx context.Context, admin *kadm.Client, p partition) (map[partition]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.conn.timeout)
	defer cancel()
	earliest, err := offsetsByPartition(admin.ListStartOffsets(ctx, p.topic))
	if _, listed := earliest[p]; !listed {
		return nil, fmt.Errorf("finding where %v begins: %w", p, cmp.Or[error](err, kerr.UnknownTopicOrPartition))
	}
	return earliest, nil
}

// newClaims creates a claim for each partition. The caller adds them to c.claims.
func (c *consumer) newClaims(ctx context.Context, v *metadataView, partitions []partition) ([]*claim, error) {
	slices.SortFunc(partitions, partition.compare)
	created := make([]*claim, len(partitions))
	failures := make([]error, len(partitions))
	var loads errgroup.Group
	loads.SetLimit(maxConcurrentStoreCalls)
	for i, p := range partitions {
		loads.Go(func() error {
			created[i], failures[i] = c.claimFor(ctx, v, p)
			return failures[i]
		})
	}
	if loads.Wait() != nil {
		// Return the error of the lowest partition, so that the message does not depend on timing.
		return nil, cmp.Or(failures...)
	}
	return created, nil
}

// claimFor creates a partition's claim. It handles the gaps that a fetch would not reveal; poll handles the others.
func (c *consumer) claimFor(ctx context.Context, v *metadataView, p partition) (*claim, error) {
	id := v.topics[p.topic].id
	committed := v.committedOffset(p)
	start, store, err := c.loadStart(ctx, v, p)
	if err != nil {
		return nil, err
	}

	gap := Gap{Topic: p.topic, TopicID: id, Partition: p.number, From: start.Next}
	if idsDiffer(start.TopicID, id) {
		gap.Kind = Recreated
	} else if highest, known := v.highest[p]; known && start.Next > highest {
		// With until: end, this partition would never be fetched, so no fetch would reveal the truncation.
		gap.Kind = Truncated
		if gap.To, err = c.earliest(ctx, v, p); err != nil {
			return nil, err
		}
	}
	if gap.Kind != 0 {
		if store, err = c.handleGap(ctx, v.admin, gap, store); err != nil {
			return nil, err
		}
		start = Offset{Next: gap.To, LeaderEpoch: -1, CaughtUp: v.at}
	}

	start.TopicID = id
	held := newClaim(p, start, math.MaxInt64)
	held.store = store
	held.firstPartitions = v.firstPartitions[p.topic]
	// An offset that was committed without the current topic id is treated as uncommitted, and so is committed again.
	if committed.TopicID == id {
		held.committed = committed.Next
	}
	return held, nil
}

// loadStart returns a partition's start offset, from the OffsetStore if there is one.
func (c *consumer) loadStart(ctx context.Context, v *metadataView, p partition) (Offset, PartitionStore, error) {
	if c.store == nil {
		start, err := c.startOf(ctx, v, p)
		return start, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.conn.timeout)
	defer cancel()
	assignment := Assignment{
		Topic:     p.topic,
		TopicID:   v.topics[p.topic].id,
		Partition: p.number,
		Committed: v.committedOffset(p),
	}
	start, store, err := c.store.Load(ctx, assignment)
	if err != nil {
		return start, nil, fmt.Errorf("loading the offset of %v: %w", p, err)
	}
	return start, store, nil
}

// startOf takes a partition's start offset from the checkpoint, the group, this process's memory or the option start,
// in that order. A new partition of a known topic starts at 0, so that records which retention has already deleted
// show up as a gap.
func (c *consumer) startOf(ctx context.Context, v *metadataView, p partition) (_ Offset, err error) {
	start := Offset{LeaderEpoch: -1}
	committed := v.committedOffset(p)
	restored, inCheckpoint := c.restored.offsets[p]
	remembered, wasRead := c.memory.offset(p)
	_, existedAtOpen := c.initial.topics[p.topic]
	switch {
	case inCheckpoint:
		return restored, nil
	case c.restored.topics[p.topic]:
		return start, nil
	case c.restored.exists && c.pattern != nil: // the topic is newer than the checkpoint
		start.Next, err = c.earliest(ctx, v, p)
	case (c.isTable || c.task.FeedsTable()) && (c.Start == "earliest" || c.Start == "committed"):
		// The table is empty, so it needs the records that the group has read too.
		start.Next, err = c.earliest(ctx, v, p)
		return start, err
	case committed.Next >= 0:
		return committed, nil
	case wasRead:
		return remembered, nil
	case p.number >= v.firstPartitions[p.topic]:
		return start, nil
	case !existedAtOpen || c.Start == "earliest":
		start.Next, err = c.earliest(ctx, v, p)
	case c.Start == "committed":
		return start, fatalf("group %q has no offset for %v: it has expired, or was never committed; "+
			"set the group's offsets, or choose where to begin with the option start", c.Group, p)
	default:
		start.Next = c.starts[p]
	}
	if err == nil && start.Next > 0 {
		c.task.Warn("there is no offset to continue from, so the records before the start are not read; "+
			"unless this is the partition's first run, its offset has expired and records may be lost",
			"group", c.Group, "partition", p.String(), "start", start.Next)
	}
	return start, err
}
