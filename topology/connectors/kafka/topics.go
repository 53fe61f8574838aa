package kafka

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// This file tells a topic from an earlier one of the same name.

// topicInfo is a topic's id, and a number of its partitions.
type topicInfo struct {
	id         string
	partitions int32
}

// idText writes a topic's id as Kafka's tools do. Brokers that have no ids send zeros.
func idText(id [16]byte) string {
	if id == [16]byte{} {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func idsDiffer(a, b string) bool { return a != "" && b != "" && a != b }

// errRecreated restarts a task, since a client never reads a topic under a new id. Opening then finds the gap.
func errRecreated(topic string) error {
	return fmt.Errorf("topic %q was deleted and created again, so the task starts over", topic)
}

// checkTopics restarts the task if a topic now has another id than is given. An empty one counts as another.
func (c *consumer) checkTopics(ctx context.Context, ids map[string]string) error {
	if len(ids) == 0 {
		return nil
	}
	details, err := c.admin.ListTopics(ctx, slices.Collect(maps.Keys(ids))...)
	for topic, detail := range details {
		if id := idText(detail.ID); detail.Err == nil && id != "" && id != ids[topic] {
			c.crash(errRecreated(topic))
			break
		}
	}
	return err
}

func (c *consumer) checkHeldTopics(ctx context.Context) error {
	ids := map[string]string{}
	for _, held := range c.claims.all() {
		if held.topicID != "" {
			ids[held.topic] = held.topicID
		}
	}
	return c.checkTopics(ctx, ids)
}

// memory is what a spout's tasks in one process have read. It outlives their restarts, and so the group's offsets,
// which Kafka deletes with their topic or when they expire.
type memory struct {
	mu      sync.Mutex
	offsets map[partition]Offset
	// first has each topic with the partitions that it had when it was first read.
	first map[string]topicInfo
}

func (m *memory) remember(p partition, o Offset) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.offsets == nil {
		m.offsets = map[partition]Offset{}
	}
	m.offsets[p] = o
}

func (m *memory) offset(p partition) (_ Offset, known bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	o, known := m.offsets[p]
	return o, known
}

// firstPartitions returns the fewest partitions that a topic was seen with. All those of a recreated topic are new.
func (m *memory) firstPartitions(topic string, seen topicInfo) int32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.first == nil {
		m.first = map[string]topicInfo{}
	}
	if first, known := m.first[topic]; idsDiffer(first.id, seen.id) {
		seen.partitions = 0
	} else if known {
		seen.partitions = min(seen.partitions, first.partitions)
	}
	m.first[topic] = seen
	return seen.partitions
}

// passRecreated forgets the offsets of topics that now have other ids, each once pass has accepted its gap.
func (m *memory) passRecreated(topics map[string]topicInfo, pass func(Gap) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range slices.SortedFunc(maps.Keys(m.offsets), partition.compare) {
		last, id := m.offsets[p], topics[p.topic].id
		if !idsDiffer(last.TopicID, id) {
			continue
		}
		gap := Gap{Kind: Recreated, Topic: p.topic, TopicID: id, Partition: p.number, From: last.Next}
		if err := pass(gap); err != nil {
			return err
		}
		delete(m.offsets, p)
	}
	return nil
}
