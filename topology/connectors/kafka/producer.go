package kafka

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology/connectors/connect"
)

// creationTries is how often a topic may be unknown, which Kafka without ZooKeeper also says of one that it is creating.
const creationTries = 20

var producers connect.Shared[producerSettings, *producer]

type producerSettings struct {
	access
	compression   string
	maxBatchBytes int
	createTopics  bool
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// producer is shared by a worker's tasks.
type producer struct {
	settings producerSettings

	mu      sync.Mutex
	current *clients
	// open also has earlier clients that a task still uses, and is nil once the producer is closed.
	open map[*clients]bool
}

// clients are replaced when a topic was deleted, since a client never writes to a topic under a new id.
// To purge the topic instead would start its sequence numbers again, and a broker might drop records as repeats.
type clients struct {
	client *kgo.Client
	// solo sends one record at a time, to find out which of a batch the broker refuses. It connects only if that happens.
	solo   *kgo.Client
	soloMu sync.Mutex
	// users is guarded by producer.mu, and counts the producer itself while these are its current clients.
	users int
}

func (s producerSettings) options() []kgo.Opt {
	options := []kgo.Opt{
		kgo.RequiredAcks(kgo.AllISRAcks()), kgo.ProduceRequestTimeout(s.timeout), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.ProducerBatchCompression(codecs[s.compression]), kgo.ProducerBatchMaxBytes(int32(s.maxBatchBytes)),
		kgo.ProducerLinger(0), kgo.MaxBufferedRecords(math.MaxInt32), // the engine batches, and each task has one batch here at most
	}
	if s.createTopics {
		options = append(options, kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(creationTries))
	}
	return options
}

func (s producerSettings) open() (_ *producer, closeProducer func(), err error) {
	p := &producer{settings: s}
	if p.current, err = s.newClients(); err != nil {
		return nil, nil, err
	}
	p.open = map[*clients]bool{p.current: true}
	return p, p.close, nil
}

func (p *producer) close() {
	p.mu.Lock()
	open := p.open
	p.open = nil
	p.mu.Unlock()
	for c := range open {
		c.close()
	}
}

func (s producerSettings) newClients() (_ *clients, err error) {
	c, options := &clients{users: 1}, s.options()
	if c.client, err = s.newClient(options...); err != nil {
		return nil, err
	}
	if c.solo, err = s.newClient(options...); err != nil {
		c.client.Close()
		return nil, err
	}
	return c, nil
}

func (c *clients) close() {
	c.client.Close()
	c.solo.Close()
}

func (p *producer) acquire() *clients {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current.users++
	return p.current
}

func (p *producer) release(c *clients) {
	p.mu.Lock()
	c.users--
	unused := c.users == 0 && p.open[c]
	if unused {
		delete(p.open, c)
	}
	p.mu.Unlock()
	if unused {
		c.close()
	}
}

// renew replaces clients that the caller has acquired, unless another task has done so.
func (p *producer) renew(stale *clients) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != stale || p.open == nil {
		return nil
	}
	fresh, err := p.settings.newClients()
	if err == nil {
		p.current, p.open[fresh] = fresh, true
		stale.users--
	}
	return err
}

// use lends the current client for a request.
func (p *producer) use(request func(*kgo.Client) error) error {
	c := p.acquire()
	defer p.release(c)
	return request(c.client)
}

func (p *producer) ping(ctx context.Context) error {
	return p.use(func(client *kgo.Client) error { return client.Ping(ctx) })
}

// outgoing is a record, with its tuple's index in the batch and how its last sending ended.
type outgoing struct {
	kgo.Record
	index int
	err   error
}

// deliver returns when each record has been confirmed or refused, however long the client has to try.
func (p *producer) deliver(ctx context.Context, records []*outgoing) {
	c := p.acquire()
	defer p.release(c)
	c.deliver(ctx, records)
	var stale []*outgoing
	for _, r := range records {
		if errors.Is(r.err, kerr.UnknownTopicID) {
			stale = append(stale, r)
		}
	}
	if len(stale) == 0 || ctx.Err() != nil || p.renew(c) != nil { // any such records are an outage, and come again
		return
	}
	fresh := p.acquire()
	defer p.release(fresh)
	fresh.deliver(ctx, stale)
}

func (c *clients) deliver(ctx context.Context, records []*outgoing) {
	send(ctx, c.client, records...)
	for _, r := range records {
		if refused(r.err) { // a broker refuses a whole batch, and the client then fails all that it has for the partition
			c.soloMu.Lock()
			send(ctx, c.solo, r)
			c.soloMu.Unlock()
		}
	}
}

func send(ctx context.Context, client *kgo.Client, records ...*outgoing) {
	var answered sync.WaitGroup
	answered.Add(len(records))
	for _, r := range records {
		client.Produce(ctx, &r.Record, func(_ *kgo.Record, err error) {
			r.err = err
			answered.Done()
		})
	}
	answered.Wait()
}

// refused says that the error is about what a batch holds. Brokers before Kafka 2.4 call a record without a key corrupt if the topic is compacted.
func refused(err error) bool {
	return err != nil && isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, kerr.CorruptMessage)
}
