package kafka

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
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
	Start          string        `yaml:"start" default:"earliest" shown:"" help:"Where a partition starts if the group has no offset for it: earliest, latest, or a time such as 2026-01-31T08:00:00Z. With committed the topology stops instead, so that offsets which have expired cannot be taken for a first run."`
	Until          string        `yaml:"until" default:"forever" enum:"forever,end" help:"With end, the spout finishes at the offsets where the partitions ended when it opened. Its tasks then divide the partitions among themselves, and the group must have no running members."`
	OnOutOfRange   string        `yaml:"on_out_of_range" default:"fail" enum:"earliest,fail" help:"What happens when records were deleted before they were read, the log was truncated, or the topic was deleted and created again. With fail the topology stops, and with earliest the loss is logged and reading goes on at the oldest record."`
	Isolation      string        `yaml:"isolation" default:"read_committed" enum:"read_committed,read_uncommitted" help:"Whether the records of open and aborted transactions are left out, or read."`
	Format         string        `yaml:"format" default:"text" enum:"text,bytes,json" help:"What a record's value is. One that is not of this format becomes a dead letter, and a tombstone is null in any."`
	Lift           bool          `yaml:"lift" help:"With json, emit the object's own fields in place of value. They replace the record's fields of the same name."`
	Fields         []string      `yaml:"fields" enum:"key,value,headers,timestamp,topic,partition,offset" help:"The parts of a record to emit, in order. By default these are key, value, headers, timestamp, topic, partition and offset."`
	CommitEvery    time.Duration `yaml:"commit_every" default:"1s" min:"10ms" help:"How often offsets are committed and the lag is measured."`
	RefreshEvery   time.Duration `yaml:"refresh_every" default:"30s" min:"250ms" max:"1h" help:"How often the spout looks for new partitions and topics."`
	SessionTimeout time.Duration `yaml:"session_timeout" default:"30s" min:"1s" help:"How long the group waits for a task that has vanished before others get its partitions. Brokers usually allow no less than 6s."`
}

// subscription is a spout's options, with what is parsed from them and what its tasks share.
type subscription struct {
	SpoutOptions
	pattern   *regexp.Regexp
	startTime time.Time
	// store is nil unless the offsets are kept outside Kafka and the checkpoints.
	store  OffsetStore
	memory memory
}

// AddSpout adds a source that reads Kafka topics, and commits each partition up to its lowest unacked record.
func AddSpout(b *topology.Builder, name string, options SpoutOptions) *topology.Component[tuple.Tuple] {
	s := subscribe(b, name, options)
	c := topology.AddSource(b, name, func() *spout { return &spout{subscription: s} })
	if !s.Lift {
		c.Declare(s.Fields...)
	}
	return c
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
	s := &spout{subscription: subscribe(b, "kafka", options)}
	s.subscription.store = store
	topology.AddSource(b, "kafka", func() *spout { return s })
	_, err := b.Build(config.Defaults())
	return s, err
}

func subscribe(b *topology.Builder, name string, options SpoutOptions) *subscription {
	s := &subscription{SpoutOptions: options}
	if len(s.Fields) == 0 {
		s.Fields = recordFields
	}
	if flux.Complete(b, name, &s.SpoutOptions) {
		s.access().check(b, name)
		s.parse(func(option string, err error) { b.Reject(name, option, err) })
	}
	return s
}

func (s *subscription) parse(reject func(option string, err error)) {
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
	if s.Lift && (s.Format != "json" || !slices.Contains(s.Fields, "value")) {
		reject("lift", errors.New("it needs the format json, and value among the fields"))
	}
	for i, field := range s.Fields {
		if slices.Contains(s.Fields[:i], field) {
			reject("fields", fmt.Errorf("%q is listed twice", field))
		}
	}
}

func (s *subscription) finite() bool { return s.Until == "end" }
