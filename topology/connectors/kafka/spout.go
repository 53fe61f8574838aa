package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// mostUnacked bounds a partition's tracker. The engine has far fewer in flight, but it never acks a dead letter that it cannot store.
const mostUnacked = 1 << 22

// run is some consecutive records of a partition, after which there is none below upTo.
type run struct {
	claim   *claim
	records []*kgo.Record
	upTo    int64
}

// Position is where a record is.
type Position struct {
	claim  *claim
	offset int64
	trace  *trace
}

func (p Position) String() string { return fmt.Sprintf("%v@%d", p.claim.partition, p.offset) }

// spout is the task's side of a consumer. Nothing that it does waits for a broker, and no broker waits for it.
type spout struct {
	subscription *subscription
	consumer     *consumer
	decoder      decoder
	current      run
	offsets      state.PerTask[storedOffsets]
}

func (s *spout) Open(task *topology.Task) error {
	s.decoder = decoder{fields: s.subscription.Fields, format: s.subscription.Format, lift: s.subscription.Lift}
	if task.Config().Guarantee == config.ExactlyOnce && s.subscription.Isolation != "read_committed" {
		return topology.Permanent(errors.New("isolation: under exactly-once it must be read_committed, since a record of a transaction that is aborted must not count"))
	}
	var stored []storedOffsets
	if task.Checkpointed() { // or the group has the offsets
		stored = s.offsets.Restored()
	}
	from, err := restore(stored)
	if err == nil {
		s.consumer, err = openConsumer(task, s.subscription, from)
	}
	return err
}

func (s *spout) Close() error {
	s.consumer.close()
	return nil
}

func (s *spout) Read() (tuple.Tuple, Position, error) {
	for {
		c := s.current.claim
		if len(s.current.records) == 0 || c.released.Load() {
			if err := s.nextRun(); err != nil {
				return nil, Position{}, err
			}
			continue
		}
		if c.tracker.Unacked() >= mostUnacked {
			return nil, Position{}, fmt.Errorf("%v is not read further while %d of its records are not acked", c.partition, mostUnacked)
		}
		r := s.current.records[0]
		if s.current.records = s.current.records[1:]; r.Attrs.IsControl() || r.Offset >= c.limit {
			continue
		}
		c.tracker.Read(r.Offset)
		t, err := s.decoder.decode(r, c)
		return t, Position{c, r.Offset, traceOf(r)}, err
	}
}

func (s *spout) nextRun() error {
	if c := s.current.claim; c != nil && !c.released.Load() {
		c.tracker.Pass(min(s.current.upTo, c.limit))
		c.publish()
	}
	s.current = run{}
	if s.subscription.finite() && !slices.ContainsFunc(s.consumer.claims.all(), func(c *claim) bool { return c.tracker.Next() < c.limit }) {
		return topology.ErrFinished
	}
	select {
	case s.current = <-s.consumer.runs:
		return nil
	default:
		return topology.ErrIdle
	}
}

func (s *spout) Ack(p Position) {
	if c := p.claim; !c.released.Load() {
		c.tracker.Ack(p.offset)
		c.safe.Store(c.tracker.Safe())
	}
}

func (s *spout) TraceParent(p Position) (traceparent, tracestate string) {
	if p.trace == nil {
		return "", ""
	}
	return p.trace.parent, p.trace.state
}
