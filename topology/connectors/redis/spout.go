package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// SpoutOptions are the options of [AddSpout].
type SpoutOptions struct {
	Connection
	Streams     []string      `yaml:"streams" required:"" shown:"" help:"The streams to read, up to 64. A missing stream is created."`
	Group       string        `yaml:"group" required:"" shown:"" help:"The consumer group. It is created if it is missing."`
	Start       string        `yaml:"start" default:"earliest" enum:"earliest,latest" help:"Where a new group starts. An existing group continues from its position."`
	Consumer    string        `yaml:"consumer" shown:"" help:"The prefix of each task's consumer name, to which a hyphen and the task's index are added. The default is the topology's name, a hyphen and the spout's name."`
	ClaimAfter  time.Duration `yaml:"claim_after" default:"1m" min:"1s" help:"How long another consumer's pending entry must be idle before it is claimed. Use the same value for all spouts of a group."`
	BatchSize   int           `yaml:"batch_size" default:"500" min:"1" max:"10000" help:"The most entries in one read. A task reads at most two batches ahead in each stream."`
	IDField     string        `yaml:"id_field" default:"_id" help:"The field to add for the entry's id. It replaces any of that name."`
	StreamField string        `yaml:"stream_field" default:"_stream" help:"The field to add for the stream's name. It replaces any of that name."`

	// ValueField is the field of each entry that the codec of [AddTypedSpout] decodes. The default is value.
	ValueField string `yaml:"-"`
}

const (
	maxStreams = 64
	// closeTimeout bounds the final XACKs.
	closeTimeout = 3 * time.Second
)

// AddSpout adds a source that emits each entry's fields as text, and then its id and its stream.
func AddSpout(b *topology.Builder, name string, options SpoutOptions) *topology.Component[tuple.Tuple] {
	options.complete(b, name, false)
	return topology.AddSource(b, name, func() *spout { return &spout{options: options} })
}

// complete applies the defaults, and rejects mistakes.
func (o *SpoutOptions) complete(b *topology.Builder, name string, hasCodec bool) {
	if flux.Complete(b, name, o) {
		o.check(b, name)
		distinct := slices.Compact(slices.Sorted(slices.Values(o.Streams)))
		if len(distinct) < len(o.Streams) || len(distinct) > maxStreams || distinct[0] == "" {
			b.Reject(name, "streams", fmt.Errorf("there may be up to %d, each with a name of its own", maxStreams))
		}
		if o.IDField == o.StreamField {
			b.Reject(name, "stream_field", errors.New("it is the same as id_field"))
		}
	}
	if o.ValueField != "" && !hasCodec {
		b.Reject(name, "ValueField", errors.New("it needs a codec"))
	}
}

type spout struct {
	options SpoutOptions
	// decode converts an entry for a typed spout, and is nil otherwise.
	decode func(context.Context, tuple.Tuple) (any, error)

	task      *topology.Task
	client    *client
	name      string
	consumers []*consumer
	turn      int
	active    atomic.Bool
	running   sync.WaitGroup
}

type position struct {
	from *consumer
	id   string
	// epoch counts the times that the group was lost, after which an id may name another entry.
	epoch int
}

func (p position) String() string { return p.from.stream + ":" + p.id }

type entry struct {
	fields tuple.Tuple
	at     position
	// value or err is the result of the spout's decode function.
	value any
	err   error
}

func (s *spout) Open(task *topology.Task) (err error) {
	ctx := task.Context()
	if s.client, err = s.options.open(ctx); err != nil {
		return err
	}
	s.task = task
	prefix := cmp.Or(s.options.Consumer, task.Topology()+"-"+task.Component())
	s.name = fmt.Sprintf("%s-%d", prefix, task.Index())
	for _, stream := range s.options.Streams {
		c := newConsumer(s, stream)
		err := c.join(ctx)
		if err == nil {
			err = c.rewindForTable(ctx)
		}
		if err != nil {
			s.client.release()
			return s.client.openError(fmt.Errorf("stream %q: %w", stream, err))
		}
		s.consumers = append(s.consumers, c)
	}
	for _, c := range s.consumers {
		s.running.Go(func() { c.run(ctx) })
	}
	return nil
}

func (s *spout) Close() error {
	if s.client == nil {
		return nil
	}
	defer s.client.release()
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	flushed := make(chan error, 1)
	go func() {
		s.running.Wait()
		var err error
		for _, c := range s.consumers {
			err = cmp.Or(err, c.flushAcks(ctx))
		}
		flushed <- err
	}()
	var err error
	select {
	case err = <-flushed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		s.task.Warn("the last acks did not reach Redis, so their entries will be read again",
			"error", s.client.wrapError(err))
	}
	return nil
}

func (s *spout) Activate() {
	s.active.Store(true)
	for _, c := range s.consumers {
		c.wakeup.Notify()
	}
}

func (s *spout) Deactivate() { s.active.Store(false) }

func (s *spout) Read() (tuple.Tuple, position, error) {
	e, err := s.next()
	return e.fields, e.at, err
}

// CaughtUp reports whether the entries that the group had not read have been emitted.
func (s *spout) CaughtUp() bool {
	for _, c := range s.consumers {
		if !c.reachedEnd.Load() || len(c.ready) > 0 {
			return false
		}
	}
	return true
}

// next takes entries from the streams in round-robin order.
func (s *spout) next() (entry, error) {
	for range s.consumers {
		s.turn = (s.turn + 1) % len(s.consumers)
		c := s.consumers[s.turn]
		select {
		case e := <-c.ready:
			if len(c.ready) == s.options.BatchSize {
				c.wakeup.Notify()
			}
			return e, e.err
		default:
		}
	}
	return entry{}, topology.ErrIdle
}

func (s *spout) Ack(p position) {
	p.from.mu.Lock()
	defer p.from.mu.Unlock()
	p.from.acked = append(p.from.acked, p)
}

func (s *spout) publishLag() {
	var lag int64
	for _, c := range s.consumers {
		lag += c.lag.Load()
	}
	s.task.SetLag(lag)
}
