package kafka

import (
	"fmt"
	"iter"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

// offsetsVersion 2 added TopicID and LeaderEpoch.
const offsetsVersion = 2

// storedOffsets is a task's state.
type storedOffsets struct {
	Version    int
	Partitions []storedOffset
}

type storedOffset struct {
	Topic     string
	Partition int32
	// Next is the offset after the last record that was read.
	Next        int64
	TopicID     string
	LeaderEpoch int32
}

func storeOffset(p partition, o Offset) storedOffset {
	return storedOffset{p.topic, p.number, o.Next, o.TopicID, o.LeaderEpoch}
}

// restored is what all tasks had in the checkpoint, if there was any.
type restored struct {
	any     bool
	offsets map[partition]Offset
	topics  map[string]bool
}

func restore(tasks []storedOffsets) (restored, error) {
	r := restored{len(tasks) > 0, map[partition]Offset{}, map[string]bool{}}
	for _, task := range tasks {
		if task.Version < 1 || task.Version > offsetsVersion {
			return r, topology.Permanent(fmt.Errorf("the offsets in the checkpoint are of version %d, and this program reads version %d", task.Version, offsetsVersion))
		}
		for _, o := range task.Partitions {
			if task.Version == 1 {
				o.LeaderEpoch = -1
			}
			p := partition{o.Topic, o.Partition}
			r.offsets[p] = Offset{TopicID: o.TopicID, Next: o.Next, LeaderEpoch: o.LeaderEpoch}
			r.topics[o.Topic] = true
		}
	}
	return r, nil
}

func (s *spout) State() state.Parts { return state.Parts{"offsets": &s.offsets} }

// Snapshot also keeps the offsets of partitions that are not read now, since a broker may have left them out for a moment.
func (s *spout) Snapshot() error {
	if !s.consumer.task.Checkpointed() {
		return nil
	}
	c, stored, held := s.consumer, storedOffsets{Version: offsetsVersion}, map[partition]bool{}
	for _, h := range c.claims.all() {
		stored.Partitions = append(stored.Partitions, storeOffset(h.partition, h.offsetAt(h.tracker.Next())))
		held[h.partition] = true
	}
	for p, offset := range c.restored.offsets {
		if c.owns(p) && !held[p] && !idsDiffer(offset.TopicID, c.surveyed.topics[p.topic].id) {
			stored.Partitions = append(stored.Partitions, storeOffset(p, offset))
		}
	}
	s.offsets.Set(stored)
	return nil
}

// Partition names a record's partition.
func (s *spout) Partition(p Position) string { return p.claim.name }

// Ends reports whether the input will come to an end.
func (s *spout) Ends() bool { return s.subscription.finite() }

// Partitions lists those that have not reached their limits. One is caught up if it was read to where it was last seen to end.
func (s *spout) Partitions() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		c := s.consumer
		if !c.static() && !c.joined.Load() && !yield("(partitions to be assigned)", false) {
			return
		}
		for _, held := range c.claims.all() {
			if next := held.tracker.Next(); next < held.limit && !yield(held.name, next >= held.end.Load()) {
				return
			}
		}
	}
}
