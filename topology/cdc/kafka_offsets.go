package cdc

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/connectors/kafka"
)

const (
	// noTopicID is Kafka's zero id, for a broker that gives topics none.
	noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"
	// clockPartitions is how many partitions' numbers fit below a millisecond of a record's clock.
	clockPartitions = 1000
)

// lakeOffsets keeps a Kafka source's offsets in the lake, and stores its gaps as breaks.
type lakeOffsets struct {
	lake             lake.Lake
	pipeline, source string
	// upgraded says that the lake has messages from before it kept offsets.
	upgraded   bool
	stopsAtGap bool
	// recording keeps a task's breaks in the order of their times, in which tables heed them.
	recording sync.Mutex
}

func (o *lakeOffsets) Load(ctx context.Context, a kafka.Assignment) (kafka.Offset, kafka.PartitionStore, error) {
	topic, err := o.lake.KafkaTopic(ctx, o.source, a.Topic)
	if err == nil && topic.Generation == 0 && a.TopicID != "" {
		topic, err = o.lake.AddKafkaTopic(ctx, o.source, a.Topic, lake.KafkaTopic{Generation: 1, ID: a.TopicID})
	}
	if err != nil {
		return kafka.Offset{}, nil, err
	}
	topic.Generation = max(topic.Generation, 1)
	record, err := o.lake.KafkaPartition(ctx, o.source, a.Topic, a.Partition)
	if err != nil {
		return kafka.Offset{}, nil, err
	}
	if record.Generation != topic.Generation {
		record = o.firstRecord(a, topic, record.Clock)
		err = o.lake.SaveKafkaPartition(ctx, o.source, a.Topic, a.Partition, record)
	}
	start := kafka.Offset{
		TopicID: topic.ID, Next: record.Next, LeaderEpoch: record.LeaderEpoch, CaughtUp: record.CaughtUp,
	}
	return start, o.partition(a, topic, record), err
}

// firstRecord starts a partition at offset 0, so that it is a gap if its log begins later. The exception is a lake of
// the release that had only the group's offsets. One with a topic's id was committed for a later state of some lake.
func (o *lakeOffsets) firstRecord(a kafka.Assignment, topic lake.KafkaTopic, earlierClock int64) lake.KafkaPartition {
	record := lake.KafkaPartition{Generation: topic.Generation, Clock: max(topic.Clock, earlierClock+1), LeaderEpoch: -1}
	if !o.upgraded || topic.Generation > 1 {
		record.CaughtUp = time.Now().UTC() // a tombstone that is gone by now deletes no row that the lake has
	} else if a.Committed.Next >= 0 && a.Committed.TopicID == "" {
		record.Next = a.Committed.Next
	}
	return record
}

func (o *lakeOffsets) partition(a kafka.Assignment, topic lake.KafkaTopic, from lake.KafkaPartition) *lakePartition {
	return &lakePartition{lakeOffsets: o, assignment: a, topic: topic, clock: from.Clock, stored: from}
}

// lakePartition is a partition while one task reads it.
//
// Its clock is the latest timestamp among its records so far, where none counts as later than when it was read.
// The clock never falls, so offsets order the events of one partition, and time orders those of different ones.
type lakePartition struct {
	*lakeOffsets
	assignment kafka.Assignment
	topic      lake.KafkaTopic
	// clock is the reader's, as of the last record that was read.
	clock int64

	mu sync.Mutex
	// stored is as of the last record that raw holds. Records that are read again from there get no lower clocks than
	// they had, and no higher ones unless their timestamps were in the future.
	stored lake.KafkaPartition
}

// stamp gives a record its topic's id and its clock, and returns the latter in milliseconds.
// Within a millisecond the higher partition wins, which is right for a key that has moved to a new partition.
func (p *lakePartition) stamp(r *feed.Record, now time.Time) (millis int64) {
	p.clock = max(p.clock, min(r.Millis, now.UnixMilli()))
	r.TopicID = cmp.Or(p.assignment.TopicID, noTopicID)
	r.Clock = uint64(p.clock)*clockPartitions + uint64(min(r.Partition, clockPartitions-1))
	return p.clock
}

// noteStored is called in the order of reading, before the record is acked.
func (p *lakePartition) noteStored(offset, millis int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored.Next, p.stored.Clock, p.stored.LeaderEpoch = offset+1, millis, -1
}

// Save may be given an offset beyond the last record, after transaction markers, or one that acks have since passed.
func (p *lakePartition) Save(ctx context.Context, o kafka.Offset) error {
	p.mu.Lock()
	record := p.stored
	p.mu.Unlock()
	if o.Next >= record.Next {
		record.Next, record.LeaderEpoch = o.Next, o.LeaderEpoch
	}
	record.CaughtUp = o.CaughtUp.UTC()
	return p.lake.SaveKafkaPartition(ctx, p.source, p.assignment.Topic, p.assignment.Partition, record)
}

func (p *lakePartition) NoteGap(ctx context.Context, g kafka.Gap) (kafka.PartitionStore, error) {
	if err := p.recordBreak(ctx, g); err != nil {
		return nil, err
	}
	if p.stopsAtGap || g.Kind != kafka.Recreated && g.Kind != kafka.Truncated {
		return p, nil
	}
	// Offsets are used again from here on, so the clock must pass all that raw has, saved or not.
	now, topic := time.Now(), p.topic
	p.mu.Lock()
	clock := max(p.stored.Clock, now.UnixMilli()) + 1
	p.mu.Unlock()
	if g.Kind == kafka.Recreated {
		var err error
		next := lake.KafkaTopic{Generation: topic.Generation + 1, ID: g.TopicID, Clock: clock}
		if topic, err = p.lake.AddKafkaTopic(ctx, p.source, g.Topic, next); err != nil {
			return nil, err
		}
		if topic.ID != g.TopicID {
			return nil, fmt.Errorf("another task has found the topic with the id %s", topic.ID)
		}
	}
	record := lake.KafkaPartition{
		Generation: topic.Generation, Next: g.To, LeaderEpoch: -1, Clock: max(clock, topic.Clock), CaughtUp: now.UTC(),
	}
	err := p.lake.SaveKafkaPartition(ctx, p.source, g.Topic, g.Partition, record)
	return p.partition(p.assignment, topic, record), err
}

// recordBreak stores one break for all the partitions of a topic that was created again. A gap that has grown since it
// was stored is a new break, since the user may have accepted the smaller one.
func (p *lakePartition) recordBreak(ctx context.Context, g kafka.Gap) error {
	identity := fmt.Sprintln(g.Kind, g.Topic, g.TopicID, p.topic.Generation)
	if g.Kind != kafka.Recreated {
		identity += fmt.Sprintln(g.Partition, g.From, g.To)
	}
	p.recording.Lock()
	defer p.recording.Unlock()
	return p.lake.RecordBreak(ctx, p.pipeline, p.source, lake.Break{
		ID: fmt.Sprintf("kafka-%016x", xxh3.HashString(identity)), Found: time.Now().UTC(), Reason: g.String(),
		Missing: true, Topic: g.Topic, Until: g.Until.UTC(),
	})
}
