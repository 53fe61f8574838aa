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
	// closeWithin bounds the last commit and the leaving of the group.
	closeWithin    = 3 * time.Second
	mostFetchBytes = 8 << 20
	fetchWait      = 500 * time.Millisecond
	// waitingRuns bounds the runs between the poller and the task.
	waitingRuns = 4
)

// consumer is a task's client, with a goroutine that polls and one that watches and commits.
type consumer struct {
	*subscription
	access access
	task   *topology.Task
	client *kgo.Client
	admin  *kadm.Client
	abort  context.CancelFunc
	// opened is closed once the fields are set, since the client calls back as soon as it exists.
	opened chan struct{}

	// surveyed is from the opening, and starts and ends are where reading would then have begun and ended.
	surveyed     *view
	starts, ends map[partition]int64
	compactions  compactions

	restored restored
	// joined says that the task has claims on all that the group has given it.
	joined atomic.Bool
	claims claims
	runs   chan run
	// committing is held from reading the offsets to the broker's answer, so that no commit overtakes another or outlives its claim.
	committing sync.Mutex
	background sync.WaitGroup
}

func openConsumer(task *topology.Task, s *subscription, from restored) (*consumer, error) {
	c := &consumer{subscription: s, access: s.access(), task: task, restored: from, opened: make(chan struct{}), runs: make(chan run, waitingRuns)}
	c.claims.held = map[partition]*claim{}
	surveyor, err := c.access.newClient()
	if err != nil {
		return nil, err
	}
	defer surveyor.Close()
	if err := c.survey(kadm.NewClient(surveyor)); err != nil {
		return nil, err
	}
	options := []kgo.Opt{
		kgo.FetchIsolationLevel(c.isolation()), kgo.KeepControlRecords(),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchMaxBytes(c.fetchBytes()), kgo.FetchMaxWait(fetchWait), kgo.MetadataMaxAge(c.RefreshEvery),
	}
	if c.static() {
		share, err := c.takeShare()
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.ConsumePartitions(share))
	} else {
		options = append(options, c.membership()...)
	}
	ctx, abort := context.WithCancel(context.WithoutCancel(task.Context())) // the last commit comes after the task's end
	if c.client, err = c.access.newClient(append(options, kgo.WithContext(ctx))...); err != nil {
		abort()
		return nil, err
	}
	c.admin, c.abort = kadm.NewClient(c.client), abort
	close(c.opened)
	if err := c.fixStarts(); err != nil {
		c.client.Close()
		abort()
		return nil, err
	}
	if c.static() && !c.finite() {
		c.background.Go(c.lookForMore)
	}
	c.background.Go(c.poll)
	c.background.Go(c.watch)
	return c, nil
}

// fetchBytes follows the spout's own bound, and so the memory limit. A broker sends a larger batch all the same.
func (c *consumer) fetchBytes() int32 {
	return int32(min(mostFetchBytes, c.task.Config().MaxSpoutWaitingBytes/8+1))
}

func (c *consumer) close() {
	defer c.abort()
	defer time.AfterFunc(closeWithin, c.abort).Stop()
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

// listEnds returns the offsets up to which there is something to read.
func (c *consumer) listEnds(ctx context.Context, admin *kadm.Client, topics []string) (kadm.ListedOffsets, error) {
	if c.Isolation == "read_committed" {
		return admin.ListCommittedOffsets(ctx, topics...)
	}
	return admin.ListEndOffsets(ctx, topics...)
}
