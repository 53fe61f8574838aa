package kafka

import (
	"fmt"
	"iter"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

// offsetsVersion is the version of storedOffsets. Version 2 added TopicID and LeaderEpoch.
const offsetsVersion = 2

// storedOffsets is a task's state in a checkpoint.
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
	return storedOffset{
		Topic:       p.topic,
		Partition:   p.number,
		Next:        o.Next,
		TopicID:     o.TopicID,
		LeaderEpoch: o.LeaderEpoch,
	}
}

// restoredOffsets holds the offsets of all the spout's tasks in the restored checkpoint, if there is one.
type restoredOffsets struct {
	exists  bool
	offsets map[partition]Offset
	topics  map[string]bool
}

func restore(tasks []storedOffsets) (restoredOffsets, error) {
	r := restoredOffsets{exists: len(tasks) > 0, offsets: map[partition]Offset{}, topics: map[string]bool{}}
	for _, task := range tasks {
		if task.Version < 1 || task.Version > offsetsVersion {
			return r, topology.Permanent(fmt.Errorf("the offsets in the checkpoint are of version %d, "+
				"and this program reads version %d", task.Version, offsetsVersion))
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

func (s *spout[T]) State() state.Parts { return state.Parts{"offsets": &s.offsets} }

// Snapshot stores the offset of each claim. It also keeps the restored offsets of partitions that are not claimed,
// since a broker may have briefly omitted them from its metadata.
func (s *spout[T]) Snapshot() error {
	if !s.consumer.task.Checkpointed() {
		return nil
	}
	c := s.consumer
	stored := storedOffsets{Version: offsetsVersion}
	held := map[partition]bool{}
	for _, h := range c.claims.all() {
		h.snapshot = h.tracker.Next()
		stored.Partitions = append(stored.Partitions, storeOffset(h.partition, h.offsetAt(h.snapshot)))
		held[h.partition] = true
	}
	for p, offset := range c.restored.offsets {
		if c.owns(p) && !held[p] && !idsDiffer(offset.TopicID, c.initial.topics[p.topic].id) {
			stored.Partitions = append(stored.Partitions, storeOffset(p, offset))
		}
	}
	s.offsets.Set(stored)
	return nil
}

// AckSnapshot acks the records before the last Snapshot.
func (s *spout[T]) AckSnapshot(except []Position) {
	for _, p := range except {
		p.claim.tracker.Withhold(p.offset)
	}
	for _, held := range s.consumer.claims.all() {
		held.tracker.AckBefore(held.snapshot)
		held.safe.Store(held.tracker.Safe())
	}
}

// Partition names a record's partition.
func (s *spout[T]) Partition(p Position) string { return p.claim.name }

// Ends reports whether the input will come to an end.
func (s *spout[T]) Ends() bool { return s.subscription.finite() }

// CaughtUp reports whether each partition has been read up to where it ended when the task opened, or ends now if its
// log has been truncated since.
func (s *spout[T]) CaughtUp() bool {
	isBehind := func(held *claim) bool {
		return held.tracker.Next() < min(s.consumer.ends[held.partition], held.end.Load())
	}
	// A spout that ends is loaded only then, since its end also closes the windows before the table.
	return !s.subscription.finite() && !slices.ContainsFunc(s.consumer.claims.all(), isBehind)
}

// Partitions yields each partition that has not reached its limit, and whether it has been read up to its last known
// end offset.
func (s *spout[T]) Partitions() iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		c := s.consumer
		if !c.usesStaticAssignment() && !c.joined.Load() && !yield("(partitions to be assigned)", false) {
			return
		}
		for _, held := range c.claims.all() {
			if next := held.tracker.Next(); next < held.limit && !yield(held.name, next >= held.end.Load()) {
				return
			}
		}
	}
}
