package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// renewEvery is how often an offset that rests is committed again. In a group without members, each expires by its own age.
const renewEvery = time.Hour

func (c *consumer) commitAll(ctx context.Context, last bool) {
	c.committing.Lock()
	defer c.committing.Unlock()
	c.commit(ctx, c.claims.all(), last)
}

// commit stores the offsets that have moved. One that fails is sent again with the next.
// Last says that the claims are being given up. The caller holds c.committing.
func (c *consumer) commit(ctx context.Context, held []*claim, last bool) {
	if c.store != nil {
		c.save(ctx, held, last)
	}
	moved := map[*claim]Offset{}
	for _, h := range held {
		safe := h.offsetAt(h.safe.Load())
		c.memory.remember(h.partition, safe)
		if safe.Next != h.committed || c.static() && time.Since(h.committedAt) > renewEvery {
			moved[h] = safe
		}
	}
	if len(moved) == 0 {
		return
	}
	send := c.commitAsMember
	if c.static() {
		send = c.commitFromOutside
	}
	switch err := c.access.within(ctx, func(ctx context.Context) error { return send(ctx, moved) }); {
	case err == nil:
		for h, sent := range moved {
			h.committed, h.committedAt = sent.Next, time.Now()
		}
	case errors.Is(err, kerr.RebalanceInProgress), ctx.Err() != nil && c.client.Context().Err() == nil: // a later commit makes up for it
	default:
		c.task.Report(fmt.Errorf("committing the offsets of group %q: %w", c.Group, err))
	}
}

// threadName has the topic's id, and how many partitions it had when the group first read it. The 1 is a version.
const threadName = "gale/1 partitions=%d topic_id=%s"

// metadata is in the form that Storm's spout writes and expects, should it take the group back.
// That form has no room for other members, so what Gale adds is in the thread's name.
func (c *consumer) metadata(held *claim) string {
	return fmt.Sprintf(`{"topologyId":%q,"taskId":%d,"threadName":"`+threadName+`"}`,
		c.task.Topology(), c.task.ID(), held.firstPartitions, held.topicID)
}

// parseMetadata reports false for that of any other program, or of an earlier release.
func parseMetadata(metadata string) (noted topicInfo, ok bool) {
	var storm struct{ ThreadName string }
	if json.Unmarshal([]byte(metadata), &storm) != nil {
		return noted, false
	}
	parsed, _ := fmt.Sscanf(storm.ThreadName, threadName, &noted.partitions, &noted.id) // the id may be empty
	return noted, parsed > 0
}

func (c *consumer) commitAsMember(ctx context.Context, moved map[*claim]Offset) (err error) {
	offsets, metadata := byPartition[kgo.EpochOffset]{}, byPartition[*string]{}
	for held, to := range moved {
		offsets.set(held.partition, kgo.EpochOffset{Epoch: to.LeaderEpoch, Offset: to.Next})
		metadata.set(held.partition, new(c.metadata(held)))
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				topic.Partitions[i].Metadata = metadata[topic.Topic][p.Partition]
			}
		}
		return nil
	})
	c.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
		if err = failure; err != nil {
			return
		}
		for _, topic := range response.Topics {
			for _, p := range topic.Partitions {
				err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	})
	return err
}

func (c *consumer) commitFromOutside(ctx context.Context, moved map[*claim]Offset) error {
	var request kadm.Offsets
	for held, to := range moved {
		request.Add(kadm.Offset{
			Topic: held.topic, Partition: held.number, At: to.Next, LeaderEpoch: to.LeaderEpoch,
			Metadata: c.metadata(held),
		})
	}
	err := c.admin.CommitAllOffsets(ctx, c.Group, request)
	if isAny(err, kerr.UnknownMemberID, kerr.IllegalGeneration) {
		return fmt.Errorf("with until: end or checkpoints, the group must have no running members: %w", err)
	}
	return err
}
