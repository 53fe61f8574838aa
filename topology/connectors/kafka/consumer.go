package kafka

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
)

const (
	// closeTimeout bounds the final commit and leaving the group.
	closeTimeout = 3 * time.Second
	// maxFetchBytes is small, since a task holds three fetches from each broker, and they are often compressed.
	maxFetchBytes = 2 << 20
	fetchWait     = 500 * time.Millisecond
)

// consumer is a task's Kafka client. One goroutine polls for records, and another commits offsets and measures lag.
type consumer struct {
	*subscription
	conn   connConfig
	task   *topology.Task
	client *kgo.Client
	admin  *kadm.Client
	abort  context.CancelFunc
	// opened is closed once the fields are set. The client's callbacks wait for it, since they can run at once.
	opened chan struct{}

	// initial is the metadata from when the task opened. starts and ends are the start and end offsets at that time.
	initial      *metadataView
	starts, ends map[partition]int64
	compactions  compactionCache

	restored restoredOffsets
	// joined is true while the task has a claim on every partition that the group has assigned to it.
	joined atomic.Bool
	claims claims
	polled pollQueue
	// commitMu is held from reading the offsets until the broker answers, so that commits stay in order and none is
	// sent after its claim was released.
	commitMu   sync.Mutex
	background sync.WaitGroup
}

func openConsumer(task *topology.Task, s *subscription, from restoredOffsets) (*consumer, error) {
	c := &consumer{
		subscription: s,
		conn:         s.connConfig(),
		task:         task,
		restored:     from,
		opened:       make(chan struct{}),
		polled:       newPollQueue(),
	}
	c.claims.held = map[partition]*claim{}

	// The real client would join the group at once, so a temporary one loads the metadata.
	metadataClient, err := c.conn.newClient()
	if err != nil {
		return nil, err
	}
	defer metadataClient.Close()
	if err := c.loadInitialMetadata(kadm.NewClient(metadataClient)); err != nil {
		return nil, err
	}

	options := []kgo.Opt{
		kgo.FetchIsolationLevel(c.isolation()),
		kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(c.fetchBytes()),
		kgo.FetchMaxWait(fetchWait),
		kgo.MetadataMaxAge(c.RefreshEvery),
	}
	if c.usesStaticAssignment() {
		share, err := c.claimInitialPartitions()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.ConsumePartitions(share))
	} else {
		options = append(options, c.groupOptions()...)
	}

	// The client must outlive the task's context, because the final commit comes after that is canceled.
	ctx, abort := context.WithCancel(context.WithoutCancel(task.Context()))
	if c.client, err = c.conn.newClient(append(options, kgo.WithContext(ctx))...); err != nil {
		abort()
		return nil, err
	}
	c.admin = kadm.NewClient(c.client)
	c.abort = abort
	close(c.opened)
	if err := c.commitStartOffsets(); err != nil {
		c.client.Close()
		abort()
		return nil, err
	}

	if c.usesStaticAssignment() && !c.finite() {
		c.background.Go(c.discoverPartitions)
	}
	c.background.Go(c.poll)
	c.background.Go(c.monitor)
	return c, nil
}

// fetchBytes scales with MaxSpoutWaitingBytes, and so with the memory limit. A broker still sends a single batch that
// is larger.
func (c *consumer) fetchBytes() int32 {
	return int32(min(maxFetchBytes, c.task.Config().MaxSpoutWaitingBytes/8+1))
}

func (c *consumer) close() {
	defer c.abort()
	deadline := time.AfterFunc(closeTimeout, c.abort)
	defer deadline.Stop()

	c.background.Wait()
	c.commitAll(c.client.Context(), true)
	c.client.CloseAllowingRebalance()
}

func (c *consumer) isolation() kgo.IsolationLevel {
	if c.Isolation == "read_committed" {
		return kgo.ReadCommitted()
	}
	return kgo.ReadUncommitted()
}

// listEnds returns the last stable offsets under read_committed, and otherwise the high watermarks.
func (c *consumer) listEnds(ctx context.Context, admin *kadm.Client, topics []string) (kadm.ListedOffsets, error) {
	if c.Isolation == "read_committed" {
		return admin.ListCommittedOffsets(ctx, topics...)
	}
	return admin.ListEndOffsets(ctx, topics...)
}
