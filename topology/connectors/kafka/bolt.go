package kafka

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

type sink struct {
	encoder  *encoder
	access   access
	task     *topology.Task
	producer *producer
	release  func()

	// The rest outlives a Write that ends in an outage. The engine then writes the
	// same batch again, and the sink goes on with the records that it has already made.
	unconfirmed []*outgoing
	failed      topology.RecordErrors
	// delivered is nil unless the client has the records.
	delivered chan struct{}
}

func (s *sink) Open(task *topology.Task) (err error) {
	s.task, s.access = task, s.encoder.access()
	settings := s.settings()
	if s.producer, s.release, err = producers.Acquire(settings, settings.open); err != nil {
		return err
	}
	if err := s.access.within(task.Context(), s.checkSetup); err != nil {
		s.release()
		return s.access.openError(err)
	}
	return nil
}

func (s *sink) settings() producerSettings {
	return producerSettings{s.access, s.encoder.Compression, s.encoder.MaxBatchBytes, s.encoder.CreateTopics}
}

func (s *sink) checkSetup(ctx context.Context) error {
	e := s.encoder
	if err := s.producer.ping(ctx); err != nil || e.topics != nil || e.CreateTopics {
		return err
	}
	return s.producer.use(func(client *kgo.Client) error {
		topics, err := kadm.NewClient(client).ListTopics(ctx, e.Topic)
		if err = cmp.Or(err, topics.Error()); err != nil {
			return fmt.Errorf("topic %q: %w", e.Topic, err)
		}
		return nil
	})
}

func (s *sink) Close() error {
	s.release()
	return nil
}

func (s *sink) Write(ctx context.Context, batch []tuple.Tuple) error {
	if len(s.unconfirmed) == 0 {
		s.encode(ctx, batch)
	}
	if s.delivered == nil {
		s.delivered = make(chan struct{})
		go func(records []*outgoing, delivered chan struct{}) {
			s.producer.deliver(s.task.Context(), records)
			close(delivered)
		}(s.unconfirmed, s.delivered)
	}
	select {
	case <-s.delivered:
		s.delivered = nil
		return s.settle()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(s.access.timeout):
	}
	late := fmt.Errorf("kafka at %s has not confirmed a batch within %v", s.access.brokers, s.access.timeout)
	if cause := s.access.within(ctx, s.producer.ping); cause != nil {
		return fmt.Errorf("%w: %w", late, cause)
	}
	return fmt.Errorf("%w; a partition may lack its leader, or enough replicas in sync", late)
}

func (s *sink) encode(ctx context.Context, batch []tuple.Tuple) {
	records := make([]outgoing, len(batch))
	s.unconfirmed, s.failed = make([]*outgoing, 0, len(batch)), topology.RecordErrors{}
	for i, in := range batch {
		records[i].index = i
		if err := s.encoder.encode(topology.RecordContext(ctx, i), in, &records[i].Record); err != nil {
			s.failed[i] = topology.Permanent(err)
		} else {
			s.unconfirmed = append(s.unconfirmed, &records[i])
		}
	}
}

// settle keeps the records that failed through no fault of their own, and returns that as an outage.
func (s *sink) settle() error {
	answered, outage := s.unconfirmed, error(nil)
	s.unconfirmed = nil
	for _, r := range answered {
		if r.err == nil {
			continue
		}
		err := fmt.Errorf("topic %q: %w", r.Topic, r.err)
		if refused(err) || s.encoder.topics != nil && isAny(err, kerr.UnknownTopicOrPartition, kerr.InvalidTopicException, kerr.TopicAuthorizationFailed) {
			s.failed[r.index] = topology.Permanent(err)
		} else {
			s.unconfirmed, outage = append(s.unconfirmed, r), cmp.Or(outage, err)
		}
	}
	if outage != nil || len(s.failed) == 0 {
		return outage
	}
	return s.failed
}
