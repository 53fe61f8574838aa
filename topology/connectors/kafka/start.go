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

// This file decides from where a partition is read.

// view is what the brokers said of some topics and of the group at one time.
type view struct {
	admin     *kadm.Client
	at        time.Time
	topics    map[string]topicInfo
	committed kadm.OffsetResponses
	// firstPartitions has how many partitions each topic had when the group first read it.
	firstPartitions map[string]int32
	// highest has where the logs end, if the tasks divide the partitions.
	highest map[partition]int64

	mu sync.Mutex
	// lowest has where the logs begin, and is filled as it is needed.
	lowest map[partition]int64
}

func (c *consumer) newView(ctx context.Context, admin *kadm.Client, topics map[string]topicInfo) (*view, error) {
	committed, err := admin.FetchOffsets(ctx, c.Group)
	if err = cmp.Or(err, committed.Error()); err != nil && !isAny(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("group %q: %w", c.Group, err)
	}
	v := &view{admin: admin, at: time.Now(), topics: topics, committed: committed, firstPartitions: map[string]int32{}}
	for name, topic := range topics {
		for _, o := range committed[name] {
			if noted, ok := parseMetadata(o.Metadata); idsDiffer(noted.id, topic.id) {
				topic.partitions = 0
			} else if ok {
				topic.partitions = min(topic.partitions, noted.partitions)
			}
		}
		v.firstPartitions[name] = c.memory.firstPartitions(name, topic)
	}
	return v, nil
}

func (v *view) committedOffset(p partition) Offset {
	o, ok := v.committed.Lookup(p.topic, p.number)
	if !ok || o.At < 0 {
		return Offset{Next: -1, LeaderEpoch: -1}
	}
	noted, _ := parseMetadata(o.Metadata)
	return Offset{TopicID: noted.id, Next: o.At, LeaderEpoch: o.LeaderEpoch}
}

func (c *consumer) earliest(ctx context.Context, v *view, p partition) (_ int64, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, listed := v.lowest[p]; !listed {
		v.lowest, err = c.listEarliest(ctx, v.admin, p)
	}
	return v.lowest[p], err
}

// listEarliest returns where the partitions of p's topic begin. Only p itself must answer.
func (c *consumer) listEarliest(ctx context.Context, admin *kadm.Client, p partition) (map[partition]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.access.timeout)
	defer cancel()
	earliest, err := flatten(admin.ListStartOffsets(ctx, p.topic))
	if _, listed := earliest[p]; !listed {
		return nil, fmt.Errorf("finding where %v begins: %w", p, cmp.Or[error](err, kerr.UnknownTopicOrPartition))
	}
	return earliest, nil
}

// newClaims returns one for each partition, which the task does not hold yet.
func (c *consumer) newClaims(ctx context.Context, v *view, partitions []partition) ([]*claim, error) {
	slices.SortFunc(partitions, partition.compare)
	made, failures := make([]*claim, len(partitions)), make([]error, len(partitions))
	var loads errgroup.Group
	loads.SetLimit(storeCallsAtOnce)
	for i, p := range partitions {
		loads.Go(func() error {
			made[i], failures[i] = c.claimFor(ctx, v, p)
			return failures[i]
		})
	}
	if loads.Wait() != nil {
		return nil, cmp.Or(failures...) // that of the first partition, whichever failed soonest
	}
	return made, nil
}

// claimFor finds the gaps that no fetch would show. The poller finds the others.
func (c *consumer) claimFor(ctx context.Context, v *view, p partition) (*claim, error) {
	id, committed := v.topics[p.topic].id, v.committedOffset(p)
	start, store, err := c.load(ctx, v, p)
	if err != nil {
		return nil, err
	}
	gap := Gap{Topic: p.topic, TopicID: id, Partition: p.number, From: start.Next}
	if idsDiffer(start.TopicID, id) {
		gap.Kind = Recreated
	} else if highest, known := v.highest[p]; known && start.Next > highest { // a finite run would fetch nothing
		gap.Kind = Truncated
		if gap.To, err = c.earliest(ctx, v, p); err != nil {
			return nil, err
		}
	}
	if gap.Kind != 0 {
		if store, err = c.passGap(ctx, v.admin, gap, store); err != nil {
			return nil, err
		}
		start = Offset{Next: gap.To, LeaderEpoch: -1, CaughtUp: v.at}
	}
	start.TopicID = id
	held := newClaim(p, start, math.MaxInt64)
	held.store, held.firstPartitions = store, v.firstPartitions[p.topic]
	if committed.TopicID == id { // otherwise it is committed again, with the id
		held.committed = committed.Next
	}
	return held, nil
}

func (c *consumer) load(ctx context.Context, v *view, p partition) (Offset, PartitionStore, error) {
	if c.store == nil {
		start, err := c.startOf(ctx, v, p)
		return start, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.access.timeout)
	defer cancel()
	start, store, err := c.store.Load(ctx, Assignment{p.topic, v.topics[p.topic].id, p.number, v.committedOffset(p)})
	if err != nil {
		return start, nil, fmt.Errorf("loading the offset of %v: %w", p, err)
	}
	return start, store, nil
}

// startOf starts a new partition of a known topic at 0, so that it is a gap if retention has got there first.
func (c *consumer) startOf(ctx context.Context, v *view, p partition) (_ Offset, err error) {
	start, committed := Offset{LeaderEpoch: -1}, v.committedOffset(p)
	restored, inCheckpoint := c.restored.offsets[p]
	remembered, wasRead := c.memory.offset(p)
	_, surveyed := c.surveyed.topics[p.topic]
	switch {
	case inCheckpoint:
		return restored, nil
	case c.restored.topics[p.topic]:
		return start, nil
	case c.restored.any && c.pattern != nil: // the topic is newer than the checkpoint
		start.Next, err = c.earliest(ctx, v, p)
	case committed.Next >= 0:
		return committed, nil
	case wasRead:
		return remembered, nil
	case p.number >= v.firstPartitions[p.topic]:
		return start, nil
	case !surveyed || c.Start == "earliest":
		start.Next, err = c.earliest(ctx, v, p)
	case c.Start == "committed":
		return start, refuse("group %q has no offset for %v: it has expired, or was never committed; "+
			"set the group's offsets, or choose where to begin with the option start", c.Group, p)
	default:
		start.Next = c.starts[p]
	}
	if err == nil && start.Next > 0 {
		c.task.Warn("there is no offset to go on from, so the records before the start are not read; "+
			"unless this is the partition's first run, its offset has expired and records may be lost",
			"group", c.Group, "partition", p.String(), "start", start.Next)
	}
	return start, err
}
