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

// claim is one period during which a task reads a partition. A partition that is reassigned or rewound gets a new
// claim, so that records and acks from the earlier period cannot change its offsets.
type claim struct {
	partition
	// topicValue is the topic as an interface value, which saves an allocation for each tuple.
	topicValue any
	name       string
	// limit is the offset at which reading stops.
	limit   int64
	topicID string
	// firstPartitions is how many partitions the topic had when the group first read it.
	firstPartitions int32
	// store is nil unless the source has an OffsetStore.
	store PartitionStore

	// epoch is the leader epoch of the latest fetched records, with their offsets.
	epoch    atomic.Pointer[epochSpan]
	caughtUp catchUpTracker
	released atomic.Bool
	// safe and read publish the tracker's Safe and Next to other goroutines. read is updated after each batch.
	safe, read atomic.Int64
	// end is the last known end offset, or math.MaxInt64 while it is unknown.
	end atomic.Int64

	// These two are used only by the task's goroutine. snapshot is the tracker's Next at the last Snapshot.
	tracker  offsets.Tracker
	snapshot int64
	// fetched is the offset after the last fetched record. Only the poll goroutine uses it.
	fetched int64

	// The next three fields are guarded by consumer.commitMu.
	committed   int64     // the group's offset, or negative if it has none
	committedAt time.Time // when this claim last committed
	saved       Offset    // the offset in the PartitionStore

	// The last two fields are used only by the monitor goroutine, to detect a stalled partition.
	lastRead int64 // the value of read at the previous check
	probed   int64 // the last offset at which a probe found a record
}

// epochSpan is a range of offsets that were all written in one leader epoch.
type epochSpan struct {
	epoch       int32
	first, last int64
}

func newClaim(p partition, start Offset, limit int64) *claim {
	c := &claim{
		partition:  p,
		topicValue: p.topic,
		name:       p.String(),
		limit:      limit,
		topicID:    start.TopicID,
		tracker:    offsets.StartAt(start.Next),
		fetched:    start.Next,
		committed:  -1,
		saved:      start,
		lastRead:   -1,
		probed:     -1,
	}
	c.epoch.Store(&epochSpan{start.LeaderEpoch, start.Next - 1, start.Next - 1})
	c.caughtUp.reset(start.CaughtUp)
	c.end.Store(math.MaxInt64)
	c.publish()
	return c
}

// updateEpoch records the leader epoch of the last record of a fetch.
func (c *claim) updateEpoch(records []*kgo.Record) {
	last := records[len(records)-1]
	span := *c.epoch.Load()
	if span.epoch != last.LeaderEpoch {
		first := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.LeaderEpoch == last.LeaderEpoch })
		span = epochSpan{epoch: last.LeaderEpoch, first: records[first].Offset}
	}
	span.last = last.Offset
	c.epoch.Store(&span)
}

// offsetAt includes a leader epoch only if it is certain, since a wrong one would look like a log truncation.
func (c *claim) offsetAt(next int64) Offset {
	o := Offset{TopicID: c.topicID, Next: next, LeaderEpoch: -1}
	if span := c.epoch.Load(); span.first < next && next <= span.last+1 {
		o.LeaderEpoch = span.epoch
	}
	return o
}

// fetchFrom returns the offset at which the client must start fetching.
func (c *claim) fetchFrom() kgo.Offset {
	return kgo.NewOffset().At(c.fetched).WithEpoch(c.offsetAt(c.fetched).LeaderEpoch)
}

// publish copies the tracker's offsets to the fields that other goroutines read.
func (c *claim) publish() {
	c.safe.Store(c.tracker.Safe())
	c.read.Store(c.tracker.Next())
}

// claims is the set of claims that a task holds. It is safe for concurrent use.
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

// put adds a claim, and releases any earlier claim on the same partition.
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
