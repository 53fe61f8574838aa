package kafka

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology/connectors/kafka/internal/offsets"
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("%s/%d", p.topic, p.number) }

func (p partition) compare(other partition) int {
	return cmp.Or(cmp.Compare(p.topic, other.topic), cmp.Compare(p.number, other.number))
}

// claim is one spell of reading a partition. A partition that comes back or is rewound
// gets a new one, so records and acks of an earlier spell cannot touch its offsets.
type claim struct {
	partition
	// topicValue is the topic, boxed once.
	topicValue any
	name       string
	// limit is the offset at which reading stops.
	limit   int64
	topicID string
	// firstPartitions is how many partitions the topic had when the group first read it.
	firstPartitions int32
	// store is nil unless the source has an OffsetStore.
	store PartitionStore

	// epoch has the latest records that were fetched.
	epoch    atomic.Pointer[epochSpan]
	caughtUp caughtUp
	released atomic.Bool
	// safe and read are the tracker's Safe and Next, for other goroutines. Read is set after each run of records.
	safe, read atomic.Int64
	// end is where the partition was last seen to end, or the greatest offset while that is not known.
	end atomic.Int64

	// tracker is the task's.
	tracker offsets.Tracker
	// fetched is the poller's: the offset after its last record.
	fetched int64
	// committed is guarded by consumer.committing, and is negative if the group has no offset.
	committed int64
	// committedAt is when this claim last committed, under the same lock.
	committedAt time.Time
	// saved is what the store has, under the same lock.
	saved Offset
	// rested and probed are the watcher's: read as it last saw it, and where it last found a record waiting.
	rested, probed int64
}

// epochSpan is a range of offsets that were all written in one leader epoch.
type epochSpan struct {
	epoch       int32
	first, last int64
}

func newClaim(p partition, start Offset, limit int64) *claim {
	c := &claim{
		partition: p, topicValue: p.topic, name: p.String(), limit: limit, topicID: start.TopicID,
		tracker: offsets.StartAt(start.Next), fetched: start.Next, committed: -1, saved: start, rested: -1, probed: -1,
	}
	c.epoch.Store(&epochSpan{start.LeaderEpoch, start.Next - 1, start.Next - 1})
	c.caughtUp.reset(start.CaughtUp)
	c.end.Store(math.MaxInt64)
	c.publish()
	return c
}

// noteEpoch is given the records of each fetch.
func (c *claim) noteEpoch(records []*kgo.Record) {
	last := records[len(records)-1]
	span := *c.epoch.Load()
	if span.epoch != last.LeaderEpoch {
		first := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.LeaderEpoch == last.LeaderEpoch })
		span = epochSpan{epoch: last.LeaderEpoch, first: records[first].Offset}
	}
	span.last = last.Offset
	c.epoch.Store(&span)
}

// offsetAt names a leader epoch only if it is certain, since a wrong one would look like a truncation.
func (c *claim) offsetAt(next int64) Offset {
	o := Offset{TopicID: c.topicID, Next: next, LeaderEpoch: -1}
	if span := c.epoch.Load(); span.first < next && next <= span.last+1 {
		o.LeaderEpoch = span.epoch
	}
	return o
}

// fetchFrom returns where the client is to begin.
func (c *claim) fetchFrom() kgo.Offset {
	return kgo.NewOffset().At(c.fetched).WithEpoch(c.offsetAt(c.fetched).LeaderEpoch)
}

func (c *claim) publish() {
	c.safe.Store(c.tracker.Safe())
	c.read.Store(c.tracker.Next())
}

// claims are those that a task holds now.
type claims struct {
	mu   sync.Mutex
	held map[partition]*claim
}

func (s *claims) get(p partition) *claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[p]
}

func (s *claims) all() []*claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.held))
}

// put releases any earlier claim on the partition.
func (s *claims) put(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.held[c.partition]; earlier != nil {
		earlier.released.Store(true)
	}
	s.held[c.partition] = c
}

func (s *claims) release(partitions map[string][]int32) (released []*claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, numbers := range partitions {
		for _, number := range numbers {
			if c := s.held[partition{topic, number}]; c != nil {
				c.released.Store(true)
				delete(s.held, c.partition)
				released = append(released, c)
			}
		}
	}
	return released
}

// byPartition is the shape in which the client takes and gives offsets.
type byPartition[V any] map[string]map[int32]V

func (m byPartition[V]) set(p partition, value V) {
	if m[p.topic] == nil {
		m[p.topic] = map[int32]V{}
	}
	m[p.topic][p.number] = value
}
