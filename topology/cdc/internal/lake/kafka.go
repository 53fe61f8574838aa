package lake

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
)

// Several tasks read a Kafka source, and partitions move between them. So each partition has a record of its own,
// which its reader replaces, and the records that tasks share are created once and never change.

// KafkaTopic is one of the topics that have had a name.
type KafkaTopic struct {
	Version int `json:"version"`
	// Generation counts from 1, and rises when the topic is deleted and created again.
	Generation int    `json:"generation"`
	ID         string `json:"topic_id"`
	// Clock is where its partitions' clocks begin, which is above those of earlier generations.
	Clock int64 `json:"clock_ms"`
}

// KafkaPartition says how much of a partition the lake holds.
type KafkaPartition struct {
	Version    int `json:"version"`
	Generation int `json:"generation"`
	// Next is the first offset that raw may lack. LeaderEpoch is that of the record before it, or -1.
	Next        int64 `json:"next"`
	LeaderEpoch int32 `json:"leader_epoch"`
	// Clock is the partition's clock as of the record before Next.
	Clock int64 `json:"clock_ms"`
	// CaughtUp is a time at which the partition had no record from Next on.
	CaughtUp time.Time `json:"caught_up,omitzero"`
}

type kafkaSource struct {
	Version  int  `json:"version"`
	Upgraded bool `json:"upgraded"`
}

func kafkaRecords(source string) string { return sourceRecords(source) + "kafka/" }

func topicRecords(source, topic string) string {
	return kafkaRecords(source) + "topics/" + escape(topic) + "/"
}

func partitionKey(source, topic string, partition int32) string {
	return fmt.Sprintf("%spartitions/%d.json", topicRecords(source, topic), partition)
}

// createOnce leaves a record alone that another task has created first.
func (l Lake) createOnce(ctx context.Context, key string, record any) error {
	data, err := json.Marshal(record)
	if err == nil {
		err = l.Create(ctx, key, data)
	}
	if errors.Is(err, bucket.ErrExists) {
		return nil
	}
	return err
}

// BeginKafka is called before a source is read. It reports whether the lake had messages of the source before it
// kept their offsets, in which case the consumer group's offsets say where they end.
func (l Lake) BeginKafka(ctx context.Context, source string) (upgraded bool, err error) {
	key, record := kafkaRecords(source)+"source.json", kafkaSource{Version: Version}
	if err = l.getJSON(ctx, key, &record); !errors.Is(err, bucket.ErrNotFound) {
		return record.Upgraded, err
	}
	if record.Upgraded, err = l.hasMessages(ctx, source); err == nil {
		err = l.createOnce(ctx, key, record)
	}
	if err == nil {
		err = l.getJSON(ctx, key, &record)
	}
	return record.Upgraded, err
}

func (l Lake) hasMessages(ctx context.Context, source string) (bool, error) {
	// A batch is in the inbox until it is in a run or in the quarantine.
	for _, prefix := range []string{inboxPrefix, "quarantine/"} {
		if objects, err := l.List(ctx, prefix+sourcePath(source)); err != nil || len(objects) > 0 {
			return err == nil, err
		}
	}
	objects, err := l.List(ctx, "_gale/tables/"+sourcePath(source))
	return slices.ContainsFunc(objects, func(o bucket.Object) bool { return strings.Contains(o.Key, "/runs/") }), err
}

// KafkaTopic returns the latest generation of a topic. Where there is none, its Generation is 0.
func (l Lake) KafkaTopic(ctx context.Context, source, topic string) (t KafkaTopic, _ error) {
	objects, err := l.List(ctx, topicRecords(source, topic)+"generations/")
	if err != nil || len(objects) == 0 {
		return t, err
	}
	err = l.getJSON(ctx, objects[len(objects)-1].Key, &t)
	return t, err
}

// AddKafkaTopic stores a generation unless another task has done so, and returns the latest.
func (l Lake) AddKafkaTopic(ctx context.Context, source, topic string, t KafkaTopic) (KafkaTopic, error) {
	t.Version = Version
	key := fmt.Sprintf("%sgenerations/%010d.json", topicRecords(source, topic), t.Generation)
	if err := l.createOnce(ctx, key, t); err != nil {
		return t, err
	}
	return l.KafkaTopic(ctx, source, topic)
}

// KafkaPartition returns a partition's record. Where there is none, its Generation is 0.
func (l Lake) KafkaPartition(ctx context.Context, source, topic string, partition int32) (p KafkaPartition, _ error) {
	err := l.getJSON(ctx, partitionKey(source, topic, partition), &p)
	return p, orAbsent(err)
}

// SaveKafkaPartition replaces it. A writer that was cut off can only set it back, so that records are read again.
func (l Lake) SaveKafkaPartition(ctx context.Context, source, topic string, partition int32, p KafkaPartition) error {
	p.Version = Version
	return l.putJSON(ctx, partitionKey(source, topic, partition), p)
}
