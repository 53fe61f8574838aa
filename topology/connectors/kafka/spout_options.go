package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// SpoutOptions are the options of [AddSpout].
type SpoutOptions struct {
	Connection

	Topics         []string      `yaml:"topics" shown:"" help:"The topics to read, which must exist. Give this or pattern."`
	Pattern        string        `yaml:"pattern" shown:"" help:"A regular expression. Every topic whose whole name matches is read, also one that is created later."`
	Group          string        `yaml:"group" required:"" shown:"" help:"The consumer group. Its committed offsets say where reading starts."`
	Start          string        `yaml:"start" default:"earliest" shown:"" help:"Where a partition starts if the group has no offset for it: earliest, latest, or a time such as 2026-01-31T08:00:00Z. With committed the topology stops instead, so that expired offsets are not mistaken for a first run."`
	Until          string        `yaml:"until" default:"forever" enum:"forever,end" help:"With end, the spout finishes at the offsets where the partitions ended when it opened. Its tasks then divide the partitions among themselves, and the group must have no running members."`
	OnOutOfRange   string        `yaml:"on_out_of_range" default:"fail" enum:"earliest,fail" help:"What happens when records were deleted before they were read, the log was truncated, or the topic was deleted and created again. With fail the topology stops, and with earliest the loss is logged and reading continues at the oldest record."`
	Isolation      string        `yaml:"isolation" default:"read_committed" enum:"read_committed,read_uncommitted" help:"Kafka's isolation.level. With read_committed, the records of open and aborted transactions are not read."`
	Format         string        `yaml:"format" default:"text" enum:"text,bytes,json,avro,protobuf,json_schema" pattern:"^[A-Za-z0-9_.+-]+$" shown:"" help:"The format of a record's value, which may also be one that the program has registered. A value that is not in this format becomes a dead letter. A tombstone is null in every format."`
	Schema         codec.Schema  `yaml:"schema" help:"Where the format finds the schemas of values."`
	KeyFormat      string        `yaml:"key_format" shown:"" help:"The format of a record's key. Without it, a key is text, or bytes if it is not UTF-8."`
	KeySchema      codec.Schema  `yaml:"key_schema" help:"Where key_format finds the schemas of keys. Without a registry, it uses that of schema."`
	Lift           bool          `yaml:"lift" help:"Emit the fields of the value's object or record in place of value. They replace the Kafka record's fields of the same name."`
	Fields         []string      `yaml:"fields" enum:"key,value,headers,timestamp,topic,partition,offset" help:"The parts of a record to emit, in order. By default these are key, value, headers, timestamp, topic, partition and offset."`
	CommitEvery    time.Duration `yaml:"commit_every" default:"1s" min:"10ms" help:"How often offsets are committed and the lag is measured."`
	RefreshEvery   time.Duration `yaml:"refresh_every" default:"30s" min:"250ms" max:"1h" help:"How often the spout looks for new partitions and topics."`
	SessionTimeout time.Duration `yaml:"session_timeout" default:"30s" min:"1s" help:"Kafka's session.timeout.ms: how long the group waits for an unresponsive task before it reassigns the task's partitions. Brokers usually allow no less than 6s."`

	project func([]topology.Edge) *tuple.Projection
}

// Project lets the spout skip the fields of lifted JSON that its subscribers do not use. It is only for the YAML
// loader.
func (o *SpoutOptions) Project(choose func([]topology.Edge) *tuple.Projection) { o.project = choose }

// ReadsInBulk returns true, since any topic may have a backlog. It is only for the YAML loader.
func (o *SpoutOptions) ReadsInBulk() bool { return true }

// Locate makes the paths relative to the YAML file.
func (o *SpoutOptions) Locate(home flux.Home) error {
	o.Schema.Locate(home)
	o.KeySchema.Locate(home)
	return o.Connection.Locate(home)
}

// subscription holds a spout's parsed options, and the state that its tasks share within a process.
type subscription struct {
	SpoutOptions
	pattern   *regexp.Regexp
	startTime time.Time
	// store is nil unless the offsets are kept outside Kafka and the checkpoints.
	store  OffsetStore
	memory offsetMemory
	// isTable is set if the records are changes, which mean little without the earlier ones.
	isTable bool
}

// AddSpout adds a source that reads Kafka topics, and commits each partition up to its lowest unacked record.
func AddSpout(b *topology.Builder, name string, options SpoutOptions) *topology.Component[tuple.Tuple] {
	s := subscribe(b, name, options)
	c := addSpout(b, name, s, s.tupleDecoding(rejecter(b, name)))
	if !s.Lift {
		c.Declare(s.Fields...)
	}
	c.DeclareUpdates(topology.Updates{Tombstones: slices.Contains(s.Fields, "key")})
	return c
}

func addSpout[T any](b *topology.Builder, name string, s *subscription, d decoding[T]) *topology.Component[T] {
	return topology.AddSource(b, name, func() *spout[T] { return newSpout(s, d) })
}

// rejectFunc makes Build fail because of an option. It does nothing if err is nil.
type rejectFunc func(option string, err error)

func rejecter(b *topology.Builder, name string) rejectFunc {
	return func(option string, err error) { b.Reject(name, option, err) }
}

// Source is the spout, for a component that runs it with a task from [topology.Task.Nested]. No two calls may overlap.
type Source interface {
	topology.Source[tuple.Tuple, Position]
	Open(*topology.Task) error
	Ack(Position)
	Close() error
}

// NewSource checks the options, and contacts no broker.
func NewSource(options SpoutOptions) (Source, error) { return NewSourceWithStore(options, nil) }

// NewSourceWithStore is [NewSource] for a component that keeps the offsets itself.
func NewSourceWithStore(options SpoutOptions, store OffsetStore) (Source, error) {
	b := topology.NewBuilder("kafka")
	subscription := subscribe(b, "kafka", options)
	subscription.store = store
	s := newSpout(subscription, subscription.tupleDecoding(rejecter(b, "kafka")))
	topology.AddSource(b, "kafka", func() *spout[tuple.Tuple] { return s })
	_, err := b.Build(config.Defaults())
	return s, err
}

func subscribe(b *topology.Builder, name string, options SpoutOptions) *subscription {
	s := &subscription{SpoutOptions: options}
	if len(s.Fields) == 0 {
		s.Fields = recordFields
	}
	if flux.Complete(b, name, &s.SpoutOptions) {
		s.connConfig().validate(b, name)
		s.parse(rejecter(b, name))
	}
	return s
}

func (s *subscription) parse(reject rejectFunc) {
	if (len(s.Topics) == 0) == (s.Pattern == "") {
		reject("topics", errors.New("give either topics or pattern"))
	}
	for _, topic := range s.Topics {
		reject("topics", checkTopic(topic))
	}
	if s.Pattern != "" {
		_, err := regexp.Compile(s.Pattern)
		if err == nil {
			s.pattern, err = regexp.Compile("^(?:" + s.Pattern + ")$")
		}
		reject("pattern", err)
	}
	if s.Start != "earliest" && s.Start != "latest" && s.Start != "committed" {
		var err error
		if s.startTime, err = time.Parse(time.RFC3339, s.Start); err != nil {
			reject("start", fmt.Errorf(
				"%q is not earliest, latest, committed or a time such as 2026-01-31T08:00:00Z", s.Start))
		}
	}
	s.Format = canonicalFormat(s.Format)
	if s.Lift && (s.Format == "text" || s.Format == "bytes" || !slices.Contains(s.Fields, "value")) {
		reject("lift", errors.New("it needs the format json or another that has fields, and value among the fields"))
	}
	for i, field := range s.Fields {
		if slices.Contains(s.Fields[:i], field) {
			reject("fields", fmt.Errorf("%q is listed twice", field))
		}
	}
}

func (s *subscription) finite() bool { return s.Until == "end" }
