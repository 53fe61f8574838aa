package kafka

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
)

// maxUnacked bounds a partition's tracker. The engine has far fewer records in flight, but unacked ones can
// accumulate, because it never acks a dead letter that it cannot store.
const maxUnacked = 1 << 22

// recordBatch holds consecutive records of a partition. There is no record between its last one and the offset upTo.
type recordBatch struct {
	claim   *claim
	records []*kgo.Record
	upTo    int64
}

// Position identifies a record by its partition and offset.
type Position struct {
	claim  *claim
	offset int64
	trace  *trace
}

func (p Position) String() string { return fmt.Sprintf("%v@%d", p.claim.partition, p.offset) }

// spout is the part of a consumer that runs on the task's goroutine. Reading and acking never wait for a broker, and a
// slow task never delays a rebalance.
type spout[T any] struct {
	subscription *subscription
	consumer     *consumer
	queue        decodeQueue[T]
	offsets      state.PerTask[storedOffsets]
}

func newSpout[T any](s *subscription, d decoding[T]) *spout[T] {
	return &spout[T]{subscription: s, queue: decodeQueue[T]{decoding: d}}
}

func (s *spout[T]) Open(task *topology.Task) error {
	if task.Config().Guarantee == config.ExactlyOnce && s.subscription.Isolation != "read_committed" {
		return topology.Permanent(errors.New("isolation: under exactly-once it must be read_committed, " +
			"since a record of a transaction that is aborted must not count"))
	}
	var stored []storedOffsets
	if task.Checkpointed() { // Without checkpoints, the consumer group has the offsets.
		stored = s.offsets.Restored()
	}
	from, err := restore(stored)
	if err != nil {
		return err
	}
	if s.consumer, err = openConsumer(task, s.subscription, from); err != nil {
		return err
	}
	s.queue.open(task, s.consumer.polled)
	return nil
}

func (s *spout[T]) Close() error {
	s.consumer.close()
	s.queue.running.Wait()
	return nil
}

func (s *spout[T]) Read() (zero T, _ Position, _ error) {
	for {
		job := s.queue.head()
		if job == nil {
			return zero, Position{}, s.idleOrFinished()
		}
		c := job.claim
		switch {
		case c.released.Load():
			s.queue.pop()
			continue
		case !job.done.Load():
			return zero, Position{}, s.idleOrFinished()
		case job.taken == len(job.records):
			c.tracker.SkipTo(min(job.upTo, c.limit))
			c.publish()
			s.queue.pop()
			continue
		case job.taken == len(job.results):
			s.queue.resume(job)
			return zero, Position{}, topology.ErrIdle
		case c.tracker.Unacked() >= maxUnacked:
			return zero, Position{}, fmt.Errorf("%v is not read further while %d of its records are not acked",
				c.partition, maxUnacked)
		}

		r, result := job.records[job.taken], &job.results[job.taken]
		job.taken++
		if c.emits(r) {
			c.tracker.Read(r.Offset)
			return result.value, Position{c, r.Offset, traceOf(r)}, result.err
		}
	}
}

// emits reports whether a record is one for the topology, and not a transaction marker or beyond the limit.
func (c *claim) emits(r *kgo.Record) bool { return !r.Attrs.IsControl() && r.Offset < c.limit }

// idleOrFinished returns the error of a Read that has no record.
func (s *spout[T]) idleOrFinished() error {
	belowLimit := func(c *claim) bool { return c.tracker.Next() < c.limit }
	if s.subscription.finite() && !slices.ContainsFunc(s.consumer.claims.all(), belowLimit) {
		return topology.ErrFinished
	}
	return topology.ErrIdle
}

func (s *spout[T]) Ack(p Position) {
	if c := p.claim; !c.released.Load() {
		c.tracker.Ack(p.offset)
		c.safe.Store(c.tracker.Safe())
	}
}

func (s *spout[T]) TraceParent(p Position) (traceparent, tracestate string) {
	if p.trace == nil {
		return "", ""
	}
	return p.trace.parent, p.trace.state
}
