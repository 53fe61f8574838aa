package cdc

import (
	"cmp"
	"errors"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/connectors/connect"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/tuple"
)

// Kafka has those options of the kafka spout that a source may set.
type Kafka struct {
	Brokers        []string      `yaml:"brokers" required:"" help:"Some of the cluster's brokers, each as host:port."`
	Topics         []string      `yaml:"topics" help:"The topics to read. Give this or pattern."`
	Pattern        string        `yaml:"pattern" help:"A regular expression for the topics' whole names."`
	Group          string        `yaml:"group" help:"The consumer group. The default is gale-cdc-PIPELINE-SOURCE."`
	Parallelism    int           `yaml:"parallelism" default:"1" min:"1" max:"1024" help:"The tasks that read, at most those of the pool."`
	OnOutOfRange   string        `yaml:"on_out_of_range" enum:"earliest,fail" help:"What happens at a gap in a topic, which pauses its tables either way. With earliest, the default, reading goes on so that a new snapshot can arrive. With fail the source fails."`
	SessionTimeout time.Duration `yaml:"session_timeout" min:"1s" help:"How long the group waits for a task that has vanished."`
	SASL           string        `yaml:"sasl" enum:"plain,scram-sha-256,scram-sha-512" help:"The SASL mechanism with which to log in."`
	Username       string        `yaml:"username" help:"The name with which to log in."`
	Password       string        `yaml:"password" help:"The password."`
	PasswordFile   string        `yaml:"password_file" help:"A file that holds the password."`
	TLS            connect.TLS   `yaml:"tls" help:"How connections are secured."`
}

func (k *Kafka) spoutOptions(p *Pipeline, source string) kafka.SpoutOptions {
	o := kafka.SpoutOptions{
		Topics: k.Topics, Pattern: k.Pattern, Group: cmp.Or(k.Group, "gale-cdc-"+p.Name+"-"+source),
		OnOutOfRange: cmp.Or(k.OnOutOfRange, "earliest"), SessionTimeout: k.SessionTimeout, Format: "bytes",
		Fields:     []string{"topic", "partition", "offset", "timestamp", "key", "value"},
		Connection: kafka.Connection{Brokers: k.Brokers, SASL: k.SASL, Username: k.Username, Password: k.Password, PasswordFile: k.PasswordFile, TLS: k.TLS},
	}
	if p.Once {
		o.Until = "end"
	}
	return o
}

func recordOf(t tuple.Tuple) feed.Record {
	r := feed.Record{Stream: t[0].Value.(string), Partition: int32(t[1].Value.(int64)), Offset: t[2].Value.(int64), Millis: t[3].Value.(time.Time).UnixMilli()}
	r.Key, _ = t[4].Value.([]byte)
	r.Value, _ = t[5].Value.([]byte)
	r.NoKey, r.Tombstone = r.Key == nil, r.Value == nil
	return r
}

// delivery is a record that is on its way to raw.
type delivery struct {
	position       kafka.Position
	offset, millis int64
}

// kafkaReader runs the kafka spout with the lake's offsets, and acks its records once raw holds them.
type kafkaReader struct {
	reading
	lake  lake.Lake
	awake <-chan struct{}
	spout kafka.Source

	mu sync.Mutex
	// stored has the records that the source has yet to hear of, and ended says that the reader no longer uses it.
	stored [][]delivery
	ended  bool
}

func (r *kafkaReader) Read(task *topology.Task, out feed.Outlet) error {
	options := r.source.Kafka.spoutOptions(r.pipeline, r.source.Name)
	offsets := &lakeOffsets{lake: r.lake, pipeline: r.pipeline.Name, source: r.source.Name}
	offsets.stopsAtGap = options.OnOutOfRange == "fail"
	source, err := kafka.NewSourceWithStore(options, offsets)
	if err == nil {
		offsets.upgraded, err = r.lake.BeginKafka(task.Context(), r.source.Name)
	}
	if err == nil {
		err = source.Open(task)
	}
	if err != nil {
		return err
	}
	r.spout = source
	defer r.ackStored(true)
	for ctx := task.Context(); ctx.Err() == nil; {
		r.ackStored(false)
		chunk, deliveries, err := r.fill()
		if len(deliveries) > 0 && out.Send(ctx, chunk, func() { r.noteStored(deliveries, task) }) != nil {
			break
		}
		switch {
		case errors.Is(err, topology.ErrIdle):
			select {
			case <-r.awake:
			case <-ctx.Done():
			}
		case errors.Is(err, topology.ErrFinished):
			return nil
		case err != nil:
			return err
		}
	}
	return nil
}

// fill returns the error that ended the chunk before it was full.
func (r *kafkaReader) fill() (c feed.Chunk, deliveries []delivery, _ error) {
	for size := 0; size < feed.ChunkBytes; {
		t, position, err := r.spout.Read()
		if err != nil {
			return c, deliveries, err
		}
		record := recordOf(t)
		millis := position.Store().(*lakePartition).stamp(&record, time.Now())
		c.Records, deliveries = append(c.Records, record), append(deliveries, delivery{position, record.Offset, millis})
		size += record.Size()
	}
	return c, deliveries, nil
}

func (r *kafkaReader) noteStored(deliveries []delivery, task *topology.Task) {
	r.mu.Lock()
	r.stored = append(r.stored, deliveries)
	ended := r.ended
	r.mu.Unlock()
	if ended {
		r.ackStored(true)
	}
	task.Wake()
}

func (r *kafkaReader) ackStored(ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, deliveries := range r.stored {
		for _, d := range deliveries {
			d.position.Store().(*lakePartition).noteStored(d.offset, d.millis)
			r.spout.Ack(d.position)
		}
	}
	r.stored, r.ended = nil, ended
}

func (r *kafkaReader) Close() error {
	if r.spout == nil {
		return nil
	}
	return r.spout.Close()
}
