package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/gale-stream/gale/topology"
)

// GapKind says how records were lost.
type GapKind int

// The kinds of gap.
const (
	// Deleted records were removed by retention or by an administrator before they were read.
	Deleted GapKind = iota + 1
	// Truncated says that the log ends before the offset to be read, or has other records below it than were read.
	Truncated
	// Recreated says that the topic was deleted and created again.
	Recreated
	// Compacted says that a reader was behind for so long that compaction may have removed tombstones.
	// Only a source with an [OffsetStore] looks for that.
	Compacted
)

// Gap is a place where a partition cannot be read on from where it was left.
type Gap struct {
	Kind GapKind
	// TopicID is the topic's present one.
	Topic, TopicID string
	Partition      int32
	// From is the offset that was to be read, and To the one at which reading can go on.
	From, To int64
	// Until is a time after which no lost record was written: that of the first record after the gap if that tells,
	// and otherwise when the gap was found.
	Until time.Time
}

func (g Gap) String() string {
	at := fmt.Sprintf("%s/%d@%d", g.Topic, g.Partition, g.From)
	switch g.Kind {
	case Deleted:
		if g.To == g.From+1 {
			return at + " is out of range: that offset was deleted before it was read"
		}
		return fmt.Sprintf("%s is out of range: %d offsets were deleted before they were read (%d to %d)",
			at, g.To-g.From, g.From, g.To-1)
	case Truncated:
		return at + " is out of range: the log ends before it, or was truncated below it"
	case Recreated:
		return fmt.Sprintf("%s is gone: the topic was deleted and created again with the id %s, "+
			"so any records that the old one had from that offset on are lost", at, g.TopicID)
	default:
		return fmt.Sprintf("%s was not read within the topic's delete.retention.ms, so compaction may have removed "+
			"tombstones from there on (offsets %d to %d are gone)", at, g.From, g.To-1)
	}
}

func (c *claim) gap(kind GapKind, from, to int64) Gap {
	return Gap{Kind: kind, Topic: c.topic, TopicID: c.topicID, Partition: c.number, From: from, To: to}
}

// passGap tells the store, if there is one, and returns that for the records after the gap. It reports the gap if
// reading may go on, and otherwise returns it as a permanent error.
func (c *consumer) passGap(
	ctx context.Context, admin *kadm.Client, g Gap, store PartitionStore,
) (PartitionStore, error) {
	if store != nil {
		g.Until = c.endOfLoss(ctx, admin, g)
		err := c.access.within(ctx, func(ctx context.Context) (err error) {
			store, err = store.NoteGap(ctx, g)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%v; storing that: %w", g, err)
		}
	}
	if c.OnOutOfRange == "fail" {
		return nil, refuse("%v; to accept the loss and go on at offset %d, run with on_out_of_range: earliest", g, g.To)
	}
	passed := fmt.Errorf("%v; reading goes on at %d", g, g.To)
	c.task.Warn("records are lost", "gap", passed.Error()) // the log may be leaving out reports, after an outage's many
	c.task.Report(passed)
	return store, nil
}

// refusal is the error of a partition that the options do not allow to be read. Trying again does not help.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error {
	return refusal{topology.Permanent(fmt.Errorf(format, args...))}
}

func stopsTopology(err error) bool { return errors.As(err, new(refusal)) }

// endOfLoss falls back on the present, which is never too early.
func (c *consumer) endOfLoss(ctx context.Context, admin *kadm.Client, g Gap) time.Time {
	until := time.Now()
	if g.Kind != Deleted && g.Kind != Recreated {
		return until
	}
	ctx, cancel := context.WithTimeout(ctx, c.access.timeout)
	defer cancel()
	oldest, _ := admin.ListOffsetsAfterMilli(ctx, 0, g.Topic)
	for number, o := range oldest[g.Topic] {
		follows := g.Kind == Recreated || number == g.Partition && o.Offset >= g.To
		if follows && o.Err == nil && o.Timestamp > 0 && o.Timestamp < until.UnixMilli() {
			until = time.UnixMilli(o.Timestamp)
		}
	}
	return until
}

// goesOn passes a gap within a claim, or else stops the claim and the task.
func (c *consumer) goesOn(ctx context.Context, held *claim, g Gap) bool {
	_, err := c.passGap(ctx, c.admin, g, held.store)
	if err != nil {
		c.stop(held, err)
	}
	return err == nil
}

// rewind reads a truncated partition again under a new claim, unless that gap stops the task.
// Only the poller may call it, while it holds rebalances off.
func (c *consumer) rewind(ctx context.Context, held *claim, from, to int64) {
	c.committing.Lock() // the old claim's offset must not be saved after the store has heard of the gap
	defer c.committing.Unlock()
	store, err := c.passGap(ctx, c.admin, held.gap(Truncated, from, to), held.store)
	if err != nil {
		c.stop(held, err)
		return
	}
	start := Offset{TopicID: held.topicID, Next: to, LeaderEpoch: -1, CaughtUp: time.Now()}
	next := newClaim(held.partition, start, held.limit)
	next.store, next.firstPartitions = store, held.firstPartitions
	c.claims.put(next)
	c.seek(held.partition, to)
}

func (c *consumer) stop(held *claim, err error) {
	held.released.Store(true)
	c.crash(err)
}

// crash ignores an error that only comes of the task's end.
func (c *consumer) crash(err error) {
	if c.task.Context().Err() == nil {
		c.task.Crash(err)
	}
}
