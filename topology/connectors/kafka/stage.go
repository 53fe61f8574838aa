package kafka

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// Staged records are a byte with the version, the two little-endian words of an origin, and then for each its
	// topic, key, value, number of headers, and their names and values. Version 1 has no origin.
	stagedVersion = 2
	originBytes   = 16
	// noRun is the run of records of version 1.
	noRun = 0
	// recordOverhead is the memory that the client needs for a record, beyond its data.
	recordOverhead = 256
	// batchOverhead and partOverhead are the most that the protocol adds to a batch of one record, and to each of its headers.
	batchOverhead, partOverhead = 100, 10
	// mostRules bounds the topics whose rules a task remembers.
	mostRules = 10_000
)

// committer takes the sink's place under exactly-once. Stage and Seal are here, and Publish is in publish.go.
type committer struct {
	sink
	// run is random, and tells this instance's output from that of all others.
	run uint64

	staged     []byte
	records    int
	firstTopic string
	// registered has the time at which Seal last put the run in each topic's marker.
	registered map[string]time.Time

	// rules is shared by Stage and Publish.
	rulesMu sync.Mutex
	rules   map[string]topicRules

	// transactorMu guards transactor, since SealPart may come beside a Publish.
	transactorMu sync.Mutex
	transactor   *transactor
}

// origin says who sealed some records.
type origin struct {
	run uint64
	// registeredIn is the hash of the id whose marker had the run by then, or zero.
	registeredIn uint64
}

func (c *committer) Open(task *topology.Task) error {
	c.run = max(rand.Uint64(), noRun+1)
	return c.sink.Open(task)
}

// topicRules say what a topic would refuse. That must be known beforehand, since a record cannot be taken out of a checkpoint.
type topicRules struct {
	refusal   error
	maxBytes  int
	compacted bool
	// settled says that the brokers have the topic and have told its rules.
	settled bool
}

func (c *committer) Close() error {
	c.dropTransactor()
	return c.sink.Close()
}

func (c *committer) Stage(in tuple.Tuple) error {
	var r kgo.Record
	if err := c.encoder.encode(c.task.Context(), in, &r); err != nil {
		return topology.Permanent(err)
	}
	if err := c.rulesOf(c.task.Context(), r.Topic).check(&r); err != nil {
		return topology.Permanent(fmt.Errorf("topic %q: %w", r.Topic, err))
	}
	if len(c.staged) == 0 {
		c.staged, c.firstTopic = make([]byte, 1+originBytes), r.Topic
	}
	c.records++
	c.staged = appendBytes(appendBytes(appendBytes(c.staged, []byte(r.Topic)), r.Key), r.Value)
	c.staged = binary.AppendUvarint(c.staged, uint64(len(r.Headers)))
	for _, h := range r.Headers {
		c.staged = appendBytes(appendBytes(c.staged, []byte(h.Key)), h.Value)
	}
	return nil
}

// StagedBytes counts the records twice, since the client copies them into its batches.
func (c *committer) StagedBytes() int { return 2*len(c.staged) + recordOverhead*c.records }

func (c *committer) SealPart() ([]byte, error) { return c.Seal() }

func (c *committer) Seal() ([]byte, error) {
	staged := c.staged
	c.staged, c.records = nil, 0
	if len(staged) > 0 {
		staged[0] = stagedVersion
		binary.LittleEndian.PutUint64(staged[1:], c.run)
		binary.LittleEndian.PutUint64(staged[9:], c.register(c.firstTopic))
	}
	c.forgetRules(func(r topicRules) bool { return !r.settled })
	return staged, nil
}

func (r topicRules) check(record *kgo.Record) error {
	size := batchOverhead + len(record.Key) + len(record.Value)
	for _, h := range record.Headers {
		size += partOverhead + len(h.Key) + len(h.Value)
	}
	switch {
	case size > r.maxBytes:
		return fmt.Errorf("the record takes %d bytes, and max_batch_bytes and the topic's max.message.bytes allow %d", size, r.maxBytes)
	case r.compacted && record.Key == nil:
		return errors.New("it is compacted, and the record has no key")
	}
	return r.refusal
}

// rulesOf asks the brokers once. If they do not say, it takes the topic to allow what the options do.
func (c *committer) rulesOf(ctx context.Context, topic string) topicRules {
	c.rulesMu.Lock()
	rules, known := c.rules[topic]
	c.rulesMu.Unlock()
	if known {
		return rules
	}
	rules.maxBytes = c.encoder.MaxBatchBytes
	err := c.access.within(ctx, func(ctx context.Context) error {
		return c.producer.use(func(client *kgo.Client) error { return rules.ask(ctx, kadm.NewClient(client), topic) })
	})
	if c.encoder.topics != nil && (isAny(err, kerr.InvalidTopicException, kerr.TopicAuthorizationFailed) || isAny(err, kerr.UnknownTopicOrPartition) && !c.encoder.CreateTopics) {
		rules.refusal = err
	}
	rules.settled = err == nil
	c.rulesMu.Lock()
	defer c.rulesMu.Unlock()
	if c.rules == nil || len(c.rules) == mostRules {
		c.rules = map[string]topicRules{}
	}
	c.rules[topic] = rules
	return rules
}

func (r *topicRules) ask(ctx context.Context, admin *kadm.Client, topic string) error {
	topics, err := admin.ListTopics(ctx, topic)
	if err = cmp.Or(err, topics.Error()); err != nil {
		return err
	}
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if isAny(err, kerr.TopicAuthorizationFailed) { // the right to write does not include the right to ask
		return nil
	}
	for _, resource := range described {
		for _, setting := range resource.Configs {
			if n, _ := strconv.Atoi(setting.MaybeValue()); setting.Key == "max.message.bytes" && n > 0 {
				r.maxBytes = min(r.maxBytes, n)
			} else if setting.Key == "cleanup.policy" {
				r.compacted = strings.Contains(setting.MaybeValue(), "compact")
			}
		}
	}
	return err
}

func (c *committer) forgetRules(stale func(topicRules) bool) {
	c.rulesMu.Lock()
	defer c.rulesMu.Unlock()
	for topic, rules := range c.rules {
		if stale(rules) {
			delete(c.rules, topic)
		}
	}
}

// appendBytes writes a length of 0 for null, and one more than the length for the rest.
func appendBytes(buf, value []byte) []byte {
	if value == nil {
		return append(buf, 0)
	}
	return append(binary.AppendUvarint(buf, uint64(len(value))+1), value...)
}

// cutOrigin also returns the bytes of the records, which are not empty.
func cutOrigin(data []byte) (origin, []byte, error) {
	switch {
	case len(data) > 1 && data[0] == 1:
		return origin{run: noRun}, data[1:], nil
	case len(data) > 1+originBytes && data[0] == stagedVersion:
		from := origin{run: binary.LittleEndian.Uint64(data[1:]), registeredIn: binary.LittleEndian.Uint64(data[9:])}
		return from, data[1+originBytes:], nil
	}
	return origin{}, nil, fmt.Errorf("they are not of version 1 or %d, which this program reads", stagedVersion)
}

// unstage returns at least one record, or an error.
func unstage(data []byte) (records []*kgo.Record, _ error) {
	_, data, err := cutOrigin(data)
	if err != nil {
		return nil, err
	}
	damaged := false
	number := func() int {
		n, size := binary.Uvarint(data)
		if damaged = damaged || size <= 0 || n > uint64(len(data)-size)+1; damaged {
			return 0
		}
		data = data[size:]
		return int(n)
	}
	value := func() (v []byte) {
		if n := number(); n > 0 {
			v, data = data[:n-1], data[n-1:]
		}
		return v
	}
	for len(data) > 0 && !damaged {
		r := &kgo.Record{Topic: string(value()), Key: value(), Value: value()}
		for range number() {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(value()), Value: value()})
		}
		records = append(records, r)
	}
	if damaged {
		return nil, errors.New("they are damaged")
	}
	return records, nil
}
