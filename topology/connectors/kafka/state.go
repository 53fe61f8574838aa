package kafka

import (
	"fmt"
	"iter"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/state"
)

const offsetsVersion = 1

// storedOffsets is a task's state.
type storedOffsets struct {
	Version    int
	Partitions []storedOffset
}

type storedOffset struct {
	Topic     string
	Partition int32
	// Next is the offset after the last record that was read.
	Next int64
}

// restored is what all tasks had in the checkpoint, if there was any.
type restored struct {
	any     bool
	offsets map[partition]int64
	topics  map[string]bool
}

func restore(tasks []storedOffsets) (restored, error) {
	r := restored{len(tasks) > 0, map[partition]int64{}, map[string]bool{}}
	for _, task := range tasks {
		if task.Version != offsetsVersion {
			return r, topology.Permanent(fmt.Errorf("the offsets in the checkpoint are of version %d, and this program reads version %d", task.Version, offsetsVersion))
		}
		for _, o := range task.Partitions {
			r.offsets[partition{o.Topic, o.Partition}], r.topics[o.Topic] = o.Next, true
		}
	}
	return r, nil
}

func (s *spout) State() state.Parts { return state.Parts{"offsets": &s.offsets} }

// Snapshot also keeps the offsets of partitions that are not read now, since a broker may have left them out for a moment.
func (s *spout) Snapshot() error {
	c, stored, held := s.consumer, storedOffsets{Version: offsetsVersion}, map[partition]bool{}
	for _, h := range c.claims.all() {
		stored.Partitions, held[h.partition] = append(stored.Partitions, storedOffset{h.topic, h.number, h.tracker.Next()}), true
	}
	for p, offset := range c.restored.offsets {
		if c.owns(p) && !held[p] {
			stored.Partitions = append(stored.Partitions, storedOffset{p.topic, p.number, offset})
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
