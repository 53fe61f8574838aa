package kafka

import (
	"errors"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/template"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

// BoltOptions are the options of [AddBolt].
type BoltOptions struct {
	Connection

	Topic         string     `yaml:"topic" required:"" shown:"" help:"The topic, in which {name} stands for that field's value."`
	Key           string     `yaml:"key" help:"The field that is the record's key, which picks the partition as Java's producer would. Without it, or where it is null, records are spread."`
	Value         string     `yaml:"value" help:"The field that is the record's value, where null makes a tombstone. Without it, the value is the whole tuple as JSON."`
	Headers       flux.Pairs `yaml:"headers" help:"Headers by name, each with the field that is its value."`
	HeadersField  string     `yaml:"headers_field" help:"A field that is an object of further headers, such as the one that the kafka spout emits."`
	Compression   string     `yaml:"compression" default:"snappy" enum:"none,gzip,snappy,lz4,zstd" help:"How batches are compressed."`
	MaxBatchBytes int        `yaml:"max_batch_bytes" default:"1000012" min:"1024" max:"67108864" help:"The most bytes in a partition's batch before compression, and so in a record. Keep it within the topic's max.message.bytes."`
	CreateTopics  bool       `yaml:"create_topics" help:"Ask the brokers to create a topic that does not exist, which they do if auto.create.topics.enable is set."`

	SkipCheckpoint   int `yaml:"skip_checkpoint" min:"1" help:"Under exactly-once, a checkpoint whose records count as written if Kafka no longer knows whether they were. The error that stops the topology names it."`
	ResendCheckpoint int `yaml:"resend_checkpoint" min:"1" help:"Like skip_checkpoint, but the records are written, perhaps for the second time."`
}

// AddBolt adds a sink that writes a record for each tuple, with an idempotent producer that waits for all in-sync replicas.
func AddBolt(b *topology.Builder, name string, options BoltOptions, inputs ...flux.Input) *topology.Component[topology.None] {
	e := &encoder{BoltOptions: options}
	if flux.Complete(b, name, &e.BoltOptions) {
		e.access().check(b, name)
		if e.SkipCheckpoint != 0 && e.SkipCheckpoint == e.ResendCheckpoint {
			b.Reject(name, "resend_checkpoint", errors.New("skip_checkpoint names the same checkpoint"))
		}
		e.parse(flux.DeclaredFields(inputs), func(option string, err error) { b.Reject(name, option, err) })
	}
	c := topology.AddSink(b, name, func() *sink { return &sink{encoder: e} }, inputs...)
	topology.AddCommitter(c, func() *committer { return &committer{sink: sink{encoder: e}} })
	return c
}

func (e *encoder) parse(declared []string, reject func(option string, err error)) {
	checkField := func(option, field string) {
		if field != "" {
			reject(option, spelling.CheckField(field, declared))
		}
	}
	checkField("key", e.Key)
	checkField("value", e.Value)
	checkField("headers_field", e.HeadersField)
	for _, header := range e.Headers {
		reject("headers."+header.Name, spelling.CheckField(header.Value, declared))
	}
	topic, err := template.Parse(e.Topic)
	switch {
	case err != nil:
		reject("topic", err)
	case len(topic.Fields()) == 0:
		reject("topic", checkTopic(e.Topic))
	default:
		e.topics = topic
		for _, field := range topic.Fields() {
			checkField("topic", field)
		}
	}
}
