package redis

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale-stream/gale/topology/tuple"
)

// join creates the consumer group if it is missing. It checks first, since a server that is out of memory rejects
// XGROUP CREATE even for a group that exists.
func (c *consumer) join(ctx context.Context) error {
	err := c.spout.client.redis.XPending(ctx, c.stream, c.spout.options.Group).Err()
	switch {
	case !isReply(err, "NOGROUP"):
		return err
	case c.spout.options.Start == "latest":
		return c.createGroup(ctx, "$")
	default:
		return c.createGroup(ctx, firstID)
	}
}

// rewindScript starts a group again, unless it has the consumer that ARGV[2] names. That consumer only marks the group.
const rewindScript = `
if redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], ARGV[1], ARGV[2]) == 1 then
	redis.call('XGROUP', 'DESTROY', KEYS[1], ARGV[1])
	redis.call('XGROUP', 'CREATE', KEYS[1], ARGV[1], '0')
	redis.call('XGROUP', 'CREATECONSUMER', KEYS[1], ARGV[1], ARGV[2])
end
return 0`

// rewindForTable makes the group read the stream from its beginning, if it loads a table and has so far been read for
// another state. The script is atomic, so only the first task does that.
func (c *consumer) rewindForTable(ctx context.Context) error {
	task, o := c.spout.task, &c.spout.options
	if !task.FeedsTable() || o.Start == "latest" {
		return nil
	}
	return c.spout.client.redis.Eval(ctx, rewindScript, []string{c.stream}, o.Group, "gale-table-"+task.StateID()).Err()
}

func (c *consumer) createGroup(ctx context.Context, after string) error {
	err := c.spout.client.redis.XGroupCreateMkStream(ctx, c.stream, c.spout.options.Group, after).Err()
	if isReply(err, "BUSYGROUP") {
		return nil
	}
	return err
}

// read returns new entries if after is ">", and otherwise the consumer's pending ones.
// It does not use go-redis's XReadGroup, which loses the order of the fields.
func (c *consumer) read(ctx context.Context, after string) ([]any, error) {
	o := &c.spout.options
	reply, err := c.spout.client.redis.Do(ctx, "xreadgroup", "group", o.Group, c.spout.name,
		"count", o.BatchSize, "block", pollTimeout.Milliseconds(), "streams", c.stream, after).Result()
	if errors.Is(err, goredis.Nil) {
		return nil, nil
	}
	return asArray(elementAt(elementAt(reply, 0), 1)), err
}

func (c *consumer) readOwn(ctx context.Context) error {
	entries, err := c.read(ctx, c.ownCursor)
	if err != nil {
		return err
	}
	c.ownCursor = ""
	if len(entries) > 0 {
		c.ownCursor = tuple.Text(elementAt(entries[len(entries)-1], 0))
	}
	return c.admit(ctx, entries)
}

// claim runs one XAUTOCLAIM, which takes over entries that have been idle for claim_after.
func (c *consumer) claim(ctx context.Context) error {
	o := &c.spout.options
	reply, err := c.spout.client.redis.Do(ctx, "xautoclaim", c.stream, o.Group, c.spout.name,
		o.ClaimAfter.Milliseconds(), c.claimCursor, "count", o.BatchSize).Result()
	if err != nil {
		return err
	}
	c.claimCursor = tuple.Text(elementAt(reply, 0))
	if c.claimCursor == firstID {
		c.claimAt = time.Now().Add(o.ClaimAfter / 2)
	}
	claimed := asArray(elementAt(reply, 1))
	c.spout.task.Counter("claimed_entries").Add(float64(len(claimed)))
	outage := c.admit(ctx, claimed)
	var deleted []string
	for _, id := range asArray(elementAt(reply, 2)) {
		if _, isHeld := c.held[tuple.Text(id)]; !isHeld {
			deleted = append(deleted, tuple.Text(id))
		}
	}
	c.reportDeleted(deleted)
	return outage
}

// touch resets the idle time of entries with XCLAIM JUSTID, which does not increment their delivery count.
func (c *consumer) touch(ctx context.Context, ids []string) error {
	return c.spout.client.redis.XClaimJustID(ctx, &goredis.XClaimArgs{
		Stream:   c.stream,
		Group:    c.spout.options.Group,
		Consumer: c.spout.name,
		Messages: ids,
	}).Err()
}

// measureLag counts the group's entries that are unread or pending. Only the first task reports it, since the engine
// adds up the lags of all tasks.
func (c *consumer) measureLag(ctx context.Context) {
	if c.spout.task.Index() > 0 || time.Now().Before(c.lagAt) {
		return
	}
	groups, err := c.spout.client.redis.XInfoGroups(ctx, c.stream).Result()
	c.lagAt = time.Now().Add(lagEvery)
	if isReply(err, "NOPERM") { // The next read reports any other error.
		c.spout.task.Warn("the lag cannot be measured", "stream", c.stream, "error", err)
	}
	for _, group := range groups {
		if group.Name != c.spout.options.Group {
			continue
		}
		if group.Lag >= 0 { // Redis reports no lag while there is a deleted entry among the unread ones.
			c.undelivered = group.Lag
		}
		c.lag.Store(c.undelivered + group.Pending)
		c.spout.publishLag()
	}
}
