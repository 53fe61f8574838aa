package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	// leastTransactionTime is how long a transaction may take, unless the option timeout is longer.
	leastTransactionTime = time.Minute
	unstablePause        = 20 * time.Millisecond
)

// transactor publishes what one task has sealed. Its id is its transactional id, and also the name of a consumer
// group that has no members. Each transaction commits a [marker] to that group as an offset.
type transactor struct {
	id     string
	client *kgo.Client
	// producer and epoch are those of the transaction in hand.
	producer int64
	epoch    int16
}

// transact calls do with the transactor of an id. The caller holds c.transactorMu.
func (c *committer) transact(
	ctx context.Context, id string, timeout time.Duration, do func(context.Context, *transactor) error,
) (err error) {
	if c.transactor == nil || c.transactor.id != id {
		c.dropTransactor()
		if c.transactor, err = c.newTransactor(id); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// A producer that has sent a batch waits for the answer whatever its context says.
	stopWatching := context.AfterFunc(ctx, c.transactor.client.Close)
	err = do(ctx, c.transactor)
	if inTime := stopWatching(); !inTime || err != nil {
		// Its successor settles whatever it has left open, and then learns whether that was committed.
		c.dropTransactor()
		c.forgetRules(func(topicRules) bool { return true })
	}
	if err != nil {
		return fmt.Errorf("kafka at %s: %w", c.access.brokers, err)
	}
	return nil
}

func (c *committer) transactionTime() time.Duration {
	return max(leastTransactionTime, c.access.timeout)
}

func (c *committer) newTransactor(id string) (*transactor, error) {
	// Later versions leave adding to a transaction to brokers that may not have that turned on. Every broker takes these.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(int16(kmsg.Produce), 11)
	versions.SetMaxKeyVersion(int16(kmsg.EndTxn), 4)
	versions.SetMaxKeyVersion(int16(kmsg.TxnOffsetCommit), 4)
	versions.SetMaxKeyVersion(int16(kmsg.OffsetFetch), 9) // later ones need the id of a topic that may be yet to be created
	client, err := c.access.newClient(append(c.settings().options(), kgo.MaxVersions(versions),
		kgo.TransactionalID(id), kgo.TransactionTimeout(c.transactionTime()), kgo.ProducerBatchMaxBytesFn(c.maxBatchBytes))...)
	if err != nil {
		return nil, err
	}
	return &transactor{id: id, client: client}, nil
}

func (c *committer) maxBatchBytes(topic string) int32 {
	c.rulesMu.Lock()
	defer c.rulesMu.Unlock()
	return int32(cmp.Or(c.rules[topic].maxBytes, c.encoder.MaxBatchBytes))
}

func (c *committer) dropTransactor() {
	if c.transactor != nil {
		c.transactor.client.Close()
		c.transactor = nil
	}
}

// readMarker takes its id first, which fences any other producer that has it and ends that one's transaction.
// So the marker does not change before this transaction ends, unless that is fenced in its turn.
func (t *transactor) readMarker(ctx context.Context, topic string) (m *marker, err error) {
	if t.producer, t.epoch, err = t.client.ProducerID(ctx); err != nil {
		return nil, fmt.Errorf("taking the transactional id %q: %w", t.id, err)
	}
	offset, metadata, err := t.fetchOffset(ctx, topic)
	if err == nil {
		m, err = parseMarker(offset, metadata)
	}
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", t.id, err)
	}
	return m, nil
}

func (t *transactor) write(ctx context.Context, records []*kgo.Record, m *marker) error {
	if err := t.client.BeginTransaction(); err != nil {
		return err
	}
	topic, sent := records[0].Topic, kgo.AbortingFirstErrPromise(t.client)
	for _, r := range records {
		t.client.Produce(ctx, r, sent.Promise())
	}
	if err := sent.Err(); err != nil {
		return fmt.Errorf("writing records, the first of which is for topic %q: %w", topic, err)
	}
	if err := t.record(ctx, topic, m); err != nil {
		return fmt.Errorf("group %q: %w", t.id, err)
	}
	return t.client.EndTransaction(ctx, kgo.TryCommit)
}

// writeMarkerAlone ends the transaction itself, since the client does not end one that has no records.
func (t *transactor) writeMarkerAlone(ctx context.Context, topic string, m *marker) error {
	if err := t.record(ctx, topic, m); err != nil {
		return err
	}
	end := kmsg.NewPtrEndTxnRequest()
	end.TransactionalID, end.ProducerID, end.ProducerEpoch, end.Commit = t.id, t.producer, t.epoch, true
	return persist(ctx, func() error {
		ended, err := end.RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(ended.ErrorCode)
	})
}

// fetchOffset waits for a commit that is on its way to the group. It names the
// partition, since a list of all offsets leaves out one whose first commit is pending.
func (t *transactor) fetchOffset(ctx context.Context, topic string) (last int64, metadata *string, _ error) {
	fetch := kmsg.NewPtrOffsetFetchRequest()
	fetch.Group, fetch.RequireStable, fetch.Topics = t.id, true, []kmsg.OffsetFetchRequestTopic{{Topic: topic, Partitions: []int32{0}}}
	err := persist(ctx, func() error {
		fetched, err := fetch.RequestWith(ctx, t.client)
		if err == nil {
			err = kerr.ErrorForCode(fetched.ErrorCode)
		}
		if last = -1; errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		if err != nil || len(fetched.Topics) != 1 || len(fetched.Topics[0].Partitions) != 1 {
			return cmp.Or(err, errLeftOut)
		}
		last, metadata = fetched.Topics[0].Partitions[0].Offset, fetched.Topics[0].Partitions[0].Metadata
		return kerr.ErrorForCode(fetched.Topics[0].Partitions[0].ErrorCode)
	})
	return last, metadata, err
}

func (t *transactor) record(ctx context.Context, topic string, m *marker) error {
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch, add.Group = t.id, t.producer, t.epoch, t.id
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset, offset.Metadata = m.offset, m.metadata()
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.ProducerID, commit.ProducerEpoch, commit.Group = t.id, t.producer, t.epoch, t.id
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}}}
	return persist(ctx, func() error {
		added, err := add.RequestWith(ctx, t.client)
		if err == nil {
			err = kerr.ErrorForCode(added.ErrorCode)
		}
		if err != nil {
			return err
		}
		committed, err := commit.RequestWith(ctx, t.client)
		if err != nil || len(committed.Topics) != 1 || len(committed.Topics[0].Partitions) != 1 {
			return cmp.Or(err, errLeftOut)
		}
		return kerr.ErrorForCode(committed.Topics[0].Partitions[0].ErrorCode)
	})
}

// persist repeats a request while the coordinator is still ending an earlier transaction.
func persist(ctx context.Context, request func() error) error {
	for {
		err := request()
		if !isAny(err, kerr.UnstableOffsetCommit, kerr.ConcurrentTransactions) {
			return err
		}
		select {
		case <-time.After(unstablePause):
		case <-ctx.Done():
			return err
		}
	}
}
